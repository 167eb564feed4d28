// Draining and labelling Swarm nodes.

import { poll } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { isRunning, nodeName, nodeVerdict, serviceMode } from '../../health/service.ts';
import type { Labels, Service, SwarmNode } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { type JudgedService, judgeServices, listNodes, listTasks } from '../../portainer/docker/swarm.ts';
import { route } from '../../portainer/route.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import { locate } from '../../toolkit/fan-out.ts';
import { guardService, portainerRole, SERVER } from '../../toolkit/lifeline/docker.ts';
import { checkLimits } from '../../toolkit/limits.ts';
import { lock, serviceLocks } from '../../toolkit/locks.ts';
import { convergeServices, describeService } from '../../toolkit/waiting/services.ts';
import { write } from '../../toolkit/write.ts';

export interface LabelChange {
  readonly add_labels?: ReadonlyMap<string, string>;
  readonly remove_labels?: readonly string[];
}

interface NodeChange extends LabelChange {
  readonly name: string;
  readonly environment?: string;
  readonly availability?: string;
}

export function mergeLabels(current: Labels | null | undefined, { add_labels, remove_labels }: LabelChange): Labels {
  const labels = new Map(Object.entries(current ?? {}));
  for (const name of remove_labels ?? []) {
    if (!labels.delete(name))
      refuse(`It has no label "${name.slice(0, 100)}".`, `Its labels are: ${some([...labels.keys()], 30) || 'none'}.`);
  }
  return Object.fromEntries([...labels, ...(add_labels ?? [])]);
}

const nodeNaming: Naming<SwarmNode> = {
  noun: 'Swarm node',
  listTool: 'docker_list with kind "nodes"',
  name: nodeName,
  id: ({ ID }) => ID,
  label: (node) => `${nodeName(node)} (${node.Status.State}, id ${node.ID})`,
};

export async function saveNode(ctx: Context, request: NodeChange): Promise<Result> {
  const where = { environment: request.environment, platform: 'docker', onlySwarms: true } as const;
  const { environment, value } = await locate(ctx, where, request.name, nodeNaming, (each) => listNodes(ctx, each));
  const what = `node ${nodeName(value)} on ${environment.Name}`;
  const engine = docker(ctx, environment);
  const read = (): Promise<SwarmNode> => engine.get(route`/nodes/${value.ID}`);
  const describe = (spec: SwarmNode['Spec']): object => ({ availability: spec.Availability, labels: spec.Labels });
  const changes = (from: SwarmNode['Spec'], to: SwarmNode['Spec']): string[] =>
    maskedChanges(describe(from), describe(to), ctx.policy());
  const unchanged = text(`Nothing to change: ${what} is already so.`);
  return write(ctx, {
    locks: [lock('node', nodeName(value), environment)],
    check: 'docker_list with kind "nodes" or "services"',
    read,
    async plan(node) {
      const Availability = request.availability ?? node.Spec.Availability;
      const spec = { ...node.Spec, Availability, Labels: mergeLabels(node.Spec.Labels, request) };
      const services = await judgeServices(ctx, environment);
      const evicted = await evictedBy(ctx, environment, services, node, spec);
      await checkLimits(
        ctx,
        evicted.flatMap((service) => serviceLocks(environment, service)),
      );
      return { spec, evicted, admitted: admittedBy(services, node, spec) };
    },
    async preview({ spec, evicted, admitted }, node) {
      const others = (await listNodes(ctx, environment)).filter(
        (each) => each.ID !== node.ID && nodeVerdict(each).level === 'ok',
      );
      const lines = changes(node.Spec, spec);
      const moves = evicted.map((service) => `${service.Spec.Name} would ${fateOf(service, others)}`);
      moves.push(...admitted.map(({ Spec }) => `${Spec.Name} could then run there`));
      return lines.length > 0 ? text([`Would change ${what}:`, ...lines, ...moves].join('\n')) : unchanged;
    },
    async apply({ spec, evicted, admitted }, node) {
      if (changes(node.Spec, spec).length === 0) return unchanged;
      await engine.post(route`/nodes/${node.ID}/update`, spec, { query: { version: node.Version.Index } });
      const saved = [`Saved ${what}:`, ...changes(node.Spec, (await read()).Spec)];
      if (admitted.length > 0) {
        const started = await convergeServices(ctx, environment, ({ ID }) => admitted.some((each) => each.ID === ID));
        saved.push(...started.map(describeService));
      }
      return evicted.length > 0 ? reportMoves(ctx, environment, node, evicted, saved) : text(saved.join('\n'));
    },
  });
}

/** A constraint on anything else, such as the platform, counts as met. */
function meets(node: SwarmNode, constraint: string): boolean {
  const [, key = '', operator, value] = /^([^\s=!]+)\s*([=!]=)\s*(.*)$/.exec(constraint.trim()) ?? [];
  const facts: Labels = { 'node.id': node.ID, 'node.hostname': nodeName(node), 'node.role': node.Spec.Role };
  const label = /^node\.labels\.(.+)/.exec(key)?.[1];
  if (!label && !(key in facts)) return true;
  const actual = label ? node.Spec.Labels?.[label] : facts[key];
  return (actual?.toLowerCase() === value?.toLowerCase()) === (operator === '==');
}

function fateOf(service: Service, others: readonly SwarmNode[]): string {
  const { Placement, ContainerSpec } = service.Spec.TaskTemplate;
  const constraints = Placement?.Constraints ?? [];
  if (!others.some((node) => constraints.every((each) => meets(node, each))))
    return `stop, as no other node can take it${constraints.length > 0 ? ` (${constraints.join(', ')})` : ''}`;
  if (serviceMode(service) === 'global') return 'stop there, and go on on the other nodes';
  const hasData = ContainerSpec?.Mounts?.some(({ Type }) => Type !== 'tmpfs');
  return `move${hasData ? '; its volumes and bind mounts stay behind' : ''}`;
}

/** The services that had nowhere to run, and for which the change makes the node fit. */
function admittedBy(services: readonly JudgedService[], node: SwarmNode, spec: SwarmNode['Spec']): Service[] {
  const fits = ({ Spec }: Service, its: SwarmNode['Spec']): boolean =>
    its.Availability === 'active' &&
    (Spec.TaskTemplate.Placement?.Constraints ?? []).every((each) => meets({ ...node, Spec: its }, each));
  return services.flatMap(({ service, verdict }) =>
    verdict.state === 'unplaceable' && fits(service, spec) && !fits(service, node.Spec) ? service : [],
  );
}

/** The services that lose their tasks on the node: all for a drain, or those placed by a label that changes. */
async function evictedBy(
  ctx: Context,
  environment: Environment,
  services: readonly JudgedService[],
  node: SwarmNode,
  spec: SwarmNode['Spec'],
): Promise<Service[]> {
  const isDrained = spec.Availability === 'drain' && node.Spec.Availability !== 'drain';
  const breaks = (constraint: string): boolean => !meets({ ...node, Spec: spec }, constraint);
  const evicted = services
    .filter(({ tasks }) => tasks.some((task) => task.NodeID === node.ID && isRunning(task)))
    .map(({ service }) => service)
    .filter(({ Spec }) => isDrained || Spec.TaskTemplate.Placement?.Constraints?.some(breaks));
  if (evicted.length === 0) return [];
  const hasOtherManager = (await listNodes(ctx, environment)).some(
    (each) => each.ID !== node.ID && each.ManagerStatus && nodeVerdict(each).level === 'ok',
  );
  for (const service of evicted) {
    // The agent runs on every node, and any one manager's is enough.
    if (hasOtherManager && portainerRole(service.Spec.TaskTemplate.ContainerSpec?.Image ?? '') !== SERVER) continue;
    const flags = isDrained ? '--availability drain' : '--label-add or --label-rm <label>';
    await guardService(ctx, environment, service, 'stop', `docker node update ${flags} ${nodeName(node)}`);
  }
  return evicted;
}

async function reportMoves(
  ctx: Context,
  environment: Environment,
  node: SwarmNode,
  evicted: readonly Service[],
  saved: readonly string[],
): Promise<Result> {
  const ids = new Set(evicted.map(({ ID }) => ID));
  ctx.progress(`waiting for tasks to leave ${nodeName(node)}`);
  await poll(
    () => listTasks(ctx, environment, { node: [node.ID] }),
    (tasks) => !tasks.some((task) => ids.has(task.ServiceID) && isRunning(task)),
  );
  const services = await convergeServices(ctx, environment, ({ ID }) => ids.has(ID));
  const stuck = services.filter(({ outcome }) => outcome === 'failed');
  return text([...saved, ...services.map(describeService)].join('\n'), {
    failed: stuck.length > 0,
    notes: [
      services.some(({ outcome }) => outcome === 'pending') &&
        'Some are still moving: see docker_list with kind "services".',
      stuck.length > 0 &&
        'The change is in place, but some services do not run elsewhere. Add a node that fits, or undo it with docker_save.',
    ],
  });
}
