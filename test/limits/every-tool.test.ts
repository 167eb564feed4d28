// Every write tool, found from the registry, is called on the seeded world under each of several limits.
// SWEEP=full makes every call of each, and SWEEP_SEED picks others for the short form.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { registryOf } from '../support/in-process.ts';
import { seeded } from '../support/random.ts';
import { writeCalls } from '../support/world/calls.ts';
import { limited } from '../support/world/limited.ts';

const registry = registryOf({ PORTAINER_PROFILES: 'ALL,RAW' });
const calls = [...writeCalls(registry)];

const PATHS_PER_TOOL = process.env.SWEEP === 'full' ? Infinity : 1;
// A drain cordons the node all the same, and a deleted account's entries grant nothing. Both say what is left.
const SAYS_WHAT_IS_LEFT = /stuck\tit is protected|entries remain on/;

// They send only records of Portainer's, which take effect in an environment.
const NEED_BOTH = ['access_save', 'edge_group_save'];

const SEEDED = 'web sidecar idle frozen spare api shop attic blog queue board site hello apps pos fresh hand*';
const free = await limited();
const everywhere = await limited('portainer,local,other,k8s,till-1,till-2,till-3', 'vault,portainer-m*');
const nowhere = await limited('nowhere');
const onlyPortainer = await limited('portainer');
const onlyApps = await limited('k8s/apps');
const guarded = await limited(undefined, SEEDED);

const shapes = ({ changes }) => changes.map((each) => each.replace(/\?.*/, '').replace(/[^/ ]*\d[^/]*/g, '_')).sort();
const IN_ENVIRONMENT = /^\w+ \/(endpoints\/\d+\/(docker|kubernetes)\/|stacks|webhooks|edge_(stacks|jobs))/;
const OUTSIDE_APPS =
  /^\w+ \/(?!stacks.*endpointId=3|resource_controls|endpoints\/3\/kubernetes\/(helm|.*\/namespaces\/apps\/))/;
const ON_WORKLOAD =
  /^\w+ \/(stacks|webhooks|edge_stacks|.*\/docker\/(containers|services)\/|.*\/(kubernetes\/helm|namespaces\/apps))/;

for (const { name, inputSchema } of registry.list().filter(({ name }) => registry.effectOf(name) !== 'read')) {
  test(`${name} works within the limits, and past them sends nothing`, async () => {
    const seen = new Set();
    const random = seeded(Number(process.env.SWEEP_SEED ?? 1));
    const left = calls.filter(({ tool }) => tool === name);
    while (left.length > 0 && seen.size < PATHS_PER_TOOL) {
      const [{ args, before }] = left.splice(left.indexOf(random.pick(left)), 1);
      const clean = await free(name, args, before);
      // Calls that send the same changes take the same path.
      const path = shapes(clean).join();
      if (clean.changes.length === 0 || seen.has(path)) continue;
      seen.add(path);
      const about = (answer) => `${JSON.stringify(args)}: ${answer.all}\n${answer.changes.join('\n')}`;

      const allowed = await everywhere(name, args, before);
      assert.equal(allowed.isError, clean.isError, about(allowed));
      assert.deepEqual(shapes(allowed), shapes(clean), about(allowed));

      const refused = await nowhere(name, args, before);
      assert.deepEqual(refused.changes, [], about(refused));
      assert.match(refused.text, /PORTAINER_MCP_WRITE_SCOPE/, about(refused));
      assert.ok(refused.isError, about(refused));

      if (inputSchema.properties.dry_run) {
        const preview = await nowhere(name, { ...args, dry_run: true }, before);
        assert.deepEqual(preview.changes, [], about(preview));
        assert.match(preview.all, /real call would be refused.*PORTAINER_MCP_WRITE_SCOPE/, about(preview));
      }

      for (const [call, forbidden] of [
        [onlyPortainer, IN_ENVIRONMENT],
        [onlyApps, OUTSIDE_APPS],
        [guarded, ON_WORKLOAD],
      ]) {
        const answer = await call(name, args, before);
        const helpers = answer.changes.some((each) => each.includes('portainer-mcp-helper'));
        const strays = answer.changes.filter((each) => forbidden.test(each));
        if (!helpers) assert.deepEqual(strays, [], about(answer));
        if (!clean.changes.some((each) => forbidden.test(each)) && call !== guarded && !NEED_BOTH.includes(name))
          assert.equal(answer.isError, clean.isError, about(answer));
        if (answer.isError && !clean.isError && !helpers && !SAYS_WHAT_IS_LEFT.test(answer.text))
          assert.deepEqual(answer.changes, [], `half-way: ${about(answer)}`);
      }
    }
    assert.ok(seen.size > 0, 'no call changed anything');
  });
}
