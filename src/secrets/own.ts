/** Which of a target's values to hunt through its output. */
import { type Pair, variableEntry } from './concealed.ts';
import { valuesIn } from './known-values.ts';
import { isHarmless, isSecretPair } from './names.ts';
import { isPlain, isPlainUrl } from './plain.ts';
import { isPublicName } from './rules.ts';
import { isWordy } from './shapes.ts';
import { urlPasswords } from './urls.ts';

const SHORTEST_SECRET = 8;
const IDENTITY_NAME = /(?:^|_)(?:USER|USERNAME|DB|DATABASE|DB_NAME|HOST|HOSTNAME)$/i;

/**
 * The values in `env` that have a secret's name or are a URL's password, and those that `isAlsoSecret` picks. One that
 * is also part of a public word (the target's name, image or user) is left out: hiding every "postgres" would ruin the
 * log, and give the password away.
 */
export function ownSecrets(
  env: Iterable<Pair>,
  publicWords: readonly string[],
  isAlsoSecret?: (name: string, value: string) => boolean,
): string[] {
  const candidates = new Set<string>();
  // Many a first password is this word, which every failed login also prints.
  const known = ['password', ...publicWords];
  for (const [name, value] of env) {
    if (value.length < SHORTEST_SECRET) continue;
    if (isSecretPair(name, value) || isAlsoSecret?.(name, value)) candidates.add(value);
    else if (IDENTITY_NAME.test(name) && !value.includes('@')) known.push(value);
    for (const password of urlPasswords(value)) candidates.add(password).add(decoded(password));
  }
  if (candidates.size === 0) return [];
  const secrets = [...candidates].filter((value) => value.length >= SHORTEST_SECRET && !isHarmless(value));
  const lowered = secrets.map((value) => value.toLowerCase());
  const inPublic = valuesIn(known.join('\n').toLowerCase(), lowered);
  return secrets.filter((value) => !inPublic.has(value.toLowerCase()));
}

/** Whether `ownSecrets` could find more in a value than is `hunted` already, given other public words. */
export const mayAddSecret = (value: string, hunted: ReadonlySet<string>): boolean =>
  value.length >= SHORTEST_SECRET && (!hunted.has(value) || urlPasswords(value).length > 0);

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

const PUBLIC_ENDING =
  /(?:^|_)(?:VERSION|TAG|IMAGE|COMMIT|REVISION|SHA\d*|DIGEST|CHECKSUM|HOSTNAME|PATH|OPTS|OPTIONS|FLAGS)$/i;

/** Whether a variable's value could be a credential, whatever its name. */
export function mayBeSecret(name: string, value: string): boolean {
  if (PUBLIC_ENDING.test(name) && /^[a-z\d/-][\w .+:@/=-]*$/.test(value) && !/[A-Z]{6}/.test(value)) return false;
  if (isPublicName(name) || /\$[{(]/.test(value)) return false;
  return !isPlain(name, value) && !isPlainUrl(value) && !/^\.{0,2}\/[a-z]+\/[\w./*$-]*$/.test(value);
}

/** The same, but for one made of words, which a log may well use for other ends. */
export const isDistinctive = (name: string, value: string): boolean => !isWordy(value) && mayBeSecret(name, value);

/**
 * The entries that keep a target's variables out of its output: each where it is assigned, and those that may be secret
 * wherever they stand. `isUsed` picks the ones that the target is known to repeat, as in its command.
 */
export function variableEntries(
  variables: readonly Pair[],
  publicWords: readonly string[],
  isUsed?: (name: string, value: string) => boolean,
): string[] {
  const isHunted = (name: string, value: string): boolean =>
    isDistinctive(name, value) || (isUsed?.(name, value) === true && mayBeSecret(name, value));
  const assigned = variables.flatMap(([name, value]) =>
    // Kubernetes fills in $(OTHER), so what the container holds is not known.
    value === '' ? [] : variableEntry(name, /\$\(\w+\)/.test(value) ? undefined : value),
  );
  return [...ownSecrets(variables, publicWords, isHunted), ...assigned];
}
