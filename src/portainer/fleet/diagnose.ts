import type { Context } from '../../context.ts';
import { isDown } from '../../health/checks/causes.ts';
import { down, ENVIRONMENT_CHECKS } from '../../health/checks/environment.ts';
import { type Finding, labelOf, runChecks, type Subject } from '../../health/checks/finding.ts';
import { environmentVerdict, isEdge } from '../../health/environment.ts';
import { plural, some, tally } from '../../output/format.ts';
import { type Result, table } from '../../output/result.ts';
import { Timeout } from '../../tool/call.ts';
import { HttpError } from '../failure.ts';
import type { Found, Missed } from '../fan-out.ts';
import { nearest } from '../pick.ts';
import { serverStatus } from '../version.ts';
import { type Examination, examine } from './examine.ts';
import { DEPTHS, findingRows } from './report.ts';
import { snapshotReader } from './snapshot.ts';
import { FleetStacks } from './stacks.ts';
import { coverage, type Scope, type Sweep, scopeOf, sweep } from './sweep.ts';
import { EXACT, nameFit, type Thing } from './thing.ts';

export interface Question {
  readonly environment?: string;
  readonly namespace?: string;
  readonly name?: string;
}

/** What is kept of an environment once it has been examined. */
interface Outcome {
  readonly findings: readonly Finding[];
  readonly count: number;
  /** With a name: how well the best thing fits it, the things that fit so well, and else the names nearest to it. */
  readonly fit?: number;
  readonly named?: readonly string[];
  readonly near?: readonly string[];
}

export async function diagnose(ctx: Context, { environment, namespace, name }: Question): Promise<Result> {
  const [scope, server] = await Promise.all([scopeOf(ctx, environment, namespace), serverStatus(ctx)]);
  const plan = { name, stacks: new FleetStacks(ctx, scope), readSnapshot: snapshotReader(ctx) };
  const swept = await sweep(ctx, scope, async (visit): Promise<Outcome> => {
    const examination = await examine(visit, plan);
    return name === undefined
      ? { findings: examination.findings, count: examination.things.length }
      : narrow(examination, name);
  });
  const bestFit = Math.max(0, ...new Set(swept.found.map(({ value }) => value.fit ?? 0)));
  const outcomes = swept.found.filter(({ value }) => (value.fit ?? 0) === bestFit);
  const findings = [
    ...environmentFindings(scope, swept, server.Version).filter(
      ({ value }) => !name || (scope.isNamed && value.severity === 'critical'),
    ),
    ...outcomes.flatMap(({ environment, value }) => value.findings.map((each) => ({ environment, value: each }))),
  ];
  if (name !== undefined && bestFit === 0 && findings.length === 0) refuseUnseen(ctx, name, scope, swept);
  const named = outcomes.flatMap(
    ({ environment, value }) => value.named?.map((each) => `${each} on ${environment.Name}`) ?? [],
  );
  const count = outcomes.reduce((sum, { value }) => sum + value.count, 0);
  if (namespace !== undefined && name === undefined && count === 0 && swept.complete === scope.environments.length)
    ctx.refuse(`Nothing runs in a namespace named "${namespace.slice(0, 100)}".`, 'See the namespaces with k8s_list.');
  const depth = name ? DEPTHS.named : environment || namespace ? DEPTHS.narrowed : DEPTHS.fleet;
  const rows = await findingRows(ctx, findings, depth);
  const checked = name ? some(named) || 'nothing' : `${plural(count, 'object')} in ${coverage(scope, swept)}`;
  return table(rows, {
    whenEmpty: `No fault found. Checked ${checked}${name && swept.complete < scope.environments.length ? '; not everything could be seen' : ''}.`,
    notes: [
      rows.length > 0 && `Checked ${checked}.`,
      rows.length > 0 && !name && statesNote(scope, swept),
      name &&
        bestFit > 0 &&
        bestFit < EXACT &&
        `Nothing is named exactly "${name}", so names that contain it were taken.`,
    ],
  });
}

/** Keeps the findings about what `name` names, about its stack, and about whatever failing thing it depends on. */
function narrow({ things, findings }: Examination, name: string): Outcome {
  const fit = Math.max(0, ...new Set(things.map(({ subject }) => nameFit(subject, name))));
  if (fit === 0)
    return {
      findings: [],
      count: 0,
      near: nearest(
        name,
        things.map(({ subject }) => subject.name),
      ),
    };
  const named = things.filter(({ subject }) => nameFit(subject, name) === fit);
  const keyOf = (subject: Subject): string => `${subject.namespace}/${labelOf(subject)}`;
  const wanted = new Set(named.map(({ subject }) => keyOf(subject)));
  const stacks = new Set(named.map(({ subject }) => subject.stack));
  // A Set visits what is added to it meanwhile, so this follows dependencies to their end.
  const kept = new Set(
    findings.filter(
      ({ subject }) =>
        wanted.has(keyOf(subject)) || (['stack', 'release'].includes(subject.kind) && stacks.has(subject.name)),
    ),
  );
  for (const { peers = [] } of kept) {
    const needed = peers.filter((peer) => peer.isNeeded && isDown(peer)).map(({ subject }) => keyOf(subject));
    for (const finding of findings) if (needed.includes(keyOf(finding.subject))) kept.add(finding);
  }
  return { findings: [...kept], count: named.length, fit, named: named.map(describeThing) };
}

const describeThing = ({ subject, state }: Thing): string =>
  `${labelOf(subject)}${subject.namespace ? ` in ${subject.namespace}` : ''}${state && ` (${state})`}`;

function refuseUnseen(ctx: Context, name: string, scope: Scope, swept: Sweep<Outcome>): never {
  const near = nearest(
    name,
    swept.found.flatMap(({ value }) => value.near ?? []),
  );
  return ctx.refuse(
    `Nothing named "${name.slice(0, 100)}" was found in ${coverage(scope, swept)}.${near.length > 0 ? ` Nearest: ${near.join(', ')}.` : ''}`,
    'Check the name, or look for it with fleet_search.',
  );
}

/** A refusal says nothing of an environment's health. Silence or a failure does, and without either its last Status stands. */
function isSilent({ environment, error }: Missed): boolean {
  if (isEdge(environment) && environmentVerdict(environment).state !== 'up') return false;
  if (error === undefined) return environmentVerdict(environment).state === 'down';
  return error instanceof Timeout || (error instanceof HttpError && error.status >= 500);
}

function environmentFindings(scope: Scope, { missed }: Sweep<Outcome>, serverVersion: string): Found<Finding>[] {
  // Only Portainer is asked about an edge device that is not named.
  const silent = missed.filter((each) => isSilent(each) && (scope.isNamed || !isEdge(each.environment)));
  return [
    ...silent.map(({ environment, reason }) => ({ environment, value: down(environment, reason) })),
    ...scope.environments.flatMap((environment) =>
      runChecks(ENVIRONMENT_CHECKS, [environment], { serverVersion }).map((value) => ({ environment, value })),
    ),
  ];
}

/** The totals, where not every environment is up. */
function statesNote({ environments }: Scope, { missed }: Sweep<Outcome>): string | undefined {
  const silence = new Map(missed.map((each) => [each.environment, isSilent(each) ? 'down' : 'unknown']));
  const states = environments.map((each) =>
    isEdge(each) ? environmentVerdict(each).state.replace('_', ' ') : (silence.get(each) ?? 'up'),
  );
  return states.length > 1 && states.some((state) => state !== 'up') ? `Environments: ${tally(states)}.` : undefined;
}
