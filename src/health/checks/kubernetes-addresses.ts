// The hosts and ports that a pod's variables, commands and log lines name.
import type { Container, PodSpec } from '../../model/kubernetes.ts';
import { containersOf } from '../kubernetes.ts';
import { type Address, addressesIn, isLoopback, loggedAddress } from './addresses.ts';
import { remembered } from './finding.ts';

export interface Mention extends Address {
  /** Where it stands, such as "its variable DB_HOST". */
  readonly origin: string;
  /** It is part of a variable's value, which is never shown. */
  readonly isHidden?: boolean;
}

const HOST_ARGUMENT =
  /(?:\b(?:nslookup|getent hosts|nc(?: -[a-z]+(?: ?\d+)?){0,4})|(?:pg_isready|psql|mysql\w*|redis-cli)[^;|&\n]{0,80}? (?:-h|--host))[ =]([a-z][\w.-]{0,252})(?: (?:-p )?(\d{2,5}))?(?=[\s;]|$)/g;
const NAMES_HOST = /(HOST|HOSTNAME|ADDR|ADDRESS|SERVER|UR[LI]|ENDPOINT|DSN|BROKER|UPSTREAM)S?$/i;
const NAMES_ITSELF = /LISTEN|BIND|ALLOWED|VIRTUAL|PUBLIC|EXTERNAL|ADVERTISE|ORIGIN|NO_PROXY|^HOST(NAME)?$/i;
const NO_HOST = /^(true|false|none|null|yes|no|on|off|auto|\d+)$|-$/;

const mentions = (addresses: readonly Address[], more: Omit<Mention, keyof Address>): Mention[] =>
  addresses
    .map(({ host, port }) => ({ host: host.toLowerCase().replace(/\.$/, ''), port, ...more }))
    .filter(({ host }) => !isLoopback(host) && !NO_HOST.test(host));

function inVariables({ env = [] }: Container): Mention[] {
  const variables = env.map(({ name, value = '' }) => [name, value] as const);
  return addressesIn(variables).flatMap((address) => {
    const { variable, host, port } = address;
    const isAddress = NAMES_HOST.test(variable) || port !== undefined || host.includes('.svc');
    return isAddress && !NAMES_ITSELF.test(variable)
      ? mentions([address], { origin: `its variable ${variable}`, isHidden: true })
      : [];
  });
}

function inCommand({ command = [], args = [] }: Container): Mention[] {
  const line = [...command, ...args].join(' ');
  const given = Array.from(line.matchAll(HOST_ARGUMENT), ([, host = '', port]) => ({
    host,
    port: Number(port) || undefined,
  }));
  // A shell would fill in the rest of such a URL.
  const urls = (line.match(/\bhttps?:\/\/\S+/g) ?? []).filter((url) => !/^\w+:\/\/[^/]*[$%{]/.test(url));
  return mentions([...addressesIn(urls.map((url) => ['URL', url])), ...given], { origin: 'its command' });
}

export const addressesInSpec = remembered((spec: PodSpec): Mention[] =>
  containersOf(spec).flatMap((container) => [...inCommand(container), ...inVariables(container)]),
);

/** The addresses in lines that complain of a connection. */
export const addressesInLog = (complaints: readonly string[]): Mention[] =>
  mentions(
    complaints.flatMap((line) => loggedAddress(line) ?? []),
    { origin: 'its log' },
  );
