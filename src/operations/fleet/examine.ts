// One environment's findings: reads it as its platform needs, and runs the checks.
import { checkContainers } from '../../health/checks/docker.ts';
import type { ContainerFacts } from '../../health/checks/docker-facts.ts';
import { troubleInCounts } from '../../health/checks/environment.ts';
import { type Finding, labelOf } from '../../health/checks/finding.ts';
import { checkCluster, releaseSubject } from '../../health/checks/kubernetes.ts';
import { subjectOf } from '../../health/checks/kubernetes-facts.ts';
import { checkStacks } from '../../health/checks/stacks.ts';
import { checkSwarm } from '../../health/checks/swarm.ts';
import { platformOf } from '../../health/environment.ts';
import { objectVerdict } from '../../health/kubernetes.ts';
import { nodeName, nodeVerdict } from '../../health/service.ts';
import { concealEnv } from '../../portainer/docker/containers.ts';
import { listNodes } from '../../portainer/docker/swarm.ts';
import { readCluster } from './cluster.ts';
import { type Engine, engineOfSnapshot, engineThings, isInDoubt, readEngine } from './docker.ts';
import type { SnapshotReader } from './snapshot.ts';
import { type FleetStacks, stackThing } from './stacks.ts';
import { snapshotAge, type Visit } from './sweep.ts';
import { nameFit, type Thing } from './thing.ts';
import { runningThings } from './workloads.ts';

export interface Examination {
  readonly things: readonly Thing[];
  readonly findings: readonly Finding[];
}

/** What all visits of one call share. */
export interface Plan {
  readonly name?: string;
  readonly stacks: FleetStacks;
  readonly readSnapshot: SnapshotReader;
}

// In a fleet of this size, containers that look well are inspected too, for slow crash loops and stored masks.
const SMALL_FLEET = 5;
const MOST_WELL_INSPECTED = 200;

export async function examine(visit: Visit, plan: Plan): Promise<Examination> {
  const read = platformOf(visit.environment) === 'docker' ? examineDocker : examineCluster;
  const { things, findings, engine } = await (visit.isLive ? read : examineSnapshot)(visit, plan);
  const stacks = await plan.stacks.factsOn(visit, { engine, findings, name: plan.name });
  const ofStacks = checkStacks(stacks);
  // A mask in a stack's variables is in its containers' too.
  const isRepeat = ({ subject, problem }: Finding): boolean =>
    ofStacks.some((each) => each.problem === problem && each.subject.name === subject.stack);
  return {
    things: [...things, ...stacks.map(stackThing)],
    findings: [...findings.filter((each) => !isRepeat(each)), ...ofStacks],
  };
}

type Examined = Examination & { readonly engine?: Engine };

async function examineDocker(visit: Visit, { name }: Plan): Promise<Examined> {
  const { ctx, environment, scope } = visit;
  let spare = name !== undefined || scope.environments.length <= SMALL_FLEET ? MOST_WELL_INSPECTED : 0;
  const isWorthInspecting = (each: ContainerFacts): boolean =>
    isInDoubt(each) || (each.summary.State === 'running' && (!name || nameFit(each.subject, name) > 0) && spare-- > 0);
  const engine = await readEngine(visit, isWorthInspecting);
  const { services = [], taskContainers } = engine;
  const isSwarm = services.length > 0 || environment.Snapshots?.[0]?.Swarm;
  const nodes = (isSwarm && (await visit.optional('Swarm nodes', listNodes(ctx, environment)))) || [];
  for (const { service, verdict } of services)
    if (verdict.reason) concealEnv(ctx, service.Spec.Name, service.Spec.TaskTemplate.ContainerSpec);
  const { things, findings } = examineContainers(engine);
  return {
    engine,
    things: [
      ...things,
      ...nodes.map((node) => ({ subject: { kind: 'node', name: nodeName(node) }, state: nodeVerdict(node).state })),
    ],
    findings: [...findings, ...checkSwarm({ services, nodes, containers: taskContainers })],
  };
}

function examineContainers(engine: Engine): Examination {
  const holderOf = (port: number): string | undefined => {
    const running = engine.containers.filter(({ summary }) => summary.State === 'running');
    const holder = engineThings({ ...engine, containers: running }).find(({ ports }) =>
      ports?.some((each) => each.port === port),
    );
    return holder && labelOf(holder.subject);
  };
  return { things: engineThings(engine), findings: checkContainers({ containers: engine.containers, holderOf }) };
}

async function examineSnapshot(visit: Visit, { readSnapshot }: Plan): Promise<Examined> {
  const { environment } = visit;
  const containers = await readSnapshot(visit);
  if (!containers) return { things: [], findings: [troubleInCounts(environment) ?? []].flat() };
  const { things, findings } = examineContainers(engineOfSnapshot(containers));
  const asOf = `snapshot ${snapshotAge(environment)} old`;
  return {
    things: things.map((thing) => ({ ...thing, state: `${thing.state} (${asOf})` })),
    findings: findings.map((each) => ({ ...each, evidence: [...each.evidence, asOf], log: undefined })),
  };
}

async function examineCluster(visit: Visit, { name }: Plan): Promise<Examined> {
  const cluster = await readCluster(visit, name);
  const { ingresses, claims, nodes, releases } = cluster;
  const others = [
    ...[...ingresses, ...claims, ...nodes].map((each) => ({
      subject: subjectOf(each),
      state: objectVerdict(each).state,
    })),
    ...releases.map((each) => ({ subject: releaseSubject(each), state: each.status })),
  ];
  return { things: [...runningThings(cluster), ...others], findings: checkCluster(cluster) };
}
