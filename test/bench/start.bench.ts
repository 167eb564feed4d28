// From spawning to the answer of tools/list, for each way of installing: medians of 15 runs, and of 3 of the official
// server. The container image runs a copy of the clone's dist/.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { unpackExtension } from '@anthropic-ai/mcpb';
import { BUNDLE, scratchDirectory } from '../support/client.ts';
import { median, report } from './measure.ts';
import { OFFICIAL, startUp } from './servers.ts';

const folder = scratchDirectory();
const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' }).trim();
const tarball = run('npm', 'pack', '--silent', '--pack-destination', folder);
run('npm', 'install', '--silent', '--global', '--prefix', folder, join(folder, tarball));
run(process.execPath, '--import', 'tsx', 'scripts/mcpb.ts', join(folder, 'bundle.mcpb'));
await unpackExtension({ mcpbPath: join(folder, 'bundle.mcpb'), outputDir: join(folder, 'desktop'), silent: true });

async function medianStart(server, runs) {
  const times = [];
  while (times.length < runs) times.push(await startUp(server, { PORTAINER_URL: 'http://127.0.0.1:1' }));
  return median(times);
}

const official = OFFICIAL && (await medianStart(OFFICIAL, 3));
for (const [way, command] of Object.entries({
  'a clone': [process.execPath, BUNDLE],
  'the tarball': [join(folder, 'bin/portainer-mcp')],
  'the desktop bundle': [process.execPath, join(folder, 'desktop/dist/main.js')],
})) {
  const ms = await medianStart({ command }, 15);
  report(`start from ${way}`, ms, 'ms');
  if (official) report(`official over ours, from ${way}`, official / ms, '×', { least: 20 });
}
