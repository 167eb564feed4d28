// A backup holds Portainer's database and keys, so it goes to an owner-only file and never into an answer.

import { randomBytes } from 'node:crypto';
import { appendFileSync, createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { poll, timeLeft } from '../../base/call.ts';
import { durableStep, durableValue } from '../../base/durable.ts';
import { messageOf, ToolError, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { isEdge } from '../../health/environment.ts';
import { bytes, some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { fetchEnvironments } from '../../portainer/environments.ts';
import { hasStatus, LostReply } from '../../portainer/failure.ts';
import { lock } from '../../toolkit/locks.ts';
import { NOTHING_TO_UNDO } from '../../toolkit/undo/trail.ts';
import { write } from '../../toolkit/write.ts';

const TIME_LIMIT_MS = 30 * 60_000;
const CHECK_IN_LIMIT_MS = 10_000;
const MOST_DOWNLOADS = 3;
const ENCRYPTED_START = /^(FIPS-)?AES256-GCM/;
const DATABASE_ENTRY = /portainer\.e?db\0/;
const SCOPE = "It holds Portainer's database, keys and stack files, and no volume data.";

export function backUpToFile(ctx: Context, password: string | undefined): Promise<Result> {
  const directory = join(ctx.config.stateDir, 'backups');
  // Portainer builds each archive in a folder named after the second, so two at once would mix.
  return write(ctx, {
    locks: [lock('backup', '')],
    resource: 'a backup',
    check: `a listing of ${directory}`,
    read: async () => undefined,
    wayBack: () => NOTHING_TO_UNDO,
    plan: () =>
      join(
        directory,
        durableValue('backup name', () => fileName(password)),
      ),
    async apply(path) {
      const size = await durableStep('backup', () => awaitingHeartbeats(ctx, () => save(ctx, path, password)));
      const checked = password
        ? 'encrypted; its length and header are checked'
        : 'not encrypted; it unpacks whole and has the database';
      return text(`Saved a backup to ${path} (${bytes(size)}, owner-only, ${checked}).`, { notes: [SCOPE] });
    },
  });
}

/** Portainer forgets its edge devices' heartbeats in a backup, and the next call would take them for offline. */
async function awaitingHeartbeats<T>(ctx: Context, work: () => Promise<T>): Promise<T> {
  const beating = async (): Promise<Set<string>> =>
    new Set((await fetchEnvironments(ctx)).flatMap((each) => (isEdge(each) && each.Heartbeat ? each.Name : [])));
  const before = [...(await beating())];
  const result = await work();
  if (before.length === 0) return result;
  const missing = (): Promise<string[]> => beating().then((now) => before.filter((name) => !now.has(name)));
  const late = await poll(missing, (names) => names.length === 0, Math.min(CHECK_IN_LIMIT_MS, timeLeft()));
  if (late.length > 0) ctx.note(`After a backup, edge devices show as down until they check in again: ${some(late)}.`);
  return result;
}

function fileName(password: string | undefined): string {
  const moment = new Date().toISOString().replace(/[-:]|\.\d+/g, '');
  return `portainer-${moment}-${randomBytes(3).toString('hex')}.tar.gz${password ? '.encrypted' : ''}`;
}

/** Returns its size. Each archive is another, so a download that breaks starts again. */
async function save(ctx: Context, path: string, password: string | undefined, tries = 1): Promise<number> {
  const [directory, partial] = [dirname(path), `${path}.partial`];
  try {
    await mkdir(directory, { recursive: true, mode: 0o700 });
    const file = await open(partial, 'w+', 0o600);
    const size = await download(ctx, file, password).finally(() => file.close());
    if (!password) await checkArchive(partial);
    await rename(partial, path);
    return size;
  } catch (error) {
    await rm(partial, { force: true }).catch(() => {});
    if (error instanceof LostReply && tries < MOST_DOWNLOADS) return save(ctx, path, password, tries + 1);
    // This route answers 401 where the others answer 403.
    if (hasStatus(error, 401) && /not authorized/.test(error.reason))
      toolError('Access denied: only an administrator can take a backup.', 'system_status shows whose key this is.');
    if (error instanceof ToolError && !(error instanceof LostReply)) throw error;
    return toolError(
      `No backup was kept: ${messageOf(error)}`,
      `Check that ${directory} can be written, and try again.`,
    );
  }
}

async function download(ctx: Context, file: FileHandle, password: string | undefined): Promise<number> {
  let size = 0;
  let diskError: unknown;
  const { headers } = await ctx.portainer.request('POST', '/backup', {
    body: { Password: password ?? '' },
    timeoutMs: TIME_LIMIT_MS,
    onData(chunk) {
      try {
        // Writing in step with the download keeps memory flat.
        appendFileSync(file.fd, chunk);
        size += chunk.length;
        ctx.progress(`saved ${bytes(size)} of the backup`);
      } catch (error) {
        diskError = error;
      }
      return diskError === undefined;
    },
  });
  if (diskError) throw diskError;
  await file.sync();
  if (password) {
    const { buffer } = await file.read(Buffer.alloc(16), 0, 16, 0);
    if (!ENCRYPTED_START.test(buffer.toString())) broken('it is not an encrypted archive');
    // The HTTP client has already checked a declared length, or the last chunk.
    if (!headers['content-length'] && !headers['transfer-encoding']) broken('its length cannot be checked');
  }
  return size;
}

/** Unpacking to the end checks gzip's own length and checksum. */
async function checkArchive(path: string): Promise<void> {
  let hasDatabase = false;
  let carried = '';
  await pipeline(createReadStream(path), createGunzip(), async (chunks: AsyncIterable<Buffer>) => {
    for await (const chunk of chunks) {
      if (hasDatabase) continue;
      const window = carried + chunk.toString('latin1');
      hasDatabase = DATABASE_ENTRY.test(window);
      carried = window.slice(-16);
    }
  }).catch((error: unknown) => broken(messageOf(error)));
  if (!hasDatabase) broken('it has no database');
}

function broken(why: string): never {
  return toolError(
    `What Portainer sent is not a whole backup (${why}), so it was not kept.`,
    "Try again, and see Portainer's own log.",
  );
}

interface S3Settings {
  bucketName?: string;
  cronRule?: string;
  password?: string;
  secretAccessKey?: string;
}

interface S3Status {
  Failed: boolean;
  TimestampUTC: string;
}

async function readS3(ctx: Context): Promise<[S3Settings, S3Status]> {
  const settings = await ctx.portainer.get<S3Settings>('/backup/s3/settings');
  ctx.conceal([settings.password, settings.secretAccessKey].filter((secret): secret is string => Boolean(secret)));
  return [settings, await ctx.portainer.get<S3Status>('/backup/s3/status')];
}

/** The schedule and the last scheduled run. Business only. */
export async function s3Status(ctx: Context): Promise<object> {
  const [{ bucketName, cronRule }, { Failed, TimestampUTC }] = await readS3(ctx);
  const hasRun = Date.parse(TimestampUTC) > 0;
  return {
    bucket: bucketName,
    schedule: cronRule,
    last_run: hasRun ? `${Failed ? 'failed' : 'succeeded'} at ${TimestampUTC}` : 'never',
  };
}

export function backUpToS3(ctx: Context, password: string | undefined): Promise<Result> {
  return write(ctx, {
    locks: [lock('backup', '')],
    resource: 'a backup',
    check: 'a listing of the bucket',
    read: () => readS3(ctx),
    wayBack: () => NOTHING_TO_UNDO,
    plan([settings]) {
      if (!settings.bucketName)
        ctx.refuse('Portainer has no S3 bucket to back up to.', 'Set one up in Portainer, or leave out s3.');
      return { ...settings, password: password ?? settings.password };
    },
    async apply(settings) {
      await ctx.portainer.post('/backup/s3/execute', settings, { timeoutMs: TIME_LIMIT_MS });
      const sealed = settings.password ? 'with' : 'without';
      return text(`Portainer reports a backup sent to the bucket ${settings.bucketName}, ${sealed} a password.`, {
        notes: [SCOPE],
      });
    },
  });
}
