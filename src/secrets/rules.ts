/** The one table of what a key says about its value. The JSON, YAML and line maskers only walk their own syntax. */
import { describesSecret, isHarmless, isSecretPair, remembered } from './names.ts';

/**
 * What stands under a key.
 * - `variables`: each value is blanked, and each name stays.
 * - `secrets`: every value at any depth is blanked.
 * - `vault`: the fields of a map are, unless they only describe a secret. A list of words names secrets, and stays.
 */
export type Holding = 'variables' | 'secrets' | 'vault';

const HOLDINGS: readonly (readonly [Holding, RegExp])[] = [
  // Env, env, EnvVars, extraEnv, set_env, x-common-env, environment
  ['variables', /(?:^|[_-])env(?:s|ironment|[_-]?var(?:iable)?s?)?$/i],
  ['variables', /[a-z]Env(?:s|Vars?|ironment)?$/],
  ['secrets', /^(?:string|binary|secret)_?data$/i],
  ['secrets', /(?:passwords|tokens|(?:api|access|secret|private|encryption|signing)[_-]?keys)$/i],
  ['vault', /^(?:secrets|credentials)$/],
];

export const holdingOf = remembered((key) => HOLDINGS.find(([, keys]) => keys.test(key))?.[0]);

export const isEnvKey = (key: string): boolean => holdingOf(key) === 'variables';

/** In `{name: DB_PASSWORD, value: x}`, the fields that name a value, and those that hold it. */
export const NAME_FIELDS = ['name', 'Name', 'key', 'Key'];
export const isValueField = (key: string): boolean => /^(?:value|default|default_?value)$/i.test(key);

/** Under `variables`, a key that says where a value comes from. */
export const isSourceKey = (key: string): boolean => /^(?:valueFrom|\w+Ref)$/.test(key);

/** Whether the `data` of an object is blanked, given the object's kind and the key that it stands under. */
export const holdsSecretData = (kind: string, parent: string): boolean =>
  /^secrets?$/i.test(kind) || parent === 'secret' || parent === 'secrets';

/** In text that is not parsed, the sign that a `data` may be a Secret's. */
export const SECRET_KIND = /kind\\?["']?:\s{0,9}\\?["']?Secret\b/;

/** Whether one value is blanked whole. `key` is its own, or for an item of a list the list's. */
export function isHiddenValue(key: string, value: string, within?: Holding): boolean {
  // `tokens: {input: 512}` counts them.
  const isCount = /^\d{1,7}$/.test(value) && /input|output|total|prompt/.test(key);
  // No key or token holds a space, so a list of such texts describes them.
  if (within === 'secrets')
    return value !== '' && !isCount && !(/(?:keys|tokens)$/i.test(key) && /^\S+ .*$/.test(value));
  return (within === 'vault' && !describesSecret(key) && !isHarmless(value)) || isSecretPair(key, value);
}

/** Exact names of variables whose values people ask about and that hold no secret. They count as free text. */
const PUBLIC_NAMES = new Set(
  `TZ PUID PGID UID GID UMASK LANG LANGUAGE LC_ALL LOG_LEVEL NODE_ENV RAILS_ENV APP_ENV PORT PATH HOME TERM`.split(' '),
);

export const isPublicName = (name: string): boolean => PUBLIC_NAMES.has(name);

/** Flags that take a password in one program, and something else in others. */
export interface ProgramFlag {
  readonly program: RegExp;
  readonly flag: RegExp;
  /** The part of the argument that stays, such as the user of a login. Without it the argument is no secret. */
  readonly lead?: RegExp;
  /** The password follows the flag without a space. */
  readonly isJoined?: boolean;
}

export const PROGRAM_FLAGS: readonly ProgramFlag[] = [
  { program: /(?:mysql|mariadb)[\w-]{0,10}/, flag: /-p/, isJoined: true },
  { program: /7z[az]?/, flag: /-p/, isJoined: true },
  { program: /(?:redis|valkey|keydb)-cli/, flag: /-a/ },
  { program: /sshpass|mongo[a-z]{0,10}|(?:docker|podman|registry) login|rabbitmqadmin|cqlsh/, flag: /-p/ },
  { program: /sqlcmd|mosquitto_[ps]ub|ipmitool/, flag: /-P/ },
  { program: /ldap(?:search|add|modify|delete|whoami|passwd)/, flag: /-w/ },
  { program: /snmp(?:walk|get|bulkwalk)/, flag: /-[cAX]/ },
  { program: /curl|lftp|etcdctl/, flag: /-u|--user/, lead: /[^\s:,"']{1,100}[:,]/ },
  { program: /smbclient|rpcclient/, flag: /-U/, lead: /[^\s%"']{1,100}%/ },
];

/** The same for any program: Samba's `-u user;password`, and a login that a flag names as one. */
export const LOGIN_FLAGS: readonly Required<Pick<ProgramFlag, 'flag' | 'lead'>>[] = [
  { flag: /-u/, lead: /[\w.@-]{1,64};/ },
  { flag: /--(?:basic-)?auth|--login/, lead: /[\w.@-]{1,64}:(?!\d+\b|\/\/)/ },
];
