import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { serveWorld, VERSIONS } from '../../support/world/index.ts';
import { APP, deployment, NEW_APP } from '../../support/world/seed.ts';

const KUBERNETES = '/endpoints/3/kubernetes';
const board = { stack: 'board', environment: 'k8s' };
const workload = (view, name = 'board') => view().objects[`Deployment/apps/${name}`];
const variablesOf = ({ spec }) => spec.template.spec.containers[0].env.map(({ name, value }) => `${name}=${value}`);
const pods = (image, count) => Array(count).fill(`${image} on kube-1`);

const object = (kind, name, rest = '') => `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: ${name}\n${rest}---\n`;
const SETTINGS = object('ConfigMap', 'settings', 'data:\n  theme: dark\n');
const prepend = (text) => [{ find: 'apiVersion: apps/v1', replace: `${text}apiVersion: apps/v1` }];

const addStack = ({ send }, StackName, StackFileContent, Namespace = 'apps') =>
  send('POST', '/stacks/create/kubernetes/string?endpointId=3', { StackName, StackFileContent, Namespace });

describe('Kubernetes stacks', { concurrency: true }, () => {
  for (const version of VERSIONS) {
    const on = (name, run) => test(`${name}, on ${version}`, async (t) => run(await serveWorld(t, { version })));

    on('a deploy makes the objects in its namespace, and repeating it makes no second stack', async ({ mcp, view }) => {
      const args = { stack: 'wiki', environment: 'k8s', namespace: 'apps', content: SETTINGS + deployment('wiki') };
      await mcp.ok('stack_deploy', args);
      const deployed = view();
      const { type, status, namespace, file } = deployed.stacks.wiki;
      assert.deepEqual([type, status, namespace, file], ['kubernetes', 'active', 'apps', args.content]);
      assert.deepEqual(deployed.objects['ConfigMap/apps/settings'].data, { theme: 'dark' });
      assert.deepEqual(workload(view, 'wiki').pods, pods(APP, 2));
      assert.match((await mcp.ok('stack_deploy', args)).text, /already deployed/);
      assert.deepEqual(view(), deployed);
    });

    on('an update keeps the other variables and a replica count that was scaled', async ({ mcp, view, world }) => {
      world.send('PATCH', `${KUBERNETES}/apis/apps/v1/namespaces/apps/deployments/board/scale`, {
        spec: { replicas: 4 },
      });
      const { notes } = await mcp.ok('stack_update', { ...board, images: [`web=${NEW_APP}`], set_env: ['MODE=fast'] });
      assert.equal(view().stacks.board.file, deployment('board', NEW_APP).replace('value: live', 'value: fast'));
      assert.deepEqual(variablesOf(workload(view)), ['MODE=fast', 'EXTRA=some']);
      assert.deepEqual(workload(view).pods, pods(NEW_APP, 4));
      assert.match(notes, /keeps the 4 replicas/);
    });

    on('an update whose image cannot be pulled is put back, without what it added', async ({ mcp, view }) => {
      const before = view();
      const args = { ...board, images: ['web=registry.test/missing:1'], edits: prepend(SETTINGS) };
      await mcp.fails('stack_update', args, /ImagePullBackOff.*put back as it was/s);
      assert.deepEqual(view(), before);
    });

    on('a rollback brings back the manifest, and removes what the update added', async ({ mcp, view }) => {
      const before = view();
      await mcp.ok('stack_update', {
        ...board,
        images: [`web=${NEW_APP}`],
        unset_env: ['EXTRA'],
        edits: prepend(SETTINGS),
      });
      assert.deepEqual(variablesOf(workload(view)), ['MODE=live']);
      assert.deepEqual(view().objects['ConfigMap/apps/settings'].data, { theme: 'dark' });
      await mcp.ok('stack_rollback', board);
      assert.deepEqual(view(), before);
    });

    on('a delete removes the objects that Portainer leaves, and a rollback brings all back', async ({ mcp, view }) => {
      const before = view();
      await mcp.ok('stack_delete', board);
      const { 'Deployment/apps/board': _, ...others } = before.objects;
      assert.deepEqual([view().stacks.board, view().objects], [undefined, others]);
      await mcp.ok('stack_rollback', board);
      assert.deepEqual(view(), before);
    });
  }

  test('an image that ran and crashed is reported, and not put back', async (t) => {
    const { mcp, view } = await serveWorld(t);
    await mcp.fails(
      'stack_update',
      { ...board, images: ['web=registry.test/crash:1'] },
      /CrashLoopBackOff.*not rolled back/s,
    );
    assert.match(view().stacks.board.file, /crash:1/);
  });

  test('an object that leaves the manifest stays in the cluster, and is named', async (t) => {
    const { mcp, view, world } = await serveWorld(t);
    addStack(world, 'wiki', SETTINGS + deployment('wiki'));
    const { notes } = await mcp.ok('stack_update', { stack: 'wiki', edits: [{ find: SETTINGS, replace: '' }] });
    assert.match(notes, /not removed.*configmap\/settings/);
    assert.equal(view().stacks.wiki.file, deployment('wiki'));
    assert.deepEqual(view().objects['ConfigMap/apps/settings'].data, { theme: 'dark' });
  });

  test('what is bound to fail or to overwrite is refused, and changes nothing', async (t) => {
    const { mcp, view } = await serveWorld(t);
    const before = view();
    const fresh = { stack: 'wiki', environment: 'k8s', namespace: 'apps' };
    await mcp.fails('stack_deploy', { ...fresh, content: deployment('hello') }, /would overwrite deployment\/hello/);
    await mcp.fails('stack_deploy', { ...fresh, namespace: 'absent', content: deployment('wiki') }, /not found/);
    const invalid = [...prepend(SETTINGS), { find: 'replicas: 2', replace: 'replicas: -1' }];
    await mcp.fails('stack_update', { ...board, edits: invalid }, /cluster rejects/);
    await mcp.fails('stack_update', { ...board, pull: true }, /pulls images itself/);
    assert.deepEqual(view(), before);
  });

  const DELETIONS = {
    'would take a claim with its data': [
      (world) => addStack(world, 'wiki', object('PersistentVolumeClaim', 'pages', 'spec: {}\n') + deployment('wiki')),
      /persistentvolumeclaim\/pages.*data/,
    ],
    "would take a namespace with others' workloads": [
      (world) => addStack(world, 'wiki', object('Namespace', 'apps') + deployment('wiki')),
      /deployment\/hello.*not the stack's/,
    ],
    'would make Portainer delete a namesake in default': [
      (world) => {
        addStack(world, 'wiki', deployment('wiki'));
        addStack(world, 'namesake', deployment('wiki'), 'default');
      },
      /deployment\/wiki in default.*not the stack's/,
    ],
    "would stop Portainer's agent": [
      (world) => addStack(world, 'wiki', deployment('wiki', 'registry.test/portainer/agent:2')),
      /cut the connection/,
    ],
  };
  for (const [harm, [arrange, reason]] of Object.entries(DELETIONS)) {
    test(`a delete that ${harm} is refused`, async (t) => {
      const { mcp, view, world } = await serveWorld(t);
      arrange(world);
      const before = view();
      await mcp.fails('stack_delete', { stack: 'wiki' }, reason);
      assert.deepEqual(view(), before);
    });
  }
});
