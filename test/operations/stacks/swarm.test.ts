import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { serveWorld, VERSIONS } from '../../support/world/index.ts';
import { APP, NEW_APP, SWARM_FILE } from '../../support/world/seed.ts';

const queue = { stack: 'queue', environment: 'local' };
const web = (view) => view().hosts.local.services.queue_web;
const running = (image, count) => Array(count).fill(`${image} on node-1`);

/** All that is the stack's: its record, its services, and its tasks' containers with their data. */
function whole(view) {
  const { stacks, hosts } = view();
  return [stacks.queue, hosts.local.services, hosts.local.containers];
}

describe('Swarm stacks', { concurrency: true }, () => {
  for (const version of VERSIONS) {
    const on = (name, run) => test(`${name}, on ${version}`, async (t) => run(await serveWorld(t, { version })));

    on('a deploy runs the replicas with their variables, and repeating it changes nothing', async ({ mcp, view }) => {
      const args = { stack: 'mail', environment: 'local', content: SWARM_FILE, type: 'swarm', set_env: ['MODE=fast'] };
      await mcp.ok('stack_deploy', args);
      const deployed = view();
      const { type, status, file, variables } = deployed.stacks.mail;
      assert.deepEqual([type, status, file, variables], ['swarm', 'active', SWARM_FILE, { MODE: 'fast' }]);
      assert.deepEqual(deployed.hosts.local.services.mail_web.running, running(APP, 2));
      assert.ok(deployed.hosts.local.services.mail_web.env.includes('MODE=fast'));
      assert.match((await mcp.ok('stack_deploy', args)).text, /already deployed/);
      assert.deepEqual(view(), deployed);
    });

    on('a deploy that Swarm would turn down leaves no stack', async ({ mcp, view }) => {
      const content = `${SWARM_FILE}networks:\n  default: { external: true, name: absent }\n`;
      const before = view();
      await mcp.fails(
        'stack_deploy',
        { stack: 'mail', environment: 'local', type: 'swarm', content },
        /network absent as external/,
      );
      assert.deepEqual(view(), before);
    });

    on('an update keeps the other variables and a replica count that was scaled', async ({ mcp, view, world }) => {
      const { ID, Version, Spec } = world.send('GET', '/endpoints/1/docker/services/queue_web');
      const scaled = { ...Spec, Mode: { Replicated: { Replicas: 4 } } };
      world.send('POST', `/endpoints/1/docker/services/${ID}/update?version=${Version.Index}`, scaled);
      const { notes } = await mcp.ok('stack_update', { ...queue, images: [`web=${NEW_APP}`], set_env: ['MODE=fast'] });
      assert.deepEqual(view().stacks.queue.variables, {
        DB_PASSWORD: 'CANARY-db-password',
        EXTRA: 'some',
        MODE: 'fast',
      });
      assert.equal(view().stacks.queue.file, SWARM_FILE.replace(APP, NEW_APP));
      assert.deepEqual(web(view).env, ['DB_PASSWORD=CANARY-db-password', 'EXTRA=some', 'MODE=fast']);
      assert.deepEqual(web(view).running, running(NEW_APP, 4));
      assert.match(notes, /keeps the 4 replicas/);
    });

    on('an update whose tasks cannot start is put back', async ({ mcp, view }) => {
      const before = whole(view);
      const args = { ...queue, images: ['web=registry.test/broken:1'], set_env: ['MODE=fast'] };
      await mcp.fails('stack_update', args, /put back as it was/);
      assert.deepEqual(whole(view), before);
    });

    on('a rollback brings back the file, the variables and the image', async ({ mcp, view }) => {
      const before = view().stacks.queue;
      await mcp.ok('stack_update', { ...queue, images: [`web=${NEW_APP}`], unset_env: ['EXTRA'] });
      await mcp.ok('stack_rollback', queue);
      assert.deepEqual(view().stacks.queue.variables, before.variables);
      assert.ok(web(view).env.includes('EXTRA=some'));
      assert.deepEqual(web(view).running, running(APP, 2));
      // The registry has a newer build under that tag by now.
      assert.equal(view().hosts.local.containers['queue_web.1'].build, `${APP}#1`);
    });

    on(
      'a delete leaves the data, and a rollback brings the stack back onto it, as it was scaled',
      async ({ mcp, view }) => {
        await mcp.ok('service_update', { service: 'queue_web', replicas: 3 });
        const before = view().stacks.queue;
        assert.match((await mcp.ok('stack_delete', queue)).notes, /queue_data/);
        assert.deepEqual([view().stacks.queue, web(view)], [undefined, undefined]);
        assert.deepEqual(view().hosts.local.volumes.queue_data.files, { 'jobs.log': 'two jobs' });
        await mcp.ok('stack_rollback', queue);
        assert.deepEqual(view().stacks.queue.variables, before.variables);
        assert.deepEqual(web(view).running, running(APP, 3));
        assert.deepEqual(view().hosts.local.containers['queue_web.1'].mounts['/data'].files, {
          'jobs.log': 'two jobs',
        });
      },
    );
  }

  test('a pull moves the service onto the newest build of its tag', async (t) => {
    const { mcp, view } = await serveWorld(t);
    await mcp.ok('stack_update', { ...queue, pull: true });
    assert.equal(view().hosts.local.containers['queue_web.1'].build, `${APP}#2`);
    assert.equal(view().stacks.queue.file, SWARM_FILE);
  });

  test('an image that ran and crashed is reported, and not put back', async (t) => {
    const { mcp, view } = await serveWorld(t);
    await mcp.fails('stack_update', { ...queue, images: ['web=registry.test/crash:1'] }, /not rolled back/);
    assert.match(view().stacks.queue.file, /crash:1/);
    assert.match(web(view).image, /crash:1/);
  });

  test('what is bound to fail is refused, and changes nothing', async (t) => {
    const { mcp, view } = await serveWorld(t);
    const before = view();
    const fresh = { stack: 'mail', environment: 'local', type: 'swarm', content: SWARM_FILE };
    const onPort = SWARM_FILE.replace('    deploy:', '    ports: ["8080:80"]\n    deploy:');
    await mcp.fails('stack_deploy', { ...fresh, environment: 'other' }, /not a Swarm manager/);
    await mcp.fails('stack_deploy', { ...fresh, content: onPort }, /port 8080/);
    // Portainer would delete the Swarm stack's record.
    await mcp.fails('stack_deploy', { ...fresh, ...queue, type: 'compose' }, /is a swarm stack/);
    await mcp.fails('stack_update', { ...queue, images: ['web=registry.test/missing:1'] }, /Could not pull/);
    assert.deepEqual(view(), before);
  });

  test("a stack that runs Portainer's agent, or that Portainer did not start, is not deleted", async (t) => {
    const { mcp, view, world } = await serveWorld(t);
    const StackFileContent = 'services: { agent: { image: "registry.test/portainer/agent:2" } }';
    const SwarmID = world.state.hosts.local.swarm.ID;
    world.send('POST', '/stacks/create/swarm/string?endpointId=1', { Name: 'agents', SwarmID, StackFileContent });
    world.state.stacks = world.state.stacks.filter(({ Name }) => Name !== 'queue');
    const before = view();
    await mcp.fails('stack_delete', { stack: 'agents' }, /cut the connection/);
    await mcp.fails('stack_delete', queue, /outside Portainer/);
    assert.deepEqual(view(), before);
  });
});
