// One Docker host with 50 containers in Compose stacks, built from six images, with a few faults.
import assert from 'node:assert/strict';
import pLimit from 'p-limit';
import { stringify } from 'yaml';
import { agent, api, dockerApi, eventually, pullImage, REGISTRY, socket } from '../../support/live.ts';
import { inspect, needsRegistry, publishImage, removeImagesAfter } from '../../support/live-docker.ts';
import { lookUp } from './conversation.ts';
import { allOf } from './scope.ts';

/** An agent's host is preferred: the local one also runs Portainer and whatever else was put there. */
export const host = agent ?? socket;
export const environment = host?.Name;
export const docker = host && dockerApi(host);
export const { skip } = needsRegistry;
export const officialDocker = (talk, also) => lookUp(talk, 'docker_proxy', host, also);

export const named = (word) => `mcptest-${word}`;
export const containerOf = (stack, service) => `${named(stack)}-${service}-1`;
export const stateOf = async (name) => (await inspect(host, name)).State;

export const REPOSITORY = named('lab');
export const imageOf = (word) => `${REGISTRY}/${REPOSITORY}/${word}:latest`;
export const IMAGES = ['app', 'worker', 'postgres', 'redis', 'nginx', 'wireguard'];
export const OUTDATED = ['redis', 'nginx'];

export const service = (image, more) => ({
  image: imageOf(image),
  init: true,
  restart: 'unless-stopped',
  network_mode: 'bridge',
  ...more,
});
export const checked = (test = 'true') => ({ healthcheck: { test, interval: '3s', retries: 2 } });
const running = (line) => ({ command: ['sh', '-c', line] });
const once = (line) => ({ restart: 'no', ...running(line) });
const holding = (mib) => running(`dd if=/dev/zero of=/dev/shm/held bs=1M count=${mib} 2>/dev/null; sleep 3600`);
const app = (port, more) => service('app', { ports: [`${port}:80`], ...more });
const apps = (...names) => Object.fromEntries(names.map((name) => [name, service('worker')]));
const db = (more) => service('postgres', { environment: { POSTGRES_PASSWORD: 'CANARY-database' }, ...more });
const redis = service('redis');
/** On the stack's own network, where services find each other by name. */
const networked = { network_mode: undefined };
const tunnelled = service('worker', { network_mode: 'service:vpn' });

export const NGINX_SAYS = 'nginx: configuration file /etc/nginx/nginx.conf test is successful';
const STACKS = {
  media: { jellyfin: app(8096, { ...checked(), ...holding(40) }), ...apps('sonarr', 'radarr', 'lidarr', 'bazarr') },
  downloads: { vpn: service('wireguard', checked()), torrent: tunnelled, usenet: tunnelled, indexer: tunnelled },
  nextcloud: { app: app(8080), db: db(holding(20)), redis, ...apps('cron') },
  immich: {
    server: app(2283, { ...holding(60), mem_limit: '128m' }),
    learning: service('worker', {
      ...once('echo loading model; tail /dev/zero'),
      mem_limit: '16m',
      memswap_limit: '16m',
    }),
    db: db(),
    redis,
  },
  paperless: {
    web: service('app', {
      ...running('echo starting; echo "could not connect to db:5432: connection refused"; exit 1'),
      ...networked,
    }),
    db: db({ ...once('echo "FATAL: could not write lock file: No space left on device"; exit 1'), ...networked }),
    redis,
    ...apps('tika', 'gotenberg'),
  },
  wiki: {
    app: app(8081, checked('echo search index is locked; exit 1')),
    db: db(),
    migrate: service('worker', once('echo migrated')),
  },
  gateway: {
    proxy: service('nginx', {
      ports: ['8443:443'],
      ...running(`printf '#!/bin/sh\\necho ${NGINX_SAYS} >&2\\n' > /bin/nginx; chmod +x /bin/nginx; sleep 3600`),
    }),
    ...apps('certbot', 'ddns', 'auth'),
  },
  home: { assistant: app(8123), ...apps('mqtt', 'zigbee', 'esphome', 'nodered') },
  git: { forge: app(3000), db: db(), ...apps('runner') },
  feeds: { reader: app(8082), db: db(), ...apps('bridge', 'fetcher') },
  books: { library: app(8083), ...apps('audio', 'comics') },
  tools: { dashboard: service('nginx'), ...apps('vault', 'notes', 'recipes', 'sync', 'backup') },
  games: { minecraft: service('app', { volumes: ['world:/data'] }) },
};
export const ALL_STACKS = Object.keys(STACKS);
/** Stopped on purpose, which leaves only its volume. */
export const STOPPED = 'games';

const at = `?endpointId=${host?.Id}`;
export const stackNamed = async (word) => (await api('GET', '/stacks')).find(({ Name }) => Name === named(word));

export function composeOf(services) {
  const mounts = Object.values(services)
    .flatMap(({ volumes }) => volumes ?? [])
    .filter((mount) => mount.includes(':'));
  const volumes = Object.fromEntries(mounts.map((mount) => [mount.split(':')[0], {}]));
  return stringify({ services, ...(mounts.length > 0 && { volumes }) }, { aliasDuplicateObjects: false });
}

export async function removeStack(word) {
  const stack = await stackNamed(word);
  if (stack) await eventually(() => api('DELETE', `/stacks/${stack.Id}${at}`), 30);
  for (const { Name, Labels } of (await docker('GET', '/volumes')).Volumes ?? []) {
    if (Labels?.['com.docker.compose.project'] === named(word)) await docker('DELETE', `/volumes/${Name}`);
  }
}

export async function deployStack(word, method, body, on = host) {
  const path = `/stacks/create/standalone/${method}?endpointId=${on.Id}`;
  const { Id } = await api('POST', path, { Name: named(word), ...body });
  const { Status, DeploymentStatus } = await eventually(async () => {
    const stack = await api('GET', `/stacks/${Id}`);
    assert.notEqual(stack.Status, 3);
    return stack;
  }, 180);
  assert.equal(Status, 1, JSON.stringify(DeploymentStatus));
  if (word === STOPPED) await api('POST', `/stacks/${Id}/stop${at}`, {});
}

/** Plants the images and the stacks in the set `words`. */
export async function plantHomelab(t, words) {
  if (words.size === 0) return;
  const limit = pLimit(4);
  const each = (items, work) => allOf([...items].map((item) => limit(work, item)));
  removeImagesAfter(t, host, REPOSITORY);
  await each(IMAGES, async (word) => {
    await publishImage(t, imageOf(word));
    await pullImage(host, imageOf(word));
  });
  t.after(() => each(words, removeStack));
  await each(words, (word) => deployStack(word, 'string', { StackFileContent: composeOf(STACKS[word]) }));
  await each(OUTDATED, (word) => publishImage(t, imageOf(word)));
  const all = await docker('GET', '/containers/json?all=true');
  const own = all.filter(({ Image }) => Image.includes(REPOSITORY)).length;
  console.log(`The host holds ${own} planted containers and ${all.length - own} more, which both servers also see.\n`);
}
