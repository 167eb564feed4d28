// 20,000 mixed calls over stdio, 16 at a time, while one reply in eight is a fault and one call in ten is cancelled.
// Every call that was not cancelled must be answered. Memory is the median of each fifth of the run.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { assertNoLeak } from '../support/client.ts';
import { recordedDocker } from '../support/docker-routes.ts';
import { fakePortainer, reply } from '../support/fake-portainer.ts';
import { seeded } from '../support/random.ts';
import { median, memory, report } from './measure.ts';
import { OURS, overStdio, textOf } from './servers.ts';

const TOTAL = 20_000;
const random = seeded(1);
const FAULTS = [
  ({ response }) => void response.socket.resetAndDestroy(),
  () => undefined,
  () => reply(500, { message: 'failed' }),
  () => reply(200, '<html><title>Sign in</title></html>', { 'content-type': 'text/html' }),
  () => reply(200, '[{"cut', { 'content-type': 'application/json' }),
];
const CALLS = [
  ['container_list', {}],
  ['container_inspect', { container: 'healthy' }],
  ['container_inspect', { container: 'missing' }],
  ['logs', { container: 'mux', search: 'err' }],
  ['environment_list', { select: '[].name' }],
  ['docker_proxy', { path: '/services', select: '[].Spec' }],
  ['proxy_write', { api: 'portainer', method: 'POST', path: '/tags', body: '{}' }],
  ['logs', { unknown: true }],
];

const faulty = (route) => (request) => {
  const chosen = random.chance(1 / 8) ? random.pick(FAULTS) : route;
  return typeof chosen === 'function' ? chosen(request) : chosen;
};
const routes = Object.entries(recordedDocker()).map(([line, route]) => [line, faulty(route)]);
const portainer = await fakePortainer({ ...Object.fromEntries(routes), 'POST /tags': {} }, { record: false });
const session = await overStdio(OURS, {
  PORTAINER_URL: portainer.url,
  PORTAINER_TIMEOUT: '0.3',
  PORTAINER_PROFILES: 'ALL,RAW',
});

const counts = { sent: 0, answered: 0, errors: 0, cancelled: 0 };
const samples = [];
async function worker() {
  while (counts.sent < TOTAL) {
    if (counts.sent++ % 100 === 0) samples.push(memory(session.pid).now);
    const answer = session.call(...random.pick(CALLS));
    if (random.chance(0.1)) {
      const cancel = session.cancellerOfLast();
      await delay(random.int(0, 10));
      cancel();
      counts.cancelled++;
      continue;
    }
    const result = await answer;
    assertNoLeak(textOf(result));
    assert.doesNotMatch(textOf(result), /unexpectedly/);
    counts.answered++;
    if (result.isError) counts.errors++;
  }
}
await Promise.all(Array.from({ length: 16 }, worker));

report(
  'soak, calls answered',
  counts.answered,
  `of ${TOTAL - counts.cancelled} not cancelled, ${counts.errors} as errors`,
  { least: TOTAL - counts.cancelled },
);
const fifths = [0, 1, 2, 3, 4].map((fifth) => median(samples.slice(fifth * 40, fifth * 40 + 40)));
console.log(`soak, memory in each fifth: ${fifths.map(Math.round).join(', ')} MiB`);
report('soak, last fifth over second', fifths[4] / fifths[1], '×', { most: 1.1 });
await session.close();
portainer.close();
