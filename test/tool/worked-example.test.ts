import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { loadConfig } from '../../src/config.ts';
import { scratchDirectory } from '../support/client.ts';
import { fakePortainer } from '../support/fake-portainer.ts';

test("CONTRIBUTING's file and line compile, and give a working tool", async (t) => {
  const [file, line] = [...readFileSync('CONTRIBUTING.md', 'utf8').matchAll(/```ts\n(.*?)```/gs)].map(
    (block) => block[1],
  );
  const copy = scratchDirectory();
  for (const path of ['src', 'package.json', 'tsconfig.json']) cpSync(path, join(copy, path), { recursive: true });
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'), 'junction');
  writeFileSync(join(copy, 'src/modules/roles.ts'), file);
  const server = readFileSync('src/server.ts', 'utf8').replace(/const MODULES.*\n/, `$&${line}`);
  writeFileSync(join(copy, 'src/server.ts'), `import * as roles from './modules/roles.ts';\n${server}`);
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { cwd: copy });

  const roles = [
    { Name: 'Operator', Description: 'see https://ops:CANARY@wiki' },
    { Name: 'Helpdesk', Description: 'read' },
  ];
  const portainer = await fakePortainer({ 'GET /roles': roles });
  t.after(() => portainer.close());
  const { createServer } = await import(pathToFileURL(join(copy, 'src/server.ts')).href);
  const { registry } = createServer(
    loadConfig({ PORTAINER_URL: portainer.url, PORTAINER_API_KEY: 'key', PORTAINER_PROFILES: 'ADMIN' }),
  );
  const { blocks } = await registry.call('role_list', { name: 'oper' });
  assert.match(blocks[0], /^name\tallows\nOperator\tsee https:\/\/.*\[REDACTED\]@wiki$/);
});
