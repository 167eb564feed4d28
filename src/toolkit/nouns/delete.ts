// What every `_delete` tool does: say what goes with the thing, delete it, and prove that it is gone.

import { refuse, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { type Result, text } from '../../output/result.ts';
import { write } from '../write.ts';
import { findById, findNoun, lockOf, type Noun, pathOf, resourceOf } from './noun.ts';

type Lines = readonly (string | false | undefined)[];

export interface Deletion<T> {
  /** What the deletion affects, in lines that read well both before and after it. It may refuse. */
  effects?(item: T): Lines | Promise<Lines>;
  /** By default, a DELETE of the item's path. */
  remove?(item: T): Promise<unknown>;
  /** Looks again once the item is gone, and returns what it proved. It throws if something is left. */
  prove?(item: T): Promise<string>;
}

export async function deleteNoun<T>(
  ctx: Context,
  noun: Noun<T>,
  wanted: string,
  steps: Deletion<T> = {},
): Promise<Result> {
  const item = await findNoun(ctx, noun, wanted);
  const resource = resourceOf(noun, item);
  const report = (...lines: Lines): Result => text(lines.filter(Boolean).join('\n'));
  return write(ctx, {
    locks: [lockOf(noun, item)],
    check: noun.listTool,
    read: () => findById(ctx, noun, noun.id(item)),
    async plan(current): Promise<Lines> {
      if (current === undefined) refuse(`${resource} is already gone.`, `See ${noun.listTool}.`);
      return (await steps.effects?.(current)) ?? [];
    },
    wayBack: () => ({ cannot: '' }),
    preview: (effects) => report(`Would delete ${resource}.`, ...effects),
    async apply(effects, current = item) {
      await (steps.remove?.(current) ?? ctx.portainer.delete(pathOf(noun, current)));
      if ((await findById(ctx, noun, noun.id(item))) !== undefined) {
        toolError(`Portainer accepted the deletion, but still lists ${resource}.`, `Look with ${noun.listTool}.`);
      }
      return report(`Deleted ${resource}; Portainer no longer lists it.`, ...effects, await steps.prove?.(current));
    },
  });
}
