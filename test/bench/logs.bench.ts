// A search of 200,000 log lines in 20 containers, through stdio: peak memory for short and for long lines.
import assert from 'node:assert/strict';
import { container } from '../operations/fleet/builders.ts';
import { startBundle } from '../support/client.ts';
import { DOCKER, frame } from '../support/docker-routes.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { memory, report } from './measure.ts';

const containers = Array.from({ length: 20 }, (_, index) => container(`app-${index}`));

for (const length of [350, 3000]) {
  const line = (index) => `${index % 100 ? 'info' : 'error'} request ${index} `.padEnd(length, 'served a page ');
  const log = Buffer.concat(
    Array.from({ length: 10_000 }, (_, index) => frame(1, `2026-05-01T10:00:00.000000000Z ${line(index)}\n`)),
  );
  const portainer = await fakePortainer(
    {
      [`GET ${DOCKER}/containers/json`]: containers.map(({ summary }) => summary),
      [`GET ${DOCKER}/services`]: [],
      [`GET ${DOCKER}/containers/:id/json`]: containers[0].inspected,
      [`GET ${DOCKER}/containers/:id/logs`]: ({ query }) => (query.get('tail') === '1' ? Buffer.alloc(0) : log),
    },
    { record: false },
  );
  const mcp = await startBundle({ PORTAINER_URL: portainer.url });
  const { notes } = await mcp.ok('logs', { search: 'error' });
  const { peak } = memory(mcp.pid);
  await mcp.close();
  portainer.close();
  report(`logs, searching 200,000 lines of ${length} bytes, peak memory`, peak, 'MiB');
  assert.match(notes, /2000 matches in 200000 lines/);
}
