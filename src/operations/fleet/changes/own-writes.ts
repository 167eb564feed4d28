// Our own writes in the timeline, and which of the changes that others recorded they account for.
import { currentCall } from '../../../base/call.ts';
import type { Context } from '../../../context.ts';
import { labelOf, type Subject } from '../../../health/checks/finding.ts';
import { some } from '../../../output/format.ts';
import { journalsOf } from '../../../toolkit/journal/journals.ts';
import { type LoggedWrite, loggedWrites } from '../../../toolkit/journal/write-log.ts';
import { MANAGER } from '../../kubernetes/managers.ts';
import { type Change, momentOf } from './change.ts';

type Touched = LoggedWrite['things'][number];

export async function ownWrites(ctx: Context, since?: number): Promise<LoggedWrite[]> {
  return loggedWrites(await journalsOf(ctx).folderOf(currentCall().apiKey), since);
}

export function subjectOf({ kind, name }: Touched): Subject {
  const [last = '', namespace, objectKind = kind] = name.split('/').reverse();
  if (kind === 'release') return { kind, name: last, namespace, stack: last };
  if (kind === 'object') return { kind: objectKind.toLowerCase(), name: last, namespace: namespace || undefined };
  return { kind, name, stack: kind === 'stack' ? name : undefined };
}

/** What a write touched in one environment, or with none in Portainer itself. */
export const subjectsOf = ({ things }: LoggedWrite, environmentId?: number): Subject[] =>
  things.filter((each) => each.environmentId === environmentId).map(subjectOf);

export function writeChange(write: LoggedWrite, [target, ...others]: readonly Subject[]): Change[] {
  if (!target) return [];
  const { id, tool, asked, isError, endedAt } = write;
  // A container or service is locked with its stack, which is then no further target.
  const isOwner = ({ kind }: Subject): boolean => kind === 'stack' && target.kind !== 'stack' && !OF_MANY.has(tool);
  const stack = target.stack ?? others.find(isOwner)?.name;
  const also = new Set(others.filter((each) => !isOwner(each)).map(labelOf));
  also.delete(labelOf(target));
  return [
    {
      ...{ at: momentOf(endedAt), nature: NATURES.get(tool) ?? 'altered', by: 'you', id },
      subject: { ...target, stack, aliases: others.map(({ name }) => name) },
      what: isError ? `${tool}, which ${write.undo === true ? 'made a change and reported a fault' : 'failed'}` : tool,
      details: [asked, also.size > 0 ? `also ${some([...also], MOST_NAMED)}` : ''].filter(Boolean),
    },
  ];
}

const OF_MANY = new Set(['bulk_update', 'data_backup', 'undo']);
const MOST_NAMED = 20;

/** The tools after which the thing is no different from before, or is there for the first time. */
const NATURES = new Map<string, Change['nature']>([
  ['exec', 'state'],
  ['data_backup', 'state'],
  ['stack_deploy', 'first'],
]);

// Most records have whole seconds. A host whose clock is off shows a change twice, and hides none.
const ROUNDING_MS = 1000;
/** What a write makes on its way, whatever it was asked to change. */
const BY_PRODUCTS = new Set(['image', 'volume']);

export function accountsFor(
  write: LoggedWrite,
  touched: readonly Subject[],
  { at, subject, by, wasFound }: Change,
): boolean {
  // What happens to a container while a command runs in it is news of its own.
  if (write.tool === 'exec') return false;
  if (wasFound || at <= momentOf(write.startedAt) - ROUNDING_MS || at > momentOf(write.endedAt)) return false;
  // A cluster names the client, and we write to single objects under our own name.
  if (by && by !== MANAGER && write.things.every(({ kind }) => kind === 'object')) return false;
  // A container bears its name, with something added, while it is set aside.
  const covers = ({ kind, name, namespace }: Subject): boolean =>
    (namespace === undefined || namespace === subject.namespace) &&
    (name === subject.stack ||
      name === subject.name ||
      (kind === 'stack' && subject.aliases?.includes(name)) ||
      (kind === 'container' && subject.name.startsWith(`${name}-`)));
  return touched.some((each) => each.kind === 'disk' || BY_PRODUCTS.has(subject.kind) || covers(each));
}
