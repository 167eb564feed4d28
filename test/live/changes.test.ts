import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import {
  api,
  cluster,
  dockerApi,
  eventually,
  IMAGE,
  kubernetesApi,
  live,
  REGISTRY,
  runContainer,
  socket,
  standardUser,
  startLive,
  uniqueName,
} from '../support/live.ts';
import { dataStack, fileOf, idle } from '../support/live-data.ts';
import { needsSwarm } from '../support/live-docker.ts';

// Portainer, Docker's events and Kubernetes record whole seconds.
const nextSecond = () => delay(1100);
const told = (rows) => rows.map(({ name, change, by }) => [name, change, by].filter(Boolean).join(' | '));

describe('changes', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());
  const timeline = async (args) => (await mcp.ok('changes', { since: '10m', ...args })).rows;

  test("tells our writes from a person's, says what differs, and diagnose names it", async (t) => {
    const stack = dataStack(t, mcp, socket, 'timeline');
    const content = fileOf([idle('web', 'environment: {MODE: "${MODE}", DB_PASSWORD: "${DB_PASSWORD}"}'), idle('db')]);
    await stack.ok('stack_deploy', { content, set_env: ['MODE=a', 'DB_PASSWORD=CANARY-first-password'] });
    await stack.ok('stack_update', { set_env: ['DB_PASSWORD=CANARY-second-password'] });
    const ours = await timeline({ name: stack.name });
    assert.deepEqual(told(ours), [
      `stack/${stack.name} | stack_update: set_env DB_PASSWORD | you`,
      `stack/${stack.name} | stack_deploy: content; set_env MODE, DB_PASSWORD | you`,
    ]);
    assert.match((await mcp.ok('changes', { id: ours[0].id })).text, /^stack_update of stack \S+ on \S+ .* was done/);

    await nextSecond();
    await api('PUT', `/stacks/${(await stack.record()).Id}?endpointId=${socket.Id}`, {
      StackFileContent: content.replace('sleep 3600', 'sh -c "sleep 2; exit 3"'),
      Env: [
        { name: 'MODE', value: 'a' },
        { name: 'DB_PASSWORD', value: 'CANARY-third-password' },
      ],
    });
    await eventually(async () => assert.equal((await stack.containers()).web?.State.ExitCode, 3));
    const [stopped, theirs, ...rest] = told(await timeline({ name: `${stack.name}-web-1` }));
    assert.match(stopped, /web-1 \| stopped with exit code 3$/);
    assert.match(theirs, /^stack\/\S+ \| updated: env.DB_PASSWORD: changed;.*exit 3.*web-1 (re)?created.* \| admin$/);
    assert.deepEqual(rest, told(ours));
    const [finding] = (await mcp.ok('diagnose', { environment: socket.Name, name: stack.name })).rows;
    assert.match(finding.evidence, /last change to stack\/\S+, \w+ ago by admin: updated: env.DB_PASSWORD: changed/);

    await stack.ok('stack_rollback', { revision: 2 });
    assert.match(told(await timeline({ name: stack.name })).join('\n'), /found changed by someone else: env.DB_PASS/);

    const user = await standardUser(t);
    const theirServer = await startLive({ PORTAINER_API_KEY: user.apiKey, PORTAINER_MCP_STATE_DIR: mcp.stateDir });
    t.after(() => theirServer.close());
    assert.doesNotMatch((await theirServer.call('changes')).all, new RegExp(stack.name));
    await theirServer.fails('changes', { id: ours[0].id }, /No write of this user/);
  });

  test('shows a command without its text, which does not stand in the way of an undo by name', async (t) => {
    const stack = dataStack(t, mcp, socket, 'command');
    await stack.ok('stack_deploy', { content: fileOf(idle('web', 'environment: {MODE: a}')) });
    await stack.ok('stack_update', { set_env: ['MODE=b'] });
    const container = `${stack.name}-web-1`;
    await mcp.ok('exec', { environment: socket.Name, container, command: 'true CANARY-command' });
    assert.equal(told(await timeline({ name: stack.name }))[0], `container/${container} | exec: command | you`);
    await mcp.ok('undo', { name: stack.name });
    assert.equal((await stack.run('web', 'echo $MODE')).trim(), 'a');
  });

  test('shows a container that was made and restarted by hand, and not what a write of ours set aside', async (t) => {
    const name = uniqueName('hand');
    await runContainer(t, socket, name);
    await dockerApi(socket)('POST', `/containers/${name}/restart?t=1`, {});
    assert.deepEqual(told(await timeline({ name })), [
      `container/${name} | started`,
      `container/${name} | created: ${IMAGE}`,
    ]);
    await mcp.ok('container_update', { container: name, environment: socket.Name, set_env: ['A=CANARY-value'] });
    const all = told(await timeline({ environment: socket.Name, limit: 1000 })).filter((row) => row.includes(name));
    assert.deepEqual(all, [`container/${name} | container_update: set_env A | you`]);
    assert.match((await mcp.ok('changes', { name: `${name}x` })).text, new RegExp(`Nearest: ${name}`));
  });

  test('says what differs in a Swarm service', needsSwarm, async (t) => {
    const [docker, Name] = [dockerApi(socket), uniqueName('service')];
    const spec = (Env, Replicas) => ({
      Name,
      Mode: { Replicated: { Replicas } },
      TaskTemplate: { ContainerSpec: { Image: IMAGE, Env } },
    });
    await docker('POST', '/services/create', spec(['TOKEN=CANARY-old-token'], 0));
    t.after(() => docker('DELETE', `/services/${Name}`));
    await eventually(async () => {
      const { Version } = await docker('GET', `/services/${Name}`);
      await docker('POST', `/services/${Name}/update?version=${Version.Index}`, spec(['TOKEN=CANARY-new-token'], 0));
    });
    assert.deepEqual(told(await timeline({ name: Name })), [
      `service/${Name} | updated: Env.TOKEN: changed`,
      `service/${Name} | created`,
    ]);
  });

  test('names the client and the difference on a cluster', {
    skip: !(cluster && REGISTRY) && 'there is no cluster',
  }, async (t) => {
    const [kube, namespace] = [kubernetesApi(cluster), uniqueName('timeline')];
    await kube('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
    t.after(() => kube('DELETE', `/api/v1/namespaces/${namespace}`));
    const [deployments, maps] = [
      `/apis/apps/v1/namespaces/${namespace}/deployments`,
      `/api/v1/namespaces/${namespace}/configmaps`,
    ];
    const patch = (path, manager, body) =>
      kube('PATCH', `${path}?fieldManager=${manager}`, JSON.stringify(body), {
        'content-type': 'application/strategic-merge-patch+json',
      });
    const template = (tag) => ({
      metadata: { labels: { app: 'web' } },
      spec: {
        containers: [
          { name: 'web', image: `${REGISTRY}/lab/web:${tag}`, env: [{ name: 'TOKEN', value: `CANARY-token-${tag}` }] },
        ],
      },
    });
    const revisions = (count) =>
      eventually(async () =>
        assert.equal(
          (await kube('GET', `${deployments}/web`)).metadata.annotations?.['deployment.kubernetes.io/revision'],
          count,
        ),
      );
    await kube('POST', `${maps}?fieldManager=first`, { metadata: { name: 'settings' }, data: { a: '1', b: '1' } });
    await kube('POST', `${deployments}?fieldManager=first`, {
      metadata: { name: 'web' },
      spec: { replicas: 0, selector: { matchLabels: { app: 'web' } }, template: template(1) },
    });
    await revisions('1');
    await nextSecond();
    await patch(`${maps}/settings`, 'kubectl-edit', { data: { b: '2' } });
    await nextSecond();
    await patch(`${deployments}/web`, 'pipeline', { spec: { template: template(2) } });
    await revisions('2');
    const rows = told(await timeline({ namespace }));
    assert.match(
      rows[0],
      /^deployment\/web \| new revision 2: web.image: \S+:1 → \S+:2; web.env.TOKEN: changed \| pipeline$/,
    );
    assert.equal(rows[1], 'configmap/settings | changed: data.b | kubectl-edit');
    assert.match(rows.slice(2).join(), /^(?=.*deployment\/web)(?=.*configmap\/settings)[^|]* \| created \| first$/);

    await nextSecond();
    await patch(`${deployments}/web`, 'kubectl-rollout', { spec: { template: template(1) } });
    await revisions('3');
    await mcp.ok('k8s_control', { action: 'scale', workload: 'deployment/web', namespace, replicas: 1 });
    await mcp.ok('k8s_control', { action: 'restart', workload: 'deployment/web', namespace });
    const [restarted, scaled, back, forth] = told(await timeline({ namespace, name: 'web' }));
    assert.equal(restarted, 'deployment/web | k8s_control: action restart | you');
    assert.match(forth, /new revision 2: \S+web:2/);
    assert.equal(scaled, 'deployment/web | k8s_control: action scale; replicas 1 | you');
    assert.match(back, /new revision 3: web.image: \S+:2 → \S+:1.* \| kubectl-rollout$/);
  });
});
