import { isImageId, shortImage } from '../../base/image-reference.ts';
import { includesText } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { ContainerFacts } from '../../health/checks/docker-facts.ts';
import { labelOf } from '../../health/checks/finding.ts';
import { type Running, subjectOf } from '../../health/checks/kubernetes-facts.ts';
import { behindIngress, hostsOf } from '../../health/checks/kubernetes-ingresses.ts';
import { platformOf } from '../../health/environment.ts';
import type { Ingress } from '../../model/kubernetes.ts';
import { INGRESSES } from '../../model/kubernetes-kinds.ts';
import { freePortFrom } from '../../model/ports.ts';
import { plural, some, tally } from '../../output/format.ts';
import { type Result, type Row, table } from '../../output/result.ts';
import { stackVariableEntries } from '../../portainer/docker/conceal.ts';
import { type Policy, withConcealed } from '../../secrets/mask.ts';
import type { Found } from '../../toolkit/fan-out.ts';
import { containerThing, engineOfSnapshot, engineThings, isInDoubt, isOnHostNetwork, readEngine } from './docker.ts';
import { type Match, matchesOf, type Query, rawLabels } from './match.ts';
import { type SnapshotReader, snapshotReader } from './snapshot.ts';
import { FleetStacks } from './stacks.ts';
import { coverage, isPlainlyWhole, scopeOf, snapshotAge, sweep, type Visit } from './sweep.ts';
import { nameFit, type Thing } from './thing.ts';
import { listKind, readRunning, runningThings } from './workloads.ts';

interface Hit {
  readonly rank: number;
  readonly match: Match;
  readonly row: Row;
}

interface Outcome {
  readonly hits: readonly Hit[];
  /** For a search by port: every port that is published there. */
  readonly portsInUse: readonly number[];
}

export async function search(ctx: Context, query: Query, environment: string | undefined): Promise<Result> {
  const wantsStacks = !query.by || query.by === 'name' || query.by === 'env';
  const scope = await scopeOf(ctx, environment);
  const stacks = wantsStacks ? new FleetStacks(ctx, scope) : undefined;
  const readSnapshot = snapshotReader(ctx);
  const policy = ctx.policy();
  const swept = await sweep(ctx, scope, async (visit): Promise<Outcome> => {
    const things = (
      await Promise.all([stacks?.thingsOn(visit) ?? [], thingsOn(visit, query, policy, readSnapshot)])
    ).flat();
    // A label may repeat a variable of its stack, which a search must not find.
    const labelled = things.flatMap(({ labels }) =>
      rawLabels({ labels }, query).length > 0 ? { Labels: labels } : [],
    );
    const known = withConcealed(policy, await stackVariableEntries(ctx, visit.environment, labelled));
    return {
      hits: things.flatMap((thing) => matchesOf(thing, query, known).map((match) => toHit(visit, thing, match, query))),
      portsInUse: query.port ? things.flatMap(({ ports = [] }) => ports.map(({ port }) => port)) : [],
    };
  });
  if (swept.found.length === 0) ctx.toolError('No environment answered.', 'See why with diagnose.');
  const hits = swept.found.flatMap(({ value }) => value.hits);
  const shown = hits.filter(({ match }) => match.version !== 'other' && match.version !== 'not older');
  const searched = coverage(scope, swept);
  const skipsVariables =
    !query.by && !query.wantsVariables && scope.environments.some((each) => platformOf(each) === 'docker');
  return table(
    shown.sort((a, b) => a.rank - b.rank).map(({ row }) => row),
    {
      whenEmpty: `No match in ${searched}.`,
      notes: [
        shown.length > 0 && !isPlainlyWhole(scope, swept) && `Searched ${searched}.`,
        ...(query.versionBelow ? versionNotes(hits, query) : []),
        query.port && freePortNote(swept.found, query.port.number),
        shown.length === 0 &&
          (query.by ?? 'name') === 'name' &&
          !query.port &&
          !query.versionBelow &&
          'For who uses a Secret, ConfigMap, network or the like, call k8s_inspect or docker_list.',
        skipsVariables && `Containers' variable names were not searched; by: "env" does.`,
      ],
    },
  );
}

async function thingsOn(visit: Visit, query: Query, policy: Policy, readSnapshot: SnapshotReader): Promise<Thing[]> {
  if (!visit.isLive) {
    const containers = await readSnapshot(visit);
    if (containers?.some(({ State }) => State !== 'running') && (query.wantsVariables || query.port))
      visit.gaps.add('the ports and variables of stopped containers: not in a snapshot');
    return engineThings(engineOfSnapshot(containers ?? []));
  }
  if (platformOf(visit.environment) === 'kubernetes') {
    if (query.wantsVariables) visit.ctx.note('On Kubernetes, variables that come through envFrom were not searched.');
    const mayBeHost = (query.by ?? 'name') === 'name' && query.text.includes('.');
    const [running, ingresses = []] = await Promise.all([
      readRunning(visit),
      mayBeHost ? listKind<Ingress>(visit, INGRESSES) : [],
    ]);
    return [...runningThings(running), ...ingresses.map((each) => ingressThing(each, running))];
  }
  return engineThings(
    await readEngine(visit, { choose: () => (container) => isWorthInspecting(container, query, policy) }),
  );
}

function ingressThing(ingress: Ingress, running: Running): Thing {
  const behind = new Set(behindIngress(ingress, running).map(labelOf));
  return {
    subject: { ...subjectOf(ingress), aliases: hostsOf(ingress) },
    state: `leads to ${some([...behind]) || 'nothing'}`,
  };
}

function isWorthInspecting(container: ContainerFacts, query: Query, policy: Policy): boolean {
  const { summary } = container;
  if (query.wantsVariables || (query.port && (summary.State !== 'running' || isOnHostNetwork(summary)))) return true;
  if ((query.by ?? 'image') === 'image' && isImageId(summary.Image)) return true;
  // A label may repeat one of the container's secret variables, which only inspecting reveals.
  if (rawLabels({ labels: summary.Labels }, query).some(([key]) => !includesText(key, query.text))) return true;
  // The state of a match should read as it does in container_list.
  return isInDoubt(container) && matchesOf(containerThing(container), query, policy).length > 0;
}

function toHit({ environment, isLive }: Visit, thing: Thing, match: Match, query: Query): Hit {
  const { subject, state, images = [] } = thing;
  const { field, values, version } = match;
  const isStack = subject.kind.endsWith('stack');
  return {
    rank: version ? Number(version !== 'older') : -nameFit(subject, query.text),
    match,
    row: {
      environment: environment.Name,
      namespace: subject.namespace ?? null,
      name: labelOf(subject),
      stack: subject.stack ?? null,
      state,
      image: field === 'image' ? values : field === 'port' ? null : images.map(shortImage),
      match: field === 'name' || field === 'image' ? null : `${field} ${some(values, 3)}`,
      version,
      snapshot_age: (!isLive && !isStack && snapshotAge(environment)) || null,
    },
  };
}

function versionNotes(hits: readonly Hit[], { versionBelow }: Query): (string | false)[] {
  const ages = hits.flatMap(({ match: { version } }) => (version && version !== 'other' ? version : []));
  const others = new Set(hits.flatMap(({ match }) => (match.version === 'other' ? match.values : [])));
  return [
    ages.length > 0 && `Against ${versionBelow}: ${tally(ages)}.`,
    ages.includes('unknown') && 'unknown is a floating tag or a digest, which may be any version.',
    others.size > 0 && `Not compared, being ${plural(others.size, 'other image')}: ${some([...others], 5)}.`,
  ];
}

function freePortNote(found: readonly Found<Outcome>[], asked: number): string {
  const used = new Set(found.flatMap(({ value }) => value.portsInUse));
  const port = freePortFrom(asked, used);
  if (port === undefined) return 'No port is free.';
  const where = found.length === 1 ? `on ${found[0]?.environment.Name}` : 'on all that were searched';
  return `Free port: ${port} ${where}. Processes on the host or its network cannot be seen.`;
}
