// Files that are described and never shown, since masking has no name to go by in them.

import { posix } from 'node:path';
import { isSecretName } from '../../secrets/names.ts';
import type { Mounted, Spot } from './places/place.ts';
import { isText } from './text/encoding.ts';

export type Withheld = 'secret' | 'process' | 'key' | 'binary' | 'special';

export const WITHHELD_WORDS: Readonly<Record<Withheld, string>> = {
  secret: 'a secret',
  process: "a process's variables, arguments or memory",
  key: 'a key file',
  binary: 'binary',
  special: 'a device, socket or pipe',
};

/** Where runtimes put secrets, also as seen through a mount of the host. */
const SECRET_FOLDER =
  /\/run\/secrets(\/|$)|\/containers\/[\da-f]{64}\/(mounts|userdata)\/secrets\/|\/(kubernetes\.io~(secret|projected)|volume-subpaths)\//;
const PROCESS_FILE = /proc\/(\d+|self|thread-self)\/(task\/\d+\/)?(environ|cmdline|mem)$|proc\/kcore$/;
const KEY_NAME =
  /\.(key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx)$|^(id_(rsa|dsa|ecdsa|ed25519)(_sk)?|ssh_host_\w+_key|g?shadow-?|\.?pgpass|acme\.json)$/i;
const KEY_START = /^\s*(-----BEGIN [A-Z0-9 ]*(PRIVATE KEY|Static key)|PuTTY-User-Key-File)/;
const LONGEST_LONE_SECRET = 4096;

export const isSecretPath = (path: string): boolean => SECRET_FOLDER.test(path);

/** The files that variables such as POSTGRES_PASSWORD_FILE point to. */
export function secretsNamedBy(variables: Iterable<readonly [string, string]>): Mounted[] {
  return [...variables].flatMap(([name, path]): Mounted[] => {
    const subject = name.replace(/_+FILE$|^FILE__/, '');
    const isSecret = subject !== name && path.startsWith('/') && isSecretName(subject);
    return isSecret ? [{ path: posix.resolve(path), kind: 'secret', source: name }] : [];
  });
}

/** What can be told without reading it. `asked` is the path before its links were followed. */
export function withheldByPlace({ entry, isSecret, identity }: Spot, asked: string): Withheld | undefined {
  const paths = [asked, entry.path, identity];
  if (entry.kind === 'folder') return undefined;
  if (paths.some((path) => PROCESS_FILE.test(path))) return 'process';
  if (isSecret || paths.some(isSecretPath)) return 'secret';
  if (entry.kind === 'special') return 'special';
  return paths.some((path) => KEY_NAME.test(posix.basename(path))) ? 'key' : undefined;
}

/** `start` is the file's first bytes. */
export function withheldByContent({ entry, identity }: Spot, asked: string, start: Buffer): Withheld | undefined {
  if (!isText(start)) return 'binary';
  const text = start.toString('latin1', 0, LONGEST_LONE_SECRET);
  if (KEY_START.test(text)) return 'key';
  // One word alone, in a file such as db_password.txt or secrets/db.
  const isLoneWord = /^\s*\S+\s*$/.test(text);
  const names = [asked, entry.path, identity].flatMap((path) => [
    posix.parse(path).name,
    posix.basename(posix.dirname(path)),
  ]);
  return isLoneWord && names.some((name) => isSecretName(name) || /^\.?secrets$|key$/i.test(name))
    ? 'secret'
    : undefined;
}
