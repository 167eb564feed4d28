// Random sequences of stack operations. After each, every planted file is in its service, or nothing has changed.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { IMAGE, live, startLive } from '../support/live.ts';
import { dataStack } from '../support/live-data.ts';
import { seeded } from '../support/random.ts';
import { heldPort } from '../support/stacks.ts';

const FIRST_SEED = Number(process.env.FIRST_SEED ?? 1);
const SEQUENCES = Number(process.env.SEQUENCES ?? 3);
const STEPS = 10;

/** Each service is known by its ROLE, whatever it is called. `shared` holds one file for both. */
function fileOf({ services, port }) {
  const lines = services.flatMap(({ role, name, storage, value, containerName }) => [
    `  ${name}:`,
    `    image: ${IMAGE}`,
    '    command: sleep 3600',
    '    init: true',
    '    healthcheck: {test: "true", interval: 1s}',
    `    labels: {role: ${role}, value: "${value}"}`,
    ...(containerName ? [`    container_name: ${containerName}`] : []),
    ...(port && role === 'b' ? [`    ports: ["${port}:80"]`] : []),
    '    volumes:',
    `      - ${storage}/data`,
    '      - shared:/shared',
  ]);
  return ['services:', ...lines, 'volumes:', ...['shared', 'a1', 'a2', 'b1', 'b2'].map((key) => `  ${key}:`), ''].join(
    '\n',
  );
}

describe('sequences of stack operations', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  for (let seed = FIRST_SEED; seed < FIRST_SEED + SEQUENCES; seed++) {
    test(`seed ${seed} loses no planted file`, async (t) => {
      const [random, stack, folder, taken] = [seeded(seed), dataStack(t, mcp), scratchDirectory(), await heldPort(t)];
      const storage = (role) =>
        random.pick(['', '', `${role}1:`, `${role}2:`, `${folder}/${role}1:`, `${folder}/${role}2:`, `./${role}:`]);
      const model = { services: ['a', 'b'].map((role) => ({ role, name: role, storage: storage(role), value: 0 })) };
      await stack.ok('stack_deploy', { content: fileOf(model) });
      const byRole = async () =>
        new Map(Object.entries(await stack.containers()).map(([name, { Config }]) => [Config.Labels.role, name]));
      const history = [];
      let planted = 0;

      /** Tries it without a choice first, and then with copy. */
      async function attempt(tool, args) {
        for (const data of [undefined, ...(tool === 'stack_delete' ? [] : ['copy'])]) {
          const facts = (await stack.listed()) && (await stack.facts());
          const { isError, all } = await mcp.call(tool, { ...stack.target, ...args, data });
          history.push(`${tool} ${JSON.stringify({ ...args, data })}\n${all}`);
          if (!isError) return true;
          if (/put back as it was/.test(all)) return false;
          assert.deepEqual((await stack.listed()) && (await stack.facts()), facts, history.join('\n\n'));
          if (!/data: "copy"/.test(all)) return false;
        }
        return false;
      }
      const edit = (change) => async () => {
        const service = random.pick(model.services);
        Object.assign(service, change(service));
        await attempt('stack_update', await stack.withContent(fileOf(model)));
      };
      const operations = [
        edit(({ value }) => ({ value: value + 1 })),
        edit(({ role }) => ({ storage: storage(role) })),
        edit(({ role }) => ({ storage: storage(role) })),
        edit(({ role }) => ({ name: `${role}${random.int(1, 99)}` })),
        edit(({ role, containerName }) => ({
          containerName: containerName ? undefined : `${stack.name}-named-${role}`,
        })),
        async () => attempt('stack_update', await stack.withContent(fileOf({ ...model, port: taken }))),
        () => attempt('stack_update', { recreate: true }),
        () => attempt('stack_rollback', {}),
        () => attempt('stack_rollback', { revision: 1 }),
        () => attempt('stack_control', { action: 'restart' }),
        async () =>
          (await attempt('stack_control', { action: 'stop' })) &&
          assert.ok(await attempt('stack_control', { action: 'start' }), history.join('\n\n')),
        async () =>
          (await attempt('stack_delete', {})) && assert.ok(await attempt('stack_rollback', {}), history.join('\n\n')),
      ];

      for (let step = 0; step < STEPS; step++) {
        planted++;
        for (const [role, name] of await byRole())
          await stack.run(name, `touch /data/${role}${planted} /shared/${role}${planted}`);
        await random.pick(operations)();
        const roles = await byRole();
        assert.deepEqual([...roles.keys()].sort(), ['a', 'b'], history.join('\n\n'));
        for (const [role, name] of roles) {
          const counts = await stack.run(name, `ls /data | grep -c ${role}; ls /shared | wc -l`);
          assert.equal(counts, `${planted}\n${2 * planted}`, `${role} has ${counts} after:\n${history.join('\n\n')}`);
        }
      }
    });
  }
});
