// The addresses that variables hold, and those that a log line complains of.
import type { Variables } from './variables.ts';

export interface Address {
  readonly host: string;
  readonly port?: number;
}

/** An address in variables, with the login that goes with it. Only the variables' names may be shown. */
export interface ConfiguredAddress extends Address {
  readonly variable: string;
  readonly portVariable?: string;
  readonly user?: string;
  readonly password?: string;
  readonly passwordVariable?: string;
}

const ADDRESS_NAME = /HOST|ADDR|SERVER|UR[LI]|ENDPOINT|DSN|BROKER|UPSTREAM|BACKEND/i;
const ADDRESS_ENDING = /(HOST(NAME)?|SERVER|ADDR(ESS)?|UR[LI]|ENDPOINT|DSN)S?$/;
const LONGEST_VALUE = 2000;
const URL_FORM = /\b([a-z][\w+]{0,30}):\/\/(?:([^:@/\s]*)(?::([^/\s]*))?@)?([\w.-]+)(?::(\d+))?/gi;
const WEB_PORTS: Readonly<Record<string, number>> = { http: 80, https: 443 };

export const isIp = (host: string): boolean => /^\d+(\.\d+){3}$/.test(host);
export const isLoopback = (host: string): boolean => /^(localhost|127\.[\d.]+|::1)$/i.test(host);
export const addressText = ({ host, port }: Address): string => (port ? `${host}:${port}` : host);

const portOf = (text: string | undefined): number | undefined => Number(text) || undefined;
const plainName = (name: string): string => name.toUpperCase().replace(/[^A-Z\d]/g, '');

/** As in DB_HOST=db beside DB_PORT and DB_PASSWORD, in postgres://user:password@db:5432, or in "host=db port=5432". */
export function addressesIn(variables: Variables): ConfiguredAddress[] {
  const byName = new Map(variables.map((pair) => [plainName(pair[0]), pair]));
  return variables.flatMap(([variable, value]) => {
    const prefix = plainName(variable).replace(ADDRESS_ENDING, '');
    const beside = (...endings: string[]): readonly [string?, string?] =>
      (prefix && endings.map((ending) => byName.get(prefix + ending)).find(Boolean)) || [];
    return writtenIn(variable, value.slice(0, LONGEST_VALUE)).map((own) => {
      const [portVariable, port] = own.port ? [variable, String(own.port)] : beside('PORT');
      const [passwordVariable, password] =
        own.password === undefined ? beside('PASSWORD', 'PASS', 'PASSWD', 'PWD') : [variable, own.password];
      const user = own.user || beside('USER', 'USERNAME')[1];
      return { variable, host: own.host, port: portOf(port), portVariable, user, password, passwordVariable };
    });
  });
}

function writtenIn(name: string, value: string): Omit<ConfiguredAddress, 'variable'>[] {
  if (value.includes('://'))
    return Array.from(value.matchAll(URL_FORM), ([, scheme = '', user, password, host = '', port]) => ({
      host,
      port: portOf(port) ?? WEB_PORTS[scheme.toLowerCase()],
      user,
      password: password?.replace(/%([\da-f]{2})/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16))),
    }));
  if (!ADDRESS_NAME.test(name) && !/\w:\d+$|(host|server)=/i.test(value)) return [];
  const field = (keys: string): string | undefined =>
    new RegExp(`(?:^|[;\\s])(?:${keys})=([^;\\s]+)`, 'i').exec(value)?.[1];
  const hosts = field('host|server') ?? value.replace(/^.*@(tcp\()?/, '');
  const login = { user: field('user|username|uid'), password: field('password|pwd') };
  return hosts.split(',').flatMap((each) => {
    const [, host, port = field('port')] = /^\s*([\w.-]+)(?::(\d+))?(?:[/;)\s]|$)/.exec(each) ?? [];
    return host ? { host, port: portOf(port), ...login } : [];
  });
}

const HOST = String.raw`(\d+(?:\.\d+){3}|[a-z][\w-]{0,62}(?:\.[\w-]{1,63}){0,8})`;

/** The first that fits wins: a line may also name its client, or the name server. */
const LOGGED = [
  String.raw`upstream:? "(?:\w+://)?${HOST}(?::(\d+))?`,
  String.raw`(?:lookup|ENOTFOUND|EAI_AGAIN|bad address|host name|resolve host:|resolve|server host|UnknownHostException:|getaddrinfo for) ["']?${HOST}(?::(\d+))?(?=["':,]|\s*$| on | failed| \(| at )`,
  String.raw`\b${HOST} could not be resolved`,
  String.raw`(?:server at|server on|connect to|host=) ?["']?${HOST}["']?(?: \([^)]{1,50}\))?,? port[ =](\d+)`,
  String.raw`\bhost: ${HOST},? port: (\d+)`,
  String.raw`(?:server on|remote host) [("']${HOST}(?::(\d+))?`,
  String.raw`" 50[234] .{0,300}"\w+://${HOST}:(\d+)"`,
  String.raw`(?:tcp|ECONNREFUSED|ETIMEDOUT|EHOSTUNREACH|to|at|reach|upstream|for) ["'\x60]?(?:\w+://(?:[^@\s]{0,200}@)?)?${HOST}(?<!\.(?:go|js|ts|py|rb|rs|php|java|cc?)):(\d{2,5})\b`,
].map((pattern) => new RegExp(pattern, 'i'));

/** The address that a line about a failed connection names. */
export function loggedAddress(line: string): Address | undefined {
  const [, host, port] = LOGGED.map((pattern) => pattern.exec(line)).find(Boolean) ?? [];
  return host && !/^(host|name|address)$/i.test(host) ? { host, port: portOf(port) } : undefined;
}
