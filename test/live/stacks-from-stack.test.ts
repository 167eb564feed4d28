import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { agent, cluster, dockerApi, IMAGE, live, socket } from '../support/live.ts';
import { k8s } from '../support/live-cluster.ts';
import { fileOf, idle, needsPostgres, POSTGRES } from '../support/live-data.ts';
import { needsSwarm, shell } from '../support/live-docker.ts';
import { AWKWARD, COUNT, FILL, sql, useServer } from '../support/live-from.ts';
import { manifest, workload } from '../support/manifests.ts';
import { envOf, testStack, unusedPort } from '../support/stacks.ts';

const docker = socket && dockerApi(socket);

describe('stack_deploy from another stack', { ...live, concurrency: 3 }, () => {
  const { mcp, refused, stackFor } = useServer();

  test('a copy on the same host stays off the storage of the original', async (t) => {
    const [original, copy, sharing] = [stackFor(t), stackFor(t), stackFor(t)];
    const [folder, from] = [scratchDirectory(), original.name];
    const app = idle(
      'app',
      `ports: ["\${PORT}:80"], environment: {TOKEN: "\${TOKEN}"}, volumes: ["data:/data", "${folder}:/host"]`,
    );
    const content = fileOf(app, `volumes:\n  data:\n    name: ${from}-fixed\n`);
    await original.ok('stack_deploy', { content, set_env: [`PORT=${unusedPort()}`, `TOKEN=${AWKWARD}`] });
    await original.plant('app');
    const facts = await original.facts();
    await refused({ stack: copy.name, from }, /both would have the folder.*edits.*data: "leave"/s);
    const edits = [{ find: folder, replace: scratchDirectory() }];
    await refused({ stack: copy.name, from, edits }, /publishes port.*edits or set_env/s);
    const args = { stack: copy.name, from, edits, set_env: [`PORT=${unusedPort()}`] };
    assert.match((await mcp.ok('stack_deploy', args)).notes, /starts without the data/);
    assert.equal(await copy.volumeAt('app'), `${copy.name}_data`);
    assert.equal(envOf((await copy.containers()).app).TOKEN, AWKWARD);
    assert.match((await mcp.ok('stack_deploy', args)).text, /already/);
    const shared = await sharing.ok('stack_deploy', { from, data: 'leave', set_env: [`PORT=${unusedPort()}`] });
    assert.match(shared.notes, /shares with.*the folder/);
    assert.deepEqual(await original.facts(), facts);
  });

  for (const environment of [socket, agent].filter(Boolean))
    test(`a copy on ${environment.Name} gets the rows of Postgres`, needsPostgres, async (t) => {
      const [original, copy] = [stackFor(t), stackFor(t, environment)];
      const db = `  db:
    image: ${POSTGRES}
    environment: {POSTGRES_PASSWORD: CANARY-postgres, PGPASSWORD: CANARY-postgres}
    healthcheck: {test: pg_isready -h 127.0.0.1, interval: 500ms, retries: 120}\n`;
      await original.ok('stack_deploy', {
        content: fileOf([db, idle('app', 'volumes: ["data:/data"]')], 'volumes: {data: {}}\n'),
      });
      await original.run('db', FILL);
      await original.plant('app');
      const args = { from: original.name, data: 'copy' };
      assert.match((await copy.ok('stack_deploy', { ...args, dry_run: true })).notes, /Once applied: Copied/);
      await copy.ok('stack_deploy', args);
      await copy.assertPlanted('app');
      await copy.run('db', sql('insert into rows values (0)'));
      assert.match((await copy.ok('stack_deploy', args)).text, /already/);
      assert.deepEqual([await original.run('db', COUNT), await copy.run('db', COUNT)], ['777', '778']);
    });

  test('a copy of a git stack follows the same repository', async (t) => {
    const [copy, original] = [stackFor(t), stackFor(t)];
    const file = fileOf(idle('app', 'environment: {WORD: "${WORD}"}, volumes: [/data]'));
    await original.fromGit({ 'docker-compose.yml': file }, { set_env: ['WORD=a'], auto_update: '1h' });
    await original.plant('app');
    const from = original.name;
    await refused({ ...copy.target, from, edits: [{ find: '3600', replace: '60' }] }, /comes from git/);
    await copy.ok('stack_deploy', { from, set_env: ['WORD=b'], data: 'copy' });
    const { GitConfig, AutoUpdate } = await copy.record();
    assert.deepEqual(
      [GitConfig.URL, AutoUpdate.Interval, AutoUpdate.Webhook],
      [(await original.record()).GitConfig.URL, '1h', ''],
    );
    assert.equal(envOf((await copy.containers()).app).WORD, 'b');
    await copy.assertPlanted('app');
    assert.notEqual(await copy.volumeAt('app'), await original.volumeAt('app'));
  });

  test('a Swarm stack is copied with its data', needsSwarm, async (t) => {
    const [original, copy] = [stackFor(t), stackFor(t)];
    const content = `version: "3.8"\n${fileOf(idle('app', 'volumes: ["data:/data"]'), 'volumes: {data: {}}\n')}`;
    await original.ok('stack_deploy', { content, type: 'swarm' });
    const taskOf = async ({ name }) =>
      (await docker('GET', '/containers/json')).find(({ Names }) => Names[0].startsWith(`/${name}_app`)).Id;
    await shell(socket, await taskOf(original), 'echo precious > /data/planted');
    await copy.ok('stack_deploy', { from: original.name, data: 'copy' });
    assert.equal(await shell(socket, await taskOf(copy), 'cat /data/planted'), 'precious');
  });

  test('a Kubernetes stack is copied into another namespace', {
    skip: !cluster && 'there is no cluster',
  }, async (t) => {
    const [original, copy] = [testStack(t, cluster, 'from'), testStack(t, cluster, 'from')];
    for (const { name } of [original, copy]) {
      await k8s('POST', '/api/v1/namespaces', { metadata: { name } });
      t.after(() => k8s('DELETE', `/api/v1/namespaces/${name}`));
    }
    const [from, content] = [original.name, manifest(workload('app', IMAGE))];
    await mcp.ok('stack_deploy', { ...original.target, namespace: from, content });
    await refused({ stack: copy.name, from }, /would overwrite/);
    await refused({ stack: copy.name, from, namespace: copy.name, data: 'copy' }, /claims cannot be copied/);
    await mcp.ok('stack_deploy', { stack: copy.name, from, namespace: copy.name });
    await k8s('GET', `/apis/apps/v1/namespaces/${copy.name}/deployments/app`);
  });
});
