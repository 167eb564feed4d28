import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { dockerApi, eventually, IMAGE, live, REGISTRY, socket, startLive, uniqueName } from '../support/live.ts';
import {
  isGone,
  needsRegistry,
  needsSwarm,
  privateRegistry,
  publishImage,
  removeImagesAfter,
  runningTasks,
  runService,
} from '../support/live-docker.ts';

describe('Swarm', { skip: live.skip || needsSwarm.skip, concurrency: true }, () => {
  const environment = socket?.Name;
  const docker = socket && dockerApi(socket);
  const specOf = async (service) => (await docker('GET', `/services/${service}`)).Spec;
  const isUp = (service) => eventually(async () => assert.equal((await runningTasks(service)).length, 1));
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  it('service_update scales, restarts and stops, changing nothing else', async (t) => {
    const service = uniqueName('scale');
    const Labels = { 'com.docker.stack.namespace': service };
    await runService(t, service, { Env: ['DB_PASSWORD=CANARY-swarm-pass'], Hosts: ['10.0.0.9 db'] }, { Labels });
    await isUp(service);
    const [old, [first]] = [await specOf(service), await runningTasks(service)];
    const { text, notes } = await mcp.ok('service_update', { environment, service, replicas: 3 });
    assert.match(text, /replicas: 1 → 3\n.*3 of 3 running$/);
    assert.match(notes, /file of the stack .* is unchanged/);
    assert.deepEqual(await specOf(service), { ...old, Mode: { Replicated: { Replicas: 3 } } });
    const scaled = (await runningTasks(service)).map(({ ID }) => ID);
    assert.ok(scaled.length === 3 && scaled.includes(first.ID));
    await mcp.ok('service_update', { environment, service, action: 'restart' });
    assert.deepEqual(
      (await runningTasks(service)).map(({ ID }) => scaled.includes(ID)),
      [false, false, false],
    );
    await mcp.ok('service_update', { environment, service, replicas: 0 });
    assert.deepEqual(await runningTasks(service), []);
  });

  const breakable = {
    Command: ['sh', '-c', '[ -z "$BREAK" ] || { echo "refused $API_TOKEN"; exit 5; }; exec sleep 3600'],
    Env: ['API_TOKEN=CANARY-swarm-token'],
  };

  it("service_update reports a failing task's reason, and rolls back", async (t) => {
    const service = uniqueName('rollback');
    await runService(t, service, breakable);
    await isUp(service);
    const old = await specOf(service);
    await mcp.fails(
      'service_update',
      { environment, service, set_env: ['BREAK=1'] },
      /non-zero exit \(5\).*log: refused \[REDACTED\].*rollback/s,
    );
    const { json } = await mcp.ok('docker_list', { environment, kind: 'services', name: service });
    assert.deepEqual([json.state, json.wanted], ['update_paused', 1]);
    assert.match(
      (await mcp.ok('docker_list', { environment, kind: 'tasks', name: service })).rows[0].reason,
      /exit \(5\)/,
    );
    assert.match(
      (await mcp.ok('service_update', { environment, service, action: 'rollback' })).text,
      /1 of 1 running$/,
    );
    assert.deepEqual(await specOf(service), old);
    assert.equal((await runningTasks(service)).length, 1);
    await mcp.ok('service_update', { environment, service, replicas: 2 });
  });

  it('an update that Swarm rolls back by itself is a failure', async (t) => {
    const service = uniqueName('auto');
    await runService(t, service, breakable, { UpdateConfig: { Monitor: 5e9, FailureAction: 'rollback' } });
    await isUp(service);
    await mcp.fails(
      'service_update',
      { environment, service, set_env: ['BREAK=1'] },
      /rolled_back \(task: non-zero exit \(5\)\)/,
    );
    assert.deepEqual((await specOf(service)).TaskTemplate.ContainerSpec.Env, breakable.Env);
  });

  it('replicas that cannot be placed are a failure with the reason', async (t) => {
    const service = uniqueName('full');
    const nodes = (await docker('GET', '/nodes')).length;
    await runService(t, service, {}, { TaskTemplate: { Placement: { MaxReplicas: 1 } } });
    await isUp(service);
    await mcp.fails(
      'service_update',
      { environment, service, replicas: nodes + 1 },
      /unplaceable \(no suitable node \(max replicas/,
    );
  });

  it('service_update pins a new image, private ones too, and refuses a missing one', needsRegistry, async (t) => {
    const service = uniqueName('image');
    await publishImage(t, `${REGISTRY}/${service}:2`);
    await runService(t, service, {}, { Mode: { Global: {} } });
    t.after(() =>
      eventually(async () =>
        assert.deepEqual(await docker('GET', `/containers/json?all=true&filters={"name":["${service}"]}`), []),
      ),
    );
    removeImagesAfter(t, socket, service);
    await isUp(service);
    await mcp.fails('service_update', { environment, service, image: `${REGISTRY}/${service}:404` }, /:404/);
    await mcp.fails('service_update', { environment, service, replicas: 2 }, /global service/);
    assert.equal((await specOf(service)).TaskTemplate.ContainerSpec.Image, IMAGE);
    for (const host of [REGISTRY, (await privateRegistry(t)).host]) {
      await mcp.ok('service_update', { environment, service, image: `${host}/${service}:2` });
      assert.match(
        (await runningTasks(service))[0].Spec.ContainerSpec.Image,
        new RegExp(`^${host}/${service}:2@sha256:`),
      );
    }
  });

  for (const kind of ['secret', 'config']) {
    it(`a ${kind} is created, labelled, used and removed`, async (t) => {
      const name = uniqueName(kind);
      await mcp.ok('docker_save', {
        environment,
        kind,
        name,
        create: true,
        content: 'CANARY-contént\n',
        add_labels: ['a=1'],
      });
      await mcp.ok('docker_save', { environment, kind, name, add_labels: ['b=2'] });
      const { ID, Spec } = await docker('GET', `/${kind}s/${name}`);
      assert.deepEqual(Spec.Labels, { a: '1', b: '2' });
      const File = { Name: '/run/file', UID: '0', GID: '0', Mode: 0o444 };
      const reference =
        kind === 'secret'
          ? { Secrets: [{ SecretID: ID, SecretName: name, File }] }
          : { Configs: [{ ConfigID: ID, ConfigName: name, File }] };
      await runService(t, name, reference);
      t.after(() => docker('DELETE', `/${kind}s/${ID}`).catch(() => {}));
      await isUp(name);
      assert.match(
        (await mcp.ok('exec', { environment, container: name, command: 'cut -c8- /run/file' })).text,
        /\ncontént$/,
      );
      assert.deepEqual((await mcp.ok('docker_list', { environment, kind: `${kind}s`, name })).json.used_by, [
        `service ${name}`,
      ]);
      await mcp.ok('docker_list', { environment, kind: `${kind}s`, name, detail: 'full' });
      await mcp.fails('docker_remove', { environment, kind, name }, /in use by service/);
      await mcp.ok('docker_remove', { environment, kind: 'service', name });
      await mcp.ok('docker_remove', { environment, kind, name });
      await isGone(docker('GET', `/${kind}s/${ID}`));
    });
  }

  it('docker_save labels a node, and keeps its other labels', async () => {
    const [
      {
        ID,
        Description: { Hostname: name },
      },
    ] = await docker('GET', '/nodes');
    const labels = ['one', 'two'].map(uniqueName);
    const own = async () =>
      Object.keys((await docker('GET', `/nodes/${ID}`)).Spec.Labels).filter((each) => labels.includes(each));
    for (const label of labels)
      await mcp.ok('docker_save', { environment, kind: 'node', name, add_labels: [`${label}=yes`] });
    assert.deepEqual(await own(), labels);
    assert.match(
      (await mcp.ok('docker_list', { environment, kind: 'nodes', name })).text,
      new RegExp(`${labels[0]}=yes`),
    );
    await mcp.ok('docker_save', { environment, kind: 'node', name, remove_labels: labels });
    assert.deepEqual(await own(), []);
    await mcp.fails('docker_remove', { environment, kind: 'node', name, dry_run: true }, /still part of the Swarm/);
  });
});
