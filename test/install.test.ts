// Every documented way to start the server, as a user would follow it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { after, test } from 'node:test';
import { getMcpConfigForManifest, unpackExtension } from '@anthropic-ai/mcpb';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { version } from '../package.json';
import { callers, scratchDirectory, startBundle } from './support/client.ts';
import { eventually } from './support/eventually.ts';
import { fakePortainer } from './support/fake-portainer.ts';

const portainer = await fakePortainer();
after(() => portainer.close());

async function assertServes(launch) {
  const client = new Client({ name: 'test', version: '0' });
  await client.connect(new StdioClientTransport(launch));
  try {
    assert.equal((await callers(client).ok('environment_list')).rows[0].name, 'local');
  } finally {
    await client.close();
  }
}

test('each client snippet starts a working server', async () => {
  const docs = ['README.md', 'docs/install.md']
    .map((file) => readFileSync(file, 'utf8'))
    .join('\n')
    .replaceAll('/path/to/portainer-mcp', resolve('.').replaceAll('\\', '/'))
    .replaceAll('https://portainer.example.com:9443', portainer.url);
  const files = [...docs.matchAll(/```json\n(.*?)```/gs)].map((block) => JSON.parse(block[1]));
  const commands = [...docs.matchAll(/ mcp add .* -- (\S+) (.*)/g)].map(([line, command, path]) => ({
    command,
    args: [path],
    env: Object.fromEntries(line.match(/PORTAINER_\S+/g).map((pair) => pair.split('='))),
  }));
  const launches = [...files.map((file) => (file.mcpServers ?? file.servers).portainer), ...commands];
  assert.equal(launches.length, 5);
  for (const launch of launches) await assertServes(launch);
});

test('the desktop bundle validates, marks the key sensitive, and runs with its defaults', async () => {
  const folder = scratchDirectory();
  const [mcpbPath, extensionPath] = [join(folder, 'bundle.mcpb'), join(folder, 'unpacked')];
  execFileSync(process.execPath, ['--import', 'tsx', 'scripts/mcpb.ts', mcpbPath]);
  await unpackExtension({ mcpbPath, outputDir: extensionPath, silent: true });
  const manifest = JSON.parse(readFileSync(join(extensionPath, 'manifest.json'), 'utf8'));
  assert.deepEqual([manifest.version, manifest.user_config.api_key.sensitive], [version, true]);
  const userConfig = { url: portainer.url, api_key: 'ptr_test-key' };
  await assertServes(
    await getMcpConfigForManifest({ manifest, extensionPath, userConfig, systemDirs: {}, pathSeparator: '/' }),
  );
});

test('a stack trace from the bundle names our function and file', async () => {
  const broken = await fakePortainer({ 'GET /tags': { not: 'a list' } });
  const mcp = await startBundle({ PORTAINER_URL: broken.url });
  try {
    await mcp.fails('environment_list', {}, /failed unexpectedly/);
    await eventually(() =>
      assert.match(mcp.log(), /environmentDescriber \(\S*src.operations.environments.rows\.ts:\d+/),
    );
  } finally {
    broken.close();
    await mcp.close();
  }
});

test('server.json and the install commands name this version', () => {
  assert.equal(JSON.parse(readFileSync('server.json', 'utf8')).version, version);
  assert.ok(readFileSync('docs/install.md', 'utf8').includes(`portainer-mcp-${version}.tgz`));
});
