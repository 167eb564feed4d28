import { loadConfig } from '../../src/config.ts';
import { createServer } from '../../src/server.ts';
import { scratchDirectory } from './client.ts';

/** A registry in this process, with the product's modules or with one made for a test. */
export function registryOf(settings = {}, register = undefined) {
  const config = loadConfig({
    PORTAINER_URL: 'http://127.0.0.1:1',
    PORTAINER_API_KEY: 'ptr_test-key',
    PORTAINER_MCP_LOG_LEVEL: 'critical',
    PORTAINER_MCP_STATE_DIR: scratchDirectory(),
    ...settings,
  });
  return createServer(config, register && [[register, 'BASE']]).registry;
}
