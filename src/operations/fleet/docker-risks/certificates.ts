import { posix } from 'node:path';
import type { Certificate } from '../../../health/checks/certificates.ts';
import type { Api } from '../../../portainer/api.ts';
import { certificateIn } from '../pem.ts';

const MOST_BYTES = 2 ** 21;

export const mayHoldCertificates = (path: string): boolean =>
  /(^|[/._-])(certs?|certificates|ssl|tls|letsencrypt|pem|crt)($|[/._-])/i.test(path) &&
  !/ca-(certificates|bundle)/.test(path);

/** The first certificate of each file under `path`, but for those of authorities. Undefined where it holds too much to read. */
export async function certificatesAt(container: Api, path: string): Promise<Certificate[] | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  const onData = (chunk: Buffer): false | undefined => {
    size += chunk.length;
    chunks.push(Buffer.from(chunk));
    return size > MOST_BYTES ? false : undefined;
  };
  await container.request('GET', '/archive', { query: { path }, onData });
  if (size > MOST_BYTES) return undefined;
  const { unpackTar } = await import('modern-tar');
  return (await unpackTar(Buffer.concat(chunks))).flatMap(
    ({ header, data }) =>
      certificateIn(Buffer.from(data ?? []).toString(), posix.join(posix.dirname(path), header.name)) ?? [],
  );
}
