import { poll } from '../../base/call.ts';
import { isRecord, omit } from '../../base/json.ts';
import type { Release, ReleaseSummary } from '../../model/helm.ts';
import type { KubeObject } from '../../model/kubernetes.ts';
import { altering, type Inquiry, type Rule, sentFields } from './rule.ts';

const API = '/endpoints/\\d+/kubernetes/apis?/.+';
const addressed = ({ parts: [path = ''] }: Inquiry): string => path;
const existence = ({ metadata }: KubeObject): unknown => [metadata.uid, metadata.deletionTimestamp];

/** All but what controllers change by themselves. */
const content = ({ metadata, ...rest }: KubeObject): unknown => [
  omit(rest, 'status'),
  omit(metadata, 'resourceVersion', 'managedFields'),
];

function created({ parts: [path], request }: Inquiry): string {
  const { metadata } = sentFields(request);
  return `${path}/${encodeURIComponent(isRecord(metadata) ? String(metadata.name) : '')}`;
}

const HELM_LIMIT_MS = 15 * 60_000;

function releaseOf({ parts: [helm, inPath], request }: Inquiry): { name: string; list: string; whole: string } {
  const { name = inPath, namespace = request.query.get('namespace') } = sentFields(request);
  const query = new URLSearchParams({ namespace: String(namespace) });
  return {
    name: String(name),
    list: `${helm}?${query}`,
    whole: `${helm}/${encodeURIComponent(String(name))}?${query}`,
  };
}

async function summaryOf(inquiry: Inquiry): Promise<ReleaseSummary | undefined> {
  const { name, list } = releaseOf(inquiry);
  return (await inquiry.look<ReleaseSummary[]>(list))?.find((each) => each.name === name);
}

const helmRule: Rule<string> = {
  methods: ['POST', 'DELETE'],
  path: /^(\/endpoints\/\d+\/kubernetes\/helm)(?:\/([^/]+)(?:\/rollback)?)?$/,
  // Helm fetches the chart before it records a revision.
  patienceMs: 15_000,
  witness: async (inquiry) => (await summaryOf(inquiry))?.revision ?? '',
  async outcome(inquiry, revision) {
    const isOver = (now?: ReleaseSummary): boolean => !/^(pending|uninstalling)/.test(now?.status ?? '');
    const now = await poll(() => summaryOf(inquiry), isOver, HELM_LIMIT_MS);
    if ((now?.revision ?? '') === revision) return undefined;
    if (!now) return {};
    const release = await inquiry.look<Release>(releaseOf(inquiry).whole);
    if (now.status === 'deployed') return { body: release };
    return { status: 500, body: { message: release?.info?.description ?? `the release is ${now.status}` } };
  },
};

export const KUBERNETES_RULES: readonly Rule[] = [
  helmRule,
  altering({ methods: ['POST'], path: new RegExp(`^(${API})/eviction$`) }, addressed, existence),
  altering({ methods: ['DELETE'], path: new RegExp(`^(${API})$`) }, addressed, existence),
  altering({ methods: ['PUT', 'PATCH'], path: new RegExp(`^(${API})$`) }, addressed, content),
  altering({ methods: ['POST'], path: new RegExp(`^(${API}/(?:namespaces|configmaps|jobs))$`) }, created, existence),
];
