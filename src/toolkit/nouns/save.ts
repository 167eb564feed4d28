// What every `_save` tool does: merge into the thing named, or make a new one when asked to.

import { NotFound, refuse } from '../../base/errors.ts';
import { isSameName } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { type Result, text } from '../../output/result.ts';
import { Cleared } from '../../secrets/mask.ts';
import { maskText } from '../../secrets/text.ts';
import { lock } from '../locks.ts';
import type { Merge } from '../merging-write.ts';
import { mergingWrite } from '../merging-write.ts';
import { findById, findNoun, lockOf, type Noun, resourceOf } from './noun.ts';

export interface SaveArguments {
  readonly name: string;
  readonly create?: boolean | undefined;
  readonly new_name?: string | undefined;
}

/** `T` is an item of the list, and `Stored` all that a save reads and writes. */
export interface Save<T, Stored extends object> extends Pick<Merge<Stored>, 'alwaysSet' | 'unlisted'> {
  /** What a new one is merged into. */
  readonly blank: Stored;
  /** Reads what the list leaves out, such as a file or members. */
  load(item: T): Stored | Promise<Stored>;
  /** The whole thing as it should be afterwards, under `name`. Spread `current`. */
  merge(current: Stored, name: string): Stored | Promise<Stored>;
  /** The thing in a person's words, for the diff and for checking the outcome. */
  describe(stored: Stored): object;
  create(next: Stored): Promise<unknown>;
  update(next: Stored, current: Stored): Promise<unknown>;
}

export function saveNoun<T, Stored extends object>(
  ctx: Context,
  noun: Noun<T>,
  args: SaveArguments,
  steps: Save<T, Stored>,
): Promise<Result> {
  return args.create ? createNew(ctx, noun, args, steps) : changeExisting(ctx, noun, args, steps);
}

function createNew<T, Stored extends object>(
  ctx: Context,
  noun: Noun<T>,
  args: SaveArguments,
  steps: Save<T, Stored>,
): Promise<Result> {
  if (args.new_name) refuse('new_name renames; it does not go with create.', 'Put the new name in name.');
  const name = cleanName(args.name);
  return mergingWrite<Stored>(ctx, {
    locks: [lock(noun.noun, name)],
    creates: true,
    check: noun.listTool,
    alwaysSet: steps.alwaysSet,
    unlisted: steps.unlisted,
    async read() {
      const [item] = named(noun, await noun.list(ctx), name);
      return item === undefined ? steps.blank : steps.load(item);
    },
    merge(current) {
      if (current === steps.blank) return steps.merge(current, name);
      return refuse(
        `The ${noun.noun} "${name}" already exists.`,
        'Leave out create to change it, or use another name.',
      );
    },
    describe: (stored) => (stored === steps.blank ? {} : steps.describe(stored)),
    send: (next) =>
      steps.create(next).catch(async (error: unknown) => {
        const exists = named(noun, await noun.list(ctx).catch(() => []), name).length > 0;
        if (exists) ctx.note(`The ${noun.noun} ${name} exists now, so leave out create to finish setting it up.`);
        throw error;
      }),
  });
}

async function changeExisting<T, Stored extends object>(
  ctx: Context,
  noun: Noun<T>,
  args: SaveArguments,
  steps: Save<T, Stored>,
): Promise<Result> {
  let item = await findNoun(ctx, noun, args.name).catch((error: unknown) => {
    throw error instanceof NotFound
      ? new NotFound(error.problem, `${error.next} To make it, pass create: true.`)
      : error;
  });
  const id = noun.id(item);
  const newName = args.new_name && cleanName(args.new_name);
  return mergingWrite<Stored>(ctx, {
    locks: [lockOf(noun, item), ...(newName ? [lock(noun.noun, newName)] : [])],
    check: noun.listTool,
    alwaysSet: steps.alwaysSet,
    unlisted: steps.unlisted,
    async read() {
      item = (await findById(ctx, noun, id)) ?? refuse(`${resourceOf(noun, item)} is gone.`, `See ${noun.listTool}.`);
      return steps.load(item);
    },
    async merge(current) {
      if (newName && named(noun, await noun.list(ctx), newName).some((other) => noun.id(other) !== id)) {
        refuse(`Another ${noun.noun} is already named "${newName}".`, 'Choose another new_name.');
      }
      return steps.merge(current, newName || noun.name(item));
    },
    describe: steps.describe,
    send: steps.update,
  });
}

// Portainer allows some duplicates, and names that differ only in case; neither could be told apart by name later.
function named<T>(noun: Noun<T>, items: readonly T[], name: string): T[] {
  return items.filter((item) => isSameName(noun.name(item), name));
}

function cleanName(given: string): string {
  const name = given.trim();
  if (name === '' || /\p{Cc}/u.test(name)) refuse('A name cannot be blank or hold control characters.', 'Use another.');
  return name;
}

/** Adds a newly made credential to a save's answer. This is the one time that it is shown. */
export function withDisclosed(ctx: Context, saved: Result, credential: string): Result {
  if (saved.kind !== 'text' || typeof saved.text !== 'string') throw new Error('Only a plain answer can be extended');
  return text(new Cleared(`${maskText(saved.text, ctx.policy())}\n${credential}`), { notes: saved.notes ?? [] });
}
