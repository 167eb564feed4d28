// Calls on a seeded world under the operator's limits, with the changes that arrived there.
import { scratchDirectory } from '../client.ts';
import { seededWorld } from './index.ts';
import { isChange, restore } from './sweep.ts';
import { wiredServer } from './wired.ts';

/** Each call starts from the seed. `before` are calls that a server without limits makes first, or `(world) => …`. */
export async function limited(scope, protect, settings = {}) {
  const stateDir = scratchDirectory();
  const free = await wiredServer(undefined, stateDir);
  const server = await wiredServer(undefined, stateDir, {
    PORTAINER_MCP_WRITE_SCOPE: scope,
    PORTAINER_MCP_PROTECT: protect,
    ...settings,
  });
  return async (tool, args = {}, before = []) => {
    const world = restore({ state: JSON.stringify(seededWorld().state), files: [] }, stateDir);
    free.world = server.world = world;
    for (const each of before) await (typeof each === 'function' ? each(world) : free.call(each.tool, each.args));
    const requests = [];
    server.intercept = (request, pass) => requests.push(request) && pass();
    const answer = await server.call(tool, args);
    const changes = requests.filter(isChange).map(({ method, url }) => `${method} ${url}`);
    return { ...answer, world, requests, changes };
  };
}
