// Our own time for a stack of 5,000 lines and 500 variables: whole calls through stdio, against a loopback Portainer
// that answers at once. Each write keeps a revision on disk. The stored file is one that the server has just seen, as
// after an inspect; the changed file is new each time. A write also inspects every container, so the same size is
// measured with 20 services, where the file is the cost, and with 100.
import { createHash } from 'node:crypto';
import { startServer } from '../support/client.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { stackContainer, stackRecord, stackWorld } from '../support/fake-stacks.ts';
import { median, report, timed } from './measure.ts';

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

for (const [services, bound] of [
  [20, { most: 100 }],
  [100, {}],
]) {
  const portainer = await fakePortainer(largeStack(services).routes, { record: false });
  const mcp = await startServer({ PORTAINER_URL: portainer.url, PORTAINER_MCP_LOG_LEVEL: 'error' });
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
    const times = [];
    for (let run = 0; run < RUNS; run++) times.push(await timed(() => call(run)));
    report(`${name} (5,000 lines, ${services} services)`, median(times), 'ms', bound);
  }
  await mcp.close();
  portainer.close();
}
