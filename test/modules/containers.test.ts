import assert from 'node:assert/strict';
import { test } from 'node:test';
import { DOCKER, homelab, recordedDocker } from '../support/docker-routes.ts';
import { environment, reply, serve } from '../support/fake-portainer.ts';

for (const version of ['20.10', '26.1']) {
  test(`Docker ${version}: the list puts problems first, and inspect says why`, async (t) => {
    const { mcp } = await serve(t, recordedDocker(version));
    const { rows } = await mcp.ok('container_list');
    const problems = (await mcp.ok('container_list', { state: 'problem' })).rows.map(({ name }) => name);
    assert.deepEqual(
      rows.slice(0, problems.length).map(({ name }) => name),
      problems,
    );
    assert.deepEqual(
      problems.filter((name) => !name.includes('.')),
      ['exited1', 'oom', 'restartloop', 'unhealthy'],
    );
    assert.equal(rows.find(({ name }) => name === 'oom').state, 'out_of_memory');
    assert.deepEqual((await mcp.ok('container_list', { stack: 'SHOP', image: 'web', select: '[].name' })).json, [
      'shop-web-1',
    ]);

    const { json } = await mcp.ok('container_inspect', { container: 'Unhealthy' });
    assert.deepEqual([json.health, json.health_output], ['unhealthy', 'db unreachable']);
    assert.equal((await mcp.ok('container_inspect', { container: 'oom' })).json.limits.memory, '16MiB');
    assert.ok(
      (await mcp.ok('container_inspect', { container: 'db' })).json.env.includes('POSTGRES_PASSWORD=[REDACTED]'),
    );
    for (const { name } of rows.filter((row) => !row.name.includes('.'))) {
      assert.equal((await mcp.ok('container_inspect', { container: name, detail: 'full' })).json.Name, `/${name}`);
    }
  });
}

test('60 containers fit in one answer under 10,000 characters, on any Portainer version', async (t) => {
  const { portainer, mcp } = await serve(t, { [`GET ${DOCKER}/containers/json`]: homelab(60) });
  for (const Version of ['2.33.0', '2.39.0', '2.45.0', '2.99.0']) {
    portainer.routes['GET /system/status'] = { Version };
    const { rows, all } = await mcp.ok('container_list');
    assert.equal(rows.length, 60);
    assert.ok(all.length < 10_000);
  }
});

test('a name finds its environment, and a miss or a tie lists the candidates', async (t) => {
  const { portainer, mcp } = await serve(t, {
    ...recordedDocker(),
    'GET /endpoints': [environment(1, 'local'), environment(2, 'nas')],
    'GET /endpoints/2/docker/containers/json': homelab(3),
  });
  assert.equal((await mcp.ok('container_inspect', { container: 'oom' })).json.environment, 'local');
  assert.match(
    (await mcp.ok('container_inspect', { container: 'restartl' })).notes,
    /Took "restartl" as the container restartloop/,
  );
  await mcp.fails('container_inspect', { container: 'helthy' }, /No container is named "helthy". Nearest: healthy/);
  await mcp.fails(
    'container_inspect',
    { container: 'db' },
    /shop-db-1 \(running\) on local, jellyfin-db-1 \(running\) on nas/,
  );
  await mcp.fails('container_list', { environment: 'locl' }, /Nearest: local/);

  portainer.routes['GET /endpoints/2/docker/containers/json'] = reply(502, { message: 'Proxy failure' });
  assert.match((await mcp.ok('container_list')).notes, /Not searched, so unknown: nas \(unreachable\)/);
  await mcp.fails(
    'container_control',
    { container: 'healthy', action: 'restart' },
    /Not every environment could be searched.*one on local/,
  );
  await mcp.fails(
    'container_control',
    { container: 'restartl', environment: 'local', action: 'restart' },
    /No container is named/,
  );
  assert.deepEqual(portainer.writes(), []);
});
