// A Portainer with Compose stacks that keeps what it is sent, and loses what it is not, as the real one does.
import { reply } from './fake-portainer.ts';

const DOCKER = '/endpoints/1/docker';
export const IMAGE_ID = `sha256:${'a'.repeat(64)}`;

export const stackRecord = (Id, Name, more = {}) => ({
  Id,
  Name,
  Type: 2,
  EndpointId: 1,
  Status: 1,
  Env: [],
  CreationDate: 1700000000,
  CreatedBy: 'admin',
  ...more,
});

export const stackContainer = (project, service, more = {}) => ({
  Id: Buffer.from(`${project}/${service}`).toString('hex').padEnd(64, '0'),
  Names: [`/${project}-${service}-1`],
  Image: 'app:1',
  ImageID: IMAGE_ID,
  State: 'running',
  Status: 'Up 2 hours (healthy)',
  Labels: { 'com.docker.compose.project': project, 'com.docker.compose.service': service },
  ...more,
});

/** `stacks` are records with a `file`. `world` may be changed by the test, and holds what was written. */
export function stackWorld(stacks, containers = []) {
  const world = { stacks, containers };
  const find = ({ id }) => world.stacks.find(({ Id }) => Id === Number(id));
  const shown = ({ file: _, ...record }) => record;
  const inspected = ({ Id, Names, Image, ImageID, Labels }) => ({
    Id,
    Name: Names[0],
    Image: ImageID,
    RestartCount: 0,
    State: { Status: 'running', Running: true, StartedAt: '2020-01-01T00:00:00Z', Health: { Status: 'healthy' } },
    Config: { Image, Labels },
    HostConfig: {},
  });
  const routes = {
    'GET /stacks': () => world.stacks.map(shown),
    'GET /stacks/:id': ({ params }) => (find(params) ? shown(find(params)) : reply(404, { message: 'No such stack' })),
    'GET /stacks/:id/file': ({ params }) => ({ StackFileContent: find(params).file }),
    'PUT /stacks/:id': ({ params, body }) => {
      const { StackFileContent: file, Env, Prune, Webhook, Registries } = body;
      const UpdateDate = (find(params).UpdateDate ?? 0) + 1;
      return shown(
        Object.assign(find(params), { file, Env, Option: { Prune }, Webhook, Registries, UpdateDate, Status: 1 }),
      );
    },
    'POST /stacks/create/standalone/string': ({ body }) => {
      world.stacks.push(
        stackRecord(100 + world.stacks.length, body.Name, { Env: body.Env, file: body.StackFileContent }),
      );
      world.containers.push(stackContainer(body.Name, 'app'));
      return shown(world.stacks.at(-1));
    },
    'DELETE /stacks/:id': ({ params }) => {
      const { Id, Name } = find(params);
      world.stacks = world.stacks.filter((each) => each.Id !== Id);
      world.containers = world.containers.filter(({ Labels }) => Labels['com.docker.compose.project'] !== Name);
      return reply(204);
    },
    'GET /webhooks': [],
    'GET /endpoints/1/registries': [],
    [`GET ${DOCKER}/info`]: {},
    [`GET ${DOCKER}/containers/json`]: () => world.containers,
    [`GET ${DOCKER}/containers/:id/json`]: ({ params }) =>
      inspected(world.containers.find(({ Id }) => Id === params.id)),
    [`GET ${DOCKER}/images/json`]: [{ Id: IMAGE_ID, RepoTags: ['app:1', 'app:2'] }],
    [`GET ${DOCKER}/services`]: reply(503, { message: 'This node is not a swarm manager.' }),
    [`GET ${DOCKER}/networks`]: [],
    [`GET ${DOCKER}/volumes`]: { Volumes: [] },
  };
  return { world, routes };
}
