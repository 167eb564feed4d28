// diagnose, fleet_search and changes over a fake fleet, through stdio. Each environment has 60 containers, copied from a recorded
// list, of which two have failed, and one stack. Every reply takes 50 ms. Each figure is one first call of a new server.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { clusterRoutes, NO_STACKS } from '../operations/fleet/builders.ts';
import { startBundle } from '../support/client.ts';
import { environment, fakePortainer, fixture, fixtureBytes, reply } from '../support/fake-portainer.ts';
import { memory, report, timed, tokens } from './measure.ts';

const LATENCY_MS = 50;
const recorded = fixture('docker-26.1/containers.json');
const agent = fixture('portainer-2.43/endpoints.json').find(({ Type }) => Type === 2);
const kindOf = (index) => ['exited1', 'oom'][index] ?? 'shop-web-1';
const containers = Array.from({ length: 60 }, (_, index) => ({
  ...recorded.find(({ Names }) => Names[0] === `/${kindOf(index)}`),
  Id: String(index).padStart(64, '0'),
  Names: [`/app-${index}`],
  Created: Math.floor(Date.now() / 1000) - (index === 1 ? 3600 : 300_000),
  ...(index > 1 && { Status: 'Up 3 days (healthy)' }),
}));
const bytes = (value) => Buffer.from(JSON.stringify(value));
const list = bytes(containers);
const inspected = [0, 1, 2].map((index) => fixtureBytes(`docker-26.1/inspect-${kindOf(index)}.json`));
const log = fixtureBytes('docker-26.1/logs-exited1-timestamps.bin');
const file = bytes({
  StackFileContent: 'services:\n  web:\n    image: app:1\n    environment:\n      TZ: ${TZ:-UTC}\n',
});

const pageOf = (all, query) => all.slice(query.get('start') - 1).slice(0, query.get('limit'));

async function run(count, hanging, tool, args) {
  const environments = Array.from({ length: count }, (_, index) => ({
    ...agent,
    Id: index + 1,
    Name: `site-${index + 1}`,
  }));
  const routes = {
    'GET /endpoints': ({ query }) => pageOf(environments, query),
    'GET /stacks': () => environments.map(({ Id }) => ({ Id, Name: 'shop', Type: 2, EndpointId: Id, Status: 1 })),
    'GET /stacks/:stack/file': () => file,
    'GET /users/me': () => ({ Id: 1, Role: 1 }),
    'GET /endpoints/:id/docker/containers/json': () => list,
    'GET /endpoints/:id/docker/containers/:container/json': ({ params }) => inspected[Math.min(2, params.container)],
    'GET /endpoints/:id/docker/containers/:container/logs': () => log,
    'GET /endpoints/:id/docker/services': () => reply(503, { message: 'This node is not a swarm manager.' }),
  };
  // The last environments hang, which is the worst place for them.
  const slowly = (answer) => (request) =>
    delay(LATENCY_MS).then(() => (request.params.id > count - hanging ? undefined : answer(request)));
  const portainer = await fakePortainer(
    Object.fromEntries(Object.entries(routes).map(([key, answer]) => [key, slowly(answer)])),
    { record: false },
  );
  const mcp = await startBundle({ PORTAINER_URL: portainer.url });
  let answer;
  const ms = await timed(async () => {
    answer = await mcp.ok(tool, args);
  });
  const { peak } = memory(mcp.pid);
  await mcp.close();
  portainer.close();
  assert.match(answer.text, /container\/app-1\t/);
  assert.equal(answer.notes.includes('Not reached'), hanging > 0, answer.notes);
  return { seconds: ms / 1000, peak, size: tokens(answer.all) };
}

for (const [tool, args] of [
  ['diagnose', {}],
  ['fleet_search', { query: 'app-1' }],
  ['changes', {}],
]) {
  const usual = await run(200, 0, tool, args);
  report(`${tool}, 200 environments`, usual.seconds, 's', { most: 3 });
  report(`${tool}, 200 environments, reply`, usual.size, 'tokens');
  report(`${tool}, 200 environments of which 5 hang`, (await run(200, 5, tool, args)).seconds, 's', { most: 11 });
  const large = await run(2000, 0, tool, args);
  report(`${tool}, 2,000 environments`, large.seconds, 's', { most: 30 });
  report(`${tool}, 2,000 environments, peak memory`, large.peak, 'MiB', { most: 250 });
}

const byVariable = await run(200, 0, 'fleet_search', { query: 'PATH', limit: 2 });
report('fleet_search by variable name, 200 environments', byVariable.seconds, 's');
report('fleet_search by variable name, 200 environments, peak memory', byVariable.peak, 'MiB');

// The same number of clusters, each with the recorded pods and Deployments, of which five have failed.
const cluster = clusterRoutes(
  Object.fromEntries(['pods', 'deployments'].map((kind) => [kind, fixture(`k8s-1.34/${kind}.json`).items])),
);
const clusters = Array.from({ length: 200 }, (_, index) => environment(index + 1, `site-${index + 1}`, { Type: 6 }));
const routes = Object.entries({
  ...NO_STACKS,
  ...cluster,
  'GET /endpoints': ({ query }) => pageOf(clusters, query),
}).map(([key, answer]) => [
  key,
  (request) => delay(LATENCY_MS).then(() => (typeof answer === 'function' ? answer(request) : answer)),
]);
const portainer = await fakePortainer(Object.fromEntries(routes));
const mcp = await startBundle({ PORTAINER_URL: portainer.url });
const ms = await timed(async () => assert.match((await mcp.ok('diagnose')).text, /site-1, .*deployment\/crash\t/));
report('diagnose, 200 clusters', ms / 1000, 's', { most: 3 });
report('diagnose, 200 clusters, requests', portainer.requests.length, 'requests');
await mcp.close();
portainer.close();
