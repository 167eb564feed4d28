// Start-up, memory, tokens before the first answer, and time added to a call, beside the official server if installed.
// Both get the same loopback Portainer and the same `select`. Time added is the median call less the median direct GET.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { DOCKER, homelab } from '../support/docker-routes.ts';
import { fakePortainer, reply } from '../support/fake-portainer.ts';
import { median, memory, report, timed, tokens } from './measure.ts';
import { OFFICIAL, OURS, overStdio, startUp, textOf } from './servers.ts';

const LIST = `${DOCKER}/containers/json`;
const portainer = await fakePortainer({}, { record: false });
const settings = { PORTAINER_URL: portainer.url };
const serveList = (containers) => {
  portainer.routes[`GET ${LIST}`] = reply(200, JSON.stringify(containers), { 'content-type': 'application/json' });
};
// It looks at every container, and keeps one in twenty.
const probe = {
  environment_id: 1,
  path: '/containers/json',
  select: "[?State=='exited' || Names[0]=='/jellyfin-app-1'].{name:Names[0],image:Image}",
};
const SIZES = [
  { name: '2 KB', bytes: 2000, calls: 3000, least: 3 },
  { name: '200 KB', bytes: 200_000, calls: 300, least: 3 },
  { name: '5 MB', bytes: 5_000_000, calls: 21, least: 2 },
];

async function medianOf(count, work) {
  const times = [];
  for (let run = 0; run < count; run++) times.push(await work());
  return median(times);
}

async function timeAdded(session, { bytes, calls }) {
  serveList(homelab(Math.round(bytes / JSON.stringify(homelab(1)).length)));
  const agent = new Agent({ keepAlive: true });
  const direct = () =>
    timed(async () => buffer((await once(get(`${portainer.url}/api${LIST}`, { agent }), 'response'))[0]));
  const through = () =>
    timed(async () => assert.match(textOf(await session.call('docker_proxy', probe)), /jellyfin-app-1/));
  await medianOf(calls / 3, through);
  return (await medianOf(calls, through)) - (await medianOf(calls, direct));
}

async function measure(server) {
  const figures = {
    'start to tools/list': [await medianOf(server === OURS ? 21 : 5, () => startUp(server, settings)), 'ms', 20],
  };
  const session = await overStdio(server, settings);
  const listed = await session.request('tools/list');
  await delay(1000);
  figures['idle memory'] = [memory(session.pid).now, 'MiB', 2];
  // The official server answers the first call with its guide.
  serveList(homelab(1));
  const first = textOf(await session.call('docker_proxy', probe));
  const guide = first.includes('jellyfin-app-1') ? '' : first;
  figures['tokens before the first answer'] = [
    tokens(JSON.stringify(listed) + session.instructions + guide),
    'tokens',
    9,
  ];
  await session.call('docker_proxy', probe);
  await delay(1000);
  figures['memory after a call'] = [memory(session.pid).now, 'MiB'];
  for (const size of SIZES) figures[`time added at ${size.name}`] = [await timeAdded(session, size), 'ms', size.least];
  await session.close();
  return figures;
}

const ours = await measure(OURS);
const BOUNDS = { 'time added at 2 KB': { most: 0.5 } };
for (const [name, [value, unit]] of Object.entries(ours)) report(name, value, unit, BOUNDS[name]);

serveList(homelab(60));
const session = await overStdio(OURS, settings);
report('60 containers', tokens(textOf(await session.call('container_list', {}))), 'tokens', { most: 2100 });
await session.close();

if (OFFICIAL) {
  for (const [name, [value, unit, least]] of Object.entries(await measure(OFFICIAL))) {
    report(`official, ${name}`, value, unit);
    report(`official over ours, ${name}`, value / ours[name][0], '×', { least });
  }
} else console.log('mcp-portainer is not installed, so nothing was compared.');
portainer.close();
