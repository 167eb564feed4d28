// Files in and out of a container, which need not run or have a shell.
import type { TarHeader } from 'modern-tar';
import { toolError } from '../../base/errors.ts';
import type { Api } from '../api.ts';
import { hasStatus, orMissing } from '../failure.ts';

export interface ArchivedFile {
  readonly path: string;
  readonly content: Uint8Array;
  readonly mode?: number;
  readonly uid?: number;
  readonly gid?: number;
}

/** `container` is Docker's API below one container. Undefined where there is no such file. */
export async function getFile(container: Api, path: string): Promise<ArchivedFile | undefined> {
  const reply = await orMissing(container.request('GET', '/archive', { query: { path } }));
  if (!reply) return undefined;
  const { unpackTar } = await import('modern-tar');
  const [entry] = await unpackTar(reply.body);
  if (entry?.header.type !== 'file') return undefined;
  const { mode, uid, gid } = entry.header;
  return { path, content: entry.data ?? new Uint8Array(), mode, uid, gid };
}

export interface PathStat {
  readonly kind: 'file' | 'folder' | 'link' | 'special';
  readonly size: number;
  readonly mode: number;
  /** In Unix seconds. */
  readonly modifiedAt: number;
  /** Where a link finally leads, from the container's root. */
  readonly target: string;
  readonly isPodman: boolean;
}

interface WireStat {
  size: number;
  mode: number;
  mtime: string;
  linkTarget: string;
  isDir?: boolean;
}

/** The bits of Go's os.FileMode. */
const GO = { folder: 1 << 31, link: 1 << 27, special: 0x07280000, setuid: 1 << 23, setgid: 1 << 22, sticky: 1 << 20 };

/** Undefined where there is nothing. A journal does not keep the header that this reads, so a write needs a `durableStep`. */
export async function statPath(container: Api, path: string): Promise<PathStat | undefined> {
  const options = { query: { path } };
  const reply = await orMissing(container.request('HEAD', '/archive', options)).catch(async (error: unknown) => {
    // Only the reply to a GET says why.
    if (hasStatus(error, 400, 403, 409, 500))
      await container.request('GET', '/archive', { ...options, onData: () => false });
    throw error;
  });
  if (!reply) return undefined;
  const header = reply.headers['x-docker-container-path-stat'];
  if (!header)
    toolError(
      'The reply lacks the header X-Docker-Container-Path-Stat.',
      'Let the proxy in front of Portainer pass it.',
    );
  const { size, mode, mtime, linkTarget, isDir } = JSON.parse(
    Buffer.from(String(header), 'base64').toString(),
  ) as WireStat;
  return {
    kind: (['link', 'folder', 'special'] as const).find((kind) => mode & GO[kind]) ?? 'file',
    mode: (mode & 0o777) | (mode & GO.setuid && 0o4000) | (mode & GO.setgid && 0o2000) | (mode & GO.sticky && 0o1000),
    ...{ size, modifiedAt: Math.floor(Date.parse(mtime) / 1000), target: linkTarget, isPodman: isDir !== undefined },
  };
}

/** True goes on to the next entry, and false ends the walk. A function takes the entry's bytes until it returns false. */
type OnEntry = (header: TarHeader) => boolean | ((chunk: Buffer) => boolean);

/** Streams the archive of `path`, or without one the container's export. False if a limit ended it. */
export async function walkArchive(
  container: Api,
  path: string | undefined,
  { mostBytes = Number.POSITIVE_INFINITY, limitMs }: { readonly mostBytes?: number; readonly limitMs: number },
  onEntry: OnEntry,
): Promise<boolean> {
  const { createTarDecoder } = await import('modern-tar');
  const { readable, writable } = createTarDecoder({ strict: true });
  const writer = writable.getWriter();
  const end = Date.now() + limitMs;
  let [bytes, isOver, isWithinLimits] = [0, false, true];
  const walk = async (): Promise<void> => {
    for await (const { header, body } of readable) {
      const take = onEntry(header);
      if (take === false) return;
      if (take === true) await body.cancel();
      else for await (const chunk of body) if (!take(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length))) return;
    }
  };
  const walked = walk().finally(() => {
    isOver = true;
  });
  const settled = walked.catch(() => {});
  const onData = (chunk: Buffer): false | Promise<void> => {
    bytes += chunk.length;
    isWithinLimits &&= isOver || (bytes <= mostBytes && Date.now() < end);
    return isWithinLimits && !isOver && writer.write(chunk).catch(() => {});
  };
  try {
    await container.request('GET', path ? '/archive' : '/export', { query: { path }, onData });
  } finally {
    await writer.close().catch(() => {});
    await settled;
  }
  if (isWithinLimits) await walked;
  return isWithinLimits;
}

/** The result is a view of `room`, if that is given. */
export async function archiveOf(files: readonly ArchivedFile[], room?: Uint8Array): Promise<Uint8Array> {
  const { createTarPacker } = await import('modern-tar');
  const { readable, controller } = createTarPacker();
  const chunks: Uint8Array[] = [];
  const collected = readable.pipeTo(new WritableStream({ write: (chunk) => void chunks.push(chunk) }));
  for (const { path, content, ...owner } of files) {
    const entry = controller.add({ name: path.slice(1), size: content.length, ...owner }).getWriter();
    if (content.length > 0) await entry.write(content);
    await entry.close();
  }
  controller.finalize();
  await collected;
  if (!room) return Buffer.concat(chunks);
  let length = 0;
  for (const chunk of chunks) {
    room.set(chunk, length);
    length += chunk.length;
  }
  return room.subarray(0, length);
}

/** Each file's path is taken from `folder`, and the folders in it are made. */
export async function putFiles(container: Api, folder: string, files: readonly ArchivedFile[]): Promise<void> {
  await putArchive(container, folder, await archiveOf(files));
}

export async function putArchive(container: Api, folder: string, body: Uint8Array): Promise<void> {
  const headers = { 'content-type': 'application/x-tar' };
  await container.request('PUT', '/archive', { query: { path: folder }, body, headers });
}
