// changes without an id: one timeline across environments.
import { currentCall } from '../../../base/call.ts';
import { includesText, isSameName, nearest } from '../../../base/names.ts';
import type { Context } from '../../../context.ts';
import type { Subject } from '../../../health/checks/finding.ts';
import { age, some } from '../../../output/format.ts';
import { type Result, type Row, table } from '../../../output/result.ts';
import { readActivity } from '../../../portainer/activity.ts';
import { parseSince } from '../../../tool/inputs.ts';
import { journalsOf } from '../../../toolkit/journal/journals.ts';
import { DAYS_WRITES_ARE_LOGGED } from '../../../toolkit/journal/write-log.ts';
import { coverage, type Scope, scopeOf, sweep } from '../sweep.ts';
import { nameFit } from '../thing.ts';
import { type Change, momentOf } from './change.ts';
import { describeChange, fold } from './fold.ts';
import { changeReader, writesOn } from './gather.ts';
import { openWrites } from './open-writes.ts';
import { ownWrites } from './own-writes.ts';

export interface Question {
  readonly since?: string;
  readonly environment?: string;
  readonly namespace?: string;
  readonly name?: string;
}

/** Up to this many environments, single containers are looked at. */
const SMALL_FLEET = 8;
const DAY_MS = 86_400_000;

interface Dated {
  readonly at: number;
  readonly row: Row;
}

export async function timeline(ctx: Context, question: Question): Promise<Result> {
  const { environment, namespace, name, since: period = '24h' } = question;
  const since = parseSince(period);
  await journalsOf(ctx).resumeOrphans(currentCall().apiKey);
  const [scope, writes] = await Promise.all([scopeOf(ctx, environment, namespace), ownWrites(ctx, since)]);
  const isClose = scope.environments.length <= SMALL_FLEET;
  const readChanges = changeReader(ctx, { since, isClose }, writes);
  const [swept, activity, open] = await Promise.all([
    sweep(ctx, scope, async (visit) => {
      const { changes, subjects } = await readChanges(visit);
      // Only a name is looked up among all that there is, which in a large fleet is much to keep.
      return { changes, subjects: name === undefined ? [] : subjects };
    }),
    activityRows(ctx, scope, since, name),
    openRows(ctx, question),
  ]);
  const seen = new Map(swept.found.map(({ environment, value }) => [environment, value]));
  const places = [...scope.environments, ...(environment || namespace ? [] : [undefined])].map((place) => {
    const { changes = [], subjects = [] } = (place && seen.get(place)) ?? {};
    const own = writesOn(writes, place?.Id).filter(({ subject }) => isSameName(subject.namespace, namespace));
    const all = [...changes, ...own];
    return { place, changes: all, subjects: [...subjects, ...all.map(({ subject }) => subject)] };
  });
  const subjects = places.flatMap((each) => each.subjects);
  const fit = name === undefined ? 0 : subjects.reduce((best, each) => Math.max(best, nameFit(each, name)), 0);
  const dated = places.flatMap(({ place, changes, subjects }) =>
    fold(name === undefined ? changes : about(changes, subjects, name, fit)).map((entry) => ({
      at: entry.at,
      row: rowOf(entry.at, place?.Name, entry.subject.namespace, some(entry.names, 5), describeChange(entry), entry),
    })),
  );
  const rows = [...open, ...[...dated, ...(activity ?? [])].sort((a, b) => b.at - a.at).map(({ row }) => row)];
  const near =
    name !== undefined &&
    fit === 0 &&
    nearest(
      name,
      subjects.map((each) => each.name),
    );
  const missing = near ? ` Nothing has that name now.${near.length > 0 ? ` Nearest: ${near.join(', ')}.` : ''}` : '';
  return table(rows, {
    whenEmpty: `No change is on record since ${isoSeconds(since)}, in ${coverage(scope, swept)}.${missing}`,
    notes: [
      `Not on record: most deletions, all but the last change that others made to one thing, edits of files and data${activity ? '' : ", and who acted on a host or changed Portainer's settings (that takes Business and an administrator)"}.`,
      !isClose && 'Starts, stops, images, volumes and access rules are read only with environment.',
      ctx.config.historySize === 0
        ? 'With PORTAINER_MCP_HISTORY=0, our own writes are not told from those of others.'
        : since < Date.now() - DAYS_WRITES_ARE_LOGGED * DAY_MS &&
          `Our own writes are logged for ${DAYS_WRITES_ARE_LOGGED} days.`,
    ],
  });
}

/** The changes to what fits the name best, and to the stack or release that it belongs to. */
function about(changes: readonly Change[], subjects: readonly Subject[], name: string, fit: number): Change[] {
  const fits = (subject: Subject): boolean => fit > 0 && nameFit(subject, name) === fit;
  const stacks = new Set(subjects.filter(fits).map(({ stack }) => stack));
  return changes.filter(
    ({ subject }) => fits(subject) || (['stack', 'release'].includes(subject.kind) && stacks.has(subject.name)),
  );
}

const isoSeconds = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+/, '');

function rowOf(
  at: number,
  environment: string | undefined,
  namespace: string | undefined,
  name: string | undefined,
  change: string | undefined,
  { by, id }: Pick<Change, 'by' | 'id'>,
): Row {
  return {
    time: at > 0 ? isoSeconds(at) : undefined,
    age: age(at / 1000),
    environment,
    namespace,
    name,
    change,
    by,
    id,
  };
}

async function openRows(ctx: Context, { name, namespace, environment }: Question): Promise<Row[]> {
  const open = (await openWrites(ctx)).filter(({ resource }) =>
    includesText(resource, name ?? namespace ?? environment),
  );
  return open.map(({ id, tool, resource, startedAt, wasCutOff }) =>
    rowOf(momentOf(startedAt), undefined, undefined, resource, `${tool}, ${wasCutOff ? 'unfinished' : 'running'}`, {
      by: 'you',
      id,
    }),
  );
}

/** Undefined where there is no activity log, or this key may not read it. */
async function activityRows(ctx: Context, scope: Scope, since: number, name?: string): Promise<Dated[] | undefined> {
  const entries = await readActivity(ctx, { since }).catch(() => undefined);
  const place = scope.isNamed ? scope.environments[0]?.Name : undefined;
  return entries
    ?.filter(
      ({ context, action }) =>
        isSameName(String(context), place) && includesText(action, name) && includesText(action, scope.namespace),
    )
    .map(({ timestamp, username, context, action }) => ({
      at: timestamp * 1000,
      row: rowOf(timestamp * 1000, String(context), undefined, undefined, action, { by: username }),
    }));
}
