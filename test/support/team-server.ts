import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { BUNDLE, callers, scratchDirectory } from './client.ts';

export const GATE_TOKEN = 'gate-CANARY-0123456789abcdef0123456789';

/** Starts the built server over HTTP on a free loopback port. */
export async function startTeamServer(settings) {
  const env = {
    PORTAINER_MCP_TRANSPORT: 'http',
    PORTAINER_MCP_HTTP_PORT: '0',
    PORTAINER_MCP_AUTH_TOKEN: GATE_TOKEN,
    PORTAINER_MCP_STATE_DIR: scratchDirectory(),
    PORTAINER_PROFILES: 'ALL,RAW',
    ...settings,
  };
  const child = spawn(process.execPath, [BUNDLE], { env, stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = once(child, 'exit');
  let log = '';
  const port = await new Promise((resolve, reject) => {
    child.stderr.on('data', (chunk) => {
      log += chunk;
      const listening = /listening .*port=(\d+)/.exec(chunk);
      if (listening) resolve(Number(listening[1]));
    });
    exited.then(() => reject(new Error(log)));
  });
  return {
    port,
    pid: child.pid,
    log: () => log,
    async connect(apiKey) {
      const headers = { authorization: `Bearer ${GATE_TOKEN}`, 'x-portainer-api-key': apiKey };
      const client = new Client({ name: 'test', version: '0' });
      await client.connect(
        new StreamableHTTPClientTransport(new URL(`http://127.0.0.1:${port}/mcp`), { requestInit: { headers } }),
      );
      return { client, ...callers(client) };
    },
    async stop() {
      child.kill('SIGTERM');
      return (await exited)[0];
    },
  };
}
