import { Timeout } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { Refusal } from '../../base/errors.ts';
import { includesText, nearest } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { isDown } from '../../health/checks/causes.ts';
import { down, ENVIRONMENT_CHECKS } from '../../health/checks/environment.ts';
import { ago, type Finding, labelOf, runChecks, type Subject } from '../../health/checks/finding.ts';
import { hasErrors, hasTrouble, leadsIn, leavesRoomForLeads } from '../../health/checks/log-leads.ts';
import { environmentVerdict, isEdge } from '../../health/environment.ts';
import { plural, some, tally } from '../../output/format.ts';
import { type Result, type Row, table } from '../../output/result.ts';
import { HttpError } from '../../portainer/failure.ts';
import { serverStatus } from '../../portainer/version.ts';
import type { Found, Missed } from '../../toolkit/fan-out.ts';
import { openWrites } from './changes/open-writes.ts';
import { CloseLooks } from './close-look.ts';
import { type Examination, examine, type Plan } from './examine.ts';
import { callText, DEPTHS, findingRows, riskRows, shortened } from './report.ts';
import { assess } from './risks.ts';
import { snapshotReader } from './snapshot.ts';
import { FleetStacks } from './stacks.ts';
import { coverage, type Scope, type Sweep, scopeOf, sweep } from './sweep.ts';
import { EXACT, nameFit, PARTIAL, type Thing } from './thing.ts';

export interface Question {
  readonly environment?: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly risks?: boolean;
}

/** What is kept of an environment when a name was given. */
interface Narrowed {
  readonly findings: readonly Finding[];
  /** How well the best thing there fits the name. */
  readonly fit: number;
  /** The things that fit so well and have no finding, with their states; or, where none fits, the nearest names. */
  readonly names: readonly string[];
  /** Those of them that have a recent history and no fault. */
  readonly well?: readonly Thing[];
  /** Where none of them has a fault: the faults of their stack or namespace, since not every dependency shows. */
  readonly beside?: readonly string[];
}

export async function diagnose(ctx: Context, question: Question): Promise<Result> {
  if (question.risks) return assessAll(ctx, question);
  const unfinished = await unfinishedRows(ctx, question);
  const result = await examineAll(ctx, question).catch((error: unknown) => {
    // Half-way through a write, its name may be gone.
    if (unfinished.length === 0 || !(error instanceof Refusal)) throw error;
    return table([], { whenEmpty: '', notes: [error.problem] });
  });
  return result.kind === 'table' ? { ...result, rows: [...unfinished, ...result.rows] } : result;
}

async function unfinishedRows(ctx: Context, { environment, name }: Question): Promise<Row[]> {
  const writes = (await openWrites(ctx)).filter(
    ({ wasCutOff, resource = '' }) => wasCutOff && includesText(resource, name ?? environment),
  );
  return writes.map(({ id, tool, resource, startedAt }) => ({
    ...{ severity: 'error', environment: null, namespace: null, name: resource, stack: null },
    problem: 'unfinished write',
    evidence: `${tool}, begun ${ago(startedAt) ?? 'by a later release'}`,
    cause: 'its server ended or lost the link half-way; a server that may write finishes it',
    next: `changes id=${id}`,
  }));
}

const planFor = (ctx: Context, scope: Scope, name: string | undefined): Plan => ({
  name,
  stacks: new FleetStacks(ctx, scope),
  readSnapshot: snapshotReader(ctx),
  closeLooks: new CloseLooks(scope, name),
});

function noteShallowLook(ctx: Context, { closeLooks }: Plan): void {
  if (closeLooks.wasWithheld)
    ctx.note(
      'Not checked, with so many hosts: the settings and logs of what looks well; on clusters also references, policies, autoscalers, namespaces and custom kinds. Name an environment for those.',
    );
}

const SITE = /^[\w-]+(\.[\w-]+)*\.[a-z]{2,}$/i;

async function examineAll(ctx: Context, { environment, namespace, name }: Question): Promise<Result> {
  const [scope, { Version }] = await Promise.all([scopeOf(ctx, environment, namespace), serverStatus(ctx)]);
  const plan = planFor(ctx, scope, name);
  if (name !== undefined) {
    const swept = await sweep(
      ctx,
      scope,
      async (visit) => narrow(await examine(visit, plan), name),
      ({ fit }) => fit === EXACT,
    );
    if (SITE.test(name) && swept.found.every(({ value }) => value.fit === 0)) {
      ctx.note(`No label or Ingress names ${name}, as when only a proxy's own files do. So this covers everything.`);
      return examineAll(ctx, { environment, namespace });
    }
    noteShallowLook(ctx, plan);
    return answerAbout(ctx, name, scope, swept, Version);
  }
  const swept = await sweep(ctx, scope, async (visit) => {
    const { findings, things } = await examine(visit, plan);
    return { findings, count: things.length };
  });
  noteShallowLook(ctx, plan);
  const count = swept.found.reduce((sum, { value }) => sum + value.count, 0);
  if (namespace !== undefined && count === 0 && swept.complete === scope.environments.length)
    ctx.refuse(`Nothing runs in a namespace named "${namespace.slice(0, 100)}".`, 'See the namespaces with k8s_list.');
  const findings = [...environmentFindings(scope, swept, Version), ...findingsIn(swept.found)];
  const rows = await findingRows(ctx, findings, environment || namespace ? DEPTHS.narrowed : DEPTHS.fleet);
  if (rows.length === 0 && swept.found.length === 0)
    ctx.toolError('Nothing could be read, so nothing was checked.', 'See what this key may see with environment_list.');
  return answer(
    rows,
    swept.complete / scope.environments.length,
    `${plural(count, 'object')} in ${coverage(scope, swept)}`,
    [rows.length > 0 && statesNote(scope, swept)],
  );
}

async function assessAll(ctx: Context, { environment, namespace, name }: Question): Promise<Result> {
  const scope = await scopeOf(ctx, environment, namespace);
  const plan = planFor(ctx, scope, name);
  const swept = await sweep(ctx, scope, async (visit): Promise<Narrowed> => {
    const assessed = await assess(visit, plan);
    return name === undefined ? { findings: assessed.findings, fit: EXACT, names: [] } : narrow(assessed, name);
  });
  noteShallowLook(ctx, plan);
  if (swept.found.length === 0) ctx.toolError('No environment answered.', 'See why with diagnose, without risks.');
  const fitting = bestFitting(swept);
  if (name !== undefined && fitting.length === 0) refuseUnseen(ctx, name, scope, swept);
  const rows = riskRows(ctx, findingsIn(fitting), name === undefined ? DEPTHS.narrowed : DEPTHS.named);
  const checked = coverage(scope, swept);
  return table(rows, {
    whenEmpty: `No risk found in ${checked}.`,
    notes: [
      rows.length > 0 && `Checked ${checked}. A fix may outdate the others for its stack, so ask again after each.`,
    ],
  });
}

/** `seen` is the share of the environments that were seen in full. */
function answer(
  rows: readonly Row[],
  seen: number,
  checked: string,
  notes: (string | false | undefined)[],
  probe?: string,
): Result {
  return table(rows, {
    whenEmpty: `${seen === 1 ? 'No fault found' : 'Not all could be read, and the rest shows no fault'}. Checked ${checked}.`,
    notes: [
      rows.length > 0
        ? checked && `Checked ${checked}.`
        : `Not checked: whether programs answer requests (${probe ?? 'none was sent'}), and risks (pass risks: true).`,
      ...notes,
    ],
  });
}

const findingsIn = (found: readonly Found<{ findings: readonly Finding[] }>[]): Found<Finding>[] =>
  found.flatMap(({ environment, value }) => value.findings.map((each) => ({ environment, value: each })));

/** An exact name in any environment shuts out the names that only contain it. */
function bestFitting({ found }: Sweep<Narrowed>): Found<Narrowed>[] {
  const fit = found.reduce((best, { value }) => Math.max(best, value.fit), 0);
  return found.filter(({ value }) => fit > 0 && value.fit === fit);
}

async function answerAbout(
  ctx: Context,
  name: string,
  scope: Scope,
  swept: Sweep<Narrowed>,
  serverVersion: string,
): Promise<Result> {
  const fitting = bestFitting(swept);
  const fit = fitting[0]?.value.fit ?? 0;
  const outages = scope.isNamed
    ? environmentFindings(scope, swept, serverVersion).filter(({ value }) => value.severity === 'critical')
    : [];
  if (fit === 0 && outages.length === 0) refuseUnseen(ctx, name, scope, swept);
  const rows = await findingRows(ctx, [...outages, ...findingsIn(fitting)], DEPTHS.named);
  const named = fitting.flatMap(({ environment, value: { names } }) =>
    names.length > 0 ? `${some(names)} on ${environment.Name}` : [],
  );
  const unseen = swept.complete < scope.environments.length ? 'not everything could be seen' : '';
  const beside = fitting.flatMap(({ value }) => value.beside ?? []);
  return answer(
    rows,
    swept.complete / scope.environments.length,
    [some(named) || (unseen && 'nothing else'), unseen].filter(Boolean).join('; '),
    [
      fit === PARTIAL && `Nothing is named exactly "${name}", so names that contain it were taken.`,
      beside.length > 0 && `Failing beside it, which may be why: ${some(beside, 5)}. Pass that name for the cause.`,
      ...recentNotes(ctx, fitting),
    ],
    probeOf(fitting),
  );
}

/** The call that asks a container on its first port. */
function probeOf(fitting: readonly Found<Narrowed>[]): string | undefined {
  for (const { environment, value } of fitting)
    for (const { subject, ports = [] } of value.well ?? []) {
      const port = ports.find(({ protocol }) => protocol === 'tcp');
      if (subject.kind !== 'container' || !port) continue;
      const command = `curl -si localhost:${port.target ?? port.port}`;
      return `it publishes ${port.text}; ask with ${callText(['exec', { container: subject.name, toolbox: true, command }], environment)}`;
    }
  return undefined;
}

const homeOf = ({ namespace, stack }: Subject): string | undefined => namespace ?? stack;

/** Keeps the findings about what `name` names, about its stack, and about whatever failing thing it depends on. */
function narrow({ things, findings }: Examination, name: string): Narrowed {
  const fit = things.reduce((best, { subject }) => Math.max(best, nameFit(subject, name)), 0);
  if (fit === 0) {
    const names = things.map(({ subject }) => subject.name);
    return { findings: [], fit, names: nearest(name, names) };
  }
  const named = things.filter(({ subject }) => nameFit(subject, name) === fit);
  const keyOf = (subject: Subject): string => `${subject.namespace}/${labelOf(subject)}`;
  const bySubject = groupBy(findings, ({ subject }) => keyOf(subject));
  const about = (subject: Subject): Finding[] => bySubject.get(keyOf(subject)) ?? [];
  const namedKeys = new Set(named.map(({ subject }) => keyOf(subject)));
  const stacks = new Set(named.map(({ subject }) => subject.stack));
  const kept = new Set([
    ...named.flatMap(({ subject, behind = [] }) => [subject, ...behind].flatMap(about)),
    ...findings.filter(({ involves }) => involves?.some((subject) => namedKeys.has(keyOf(subject)))),
    ...findings.filter(({ subject }) => ['stack', 'release'].includes(subject.kind) && stacks.has(subject.name)),
  ]);
  // A Set visits what is added to it meanwhile, so this follows dependencies to their end.
  for (const { peers = [], involves = [], isEffect } of kept) {
    const needed = peers.flatMap((peer) => (peer.isNeeded && isDown(peer) ? peer.subject : []));
    for (const finding of [...needed, ...(isEffect ? involves : [])].flatMap(about)) kept.add(finding);
  }
  const isFault = ({ severity }: Finding): boolean => severity !== 'warning';
  const hasFault = named.some(({ subject }) => about(subject).some(isFault));
  const behind = new Set(named.flatMap((each) => each.behind ?? []));
  const well = [...new Set([...named, ...things.filter(({ subject }) => behind.has(subject))])]
    .filter(({ subject, recent }) => recent && !about(subject).some(isFault))
    // Beside a named thing that fails, the history of what is well matters only if its log complains.
    .filter(({ studies = [] }) => !hasFault || hasTrouble(studies))
    .map((thing) => (about(thing.subject).every(leavesRoomForLeads) ? thing : { ...thing, studies: undefined }));
  const called = new Set(well.flatMap(({ calls = [] }) => calls));
  const troubled = things.filter(
    ({ subject, recent, studies = [] }) => called.has(subject) && !recent && hasTrouble(studies),
  );
  // The finding of a workload gives the endpoints of its Service.
  const isSaidElsewhere = ({ subject, peers = [] }: Finding): boolean =>
    subject.kind === 'service' &&
    subject.namespace !== undefined &&
    peers.some((peer) => namedKeys.has(keyOf(peer.subject)) && about(peer.subject).some(isFault));
  const homes = new Set(named.flatMap(({ subject }) => homeOf(subject) ?? []));
  const beside = [...kept].some(isFault)
    ? []
    : findings.filter((each) => isFault(each) && !each.isEffect && homes.has(homeOf(each.subject) ?? ''));
  return {
    findings: [...kept].filter((each) => !isSaidElsewhere(each)),
    beside: beside.map(({ subject, problem }) => `${labelOf(subject)} (${problem})`),
    fit,
    names: describeThings(named.filter(({ subject }) => about(subject).length === 0)),
    well: [...well, ...troubled.map((thing) => ({ ...thing, recent: ['called by what was named'] }))],
  };
}

const MOST_HISTORIES = 12;

function recentNotes(ctx: Context, fitting: readonly Found<Narrowed>[]): string[] {
  const policy = ctx.policy();
  const well = fitting.flatMap(({ environment, value }) => value.well?.map((thing) => ({ environment, thing })) ?? []);
  return well.slice(0, MOST_HISTORIES).map(({ environment, thing: { subject, recent = [], studies } }) => {
    const calm = studies?.some(({ lineCount }) => lineCount > 0) ? 'no error in its log' : 'nothing logged';
    const logged = [studies && !hasErrors(studies) && calm, ...leadsIn(studies ?? [], well.length)];
    const said = [...recent, ...logged].flatMap((text) =>
      text ? shortened(text, policy, DEPTHS.narrowed.longest) : [],
    );
    return `Lately, ${labelOf(subject)}${fitting.length > 1 ? ` on ${environment.Name}` : ''}: ${said.join('; ')}`;
  });
}

/** Members of one stack that are in the same state are named together, by their services. */
function describeThings(things: readonly Thing[]): string[] {
  const alike = groupBy(
    things,
    ({ subject, state }) => `${subject.namespace ? ` in ${subject.namespace}` : ''}${state && ` (${state})`}`,
  );
  const nameOf = ({ subject }: Thing): string => (things.length > 1 && subject.service) || labelOf(subject);
  return [...alike].map(([ending, group]) => some([...new Set(group.map(nameOf))]) + ending);
}

function refuseUnseen(ctx: Context, name: string, scope: Scope, swept: Sweep<Narrowed>): never {
  const names = swept.found.flatMap(({ value }) => value.names);
  const near = nearest(name, names);
  return ctx.refuse(
    `Nothing named "${name.slice(0, 100)}" was found in ${coverage(scope, swept)}.${near.length > 0 ? ` Nearest: ${near.join(', ')}.` : ''}`,
    'Check the name, or look for it with fleet_search. A host or cluster goes in environment.',
  );
}

/** A refusal says nothing of an environment's health. Silence or a failure does, and without either its last Status stands. */
function isSilent({ environment, error }: Missed): boolean {
  if (isEdge(environment) && environmentVerdict(environment).state !== 'up') return false;
  if (error === undefined) return environmentVerdict(environment).state === 'down';
  return error instanceof Timeout || (error instanceof HttpError && error.status >= 500);
}

function environmentFindings(scope: Scope, { missed }: Sweep<unknown>, serverVersion: string): Found<Finding>[] {
  return [
    ...missed.filter(isSilent).map(({ environment, reason }) => ({ environment, value: down(environment, reason) })),
    ...scope.environments.flatMap((environment) =>
      runChecks(ENVIRONMENT_CHECKS, [environment], { serverVersion }).map((value) => ({ environment, value })),
    ),
  ];
}

/** The totals, where not every environment is up. */
function statesNote({ environments }: Scope, { missed }: Sweep<unknown>): string | undefined {
  const silence = new Map(missed.map((each) => [each.environment, isSilent(each) ? 'down' : 'unknown']));
  const states = environments.map((each) =>
    isEdge(each) ? environmentVerdict(each).state.replace('_', ' ') : (silence.get(each) ?? 'up'),
  );
  return states.length > 1 && states.some((state) => state !== 'up') ? `Environments: ${tally(states)}.` : undefined;
}
