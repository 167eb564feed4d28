import assert from 'node:assert/strict';
import { test } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { environment, reply, serve } from '../support/fake-portainer.ts';
import { seededWorld } from '../support/world/index.ts';
import { NEW_APP } from '../support/world/seed.ts';
import { wiredServer } from '../support/world/wired.ts';

const DOCKER = '/endpoints/1/docker';

test('a tag alone is one of the image that runs, in every tool that takes an image', async () => {
  const { call, world } = await wiredServer(seededWorld({ version: '2.43' }), scratchDirectory());
  const get = (path) => world.send('GET', path);
  const service = () => get(`${DOCKER}/services/api`).Spec.TaskTemplate.ContainerSpec.Image;
  world.send('POST', `${DOCKER}/containers/create?name=lone`, { Image: service() });
  world.send('POST', `${DOCKER}/containers/lone/start`);
  for (const [tool, args, imageNow] of [
    ['service_update', { service: 'api' }, () => service().split('@')[0]],
    ['container_update', { container: 'lone' }, () => get(`${DOCKER}/containers/lone/json`).Config.Image],
    [
      'k8s_control',
      { action: 'set_image', workload: 'deployment/hello' },
      () =>
        get('/endpoints/3/kubernetes/apis/apps/v1/namespaces/apps/deployments/hello').spec.template.spec.containers[0]
          .image,
    ],
  ]) {
    const { isError, all } = await call(tool, { ...args, image: NEW_APP.split(':').at(-1) });
    assert.deepEqual([Boolean(isError), imageNow()], [false, NEW_APP], all);
  }
});

test('a silent host stands in the way of a write to a Swarm only if it may be one', async (t) => {
  const snapshots = { 1: [{ Swarm: true }], 2: [{ Swarm: false }] };
  const node = {
    ID: 'n1',
    Description: { Hostname: 'seven' },
    Spec: { Availability: 'active' },
    Status: { State: 'ready' },
  };
  const { mcp } = await serve(t, {
    'GET /endpoints': ({ query }) =>
      [1, 2].map((id) =>
        environment(id, `host${id}`, { Snapshots: query.has('excludeSnapshots') ? [] : snapshots[id] }),
      ),
    [`GET ${DOCKER}/services`]: [],
    [`GET ${DOCKER}/secrets`]: [],
    [`GET ${DOCKER}/nodes`]: [node],
    'GET /endpoints/2/docker/:list': reply(502, { message: 'Proxy failure' }),
  });
  const calls = [
    ['service_update', { service: 'api', replicas: 2 }],
    ['docker_save', { kind: 'node', name: 'eight', availability: 'drain' }],
    ['docker_save', { kind: 'secret', name: 'key', content: 'new' }],
  ];
  for (const [tool, args] of calls) await mcp.fails(tool, args, /^No .*named/);
  for (snapshots[2] of [[{ Swarm: true }], []])
    for (const [tool, args] of calls) await mcp.fails(tool, args, /Not every environment|Several environments fit/);
});
