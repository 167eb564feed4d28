import { MASK } from './mask.ts';

const MARKER = /(-----(?:BEGIN|END) (?:[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?|OpenVPN [\w -]{1,30}key(?: V1)?)-----)/;
const BASE64_RUN = /[A-Za-z0-9+/=]+/g;

/** Masks the body of each private key line by line, so that log prefixes and the line count stay. */
export function maskPrivateKeys(text: string): string {
  if (!text.includes('-----')) return text;
  const parts = text.split(MARKER);
  for (let index = 0; index < parts.length; index += 2) {
    const opened = parts[index - 1]?.startsWith('-----BEGIN') ?? false;
    const closed = parts[index + 1]?.startsWith('-----END') ?? false;
    if (opened || closed) parts[index] = maskBody(parts[index] ?? '', opened && closed, closed);
  }
  return parts.join('');
}

/** With one marker cut off, the key's extent is unknown, and only what looks like its lines is masked. */
function maskBody(body: string, whole: boolean, closed: boolean): string {
  if (!body.includes('\n') && whole) return /[A-Za-z0-9+/]{8}/.test(body.replaceAll('REDACTED', '')) ? MASK : body;
  const lines = body.split('\n');
  let afterKeyLine = whole;
  return lines
    .map((line, index) => {
      const mayBeShort = (afterKeyLine && (whole || !closed)) || (closed && index === lines.length - 2);
      let found = false;
      const masked = line.replace(BASE64_RUN, (run: string, at: number) => {
        const full = run.length >= (whole ? 20 : 40) && (whole || (/[a-z]/.test(run) && /[A-Z]/.test(run)));
        found ||= full;
        const last = mayBeShort && index < lines.length - (closed ? 1 : 0) && endsKey(line, run, at, whole);
        return full || last ? MASK : run;
      });
      afterKeyLine = whole || found;
      return masked;
    })
    .join('\n');
}

/** A key's last line is short. It is told from a word by standing last, and by its length and letters. */
function endsKey(line: string, run: string, at: number, whole: boolean): boolean {
  if (line.length - at - run.length > 4 || !/^(?:\\n)?["',]*\s*$/.test(line.slice(at + run.length))) return false;
  if (at > 0 && !/[\s"']/.test(line.charAt(at - 1))) return false;
  return whole || (run.length % 4 === 0 && /.[A-Z+/=]/.test(run));
}
