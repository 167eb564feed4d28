import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { startGitServer } from '../support/git-server.ts';
import {
  api,
  cluster,
  dockerApi,
  IMAGE,
  kubernetesApi,
  live,
  REGISTRY,
  socket,
  startLive,
  uniqueName,
} from '../support/live.ts';
import { composeFile, service, testImage, testStack } from '../support/stacks.ts';

let mcp;
before(async () => {
  if (!live.skip) mcp = await startLive();
});
after(() => mcp?.close());

const isSwarm = socket && (await dockerApi(socket)('GET', '/info')).Swarm.ControlAvailable;

describe('Swarm stacks', {
  skip: live.skip || (!(isSwarm && REGISTRY) && 'needs a Swarm manager and a registry'),
  concurrency: 2,
}, () => {
  const deploy = 'deploy: {endpoint_mode: dnsrr, update_config: {monitor: 1s}, restart_policy: {delay: 1s}}';
  const swarmService = (name, { more = '', ...rest } = {}) =>
    service(name, { ...rest, more: `${deploy}\n${more}`.trim() });
  const tasksOf = async ({ ID }) => {
    const tasks = await dockerApi(socket)('GET', `/tasks?filters=${JSON.stringify({ service: [ID] })}`);
    return tasks.filter(({ Status }) => Status.State === 'running').map((task) => task.ID);
  };
  const specOf = (found) => found.Spec.TaskTemplate.ContainerSpec;

  test('variables, a pull of one service and its rollback leave the other service alone', async (t) => {
    const [ours, theirs] = [testImage(t), testImage(t)];
    await ours.publish('latest');
    await theirs.publish('latest');
    const stack = testStack(t, socket, 'swarm');
    const content = composeFile(
      swarmService('web', { image: `${ours.repository}:latest`, more: 'environment: ["WORD=${WORD}"]' }),
      swarmService('db', { image: theirs.repository }),
    );
    assert.match(
      (await mcp.ok('stack_deploy', { ...stack.target, content, set_env: ['WORD=a'] })).text,
      /as swarm \(the file has deploy\./,
    );
    const database = await tasksOf((await stack.services()).db);

    await mcp.fails('stack_deploy', { ...stack.target, content: composeFile(service('web')) }, /is a swarm stack/);
    assert.match((await mcp.ok('stack_update', { ...stack.target, set_env: [`WORD=a$b #c'"`] })).text, /db: kept/);
    assert.deepEqual(specOf((await stack.services()).web).Env, [`WORD=a$b #c'"`]);

    const digestOf = async () =>
      (await dockerApi(socket)('GET', `/distribution/${ours.repository}:latest/json`)).Descriptor.digest;
    const old = await digestOf();
    await ours.publish('latest');
    await theirs.publish('latest');
    await mcp.ok('stack_update', { ...stack.target, pull: true, services: ['web'] });
    assert.equal(specOf((await stack.services()).web).Image, `${ours.repository}:latest@${await digestOf()}`);
    await mcp.ok('stack_rollback', stack.target);
    assert.equal(specOf((await stack.services()).web).Image, `${ours.repository}:latest@${old}`);
    assert.deepEqual(await tasksOf((await stack.services()).db), database);
  });

  test('an update whose tasks are rejected is put back, and one that crashes is not', async (t) => {
    const stack = testStack(t, socket, 'reject');
    const content = composeFile(swarmService('web', { more: 'environment: ["WORD=${WORD}"]' }));
    await mcp.ok('stack_deploy', { ...stack.target, content, set_env: ['WORD=a'] });
    const edits = [{ find: '    init:', replace: '    volumes: ["/no/such/folder:/data"]\n    init:' }];
    await mcp.fails(
      'stack_update',
      { ...stack.target, edits, set_env: ['WORD=b'] },
      /bind source path does not exist.*put back as it was/s,
    );
    const { web } = await stack.services();
    assert.deepEqual(
      [await stack.file(), await stack.variables(), (await stack.record()).Status],
      [content, { WORD: 'a' }, 1],
    );
    assert.deepEqual([specOf(web).Mounts, specOf(web).Env, (await tasksOf(web)).length], [undefined, ['WORD=a'], 1]);

    await mcp.fails(
      'stack_update',
      { ...stack.target, edits: [{ find: 'sleep 3600', replace: '"false"' }] },
      /non-zero exit.*not rolled back/s,
    );
    assert.deepEqual(specOf((await stack.services()).web).Args, ['false']);
    await mcp.ok('stack_rollback', stack.target);
    assert.deepEqual([await stack.file(), specOf((await stack.services()).web).Args], [content, ['sleep', '3600']]);
  });

  test('a service that was scaled keeps its count, until the file gives another', async (t) => {
    const stack = testStack(t, socket, 'scaled');
    await mcp.ok('stack_deploy', { ...stack.target, content: composeFile(swarmService('web')) });
    const { ID, Version, Spec } = (await stack.services()).web;
    await dockerApi(socket)('POST', `/services/${ID}/update?version=${Version.Index}`, {
      ...Spec,
      Mode: { Replicated: { Replicas: 3 } },
    });
    assert.match((await mcp.ok('stack_inspect', stack.target)).notes, /web was scaled to 3; the file says 1/);
    assert.match((await mcp.ok('stack_update', { ...stack.target, dry_run: true })).notes, /keeps the 3 replicas/);
    await mcp.ok('stack_update', { ...stack.target, set_env: ['A=1'] });
    assert.equal((await tasksOf({ ID })).length, 3);
    for (const action of ['stop', 'start']) await mcp.ok('stack_control', { ...stack.target, action });
    assert.equal((await tasksOf((await stack.services()).web)).length, 3);
    await mcp.ok('stack_update', {
      ...stack.target,
      edits: [{ find: 'deploy: {', replace: 'deploy: {replicas: 2, ' }],
    });
    assert.equal((await stack.services()).web.Spec.Mode.Replicated.Replicas, 2);
  });

  test('from git, a commit whose tasks are rejected leaves the old spec running', async (t) => {
    const stack = testStack(t, socket, 'swarmgit');
    const git = await startGitServer(
      { 'docker-compose.yml': composeFile(swarmService('web')) },
      { name: stack.name, isPublic: true },
    );
    t.after(() => git.close());
    await mcp.ok('stack_deploy', { ...stack.target, repository: git.url });
    const { GitSourceId } = await stack.record();
    t.after(() => api('DELETE', `/gitops/sources/${GitSourceId}`).catch(() => {}));
    git.commit({
      'docker-compose.yml': composeFile(swarmService('web', { more: 'volumes: ["/no/such/folder:/data"]' })),
    });
    assert.match((await mcp.ok('stack_update', { ...stack.target, dry_run: true })).text, /^\+.*no\/such\/folder/m);
    await mcp.fails('stack_update', stack.target, /bind source path does not exist.*put back/s);
    const { web } = await stack.services();
    assert.deepEqual([specOf(web).Mounts, (await tasksOf(web)).length], [undefined, 1]);
  });

  test('a deploy whose tasks are rejected fails with their reason; restart, stop and delete work', async (t) => {
    const stack = testStack(t, socket, 'placed');
    const mount = 'volumes: ["/no/such/folder:/data"]';
    const content = composeFile(swarmService('web', { more: mount }));
    await mcp.fails('stack_deploy', { ...stack.target, content }, /bind source path does not exist/);
    await mcp.ok('stack_update', { ...stack.target, edits: [{ find: mount, replace: '' }] });
    const first = await tasksOf((await stack.services()).web);
    await mcp.ok('stack_control', { ...stack.target, action: 'restart' });
    assert.notDeepEqual(await tasksOf((await stack.services()).web), first);
    const [row] = (await mcp.ok('stack_list', { name: stack.name, environment: socket.Name })).rows;
    assert.deepEqual([row.type, row.status, row.running, row.wanted], ['swarm', 'running', '1', '1']);
    await mcp.ok('stack_delete', stack.target);
    assert.deepEqual([await stack.listed(), await stack.services()], [undefined, {}]);
  });
});

describe('Kubernetes stacks', {
  skip: live.skip || (!cluster && 'needs a Kubernetes environment'),
  concurrency: 2,
}, () => {
  const manifest = (name) => `# A comment that must survive
apiVersion: v1
kind: ConfigMap
metadata: {name: ${name}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ${name}}
spec:
  replicas: 1
  selector: {matchLabels: {app: ${name}}}
  template:
    metadata: {labels: {app: ${name}}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: ${IMAGE}
          command: [sleep, "3600"]
          env:
            - {name: PASSWORD, value: CANARY-kubernetes}
            - {name: MODE, value: old}
`;

  async function inNamespace(t, word) {
    const [stack, namespace, kube] = [testStack(t, cluster, word), uniqueName('stacks'), kubernetesApi(cluster)];
    await kube('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
    t.after(() => kube('DELETE', `/api/v1/namespaces/${namespace}`));
    const deployments = async () => (await kube('GET', `/apis/apps/v1/namespaces/${namespace}/deployments`)).items;
    return {
      stack,
      namespace,
      kube,
      deployments,
      container: async () => (await deployments())[0].spec.template.spec.containers[0],
    };
  }

  test('deploy, change, a bad image, rollback and delete', async (t) => {
    const { stack, namespace, kube, deployments, container } = await inNamespace(t, 'kube');
    const content = manifest(stack.name);
    const input = { ...stack.target, namespace, content };
    assert.match((await mcp.ok('stack_deploy', input)).text, /as kubernetes.*1\/1/s);
    assert.match((await mcp.ok('stack_deploy', input)).text, /already deployed/);
    assert.equal(
      (await mcp.ok('stack_list', { name: stack.name, environment: cluster.Name })).rows[0].status,
      'running',
    );

    await mcp.fails(
      'stack_update',
      { ...stack.target, edits: [{ find: 'command:', replace: 'comand:' }] },
      /cluster rejects.*comand/,
    );
    await kube('PUT', `/apis/apps/v1/namespaces/${namespace}/deployments/${stack.name}/scale`, {
      apiVersion: 'autoscaling/v1',
      kind: 'Scale',
      metadata: { name: stack.name, namespace },
      spec: { replicas: 2 },
    });
    assert.match(
      (await mcp.ok('stack_update', { ...stack.target, set_env: ['MODE=new'] })).all,
      /2\/2.*keeps the 2 replicas/s,
    );
    assert.equal((await deployments())[0].spec.replicas, 2);
    const changed = content.replace('value: old', 'value: new');
    assert.deepEqual([await stack.file(), (await container()).env[1].value], [changed, 'new']);
    await mcp.fails(
      'stack_update',
      { ...stack.target, images: [`app=${IMAGE}-missing`] },
      /-missing.*put back as it was/s,
    );
    assert.deepEqual([await stack.file(), (await container()).image], [changed, IMAGE]);
    await mcp.ok('stack_rollback', stack.target);
    assert.deepEqual(
      (await container()).env.map(({ value }) => value),
      ['CANARY-kubernetes', 'old'],
    );

    await kube('POST', '/api/v1/namespaces/default/configmaps', { metadata: { name: stack.name } });
    await mcp
      .fails('stack_delete', stack.target, /also delete configmap\/\S+ in default/)
      .finally(() => kube('DELETE', `/api/v1/namespaces/default/configmaps/${stack.name}`));
    await mcp.ok('stack_delete', stack.target);
    const maps = (await kube('GET', `/api/v1/namespaces/${namespace}/configmaps`)).items.filter(
      ({ metadata }) => metadata.name === stack.name,
    );
    assert.deepEqual([await stack.listed(), await deployments(), maps], [undefined, [], []]);
  });

  test('a bound claim is never deleted with its stack, which can be brought back', async (t) => {
    const { stack, namespace, kube, deployments } = await inNamespace(t, 'claim');
    const spec = 'accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Mi}}';
    const claim = `---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\nspec: {${spec}, volumeName: ${stack.name}}\n`;
    await mcp.ok('stack_deploy', { ...stack.target, namespace, content: manifest(stack.name) + claim });
    await mcp.fails('stack_delete', stack.target, /can make Portainer delete persistentvolumeclaim\/data/);
    await mcp.ok('stack_update', { ...stack.target, edits: [{ find: claim, replace: '' }] });
    await mcp.ok('stack_delete', stack.target);
    const { metadata } = await kube('GET', `/api/v1/namespaces/${namespace}/persistentvolumeclaims/data`);
    assert.deepEqual([metadata.deletionTimestamp, await deployments()], [undefined, []]);
    await mcp.ok('stack_rollback', stack.target);
    assert.equal((await deployments()).length, 1);
  });

  test('a restart never runs two copies on a single-writer claim', async (t) => {
    const { stack, namespace, kube } = await inNamespace(t, 'writer');
    const spec = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
    const volume = { ...spec, capacity: { storage: '1Mi' }, hostPath: { path: `/tmp/${stack.name}` } };
    await kube('POST', '/api/v1/persistentvolumes', { metadata: { name: stack.name }, spec: volume });
    t.after(() => kube('DELETE', `/api/v1/persistentvolumes/${stack.name}`));
    const claim = { ...spec, volumeName: stack.name, resources: { requests: { storage: '1Mi' } } };
    await kube('POST', `/api/v1/namespaces/${namespace}/persistentvolumeclaims`, {
      metadata: { name: 'data' },
      spec: claim,
    });
    const content = manifest(stack.name).replace(
      'Seconds: 0',
      'Seconds: 3\n      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]',
    );
    await mcp.ok('stack_deploy', { ...stack.target, namespace, content });
    const [seen, counts] = [new Set(), new Set()];
    let reply;
    const restart = mcp.call('stack_control', { ...stack.target, action: 'restart' }).then((answer) => {
      reply = answer;
    });
    while (!reply) {
      const alive = (await kube('GET', `/api/v1/namespaces/${namespace}/pods`)).items.filter(
        ({ status }) => !/Succeeded|Failed/.test(status.phase),
      );
      for (const { metadata } of alive) seen.add(metadata.name);
      counts.add(alive.length);
      await Promise.race([restart, delay(200)]);
    }
    assert.deepEqual([reply.isError, seen.size, Math.max(...counts)], [false, 2, 1], reply.all);
  });

  test('from git: redeploy, auto-update, a bad commit and restart', async (t) => {
    const { stack, namespace, deployments, container } = await inNamespace(t, 'kubegit');
    const content = manifest(stack.name);
    const git = await startGitServer({ 'app.yaml': content }, { name: stack.name });
    t.after(() => git.close());
    await mcp.ok('stack_deploy', {
      stack: stack.name,
      namespace,
      repository: git.url,
      file_path: 'app.yaml',
      git_username: git.username,
      git_token: git.password,
    });
    const { GitSourceId } = await stack.record();
    t.after(() => api('DELETE', `/gitops/sources/${GitSourceId}`).catch(() => {}));
    await mcp.ok('stack_update', { ...stack.target, auto_update: '1h' });
    git.commit({ 'app.yaml': content.replace('value: old', 'value: new') });
    await mcp.ok('stack_update', stack.target);
    const { Name, Status, AutoUpdate } = await stack.record();
    assert.deepEqual(
      [Name, Status, AutoUpdate.Interval, (await container()).env[1].value],
      [stack.name, 1, '1h', 'new'],
    );

    git.commit({ 'app.yaml': content.replace(IMAGE, `${IMAGE}-missing`) });
    await mcp.fails('stack_update', stack.target, /-missing.*put back/s);
    assert.equal((await container()).image, IMAGE);
    await mcp.ok('stack_control', { ...stack.target, action: 'restart' });
    assert.ok((await deployments())[0].spec.template.metadata.annotations['kubectl.kubernetes.io/restartedAt']);
  });
});
