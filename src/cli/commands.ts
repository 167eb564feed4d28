// Any tool without a client, for people and scripts.

import { text } from 'node:stream/consumers';
import { isRecord, tryParseJson } from '../base/json.ts';
import { loadConfig, SettingError } from '../config.ts';
import { createServer } from '../server.ts';
import { startServer } from './start.ts';

/** Prints the result on stdout, and notes and errors on stderr. */
export async function callTool([tool, json = '{}', ...extra]: readonly string[]): Promise<void> {
  const args = tryParseJson(json === '-' ? await text(process.stdin) : json);
  if (!tool || !isRecord(args) || extra.length > 0) {
    throw new SettingError(
      `call takes a tool and one JSON object, as in: portainer-mcp call logs '{"container":"web"}'`,
    );
  }
  const { registry } = startServer(loadConfig({ ...process.env, PORTAINER_MCP_TRANSPORT: 'stdio' }));
  const { blocks, isError } = await registry.call(tool, args);
  for (const [index, block] of blocks.entries()) (index === 0 && !isError ? console.log : console.error)(block);
  process.exitCode = isError ? 1 : 0;
}

export function listTools([name]: readonly string[]): void {
  // Listing sends no request, so it needs no address or key.
  const { registry } = createServer(
    loadConfig({ ...process.env, PORTAINER_URL: 'http://localhost', PORTAINER_API_KEY: 'none' }),
  );
  const tools = registry.list();
  if (name === undefined) {
    for (const tool of tools) console.log([tool.name, registry.effectOf(tool.name), tool.description].join('\t'));
    return;
  }
  const tool = tools.find((each) => each.name === name);
  if (!tool) throw new SettingError(`No tool "${name}" is switched on. List them with: portainer-mcp tools`);
  console.log(JSON.stringify(tool, null, 2));
}
