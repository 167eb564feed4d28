// Secrets that can no longer be read, and that a workload may still print: a Swarm secret's content, and what a
// Kubernetes Secret or a stack's variables held before we changed them. Only salted fingerprints are kept. They apply
// to the output of what uses that very secret, so nobody can test a guess against one that they could not have read.
import { createHash, randomBytes } from 'node:crypto';
import { access, mkdir, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { currentCall } from '../base/call.ts';
import { messageOf } from '../base/errors.ts';
import type { Context } from '../context.ts';
import { fingerprintEntry } from '../secrets/concealed.ts';
import { withFingerprints } from '../secrets/known-values.ts';

/** A Swarm secret or a stack by its id, or a Secret by its environment, namespace and name. */
export type SecretPlace =
  | readonly [platform: 'swarm', id: string]
  | readonly [platform: 'stack', id: number]
  | readonly [platform: 'kubernetes', environment: number, namespace: string, name: string];

const MOST_FOR_ONE_SECRET = 2000;

const folderOf = ({ config }: Context, platform: SecretPlace[0]): string =>
  join(config.stateDir, 'fingerprints', platform);

function pathOf(ctx: Context, place: SecretPlace): string {
  const name = createHash('sha256')
    .update(JSON.stringify([ctx.config.url, place]))
    .digest('hex');
  return join(folderOf(ctx, place[0]), `${name.slice(0, 32)}.v1`);
}

async function read(ctx: Context, place: SecretPlace): Promise<string[]> {
  return (await readFile(pathOf(ctx, place), 'utf8').catch(() => '')).split('\n').filter(Boolean);
}

/** Does nothing in a read or a dry run. */
export async function remember(ctx: Context, place: SecretPlace, values: readonly string[]): Promise<void> {
  if (!currentCall().mayWrite || values.length === 0) return;
  const path = pathOf(ctx, place);
  const earlier = await read(ctx, place);
  const fingerprints = withFingerprints(earlier, values, randomBytes(8).toString('hex')).slice(-MOST_FOR_ONE_SECRET);
  if (fingerprints.join() === earlier.join()) return;
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFileAtomic(path, fingerprints.join('\n'), { mode: 0o600 });
  } catch (error) {
    // The journal refuses a write to such a folder, and says why.
    ctx.log.warning('fingerprints were not stored', { error: messageOf(error) });
  }
}

export const rememberedEntries = async (ctx: Context, place: SecretPlace): Promise<string[]> =>
  (await read(ctx, place)).map(fingerprintEntry);

export async function concealRemembered(ctx: Context, places: readonly SecretPlace[]): Promise<void> {
  for (const place of places) ctx.conceal(await rememberedEntries(ctx, place));
}

export const remembersAny = (ctx: Context, platform: SecretPlace[0]): Promise<boolean> =>
  access(folderOf(ctx, platform)).then(
    () => true,
    () => false,
  );
