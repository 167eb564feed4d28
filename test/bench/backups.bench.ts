// Backups and moves through stdio, on a real Portainer with an agent. The data is 600 MB that does not compress, in 60
// files, and the host's caches are written out before each run. The yardsticks run in a container that Portainer
// creates, starts and waits for. The direct pipe is Docker's archive of one host streamed into the other's, through
// Portainer. A backup and cp are medians of five, the others single runs. Memory is the peak of a fresh server that handles 2 GB.
import { execSync } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import {
  API_KEY,
  agent,
  dockerApi,
  hostWide,
  IMAGE,
  PORTAINER_URL,
  pullImage,
  socket,
  startLive,
} from '../support/live.ts';
import { backupIn, backupVolumes } from '../support/live-backups.ts';
import { dataStack, fileOf, idle } from '../support/live-data.ts';
import { median, memory, report, timed } from './measure.ts';

if (hostWide.skip || !agent) {
  console.log(`Backups are not measured: ${hostWide.skip || 'there is no agent'}.`);
  process.exit();
}

const [cleanUps, leftovers] = [[], []];
const scope = { after: (step) => cleanUps.push(step) };
let kept;
let mcp = await startLive();
const stack = dataStack(scope, { ok: (...call) => mcp.ok(...call) }, socket, 'bench');
const there = dataStack(scope, { ok: (...call) => mcp.ok(...call) }, agent, stack.name);
const fill = (from, to) =>
  stack.run('db', `for n in $(seq ${from} ${to}); do head -c 10000000 /dev/urandom > /data/$n; done`);

/** A container with the stack's volume at /data, and a new one at /copy. */
async function container(environment, line, work) {
  const docker = dockerApi(environment);
  const HostConfig = { NetworkMode: 'none', Binds: environment === socket ? [`${stack.name}_data:/data`] : [] };
  const { Id } = await docker('POST', '/containers/create', {
    Image: IMAGE,
    Cmd: ['sh', '-c', line],
    Volumes: { '/copy': {} },
    HostConfig,
  });
  leftovers.push(() => docker('DELETE', `/containers/${Id}?force=true&v=true`));
  return work(docker, Id);
}

const inContainer = (line) =>
  container(socket, line, async (docker, id) => {
    await docker('POST', `/containers/${id}/start`, {});
    await docker('POST', `/containers/${id}/wait`, {});
  });

const archive = ({ Id }, id, path, method) =>
  http.request(`${PORTAINER_URL}/api/endpoints/${Id}/docker/containers/${id}/archive?path=${path}`, {
    method,
    headers: { 'x-api-key': API_KEY },
  });

const pipe = () =>
  container(socket, '', (_, from) =>
    container(agent, '', async (_, to) => {
      const [reply] = await once(archive(socket, from, '/data', 'GET').end(), 'response');
      await once(reply.pipe(archive(agent, to, '/copy', 'PUT')), 'response');
    }),
  );

async function seconds(work, runs = 5) {
  const times = [];
  for (let run = 0; run < runs; run++) {
    execSync('sync');
    times.push(await timed(work));
    for (const remove of leftovers.splice(0)) await remove();
    for (const name of await backupVolumes(socket, stack.name)) if (name !== kept) await drop(name);
  }
  return median(times) / 1000;
}

const move = (from, to) =>
  mcp.ok('stack_control', {
    ...from.target,
    action: 'migrate',
    target_environment: to.target.environment,
    data: 'copy',
  });
const drop = (name) => dockerApi(socket)('DELETE', `/volumes/${name}`);

try {
  await pullImage(agent, IMAGE);
  await stack.ok('stack_deploy', { content: fileOf(idle('db', 'volumes: ["data:/data"]'), 'volumes: {data: {}}\n') });
  await fill(1, 60);
  const answers = [];
  const ours = await seconds(async () => answers.push(await stack.ok('data_backup')));
  const paused = median(answers.map(({ text }) => Number(/Paused for ([\d.]+) s/.exec(text)[1])));
  const [packed, copied, synced] = [
    await seconds(() => inContainer('tar czf /copy/data.tgz /data'), 1),
    await seconds(() => inContainer('cp -a /data /copy')),
    await seconds(() => inContainer('cp -a /data /copy; sync')),
  ];
  const piped = await seconds(pipe, 1);
  for (const [name, time] of Object.entries({
    data_backup: ours,
    'its pause': paused,
    'tar czf': packed,
    'cp -a': copied,
    'cp -a and sync': synced,
    'direct pipe': piped,
  }))
    report(`600 MB, ${name}`, time, 's');
  report('tar czf over data_backup', packed / ours, '×', { least: 3 });
  report('data_backup over cp -a', ours / copied, '×', { most: 1.5 });
  report('its pause over cp -a', paused / copied, '×');
  kept = backupIn(await stack.ok('data_backup'));
  report('600 MB, data_restore', await seconds(() => stack.ok('data_restore'), 1), 's');
  execSync('sync');
  const moved = (await timed(() => move(stack, there))) / 1000;
  report('600 MB, migrate, from the call to a healthy stack', moved, 's');
  report('its speed beside the direct pipe', piped / moved, '×', { least: 0.5 });

  await move(there, stack);
  await dockerApi(agent)('DELETE', `/volumes/${stack.name}_data`);
  await fill(61, 200);
  for (const [name, work] of Object.entries({
    'backup and download': async () => drop(backupIn(await mcp.ok('data_backup', { ...stack.target, download: true }))),
    migrate: () => move(stack, there),
  })) {
    await mcp.close();
    mcp = await startLive();
    execSync('sync');
    report(`2 GB, ${name}`, (await timed(work)) / 1000, 's');
    report(`2 GB, ${name}, peak memory`, memory(mcp.pid).peak, 'MiB', { most: 110 });
  }
} finally {
  await mcp.close();
  for (const step of [...leftovers, ...cleanUps]) await step();
}
