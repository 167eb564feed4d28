/** Which names announce a secret, and which values cannot be one. */

import { isOpaque } from './shapes.ts';

/** Every secret name holds one of these, so text without them needs no closer look. */
export const NAME_HINT =
  /pass|pw|secret|token|key|cred|auth|salt|pepper|cookie|psk|jwt|signature|sessionid|dockerconfigjson|hmacencoded|webhook|community|mnemonic|seed|claim|pin\b|(?:recovery|unlock|access|pairing)[_-]?code|api_?hash/i;

const words = (list: string): Set<string> => new Set(list.split(/\s+/));

const PASSWORD_WORD =
  /(?:password|passwort|motdepasse|passwd|passphrase|passcode)$|^(?!(?:by|com|encom|over|under|sur|tres|multi|low|high|band|ask|proxy)pass$|(?:old|get)pwd?$)[a-z]{0,12}(?:pass|pwd?)(?:hash)?$/;
const SECRET_WORD =
  /(?:secret|token|passwordsalt|(?:api|access|secret|private|auth|master|license|app|preshared|encryption|signing|pass|stream)key)$|^(?:credentials?|creds|mnemonic|r[ow]community6?|salt|pepper|authorization|cookie|psk|jwt|masterauth|j?sessionid|dockerconfigjson|hmacencoded)$/;
/** Endings that leave the meaning alone: SECRET_KEY_BASE, client-key-data. */
const NEUTRAL_ENDING = words('base b hash value data plain raw string hex encoded pbkdf sha md bcrypt argon');
/** Endings that describe a secret without holding it: PASSWORD_FILE, token_expiry. */
const ABOUT_ENDING = words(`file files path dir name names ref id ids url uri endpoint host port type kind mode method
  ttl expiry expires expiration lifetime timeout age days hours minutes seconds interval at time date length len size
  count limit min max policy enabled enable disabled required reset changed set stdin header prefix format algorithm
  encryption authentication provider source store issuer audience user username login command cmd helper version
  rounds strength complexity error status field env namespace location domain secure class selector label mount maps`);
/** Words that make the next one ordinary: public_key, proxy_pass, next_token, existingSecret. */
const ORDINARY_KEY = words(`public pub primary foreign unique sort cache partition topology label host row group
  object index idempotency map shard lookup tag by the gpg config annotation selector taint password`);
/** Words after which a key is as often a name as a credential. */
const DOUBTFUL_KEY = words('routing translation storage message project resource i n');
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

/** The words of a name in any style, in lower case and without digits. */
export function wordsOf(name: string): string[] {
  return (name.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? []).map((part) => part.toLowerCase());
}

function classify(name: string): Secrecy {
  if (name.length > 200 || !NAME_HINT.test(name) || name === 'PWD' || name === 'OLDPWD') return undefined;
  // Whoever has a webhook's address can call it.
  if (/webhook[_.-]?(?:ur[li]s?)?$/i.test(name)) return 'weak';
  if (/secret[_-]id$/i.test(name)) return 'weak';
  if (/api_?hash$|snmp.*community$|community_?string$|^plex_?claim$|seed_?phrase$/i.test(name)) return 'secret';
  const parts = wordsOf(name);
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
  if (word === 'key' && (previous === undefined || DOUBTFUL_KEY.has(previous))) return 'weak';
  if (word === 'key') return ORDINARY_KEY.has(previous ?? '') ? undefined : 'secret';
  if (word === 'code') return /^(?:recovery|unlock|access|pairing)$/.test(previous ?? '') ? 'password' : undefined;
  if (word === 'pin')
    return /^(?:admin|user|sim|access|security|login|pairing)$/.test(previous ?? '') ? 'password' : undefined;
  if (word === 'auth') return previous === 'basic' || previous === 'redis' ? 'secret' : 'weak';
  if (word === 'keys') return ORDINARY_KEY.has(previous ?? '') ? undefined : 'weak';
  return /^(?:passwords|tokens|signature|community|seed|(?!pub|public|host|sort|hot|mon)\w+key)$/.test(word)
    ? 'weak'
    : undefined;
}

export function isSecretName(name: string): boolean {
  const secrecy = secrecyOf(name);
  return secrecy === 'password' || secrecy === 'secret';
}

/** Caddy takes a DNS provider and its token as one value. */
const DNS_PROVIDER = /^[a-z\d]{3,20} +[^\s{$]\S{7}/;

/** Whether `value` under `name` is a secret, as far as the two can tell. */
export function isSecretPair(name: string, value: string): boolean {
  const secrecy = secrecyOf(name);
  if (secrecy === undefined) return DNS_PROVIDER.test(value) && /(?:acme_|tls\.)dns$/.test(name);
  if (isHarmless(value)) return false;
  // A line of nsswitch.conf.
  if (name === 'passwd' && /^(?:files|compat)\b/.test(value)) return false;
  // A count of tests or of a model's tokens, and a working directory.
  if (/^(?:pass|token)$/.test(name) ? /^\d{1,3}(?: |$)/.test(value) : name === 'pwd' && /^\/[a-z/]*$/.test(value))
    return false;
  return (
    secrecy !== 'weak' ||
    isOpaque(value) ||
    (/auth$/i.test(name) && /^(?:[\w.@-]+:(?!\d+$|\/)|neo4j\/)\S{4,}$/.test(value))
  );
}

const STATUS_WORD = words(`true false yes no on off null nil none undefined empty set unset changed unchanged added
  removed kept stored missing required optional enabled disabled invalid expired include omit same-origin`);
const PLACEHOLDER =
  /^(?:\$\$?[A-Z_][A-Z0-9_]*|\$\$?\{\w+(?::?\?[^}]*)?\}|\$\$?\([^()]*\)|\$?\{\{[^{}]*\}\}|\*+|<[a-z ]+>|%[sv]|\[FILTERED\]|\[REDACTED\uE000?\])$/;
/** How configuration files and code read a value from elsewhere: nginx, Caddy, Python, Symfony, Home Assistant, PHP. */
const LOOKUP =
  /^(?:\$[a-z]+_[a-z_]+;?|\$(?:password|token|secret);?|\{(?:\$|env\.|file\.)[\w./]+\}|%\(\w+\)s|%env\([\w:]+\)%|!(?:secret|env_var) [\w.-]+|(?:process\.env\.|os\.environ\/)\w+[,;]?|[$a-zA-Z_][\w.]{2,40}[([]["'][A-Z][A-Z\d_]+(?:["'](?:, ?(?:''|""|null))?[)\]]?[,;]?)?)$/;
const COMPLAINT = /^(?:invalid|missing|expired|required)[_ ][A-Za-z]{2,12}$/;
const FILE_PATH = /^(?:\.{0,2}|~)\/[a-z0-9_.-]+(?:\/[\w./-]+|\.[a-z]{3,4})$/;

/** An empty value, a word about a secret, a reference to one, or the file that holds it. */
export function isHarmless(value: string): boolean {
  if (value.length > 300) return false;
  return (
    value === '' ||
    STATUS_WORD.has(value.toLowerCase()) ||
    [PLACEHOLDER, LOOKUP, COMPLAINT, FILE_PATH].some((form) => form.test(value))
  );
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
  return (
    ABOUT_ENDING.has(wordsOf(key).at(-1) ?? '') ||
    /^(?:create|target|uid|gid|external|key|kind|apiVersion|environment|driver|existing.*)$/.test(key)
  );
}

/** Keys that tell the items of a list apart when they have no name, so that a password stays with its host. */
export const IDENTIFYING_KEYS = ['id', 'key', 'host', 'server', 'registry', 'user', 'username', 'email', 'job_name'];
