// A first call that takes a stack for a container, or the other way round, is answered or names the call that works.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { scratchDirectory } from '../../support/client.ts';
import { buildOf, containerNamed } from '../../support/world/containers.ts';
import { wiredServer } from '../../support/world/wired.ts';
import { createWorld } from '../../support/world/world.ts';

const FILE = `services:
  sonarr:
    image: registry.test/sonarr:1
  radarr:
    image: registry.test/radarr:1
  store:
    image: registry.test/postgres:1
  app-db:
    image: registry.test/own:1
`;

async function homelab() {
  const world = createWorld();
  const server = await wiredServer(world, scratchDirectory());
  const [docker, Image] = ['/endpoints/1/docker', 'registry.test/pihole:1'];
  world.send('POST', '/stacks/create/standalone/string?endpointId=1', { Name: 'media', StackFileContent: FILE });
  world.send('POST', `${docker}/images/create?fromImage=${Image}`);
  world.send('POST', `${docker}/containers/create?name=pihole`, {
    Image,
    HostConfig: { Binds: ['lists:/etc/pihole'] },
  });
  world.send('POST', `${docker}/containers/pihole/start`);
  world.files('pihole', '/etc/pihole').list = 'ads';
  for (const name of ['sonarr', 'radarr', 'postgres', 'own']) world.publish(`registry.test/${name}:1`);
  const find = (service) => containerNamed(server.world.state.hosts.local, `media-${service}-1`);
  async function call(tool, args, isError = false) {
    const answer = await server.call(tool, args);
    assert.equal(Boolean(answer.isError), isError, answer.all);
    return answer.all;
  }
  const builds = (...services) =>
    services.map((each) => buildOf(server.world.state.hosts.local, find(each)).split('#')[1]).join(' ');
  return { call, find, builds };
}

test("container_update of a stack's container names the stack_update that does it", async () => {
  const { call, find, builds } = await homelab();
  const follow = async (args) => {
    const refusal = await call('container_update', { container: 'sonarr', ...args }, true);
    await call('stack_update', JSON.parse(/Use stack_update (\{.*\})\./.exec(refusal)[1]));
  };
  await follow({ pull: true });
  assert.equal(builds('sonarr', 'radarr'), '2 1');
  await follow({ restart_policy: 'always' });
  assert.equal(find('sonarr').HostConfig.RestartPolicy.Name, 'always');
  await follow({ image: 'registry.test/sonarr:4' });
  assert.equal(find('sonarr').Config.Image, 'registry.test/sonarr:4');
  const refusal = await call('container_update', { container: 'sonarr', set_env: ['KEY=CANARY-new'] }, true);
  assert.match(refusal, /"services":\["sonarr"\]\}, with the same set_env/);
});

test("a stack's name in place of a container's lists its containers", async () => {
  const { call } = await homelab();
  const refusal = await call('container_control', { container: ['Media'], action: 'restart' }, true);
  assert.match(refusal, /That is a stack, with .*media-sonarr-1.*stack_control/);
});

test('a standalone container that is called a stack is backed up, but restored only as a container', async () => {
  const { call } = await homelab();
  assert.match(await call('data_backup', { stack: 'pihole' }), /Backed up container pihole/);
  assert.match(await call('data_restore', { stack: 'pihole' }, true), /Pass it as container/);
});

test('"databases" in exclude spares them, by image or by name', async () => {
  const { call, builds } = await homelab();
  await call('bulk_update', { exclude: ['databases'] });
  assert.equal(builds('sonarr', 'radarr', 'store', 'app-db'), '2 2 1 1');
});

test('disk_usage measures each of a few hosts', async () => {
  const { call } = await homelab();
  assert.match(await call('disk_usage', {}), /On local: images.*On other: images/s);
});
