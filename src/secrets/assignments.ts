/** Finds the values of secret-named keys and flags in free text. Every step moves forward, so time is linear. */
import { bracketedSecrets } from './brackets.ts';
import { MASK, maskSpans, matchAt, type Policy, type Span } from './mask.ts';
import { isHarmless, isSecretPair, looksRandom, NAME_HINT, type Secrecy, secrecyOf } from './names.ts';
import { holdingOf, SECRET_KIND } from './rules.ts';
import { isOpaque } from './shapes.ts';

interface Name {
  text: string;
  start: number;
  end: number;
  secrecy: Secrecy;
}

const HINTS = new RegExp(`${NAME_HINT.source}|env|(?:string|binary)Data|data\\\\?"`, 'gi');
const NAME_CHARACTER = /[\w.-]/;
const NAME_REST = /[\w.-]*/y;
const SEPARATOR = /(?:\\{0,3}["'])?\]?[ \t]{0,80}(?:=>|:=|=(?!=)|:(?!:)|%3D)[ \t]{0,80}/y;
/** Up to a list or a map that is the name's value. A mask is neither. */
const BRACKET = /\\{0,3}["']?\]?[ \t]{0,80}(?:=>|[=:])[ \t]{0,80}(?=\[(?!REDACTED)|\{(?![{$]))/y;
const DEFINE = /["'], {0,40}(?=["'])/y;
/** The rest of {"name":"DB_PASSWORD","value":…}, which Kubernetes quotes in its errors. */
const PAIRED_VALUE = /\\{0,3}",\s{0,80}\\{0,3}"[vV]alue\\{0,3}": ?/y;
/** Erlang's {name, <<"value">>}. */
const TUPLE = /, {0,40}(?:<<)?(?=")/y;
const SPACES = /[ \t]{1,80}(?:is:? )?/y;
const AUTH_SCHEME = /(?:Bearer|Basic|Token|Digest|Negotiate|ApiKey|Bot) +/iy;
/** Many a service has a scheme of its own. */
const ANY_SCHEME = /[A-Z][\w-]{2,30} +(?=[\w+/=.:-]{0,60}\d)(?=[\w+/=.:-]{12})/y;
const BEARER = /Bearer +/y;
const QUOTE = /\\{0,3}["'`]/y;
/** Ends at a space, or where the next field of compact JSON or of a connection string starts. */
const BARE_VALUE = /\S*?(?=\s|$|\\?["']?,\\?["']|;[A-Za-z][A-Za-z ]{2,30}=)/y;
const QUERY_VALUE = /[^\s&"'<>]*/y;
/** Google issues these in four groups, and people paste them so. */
const APP_PASSWORD = /[a-z]{4}(?: [a-z]{4}){3}(?=[\r\n]|$)/y;
/** A whole line of `env`, or of a file that is read like one. */
const PASSPHRASE = /[^\s[]+(?: [A-Za-z\d!?]+){1,24}(?=[\r\n]|$)/y;
const LINE_START = /(?<=^|\n)/y;
const LAST_QUOTED = /(["'])[^"'\n]{1,300}\1;?(?=\r?\n|$)/y;
const LINE = /[^\r\n]*/y;
/** Up to a comment or the next assignment. */
const MORE_WORDS = /(?: [^\s#;=]+(?![^\s#;]| =)){0,20}/y;
const REFERENCE =
  /\$?\$(?:\{\w{1,100}(?::?\?[^}\n]{0,200})?\}(?!\w)|\([^()\n]{1,200}\))|\$?\{\{[^{}\n]{0,200}\}\}|<[a-z]+ /y;
const DEFAULT_OPENING = /\$?\$\{\w{1,100}:?[-=+]/y;
const DEFAULT = /[^}\n]*/y;
/** The options of a mount, which follow its password after a comma. */
const NEXT_OPTION =
  /,(?:(?:ro|rw|soft|hard|no[a-z]{3,12}|_netdev)(?:,|$)|(?:[ug]id|vers|user(?:name)?|addr|domain|sec|iocharset|(?:file|dir)_mode|port|ssl|abortConnect|defaultDatabase)=)/;
/** `passwd:/passwd` mounts a volume. */
const MOUNT_TARGET = /\/[a-z\d_./-]*(?::[a-zZ,]{1,12})?(?![^\s"',\]])/y;
/** A name that starts a line of a configuration file, or follows a directive that sets a header or a variable. */
const DIRECTIVE_START =
  /(?<=(?:^|\n)[ \t]{0,40}(?:(?:\w{0,20}(?:_header|_param|header_up)|(?:Request)?Header set|SetEnv|set|option|ENV) {1,20}["'$]?)?)/y;
const DIRECTIVE_VALUE = /[^\s;]+(?=;|[ \t]{0,80}(?:$|[\r\n]| #))/y;
/** Code that fetches the value. */
const CALL = /[$a-zA-Z_][\w.]{2,40}[([]["'][A-Z][A-Z\d_]+["'][)\]]|!(?:secret|env_var) /y;
/** The same up to its default, which is the secret. */
const CALL_WITH_DEFAULT = /[$a-zA-Z_][\w.]{2,40}[([]["'][A-Z][A-Z\d_]+["'](?:, ?|[)\]] ?(?:\?[?:]|\|\||or) ?)/y;
const TRIPLE_QUOTE = /"{3}|'{3}/y;
const LONGEST_QUOTED = 8000;
const NEXT_FIELD = /["'\\]|[ \t]{0,80}(?:$|[\r\n,;})\]])/y;
const NEXT_KEY = / +\w{1,40}[:=]/y;
const PROSE =
  /^(?:not|unexpected|unauthorized|forbidden|unknown|malformed|timeout|denied|failed|error|eof|incorrect|wrong|ok|valid|revoked|cannot|unable|too|must|is|the|an?|oauth2:)$/i;
/** What shells and validators say after the name of a variable that is missing. */
const MISSING = /unbound variable|parameter (?:null or )?not set|field required|variable is not set/iy;

export function maskAssignments(text: string, policy: Policy): string {
  const spans: Span[] = [];
  let floor = 0;
  let bracketsEnd = 0;
  const hasSecret = SECRET_KIND.test(text);
  HINTS.lastIndex = 0;
  for (let hint = HINTS.exec(text); hint; hint = HINTS.exec(text)) {
    const name = nameAround(text, hint.index, floor);
    HINTS.lastIndex = name.end;
    const holdsSecrets = name.secrecy || holdingOf(name.text) || (hasSecret && name.text === 'data');
    const opening = holdsSecrets ? matchAt(BRACKET, text, name.end) : undefined;
    if (opening !== undefined && name.start >= bracketsEnd)
      bracketsEnd = bracketedSecrets(text, name.end + opening.length, name.text, policy, spans);
    const span = name.secrecy && candidateOf(text, name);
    if (!span) continue;
    const isSecret = isSecretPair(name.text, text.slice(...span));
    if (isSecret || name.secrecy !== 'weak') HINTS.lastIndex = Math.max(name.end, span[1]);
    if (!isSecret) continue;
    spans.push(span);
    floor = span[1];
  }
  return maskSpans(text, spans);
}

function nameAround(text: string, at: number, floor: number): Name {
  let start = at;
  while (start > floor && NAME_CHARACTER.test(text.charAt(start - 1))) start--;
  const end = at + (matchAt(NAME_REST, text, at)?.length ?? 0);
  const name = text.slice(start, end);
  return { text: name, start, end, secrecy: secrecyOf(name) };
}

function candidateOf(text: string, name: Name): Span | undefined {
  const before = text.slice(Math.max(0, name.start - 2), name.start);
  if (before === '${') return defaultAt(text, name.start - 2);
  const separator = matchAt(SEPARATOR, text, name.end);
  if (separator !== undefined) return assignedValue(text, name, separator);
  const comma = matchAt(DEFINE, text, name.end);
  const defined =
    comma !== undefined &&
    /(?:define|env|get|set|put)\w{0,10}\( ?["']$/i.test(text.slice(Math.max(0, name.start - 20), name.start));
  const paired = matchAt(PAIRED_VALUE, text, name.end);
  if (paired !== undefined) return delimitedAt(text, name.end + paired.length);
  if (comma !== undefined && defined) return delimitedAt(text, name.end + comma.length);
  if (comma !== undefined) return name.text.startsWith('--') ? argumentAt(text, name.end + comma.length) : undefined;
  const inTuple = text[name.start - 1] === '{' ? matchAt(TUPLE, text, name.end) : undefined;
  if (inTuple !== undefined) return delimitedAt(text, name.end + inTuple.length);
  const spaces = matchAt(SPACES, text, name.end);
  if (spaces === undefined) return undefined;
  return directiveValue(text, name, name.end + spaces.length) ?? spacedValue(text, name, name.end + spaces.length);
}

/** After `name=` or `name:`. */
function assignedValue(text: string, name: Name, separator: string): Span | undefined {
  const colon = separator.trimEnd().endsWith(':');
  const before = text.charAt(name.start - 1);
  // A path, an image or an ARN: /etc/passwd: denied, acme/token:1.2.
  if (colon && (before === '/' || (before === ':' && separator === ':'))) return undefined;
  if (separator === ':' && matchAt(MOUNT_TARGET, text, name.end + 1)) return undefined;
  // `password= user=bob` sets none.
  if (separator === '= ' && matchAt(NEXT_KEY, text, name.end + 1)) return undefined;
  const opening = name.end + separator.length;
  const schemes = /authorization$/i.test(name.text) ? [AUTH_SCHEME, ANY_SCHEME] : [BEARER];
  const scheme = schemes.map((each) => matchAt(each, text, opening)).find(Boolean) ?? '';
  const at = opening + scheme.length;
  const delimited = delimitedAt(text, at);
  if (delimited)
    return colon && /^secret$/i.test(name.text) && text.startsWith(' not found', delimited[1] + 1)
      ? undefined
      : delimited;
  if (/^(?:[{[(][\s"'{[\]})]|[{[(]$|[|>][-+]?(?:\s|$))/.test(text.slice(at, at + 3))) return undefined;
  if ((before === '?' || before === '&') && !colon) return spanOf(QUERY_VALUE, text, at);
  if (separator.length === 1 && (before === '"' || before === "'"))
    return withoutOptions(text, quotedRest(text, at, before));
  if (
    separator === '=' &&
    /^[A-Z_]+_PASS(?:WORD|PHRASE)$/.test(name.text) &&
    matchAt(LINE_START, text, name.start) === ''
  ) {
    if (matchAt(PASSPHRASE, text, at)) return spanOf(PASSPHRASE, text, at);
  }
  if (matchAt(APP_PASSWORD, text, at)) return spanOf(APP_PASSWORD, text, at);
  if (/^[[{]/.test(text.charAt(at)) && holdingOf(name.text)) return undefined;
  const lookup = matchAt(CALL_WITH_DEFAULT, text, at);
  if (lookup) return delimitedAt(text, at + lookup.length);
  if (matchAt(CALL, text, at)) return undefined;
  const word = withoutOptions(text, wordAt(text, at));
  if (scheme !== '' || (!colon && !/\s/.test(separator))) return word;
  if (/cookie$/i.test(name.text) && text.slice(...word).includes('=')) return spanOf(LINE, text, at);
  // Kubernetes joins an error to a quoted name with a spaced colon: volume "db-secret" : secret "db" not found.
  if (separator === '" : ' && !looksRandom(text.slice(...word))) return undefined;
  if (separator === ':' || /["']/.test(separator)) return word;
  if (matchAt(MISSING, text, at)) return undefined;
  // A line of a configuration file, whose value may hold spaces.
  const startsLine =
    name.secrecy === 'password' && /(?:^|\n)[ \t]*$/.test(text.slice(Math.max(0, name.start - 40), name.start));
  const first = text.slice(...word);
  const mayHoldSpaces = startsLine && !PROSE.test(first) && !isHarmless(first);
  if (!colon) return mayHoldSpaces ? [at, spanOf(MORE_WORDS, text, word[1])[1]] : word;
  if (mayHoldSpaces && !readsAsValue(text, name, word)) return spanOf(LINE, text, at);
  return readsAsValue(text, name, word) ? word : undefined;
}

/** Tells `password: hunter2` from `invalid token: signature is invalid`. */
function readsAsValue(text: string, name: Name, span: Span): boolean {
  const word = text.slice(...span).replaceAll(MASK, '');
  if (name.text === 'PASS' || PROSE.test(word) || (word.endsWith(':') && !looksRandom(word))) return false;
  // `Missing secret: JWT_SECRET` names a variable.
  if (/^[A-Z]+(?:_[A-Z]+)*_(?:SECRET|KEY|TOKEN|PASSWORD)$/.test(word)) return false;
  if (looksRandom(word) || /^[A-Z0-9]+_[A-Z0-9_]+$/.test(name.text)) return true;
  if (matchAt(NEXT_FIELD, text, span[1]) !== undefined) return true;
  return name.secrecy === 'password' && matchAt(NEXT_KEY, text, span[1]) !== undefined;
}

/** The end of a value that stands among the options of a mount or a connection. */
export function withoutOptions(text: string, [start, end]: Span): Span {
  const next = text.slice(start, end).search(NEXT_OPTION);
  return [start, next < 0 ? end : start + next];
}

/** `api_token abc`, with no equals sign, as nginx, Caddy, Mosquitto and many others take it. */
function directiveValue(text: string, name: Name, at: number): Span | undefined {
  if (/^-|\.$/.test(name.text) || matchAt(DIRECTIVE_START, text, name.start) === undefined) return undefined;
  const quote = matchAt(QUOTE, text, at) ?? '';
  const start = at + quote.length + (matchAt(AUTH_SCHEME, text, at + quote.length)?.length ?? 0);
  const span = quote ? quotedRest(text, start, quote) : spanOf(DIRECTIVE_VALUE, text, start);
  const value = text.slice(...span);
  if (!/\w/.test(value) || /^\$[a-z{]|^[[(<{]/.test(value) || PROSE.test(value)) return undefined;
  if (quote && matchAt(/[ \t]{0,80}(?:$|[\r\n;#])/y, text, span[1] + quote.length) === undefined) return undefined;
  // After a plain word it may be a sentence, such as "Token refreshed", and after any name a row of a table.
  const isDirective = /[a-z][_A-Z-]/.test(name.text) || /^\s/.test(text.charAt(name.start - 1).replace('\n', ''));
  const isSetting =
    name.text === 'password' && !/(?:ed|ing|ion|s|mismatch|reset|change|prompt|policy|[.:!?])$/.test(value);
  return isOpaque(value) || isSetting || (isDirective && (name.secrecy === 'password' || name.text.includes('_')))
    ? span
    : undefined;
}

/** After a name and a space: a flag's argument, a line of redis.conf, SQL's PASSWORD '…', or a sentence. */
function spacedValue(text: string, name: Name, at: number): Span | undefined {
  if (/^(?:--?[a-z]|r[ow]community6?$|requirepass$|masterauth$|rootpw$)/i.test(name.text)) {
    const span = argumentAt(text, at);
    return span && !/^(?:or|and|is|to|for|flag|option|must|via)$/.test(text.slice(...span)) ? span : undefined;
  }
  // After `secret` or `key`, quotes hold a name as often as not.
  const isQuoted = matchAt(QUOTE, text, at) !== undefined && /(?:psk|[a-z][_-]?(?:key|token))$/i.test(name.text);
  if (
    (name.secrecy !== 'password' && !(isQuoted && matchAt(LAST_QUOTED, text, at))) ||
    name.text.endsWith('.') ||
    text[name.start - 1] === '/'
  )
    return undefined;
  const delimited = delimitedAt(text, at);
  if (delimited) return /^\s/.test(text.charAt(delimited[0])) ? undefined : delimited;
  const word = wordAt(text, at);
  const value = text.slice(...word).replaceAll(MASK, '');
  // A keyword of a configuration line, such as HAProxy's insecure-password.
  const isKeyword =
    /^[a-z]+[_-]password$/.test(name.text) &&
    text[name.start - 1] === ' ' &&
    matchAt(LINE, text, word[1]) === '' &&
    !PROSE.test(value);
  return (isKeyword || looksRandom(value)) && !/^[([<]|^[a-z_]+=|^\w+=[^=]|:$/.test(value) ? word : undefined;
}

function argumentAt(text: string, at: number): Span | undefined {
  if (/^["']?-|^[|&;<>\\]/.test(text.slice(at, at + 2)) && matchAt(QUOTE, text, at)?.[0] !== '\\') return undefined;
  return delimitedAt(text, at) ?? wordAt(text, at);
}

/** A value whose end is marked: quoted, a reference (nothing to mask), or a reference's default. */
function delimitedAt(text: string, at: number): Span | undefined {
  const triple = matchAt(TRIPLE_QUOTE, text, at);
  const length = triple ? text.slice(at + 3, at + LONGEST_QUOTED).indexOf(triple) : -1;
  if (length >= 0) return [at + 3, at + 3 + length];
  const quote = matchAt(QUOTE, text, at);
  if (quote === undefined) return matchAt(REFERENCE, text, at) === undefined ? defaultAt(text, at) : [at, at];
  const start = at + quote.length;
  return quotedRest(text, start + (matchAt(BEARER, text, start)?.length ?? 0), quote);
}

function quotedRest(text: string, start: number, quote: string): Span {
  const fallback = defaultAt(text, start);
  if (fallback) return fallback;
  let end = start;
  while (end < text.length && text[end] !== '\n' && text[end] !== '\r') {
    if (quote === "'" && text.startsWith("''", end) && end > start) end += 2;
    else if (text.startsWith(quote, end)) break;
    else end += text[end] === '\\' && !/[\r\n]/.test(text.charAt(end + 1)) ? 2 : 1;
  }
  return [start, Math.min(end, text.length)];
}

function defaultAt(text: string, at: number): Span | undefined {
  const opening = matchAt(DEFAULT_OPENING, text, at);
  return opening === undefined ? undefined : spanOf(DEFAULT, text, at + opening.length);
}

/** Up to the next space, less the punctuation that closes what surrounds it. */
function wordAt(text: string, at: number): Span {
  const mask = /^\[REDACTED\uE000?\](?![\w[])/.exec(text.slice(at, at + 12));
  if (mask) return [at, at + mask[0].length];
  const word = matchAt(BARE_VALUE, text, at) ?? '';
  let end = word.length;
  while (end > 0 && `,;)]}"'\`\\`.includes(word.charAt(end - 1)) && !word.endsWith(MASK, end)) end--;
  return [at, at + end];
}

function spanOf(pattern: RegExp, text: string, at: number): Span {
  return [at, at + (matchAt(pattern, text, at)?.length ?? 0)];
}
