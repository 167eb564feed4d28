// These look at the whole fleet, so nothing else may be running against it.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after, before, describe, it } from 'node:test';
import { tokens } from '../../bench/measure.ts';
import { followNext } from '../../support/findings.ts';
import {
  api,
  cluster,
  dockerApi,
  eventually,
  hostWide,
  PORTAINER_URL,
  socket,
  standardUser,
  startLive,
  uniqueName,
} from '../../support/live.ts';

/** The faults of the seeded lab, by their causes. */
const SEEDED = {
  'container/exited1': /crashed \(exit 1\).*FATAL: login failed.*credentials/,
  'container/oom': /out of memory.*16MiB/,
  'container/restartloop': /crash loop.*log: crash/,
  'container/unhealthy': /unhealthy.*db unreachable/,
  'service/demo_failing': /tasks fail.*exit \(3\).*boom/,
  'service/demo_unplaceable': /no node satisfies node.labels.gpu==yes/,
  'deployment/badimage': /lab\/missing:1.*does not exist/,
  'deployment/crash': /crash loop.*FATAL no database/,
  'deployment/noconfig': /Secret absent does not exist/,
  'deployment/oom': /out of memory.*32Mi/,
  'deployment/pending': /unschedulable.*cpu request of 64/,
};

describe('diagnose of the whole fleet', hostWide, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  async function addEnvironment(t, fields) {
    const form = new FormData();
    for (const [name, value] of Object.entries({ Name: uniqueName('site'), ...fields })) form.set(name, value);
    const environment = await api('POST', '/endpoints', form);
    t.after(() => api('DELETE', `/endpoints/${environment.Id}`));
    return environment;
  }
  const findingsOn = async ({ Name }) =>
    (await mcp.ok('diagnose', { select: `[?environment=='${Name}'].problem` })).json;

  it('finds every seeded fault and nothing else, in 2,000 tokens', async (t) => {
    const seed =
      socket && cluster && (await dockerApi(socket)('GET', '/containers/restartloop/json').catch(() => undefined));
    if (!seed) return t.skip('the lab is not seeded');
    const { rows, all } = await eventually(async () => {
      const reply = await mcp.ok('diagnose');
      const seeded = reply.rows.filter((row) => !Object.values(row).join().includes('mcptest-'));
      assert.deepEqual(seeded.map(({ name }) => name).sort(), Object.keys(SEEDED).sort());
      for (const { name, problem, evidence, cause } of seeded)
        assert.match(`${problem} ${evidence} ${cause}`, SEEDED[name]);
      return { rows: seeded, all: reply.all };
    }, 20);
    t.diagnostic(`${tokens(all)} tokens`);
    assert.ok(tokens(all) <= 2000);
    for (const row of rows) await followNext(mcp, row);
  });

  it("shows a standard user none of the administrator's faults, and does not call the hosts down", async (t) => {
    const user = await standardUser(t);
    for (const { Id } of [socket, cluster].filter(Boolean)) {
      const UserAccessPolicies = (await api('GET', `/endpoints/${Id}`)).UserAccessPolicies ?? {};
      t.after(() => api('PUT', `/endpoints/${Id}`, { UserAccessPolicies }));
      await api('PUT', `/endpoints/${Id}`, { UserAccessPolicies: { ...UserAccessPolicies, [user.Id]: { RoleId: 0 } } });
    }
    const theirs = await startLive({ PORTAINER_API_KEY: user.apiKey });
    t.after(() => theirs.close());
    const { rows, all } = await theirs.ok('diagnose');
    t.diagnostic(all);
    assert.deepEqual(
      rows.filter(({ name, problem }) => name in SEEDED || problem === 'down'),
      [],
    );
    assert.doesNotMatch(all, /Not reached/);
  });

  it('finds a host down while its Status still says up', async (t) => {
    const engine = createServer((request, response) => {
      response.writeHead(200, { 'content-type': 'application/json', 'api-version': '1.44' });
      response.end(/json|networks|services/.test(request.url) ? '[]' : '{}');
    });
    await once(engine.listen(0, '127.0.0.1'), 'listening');
    t.after(() => engine.close());
    const host = await addEnvironment(t, { EndpointCreationType: 1, URL: `tcp://127.0.0.1:${engine.address().port}` });
    assert.deepEqual(await findingsOn(host), []);
    engine.close();
    engine.closeAllConnections();
    assert.deepEqual(await findingsOn(host), ['down']);
    assert.equal((await api('GET', `/endpoints/${host.Id}`)).Status, 1);
  });

  it('follows an edge device from never connected, through an old agent, to a stale heartbeat', async (t) => {
    const device = await addEnvironment(t, {
      EndpointCreationType: 4,
      URL: 'https://portainer.example',
      ContainerEngine: 'docker',
      EdgeCheckinInterval: 1,
    });
    assert.deepEqual(await findingsOn(device), ['never connected']);
    const headers = {
      'x-portaineragent-edgeid': device.EdgeID || randomUUID(),
      'portainer-agent-platform': '1',
      'portainer-agent': '2.20.0',
    };
    assert.equal((await fetch(`${PORTAINER_URL}/api/endpoints/${device.Id}/edge/status`, { headers })).status, 200);
    assert.match((await findingsOn(device)).join(), /^agent older than the server \([\d.]+.*\)$/);
    await eventually(async () => assert.equal((await api('GET', `/endpoints/${device.Id}`)).Heartbeat, false));
    assert.equal((await findingsOn(device))[0], 'down: stale heartbeat');
  });
});
