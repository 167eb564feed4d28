/** Secrets that are known by their own form, or by the words that lead up to them. */
import { MASK } from './mask.ts';
import { isHarmless } from './names.ts';
import { LOGIN_FLAGS, PROGRAM_FLAGS } from './rules.ts';

// Each pattern starts at a fixed prefix and either is bounded or cannot start again inside its own match.
const anyOf = (patterns: RegExp[], flags: string): RegExp => new RegExp(patterns.map((p) => p.source).join('|'), flags);

/** Credentials for Portainer or the cluster itself, which no setting discloses. */
const PORTAINER_TOKEN = /\b(?:ptr_[A-Za-z0-9+/=_-]{20,}|SWM(?:TKN|KEY)-1-[A-Za-z0-9+/-]{20,})/g;
const PORTAINER_WEBHOOK = /(\/webhooks\/)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/gi;

const TOKEN = anyOf(
  [
    /(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/,
    /\b(?:gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|glsa_|dckr_pat_|xox[abeprs]-|hv[sb]\.|dop_v1_|pypi-AgE|tskey-)[\w-]{16,}/,
    /\b(?:(?:sk|rk)_(?:live|test)_|whsec_|npm_|hf_)[A-Za-z0-9]{20,}/,
    /\bsk-(?:(?:ant|proj)-[\w-]{20,}|[A-Za-z0-9]{32,})/,
    /\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|SG\.[\w-]{22}\.[\w-]{43}|AGE-SECRET-KEY-1\w{20,})/,
    // Password hashes, as in a proxy's basic-auth label. Compose doubles each dollar.
    /\$\$?(?:apr1|2[abxy]|argon2i?d?|[1567]|g?y|scrypt|pbkdf2[\w-]{0,8}|BALLOON-SHA256)\$[\w./$=,+-]{20,}/,
    /(?:\{(?:S?SHA(?:256|512)?|S?MD5|CRYPT|PBKDF2[\w-]{0,8})\}|\b(?:pbkdf2[_:]sha\d{1,3}[$:]|SCRAM-SHA-256\$))[\w./$=+:-]{8,}/,
    /-pbkdf2-[\da-f]{40},[\da-f]{32}/,
    // A Telegram bot's token.
    /\b\d{8,10}:AA[\w-]{30,}/,
    // A bcrypt hash in base64, as Caddy takes it.
    /\bJDJ[hi5]JD[A-Za-z0-9+/]{70,}=*/,
    // A PEM private key, encoded once more.
    /LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF|PUEVOU1NI)[A-Za-z0-9+/=]*/,
  ],
  'g',
);

/** The words of a command are apart by spaces, or as the items of a list in JSON or YAML. */
const GAPS = [/ /, /["'],\s{0,40}["']/, /["']?\r?\n {0,40}- ["']?/].map(({ source }) => source);
const GAP = `(?:${GAPS.join('|')}|, ["']?)`;
const WORDS_BETWEEN = `(?:(?: [^\\s|;&]{1,200}){0,14}?|(?:(?:${GAPS.slice(1).join('|')})[^"'\\r\\n]{0,200}(?![^"'\\r\\n])){1,14}?)`;
const ARGUMENT = /([^\s"']+)/.source;

/** A secret after a lead-in that stays. Each has two groups: the lead-in, and the secret. */
const LED_SECRETS = [
  /(\bBearer +)(?!(?:[a-z]+_){2,9}\w{1,12}\b)((?=[\w.~+/-]{0,40}[\dA-Z])[\w.~+/-]{12,}=*)/g,
  /(hooks\.slack\.com\/services\/|discord(?:app)?\.com\/api\/webhooks\/|api\.telegram\.org\/bot)([\w/:-]{16,})/g,
  /([?&](?:key|sig)=)([\w%+/=-]{16,})/g,
  /(\bIDENTIFIED (?:WITH \w{1,40} )?BY ')([^'\n]{1,256})/gi,
  ...PROGRAM_FLAGS.map(
    ({ program, flag, lead, isJoined }) =>
      new RegExp(
        `(\\b(?:${program.source})${WORDS_BETWEEN}${GAP}(?:${flag.source})${isJoined ? '' : lead ? `(?:${GAP}|=)?` : GAP}["']?${lead?.source ?? ''})${ARGUMENT}`,
        'g',
      ),
  ),
  ...LOGIN_FLAGS.map(
    ({ flag, lead }) => new RegExp(`((?<![\\w-])(?:${flag.source})(?:${GAP}|=)["']?${lead.source})${ARGUMENT}`, 'g'),
  ),
  // Caddy's DNS providers, Redis's access lists, and PostgreSQL's password file.
  /((?:(?<=^[ \t]{0,40})dns|acme_dns|tls\.dns)["']?(?:[ =]|: )["']?[a-z\d]{3,20} +)((?=\S{0,40}[A-Z\d])[\w-]{12,})/gm,
  /(\b(?:user|SETUSER) \S{1,64} (?:\S{1,100} ){0,8}?(?:on|off) (?:\S{1,100} ){0,8}?[>#])([^\s"']+)/g,
  /^((?:\*|[a-z\d][\w.-]{0,100}):(?:\*|\d{4,5}):(?:\*|[A-Za-z][\w-]{0,63}):(?:\*|[A-Za-z][\w.@-]{0,63}):)(\S+)(?=\r?$)/gm,
  // Addresses that are their own credential, and Subsonic's login.
  /(hc-ping\.com\/|\/api\/push\/|webhook\.office\.com\/webhookb2\/)([\w@/-]{8,})/g,
  /([?&]u=[^\s&]{1,100}&[pt]=)([^\s&"']+)/g,
  // Keys and first passwords that programs announce in words.
  /(\b(?:api|secret|access|master|encryption|unseal|recovery) key(?: \d{1,2}| is)?: {1,20}["']?)((?=[a-z_-]{0,60}\d)[\w+/=-]{16,})/gi,
  /(\bpassword is provided for this session: )(\S+)/g,
  /((?<![\w.-])[\w.-]{1,64}:)([^\s@:]{1,128})(?=@(?:tcp|unix)\()/g,
];
/** Every lead-in above holds one of these. */
const LED_HINT = new RegExp(
  [
    /Bearer |[?&](?:key|sig|u)=|hooks[./]|telegram|IDENTIFIED |identified | [Kk][Ee][Yy][ :]|this session: |@tcp\(|@unix\(/,
    /dns["']?[ =:]| [>#]\w|:(?:\*|\d{4,5}):[A-Za-z*]|hc-ping|\/api\/push\/|webhookb2/,
    new RegExp(`[\\s"'[](?:${[...PROGRAM_FLAGS, ...LOGIN_FLAGS].map(({ flag }) => flag.source).join('|')})|^-`),
  ]
    .map(({ source }) => source)
    .join('|'),
);

/** Every token form above holds one of these, and is at least this long. */
const TOKEN_HINT =
  /eyJ|[_$]|SWM|webhooks|gl[a-z]{2,3}-|xox|hv[sb]\.|pypi-|sk-|tskey|A[KS]IA|AIza|SG\.|AGE-|LS0t|JDJ|\{[A-Z]|:AA|pbkdf2/;
const SHORTEST_TOKEN = 13;

const mayHoldToken = (text: string): boolean => text.length >= SHORTEST_TOKEN && TOKEN_HINT.test(text);

export function maskPortainerTokens(text: string): string {
  return mayHoldToken(text) ? text.replace(PORTAINER_TOKEN, MASK).replace(PORTAINER_WEBHOOK, `$1${MASK}`) : text;
}

export function maskTokens(text: string): string {
  return mayHoldToken(text) ? text.replace(TOKEN, MASK) : text;
}

export function maskLedSecrets(text: string): string {
  if (!LED_HINT.test(text)) return text;
  return LED_SECRETS.reduce((masked, pattern) => masked.replace(pattern, maskAfterLead), text);
}

function maskAfterLead(match: string, lead: string, secret: string): string {
  return isHarmless(secret) || secret.startsWith('$(') || /^(?:\d+:\d+|\[REDACTED\]\W*)$/.test(secret)
    ? match
    : lead + MASK;
}
