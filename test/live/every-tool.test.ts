import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { registryOf } from '../support/in-process.ts';
import { agent, atLeast, cluster, edge, hostWide } from '../support/live.ts';

const CALLS = process.env.PORTAINER_TEST_CALLS;
const skip =
  hostWide.skip ||
  (!CALLS && 'only a part of the suite ran') ||
  (!(cluster && agent && edge) && 'it needs a cluster, an agent and an edge agent');

test('every tool has answered a live test', { skip }, () => {
  const called = new Set(readFileSync(CALLS, 'utf8').split('\n'));
  const tools = registryOf({ PORTAINER_PROFILES: 'ALL,RAW' }).list();
  // Community Edition keeps no activity log, and git sources came with 2.43.
  const isAvailable = (name) => name !== 'activity_list' && (atLeast('2.43') || !name.startsWith('git_source_'));
  assert.deepEqual(
    tools.map(({ name }) => name).filter((name) => isAvailable(name) && !called.has(name)),
    [],
  );
});
