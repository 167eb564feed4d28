import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { serveWorld } from '../support/world/index.ts';
import { deployment, NEW_APP } from '../support/world/seed.ts';

const local = { environment: 'local' };
const apps = { environment: 'k8s', namespace: 'apps' };
const scale = { ...apps, action: 'scale', workload: 'deployment/hello' };
const start = { ...local, action: 'start' };

// Each has the request that looks at the thing, a call that leaves it alone, and one that changes it.
const CASES = {
  container_control: [/\/containers\/\w+\/json/, { ...start, container: ['web'] }, { ...start, container: ['idle'] }],
  service_update: [/\/tasks/, { ...local, service: 'api', replicas: 1 }, { ...local, service: 'api', replicas: 2 }],
  k8s_control: [/\/pods/, { ...scale, replicas: 2 }, { ...scale, replicas: 3 }],
  k8s_apply: [/\/pods/, { ...apps, content: deployment('hello') }, { ...apps, content: deployment('hello', NEW_APP) }],
};

describe('waiting', { concurrency: true }, () => {
  for (const [tool, [look, same, different]] of Object.entries(CASES))
    test(`${tool} watches what it changed, and not what it left alone`, async (t) => {
      const { mcp, portainer, world } = await serveWorld(t);
      // A health check would end either wait at once.
      for (const { Name, State } of world.state.hosts.local.containers)
        if (/^\/?(web|idle)$/.test(Name)) Object.defineProperty(State, 'Health', { get() {}, set() {} });
      const looksOf = async (args) => {
        const earlier = portainer.requests.length;
        assert.match((await mcp.ok(tool, args)).text, /running|ready/);
        return portainer.requests.slice(earlier).filter(({ path }) => look.test(path)).length;
      };
      const [idle, busy] = [await looksOf(same), await looksOf(different)];
      assert.ok(idle < busy, `${idle} looks at what was left alone, ${busy} at what changed`);
      assert.ok(idle <= 4, `${idle} looks`);
    });
});
