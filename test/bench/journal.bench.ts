// What the journal adds to a write: the same call on the simulated Portainer, in process, with the real journal and with
// one that records and stores nothing. Both take their locks, and both read the state that would tell a lost reply's fate.
import { loadConfig } from '../../src/config.ts';
import { createServer, MODULES } from '../../src/server.ts';
import { Registry } from '../../src/tool/registry.ts';
import { scratchDirectory } from '../support/client.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { quickly } from '../support/quick-time.ts';
import { seededWorld } from '../support/world/index.ts';
import { APP } from '../support/world/seed.ts';
import { median, report, timed } from './measure.ts';

const RUNS = 60;
const nothing = () => {};
const NO_JOURNAL = {
  open: () => ({
    recall: nothing,
    record: nothing,
    beforeChange: nothing,
    assertActive: nothing,
    conclude: nothing,
    end: nothing,
  }),
  catchUp: nothing,
  news: () => [],
};

const WRITES = {
  tag_save: (run) => ({ name: `tag${run}`, create: true }),
  container_update: (run) => ({ container: 'web', environment: 'local', set_env: [`MODE=${run}`] }),
  stack_update: (run) => ({ stack: 'shop', set_env: [`MODE=${run}`] }),
};

for (const containers of [10, 500]) {
  const world = seededWorld();
  while (world.state.hosts.local.containers.length < containers)
    world.send('POST', '/endpoints/1/docker/containers/create', { Image: APP });
  const portainer = await fakePortainer(world.routes, { record: false });
  const settings = { PORTAINER_URL: portainer.url, PORTAINER_API_KEY: 'key', PORTAINER_PROFILES: 'ALL' };
  const config = loadConfig({ ...settings, PORTAINER_MCP_STATE_DIR: scratchDirectory() });
  const { registry, ctx } = createServer(config, MODULES, { write: nothing });
  const bare = new Registry(ctx, NO_JOURNAL);
  for (const [register] of MODULES) register(bare, ctx);
  for (const [tool, argumentsOf] of Object.entries(WRITES)) {
    const added = [];
    const time = (through, run) =>
      timed(async () => {
        const { isError, blocks } = await quickly(() => through.call(tool, argumentsOf(run)));
        if (isError) throw new Error(blocks[0]);
      });
    for (let run = 0; run < RUNS; run++) added.push((await time(registry, 2 * run)) - (await time(bare, 2 * run + 1)));
    report(`${tool} beside ${containers} containers, added by the journal`, median(added), 'ms', { most: 25 });
  }
  portainer.close();
}
