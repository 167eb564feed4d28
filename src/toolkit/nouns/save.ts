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
import { mergeOf, neverReturned } from '../undo/merges.ts';
import type { Step, ToolCall } from '../undo/record.ts';
import { currentTrail } from '../undo/trail.ts';
import { findById, findNoun, lockOf, type Noun, resourceOf } from './noun.ts';

export interface SaveArguments {
  readonly name: string;
  readonly create?: boolean | undefined;
  readonly new_name?: string | undefined;
}

/** `T` is an item of the list, and `Stored` all that a save reads and writes. */
export interface Save<T, Stored extends object> extends Pick<Merge<Stored>, 'alwaysSet' | 'unlisted'> {
  /** Why the state `before` cannot be had again. By default, anything in `alwaysSet` is such a reason. */
  whyNoUndo?(before: Stored): string | false | undefined;
  /** The calls that undo what the save does to other things. */
  alsoUndo?(before: Stored, after: Stored): ToolCall[];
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
    wayBack({ after }) {
      const { running } = currentTrail();
      const deletion = { tool: noun.listTool.replace(/_list$/, '_delete'), args: { name } };
      // A password that was sent is not kept, so such a thing cannot be made a second time.
      const again = whyNoUndo(steps, steps.blank) ? undefined : running;
      // Steps are undone last first: a merge that changes nothing finds what others did since, and then the thing goes.
      const check = { replay: { tool: running.tool, args: { name } }, merges: [mergeOf(after, after, after)] };
      return { steps: [...otherSteps(steps, steps.blank, after), { call: deletion, again }, check] };
    },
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
    wayBack(merge) {
      const { tool, args: sent } = currentTrail().running;
      const replay = { tool, args: { ...sent, name: noun.name(item), new_name: undefined } };
      const cannot = whyNoUndo(steps, merge.before as Stored);
      return cannot
        ? { cannot }
        : { steps: [...otherSteps(steps, merge.before, merge.after), { replay, merges: [merge] }] };
    },
  });
}

function whyNoUndo<T, Stored extends object>(steps: Save<T, Stored>, before: Stored): string | false | undefined {
  const { alwaysSet = [] } = steps;
  return steps.whyNoUndo ? steps.whyNoUndo(before) : alwaysSet.length > 0 && neverReturned(alwaysSet.join(' or '));
}

const otherSteps = <T, Stored extends object>(steps: Save<T, Stored>, before: object, after: object): Step[] =>
  (steps.alsoUndo?.(before as Stored, after as Stored) ?? []).map((call) => ({ call }));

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
