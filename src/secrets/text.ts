import { maskAssignments } from './assignments.ts';
import { removeValues } from './known-values.ts';
import { MASK, type Policy } from './mask.ts';
import { isHarmless, isLongAndRandom, isSecretName, NAME_HINT } from './names.ts';
import { maskPrivateKeys } from './private-keys.ts';

export { isSecretName } from './names.ts';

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
    /\$\$?(?:apr1|2[abxy]|argon2i?d?|[156])\$[\w./$=,+]{20,}/,
    // A bcrypt hash in base64, as Caddy takes it.
    /\bJDJ[hi5]JD[A-Za-z0-9+/]{70,}=*/,
    // A PEM private key, encoded once more.
    /LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF|PUEVOU1NI)[A-Za-z0-9+/=]*/,
  ],
  'g',
);

/** A secret after a lead-in that stays. Each has two groups: the lead-in, and the secret. */
const LED_SECRETS = [
  /(\bBearer +)((?=[\w.~+/-]{0,40}[\dA-Z])[\w.~+/-]{12,}=*)/g,
  /(hooks\.slack\.com\/services\/|discord(?:app)?\.com\/api\/webhooks\/|api\.telegram\.org\/bot)([\w/:-]{16,})/g,
  /([?&](?:key|sig)=)([\w%+/=-]{16,})/g,
  /(\bIDENTIFIED (?:WITH \w{1,40} )?BY ')([^'\n]{1,256})/gi,
  /(\b(?:mysql|mariadb)[\w-]{0,10} (?:[^\s|;&]{1,100} ){0,10}?-p["']?)([^\s"']+)/g,
  /(\b(?:redis|valkey)-cli (?:[^\s|;&]{1,100} ){0,10}?-a ["']?)([^\s"']+)/g,
  /(\b(?:sshpass|mongo[a-z]{0,10}|docker login) (?:[^\s|;&]{1,100} ){0,10}?-p ["']?)([^\s"']+)/g,
  /(\b(?:sqlcmd|mosquitto_[ps]ub) (?:[^\s|;&]{1,100} ){0,14}?-P ["']?)([^\s"']+)/g,
  // Keys and first passwords that programs announce in words.
  /(\b(?:api|secret|access|master|encryption|unseal|recovery) key(?: \d{1,2}| is)?: {1,20}["']?)((?=[a-z_-]{0,60}\d)[\w+/=-]{16,})/gi,
  /(\bpassword is provided for this session: )(\S+)/g,
  /(\bcurl (?:[^\s|;&]{1,200} ){0,10}?(?:-u ?|--user[ =])["']?[^\s:"']{1,100}:)([^\s"']+)/g,
  /((?<![\w.-])[\w.-]{1,64}:)([^\s@:]{1,128})(?=@(?:tcp|unix)\()/g,
];
const LED_HINT =
  /Bearer |[?&](?:key|sig)=|hooks[./]|telegram|IDENTIFIED |identified |mysql|mariadb|-cli |sshpass|mongo|docker login|sqlcmd |mosquitto_| [Kk][Ee][Yy][ :]|this session: |curl |@tcp\(|@unix\(/;

/** `password: |` and the lines below it, as when a configuration file is printed. */
const YAML_BLOCK = /^(( {0,40})([\w.-]{0,60}(?:password|secret|token|key)): [|>][-+]?)((?:\r?\n\2 .*){1,200})/gim;

// A user may be a mail address, and a password may hold "@" and "/". Neither is in host:80/@name or image@sha256.
const URL_USER = /[^\s:/"'<>[?#,]{0,256}/;
const URL_PASSWORD = /(?!\d{1,5}[/?#,])(?:(?!:\/\/)[^\s"@]){1,4096}/;
const PAST_AN_AT = /@(?:[^\s"'@/,?]{0,256}|[^\s"'@/,?.:]{0,64}\/[^\s"'@,?]{0,64})/;
const URL_USERINFO = new RegExp(
  `(://)(${URL_USER.source})(?::(${URL_PASSWORD.source}(?:${PAST_AN_AT.source}){0,8}))?@(?!sha256:)(?=[\\w[$({/])`,
  'g',
);

/** Every token form above holds one of these, and is at least this long. */
const TOKEN_HINT = /eyJ|[_$]|SWM|webhooks|gl[a-z]{2,3}-|xox|hv[sb]\.|pypi-|sk-|tskey|A[KS]IA|AIza|SG\.|AGE-|LS0t|JDJ/;
const SHORTEST_TOKEN = 20;
/** Every other rule needs one of these between a name and its value. */
const SEPARATOR = /[\s:=>%,]|\.com\/|\.org\//;
const WORDS = new RegExp(`${NAME_HINT.source}|${LED_HINT.source}`, 'i');

/** Removes secrets from free text. The number of lines stays, and masking twice changes nothing more. */
export function maskText(text: string, policy: Policy): string {
  let masked = removeValues(text, policy.credentials);
  if (!policy.expose) masked = removeValues(masked, policy.concealed);
  // Most strings of a reply are ids, names and times, and pass these cheap tests untouched.
  const tokens = masked.length >= SHORTEST_TOKEN && TOKEN_HINT.test(masked);
  if (tokens) masked = masked.replace(PORTAINER_TOKEN, MASK).replace(PORTAINER_WEBHOOK, `$1${MASK}`);
  if (policy.expose) return masked.includes('.git') ? masked.replace(/\S+/g, maskGitUrl) : masked;
  masked = maskUrls(maskPrivateKeys(masked));
  if (tokens) masked = masked.replace(TOKEN, MASK);
  if (!SEPARATOR.test(masked) || !WORDS.test(masked)) return masked;
  if (LED_HINT.test(masked)) for (const pattern of LED_SECRETS) masked = masked.replace(pattern, maskAfterLead);
  return maskAssignments(masked.replace(YAML_BLOCK, maskBlock));
}

function maskBlock(match: string, head: string, _indent: string, name: string, block: string): string {
  const maskLine = (line: string): string => (line.startsWith('-----') || isHarmless(line) ? line : MASK);
  return isSecretName(name) ? head + block.replace(/\S.*/g, maskLine) : match;
}

function maskAfterLead(match: string, lead: string, secret: string): string {
  return isHarmless(secret) || secret.startsWith('$(') ? match : lead + MASK;
}

/** Portainer quotes a repository's address, credentials and all, in its deploy errors. */
function maskGitUrl(word: string): string {
  return /\.git\b/.test(word) ? maskUrls(word) : word;
}

/** Masks the password in each URL, and a token that stands in place of the user. */
export function maskUrls(text: string): string {
  if (!text.includes('@')) return text;
  return text.replace(URL_USERINFO, (match: string, lead: string, user: string, password: string | undefined) => {
    const random = isLongAndRandom(user) && !user.includes('@') && !isHarmless(user);
    if (password === 'x-oauth-basic' || (random && (password === undefined || user.length >= 32)))
      return `${lead}${MASK}@`;
    const isReference = password === undefined || (/^[$[{*]/.test(password) && isHarmless(password));
    return isReference ? match : `${lead}${user}:${MASK}@`;
  });
}

export function urlPasswords(text: string): string[] {
  return text.includes('@') ? [...text.matchAll(URL_USERINFO)].flatMap((match) => match[3] ?? []) : [];
}
