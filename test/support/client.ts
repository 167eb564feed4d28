// Drives the server with the SDK's own client: in this process, or the built one over stdio.

import assert from 'node:assert/strict';
import { appendFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { loadConfig } from '../../src/config.ts';
import { createServer, MODULES } from '../../src/server.ts';
import { createMcpServer } from '../../src/tool/sdk.ts';

export const BUNDLE = fileURLToPath(new URL('../../dist/main.js', import.meta.url));

// Every planted secret starts with CANARY. The others are that word at each offset in base64.
const LEAK = /CANARY|Q0FOQVJZ|NBTkFSW|DQU5BUl/;

export function assertNoLeak(text) {
  const at = text.search(LEAK);
  assert.equal(at, -1, `a secret leaked: ${text.slice(Math.max(0, at - 200), at + 60)}`);
}

export function rowsOf(table) {
  const [header, ...lines] = table.split('\n').map((line) => line.split('\t'));
  return lines.map((cells) => Object.fromEntries(header.map((name, index) => [name, cells[index]])));
}

export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'portainer-mcp-'));
  process.once('exit', () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}
process.setMaxListeners(0);

/** The helpers of a test around any connected SDK client. Each reply is searched for planted secrets. */
export function callers(client, { mayLeak = false, isPatient = false } = {}) {
  async function call(name, args = {}, options = {}) {
    const result = await client.callTool({ name, arguments: args }, undefined, options);
    const [text, notes = ''] = result.content.map((block) => block.text);
    const all = `${text}\n${notes}`;
    const id = isPatient && /^Still running.*id[= ](\w+)/.exec(text)?.[1];
    if (id) return call('changes', { id });
    // The last live test checks that every tool has answered at least once.
    if (process.env.PORTAINER_TEST_CALLS && !result.isError)
      appendFileSync(process.env.PORTAINER_TEST_CALLS, `${name}\n`);
    if (!mayLeak) assertNoLeak(all);
    return {
      text,
      notes,
      all,
      isError: result.isError === true,
      get rows() {
        return rowsOf(text);
      },
      get json() {
        return JSON.parse(text);
      },
    };
  }
  return {
    call,
    async ok(name, args, options) {
      const reply = await call(name, args, options);
      assert.equal(reply.isError, false, `${name} failed: ${reply.all}`);
      return reply;
    },
    async fails(name, args, pattern) {
      const reply = await call(name, args);
      assert.equal(reply.isError, true, `${name} should have failed: ${reply.all}`);
      assert.match(reply.all, pattern);
      return reply;
    },
  };
}

function withDefaults(settings) {
  const env = { PORTAINER_API_KEY: 'ptr_test-key', PORTAINER_PROFILES: 'ALL,RAW', ...settings };
  env.PORTAINER_MCP_STATE_DIR ??= scratchDirectory();
  return env;
}

/** A server in this process, with every profile and a state directory of its own. */
export async function startServer(settings, modules = MODULES) {
  const [env, log] = [withDefaults(settings), []];
  const { registry } = createServer(loadConfig(env), modules, { write: (line) => log.push(line) });
  const [near, far] = InMemoryTransport.createLinkedPair();
  await createMcpServer(registry).connect(far);
  return connect(near, env, log);
}

/** The same as a process of its own, from dist/main.js. */
export function startBundle(settings) {
  const [env, log] = [withDefaults(settings), []];
  const transport = new StdioClientTransport({ command: process.execPath, args: [BUNDLE], env, stderr: 'pipe' });
  transport.stderr.on('data', (chunk) => log.push(chunk));
  return connect(transport, env, log);
}

async function connect(transport, env, log) {
  const client = new Client({ name: 'test', version: '0' });
  await client.connect(transport);
  return {
    ...callers(client, { mayLeak: Boolean(env.PORTAINER_EXPOSE_ENV_VALUES) }),
    client,
    pid: transport.pid,
    stateDir: env.PORTAINER_MCP_STATE_DIR,
    log: () => log.join(''),
    async close() {
      await client.close();
      assertNoLeak(log.join(''));
    },
  };
}
