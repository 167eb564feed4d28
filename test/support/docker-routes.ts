import { readdirSync } from 'node:fs';
import { fixture, fixtureBytes, reply } from './fake-portainer.ts';

export const DOCKER = '/endpoints/1/docker';

/** The routes of environment 1, from the replies recorded on one Docker version. */
export function recordedDocker(version = '26.1') {
  const folder = `docker-${version}`;
  const files = readdirSync(new URL(`../fixtures/${folder}`, import.meta.url));
  const containers = fixture(`${folder}/containers.json`);
  const inspected = files.filter((file) => file.startsWith('inspect-')).map((file) => fixture(`${folder}/${file}`));
  const find = (id) => inspected.find(({ Id, Name }) => Id === id || Name === `/${id}`);
  return {
    [`GET ${DOCKER}/containers/json`]: containers,
    [`GET ${DOCKER}/containers/:id/json`]: ({ params }) =>
      find(params.id) ?? reply(404, { message: 'No such container' }),
    [`GET ${DOCKER}/containers/:id/top`]: fixture(`${folder}/top.json`),
    [`GET ${DOCKER}/containers/:id/logs`]: ({ params, query }) =>
      fixtureBytes(
        `${folder}/logs-${find(params.id).Name.slice(1)}${query.has('timestamps') ? '-timestamps' : ''}.bin`,
      ),
    [`GET ${DOCKER}/services`]: fixture(`${folder}/services.json`),
  };
}

/** One frame of Docker's multiplexed stream: 1 is stdout, 2 stderr. */
export function frame(stream, content) {
  const payload = Buffer.from(content);
  const header = Buffer.from([stream, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(payload.length, 4);
  return Buffer.concat([header, payload]);
}

const APPS =
  'jellyfin sonarr radarr nextcloud paperless immich grafana pihole traefik gitea vaultwarden home-assistant'.split(
    ' ',
  );
const PARTS = [
  ['app', (app) => `ghcr.io/linuxserver/${app}:latest`],
  ['db', () => 'postgres:16-alpine'],
  ['redis', () => 'redis:7'],
];

/** A homelab's containers, each as bulky as a recorded one. */
export function homelab(count) {
  const model = fixture('docker-26.1/containers.json').find(({ Names }) => Names[0] === '/shop-web-1');
  return Array.from({ length: count }, (_, index) => {
    const [service, image] = PARTS[index % PARTS.length];
    const number = Math.floor(index / PARTS.length);
    const app = APPS[number % APPS.length];
    const stack = number < APPS.length ? app : `${app}${Math.floor(number / APPS.length)}`;
    return {
      ...model,
      Id: index.toString(16).padStart(12, '0').padEnd(64, 'a'),
      Names: [`/${stack}-${service}-1`],
      Image: image(app),
      State: index % 20 === 19 ? 'exited' : 'running',
      Status:
        index % 20 === 19
          ? 'Exited (1) 3 hours ago'
          : `Up ${2 + (index % 11)} days${index % 3 === 1 ? ' (healthy)' : ''}`,
      Ports:
        service === 'app'
          ? ['0.0.0.0', '::'].map((IP) => ({ IP, PrivatePort: 80, PublicPort: 8000 + index, Type: 'tcp' }))
          : [],
      Labels: { ...model.Labels, 'com.docker.compose.project': stack, 'com.docker.compose.service': service },
    };
  });
}
