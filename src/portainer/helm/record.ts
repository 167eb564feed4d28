// Helm's own record of a revision, which holds what Portainer's replies leave out.
import { gunzipSync } from 'node:zlib';
import { tryParseJson } from '../../base/json.ts';
import type { ChartExtras, Release, ReleaseName } from '../../model/helm.ts';
import type { DataObject } from '../../model/kubernetes.ts';
import { SECRETS } from '../../model/kubernetes-kinds.ts';
import { orMissing } from '../failure.ts';
import type { Cluster } from '../kubernetes/cluster.ts';
import { renderedObjects } from '../kubernetes/manifest.ts';

export interface ReleaseRecord extends ChartExtras {
  /** Whether Helm 4 applies it on the server, where fields have owners. */
  readonly isServerSide: boolean;
}

interface Stored {
  apply_method?: string;
  hooks?: { name: string; kind: string; path: string; manifest?: string; events?: string[] | null }[] | null;
  chart?: { files?: { name: string; data?: string }[] | null };
}

export const MOST_UNPACKED_BYTES = 100 * 2 ** 20;

export const isCrdFile = (path: string): boolean => /^(charts\/[^/]+\/)*crds\/.+\.(ya?ml|json)$/i.test(path);

export const crdsIn = (text: string): string[] =>
  renderedObjects(text).flatMap(({ kind, metadata }) => (kind === 'CustomResourceDefinition' ? metadata.name : []));

/** Undefined where Helm keeps it elsewhere, or this user may not read it. */
export async function releaseRecord(
  cluster: Cluster,
  release: ReleaseName & Pick<Release, 'version'>,
): Promise<ReleaseRecord | undefined> {
  const place = { name: `sh.helm.release.v1.${release.name}.v${release.version}`, namespace: release.namespace };
  const encoded = (await orMissing(cluster.get<DataObject>(SECRETS, place), 403))?.data?.release;
  if (!encoded) return undefined;
  // Helm encodes it once, and Kubernetes again.
  const packed = Buffer.from(Buffer.from(encoded, 'base64').toString(), 'base64');
  const stored = tryParseJson(gunzipSync(packed, { maxOutputLength: MOST_UNPACKED_BYTES }).toString()) as Stored;
  const crdFiles = (stored.chart?.files ?? []).filter(({ name }) => isCrdFile(name));
  return {
    isServerSide: stored.apply_method === 'ssa',
    hooks: (stored.hooks ?? []).map(({ name, kind, path, events, manifest = '' }) => ({
      name,
      kind,
      path,
      events: events ?? [],
      object: renderedObjects(manifest)[0],
    })),
    crds: crdFiles.flatMap(({ data = '' }) => crdsIn(Buffer.from(data, 'base64').toString())),
  };
}
