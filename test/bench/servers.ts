// Starts our built server or the official one, and speaks bare JSON-RPC to it, so that no client's cost is measured.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { BUNDLE, scratchDirectory } from '../support/client.ts';
import { timed } from './measure.ts';

export const OURS = { name: 'ours', command: [process.execPath, BUNDLE] };

const officialCommand = process.env.PORTAINER_BENCH_PEER ?? 'mcp-portainer';
const isInstalled = spawnSync('which', [officialCommand]).status === 0;
/** Undefined where `mcp-portainer` is not on PATH or named by PORTAINER_BENCH_PEER. */
export const OFFICIAL = isInstalled ? { name: 'official', command: [officialCommand] } : undefined;

export const INITIALIZE = {
  protocolVersion: '2025-06-18',
  capabilities: {},
  clientInfo: { name: 'bench', version: '0' },
};
export const textOf = (result) => result.content.map(({ text }) => text).join('\n');

export function launch({ command: [program, ...args] }, settings) {
  const env = {
    PATH: process.env.PATH,
    PORTAINER_MCP_STATE_DIR: scratchDirectory(),
    FASTMCP_CHECK_FOR_UPDATES: 'off',
    ...settings,
  };
  return spawn(program, args, { env, stdio: ['pipe', 'pipe', 'ignore'] });
}

export async function overStdio(server, settings) {
  const child = launch(server, { PORTAINER_API_KEY: 'ptr_bench-key', ...settings });
  const waiting = new Map();
  let lastId = 0;
  createInterface({ input: child.stdout }).on('line', (line) => {
    const { id, result, error } = JSON.parse(line);
    waiting.get(id)?.(result ?? { isError: true, content: [{ text: error?.message }] });
    waiting.delete(id);
  });
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const request = (method, params) =>
    new Promise((resolve) => {
      waiting.set(++lastId, resolve);
      send({ id: lastId, method, params });
    });
  const { instructions = '' } = await request('initialize', INITIALIZE);
  send({ method: 'notifications/initialized' });
  return {
    pid: child.pid,
    instructions,
    request,
    call: (name, args) => request('tools/call', { name, arguments: args }),
    /** What cancels the latest request, which may then get no answer. */
    cancellerOfLast() {
      const requestId = lastId;
      return () => send({ method: 'notifications/cancelled', params: { requestId } });
    },
    async close() {
      child.kill();
      await once(child, 'exit');
    },
  };
}

/** Milliseconds from spawning the server to its list of tools. */
export async function startUp(server, settings) {
  let session;
  const ms = await timed(async () => {
    session = await overStdio(server, settings);
    await session.request('tools/list');
  });
  await session.close();
  return ms;
}
