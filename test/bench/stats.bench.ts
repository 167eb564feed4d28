// container_stats through stdio, against a fake Portainer that holds each sample for 2 s: the longest that Docker takes,
// since it waits for two ticks of a collector that runs once a second. The median of three calls.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { startBundle } from '../support/client.ts';
import { DOCKER, homelab } from '../support/docker-routes.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { median, report, timed, tokens } from './measure.ts';

const cpu = (total_usage, system_cpu_usage) => ({ cpu_usage: { total_usage }, system_cpu_usage, online_cpus: 4 });
const sample = {
  precpu_stats: cpu(1e9, 4e12),
  cpu_stats: cpu(1.02e9, 4.004e12),
  memory_stats: { usage: 3e8, limit: 16e9, stats: { inactive_file: 1e8 } },
  networks: { eth0: { rx_bytes: 5e7, tx_bytes: 2e6 } },
  pids_stats: { current: 12 },
};

for (const [count, bound] of [[60, { most: 5 }], [500]]) {
  const portainer = await fakePortainer({
    [`GET ${DOCKER}/info`]: { NCPU: 4, MemTotal: 16e9 },
    [`GET ${DOCKER}/containers/json`]: homelab(count).map((each) => ({ ...each, State: 'running' })),
    [`GET ${DOCKER}/containers/:id/stats`]: () => delay(2000, sample),
  });
  const mcp = await startBundle({ PORTAINER_URL: portainer.url });
  let answer;
  const times = [];
  for (let run = 0; run < 3; run++) times.push(await timed(async () => (answer = await mcp.ok('container_stats'))));
  assert.match(answer.notes, new RegExp(`${count} containers using`));
  report(`container_stats, ${count} running containers`, median(times) / 1000, 's', bound);
  if (bound) report(`container_stats, ${count} running containers, reply`, tokens(answer.all), 'tokens');
  await mcp.close();
  portainer.close();
}
