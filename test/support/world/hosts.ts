// Docker hosts, and how a request finds its way to one.
import { reply } from '../fake-portainer.ts';
import { byId, fail, newHex, splitPair } from './core.ts';

export const PROJECT = 'com.docker.compose.project';
export const NAMESPACE = 'com.docker.stack.namespace';

export const isEdge = ({ Type }) => Type === 4 || Type === 7;
export const isKubernetes = ({ Type }) => Type >= 5;

export function addHost(state, name) {
  const network = (Name, Driver) => ({ Id: newHex(state), Name, Driver, Scope: 'local', Labels: {} });
  state.hosts[name] ??= {
    name,
    containers: [],
    images: [],
    volumes: [],
    networks: [network('bridge', 'bridge'), network('host', 'host'), network('none', 'null')],
    /** The files in each bound folder, by its path. */
    folders: {},
    /** Held by a process outside Docker, which no list shows. */
    busyPorts: [9999],
    /** Whether Portainer's data has the same path on this host, so that a stack's folder goes with the stack. */
    holdsPortainerData: false,
    buildCache: 0,
    execs: [],
    swarm: null,
  };
  return state.hosts[name];
}

/** An address leads to the host of its first label, and a socket to `local`. An edge device has one once it calls in. */
export function hostOf(state, environment) {
  if (isEdge(environment)) return state.hosts[environment.device];
  return state.hosts[environment.URL.startsWith('unix:') ? 'local' : hostNameIn(environment.URL)];
}

export const hostNameIn = (url) => /^(?:\w+:\/\/)?([^.:/]*)/.exec(url)[1];

/** What the functions that act on an engine take as `at`. */
export function engineAt(state, environmentId) {
  const environment = byId(state.environments, environmentId, 'environment');
  const host = isKubernetes(environment) ? undefined : hostOf(state, environment);
  if (!host && isEdge(environment)) fail(500, 'Unable to get the active tunnel');
  return { state, environment, host: host ?? fail(502, 'Proxy failure: the host cannot be reached') };
}

/** Portainer hands any such path to its edge agent routes. */
export const isMisrouted = ({ path }) => path.includes('/edge/');
export const NO_ROUTE = reply(404, '404 page not found\n');

/** Puts routes below an environment's Docker proxy. Their handlers get `host` and `environment` too. */
export function dockerRoutes(routes) {
  return Object.fromEntries(
    Object.entries(routes).map(([line, handle]) => [
      line.replace(' ', ' /endpoints/:environment/docker'),
      (request) =>
        isMisrouted(request)
          ? NO_ROUTE
          : handle({ ...request, ...engineAt(request.state, request.params.environment) }),
    ]),
  );
}

export const isOn = (query, name) => ['1', 'true'].includes(query.get(name));

/** Applies Docker's `filters`. All labels must fit, and one value of each other filter. */
export function filtered(items, query, tests = {}) {
  const filters = Object.entries(JSON.parse(query.get('filters') ?? '{}'));
  return items.filter((item) =>
    filters.every(([name, given]) => {
      const values = Array.isArray(given) ? given : Object.keys(given);
      if (name !== 'label')
        return values.some((value) => (tests[name] ?? fail(400, `invalid filter ${name}`))(item, value));
      const labels = item.Labels ?? item.Spec?.Labels ?? {};
      return values.map(splitPair).every(([key, value]) => key in labels && (value ?? labels[key]) === labels[key]);
    }),
  );
}

/** One line on stdout, in the framing of logs and exec. */
export function frame(line) {
  const header = Buffer.from([1, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(Buffer.byteLength(line) + 1, 4);
  return Buffer.concat([header, Buffer.from(`${line}\n`)]);
}
