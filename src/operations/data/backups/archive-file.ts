// Reading a downloaded backup.

import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import type { ParsedTarEntry } from 'modern-tar';
import { messageOf, refuse } from '../../../base/errors.ts';
import type { Description } from '../../../model/backups.ts';
import { parseDescription } from '../../../model/backups.ts';
import type { Archive } from '../unpack.ts';
import { refuseDamaged } from './checks.ts';

/** The folder that holds all of it. */
export const TOP = 'backup';

const MOST_DESCRIPTION_BYTES = 2 ** 20;

async function* entriesOf(path: string): AsyncGenerator<ParsedTarEntry> {
  const { createTarDecoder } = await import('modern-tar');
  const file = Readable.toWeb(createReadStream(path)) as ReadableStream<Uint8Array>;
  try {
    yield* file.pipeThrough(createTarDecoder({ strict: true }));
  } catch (error) {
    refuseDamaged(path, messageOf(error).replace(/\.$/, ''));
  }
}

/** One of the small files before the data. */
export async function readMember(path: string, name: 'about.json' | 'extras'): Promise<Buffer | undefined> {
  for await (const { header, body } of entriesOf(path)) {
    if (header.name === `${TOP}/${name}` && (name === 'extras' || header.size <= MOST_DESCRIPTION_BYTES))
      return buffer(body);
    await body.cancel();
  }
  return undefined;
}

export async function describeArchive(path: string): Promise<Description> {
  return (
    parseDescription((await readMember(path, 'about.json'))?.toString()) ??
    refuse(`${path} is not a backup that this version can read.`, 'Give a file that data_backup downloaded.')
  );
}

/** Refuses an archive that is cut short, or whose files are not those of its list of checksums. */
export async function checkArchive(path: string): Promise<void> {
  const [listed, found] = [new Set<string>(), new Set<string>()];
  for await (const { header, body } of entriesOf(path)) {
    if (!header.name.startsWith(`${TOP}/`)) refuseDamaged(path, 'it holds other files');
    await take(header, body, listed, found).catch(() => refuseDamaged(path, 'it is cut short'));
  }
  if (listed.size === 0 || !isDeepStrictEqual(listed, found))
    refuseDamaged(path, 'its files do not match their checksums');
}

async function take(
  { name, type }: ParsedTarEntry['header'],
  body: ReadableStream<Uint8Array>,
  listed: Set<string>,
  found: Set<string>,
): Promise<void> {
  if (type !== 'file') return body.cancel();
  if (name === `${TOP}/checks`) {
    for await (const line of createInterface(Readable.from(body)))
      if (/^[\da-f]{32} {2}\.\//.test(line)) listed.add(line.slice(0, 32));
    return;
  }
  const hash = createHash('md5');
  for await (const chunk of body) hash.update(chunk);
  found.add(hash.digest('hex'));
}

export function archiveAt(path: string): Archive {
  return {
    top: TOP,
    hasExtrasWithin: true,
    extras: () => readMember(path, 'extras'),
    async read(onData) {
      for await (const chunk of createReadStream(path)) await onData(chunk);
    },
  };
}
