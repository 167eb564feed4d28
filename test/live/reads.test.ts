import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { runCommand } from '../support/command.ts';
import {
  API_KEY,
  api,
  cluster,
  dockerApi,
  dockerEnvironments,
  eventually,
  IMAGE,
  live,
  PORTAINER_URL,
  runContainer,
  socket,
  standardUser,
  startLive,
  uniqueName,
  VERSION,
} from '../support/live.ts';
import { startTeamServer } from '../support/team-server.ts';

const withoutTimes = (text) => text.replace(/^[\d:T-]+ /gm, '');

describe('reads', { ...live, concurrency: true }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  test('system_status, environment_list and guide', async () => {
    const { json } = await mcp.ok('system_status');
    assert.deepEqual([json.version, json.user], [VERSION, (await api('GET', '/users/me')).Username]);
    const { rows } = await mcp.ok('environment_list');
    for (const { Name } of [...dockerEnvironments, cluster].filter(Boolean)) {
      assert.equal(rows.find(({ name }) => name === Name).health, 'up');
    }
    assert.match((await mcp.ok('guide', { topic: 'edge' })).text, /Heartbeat/);
  });

  for (const target of dockerEnvironments) {
    const environment = target.Name;

    test(`containers, logs and docker_proxy on ${environment}`, async (t) => {
      const stack = uniqueName('reads');
      const member = (service, script, more = {}) =>
        runContainer(t, target, `${stack}-${service}`, {
          Cmd: ['sh', '-c', script],
          Env: ['DB_PASSWORD=CANARY-own-secret'],
          Labels: { 'com.docker.compose.project': stack, 'com.docker.compose.service': service },
          ...more,
        });
      await member('web', 'echo héllo; echo again; echo again; echo "using $DB_PASSWORD"; sleep 600');
      await member('shell', 'sleep 1; printf "\\033[32mgreen\\033[0m\\n"; sleep 600', { Tty: true });
      const job = await member('job', 'sleep 2; echo "error: no database" >&2; exit 3');
      await dockerApi(target)('POST', `/containers/${job}/wait`, {});

      const { rows } = await eventually(async () => {
        const listed = await mcp.ok('container_list', { environment, stack });
        assert.equal(listed.rows[0].state, 'exited');
        return listed;
      });
      assert.deepEqual(
        rows.map(({ name, exit_code, image }) => [name, exit_code, image]),
        [
          [`${stack}-job`, '3', IMAGE],
          [`${stack}-shell`, '', IMAGE],
          [`${stack}-web`, '', IMAGE],
        ],
      );
      const { json } = await mcp.ok('container_inspect', { container: `${stack}-web` });
      assert.equal(json.environment, environment);
      assert.ok(
        json.env.includes('DB_PASSWORD=[REDACTED]') && json.processes.some((line) => line.includes('sleep 600')),
      );

      const merged = await mcp.ok('logs', { environment, stack, since: '1h' });
      assert.equal(
        withoutTimes(merged.text),
        'web | héllo\nweb | again (×2)\nweb | using [REDACTED]\nshell | green\njob | error: no database',
      );
      assert.equal(
        withoutTimes((await mcp.ok('logs', { environment, stack, search: 'ERROR' })).text),
        'job | error: no database',
      );
      const raw = await mcp.ok('docker_proxy', {
        environment,
        path: `/containers/${stack}-web/logs`,
        query_params: 'stdout=1&tail=1',
      });
      assert.equal(raw.text, 'using [REDACTED]\n');
      const select = `[?Labels."com.docker.compose.project"=='${stack}'].Names[0] | sort(@)`;
      assert.deepEqual((await mcp.ok('docker_proxy', { environment, path: '/containers/json', select })).json, [
        `/${stack}-shell`,
        `/${stack}-web`,
      ]);
    });

    test(`no raw Docker route leaks on ${environment}`, async () => {
      const all = await dockerApi(target)('GET', '/containers/json?all=true');
      const containers = all.filter(({ Names }) => !Names[0].includes('mcptest-'));
      const paths = [
        ...[
          '/containers/json?all=1',
          '/info',
          '/images/json',
          '/volumes',
          '/services',
          '/tasks',
          '/configs',
          '/secrets',
          '/swarm',
          '/events?since=1',
        ],
        ...containers
          .slice(-20)
          .flatMap(({ Id }) => ['json', 'top', 'logs?stdout=1&stderr=1'].map((part) => `/containers/${Id}/${part}`)),
      ];
      const answers = await assertClean('docker_proxy', paths, { environment });
      assert.doesNotMatch(answers, /SWMTKN-1-\w/);
    });
  }

  // The client itself fails on a planted secret. A route that this environment lacks may fail, but not all of them.
  async function assertClean(tool, paths, more = {}) {
    const answers = [];
    for (const path of paths) {
      for (const select of [undefined, 'to_string(@)'])
        answers.push(await mcp.call(tool, { ...more, path, select, limit: 1000 }));
    }
    assert.ok(answers.filter(({ isError }) => !isError).length >= 6);
    return answers.map(({ all }) => all).join('\n');
  }

  test('no raw Portainer route leaks', async () => {
    const environments = await api('GET', '/endpoints');
    const answers = await assertClean('portainer_proxy', [
      '/endpoints',
      '/stacks',
      '/settings',
      '/registries',
      '/users',
      ...environments.map(({ Id }) => `/endpoints/${Id}`),
    ]);
    for (const credential of environments.flatMap(({ EdgeKey, EdgeID }) => [EdgeKey, EdgeID]).filter(Boolean)) {
      assert.ok(!answers.includes(credential));
    }
  });

  test('kubernetes_proxy answers, and no raw Kubernetes route leaks', { skip: !cluster }, async () => {
    const { json } = await mcp.ok('kubernetes_proxy', {
      environment: cluster.Name,
      path: '/api/v1/namespaces',
      select: 'items[].metadata.name',
    });
    assert.ok(json.includes('default'));
    const kinds = [
      'api/v1/pods',
      'api/v1/secrets',
      'api/v1/configmaps',
      'apis/apps/v1/deployments',
      'apis/apps/v1/replicasets',
    ];
    await assertClean('kubernetes_proxy', kinds, { environment: cluster.Name });
    const views = [
      'secrets',
      'configmaps',
      'applications',
      'jobs',
      'namespaces/shop/secrets/db',
      'describe?kind=deployment&name=web&namespace=shop',
    ];
    await assertClean(
      'portainer_proxy',
      views.map((view) => `/kubernetes/${cluster.Id}/${view}`),
    );
  });

  test("a Swarm service's logs", async (t) => {
    const docker = dockerApi(socket);
    if (!(await docker('GET', '/info')).Swarm.ControlAvailable) return t.skip('not a Swarm manager');
    const Name = uniqueName('service');
    const ContainerSpec = {
      Image: IMAGE,
      Init: true,
      Env: ['API_TOKEN=CANARY-service'],
      Command: ['sh', '-c', 'echo got $API_TOKEN; sleep 600'],
    };
    const { ID } = await docker('POST', '/services/create', { Name, TaskTemplate: { ContainerSpec } });
    t.after(() => docker('DELETE', `/services/${ID}`));
    await eventually(async () =>
      assert.equal(withoutTimes((await mcp.ok('logs', { service: Name })).text), 'got [REDACTED]'),
    );
  });

  test('a container whose network went with its owner is a fault, and is not stopped by a restart', async (t) => {
    const [name, environment] = [uniqueName('guest'), socket.Name];
    const owner = await runContainer(t, socket, `${name}-vpn`);
    await runContainer(t, socket, name, { HostConfig: { NetworkMode: `container:${owner}` } });
    assert.match((await mcp.ok('diagnose', { name, environment })).text, /^No fault found/);
    await dockerApi(socket)('DELETE', `/containers/${owner}?force=true`);
    assert.equal((await mcp.ok('diagnose', { name, environment })).rows[0].problem, 'no network');
    await mcp.fails('container_control', { container: name, environment, action: 'restart' }, /could not start again/);
    assert.equal((await dockerApi(socket)('GET', `/containers/${name}/json`)).State.Running, true);
  });

  test('proxy_write sends what it is given', async (t) => {
    const name = uniqueName('tag');
    const { json } = await mcp.ok('proxy_write', {
      api: 'portainer',
      method: 'POST',
      path: '/tags',
      body: `name: ${name}`,
    });
    t.after(() => api('DELETE', `/tags/${json.ID}`));
    assert.ok((await api('GET', '/tags')).some(({ Name }) => Name === name));
  });

  test('doctor passes, and names a wrong key', async () => {
    const good = await runCommand(['doctor'], { PORTAINER_URL, PORTAINER_API_KEY: API_KEY });
    for (const { Name } of dockerEnvironments) assert.match(good.stdout, new RegExp(`^ok +environment ${Name} `, 'm'));
    assert.match(
      (await runCommand(['doctor'], { PORTAINER_URL, PORTAINER_API_KEY: 'ptr_wrong' })).stdout,
      /FAIL +key: .*rejected/,
    );
  });

  test('a team server shows each user only what Portainer shows their key', async (t) => {
    const server = await startTeamServer({ PORTAINER_URL });
    t.after(() => server.stop());
    const [admin, user] = await Promise.all([API_KEY, (await standardUser(t)).apiKey].map(server.connect));
    await admin.ok('container_list', { environment: socket.Name });
    await user.fails('container_list', { environment: socket.Name }, /No environment is named/);
    assert.equal((await user.ok('system_status')).json.role, 'standard');
  });
});
