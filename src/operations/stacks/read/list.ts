import pLimit from 'p-limit';
import { groupBy } from '../../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import { includesText } from '../../../base/names.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { Context } from '../../../context.ts';
import { platformOf } from '../../../health/environment.ts';
import { type Level, problemsFirst } from '../../../health/verdict.ts';
import { COMPOSE_PROJECT, SWARM_STACK } from '../../../model/docker-labels.ts';
import type { Workload } from '../../../model/kubernetes.ts';
import { DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS } from '../../../model/kubernetes-kinds.ts';
import { STACK_ID_LABEL } from '../../../model/kubernetes-objects.ts';
import type { Environment } from '../../../model/portainer.ts';
import { STATUS, type Stack, typeOf } from '../../../model/stacks.ts';
import { age, some } from '../../../output/format.ts';
import { data, type Result, type Row, table } from '../../../output/result.ts';
import { judgeContainers, listContainers } from '../../../portainer/docker/containers.ts';
import { judgeServices } from '../../../portainer/docker/swarm.ts';
import { knownEnvironments } from '../../../portainer/environments.ts';
import { HttpError, orMissing } from '../../../portainer/failure.ts';
import { kubernetes } from '../../../portainer/kubernetes/cluster.ts';
import { shortCommit, shortReference } from '../../../portainer/stacks/git.ts';
import { readFile, sourceOf } from '../../../portainer/stacks/stored.ts';
import { survey } from '../../../toolkit/fan-out.ts';
import { stacksIn } from '../find.ts';
import { deletedStacks } from '../lifecycle/undelete.ts';
import { composeStates } from '../runtime/compose.ts';
import { isServiceContainer } from '../runtime/compose-project.ts';
import { workloadStates } from '../runtime/kubernetes.ts';
import { type ServiceState, withAbsent } from '../runtime/runtime.ts';
import { swarmState } from '../runtime/swarm.ts';

export const STATES = ['running', 'stopped', 'problem', 'deleted'] as const;

export interface Listing {
  readonly environment?: string;
  readonly name?: string;
  readonly state?: (typeof STATES)[number];
  readonly detail?: string;
}

interface Entry {
  readonly name: string;
  readonly type: string;
  readonly environment?: Environment;
  readonly stack?: Stack;
  /** Undefined when the environment did not say. */
  readonly services?: readonly ServiceState[];
  readonly isEdge?: boolean;
}

/** A stack's status in a word, from its record and from what runs. */
export function stackVerdict(
  stack: Stack | undefined,
  services?: readonly ServiceState[],
): { level: Level; status: string } {
  if (stack?.Status === STATUS.deploying) return { level: 'warning', status: 'deploying' };
  if (stack?.Status === STATUS.error) return { level: 'fault', status: 'deploy_failed' };
  const isUp = services?.some(({ running }) => running > 0);
  if (stack?.Status === STATUS.stopped && !isUp) return { level: 'idle', status: 'stopped' };
  if (!services) return { level: 'warning', status: 'unknown' };
  const has = (wanted: Level): boolean => services.some(({ level }) => level === wanted);
  if (has('fault')) return { level: 'fault', status: isUp ? 'degraded' : 'down' };
  if (has('warning')) return { level: 'warning', status: 'starting' };
  if (isUp || has('ok')) return { level: 'ok', status: 'running' };
  return services.length > 0 ? { level: 'idle', status: 'stopped' } : { level: 'ok', status: 'deployed' };
}

export async function listStackRows(ctx: Context, args: Listing): Promise<Result> {
  if (args.state === 'deleted') return listDeleted(ctx, args);
  const all = await stacksIn(ctx, args.environment);
  const named = all.filter(({ stack }) => includesText(stack.Name, args.name));
  if (args.detail === 'full' && !args.state) return data(named.map(({ stack }) => stack));
  const byEnvironment = groupBy(
    named.map(({ stack }) => stack),
    ({ EndpointId }) => EndpointId,
  );
  const { found } = await survey(ctx, args.environment, undefined, (environment) =>
    (platformOf(environment) === 'kubernetes' ? clusterEntries : dockerEntries)(
      ctx,
      environment,
      byEnvironment.get(environment.Id) ?? [],
    ),
  ).catch((error: unknown) => {
    // Portainer's own records are worth showing even when the only environment is down.
    if (!(error instanceof HttpError) || named.length === 0) throw error;
    ctx.note(`What runs is unknown. ${error.message}`);
    return { found: [] };
  });
  const answered = new Set(found.map(({ environment }) => environment.Id));
  const unseen = named
    .filter(({ stack }) => !answered.has(stack.EndpointId))
    .map(({ stack, environment }) => entryOf(stack, environment));
  const judged = [...found.flatMap(({ value }) => value), ...unseen]
    .map((entry) => ({ ...entry, ...stackVerdict(entry.stack, entry.services) }))
    .filter(
      ({ name, level, status }) =>
        includesText(name, args.name) &&
        (!args.state || (args.state === 'problem' ? level === 'fault' : status === args.state)),
    );
  const sorted = problemsFirst(
    judged,
    ({ level }) => level,
    ({ name }) => name,
  );
  if (args.detail === 'full') return data(sorted.flatMap(({ stack }) => stack ?? []));
  return table(sorted.map(rowOf), {
    whenEmpty: 'No stack matches. Try fewer filters, or deploy one with stack_deploy.',
  });
}

function entryOf(stack: Stack, environment?: Environment, services?: readonly ServiceState[]): Entry {
  return { name: stack.Name, type: typeOf(stack), stack, environment, services };
}

function rowOf({ name, type, environment, stack, services, status, isEdge }: Entry & { status: string }): Row {
  const git = stack?.GitConfig;
  const total = (key: 'running' | 'wanted'): number => (services ?? []).reduce((sum, service) => sum + service[key], 0);
  // In a stack that runs, these explain why it has fewer running than wanted.
  const isOdd = ({ level, running, wanted }: ServiceState): boolean =>
    level === 'fault' || (status === 'running' && running < wanted);
  const odd = stack?.Status === STATUS.stopped ? [] : (services ?? []).filter(isOdd);
  const outside = isEdge
    ? 'edge stack: see edge_stack_list'
    : `external: started outside Portainer${type === 'compose' ? '; stack_deploy with from takes it over' : ', not editable'}`;
  return {
    name,
    id: stack?.Id,
    environment: environment?.Name,
    namespace: stack?.Namespace,
    type,
    status: environment ? status : 'orphaned',
    running: services && total('running'),
    wanted: services && total('wanted'),
    git: git && `${git.URL} ${shortReference(git.ReferenceName)} ${shortCommit(git.ConfigHash)}`,
    note: [
      !stack && outside,
      !environment && 'its environment was deleted',
      some(
        odd.map((each) => `${each.name}: ${each.state.slice(0, 80)}`),
        3,
      ),
    ]
      .filter(Boolean)
      .join('; '),
  };
}

async function dockerEntries(ctx: Context, environment: Environment, stacks: readonly Stack[]): Promise<Entry[]> {
  const [containers, swarmServices, declared] = await Promise.all([
    listContainers(ctx, environment, { label: [COMPOSE_PROJECT] }).then((listed) =>
      judgeContainers(
        ctx,
        environment,
        listed.filter((each) => each.Labels?.[COMPOSE_PROJECT] && isServiceContainer(each)),
      ),
    ),
    judgeServices(ctx, environment, ({ Spec }) => Boolean(Spec.Labels?.[SWARM_STACK])),
    // Only the file knows of a container that is missing.
    pLimit(REQUESTS_AT_ONCE).map(stacks, async (stack) => {
      const isWorthReading = stack.Status !== STATUS.stopped && !stack.AdditionalFiles?.length;
      const content = isWorthReading ? await orMissing(readFile(ctx, stack), 403, 404, 500) : undefined;
      return servicesOf(sourceOf({ stack, content: content ?? '' }));
    }),
  ]);
  const projects = groupBy(containers, ({ summary }) => summary.Labels?.[COMPOSE_PROJECT] ?? '');
  const swarms = groupBy(swarmServices, ({ service }) => service.Spec.Labels?.[SWARM_STACK] ?? '');
  const managed = stacks.map((stack, index) => {
    const [wanted = [], isSwarm] = [declared[index], typeOf(stack) === 'swarm'];
    const services = isSwarm
      ? withAbsent(
          (swarms.get(stack.Name) ?? []).map((each) => swarmState(each)),
          wanted,
        )
      : composeStates(projects.get(stack.Name) ?? [], wanted);
    (isSwarm ? swarms : projects).delete(stack.Name);
    return entryOf(stack, environment, services);
  });
  return [
    ...managed,
    ...[...projects].map(([name, group]) => ({
      name,
      type: 'compose',
      environment,
      services: composeStates(group, []),
      isEdge: group.some(({ summary }) => summary.Labels?.['io.portainer.edge_stack_id']),
    })),
    ...[...swarms].map(([name, group]) => ({
      name,
      type: 'swarm',
      environment,
      services: group.map((each) => swarmState(each)),
    })),
  ];
}

/** A standard user may list workloads only by namespace. */
async function clusterEntries(ctx: Context, environment: Environment, stacks: readonly Stack[]): Promise<Entry[]> {
  const cluster = kubernetes(ctx, environment);
  const namespaces = new Set(stacks.map(({ Namespace }) => Namespace || undefined));
  const queries = [...(namespaces.has(undefined) ? [undefined] : namespaces)].flatMap((namespace) =>
    [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS].map((kind) => ({ kind, namespace })),
  );
  const lists = await pLimit(REQUESTS_AT_ONCE).map(queries, ({ kind, namespace }) =>
    orMissing(cluster.list<Workload>(kind, { namespace, labels: STACK_ID_LABEL }), 403),
  );
  const workloads = groupBy(
    lists.flatMap((list) => list ?? []),
    ({ metadata }) => Number(metadata.labels?.[STACK_ID_LABEL]),
  );
  return stacks.map((stack) =>
    entryOf(
      stack,
      environment,
      (workloads.get(stack.Id) ?? []).flatMap((each) => workloadStates(each).slice(0, 1)),
    ),
  );
}

async function listDeleted(ctx: Context, args: Listing): Promise<Result> {
  const [deleted, environments] = await Promise.all([deletedStacks(ctx, args.environment), knownEnvironments(ctx)]);
  const rows = deleted
    .filter(({ last }) => includesText(last.name, args.name))
    .map(({ identity, last }) => ({
      name: last.name,
      id: identity.Id,
      environment: environments.find(({ Id }) => Id === last.environmentId)?.Name,
      namespace: last.namespace,
      type: last.type,
      status: 'deleted',
      saved: `${age(last.savedAt)} ago`,
    }));
  return table(rows, {
    whenEmpty: 'No deleted stack is kept.',
    notes: [rows.length > 0 && 'stack_rollback brings one back.'],
  });
}
