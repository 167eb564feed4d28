/** Which names announce a secret, and which values cannot be one. */

/** Every secret name holds one of these, so text without them needs no closer look. */
export const NAME_HINT =
  /pass|pw|secret|token|key|cred|auth|salt|pepper|cookie|psk|jwt|signature|sessionid|dockerconfigjson|hmacencoded/i;

const words = (list: string): Set<string> => new Set(list.split(/\s+/));

const PASSWORD_WORD =
  /(?:password|passwd|passphrase|passcode)$|^(?:db|require|root|admin|user|store|key|smtp|bind)?(?:pass|pwd?)$/;
const SECRET_WORD =
  /(?:secret|token|passwordsalt|(?:api|access|secret|private|auth|master|license|app|preshared|encryption|signing)key)$|^(?:credentials?|creds|salt|pepper|authorization|cookie|psk|jwt|masterauth|j?sessionid|dockerconfigjson|hmacencoded)$/;
/** Endings that leave the meaning alone: SECRET_KEY_BASE, client-key-data. */
const NEUTRAL_ENDING = words('base b hash value data plain raw string hex encoded');
/** Endings that describe a secret without holding it: PASSWORD_FILE, token_expiry. */
const ABOUT_ENDING = words(`file files path dir name names ref id ids url uri endpoint host port type kind mode method
  ttl expiry expires expiration lifetime timeout age days hours minutes seconds interval at time date length len size
  count limit min max policy enabled enable disabled required reset changed set stdin header prefix format algorithm
  encryption authentication provider source store issuer audience user username login command cmd helper version
  rounds strength complexity error status field env namespace location domain secure`);
/** Words that make the next one ordinary: public_key, proxy_pass, next_token, existingSecret. */
const ORDINARY_KEY = words(`public pub primary foreign unique sort cache partition topology label host row group
  object index idempotency map shard lookup tag by the gpg config annotation selector taint password`);
const ORDINARY_PASS = words('proxy fastcgi uwsgi grpc scgi memcached first second by');
const ORDINARY_TOKEN = words('existing pull tls next page continue continuation max has is use no require show');

/** `password`: even a plain word is one. `secret`: a token or key. `weak`: only when the value looks random. */
export type Secrecy = 'password' | 'secret' | 'weak' | undefined;

/** The same few names come up again and again. */
export function remembered<T>(classify: (name: string) => T): (name: string) => T {
  const known = new Map<string, T>();
  return (name) => {
    let found = known.get(name);
    if (found !== undefined || known.has(name)) return found as T;
    found = classify(name);
    if (known.size > 20_000) known.clear();
    // A copy, since a slice would keep the whole text that it came from alive.
    if (name.length < 200) known.set([...name].join(''), found);
    return found;
  };
}

export const secrecyOf = remembered(classify);

function classify(name: string): Secrecy {
  if (name.length > 200 || !NAME_HINT.test(name) || name === 'PWD' || name === 'OLDPWD') return undefined;
  const parts = (name.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? []).map((part) => part.toLowerCase());
  while (parts.length > 1 && NEUTRAL_ENDING.has(parts.at(-1) ?? '')) parts.pop();
  if (ABOUT_ENDING.has(parts.at(-1) ?? '') && !/secret_?id$/i.test(name)) return undefined;
  // In API_TOKEN_PROD any word counts. In token-service or TokenReview only the last one does.
  const anyWord = name === name.toUpperCase();
  for (let index = parts.length - 1; index >= 0; index--) {
    const [word = '', previous] = [parts[index], parts[index - 1]];
    const ordinary = !anyWord && /^(?:secret|token)$/.test(word) && ORDINARY_TOKEN.has(previous ?? '');
    const found = ordinary ? undefined : secrecyOfWord(word, previous);
    if (found && (index === parts.length - 1 || (anyWord && found !== 'weak'))) return found;
    if (found === 'password' && word === 'password' && name.includes('_')) return found;
  }
  return undefined;
}

function secrecyOfWord(word: string, previous: string | undefined): Secrecy {
  if (word === 'pass' && previous === undefined) return 'secret';
  if (PASSWORD_WORD.test(word)) return word === 'pass' && ORDINARY_PASS.has(previous ?? '') ? undefined : 'password';
  if (SECRET_WORD.test(word)) return 'secret';
  // A message queue's routing key is a word, and an alerting service's is a credential.
  if (word === 'key' && previous === 'routing') return 'weak';
  if (word === 'key') return previous === undefined || ORDINARY_KEY.has(previous) ? undefined : 'secret';
  if (word === 'auth') return previous === 'basic' || previous === 'redis' ? 'secret' : 'weak';
  const plural = word === 'passwords' || word === 'tokens' || (word === 'keys' && previous === 'api');
  return plural || word === 'signature' ? 'weak' : undefined;
}

export function isSecretName(name: string): boolean {
  const secrecy = secrecyOf(name);
  return secrecy === 'password' || secrecy === 'secret';
}

/** Whether `value` under `name` is a secret, as far as the two can tell. */
export function isSecretPair(name: string, value: string): boolean {
  const secrecy = secrecyOf(name);
  return secrecy !== undefined && !isHarmless(value) && (secrecy !== 'weak' || isLongAndRandom(value));
}

const STATUS_WORD = words(`true false yes no on off null nil none undefined empty set unset changed unchanged added
  removed kept stored missing required optional enabled disabled invalid expired`);
const PLACEHOLDER =
  /^(?:\$\$?[A-Z_][A-Z0-9_]*|\$\$?\{\w+(?::?\?[^}]*)?\}|\$\$?\([^()]*\)|\$?\{\{[^{}]*\}\}|\*+|<[a-z ]+>|%[sv]|\[REDACTED\uE000?\])$/;
const FILE_PATH = /^(?:\.{0,2}|~)\/[a-z0-9_.-]+(?:\/[\w./-]+|\.[a-z]{3,4})$/;

/** An empty value, a word about a secret, a reference to one, or the file that holds it. */
export function isHarmless(value: string): boolean {
  if (value.length > 300) return false;
  return value === '' || STATUS_WORD.has(value.toLowerCase()) || PLACEHOLDER.test(value) || FILE_PATH.test(value);
}

/** Not a word of a sentence: it mixes letters with digits or symbols, or changes case midway. */
export function looksRandom(word: string): boolean {
  if (word.length < 6) return false;
  return /[\d!@#$%^&*+=~]/.test(word) || (/[a-z]/.test(word) && /.[A-Z]/.test(word));
}

export function isLongAndRandom(word: string): boolean {
  return word.length >= 12 && looksRandom(word) && !/\s|:\/\//.test(word);
}

/** Keys such as `name`, `file` and `enabled`, which stand beside secrets without being one. */
export function describesSecret(key: string): boolean {
  const last =
    key
      .match(/[A-Z]?[a-z]+/g)
      ?.at(-1)
      ?.toLowerCase() ?? '';
  return ABOUT_ENDING.has(last) || /^(?:create|target|uid|gid|external|key|existing.*)$/.test(key);
}

/** Keys that tell the items of a list apart when they have no name, so that a password stays with its host. */
export const IDENTIFYING_KEYS = ['id', 'key', 'host', 'server', 'registry', 'user', 'username', 'email', 'job_name'];
