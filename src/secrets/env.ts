import { MASK, type Policy, VALUE_MASK } from './mask.ts';
import { isHarmless, isSecretName, isSecretPair, remembered } from './names.ts';
import { maskText, urlPasswords } from './text.ts';

/** Exact names whose values people ask about and that hold no secret. They count as free text. */
const PUBLIC_NAMES = new Set(
  `TZ PUID PGID UID GID UMASK LANG LANGUAGE LC_ALL LOG_LEVEL NODE_ENV RAILS_ENV APP_ENV PORT PATH HOME TERM`.split(' '),
);
const SHORTEST_SECRET = 8;
const IDENTITY_NAME = /(?:^|_)(?:USER|USERNAME|DB|DATABASE|DB_NAME|HOST|HOSTNAME)$/i;

export function isPublicName(name: string): boolean {
  return PUBLIC_NAMES.has(name);
}

/** `KEY=VAL` as a pair. A bare name has an empty value. */
export function splitEnv(entry: string): [string, string] {
  const at = entry.indexOf('=');
  return at < 0 ? [entry, ''] : [entry.slice(0, at), entry.slice(at + 1)];
}

export function maskEnvValue(name: string, value: string, policy: Policy): string {
  if (policy.expose || isPublicName(name)) return maskText(value, policy);
  return value === '' || /^\$(?:\{\w+\}|\(\w+\))$/.test(value) ? value : VALUE_MASK;
}

/**
 * The values in `env` to remove from the target's logs and output. One that is also part of a public word (the
 * target's name, image or user) is left out: hiding every "postgres" would ruin the log, and give the password away.
 */
export function ownSecrets(env: Iterable<readonly [string, string]>, publicWords: readonly string[]): string[] {
  const candidates = new Set<string>();
  // Many a first password is this word, which every failed login also prints.
  const known = ['password', ...publicWords];
  for (const [name, value] of env) {
    if (value.length < SHORTEST_SECRET) continue;
    if (isSecretPair(name, value)) candidates.add(value);
    else if (IDENTITY_NAME.test(name) && !value.includes('@')) known.push(value);
    for (const password of urlPasswords(value)) candidates.add(password).add(decoded(password));
  }
  if (candidates.size === 0) return [];
  const publicText = known.join('\n').toLowerCase();
  return [...candidates].filter(
    (value) => value.length >= SHORTEST_SECRET && !isHarmless(value) && !publicText.includes(value.toLowerCase()),
  );
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Keys that hold variables: Env, env, EnvVars, extraEnv, set_env, x-common-env, environment. */
export const isEnvKey = remembered(
  (key) =>
    /(?:^|[_-])env(?:s|ironment|[_-]?var(?:iable)?s?)?$/i.test(key) || /[a-z]Env(?:s|Vars?|ironment)?$/.test(key),
);

/** A step of an image's history, which repeats its variables and the build arguments that were in force. */
export function maskBuildStep(step: string, policy: Policy): string {
  const variables = /^(?:.{0,40}#\(nop\) +)?(?:ENV|ARG) .*|^(?:RUN )?\|\d+ .*?(?= \/bin\/|$)/s.exec(step)?.[0] ?? '';
  const masked = variables.split(/(?= [\w.-]+=)/).map((entry) => {
    const [lead, value] = splitEnv(entry);
    return value === '' ? entry : `${lead}=${maskEnvValue(lead.slice(lead.lastIndexOf(' ') + 1), value, policy)}`;
  });
  return maskText(masked.join('') + step.slice(variables.length), policy);
}

const SHORT_FLAGS: readonly (readonly [program: RegExp, flag: string])[] = [
  [/(?:redis|valkey)-cli$/, '-a'],
  [/(?:sshpass|mongo[a-z]{0,10}|^login)$/, '-p'],
  [/(?:sqlcmd|mosquitto_[ps]ub)$/, '-P'],
];

/** Masks each argument of a command line, knowing the ones before it. */
export function maskArguments(argv: readonly string[], policy: Policy): string[] {
  if (policy.expose) return argv.map((argument) => maskText(argument, policy));
  const mysql = argv.some((argument) => argument.length < 100 && /(?:mysql|mariadb)[\w-]*$/.test(argument));
  const shortFlags = SHORT_FLAGS.filter(([program]) => argv.some((word) => program.test(word))).map(([, flag]) => flag);
  return argv.map((argument, index) => {
    const flag = argv[index - 1] ?? '';
    if (/^--?[\w.-]+$/.test(flag) && !argument.startsWith('--') && !/^-[a-z]$/i.test(argument)) {
      if (isSecretPair(flag, argument) || (shortFlags.includes(flag) && !isHarmless(argument))) return MASK;
      const takesLogin = flag === '--auth' || ((flag === '-u' || flag === '--user') && argv.some(isCurl));
      if (takesLogin && /^[^:]+:(?!\d+$)./.test(argument)) {
        return `${argument.slice(0, argument.indexOf(':'))}:${MASK}`;
      }
    }
    if (mysql && /^-p./.test(argument) && !isHarmless(argument.slice(2))) return `-p${MASK}`;
    return maskEntry(argument, policy);
  });
}

function isCurl(word: string): boolean {
  return word.endsWith('curl');
}

/** One `name=value` that stands alone, such as an argument or a label: its value runs to the end, spaces and all. */
export function maskEntry(entry: string, policy: Policy): string {
  const name = policy.expose ? undefined : /^[\w.-]+(?==)/.exec(entry)?.[0];
  if (name === undefined || !isSecretName(name)) return maskText(entry, policy);
  const value = entry.slice(name.length + 1);
  return isHarmless(value) || /^["'$]|\n/.test(value) ? maskText(entry, policy) : `${name}=${MASK}`;
}

/** The flags of a command that have a secret's name, with their values, for `ownSecrets`. */
export function secretFlags(argv: readonly string[]): [string, string][] {
  return argv.flatMap((argument, index): [string, string][] => {
    const [, flag, value = argv[index + 1]] = /^(--?[\w.-]+)(?:=(.*))?$/s.exec(argument) ?? [];
    return flag && value && !value.startsWith('--') && isSecretPair(flag, value) ? [[flag, value]] : [];
  });
}
