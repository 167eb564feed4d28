// One environment's findings: reads it as its platform needs, and runs the checks.

import { addressesIn } from '../../health/checks/addresses.ts';
import { checkContainers } from '../../health/checks/docker.ts';
import { troubleInCounts } from '../../health/checks/environment.ts';
import { type Finding, labelOf, type Subject } from '../../health/checks/finding.ts';
import { checkCluster } from '../../health/checks/kubernetes.ts';
import { failingLog } from '../../health/checks/log-leads.ts';
import { answering } from '../../health/checks/obstacles.ts';
import { partiesOf } from '../../health/checks/parties.ts';
import { withReach } from '../../health/checks/reach.ts';
import { hasRouteLabels } from '../../health/checks/routes.ts';
import { checkStacks } from '../../health/checks/stacks.ts';
import { checkSwarm } from '../../health/checks/swarm.ts';
import { platformOf } from '../../health/environment.ts';
import { nodeName, nodeVerdict } from '../../health/service.ts';
import { concealEnv } from '../../portainer/docker/containers.ts';
import { listNodes } from '../../portainer/docker/swarm.ts';
import type { CloseLooks } from './close-look.ts';
import { clusterThings, readCluster } from './cluster.ts';
import { noteLeads } from './cluster-recent.ts';
import { type Engine, engineOfSnapshot, engineThings, readEngine } from './docker.ts';
import { driftOn } from './drift.ts';
import { readNeighbourhood, recentHistory, studyAsked, withLastExits } from './recent.ts';
import type { SnapshotReader } from './snapshot.ts';
import { type FleetStacks, stackThing } from './stacks.ts';
import { snapshotAge, type Visit } from './sweep.ts';
import { bestFits, type Thing } from './thing.ts';

export interface Examination {
  readonly things: readonly Thing[];
  readonly findings: readonly Finding[];
}

/** What all visits of one call share. */
export interface Plan {
  readonly name?: string;
  readonly stacks: FleetStacks;
  readonly readSnapshot: SnapshotReader;
  readonly closeLooks: CloseLooks;
}

export async function examine(visit: Visit, plan: Plan): Promise<Examination> {
  const read = platformOf(visit.environment) === 'docker' ? examineDocker : examineCluster;
  const { things, findings, engine, isClose = false } = await (visit.isLive ? read : examineSnapshot)(visit, plan);
  const stacks = await plan.stacks.factsOn(visit, { engine, findings, name: plan.name });
  const ofStacks = checkStacks(stacks);
  // A mask in a stack's variables is in its containers' too.
  const isRepeat = ({ subject, problem }: Finding): boolean =>
    ofStacks.some((each) => each.problem === problem && each.subject.name === subject.stack);
  const drift = await driftOn(visit, stacks, isClose);
  return {
    things: [...things, ...stacks.map(stackThing)],
    findings: [...findings.filter((each) => !isRepeat(each)), ...ofStacks, ...drift],
  };
}

type Examined = Examination & { readonly engine?: Engine; readonly isClose?: boolean };

async function examineDocker(visit: Visit, { name, closeLooks }: Plan): Promise<Examined> {
  const { ctx, environment } = visit;
  const engine = await withLastExits(
    visit,
    await readEngine(visit, { choose: (listed) => closeLooks.choose(visit, listed), keepsWhole: true }),
  );
  const { services = [], taskContainers } = engine;
  const isSwarm = services.length > 0 || environment.Snapshots?.[0]?.Swarm;
  const nodes = (isSwarm && (await visit.optional('Swarm nodes', listNodes(ctx, environment)))) || [];
  for (const { service, verdict } of services)
    if (verdict.reason) concealEnv(ctx, service.Spec.Name, service.Spec.TaskTemplate.ContainerSpec);
  const { things, findings } = examineContainers(engine);
  const subjects = things.map(({ subject }) => subject);
  const isClose = closeLooks.isGiven(visit, subjects);
  const parties = isClose || things.some(namesOthers) ? partiesOf(engine) : [];
  const asked = new Set(name === undefined ? [] : bestFits(subjects, name));
  const isAsked = (subject: Subject): boolean => asked.has(subject);
  const around = isClose ? await readNeighbourhood(visit, parties, isAsked) : { parties, logs: new Map() };
  const calls = new Map(
    parties
      .filter(({ subject }) => isAsked(subject))
      .map((party) => [
        party.subject,
        addressesIn(party.variables)
          .flatMap(({ host }) => answering(party, host, around))
          .map(({ subject }) => subject),
      ]),
  );
  const called = new Set([...calls.values()].flat());
  const [recent, studies] = await Promise.all([
    isClose ? recentHistory(visit, engine, around, isAsked) : undefined,
    studyAsked(visit, around, (subject) => isAsked(subject) || called.has(subject)),
  ]);
  const found = withReach([...findings, ...checkSwarm({ services, nodes, containers: taskContainers })], around);
  const up = new Set(parties.flatMap(({ subject, isUp }) => (isUp ? subject : [])));
  const inLogs = [...studies].flatMap(([subject, own]) =>
    found.some((each) => each.subject === subject) || !up.has(subject)
      ? []
      : (failingLog(subject, own, ['logs', { [subject.kind]: subject.name }]) ?? []),
  );
  return {
    engine,
    isClose,
    things: [
      ...things.map((thing) => ({
        recent: recent?.get(thing.subject),
        studies: studies.get(thing.subject),
        calls: calls.get(thing.subject),
        ...thing,
      })),
      ...nodes.map((node) => ({ subject: { kind: 'node', name: nodeName(node) }, state: nodeVerdict(node).state })),
    ],
    findings: [...found, ...inLogs],
  };
}

/** Without a close look, only routes and the variables at hand can show a call that fails. */
const namesOthers = ({ labels, variables = [] }: Thing): boolean =>
  hasRouteLabels(labels) || addressesIn(variables).length > 0;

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

async function examineCluster(visit: Visit, { name, closeLooks }: Plan): Promise<Examined> {
  const cluster = await readCluster(visit, name, closeLooks);
  const findings = checkCluster(cluster);
  if (name === undefined && cluster.namespace !== undefined) noteLeads(visit, cluster, findings);
  return { things: clusterThings(cluster), findings };
}
