// What it takes to undo one call, as it is stored. It holds secrets, so only its owner may read it.
import { mkdir, readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { shortHash } from '../../base/hash.ts';
import { tryParseJson } from '../../base/json.ts';
import type { Config } from '../../config.ts';

export const UNDO_FORMAT = 1;
export const DAYS_UNDO_IS_KEPT = 30;

const fields = z.record(z.string(), z.unknown());

const thing = z.object({
  kind: z.string(),
  name: z.string(),
  environmentId: z.number().optional(),
  /** What else it takes to find it: a container's node, or an object's apiVersion. */
  within: z.string().optional(),
});

const state = z.object({
  /** What people set. If it differs later, someone has changed the thing. */
  settings: fields,
  /** What may differ later by itself, such as whether it runs. */
  course: fields.optional(),
  /** What else it takes to put it back. */
  source: z.unknown().optional(),
  /** The stack whose deploy makes it. */
  stack: z.string().optional(),
  imageId: z.string().optional(),
});

/** Null is a thing that does not exist. */
const change = z.object({
  thing,
  before: state.nullable(),
  after: state.nullable(),
  /** For an undo: the settings that it went back to. `after` stands for those, though it may spell them otherwise. */
  aim: fields.optional(),
});
const toolCall = z.object({ tool: z.string(), args: fields });

/** `keys` are the fields that the merge meant to change. Others may move on by themselves, as a version does. */
const merge = z.object({ before: fields, after: fields, keys: z.array(z.string()) });

const step = z.union([
  z.object({ changes: z.array(change), data: z.string().optional() }),
  /** `again` undoes the call in its turn. `left` is what its tool must find, in that tool's own terms. */
  z.object({ call: toolCall, again: toolCall.optional(), left: fields.optional() }),
  /** The tool runs again, and each of its merges, in their order, gives the state before. */
  z.object({ replay: toolCall, merges: z.array(merge) }),
]);

const undoRecord = z.object({ format: z.literal(UNDO_FORMAT), steps: z.array(step) });

export type Thing = z.infer<typeof thing>;
export type State = z.infer<typeof state>;
export type Change = z.infer<typeof change>;
export type ToolCall = z.infer<typeof toolCall>;
export type Merge = z.infer<typeof merge>;
export type Step = z.infer<typeof step>;

const rootOf = ({ stateDir, url }: Config): string => join(stateDir, 'undo', shortHash(url.origin + url.prefix));

interface RecordFile {
  readonly path: string;
  readonly userId: number;
  readonly savedAt: number;
  readonly id: string;
  readonly target: string;
}

/** Those that have not expired, newest first. A file is <user>/<time>.<id>.<hash of its target>.json. */
async function recordFiles(config: Config): Promise<RecordFile[]> {
  const root = rootOf(config);
  const files = (await readdir(root, { recursive: true }).catch(() => [])).flatMap((name) => {
    const [, user, time, id, target] = /^(\d+)[\\/](\d+)\.(\w+)\.(\w+)\.json$/.exec(name) ?? [];
    return id && target ? { path: join(root, name), userId: Number(user), savedAt: Number(time), id, target } : [];
  });
  return files.sort((a, b) => b.savedAt - a.savedAt);
}

const isExpired = ({ savedAt }: RecordFile): boolean => Date.now() - savedAt > DAYS_UNDO_IS_KEPT * 86_400_000;

/** As with a stack's history, only so many are kept for one `target`. */
export async function saveRecord(
  config: Config,
  { userId, id, target }: Pick<RecordFile, 'userId' | 'id' | 'target'>,
  steps: readonly Step[],
): Promise<void> {
  const { default: writeFileAtomic } = await import('write-file-atomic');
  const [folder, hash] = [join(rootOf(config), String(userId)), shortHash(target, 8)];
  const earlier = await recordFiles(config);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const text = JSON.stringify({ format: UNDO_FORMAT, steps });
  await writeFileAtomic(join(folder, `${Math.floor(Date.now())}.${id}.${hash}.json`), text, { mode: 0o600 });
  const surplus = earlier
    .filter((each) => each.userId === userId && each.target === hash)
    .slice(config.historySize - 1);
  for (const { path } of [...surplus, ...earlier.filter(isExpired)]) await rm(path, { force: true });
}

async function readSteps(file: RecordFile): Promise<Step[] | undefined> {
  if (isExpired(file)) return undefined;
  return undoRecord.safeParse(tryParseJson(await readFile(file.path, 'utf8').catch(() => ''))).data?.steps;
}

/** Undefined where it has expired, is damaged, or is another user's. */
export async function readRecord(config: Config, userId: number, id: string): Promise<Step[] | undefined> {
  const file = (await recordFiles(config)).find((each) => each.userId === userId && each.id === id);
  return file && readSteps(file);
}

/** The ids of the images that anybody's undo would run again on this environment. */
export async function imagesForUndo(config: Config, environmentId: number): Promise<string[]> {
  const ids: string[] = [];
  for (const file of await recordFiles(config))
    for (const each of (await readSteps(file)) ?? [])
      for (const { thing, before } of 'changes' in each ? each.changes : [])
        if (thing.environmentId === environmentId && before?.imageId) ids.push(before.imageId);
  return ids;
}

/** The changes of anybody's undo that took a container off its image, newest first. */
export async function imageUndos(config: Config): Promise<Change[]> {
  const changes: Change[] = [];
  for (const file of await recordFiles(config))
    for (const each of (await readSteps(file)) ?? []) if ('changes' in each) changes.push(...each.changes);
  return changes.filter(({ aim, before, after }) => aim && before && after && before.imageId !== after.imageId);
}
