// Every write tool is called on the seeded world, and broken at its requests. SWEEP=full gives each request each fault
// in a run of its own, on both versions. SWEEP_SEED picks other faults for the short form.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { registryOf } from './support/in-process.ts';
import { seeded } from './support/random.ts';
import { writeCalls } from './support/world/calls.ts';
import { VERSIONS } from './support/world/index.ts';
import { isChange, sweeper } from './support/world/sweep.ts';
import { LINK_FAULTS } from './support/world/wired.ts';

const IS_FULL = process.env.SWEEP === 'full';
const FAULTS = Object.keys(LINK_FAULTS);
const LEAVE_NO_TRACE = ['exec', 'backup', 'environment_snapshot'];

const registry = registryOf({ PORTAINER_PROFILES: 'ALL,RAW' });
const calls = [...writeCalls(registry)];
const prepare = await sweeper();

async function sweepFully(write) {
  for (const at of write.requests.keys())
    for (const fault of FAULTS)
      await write
        .breakLink((index) => index === at && fault)
        .catch((error) =>
          assert.fail(`${fault} at ${write.requests[at].method} ${write.requests[at].url}: ${error.message}`),
        );
  return write.requests.length * FAULTS.length + (await write.kill(() => true));
}

/** One run in which each request fails in turn, and one for a kill at each change. */
async function sweepBriefly(write, random) {
  const failed = new Set();
  // Whatever is asked again after its fault gets through.
  await write.breakLink((_, { method, url }) => {
    // A stream that broke is asked for again under another id.
    const asked = method + url.replace(/\/exec\/\w+/, '/exec');
    return !failed.delete(asked) && failed.add(asked) && random.pick(FAULTS);
  });
  if (write.steps.length < 2) return 1;
  const moments = write.requests.map(() => random.pick(['before', 'after']));
  return 1 + (await write.kill((moment, index, request) => isChange(request) && moment === moments[index]));
}

for (const { name } of registry.list().filter(({ name }) => registry.effectOf(name) !== 'read')) {
  test(`${name} ends in the old state or the new one, whatever breaks`, async (t) => {
    const random = seeded(Number(process.env.SWEEP_SEED ?? 1));
    const [swept, answers] = [new Set(), []];
    let [runs, hasWorked] = [0, false];
    for (const call of calls.filter(({ tool }) => tool === name)) {
      const versions = IS_FULL ? VERSIONS : [name.startsWith('stack') ? random.pick(VERSIONS) : VERSIONS.at(-1)];
      // From 2.44, polling is set on the git source.
      for (const version of call.args.auto_update ? [...versions, '2.45'] : versions) {
        const write = await prepare(call, version);
        answers.push(`${JSON.stringify(call.args)}: ${write.answer.all}`);
        hasWorked ||= !write.answer.isError && (LEAVE_NO_TRACE.includes(name) || write.isChanged());
        // Calls that send the same changes take the same path.
        const path = [IS_FULL && version, write.steps].join();
        if (write.steps.length === 0 || swept.has(path)) continue;
        swept.add(path);
        runs += await (IS_FULL ? sweepFully(write) : sweepBriefly(write, random)).catch((error) =>
          assert.fail(`${JSON.stringify(call.args)} on ${version}: ${error.message}`),
        );
      }
    }
    assert.ok(
      hasWorked,
      `No call succeeded and changed something. See the vocabulary in calls.ts.\n${answers.join('\n')}`,
    );
    t.diagnostic(`${runs} runs`);
  });
}
