// Deleting a user or a team. Portainer leaves their access entries behind, so they are removed here.

import { messageOf, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { some } from '../../output/format.ts';
import { checkLimits } from '../../toolkit/limits.ts';
import { mergingWrite } from '../../toolkit/merging-write.ts';
import type { Deletion } from '../../toolkit/nouns/delete.ts';
import { type Noun, pathOf, resourceOf } from '../../toolkit/nouns/noun.ts';
import { readEstate } from './grants.ts';
import {
  type Guarded,
  guardedEnvironment,
  guardedGroup,
  labelOf,
  type Search,
  type Side,
  writeTarget,
} from './guarded.ts';
import { searchGuarded } from './search.ts';

async function entriesNaming(ctx: Context, side: Side, id: string | number): Promise<Search> {
  const estate = await readEstate(ctx);
  const { things, complete } = await searchGuarded(ctx, estate, estate.environments);
  const all = [
    ...estate.environments.map((each) => guardedEnvironment(ctx, each)),
    ...[...estate.groups.values()].map((each) => guardedGroup(ctx, each)),
    ...things,
  ];
  return { things: all.filter(({ entries }) => entries[side][id]), complete };
}

function removeEntry(ctx: Context, thing: Guarded, side: Side, id: string | number): Promise<unknown> {
  return mergingWrite(ctx, {
    ...writeTarget(thing),
    read: thing.read,
    merge(current) {
      const { [id]: _removed, ...kept } = current[side];
      return { ...current, [side]: kept };
    },
    send: thing.send,
  });
}

const isSoleOwner = ({ entries }: Guarded): boolean =>
  entries.public === false && Object.keys(entries.users).length + Object.keys(entries.teams).length === 1;

/** The account goes first: if Portainer refuses that, nothing is lost, and an entry without its account grants nothing. */
export function deletionWithEntries<T>(
  ctx: Context,
  noun: Noun<T>,
  side: Side,
  describe: (item: T) => Promise<string[]>,
): Deletion<T> {
  let held: Guarded[] = [];
  const failures: string[] = [];
  return {
    async effects(item) {
      const lines = await describe(item);
      held = (await entriesNaming(ctx, side, noun.id(item))).things;
      await checkLimits(
        ctx,
        held.flatMap((each) => writeTarget(each).locks),
      );
      const orphans = held.filter(isSoleOwner).map(labelOf);
      return [
        ...lines,
        `Access entries that go with it: ${some(held.map(labelOf), 50) || 'none'}`,
        orphans.length > 0 && `Left running, for administrators only: ${some(orphans, 50)}`,
      ];
    },
    async remove(item) {
      await ctx.portainer.delete(pathOf(noun, item));
      for (const thing of held) {
        await removeEntry(ctx, thing, side, noun.id(item)).catch((error) => failures.push(messageOf(error)));
      }
    },
    async prove(item) {
      ctx.progress(`checking that no access entry names ${resourceOf(noun, item)}`);
      const { things, complete } = await entriesNaming(ctx, side, noun.id(item));
      if (things.length > 0) {
        toolError(
          `Deleted ${resourceOf(noun, item)}, but entries remain on: ${some(things.map(labelOf))}. They grant nothing. ${failures[0] ?? ''}`,
          `Remove them with access_save and remove_${side}: ["${noun.id(item)}"].`,
        );
      }
      return `Checked again: no access entry remains${complete ? '' : ' where Portainer could look'}.`;
    },
  };
}
