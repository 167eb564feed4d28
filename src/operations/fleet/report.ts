// From findings to rows: alike ones folded, the worst first, with their log lines and likely cause.
import pLimit from 'p-limit';
import { timeLeft, within } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import type { Context } from '../../context.ts';
import { DISK_FULL, explain, gist, isDown, tellingLines } from '../../health/checks/causes.ts';
import {
  type Evidence,
  type Finding,
  type LogOf,
  labelOf,
  type NextCall,
  type Peer,
  SEVERITIES,
} from '../../health/checks/finding.ts';
import { RISK_WORDS } from '../../health/checks/risk.ts';
import type { Environment } from '../../model/portainer.ts';
import { clip } from '../../output/fit.ts';
import { plural, some } from '../../output/format.ts';
import { oneLine, withoutControls } from '../../output/plain.ts';
import type { Row } from '../../output/result.ts';
import { kubernetes } from '../../portainer/kubernetes/cluster.ts';
import type { Policy } from '../../secrets/mask.ts';
import { maskText } from '../../secrets/text.ts';
import type { Found } from '../../toolkit/fan-out.ts';
import { containerLog, serviceLog } from '../../toolkit/logs/docker.ts';
import { podLog } from '../../toolkit/logs/kubernetes.ts';
import { type LogSource, lastLines } from '../../toolkit/logs/read.ts';
import { changesBefore } from './changes/before-fault.ts';

/** How much a report says of each finding. The narrower the question, the more. */
export const DEPTHS = {
  fleet: { linesRead: 100, logLines: 2, longest: 200, logsWithinMs: 1500, hasDetails: false },
  narrowed: { linesRead: 500, logLines: 4, longest: 300, logsWithinMs: 6000, hasDetails: false },
  named: { linesRead: 500, logLines: 10, longest: 500, logsWithinMs: 6000, hasDetails: true },
} as const;
type Depth = (typeof DEPTHS)[keyof typeof DEPTHS];

const MOST_LOGS = 50;
const LOGS_AT_ONCE = 16;

const LINES_FOR_CAUSE = 3;
const FOLD_ENVIRONMENTS_FROM = 3;

/** One finding, and all that it stands for, itself first. */
interface Entry extends Found<Finding> {
  readonly alike: readonly Found<Finding>[];
}

export async function findingRows(ctx: Context, findings: readonly Found<Finding>[], depth: Depth): Promise<Row[]> {
  const entries = ranked(findings, depth);
  const [logs, changes] = await Promise.all([
    readLogs(ctx, entries, depth),
    within(Math.min(depth.logsWithinMs, timeLeft()), () => changesBefore(ctx, entries)),
  ]);
  const policy = ctx.policy();
  return entries.map((entry) => {
    const value = { ...entry.value, evidence: [...entry.value.evidence, changes.get(entry.value)] };
    return toRow({ ...entry, value }, logs.get(entry), depth, policy);
  });
}

/** The same for risks, which have no log, and whose columns say what they hold. */
export function riskRows(ctx: Context, risks: readonly Found<Finding>[], depth: Depth): Row[] {
  const policy = ctx.policy();
  return ranked(risks, depth).map((entry) => {
    const { cause, next, ...row } = toRow(entry, [], depth, policy);
    return { ...row, severity: RISK_WORDS[entry.value.severity], harm: cause, fix: next };
  });
}

const ranked = (findings: readonly Found<Finding>[], depth: Depth): Entry[] =>
  fold(findings, depth).sort((a, b) => rankOf(a.value) - rankOf(b.value));

/** Within a severity, causes come before what follows from them. */
function rankOf({ severity, cause, peers = [], isEffect }: Finding): number {
  const follows = isEffect || (!cause && peers.some((peer) => peer.isNeeded && isDown(peer)));
  return SEVERITIES.indexOf(severity) * 2 + Number(follows);
}

/** Replicas that fail alike become one entry, and so does the same fault in several environments. */
function fold(findings: readonly Found<Finding>[], { hasDetails }: Depth): Entry[] {
  const groups = groupBy(findings, ({ value: { subject, replicaOf, severity, problem, cause, guess } }) => {
    const what = subject.kind === 'environment' ? '' : (replicaOf ?? subject.name);
    return [subject.kind, subject.namespace, what, severity, problem, cause ?? guess].join('\n');
  });
  return [...groups.values()]
    .flatMap((group) => {
      const byEnvironment = [...groupBy(group, ({ environment }) => environment).values()];
      return byEnvironment.length >= FOLD_ENVIRONMENTS_FROM && !hasDetails ? [group] : byEnvironment;
    })
    .flatMap((alike) => (alike[0] ? { ...alike[0], alike } : []));
}

/** Logs are read last and for a short time, so that a slow one costs no finding. */
async function readLogs(ctx: Context, entries: readonly Entry[], depth: Depth): Promise<Map<Entry, string[]>> {
  const wanted = entries.flatMap((entry) =>
    entry.value.log ? { entry, source: logSource(ctx, entry.environment, entry.value.log) } : [],
  );
  const logs = new Map<Entry, string[]>();
  await within(Math.min(depth.logsWithinMs, timeLeft()), () =>
    pLimit(LOGS_AT_ONCE).map(wanted.slice(0, MOST_LOGS), async ({ entry, source }) => {
      const lines = await lastLines(ctx, source, depth.linesRead).catch(() => undefined);
      if (lines) logs.set(entry, gist(lines));
    }),
  );
  const unread = wanted.length - logs.size;
  if (unread > 0) ctx.note(`The log of ${plural(unread, 'finding')} was not read. Narrow with environment or name.`);
  return logs;
}

export function logSource(ctx: Context, environment: Environment, of: LogOf): LogSource {
  if ('pod' in of) return podLog(kubernetes(ctx, environment), of.pod, of);
  return 'service' in of ? serviceLog(ctx, environment, of.service) : containerLog(ctx, environment, of.container);
}

/** Masking comes first: half of a secret would not be recognised. */
export const shortened = (text: string, policy: Policy, room: number): string =>
  withoutMiddle(oneLine(maskText(withoutControls(text), policy)), room);

function toRow(entry: Entry, log: readonly string[] = [], depth: Depth, policy: Policy): Row {
  const { environment, value: finding, alike } = entry;
  const { subject } = finding;
  const shorten = (text: string): string => shortened(text, policy, depth.longest);
  const say = (evidence: Evidence): string => evidence.flatMap((text) => (text ? shorten(text) : [])).join('; ');
  const { cause, blamed, file } = explain(finding, tellingLines(log, LINES_FOR_CAUSE), log);
  const environments = [...new Set(alike.map((each) => each.environment.Name))];
  const isEnvironment = subject.kind === 'environment';
  const isMany = isEnvironment && alike.length > 1;
  // A path is taken from the log, so it is offered only as masking leaves it.
  const next = nextCall(finding, depth, { cause, blamed, file: cause === shorten(cause) ? file : undefined });
  return {
    severity: finding.severity,
    environment: isMany ? plural(alike.length, 'environment') : some(environments),
    namespace: subject.namespace ?? null,
    name: isEnvironment ? null : labelOf(subject),
    stack: subject.stack ?? null,
    problem: finding.problem,
    evidence: isMany
      ? some(
          alike.map(({ value }) => `${value.subject.name} ${say(value.evidence).replace(/.+/, '($&)')}`.trim()),
          30,
        )
      : say(evidenceOf(entry, log, depth, blamed)),
    cause: `${finding.isPast && cause !== finding.guess ? 'when it last ended, ' : ''}${shorten(cause)}`,
    next: [
      finding.first ?? [],
      callText(next, isEnvironment || subject.kind === 'edge_stack' ? undefined : environment),
    ]
      .flat()
      .join(' '),
  };
}

function nextCall(
  { subject, next }: Finding,
  depth: Depth,
  { cause, blamed, file: path }: ReturnType<typeof explain>,
): NextCall {
  if (path && subject.kind === 'container') return ['file_read', { container: subject.name, path }];
  if (cause === DISK_FULL && ['container', 'service'].includes(subject.kind)) return ['disk_usage', {}];
  if (!blamed) return next;
  const { kind, name, namespace } = blamed.subject;
  if (kind === 'container' && blamed.level === 'idle')
    return ['container_control', { container: [name], action: 'start' }];
  // An answer about one name already holds the findings of what it depends on.
  return depth.hasDetails ? next : ['diagnose', { name, namespace }];
}

/** A long error says what failed at its start, and why at its end. */
function withoutMiddle(text: string, room: number): string {
  return text.length <= room ? text : clip(text, room / 2) + text.slice(-room / 2).replace(/^[\udc00-\udfff]/, '');
}

/** The cause already gives the state of the peer that is `blamed`. */
function evidenceOf(
  { environment, value: finding, alike }: Entry,
  log: readonly string[],
  depth: Depth,
  blamed?: Peer,
): Evidence {
  const replicas = alike.filter((each) => each.environment === environment).length;
  const needs = (finding.peers ?? []).filter(
    (peer) => peer !== blamed && peer.isNeeded && (depth.hasDetails || isDown(peer)),
  );
  return [
    replicas < alike.length && `as seen on ${environment.Name}`,
    replicas > 1 && `${replicas} replicas alike`,
    ...finding.evidence,
    ...(depth.hasDetails ? (finding.details ?? []) : []),
    ...needs.map(({ subject, state }) => `needs ${subject.name}: ${state}`),
    ...tellingLines(log, depth.logLines).map((line) => `log: ${line}`),
  ];
}

export function callText([tool, args]: NextCall, environment?: Environment): string {
  const given = Object.entries({ ...args, ...(environment && { environment: environment.Name }) });
  const words = given.flatMap(([name, value]) =>
    value === undefined
      ? []
      : `${name}=${typeof value === 'string' && /^[\w./:-]+$/.test(value) ? value : JSON.stringify(value)}`,
  );
  return [tool, ...words].join(' ');
}
