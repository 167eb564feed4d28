// Requests that Portainer carries out only in part, while their reply is lost.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { composeDown } from '../support/world/compose.ts';
import { engineAt } from '../support/world/hosts.ts';
import { seededWorld } from '../support/world/index.ts';
import { swarmDown } from '../support/world/swarm-stacks.ts';
import { restore, snapshot } from '../support/world/sweep.ts';
import { LINK_FAULTS, wiredServer } from '../support/world/wired.ts';

const [STOPPED, FAILED] = [2, 4];
const recordOf = (world, name) => world.state.stacks.find(({ Name }) => Name === name);
const start = () => wiredServer(seededWorld({ version: '2.43' }), scratchDirectory());
const markFailed = (record, Message) =>
  Object.assign(record, { Status: FAILED, DeploymentStatus: [{ Status: FAILED, Time: 1, Message }] });

/** Does `instead` in place of the first change to a stack, and loses the reply. */
function breakOff(server, instead) {
  server.intercept = ({ method, path }, pass) => {
    if (method === 'GET' || !path.startsWith('/stacks/')) return pass();
    server.intercept = (_request, next) => next();
    instead();
    return LINK_FAULTS['drop the request']();
  };
}

for (const [stack, down] of Object.entries({ queue: swarmDown, blog: composeDown })) {
  const target = { stack, environment: 'local' };
  const removals = {
    stop: { call: ['stack_control', { ...target, action: 'stop' }], says: /^Stopped/, status: STOPPED },
    delete: { call: ['stack_delete', target], says: /^Deleted/, status: undefined },
  };
  for (const [name, { call, says, status }] of Object.entries(removals)) {
    const halfWay = (world) => {
      down(engineAt(world.state, 1), stack);
      if (name === 'stop') markFailed(recordOf(world, stack), 'context canceled');
    };

    describe(`a ${name} of ${stack} that Portainer gives up half-way`, () => {
      test('is finished when its reply is lost', async () => {
        const server = await start();
        breakOff(server, () => halfWay(server.world));
        assert.match((await server.call(...call)).text, says);
        assert.equal(recordOf(server.world, stack)?.Status, status);
      });

      test('is finished after a power cut', async () => {
        const first = await start();
        let cut;
        breakOff(first, () => {
          halfWay(first.world);
          cut = snapshot(first.world, first.stateDir);
        });
        await first.call(...call);
        const stateDir = scratchDirectory();
        const server = await wiredServer(restore(cut, stateDir), stateDir);
        await server.resume();
        const [, id] = /changes id=(\w+)/.exec((await server.call('guide')).all);
        assert.match((await server.call('changes', { id })).text, says);
        assert.equal(recordOf(server.world, stack)?.Status, status);
      });
    });
  }
}

test("a start that fails gives Portainer's reason although its reply is lost", async () => {
  const server = await start();
  const target = { stack: 'queue', environment: 'local' };
  await server.call('stack_control', { ...target, action: 'stop' });
  breakOff(server, () => markFailed(recordOf(server.world, 'queue'), 'no address pool is left'));
  const { all, isError } = await server.call('stack_control', { ...target, action: 'start' });
  assert.equal(isError, true, all);
  assert.match(all, /no address pool is left/);
});
