// Our own time for a large stack: 5,000 lines (100 services) and 500 variables, through stdio, against a loopback
// Portainer that answers at once. Each write keeps a revision on disk, and each run sends new text, so none is cached.
import { startServer } from '../support/client.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { stackContainer, stackRecord, stackWorld } from '../support/fake-stacks.ts';
import { median, report, timed } from './measure.ts';

const RUNS = 15;
const range = (count, make) => Array.from({ length: count }, (_, index) => make(index));

const service = (n) => [
  `  app${n}: # service ${n}`,
  '    image: app:1',
  '    restart: unless-stopped',
  '    environment:',
  ...range(5, (k) => `      SETTING_${k}: \${SECRET_${n * 5 + k}}`),
  ...range(20, (k) => `      LITERAL_${n}_${k}: "CANARY-${n}-${k}"`),
  '    labels:',
  ...range(20, (k) => `      - example.label${k}=service-${n}`),
];
const file = `services:\n${range(100, service).flat().join('\n')}\n`;
const Env = range(500, (n) => ({ name: `SECRET_${n}`, value: `CANARY-secret-${n}` }));
const { routes } = stackWorld(
  [stackRecord(1, 'large', { file, Env })],
  range(100, (n) => stackContainer('large', `app${n}`)),
);
const portainer = await fakePortainer(routes, { record: false });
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
  report(`${name} (5,000 lines, 500 variables)`, median(times), 'ms', { most: 100 });
}
await mcp.close();
portainer.close();
