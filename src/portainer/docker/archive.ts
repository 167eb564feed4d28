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

export async function archiveOf(files: readonly ArchivedFile[]): Promise<Uint8Array> {
  const { packTar } = await import('modern-tar');
  return packTar(
    files.map(({ path, content, ...owner }) => ({
      header: { name: path.slice(1), size: content.length, ...owner },
      body: content,
    })),
  );
}

/** Each file's path is taken from `folder`, and the folders in it are made. */
export async function putFiles(container: Api, folder: string, files: readonly ArchivedFile[]): Promise<void> {
  await container.request('PUT', '/archive', {
    query: { path: folder },
    body: await archiveOf(files),
    headers: { 'content-type': 'application/x-tar' },
  });
}
