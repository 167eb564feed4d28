// What stands out in a log: its errors, what is rare, new or slow among its routine, and what came just before.
import { plural } from '../../output/format.ts';
import { programCause } from './causes.ts';
import { ago, type Finding, type NextCall, type Subject } from './finding.ts';
import type { Gauge, KeptLine, LineKind, LogDigest } from './log-digest.ts';
import { durationOf, plainLine, shapeOf } from './log-lines.ts';
import type { Place, Shift } from './log-series.ts';

/** Where there is not room for all, the earlier in this list stay. */
const SORTS = ['error', 'shift', 'slow', 'rare', 'warning', 'after', 'before', 'new', 'last'] as const;

export interface Lead {
  readonly sort: (typeof SORTS)[number];
  /** Among those of its sort; 0 tells most. */
  readonly rank: number;
  /** Replicas that log the same have leads with the same key. */
  readonly key: string;
  readonly first: Place;
  readonly last: Place;
  readonly count: number;
  readonly text: string;
}

export interface LogStudy {
  /** The pod or container, where its owner has several. */
  readonly source?: string;
  readonly lineCount: number;
  readonly leads: readonly Lead[];
  /** Errors have begun or multiplied, or it fails requests, and that has not stopped. */
  readonly isFailing: boolean;
}

const FEWEST_LEADS = 3;
const MOST_LEADS = 10;
const LEADS_IN_ALL = 18;
const EPISODE_MS = 3_600_000;
const ROUTINE_FROM = 30;
const MOST_RARE = 10;
const NEAR_LINES = 30;
const SLOW_MS = 1000;
const NOTICEABLE_MS = 100;
const FAILING_FROM = 10;
const FAILING_SHARE = 0.05;
const GOOD_WHEN_HIGH = /rate|ratio|free|available|hit|success/i;

/** It may be a running total, so only a fall tells. */
const WORK_DONE = /processed|throughput/i;

const msOf = ({ time }: Place): number => Date.parse(time);
const sumOf = (kinds: readonly LineKind[]): number => kinds.reduce((sum, { count }) => sum + count, 0);
const oftenFirst = (kinds: readonly LineKind[]): LineKind[] => kinds.toSorted((a, b) => b.count - a.count);
/** From the first on. One that became slow later is told as a shift. */
const isSlow = ({ milliseconds, count, reading }: LineKind): boolean =>
  milliseconds / count >= SLOW_MS && durationOf(reading) >= SLOW_MS / 2;

const leadsOf = (sort: Lead['sort'], kinds: readonly LineKind[], most: number): Lead[] =>
  [...new Set(kinds)].slice(0, most).map(({ reading, first, last, count, text }, rank) => {
    return { sort, rank, key: shapeOf(reading), first, last, count, text };
  });

/** The earliest is likeliest the cause of the rest, and the most frequent is what hurts. */
function earliestAndMost(kinds: readonly LineKind[]): LineKind[] {
  const newest = Math.max(...kinds.map(({ last }) => msOf(last)));
  const episode = kinds.filter(({ last }) => !(newest - msOf(last) > EPISODE_MS));
  const often = oftenFirst(episode.toReversed());
  return [...new Set([...episode.flatMap((kind, at) => [kind, often[at] ?? kind]), ...kinds.toReversed()])];
}

function amount(value: number, unit: string): string {
  if (unit === 'ms' && value >= 1000) return amount(value / 1000, 's');
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(2))}${unit}`;
}

function shiftLead({ name, unit }: Omit<Gauge, 'series'>, shift: Shift, last: Place, rank: number): Lead {
  const { from, to, isSteady, isOver } = shift;
  const verb = isSteady ? 'grew steadily' : to > from ? 'rose' : 'fell';
  const text = `${name} ${verb} from ${amount(from, unit)} to ${amount(to, unit)}${isOver ? ', and is back' : ''}`;
  return { sort: 'shift', rank, key: name, first: shift, last: isOver ? shift : last, count: 1, text };
}

function shiftsIn({ gauges }: LogDigest, end: Place): Lead[] {
  const shifts = gauges.flatMap((gauge) => {
    const { name, unit, series } = gauge;
    const rise = WORK_DONE.test(name) && !unit ? undefined : (series.shift('rise') ?? series.burst());
    const shift =
      rise ?? (unit !== 'ms' && (GOOD_WHEN_HIGH.test(name) || WORK_DONE.test(name)) && series.shift('fall'));
    return shift && (unit !== 'ms' || shift.to >= NOTICEABLE_MS) ? { gauge, shift } : [];
  });
  return shifts
    .slice(0, 3)
    .map(({ gauge, shift }, rank) => shiftLead({ ...gauge, name: `"${gauge.name}"` }, shift, end, rank));
}

const lineLeads = (sort: Lead['sort'], lines: readonly KeptLine[]): Lead[] =>
  lines.map(({ text, kind, index, time }, rank) => {
    const [key, first] = [kind ? shapeOf(kind.reading) : text, { index, time }];
    return { sort, rank, key, first, last: first, count: 1, text };
  });

/** Lines that go with it are those that are not much more frequent. Before a single event, any line may tell. */
const linesBefore = ({ before, count }: LineKind): KeptLine[] =>
  before.filter(({ kind }, at) => (kind?.count ?? 0) <= 2 * count || (at === 0 && count === 1));

/** Many a program says on the next line what the error was. */
const lineAfter = ({ after, count }: LineKind): KeptLine[] =>
  after && after.kind?.gravity !== 'error' && (/^\s/.test(after.text) || (count === 1 && after.kind?.count === 1))
    ? [after]
    : [];

/** Nearest to where trouble began, or to the end. In a log where much is rare, only those right before it. */
function rareAmong(kinds: readonly LineKind[], onsets: readonly number[], lineCount: number): LineKind[] {
  const rare = kinds.filter(({ count }) => count <= Math.max(2, lineCount / 5000));
  const gap = ({ first }: LineKind): number =>
    Math.min(...onsets.map((onset) => (onset >= first.index ? onset - first.index : 2 * (first.index - onset))));
  return rare.filter((kind) => rare.length <= MOST_RARE || gap(kind) <= NEAR_LINES).sort((a, b) => gap(a) - gap(b));
}

/** So that errors which are over are not taken for the present. */
function calmAfter(errors: readonly LineKind[], end: Place): Lead[] {
  const since = end.index - Math.max(...errors.map(({ last }) => last.index));
  if (errors.length === 0 || since < Math.max(ROUTINE_FROM, end.index / 10)) return [];
  return [
    {
      sort: 'shift',
      rank: 1,
      key: 'calm',
      first: end,
      last: end,
      count: 1,
      text: `no error in the last ${since} lines`,
    },
  ];
}

export function studyOf(digest: LogDigest): LogStudy {
  const { kinds, lineCount } = digest;
  const [end] = kinds.map(({ last }) => last).sort((a, b) => b.index - a.index);
  if (!end) return { lineCount, leads: [], isFailing: false };
  const of = (wanted: LineKind['gravity']): LineKind[] => kinds.filter(({ gravity }) => gravity === wanted);
  const routineStart = of('routine').find(({ count }) => count >= Math.max(10, lineCount / 20))?.first.index;
  // A program says many things once as it starts.
  const isAfterStart = ({ last }: LineKind): boolean => last.index > (routineStart ?? -1);
  const errors = earliestAndMost(of('error'));
  const warnings = earliestAndMost(of('warning').filter(isAfterStart));
  const slow = kinds.filter(
    (kind) =>
      kind.gravity !== 'error' && isSlow(kind) && isAfterStart(kind) && (kind.count > 1 || routineStart !== undefined),
  );
  const share = digest.errors.shift('rise');
  const shifts = shiftsIn(digest, end);
  if (share && share.from > 0 && !share.isSteady) {
    const percent = { ...share, from: share.from * 100, to: share.to * 100 };
    shifts.push(shiftLead({ name: 'the share of errors', unit: '%' }, percent, end, 0));
  }
  const remarks = of('routine').filter(
    (kind) =>
      routineStart !== undefined &&
      kind.first.index > routineStart &&
      !(kind.isVaried || kind.reading.route !== undefined || /^\s/.test(kind.text)),
  );
  const onsets = [...errors.slice(0, 1), ...warnings.slice(0, 1), ...shifts].map(({ first }) => first.index);
  const rare = lineCount >= ROUTINE_FROM ? rareAmong(remarks, [...onsets, end.index], lineCount) : [];
  const begun = remarks.filter(({ first, count }) => first.index > lineCount / 5 && count >= FAILING_FROM);
  const trouble = errors[0] ?? slow[0] ?? warnings[0];
  const goingOn = errors.filter(({ last }) => last.index >= 0.9 * end.index && Date.now() - msOf(last) < EPISODE_MS);
  const failedRequests = sumOf(goingOn.filter(({ reading }) => (reading.status ?? 0) >= 500));
  const leads = [
    ...leadsOf('error', errors, 7),
    ...calmAfter(errors, end),
    ...shifts,
    ...leadsOf('warning', warnings, 3),
    ...leadsOf('slow', slow, 2),
    ...leadsOf('rare', [...rare, ...of('warning').filter((kind) => !isAfterStart(kind))], 3),
    ...lineLeads('after', errors.slice(0, 2).flatMap(lineAfter)),
    ...lineLeads('before', trouble ? linesBefore(trouble) : []),
    ...leadsOf('new', oftenFirst(begun), 1),
  ];
  return {
    lineCount,
    // A program that hangs says nothing of it, but its last words say where.
    leads: [...leads, ...lineLeads('last', digest.lastLines.slice(0, routineStart === undefined ? 4 : 2))],
    isFailing:
      sumOf(goingOn) >= FAILING_FROM &&
      ((share !== undefined && !share.isOver && share.to >= FAILING_SHARE) ||
        failedRequests >= lineCount * FAILING_SHARE),
  };
}

function leadText({ sort, first, last, count, text }: Lead, { source, lineCount }: LogStudy): string {
  const [began, ended] = [ago(first.time), ago(last.time)];
  const of = `log${source ? ` of ${source}` : ''}`;
  if (sort === 'shift') return `${of}, ${began}: ${text}`;
  const mark = {
    slow: 'slow',
    rare: 'rare',
    new: 'new',
    after: 'then',
    last: 'at its end',
    before: 'just before',
    error: '',
    warning: '',
  }[sort];
  const when = began === ended ? ended : `${began} to ${ended}`;
  const often = count > 1 ? ` (×${count}${lineCount >= ROUTINE_FROM ? ` in ${plural(lineCount, 'line')}` : ''})` : '';
  return `${[of, mark, when].filter(Boolean).join(', ')}: ${plainLine(text)}${often}`;
}

/** How much stands out, for choosing among many logs: 0 for an empty one, and 1 for one with only its end to show. */
export const weightOf = (studies: readonly LogStudy[]): number =>
  Math.max(0, ...studies.flatMap(({ leads }) => leads.map(({ sort }) => SORTS.length - SORTS.indexOf(sort))));

export const hasErrors = (studies: readonly LogStudy[]): boolean =>
  studies.some(({ leads }) => leads.some(({ sort }) => sort === 'error'));

export const hasTrouble = (studies: readonly LogStudy[]): boolean =>
  studies.some(({ leads }) => leads.some(({ sort }) => ['error', 'shift', 'slow', 'warning'].includes(sort)));

/** Those that tell most, in the order of the log; fewer, the more owners share the answer. Replicas count as one. */
export function leadsIn(studies: readonly LogStudy[], owners = 1): string[] {
  const most = Math.max(FEWEST_LEADS, Math.min(MOST_LEADS, Math.floor(LEADS_IN_ALL / owners)));
  const all = studies.flatMap((study, order) => study.leads.map((lead) => ({ lead, study, order })));
  const needsNoEnd = hasTrouble(studies);
  const seen = new Set<string>();
  // Errors get two turns for one of every other sort.
  const turn = ({ sort, rank }: Lead): number => (sort === 'error' ? rank >> 1 : rank) + SORTS.indexOf(sort) / 4;
  return all
    .filter(({ lead }) => lead.sort !== 'last' || !needsNoEnd)
    .filter(({ lead }) => !seen.has(lead.key) && seen.add(lead.key))
    .sort((a, b) => turn(a.lead) - turn(b.lead))
    .slice(0, most)
    .sort((a, b) => a.order - b.order || a.lead.first.index - b.lead.first.index)
    .map(({ lead, study }) => leadText(lead, study));
}

/** A warning may be beside the point, so what stands out in the log is still worth telling. */
export const leavesRoomForLeads = ({ severity, hasLeads }: Finding): boolean => severity === 'warning' && !hasLeads;

/** For what has no other finding. Errors at a steady low rate are everyday noise, and stay leads. */
export function failingLog(subject: Subject, studies: readonly LogStudy[], next: NextCall): Finding | undefined {
  const failing = studies.filter(({ isFailing }) => isFailing);
  const earliest = failing[0]?.leads.find(({ sort }) => sort === 'error');
  if (!earliest) return undefined;
  const said = plainLine(earliest.text);
  return {
    severity: 'warning',
    subject,
    problem: 'runs, but its log shows failures',
    evidence: leadsIn(failing),
    hasLeads: true,
    cause: programCause(said) ?? `its errors begin with: ${said}`,
    next,
  };
}
