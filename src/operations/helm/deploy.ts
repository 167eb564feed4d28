// helm_deploy: preview or send a plan, then wait for the release's workloads.

import { waitLimit } from '../../base/call.ts';
import { messageOf, refuse, toolError } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import type { Context } from '../../context.ts';
import { isWorkload } from '../../health/kubernetes.ts';
import type { Release, ReleaseName, ReleaseSummary } from '../../model/helm.ts';
import type { KubeObject } from '../../model/kubernetes.ts';
import { kindAndName, refOf } from '../../model/kubernetes-objects.ts';
import { some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { hasStatus } from '../../portainer/failure.ts';
import { releaseRecord } from '../../portainer/helm/record.ts';
import {
  BLOCKING,
  chartOf,
  concealRelease,
  describeRelease,
  getRelease,
  hasFullHelm,
  helm,
  objectsOf,
} from '../../portainer/helm/releases.ts';
import { type Cluster, kubernetes, refuseUnroutable, UNROUTABLE } from '../../portainer/kubernetes/cluster.ts';
import { existingObjects, withoutDumps } from '../../portainer/kubernetes/manifest.ts';
import { foresee } from '../../portainer/limits/enforce.ts';
import { requestTouches } from '../../portainer/limits/requests.ts';
import { route } from '../../portainer/route.ts';
import { isAtLeast } from '../../portainer/version.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import { resolveEnvironment } from '../../toolkit/environments.ts';
import { lock } from '../../toolkit/locks.ts';
import { awaitRollouts, describeRollout } from '../../toolkit/waiting/rollouts.ts';
import { write } from '../../toolkit/write.ts';
import type { Where } from '../kubernetes/locate.ts';
import { withOneWriter } from '../kubernetes/one-writer.ts';
import { refuseRevertedImages } from './drift.ts';
import { listing, previewExtras } from './extras.ts';
import { asReleaseOwner, RESOLVE_CONFLICT, rehearse } from './field-owners.ts';
import { findRelease, type LocatedRelease, locateRelease } from './locate.ts';
import { type DeployRequest, type Payload, type Plan, planInstall, planRollback, planUpgrade } from './plan.ts';

export const ACTIONS = ['install', 'upgrade', 'rollback'] as const;
type Action = (typeof ACTIONS)[number];

interface Request extends DeployRequest, Where {
  readonly action?: Action;
  readonly force?: boolean;
  readonly timeout_seconds?: number;
}

/** A plan that Helm will apply on the server, with the revision that it makes and what the cluster would reject of it. */
type Rehearsed = Plan & { readonly next?: Release; readonly rejected?: readonly string[] };

const MOST_CHANGES_OF_OBJECT = 8;

export async function deployRelease(ctx: Context, request: Request): Promise<Result> {
  const { chart, repository, version, values, revision } = request;
  // A chart with no action is an install, which never touches an existing release.
  const action = request.action ?? (revision ? 'rollback' : chart ? 'install' : 'upgrade');
  if (action === 'rollback' ? (chart ?? repository ?? version ?? values) : revision) {
    refuse('A rollback takes only revision, and nothing else takes it.', 'Make one change in each call.');
  }
  const { cluster, named } = await targetOf(ctx, action, request);
  return write(ctx, {
    locks: [lock('release', `${named.namespace}/${named.name}`, cluster.environment)],
    resource: describeRelease(cluster, named),
    check: 'helm_list',
    read: () => findRelease(cluster, named),
    async plan(existing): Promise<Rehearsed> {
      const plan = await (action === 'install'
        ? planInstall(cluster, named, existing, request)
        : (action === 'upgrade' ? planUpgrade : planRollback)(cluster, named, request));
      await checkReleaseLimits(cluster, named, plan);
      if (action === 'upgrade' && plan.from && !request.force)
        await refuseRevertedImages(plan.from, await workloadsOf(cluster, named, plan), () =>
          nextRelease(cluster, plan),
        );
      return action === 'install' ? plan : rehearsed(cluster, named, plan);
    },
    preview: (plan) => preview(cluster, named, plan),
    apply: (plan, before) => carryOut({ cluster, named }, plan, before, request.timeout_seconds),
  });
}

async function targetOf(ctx: Context, action: Action, request: Request): Promise<LocatedRelease> {
  if (action !== 'install') return locateRelease(ctx, request, request.name);
  const named = { name: request.name, namespace: request.namespace ?? 'default' };
  if (named.namespace === UNROUTABLE) refuseUnroutable();
  return { cluster: kubernetes(ctx, await resolveEnvironment(ctx, request.environment, 'kubernetes')), named };
}

/** A chart may render objects anywhere. Its namespace is made, and fields are handed over, before Helm is asked. */
function checkReleaseLimits(
  { ctx, environment }: Cluster,
  { name, namespace }: ReleaseName,
  plan: Plan,
): Promise<void> {
  const { prefix } = helm(ctx, environment);
  const change = plan.to
    ? { path: prefix + route`/${name}/rollback`, query: { namespace, revision: plan.to.version } }
    : { path: prefix, body: plan.payload };
  return foresee(ctx, () => requestTouches(ctx, { method: 'POST', ...change })).catch(renderFailure);
}

/** An upgrade is applied in the way that the newest revision was, and a rollback in the way that its target was. */
async function rehearsed(cluster: Cluster, named: ReleaseName, plan: Plan): Promise<Rehearsed> {
  if (!(await isAtLeast(cluster.ctx, '2.40'))) return plan;
  const version = plan.to ? plan.to.version : plan.newest;
  if (!version || !(await releaseRecord(cluster, { ...named, version }))?.isServerSide) return plan;
  const next = await nextRelease(cluster, plan);
  return { ...plan, next, rejected: next && (await rehearse(cluster, next)) };
}

/** Throws Helm's own reason, without the specs that it quotes. */
function helmFailure(error: unknown, next: string, reason?: string): never {
  if (!hasStatus(error, 500) || !isRecord(error.body)) throw error;
  return toolError(`Helm failed: ${withoutDumps(reason || String(error.body.details ?? error.reason))}.`, next);
}

const renderFailure = (error: unknown): never =>
  helmFailure(error, 'The release was not changed. See charts and their versions with helm_list.');

async function render({ ctx, environment }: Cluster, payload: Payload): Promise<Release | undefined> {
  if (!(await hasFullHelm(ctx))) return undefined;
  const release = await helm(ctx, environment)
    .post<Release>('', payload, { query: { dryRun: true } })
    .catch(renderFailure);
  concealRelease(ctx, release);
  return release;
}

const nextRelease = async (cluster: Cluster, plan: Rehearsed): Promise<Release | undefined> =>
  plan.next ?? (plan.to ? plan.to : render(cluster, plan.payload));

/** "upgrade shop in prod: web 1.0.0 → web 1.1.0". */
function headline({ name, namespace }: ReleaseName, plan: Plan, chart: string): string {
  const before = plan.from && chartOf(plan.from);
  const charts = before && before !== chart ? `${before} → ${chart}` : chart;
  return `${name} in ${namespace}${plan.to ? ` to revision ${plan.to.version}` : ''}: chart ${charts}`;
}

async function preview(cluster: Cluster, named: ReleaseName, plan: Rehearsed): Promise<Result> {
  const next = await nextRelease(cluster, plan);
  const verb = plan.to ? 'roll back' : plan.from ? 'upgrade' : 'install';
  const chart = next ? chartOf(next) : plan.to ? '' : plan.payload.chart;
  // Whether a rendered Secret changes would tell a right guess from a wrong one.
  const isWithheld = plan.sendsSecret && plan.from && !cluster.ctx.policy().expose;
  const objects =
    next && !isWithheld ? objectChanges(cluster.ctx, plan.from ? objectsOf(plan.from) : [], objectsOf(next)) : [];
  const extras = next ? await previewExtras(cluster, plan, next) : [];
  const rejected = listing('It would fail, since the cluster rejects', plan.rejected ?? []);
  const lines = [...plan.valueChanges, ...objects, ...extras, ...rejected];
  return text([`Would ${verb} ${headline(named, plan, chart)}`, ...lines].join('\n'), {
    failed: rejected.length > 0,
    notes: [
      !next && 'The chart was not rendered: before 2.33, Portainer has no dry run.',
      isWithheld && 'The chart renders. Changes to its objects are not shown while values holds a secret.',
      plan.needsNamespace && `The namespace ${named.namespace} would be created.`,
      plan.from && !plan.to && 'All other stored values are kept.',
    ],
  });
}

function objectChanges(ctx: Context, before: readonly KubeObject[], after: readonly KubeObject[]): string[] {
  const byName = (objects: readonly KubeObject[]): Map<string, KubeObject> =>
    new Map(objects.map((each) => [kindAndName(refOf(each)), each]));
  const [old, fresh] = [byName(before), byName(after)];
  const only = (verb: string, one: typeof old, other: typeof old): string[] => {
    const names = [...one.keys()].filter((name) => !other.has(name));
    return names.length > 0 ? [`${verb}: ${some(names, 40)}`] : [];
  };
  // Charts stamp their version on every object.
  const isStamp = (line: string): boolean =>
    /labels\.(helm\.sh\/chart|app\.kubernetes\.io\/version|io\.portainer\.[\w.]+):/.test(line);
  const changed = [...fresh].flatMap(([name, object]) => {
    const lines = old.has(name)
      ? maskedChanges(old.get(name), object, ctx.policy()).filter((line) => !isStamp(line))
      : [];
    return lines.length > 0 ? `changes ${name}: ${some(lines, MOST_CHANGES_OF_OBJECT)}` : [];
  });
  return [...only('deletes', old, fresh), ...only('creates', fresh, old), ...changed];
}

async function send(cluster: Cluster, { name, namespace }: ReleaseName, plan: Plan): Promise<Release> {
  const api = helm(cluster.ctx, cluster.environment);
  cluster.ctx.progress('waiting for Helm');
  if (plan.to)
    return api.post(route`/${name}/rollback`, undefined, {
      ...BLOCKING,
      query: { namespace, revision: plan.to.version },
    });
  if (plan.needsNamespace) {
    // A chart that does not render must not leave a namespace behind.
    await render(cluster, plan.payload);
    await cluster.api.post('/api/v1/namespaces', { metadata: { name: namespace } });
    cluster.ctx.note(`Created the namespace ${namespace}.`);
  }
  return api.post('', plan.payload, BLOCKING);
}

const workloadsOf = (cluster: Cluster, { namespace }: ReleaseName, { from }: Plan): Promise<KubeObject[]> =>
  existingObjects(cluster, from ? objectsOf(from).filter(isWorkload).map(refOf) : [], namespace);

async function carryOut(
  { cluster, named }: LocatedRelease,
  plan: Rehearsed,
  before?: ReleaseSummary,
  timeoutSeconds?: number,
): Promise<Result> {
  const found = await workloadsOf(cluster, named, plan);
  async function declared(): Promise<KubeObject[]> {
    const next = await nextRelease(cluster, plan);
    return next ? objectsOf(next) : [];
  }
  const sending = (): Promise<Release> => withOneWriter(cluster, found, declared, () => send(cluster, named, plan));
  const release = await (plan.next ? asReleaseOwner(cluster, plan.next, sending) : sending()).catch((error: unknown) =>
    explainFailure({ cluster, named }, plan, before, error),
  );
  concealRelease(cluster.ctx, release);
  const [now, rollouts] = await Promise.all([
    findRelease(cluster, named),
    awaitRollouts(cluster, objectsOf(release).map(refOf), {
      namespace: named.namespace,
      limitMs: waitLimit(timeoutSeconds),
      before: found,
    }),
  ]);
  const failed = now?.status !== 'deployed' || rollouts.some(({ outcome }) => outcome === 'failed');
  const verb = plan.to ? 'Rolled back' : plan.from ? 'Upgraded' : 'Installed';
  const first = `${verb} ${headline(named, plan, chartOf(release))}; revision ${now?.revision} is ${now?.status}`;
  const isOnlyValues = plan.from && !plan.to && !plan.sendsSecret && chartOf(plan.from) === chartOf(release);
  const objects =
    isOnlyValues && plan.from ? objectChanges(cluster.ctx, objectsOf(plan.from), objectsOf(release)) : undefined;
  const isIgnored = objects?.length === 0 && plan.valueChanges.length > 0;
  return text(
    [first, ...(plan.from ? plan.valueChanges : []), ...(objects ?? []), ...rollouts.map(describeRollout)].join('\n'),
    {
      failed,
      notes: [
        isIgnored &&
          'No object changed: the chart has these values already, or does not read them. helm_list with chart and version shows its own.',
        plan.from && !plan.to && 'All other stored values were kept.',
        !failed &&
          rollouts.some(({ outcome }) => outcome === 'pending') &&
          'The rollout goes on; follow it with helm_list.',
        (failed || plan.lastGood !== undefined) && wayBack(plan),
      ],
    },
  );
}

function wayBack({ from, to, lastGood }: Plan): string {
  if (!from) return 'To remove it, use helm_uninstall.';
  if (lastGood && lastGood !== to?.version) return `To return, use action: rollback with revision: ${lastGood}.`;
  return lastGood ? '' : 'No revision has worked yet: correct that and upgrade it, or use helm_uninstall.';
}

async function explainFailure(
  { cluster, named }: LocatedRelease,
  plan: Plan,
  before: ReleaseSummary | undefined,
  error: unknown,
): Promise<never> {
  const now = hasStatus(error, 500) ? await findRelease(cluster, named) : undefined;
  if (!now || now.revision === before?.revision)
    return helmFailure(error, 'The release was not changed. Correct that and call again.');
  // The reply to a failed rollback tells only of the cleaning up after it.
  const reason = plan.to && now.status === 'failed' ? (await getRelease(cluster, named)).info?.description : undefined;
  const isConflict = /Apply failed with \d+ conflict/.test(reason ?? messageOf(error));
  const next = isConflict ? RESOLVE_CONFLICT : wayBack(plan) || 'Correct that and call again.';
  return helmFailure(
    error,
    `Revision ${now.revision} is ${now.status}, and some objects may have changed. ${next}`,
    reason,
  );
}
