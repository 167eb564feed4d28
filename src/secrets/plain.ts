/** Which values of variables cannot be a credential. PORTAINER_EXPOSE_ENV_VALUES=plain shows them. */
import { type Concealed, concealedOf, type Pair, variableEntry } from './concealed.ts';
import { removeFingerprinted, removeValues } from './known-values.ts';
import { MASK, type Policy } from './mask.ts';
import { isHarmless, remembered, secrecyOf, wordsOf } from './names.ts';
import { isOpaque, isWordy } from './shapes.ts';

const oneOf = (words: string): RegExp => new RegExp(`^(?:${words.trim().split(/\s+/).join('|')})s?$`);

/** Wider than the names of secrets, since here a doubt hides. */
const SUSPECT_WORD =
  /pass|pwd|^pw$|secret|token|key$|keys$|cred|^auth$|salt|pepper|seed|^pin$|code$|otp$|licen[cs]e|claim|cookie|hash|private|topic|webhook|invite|mnemonic|community|psk|jwt/;
/** Under a suspect name, these endings still say that it is a setting. */
const SETTING_ENDING = oneOf(`file path dir enabled? disabled? host port url uri type method mode length ttl timeout
  lifetime expiry expiration algorithm provider required secure domain`);
/** Under these, plain words are shown. */
const DESCRIPTIVE_WORD = oneOf(`[a-z]*host hostname server addr address domain url uri endpoint origin proxy type mode
  driver engine backend provider adapter dialect client connection vendor protocol scheme method strategy policy format
  level loglevel env environment profile stage role region zone timezone locale lang language country currency charset
  encoding collation theme title [a-z]*name user group owner db database schema table bucket queue namespace network
  interface service container image version tag edition branch channel prefix dir directory folder path file storage
  cache log logging security encryption tls ssl plugin module feature app`);
const HOST_WORD = /host|server|addr|url|uri|endpoint|proxy|listen|bind|broker|upstream|node/;
const NUMBER_WORD = oneOf('size limit max min timeout interval ttl age memory bytes length ms seconds duration');

const SWITCH = /^(?:true|false|yes|no|on|off|enabled?|disabled?|none|null|auto|always|never|all|default|y|n|\*)$/i;
const SHORT_NUMBER = /^-?\d{1,5}(?:\.\d{1,3})?(?: ?(?:[kmgt]i?b?|b|ms|s|h|d|w|y|min|%))?$/i;
const VERSION = /^v?\d{1,4}(?:\.\d{1,4}){1,3}(?:[-+~][a-z\d.+~-]{1,20})?$/;
const SCHEDULE = /^(?:[\d*/,?-]{1,12} ){4,5}[\d*/,?-]{1,12}$|^@(?:hourly|daily|weekly|monthly|every \w{1,8})$/;
const IP = /^(?:(?:\d{1,3}\.){3}\d{1,3}|\[[\da-f:]{2,39}\]|[\da-f:]{0,30}::[\da-f:]{0,30})?(?:[:/]\d{1,5})?$/;
const DOMAIN = /^(?:[a-z][a-z.+_-]{0,40}@|\*?\.)?(?:[a-z\d_-]{1,63}\.){1,6}[a-z]{2,12}(?::\d{1,5})?$/;
const PATH = /^(?:\.{0,2}|~)\/[\w./-]*$/;
const TIME_ZONE = /^(?:UTC|(?:Africa|America|Asia|Atlantic|Australia|Etc|Europe|Pacific)\/[A-Za-z_/]{3,30})$/;
/** Only schemes whose host is a host: in `discord://` and the like it is a token. */
const URL_PARTS =
  /^((?:jdbc:)?(?:https?|wss?|tcp|udp|unix|file|s?ftp|ssh|smtps?|imaps?|ldaps?|grpc|socks5h?|rtsp|mqtts?|amqps?|nats|rediss?|valkey|memcached?|postgres(?:ql)?|mysql|mariadb|mongodb|sqlite3?|sqlserver|clickhouse|bolt)(?:\+\w{1,12})?:\/\/)(\S*@)?([\w.-]*|\[[\da-f:]+\])(:\d{1,5})?([/?#;]\S*)?$/;

const traitsOf = remembered((name) => {
  const words = wordsOf(name);
  const last = words.at(-1) ?? '';
  return {
    isSuspect:
      secrecyOf(name) !== undefined || (words.some((word) => SUSPECT_WORD.test(word)) && !SETTING_ENDING.test(last)),
    /** As in SECRET_PATH, which may be where a secret is, or be one. */
    isSecretPlace: words.some((word) => SUSPECT_WORD.test(word)) && /^(?:file|path|dir)s?$/.test(last),
    isLogin: /user|login|connection/i.test(name),
    isDescriptive: DESCRIPTIVE_WORD.test(last),
    isHost: HOST_WORD.test(last),
    isNumber: words.some((word) => NUMBER_WORD.test(word)),
  };
});

/** Whether the name and the whole value leave no room for a credential. */
export function isPlain(name: string, value: string): boolean {
  return plainPart(name, value) === value;
}

/** The value, a URL with masks for its login and path, or undefined. */
function plainPart(name: string, value: string): string | undefined {
  const traits = traitsOf(name);
  if (traits.isSuspect || value.length > 300) return undefined;
  const text = /^(["'])(.*)\1$/.exec(value)?.[2] ?? value;
  if (traits.isSecretPlace) return /^[.\d]{0,2}(?:\/[\w.-]+){2}/.test(text) && isWordy(text) ? value : undefined;
  const isPlainItem = (item: string): boolean => {
    if ([SWITCH, SHORT_NUMBER, VERSION, IP, TIME_ZONE].some((form) => form.test(item))) return true;
    if (traits.isNumber && /^\d{1,12}$/.test(item)) return true;
    if (item.includes('://')) return plainUrl(item) === item;
    if (!isWordy(item)) return false;
    if (PATH.test(item) || DOMAIN.test(item)) return true;
    // Anywhere else, a colon may part a user from a password.
    if (item.includes(':')) return traits.isHost && /^[\w.-]+:\d{1,5}$/.test(item);
    return traits.isDescriptive && !(traits.isLogin ? /[@/]/ : /@/).test(item);
  };
  // Several words may be a passphrase, or a login.
  const items = text.split(/, ?| /);
  const areWords = items.length > 1 && traits.isLogin;
  if (SCHEDULE.test(text) || (!areWords && items.every(isPlainItem))) return value;
  return plainUrl(text);
}

function plainUrl(text: string): string | undefined {
  const [, scheme, login, host = '', port = '', rest = ''] = URL_PARTS.exec(text) ?? [];
  if (!scheme || !(host.startsWith('[') || isWordy(host))) return undefined;
  return `${scheme}${login ? `${MASK}@` : ''}${host}${port}${rest.length > 1 ? rest.charAt(0) + MASK : rest}`;
}

/** An address without a login, whose path is made of words. */
export function isPlainUrl(text: string): boolean {
  const [, scheme, login, host = '', , rest = ''] = URL_PARTS.exec(text) ?? [];
  return scheme !== undefined && !login && isWordy(host) && !isOpaque(rest);
}

/** What `policy` lets be seen of a variable's value, if anything. */
export function shownPart(name: string, value: string, policy: Policy): string | undefined {
  const shown = policy.plain ? plainPart(name, value) : undefined;
  return shown === undefined || holdsKnownSecret(shown, policy) ? undefined : shown;
}

/** The entries for the passwords among `pairs`, however short or common. No plain value may repeat one. */
export function passwordEntries(pairs: readonly Pair[]): string[] {
  return pairs.flatMap(([name, value]) =>
    secrecyOf(name) || value.includes('@') ? variableEntry(name, value.replace(/^\$\{\w+:?-(.*)\}$/, '$1')) : [],
  );
}

const SHORTEST_PART = 4;
const passwords = new WeakMap<Concealed, { whole: Set<string>; parts: string[] }>();

/** Here even a password that is short, or is also the user's name, counts. */
function holdsKnownSecret(text: string, policy: Policy): boolean {
  const concealed = concealedOf(policy);
  let known = passwords.get(concealed);
  if (!known) {
    const values = [...concealed.variables]
      .flatMap(([name, all]) => all.flatMap((value) => passwordsIn(name, value ?? '')))
      .filter((value) => !isHarmless(value));
    known = { whole: new Set(values), parts: values.filter(({ length }) => length >= SHORTEST_PART) };
    passwords.set(concealed, known);
  }
  if (known.whole.has(text) || removeFingerprinted(text, concealed.fingerprints) !== text) return true;
  return [known.parts, concealed.values, policy.credentials].some((values) => removeValues(text, values) !== text);
}

function passwordsIn(name: string, value: string): string[] {
  const inUrl = /:\/\/[^\s:/@]*:([^\s@]+)@/.exec(value)?.[1];
  return [...(secrecyOf(name) ? [value.replace(/^(["'])(.*)\1$/, '$2')] : []), ...(inUrl ? [inUrl] : [])];
}
