// From spawning to the answer of tools/list, against `node -e 0` and a bundle of the SDK with no tools: medians of 31
// interleaved runs. The shell's variables can double Node's own start (NODE_EXTRA_CA_CERTS does), which changes every
// ratio, so it is measured both with them and with none.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { build } from 'esbuild';
import { scratchDirectory } from '../support/client.ts';
import { median, report, timed } from './measure.ts';
import { OURS, startUp } from './servers.ts';

const contents = `import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
const server = new Server({ name: 'bare', version: '0' }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: [] }));
server.connect(new StdioServerTransport());`;
const outfile = join(scratchDirectory(), 'bare.cjs');
await build({ stdin: { contents, resolveDir: '.' }, outfile, bundle: true, minify: true, platform: 'node' });

for (const [name, env] of [
  ["the shell's variables", process.env],
  ['no variables', {}],
]) {
  const settings = { ...env, PORTAINER_URL: 'http://127.0.0.1:1' };
  const [empty, bare, ours] = [[], [], []];
  for (let run = 0; run < 31; run++) {
    empty.push(await timed(() => once(spawn(process.execPath, ['-e', '0'], { env }), 'exit')));
    bare.push(await startUp({ command: [process.execPath, outfile] }, settings));
    ours.push(await startUp(OURS, settings));
  }
  report(`node -e 0, with ${name}`, median(empty), 'ms');
  report(`bare SDK, with ${name}`, median(bare) / median(empty), '× node -e 0');
  report(`start to tools/list, with ${name}`, median(ours) / median(empty), '× node -e 0', { most: 2.8 });
}
