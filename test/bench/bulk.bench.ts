// 20 stacks of three services with nothing to update, through stdio, against a simulated Portainer on loopback. Each
// service has an image of its own, and the registry takes 300 ms to answer for one.
import { setTimeout as delay } from 'node:timers/promises';
import { startBundle } from '../support/client.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { createWorld } from '../support/world/world.ts';
import { median, report, timed } from './measure.ts';

const world = createWorld();
for (let n = 0; n < 20; n++) {
  const services = ['web', 'api', 'db'].map((name) => `  ${name}:\n    image: registry.test/${name}${n}:1\n`);
  const body = { Name: `stack${n}`, StackFileContent: `services:\n${services.join('')}` };
  world.send('POST', '/stacks/create/standalone/string?endpointId=1', body);
}
const slowly = (handle) => (request) => delay(300).then(() => handle(request));
const routes = Object.entries(world.routes).map(([line, handle]) => [
  line,
  line.includes('/distribution/') ? slowly(handle) : handle,
]);
const portainer = await fakePortainer(Object.fromEntries(routes), { record: false });
const mcp = await startBundle({ PORTAINER_URL: portainer.url, PORTAINER_MCP_LOG_LEVEL: 'error' });
const times = [];
for (let run = 0; run < 5; run++)
  times.push(
    await timed(async () => {
      const { text } = await mcp.ok('bulk_update', {});
      if (!text.includes('Up to date: 60 ')) throw new Error(text);
    }),
  );
report('bulk_update, 20 stacks with nothing to update', median(times), 'ms', { most: 3000 });
await mcp.close();
portainer.close();
