// A simulated Portainer Community Edition, with the hosts, the cluster, the registry and the repositories behind it.
// Everything that can change is plain data in `state`. The caller is always the administrator.
import { reply } from '../fake-portainer.ts';
import * as archives from './archives.ts';
import * as cluster from './cluster.ts';
import * as containers from './containers.ts';
import { copy, Failure, fail, insert, mapValues } from './core.ts';
import * as edge from './edge.ts';
import * as environments from './environments.ts';
import * as git from './git.ts';
import * as helm from './helm.ts';
import { addHost } from './hosts.ts';
import * as images from './images.ts';
import * as networks from './networks.ts';
import * as owners from './owners.ts';
import * as people from './people.ts';
import * as registries from './registries.ts';
import * as settings from './settings.ts';
import * as stacks from './stacks.ts';
import * as swarm from './swarm.ts';
import * as system from './system.ts';
import * as templates from './templates.ts';
import * as volumes from './volumes.ts';
import * as webhooks from './webhooks.ts';

// The first route that fits is taken, so Helm comes before the cluster's catch-all.
const SUBJECTS = [
  ...[containers, stacks, swarm, helm, cluster, images, networks, volumes, archives, system],
  ...[environments, people, owners, registries, webhooks, templates, git, settings, edge],
];
const MOST_PARTS = 8;

/** A `*` stands for several parts of a path, which a handler gets as `params.rest`. The fake has no such pattern. */
function spelledOut(line) {
  if (!line.includes('*')) return [line];
  const parts = Array.from({ length: MOST_PARTS }, (_, index) => `:rest${index}`);
  return parts.map((_, index) => line.replace('*', parts.slice(0, index + 1).join('/')));
}

const HANDLERS = Object.fromEntries(
  SUBJECTS.flatMap(({ routes }) => Object.entries(routes)).flatMap(([line, handle]) =>
    spelledOut(line).map((each) => [each, handle]),
  ),
);

const LINES = Object.keys(HANDLERS).map((line) => line.split('/'));

function answer(state, handle, request) {
  const { method, path, params, body } = request;
  const rest = Object.entries(params).flatMap(([name, part]) => (name.startsWith('rest') ? part : []));
  try {
    // The real server would hang, which a test cannot wait for.
    if (state.isDeadlocked && method !== 'GET') fail(504, 'The database is deadlocked');
    if (path.startsWith('/stacks')) stacks.finishDeploys(state, true);
    const result = handle({ ...request, state, body: copy(body), params: { ...params, rest: rest.join('/') } });
    if (method !== 'GET') edge.checkIn(state);
    return result ?? reply(204);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return reply(error.status, { message: error.message });
  }
}

/** Sends one request without HTTP, and gives `{ status, body }`. */
function request(state, method, url, body = '', headers = {}) {
  const { pathname: path, searchParams: query } = new URL(url, 'http://world');
  const given = `${method} ${path}`.split('/');
  const fits = (parts) =>
    parts.length === given.length && parts.every((part, at) => part[0] === ':' || part === given[at]);
  const line = LINES.find(fits)?.join('/');
  if (!line) return { status: 404, body: '404 page not found\n' };
  const params = line.split('/').flatMap((part, at) => (part[0] === ':' ? [[part.slice(1), given[at]]] : []));
  const result = answer(state, HANDLERS[line], {
    method,
    path,
    query,
    headers,
    body,
    params: Object.fromEntries(params),
  });
  const { status, body: data, headers: sent } = result instanceof reply(0).constructor ? result : reply(200, result);
  return { status, body: Buffer.isBuffer(data) ? data : copy(data), ...(method === 'HEAD' && { headers: sent }) };
}

/** The world around a state, such as a copy of another world's. */
export function worldOf(state) {
  return {
    state,
    routes: mapValues(HANDLERS, (handle) => (sent) => answer(state, handle, sent)),
    request: (...sent) => request(state, ...sent),
    /** The body of a request that has to succeed, once any deploy that it began is over. */
    send(...sent) {
      const { status, body } = request(state, ...sent);
      if (status >= 300) throw new Error(`${sent[0]} ${sent[1]} gave ${status}: ${JSON.stringify(body)}`);
      stacks.finishDeploys(state);
      return body;
    },
    /** Ends the deploys that are going on in the background. */
    settle: () => stacks.finishDeploys(state),
    commit: (url, files, reference) => git.commit(state, url, files, reference),
    /** Moves a tag in the registry to another build, which may be a word such as `crash`. */
    publish(tag, build = 2) {
      state.registry.builds[tag] = build;
    },
    /** The files that a container sees at a mount path. They can be changed. */
    files(container, path, host = 'local') {
      const { Mounts } = containers.containerNamed(state.hosts[host], container);
      return volumes.filesAt(
        state.hosts[host],
        Mounts.find(({ Destination }) => Destination === path),
      );
    },
  };
}

const COLLECTIONS = `environments groups tags users teams memberships apiKeys registries controls webhooks templates
  sources helmRepositories stacks edgeGroups edgeStacks edgeJobs cluster`.split(/\s+/);

/**
 * The environments `local` (1, a Swarm manager), `other` (2) and `k8s` (3), all empty. From 2.41, `deployReads` is how
 * many requests below /stacks find a deploy still in progress; it happens at the next.
 */
export function createWorld({ version = '2.43', deployReads = 1 } = {}) {
  const state = {
    ...{ version: version.replace(/^\d+\.\d+$/, '$&.0'), deployReads, isDeadlocked: false, clock: 0, counters: {} },
    ...Object.fromEntries(COLLECTIONS.map((name) => [name, []])),
    settings: settings.defaultSettings(),
    ssl: { HTTPEnabled: true },
    hosts: {},
    /** `volumes` holds the paths that each repository's images declare as a VOLUME. */
    registry: { builds: {}, digests: {}, volumes: { 'registry.test/db': ['/var/lib/db'] } },
    repositories: {},
    /** The versions of each chart in each repository, newest first. */
    charts: { 'https://charts.test/stable': { site: ['1.1.0', '1.0.0'] } },
  };
  insert(state, 'users', { Username: 'admin', Role: 1, Password: 'CANARY-admin-password' });
  environments.addGroup(state, { Name: 'Unassigned' });
  swarm.initSwarm(state, addHost(state, 'local'));
  cluster.initCluster(state);
  environments.addEnvironment(state, { Name: 'local', Type: 1, URL: 'unix:///var/run/docker.sock' });
  environments.addEnvironment(state, { Name: 'other', Type: 2, URL: 'tcp://other.test:9001' });
  environments.addEnvironment(state, { Name: 'k8s', Type: 5, URL: 'https://kubernetes.test' });
  return worldOf(state);
}
