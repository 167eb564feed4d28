import { exactMatches, includesText, nearest } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import { data, type Result, table } from '../../output/result.ts';
import { concealStackVariables } from '../../portainer/docker/conceal.ts';
import { parseSince } from '../../tool/inputs.ts';
import { surveyDocker } from '../../toolkit/locate.ts';
import { type Entry, entryNaming, LISTERS } from './entries.ts';
import { eventRow, eventSubject, recentEvents } from './events.ts';
import { describeHolder } from './usage.ts';

export interface Listing {
  readonly kind: keyof typeof LISTERS | 'events';
  readonly environment?: string;
  readonly name?: string;
  readonly since?: string;
  readonly detail?: 'summary' | 'full';
}

const HOW_TO_EDIT =
  'file_read shows it, with a service as container. docker_save changes it, with content or with edits as in file_write.';
const SWARM_KINDS = ['services', 'tasks', 'nodes', 'secrets', 'configs'];

export async function listObjects(ctx: Context, { kind, name, detail, ...request }: Listing): Promise<Result> {
  const since = parseSince(request.since ?? '24h');
  const { found, where } = await surveyDocker(ctx, request.environment, (environment) =>
    kind === 'events' ? eventEntries(ctx, environment, since) : LISTERS[kind](ctx, environment),
  );
  if (['services', 'tasks', 'events'].includes(kind))
    for (const { environment, value } of found)
      await concealStackVariables(
        ctx,
        environment,
        value.map(({ raw }) => raw),
      );
  const all = found.flatMap(({ environment, value }) =>
    value.map((entry): Entry => ({ ...entry, row: { ...entry.row, ...where(environment) } })),
  );
  if (kind === 'events') all.sort((a, b) => String(b.row.time).localeCompare(String(a.row.time)));
  const exact = name && kind !== 'events' && kind !== 'tasks' ? exactMatches(all, name, entryNaming(kind)) : [];
  const [only] = exact.length === 1 ? exact : [];
  if (only && detail === 'full') return data(only.raw);
  if (only)
    return data(
      withoutBlanks({
        ...only.row,
        ...(only.row.used_by && { used_by: only.users.map(describeHolder) }),
        ...only.more,
      }),
      { notes: [kind === 'configs' && HOW_TO_EDIT] },
    );
  const matching = all.filter(
    (entry) => exact.includes(entry) || [entry.name, ...(entry.aliases ?? [])].some((each) => includesText(each, name)),
  );
  if (detail === 'full') return data(matching.map(({ raw }) => raw));
  const hint = SWARM_KINDS.includes(kind)
    ? ' Only a Swarm manager has any.'
    : kind === 'events'
      ? ' Try a longer since.'
      : '';
  const near = name && matching.length === 0 ? nearest(name, [...new Set(all.map((each) => each.name))]) : [];
  const next = near.length > 0 ? `Nearest: ${near.join(', ')}.` : 'Try without name.';
  return table(
    matching.map(({ row }) => row),
    {
      whenEmpty: all.length > 0 ? `None of the ${all.length} ${kind} matches. ${next}` : `No ${kind}.${hint}`,
    },
  );
}

async function eventEntries(ctx: Context, environment: Environment, since: number): Promise<Entry[]> {
  const events = await recentEvents(ctx, environment, since);
  return events.map((raw) => ({ name: eventSubject(raw), id: '', users: [], row: eventRow(raw), raw }));
}

function withoutBlanks(object: object): object {
  const isBlank = (value: unknown): boolean =>
    value == null || (typeof value === 'object' && Object.keys(value).length === 0);
  return Object.fromEntries(Object.entries(object).filter(([key, value]) => key === 'used_by' || !isBlank(value)));
}
