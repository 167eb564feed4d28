import { X509Certificate } from 'node:crypto';
import { posix } from 'node:path';
import type { Certificate } from '../../../health/checks/docker-risks.ts';
import type { Api } from '../../../portainer/api.ts';

const MOST_BYTES = 2 ** 21;
const PEM = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/;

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
  return (await unpackTar(Buffer.concat(chunks))).flatMap(({ header, data }) => {
    const certificate = parse(PEM.exec(Buffer.from(data ?? []).toString())?.[0]);
    const subject = /^CN=(.*)/m.exec(certificate?.subject ?? '')?.[1] ?? certificate?.subjectAltName ?? '';
    // One that signs itself counts as an authority too, but is for a host.
    if (!certificate || (certificate.ca && !certificate.subjectAltName && !/^[\w*.-]+$/.test(subject))) return [];
    return { path: posix.join(posix.dirname(path), header.name), subject, endsAt: Date.parse(certificate.validTo) };
  });
}

function parse(pem: string | undefined): X509Certificate | undefined {
  try {
    return pem ? new X509Certificate(pem) : undefined;
  } catch {
    return undefined;
  }
}
