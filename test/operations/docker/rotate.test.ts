import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { serveWorld } from '../../support/world/index.ts';

const DOCKER = '/endpoints/1/docker';
const ROTATION = { environment: 'local', kind: 'secret', name: 'key', content: 'CANARY-new-key' };

describe('rotating a Swarm secret', () => {
  async function served(t, { Name = 'key', Labels, ...service } = {}) {
    const { world, mcp, portainer } = await serveWorld(t);
    const { ID } = world.send('POST', `${DOCKER}/secrets/create`, { Name, Labels, Data: btoa('CANARY-old-key') });
    const Secrets = [{ SecretID: ID, SecretName: Name, File: { Name: 'key' } }];
    const TaskTemplate = { ContainerSpec: { Image: 'registry.test/app:1', Secrets } };
    world.send('POST', `${DOCKER}/services/create`, { Name: 'user', Labels, TaskTemplate, ...service });
    return { mcp, portainer, swarm: world.state.hosts.local.swarm };
  }

  it('finishes a rotation that left its users on the stand-in', async (t) => {
    const Labels = { 'portainer-mcp.stands-in-for': 'key', team: 'shop' };
    const { mcp, swarm } = await served(t, { Name: 'key-next-abcdef', Labels });
    await mcp.ok('docker_save', ROTATION);
    const [secret, ...others] = swarm.secrets.filter(({ Spec }) => Spec.Name.startsWith('key'));
    const wanted = { Name: 'key', Labels: { team: 'shop' }, Data: btoa(ROTATION.content) };
    assert.deepEqual([secret.Spec, others], [wanted, []]);
    assert.deepEqual(swarm.services.at(-1).Spec.TaskTemplate.ContainerSpec.Secrets, [
      { SecretID: secret.ID, SecretName: 'key', File: { Name: 'key' } },
    ]);
  });

  it('does not undo the edit of a config that has been changed since', async (t) => {
    const { world, mcp } = await serveWorld(t);
    const make = (text) => world.send('POST', `${DOCKER}/configs/create`, { Name: 'site', Data: btoa(text) });
    make('threads = 4\n');
    await mcp.ok('docker_save', {
      environment: 'local',
      kind: 'config',
      name: 'site',
      edits: [{ find: '4', replace: '8' }],
    });
    world.send('DELETE', `${DOCKER}/configs/site`);
    make('threads = 16\n');
    await mcp.fails('undo', {}, /has been changed since/);
    assert.equal(atob(world.send('GET', `${DOCKER}/configs/site`).Spec.Data), 'threads = 16\n');
  });

  for (const [what, setUp, reason] of [
    ['that a job uses', { Mode: { ReplicatedJob: {} } }, /would run it again/],
    ['that a stack makes from a file', { Labels: { 'com.docker.stack.namespace': 'shop2' } }, /next deploy.*external/],
  ]) {
    it(`refuses one ${what}`, async (t) => {
      const { mcp, portainer } = await served(t, setUp);
      for (const dry_run of [true, false]) await mcp.fails('docker_save', { ...ROTATION, dry_run }, reason);
      assert.deepEqual(portainer.writes(), []);
    });
  }
});
