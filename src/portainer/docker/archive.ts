// Files in and out of a container, which need not run or have a shell.
import type { Api } from '../api.ts';
import { orMissing } from '../failure.ts';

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
