// Which of the caller's writes an undo means.
import { currentCall } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { refuse } from '../../base/errors.ts';
import { nearest } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { Subject } from '../../health/checks/finding.ts';
import { age } from '../../output/format.ts';
import { currentUser } from '../../portainer/version.ts';
import { findEnvironment } from '../../toolkit/environments.ts';
import type { LoggedWrite } from '../../toolkit/journal/write-log.ts';
import { type Change, DAYS_UNDO_IS_KEPT, readRecord, type Step, type Thing } from '../../toolkit/undo/record.ts';
import { keyOfThing } from '../../toolkit/undo/reversal.ts';
import { openWrites } from '../fleet/changes/open-writes.ts';
import { ownWrites, subjectOf } from '../fleet/changes/own-writes.ts';
import { EXACT, nameFit } from '../fleet/thing.ts';

export interface Wanted {
  readonly id?: string;
  readonly name?: string;
  readonly environment?: string;
}

export const describeWrite = ({ tool, resource, asked, endedAt }: LoggedWrite): string =>
  `${tool}${resource ? ` of ${resource}` : ''} (${[asked, `${age(endedAt)} ago`].filter(Boolean).join('; ')})`;

interface Chosen {
  readonly write: LoggedWrite;
  readonly steps: Step[];
  /** The one that an undo with its id could take back next. */
  readonly earlier?: LoggedWrite;
}

export function chooseWrite(ctx: Context, wanted: Wanted): Promise<Chosen> {
  if (ctx.config.historySize === 0)
    refuse('No history is kept, as PORTAINER_MCP_HISTORY is 0.', 'Make the change back with the tool that made it.');
  return durableStep('the write to undo', async () => {
    const writes = await candidates(ctx, wanted);
    const [write, ...earlier] = writes as [LoggedWrite, ...LoggedWrite[]];
    if (write.undo !== true) {
      const other = earlier.find(({ undo }) => undo === true);
      const why = write.undo
        ? `cannot be undone${write.undo.cannot && `: ${write.undo.cannot}`}`
        : 'left nothing to undo';
      refuse(
        `The ${describeWrite(write)} ${why}. Nothing was changed.`,
        other
          ? `The write before it is the ${describeWrite(other)}: undo id=${other.id}.`
          : 'See your writes with changes.',
      );
    }
    const steps =
      (await readRecord(ctx.config, (await currentUser(ctx)).Id, write.id)) ??
      refuse(
        `What the ${describeWrite(write)} replaced is no longer kept: only the last ${ctx.config.historySize} writes to one thing are, for ${DAYS_UNDO_IS_KEPT} days.`,
        'Make the change back with the tool that made it.',
      );
    return write.tool === 'bulk_update' && wanted.id === undefined
      ? partOf(ctx, write, steps, wanted)
      : { write, steps, earlier: write.tool === 'undo' ? undefined : earlier.find(({ undo }) => undo === true) };
  });
}

/** The updates of a bulk_update stand alone, so a name or an environment means only its own. */
async function partOf(
  ctx: Context,
  write: LoggedWrite,
  all: Step[],
  { name, environment }: Wanted,
): Promise<{ write: LoggedWrite; steps: Step[] }> {
  if (name === undefined && environment === undefined) return { write, steps: all };
  const place = environment === undefined ? undefined : (await findEnvironment(ctx, environment)).Id;
  const fits = ({ thing }: Change): boolean =>
    (place === undefined || thing.environmentId === place) &&
    (name === undefined || nameFit(subjectOf(thing), name) === EXACT);
  const steps = all.filter((step) => 'changes' in step && step.changes.some(fits));
  return { write: { ...write, resource: [name, environment].filter(Boolean).join(' on ') }, steps };
}

/** What the caller's last undo of this thing made of it. */
export function lastUndoOf(ctx: Context, thing: Thing): Promise<Change | undefined> {
  return durableStep(`last undo of ${keyOfThing(thing)}`, async () => {
    const isIt = (each: Thing): boolean => keyOfThing({ ...each, within: thing.within }) === keyOfThing(thing);
    const write = (await ownWrites(ctx)).findLast(({ tool, things }) => tool === 'undo' && things.some(isIt));
    const steps = write && (await readRecord(ctx.config, (await currentUser(ctx)).Id, write.id));
    return steps?.flatMap((step) => ('changes' in step ? step.changes : [])).findLast((each) => isIt(each.thing));
  });
}

/** Newest first, and never empty. */
async function candidates(ctx: Context, { id, name, environment }: Wanted): Promise<LoggedWrite[]> {
  const all = (await ownWrites(ctx)).reverse();
  const own = currentCall().journal?.id;
  const open = (await openWrites(ctx)).find((each) => each.id !== own && (id ? each.id === id : name === undefined));
  if (open) refuse(`The ${open.tool} of ${open.resource} has not ended.`, `Wait for it with changes id=${open.id}.`);
  if (id !== undefined) {
    const found = all.filter((each) => each.id === id);
    return found.length > 0
      ? found
      : refuse(`No write of this user has the id "${id.slice(0, 40)}".`, 'List them with changes.');
  }
  const place = environment === undefined ? undefined : (await findEnvironment(ctx, environment)).Id;
  // A command is often only the check of a change, and must not stand in the way of undoing that one by name.
  const thingsOf = ({ things, tool }: LoggedWrite): LoggedWrite['things'] =>
    things.filter(({ environmentId }) => tool !== 'exec' && (place === undefined || environmentId === place));
  const subjectsOf = (write: LoggedWrite): Subject[] => thingsOf(write).map(subjectOf);
  const fits = (write: LoggedWrite): boolean =>
    name === undefined
      ? place === undefined || thingsOf(write).length > 0
      : subjectsOf(write).some((each) => nameFit({ ...each, namespace: undefined }, name) === EXACT);
  // Whoever names a thing means its last change, and a restart is none.
  const fitting = all.filter((write) => fits(write) && (name === undefined || write.undo));
  if (fitting.length > 0) return fitting;
  const near =
    name === undefined
      ? []
      : nearest(
          name,
          all.flatMap(subjectsOf).map((each) => each.name),
        );
  return refuse(
    `No change of yours${name === undefined ? '' : ` to "${name.slice(0, 100)}"`} is on record.${near.length > 0 ? ` Nearest: ${near.join(', ')}.` : ''}`,
    'Only writes made through this server can be undone. See what others did with changes.',
  );
}
