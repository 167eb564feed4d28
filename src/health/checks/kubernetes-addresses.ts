// The hosts and ports that a pod's variables, commands and log lines name.

import { groupBy } from '../../base/collections.ts';
import type { Container, PodSpec } from '../../model/kubernetes.ts';
import { CONFIG_MAPS } from '../../model/kubernetes-kinds.ts';
import { sourcesOf } from '../../model/kubernetes-sources.ts';
import { containersOf } from '../kubernetes.ts';
import { type Address, addressesIn, isLoopback, loggedAddress } from './addresses.ts';
import { remembered } from './finding.ts';
import type { ClusterFacts, WorkloadFacts } from './kubernetes-facts.ts';
import type { Variables } from './variables.ts';

export interface Mention extends Address {
  /** Where it stands, such as "its variable DB_HOST". */
  readonly origin: string;
  /** It is part of a variable's value, which is never shown. */
  readonly isHidden?: boolean;
  /** It comes with a whole ConfigMap, of which this pod may use only a part. */
  readonly isShared?: boolean;
}

const HOST_ARGUMENT =
  /(?:\b(?:nslookup|getent hosts|nc(?: -[a-z]+(?: ?\d+)?){0,4})|(?:pg_isready|psql|mysql\w*|redis-cli)[^;|&\n]{0,80}? (?:-h|--host))[ =]([a-z][\w.-]{0,252})(?: (?:-p )?(\d{2,5}))?(?=[\s;]|$)/g;
const NAMES_HOST = /(HOST|HOSTNAME|ADDR|ADDRESS|SERVER|UR[LI]|ENDPOINT|DSN|BROKER|UPSTREAM)S?$/i;
export const NAMES_ITSELF = /LISTEN|BIND|ALLOWED|VIRTUAL|PUBLIC|EXTERNAL|ADVERTISE|ORIGIN|NO_PROXY|^HOST(NAME)?$/i;
const NO_HOST = /^(true|false|none|null|yes|no|on|off|auto|\d+)$|-$/;

const mentions = (addresses: readonly Address[], more: Omit<Mention, keyof Address>): Mention[] =>
  addresses
    .map(({ host, port }) => ({ host: host.toLowerCase().replace(/\.$/, ''), port, ...more }))
    .filter(({ host }) => !isLoopback(host) && !NO_HOST.test(host));

const variablesOf = ({ env = [] }: Container): Variables => env.map(({ name, value = '' }) => [name, value]);

function inVariables(variables: Variables, from = ''): Mention[] {
  return addressesIn(variables).flatMap((address) => {
    const { variable, host, port } = address;
    const isAddress = NAMES_HOST.test(variable) || port !== undefined || host.includes('.svc');
    return isAddress && !NAMES_ITSELF.test(variable)
      ? mentions([address], { origin: `its variable ${variable}${from}`, isHidden: true })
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
  containersOf(spec).flatMap((container) => [...inCommand(container), ...inVariables(variablesOf(container))]),
);

/** Those in its spec, and in the variables that it takes from a ConfigMap that was read. */
export function addressesOf({ spec, subject }: WorkloadFacts, { configMapData }: ClusterFacts): Mention[] {
  const own = new Set(containersOf(spec).flatMap(({ env = [] }) => env.map(({ name }) => name)));
  const sources = sourcesOf(spec).filter(({ resource, way }) => resource === CONFIG_MAPS && way === 'variables');
  const taken = [...groupBy(sources, ({ name }) => name)].flatMap(([name, uses]) => {
    const data = configMapData.get(`${subject.namespace}/${name}`) ?? {};
    const variables = uses.flatMap(
      ({ key, as }): Variables =>
        key && as ? [[as, data[key] ?? '']] : Object.entries(data).filter(([each]) => !own.has(each)),
    );
    const isShared = uses.some(({ key }) => !key);
    return inVariables(variables, ` from the ConfigMap ${name}`).map((each) => ({ ...each, isShared }));
  });
  return [...addressesInSpec(spec), ...taken];
}

/** The addresses in lines that complain of a connection. */
export const addressesInLog = (complaints: readonly string[]): Mention[] =>
  mentions(
    complaints.flatMap((line) => loggedAddress(line) ?? []),
    { origin: 'its log' },
  );
