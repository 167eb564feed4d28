// What ten times the input costs each tool, in processor time of the server's main thread. For each input in
// growth/inputs.ts, one built server makes the calls three times, on a new simulated Portainer each time: to warm up,
// at the input's size, and at ten times that. GROWTH=pattern keeps the inputs whose name fits, and GROWTH_OVER=http
// goes through HTTP instead of stdio.
import assert from 'node:assert/strict';
import { startBundle } from '../support/client.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { startTeamServer } from '../support/team-server.ts';
import { seededWorld } from '../support/world/seed.ts';
import { INPUTS, NOT_TIMED } from './growth/inputs.ts';
import { busyTime, report } from './measure.ts';

const { GROWTH = '', GROWTH_OVER } = process.env;
const PATIENCE_SECONDS = 600;

async function start(PORTAINER_URL) {
  const settings = { PORTAINER_URL, PORTAINER_TIMEOUT: String(PATIENCE_SECONDS) };
  if (GROWTH_OVER !== 'http') return startBundle(settings);
  const server = await startTeamServer(settings);
  return { ...(await server.connect('ptr_test-key')), pid: server.pid, close: server.stop };
}

/** A write that outlasts its answer is followed to its end. */
async function finish(mcp, tool, args) {
  const { text } = await mcp.ok(tool, args, { timeout: PATIENCE_SECONDS * 1000 });
  const id = /^Still running.*id[= ](\w+)/.exec(text)?.[1];
  if (id) await finish(mcp, 'changes', { id });
}

/** The milliseconds of each call, in a round for each of `sizes`. */
async function measure({ grow, earlier, calls }, sizes, portainer, mcp) {
  const rounds = [];
  for (const [round, size] of sizes.entries()) {
    const world = seededWorld({ deployReads: 0 });
    Object.assign(portainer.routes, world.routes, grow?.(world, size));
    for (const call of earlier?.(size).slice(sizes[round - 1]) ?? []) await finish(mcp, ...call);
    // Any write empties the server's caches, which hold the world before this one.
    await finish(mcp, 'tag_save', { name: 'another-world', create: true });
    const times = [];
    for (const call of calls(size)) {
      const before = busyTime(mcp.pid);
      await finish(mcp, ...call);
      times.push(busyTime(mcp.pid) - before);
    }
    rounds.push(times);
  }
  return rounds;
}

const brief = (args) => Object.entries(args).map(([key, value]) => (/^(kind|action)$/.test(key) ? value : key));

let tools = [];
for (const [name, input] of Object.entries(INPUTS).filter(([name]) => new RegExp(GROWTH).test(name))) {
  const { size } = input;
  const portainer = await fakePortainer({}, { record: false });
  const mcp = await start(portainer.url);
  try {
    tools = (await mcp.client.listTools()).tools.map((tool) => tool.name);
    const [, small, large] = await measure(input, [size, size, 10 * size], portainer, mcp);
    console.log(`${size} to ${10 * size} ${name}`);
    for (const [at, [tool, args]] of input.calls(size).entries()) {
      const times = `${Math.round(small[at])} to ${Math.round(large[at])} ms`;
      report(`  ${tool}(${brief(args)}), ${times}`, large[at] / small[at], 'times', { most: 15 });
    }
  } catch (error) {
    console.log(`FAILED: ${name}\n${error.message}`);
    process.exitCode = 1;
  }
  await mcp.close();
  portainer.close();
}

const timed = Object.values(INPUTS).flatMap(({ calls }) => calls(1).map(([tool]) => tool));
for (const [tool, why] of Object.entries(NOT_TIMED)) console.log(`Not timed: ${tool}, ${why}`);
const missing = tools.filter((tool) => !timed.includes(tool) && !(tool in NOT_TIMED));
assert.deepEqual(missing, [], 'Each of these tools needs a call in growth/inputs.ts');
