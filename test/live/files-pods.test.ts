import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { atLeast, eventually, IMAGE } from '../support/live.ts';
import { inCluster, k8s, useNamespace } from '../support/live-cluster.ts';
import { edit } from '../support/live-files.ts';
import { object } from '../support/manifests.ts';

describe('files in pods', {
  ...inCluster,
  skip: inCluster.skip || (!atLeast('2.39') && 'it needs Portainer 2.39'),
}, () => {
  const space = useNamespace('files');
  const logOf = (pod, container = 'app') => k8s('GET', `${space.path('pods', pod)}/log?container=${container}`);

  /** `witness` prints the files in /data, whenever they change. */
  async function start(name, line, { volumes = [], volumeMounts = [] } = {}) {
    const data = { name: 'data', mountPath: '/data' };
    const watch =
      'while sleep 0.3; do now=$(cat /data/f; stat -c " %u %a" /data/f); [ "$now" = "$was" ] || echo "$now"; was=$now; done';
    const containers = [
      { name: 'app', image: IMAGE, command: ['sh', '-c', line], volumeMounts: [data, ...volumeMounts] },
      { name: 'witness', image: IMAGE, command: ['sh', '-c', watch], volumeMounts: [data] },
    ];
    const spec = {
      containers,
      volumes: [{ name: 'data', emptyDir: {} }, ...volumes],
      terminationGracePeriodSeconds: 0,
    };
    await space.create(object('Pod', name, { spec }));
    await eventually(async () => assert.match(await logOf(name, 'witness'), /one 5 640/));
    return {
      at: (path, more) => ({ pod: name, path, ...more }),
      holds: (pattern) => eventually(async () => assert.match(await logOf(name, 'witness'), pattern), 20),
      helpersEnd: () =>
        eventually(async () => {
          const { ephemeralContainerStatuses: helpers } = (await space.get('pods', name)).status;
          assert.ok(helpers.every(({ state }) => state.terminated));
        }, 30),
    };
  }
  const MAKE = '[ -e /data/f ] || { printf one > /data/f; chown 5 /data/f; chmod 640 /data/f; }';

  test('a running pod: its files are written, a ConfigMap is pointed to, and a Secret is not shown', async () => {
    await space.create(
      object('ConfigMap', 'site', { data: { 'site.conf': 'colour blue\n' } }),
      object('Secret', 'pin', { stringData: { word: 'CANARY' } }),
    );
    const pod = await start('plain', `mkdir /real/x; ln -s /etc/words/word /to; ${MAKE}; sleep 600`, {
      volumes: [
        { name: 'site', configMap: { name: 'site' } },
        { name: 'pin', secret: { secretName: 'pin' } },
      ],
      volumeMounts: [
        { name: 'site', mountPath: '/etc/site' },
        { name: 'pin', mountPath: '/etc/words' },
      ],
    });
    for (const path of [
      '/etc/words/word',
      '/to',
      '/var/run/secrets/kubernetes.io/serviceaccount/token',
      '/proc/1/environ',
      '/proc/1/root/to',
    ])
      assert.match((await space.ok('file_read', pod.at(path))).text, /so it is not shown/, path);
    assert.equal((await space.ok('file_read', pod.at('/etc/site/site.conf'))).text, 'colour blue\n');
    await space.fails('file_write', pod.at('/etc/site/site.conf', edit('blue', 'red')), /ConfigMap site.*k8s_apply/);
    await space.ok('file_write', pod.at('/data/f', edit('one', `${'line\n'.repeat(20_000)}two`)));
    await pod.holds(/line\ntwo 5 640/);
    assert.equal((await space.get('pods', 'plain')).spec.ephemeralContainers, undefined);
  });

  test('a pod without a shell is read, and answers a toolbox', async () => {
    const pod = await start('bare', `echo inner > /x; httpd -p 8989 -h /data; rm /bin/sh; ${MAKE}; sleep 600`);
    assert.equal((await space.ok('file_read', pod.at('/x'))).text, 'inner\n');
    await space.fails('exec', { pod: 'bare', command: 'a | b' }, /no shell.*toolbox: true/);
    const reply = await space.ok('exec', {
      pod: 'bare',
      command: 'wget -qO- 127.0.0.1:8989/f; cat /data/f',
      toolbox: true,
    });
    assert.match(reply.text, /oneone$/);
    await pod.helpersEnd();
  });

  test("a crashing pod's volume is mended", async () => {
    const pod = await start('down', `${MAKE}; exit 1`);
    await eventually(async () =>
      assert.ok((await space.get('pods', 'down')).status.containerStatuses[0].restartCount > 0),
    );
    await space.ok('file_write', pod.at('/data/f', edit('one', 'two')));
    await pod.holds(/two 5 640/);
    await pod.helpersEnd();
  });
});
