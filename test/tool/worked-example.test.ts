import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { loadConfig } from '../../src/config.ts';
import { scratchDirectory } from '../support/client.ts';
import { DOCKER } from '../support/docker-routes.ts';
import { container, fakeEngine } from '../support/fake-engine.ts';
import { fakePortainer, reply } from '../support/fake-portainer.ts';

const guide = readFileSync('CONTRIBUTING.md', 'utf8');

test("CONTRIBUTING's files and lines compile, and give working tools", async (t) => {
  const [roles, rolesLine, signals, signalsLine] = [...guide.matchAll(/```ts\n(.*?)```/gs)].map((block) => block[1]);
  const copy = scratchDirectory();
  for (const path of ['src', 'package.json', 'tsconfig.json']) cpSync(path, join(copy, path), { recursive: true });
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'), 'junction');
  let server = readFileSync('src/server.ts', 'utf8').replace(/const MODULES.*\n/, `$&${rolesLine}${signalsLine}`);
  for (const [name, file] of Object.entries({ roles, signals })) {
    writeFileSync(join(copy, `src/modules/${name}.ts`), file);
    server = `import * as ${name} from './modules/${name}.ts';\n${server}`;
  }
  writeFileSync(join(copy, 'src/server.ts'), server);
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { cwd: copy });
  // One bundle loads several times faster than a second copy of every source file.
  const outfile = join(copy, 'server.mjs');
  await build({
    entryPoints: [join(copy, 'src/server.ts')],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
  });

  const portainer = await fakePortainer({
    ...fakeEngine([container('web'), container('agent', { Config: { Image: 'portainer/agent' } })]),
    [`POST ${DOCKER}/containers/:id/kill`]: reply(204),
    'GET /roles': [
      { Name: 'Operator', Description: 'see https://ops:CANARY@wiki' },
      { Name: 'Helpdesk', Description: 'read' },
    ],
  });
  t.after(() => portainer.close());
  const { createServer, MODULES } = await import(pathToFileURL(outfile).href);
  const log = [];
  const config = loadConfig({
    PORTAINER_URL: portainer.url,
    PORTAINER_API_KEY: 'key',
    PORTAINER_PROFILES: 'ALL',
    PORTAINER_MCP_STATE_DIR: scratchDirectory(),
  });
  const { registry } = createServer(config, MODULES, { write: (line) => log.push(line) });
  const answer = async (...call) => (await registry.call(...call)).blocks[0];

  assert.match(
    await answer('role_list', { name: 'oper' }),
    /^name\tallows\nOperator\tsee https:\/\/.*\[REDACTED\]@wiki$/,
  );
  const request = { container: 'web', signal: 'HUP' };
  assert.equal(await answer('container_signal', { ...request, dry_run: true }), 'Would send HUP to web.');
  assert.match(await answer('container_signal', { ...request, container: 'agent' }), /would cut the connection/);
  assert.deepEqual(portainer.writes(), []);
  assert.equal(await answer('container_signal', request), 'web: running, healthy');
  assert.match(log.join(), /write tool="container_signal" resource="container web on local" outcome="done"/);
});

test('the files that CONTRIBUTING names exist', () => {
  const paths = [...guide.matchAll(/`((?:[a-z-]+\/)+[\w.-]+\.ts)`/g)].map((match) => match[1]);
  assert.ok(paths.length > 20);
  assert.deepEqual(
    paths.filter((path) => !existsSync(path) && !existsSync(`src/${path}`)),
    ['src/modules/roles.ts', 'src/modules/signals.ts'],
  );
});
