import { X509Certificate } from 'node:crypto';
import type { Certificate } from '../../health/checks/certificates.ts';

const PEM = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/;

function parse(pem: string | undefined): X509Certificate | undefined {
  try {
    return pem ? new X509Certificate(pem) : undefined;
  } catch {
    return undefined;
  }
}

/** The first certificate in the text of the file `path`, unless it is an authority's. */
export function certificateIn(text: string, path: string): Certificate | undefined {
  const certificate = parse(PEM.exec(text)?.[0]);
  const subject = /^CN=(.*)/m.exec(certificate?.subject ?? '')?.[1] ?? certificate?.subjectAltName ?? '';
  // One that signs itself counts as an authority too, but is for a host.
  if (!certificate || (certificate.ca && !certificate.subjectAltName && !/^[\w*.-]+$/.test(subject))) return undefined;
  return { path, subject, startsAt: Date.parse(certificate.validFrom), endsAt: Date.parse(certificate.validTo) };
}
