// A stack of 5,000 lines and 500 variables, through stdio, against a loopback Portainer that answers at once. Our own
// time is that of the server's main thread; the whole call adds the client, that Portainer, and syncing a revision to
// disk. The stored file is one that the server has just seen, as after an inspect; the changed file is new each time.
// A write also inspects every container, so the same size is measured with 20 services and with 100.
import { createHash } from 'node:crypto';
import { startBundle } from '../support/client.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { stackContainer, stackRecord, stackWorld } from '../support/fake-stacks.ts';
import { busyTime, median, report, timed } from './measure.ts';

const [LINES, VARIABLES, RUNS] = [5000, 500, 15];
const range = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const secret = (seed) => createHash('sha256').update(seed).digest('base64url').slice(0, 20);

function largeStack(services) {
  const references = VARIABLES / services;
  const half = (LINES / services - references - 5) / 2;
  const service = (n) => [
    `  app${n}: # service ${n}`,
    '    image: app:1',
    '    restart: unless-stopped',
    '    environment:',
    ...range(references, (k) => `      SETTING_${k}: \${SECRET_${n * references + k}}`),
    ...range(half, (k) => `      LITERAL_${n}_${k}: "${secret(`${n} ${k}`)}"`),
    '    labels:',
    ...range(half, (k) => `      - example.label${k}=service-${n}`),
  ];
  const file = `services:\n${range(services, service).flat().join('\n')}\n`;
  const Env = range(VARIABLES, (n) => ({ name: `SECRET_${n}`, value: secret(`${n}`) }));
  return stackWorld(
    [stackRecord(1, 'large', { file, Env })],
    range(services, (n) => stackContainer('large', `app${n}`)),
  );
}

for (const services of [20, 100]) {
  const portainer = await fakePortainer(largeStack(services).routes, { record: false });
  const mcp = await startBundle({ PORTAINER_URL: portainer.url, PORTAINER_MCP_LOG_LEVEL: 'error' });
  const update = (args) => mcp.ok('stack_update', { stack: 'large', ...args });
  const cases = {
    stack_inspect: () => mcp.ok('stack_inspect', { stack: 'large' }),
    'stack_update, preview of an image': (run) => update({ images: [`app${run}=app:3`], dry_run: true }),
    'stack_update, an image': (run) => update({ images: [`app${run}=app:2`] }),
    'stack_update, a variable': (run) => update({ set_env: [`SECRET_${run}=changed`] }),
    'stack_update, a value in the file': (run) => update({ set_env: [`LITERAL_${run}_0=changed`] }),
    'stack_update, an edit': (run) => update({ edits: [{ find: `# service ${run}\n`, replace: '# edited\n' }] }),
  };
  for (const [name, call] of Object.entries(cases)) {
    const [own, whole] = [[], []];
    for (let run = 0; run < RUNS; run++) {
      const before = busyTime(mcp.pid);
      whole.push(await timed(() => call(run)));
      own.push(busyTime(mcp.pid) - before);
    }
    report(`${name}, ${services} services, our own time`, median(own), 'ms', { most: 400 });
    report(`${name}, ${services} services, whole call`, median(whole), 'ms');
  }
  await mcp.close();
  portainer.close();
}
