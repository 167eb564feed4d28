// The routes that Traefik, caddy-docker-proxy and nginx-proxy take from other containers' labels and variables.

import { programOf } from '../../model/databases.ts';
import type { Labels } from '../../model/docker.ts';
import type { Party } from './parties.ts';

export interface Route {
  readonly target: Party;
  /** The label or variable that names the port. */
  readonly setting?: string;
  readonly port?: number;
  /** The network that the proxy is told to use. */
  readonly network?: string;
}

export interface ProxyKind {
  isProxy(party: Party): boolean;
  routesTo(party: Party): Route[];
  /** It takes any one of a container's networks, whether it is on that one or not. */
  readonly picksBlindly?: boolean;
}

const isCalled = ({ image, subject }: Party, name: RegExp): boolean =>
  [programOf(image), subject.service ?? subject.name].some((each) => name.test(each));

const traefik: ProxyKind = {
  picksBlindly: true,
  isProxy: (party) =>
    isCalled(party, /(^|[-_])traefik$/) || party.command.some((word) => /--providers\.(docker|swarm)/.test(word)),
  routesTo(target) {
    const labels = Object.entries(target.labels).filter(([key]) => /^traefik\./i.test(key));
    const having = (key: RegExp): [string, string][] => labels.filter(([each]) => key.test(each));
    const ports = having(/\.(http|tcp)\.services\.[^.]+\.loadbalancer\.server\.port$/i);
    const routers = having(/\.(http|tcp)\.routers\.[^.]+\.rule$/i);
    // A router may lead to a service that is defined elsewhere, such as api@internal.
    const foreign = having(/\.routers\.[^.]+\.service$/i).filter(([, value]) => /@(?!docker|swarm)/.test(value));
    const leadsElsewhere =
      (foreign.length > 0 && foreign.length >= routers.length) || having(/\.server\.url$/i).length > 0;
    if (having(/^traefik\.enable$/i)[0]?.[1].toLowerCase() === 'false' || leadsElsewhere) return [];
    const network = having(/^traefik\.(docker|swarm)\.network$/i)[0]?.[1];
    if (ports.length === 0) return routers.length > 0 ? [{ target, network }] : [];
    return ports.map(([setting, port]) => ({ target, setting, port: Number(port), network }));
  },
};

const caddy: ProxyKind = {
  isProxy: (party) => isCalled(party, /(^|[-_])caddy(-docker-proxy)?$/),
  routesTo: (target) =>
    Object.entries(target.labels).flatMap(([setting, value]) => {
      const [upstreams, port] =
        (/^caddy(_\d+)?\./.test(setting) && /\{\{ ?upstreams(?: [a-z]+)?(?: (\d+))? ?\}\}/.exec(value)) || [];
      return upstreams ? { target, setting, port: Number(port) || undefined } : [];
    }),
};

const nginxProxy: ProxyKind = {
  isProxy: (party) => isCalled(party, /(^|[-_])nginx-proxy$/),
  routesTo(target) {
    const values = new Map(target.variables);
    const port = Number(values.get('VIRTUAL_PORT')) || undefined;
    return values.get('VIRTUAL_HOST') ? [{ target, setting: port ? 'VIRTUAL_PORT' : undefined, port }] : [];
  },
};

export const PROXY_KINDS = [traefik, caddy, nginxProxy];

export const hasRouteLabels = (labels: Labels | null | undefined): boolean =>
  Object.keys(labels ?? {}).some((key) => /^(traefik|caddy)/i.test(key));

/** The sites that labels give a container, by which a person may ask about it. */
export function sitesOf(labels: Labels | null | undefined): string[] {
  return Object.entries(labels ?? {}).flatMap(([key, value]) => {
    if (/^caddy(_\d+)?$/.test(key)) return value.split(/[\s,]+/).map((site) => site.replace(/^\w+:\/\//, ''));
    return key.startsWith('traefik.') && key.endsWith('.rule')
      ? (value.match(/(?<=`)[\w-]+\.[\w.-]+(?=`)/g) ?? [])
      : [];
  });
}
