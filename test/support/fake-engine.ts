// A Docker engine with state, as far as changing containers needs one.
import { createHash } from 'node:crypto';
import { DOCKER } from './docker-routes.ts';
import { reply } from './fake-portainer.ts';

export const idOf = (name) => createHash('sha256').update(name).digest('hex');
export const shaOf = (name) => `sha256:${idOf(name)}`;

/** A running, healthy container as inspect shows it. */
export function container(name, { Config, HostConfig, State, ...more } = {}) {
  return {
    Id: idOf(name),
    Name: `/${name}`,
    Image: shaOf('app'),
    RestartCount: 0,
    State: { Status: 'running', Running: true, ExitCode: 0, StartedAt: '0', Health: { Status: 'healthy' }, ...State },
    Config: { Image: 'registry.test/app:1', Env: [], Labels: {}, ...Config },
    HostConfig: { NetworkMode: 'default', ...HostConfig },
    NetworkSettings: { Networks: { bridge: {} } },
    ...more,
  };
}

const summaryOf = ({ Id, Name, Image, State, Config, HostConfig, Mounts, NetworkSettings, Portainer }) => ({
  ...{ Id, HostConfig, Mounts, NetworkSettings, Portainer },
  ...{ Names: [Name], Image: Config.Image, ImageID: Image, Labels: Config.Labels, State: State.Status },
  Status: State.Status === 'exited' ? `Exited (${State.ExitCode})` : '',
});

export const NOT_SWARM = reply(503, { message: 'This node is not a swarm manager.' });

/** Routes over `containers`, which they change. */
export function fakeEngine(containers) {
  const on = (handle) => (request) => {
    const found = containers.find(({ Id, Name }) => Id === request.params.id || Name === `/${request.params.id}`);
    return found ? (handle(found, request) ?? reply(204)) : reply(404, { message: 'No such container' });
  };
  const become = (Status) =>
    on(({ State }) => {
      Object.assign(State, { Status, Running: Status === 'running' });
      if (State.Running) State.StartedAt = `${Number(State.StartedAt) + 1}`;
    });
  return {
    'GET /stacks': [],
    'GET /webhooks': [],
    'GET /endpoints/1/registries': [],
    [`GET ${DOCKER}/services`]: NOT_SWARM,
    [`GET ${DOCKER}/containers/json`]: () => containers.map(summaryOf),
    [`GET ${DOCKER}/containers/:id/json`]: on((found) => found),
    [`GET ${DOCKER}/images/:id/json`]: { Id: shaOf('app'), Config: {} },
    [`GET ${DOCKER}/images/registry.test/:name/json`]: { Id: shaOf('app'), Config: {} },
    [`POST ${DOCKER}/containers/create`]({ query, body: { HostConfig, NetworkingConfig, ...Config } }) {
      containers.push(
        container(query.get('name'), { Config, HostConfig, State: { Status: 'created', Running: false } }),
      );
      return reply(201, { Id: containers.at(-1).Id });
    },
    [`POST ${DOCKER}/containers/:id/rename`]: on((found, { query }) => {
      found.Name = `/${query.get('name')}`;
    }),
    [`POST ${DOCKER}/containers/:id/start`]: become('running'),
    [`POST ${DOCKER}/containers/:id/restart`]: become('running'),
    [`POST ${DOCKER}/containers/:id/stop`]: become('exited'),
    [`DELETE ${DOCKER}/containers/:id`]: on((found) => void containers.splice(containers.indexOf(found), 1)),
  };
}
