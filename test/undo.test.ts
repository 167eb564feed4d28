// Every write tool is called on the seeded world. It says that it cannot be undone, or undo finds the first state.
import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { scratchDirectory } from './support/client.ts';
import { fixture } from './support/fake-portainer.ts';
import { registryOf } from './support/in-process.ts';
import { seeded } from './support/random.ts';
import { writeCalls } from './support/world/calls.ts';
import { describeState, seededWorld } from './support/world/index.ts';
import { restore } from './support/world/sweep.ts';
import { wiredServer } from './support/world/wired.ts';

const CANNOT = /(This|Its changes, if any,) cannot be undone/;
const IN_PART = /This cannot be undone in full/;
const registry = registryOf({ PORTAINER_PROFILES: 'ALL,RAW' });
// The seeded repository is ahead of its stack, which therefore comes back on another commit.
const calls = [...writeCalls(registry)].filter(
  ({ tool, args }) => tool !== 'undo' && !(tool === 'stack_delete' && args.stack === 'blog'),
);
const stateDir = scratchDirectory();
const server = await wiredServer(undefined, stateDir);
const SEED = JSON.stringify(seededWorld().state);

function startAfresh() {
  server.world = restore({ state: SEED, files: [] }, stateDir);
}

/** What an undo is known to leave, by the path of its field. The data is compared where a container mounts it. */
const STAYS = [
  // It removes no image, no volume, and no git source or namespace that a deploy brought along.
  /^hosts\.[\w-]+\.(images|volumes|looseVolumes|folders)\b/,
  /^(sources\.|hosts\.|objects\.Namespace\/)fresh\./,
  // A restart is not taken back, and Portainer keeps the tags of an edge group that is static again.
  /restartedAt$|^edgeGroups\.shops\.tags/,
  // Nothing moves back to a node that was drained, and a service that is made again has no webhook.
  /^hosts\.[\w-]+\.containers\.\w+\.\d+\.|\.(running|pods)\.\d+$/,
  /\.webhook\.|^webhooks\./,
];

/** One line for each field. A rollback may tie an image to its digest, and name an anonymous volume in the file. */
function viewOf() {
  const lines = new Set();
  const walk = (value, path) => {
    if (typeof value === 'object' && value !== null) for (const key in value) walk(value[key], [...path, key]);
    else if (!STAYS.some((pattern) => pattern.test(path.join('.'))))
      for (const line of String(value).split('\n'))
        if (!/existing data|db-db:|^ +volumes:$/.test(line))
          lines.add(
            `${path.join('.')}: ${line.replace(/@sha256:\w+| \{ name: \w+ \}$/, '').replace(/^created$/, 'exited')}`,
          );
  };
  walk(describeState(server.world.state), []);
  return lines;
}

function assertView(wanted, message) {
  const now = viewOf();
  const only = (one, other, sign) => [...one].filter((line) => !other.has(line)).map((line) => `${sign} ${line}`);
  const lines = [...only(wanted, now, '-'), ...only(now, wanted, '+')];
  assert.ok(lines.length === 0, [message, ...lines.slice(0, 8)].join('\n'));
}

/** Docker lifts a limit only in a new container, which an undo asks about. */
async function tryUndo(args) {
  const answer = await server.call('undo', args);
  return /Docker cannot take that back/.test(answer.text) ? server.call('undo', { ...args, data: 'discard' }) : answer;
}

async function undo(args) {
  const answer = await tryUndo(args);
  assert.ok(!answer.isError, answer.all);
  return answer;
}

async function check({ tool, args, before = [], fails }) {
  startAfresh();
  for (const each of before) await server.call(each.tool, each.args);
  const first = viewOf();
  const preview = await server.call(tool, { ...args, dry_run: true });
  const answer = await server.call(tool, args);
  const second = viewOf();
  if (isDeepStrictEqual(first, second) || IN_PART.test(answer.all)) return;
  if (CANNOT.test(answer.all)) {
    if (!preview.isError) assert.match(preview.all, CANNOT);
    return assert.match((await server.call('undo')).text, /cannot be undone/);
  }
  const looked = await tryUndo({ dry_run: true });
  if (answer.isError && looked.isError) return;
  assert.ok(!looked.isError, looked.all);
  assertView(second, 'after a dry run');
  const undone = await undo();
  assertView(first, 'after the undo');
  if (fails || CANNOT.test(undone.all)) return;
  await undo();
  assertView(second, 'after the undo of the undo');
}

for (const name of new Set(calls.map(({ tool }) => tool)))
  test(`${name} can be undone, or says that it cannot`, async () => {
    const faults = [];
    for (const call of calls.filter(({ tool }) => tool === name))
      await check(call).catch((error) => faults.push(`${JSON.stringify(call.args)}: ${error.message}`));
    assert.ok(faults.length === 0, faults.join('\n'));
  });

test('a limit that was set in place is not lifted at the cost of the container', async () => {
  startAfresh();
  await server.call('container_update', { container: 'web', cpus: 0.5 });
  const limited = JSON.stringify(server.world.state.hosts);
  assert.match((await server.call('undo')).text, /would lack the files outside the volumes of web.*discard/s);
  assert.equal(JSON.stringify(server.world.state.hosts), limited);
});

test('a deploy keeps what was set by hand in a container that it replaces, and a recreation says that it went', async () => {
  startAfresh();
  const { Id } = Object.values(server.world.state.hosts)[0].containers.find(({ Name }) => Name === '/shop-web-1');
  const path = `/containers/${Id}/update`;
  await server.call('proxy_write', {
    api: 'docker',
    environment: 'local',
    method: 'POST',
    path,
    body: { Memory: 2 ** 27, MemorySwap: 2 ** 28 },
  });
  for (const how of [{ action: 'stop' }, { action: 'rename', new_name: 'store' }]) {
    const { all } = await server.call('stack_control', { stack: 'shop', ...how, dry_run: true });
    assert.match(all, /goes with the old container of web \(limits: /);
  }
  const change = { stack: 'shop', set_env: ['MODE=changed'] };
  const memory = () =>
    Object.values(server.world.state.hosts)[0].containers.find(({ Name }) => Name === '/shop-web-1').HostConfig.Memory;
  assert.match((await server.call('stack_update', change)).all, /given to the new container too: web \(limits: /);
  assert.equal(memory(), 2 ** 27);
  const afresh = { stack: 'shop', recreate: true };
  assert.match(
    (await server.call('stack_update', { ...afresh, dry_run: true })).all,
    /would go with the old container of web/,
  );
  assert.match((await server.call('stack_update', afresh)).all, /went with the old container of web \(limits: /);
  assert.ok(!memory());
});

test('records in format 1 are undone', async () => {
  for (const { tool, args, record } of fixture('undo-v1.json')) {
    startAfresh();
    const first = viewOf();
    await server.call(tool, args);
    const [name] = readdirSync(join(stateDir, 'undo'), { recursive: true }).filter((each) => each.endsWith('.json'));
    writeFileSync(join(stateDir, 'undo', name), JSON.stringify(record));
    await undo();
    assertView(first, tool);
  }
});

const lastId = async () => (await server.call('changes', { select: '[?id].id | [0]' })).text.replaceAll('"', '');

test('random writes, undone last first, end in the first state', async () => {
  // The seeded repository is ahead of its stack, and no undo brings back a commit.
  const plain = calls.filter(
    ({ before, fails, args }) => !before && !fails && ![args.stack, args.from].includes('blog'),
  );
  const faults = [];
  for (let seed = 1; seed <= Number(process.env.SEEDS ?? 6); seed++) {
    const random = seeded(seed);
    startAfresh();
    const made = [];
    while (made.length < 12) {
      const { tool, args } = random.pick(plain);
      const preview = await server.call(tool, { ...args, dry_run: true });
      if (preview.isError || CANNOT.test(preview.all)) continue;
      const view = viewOf();
      const { all } = await server.call(tool, args);
      // The view does not show that a file has come to name its volume.
      if (!isDeepStrictEqual(view, viewOf()) || /file now names/.test(all))
        made.push({ call: `${tool} ${JSON.stringify(args)}`, view, id: await lastId() });
    }
    try {
      while (made.length > 0) {
        await undo({ id: made.at(-1).id });
        assertView(made.at(-1).view, 'after the undo');
        made.pop();
      }
    } catch (error) {
      faults.push(`seed ${seed}, ${made.at(-1).call}: ${error.message}`);
    }
  }
  assert.ok(faults.length === 0, faults.join('\n'));
});
