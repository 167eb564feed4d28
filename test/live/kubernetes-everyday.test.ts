import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { followNext } from '../support/findings.ts';
import { eventually, IMAGE } from '../support/live.ts';
import { inCluster, useNamespace } from '../support/live-cluster.ts';
import { manifest, object, workload } from '../support/manifests.ts';

function cronJob(name, line, spec, image = IMAGE) {
  const container = { command: ['sh', '-c', line], env: [{ name: 'API_TOKEN', value: 'CANARY-job-token' }] };
  const { template } = workload(name, image, { container, pod: { restartPolicy: 'Never' } }).spec;
  const jobTemplate = { spec: { backoffLimit: 0, template } };
  return object('CronJob', name, { spec: { schedule: '0 0 1 1 *', suspend: true, jobTemplate, ...spec } }, 'batch/v1');
}

describe('everyday tasks on Kubernetes', inCluster, () => {
  const space = useNamespace('daily');

  it('rotates a Secret: shows its users, says that they run the old one, and restarts them onto the new', async () => {
    const secret = (password) => object('Secret', 'db', { stringData: { password } });
    const asFiles = {
      kind: 'StatefulSet',
      container: { volumeMounts: [{ name: 'v', mountPath: '/v' }] },
      pod: { volumes: [{ name: 'v', secret: { secretName: 'db' } }] },
    };
    await space.create(secret('CANARY-first'));
    await Promise.all([
      space.run(workload('api', IMAGE, { container: { envFrom: [{ secretRef: { name: 'db' } }] } })),
      space.run(workload('mounting', IMAGE, asFiles)),
      space.run(workload('bystander', IMAGE)),
    ]);
    const users = async () => (await space.ok('k8s_inspect', { name: 'secret/db' })).json.used_by;
    assert.deepEqual(await users(), ['deployment/api as variables', 'statefulset/mounting as files']);

    // Kubernetes keeps these times in whole seconds.
    await delay(1100);
    const { notes } = await space.ok('k8s_apply', { content: manifest(secret('CANARY-second-longer')) });
    assert.match(
      notes,
      /still run the old secret\/db: deployment\/api\..*statefulset\/mounting.*action=restart workload=secret\/db/,
    );
    assert.match((await users())[0], /still runs the old one/);
    assert.match((await space.ok('diagnose', { name: 'api' })).text, /runs on an old Secret/);

    const { text } = await space.ok('k8s_control', { action: 'restart', workload: 'secret/db' });
    assert.match(text, /^Restarted 2 users of secret\/db/);
    for (const [name, value] of [
      ['deployment/api', '$password'],
      ['statefulset/mounting', '$(cat /v/password)'],
    ])
      await eventually(async () =>
        assert.match(
          (await space.ok('exec', { workload: name, command: `v=${value}; echo "length \${#v}"` })).text,
          /length 20/,
        ),
      );
    await eventually(async () => assert.doesNotMatch((await users()).join(), /old one|before/));
    const again = await space.ok('k8s_apply', { content: manifest(secret('CANARY-third')), restart: true });
    assert.match(again.text, /^secret\/db.*changed.*\nRestarted 2 users/s);
    assert.doesNotMatch(again.notes, /still run/);
    assert.match(
      (await space.ok('exec', { workload: 'api', command: 'echo "length ${#password}"' })).text,
      /length 12/,
    );
    assert.equal((await space.get('deployments', 'bystander')).metadata.generation, 1);
  });

  it('says that a pod has started on the key that it lacked, and what a Service now selects', async () => {
    const env = [{ name: 'URL', valueFrom: { configMapKeyRef: { name: 'lacking', key: 'URL' } } }];
    const blocked = workload('blocked', IMAGE, { container: { env } });
    const service = (selector) => object('Service', 'blocked', { spec: { selector, ports: [{ port: 80 }] } });
    await space.create(object('ConfigMap', 'lacking', { data: { REGION: 'eu' } }));
    await space.create(blocked);
    assert.match((await space.ok('k8s_apply', { content: manifest(service({ app: 'typo' })) })).text, /selects no pod/);
    await eventually(async () => assert.match((await space.ok('diagnose', { name: 'blocked' })).text, /no key URL/));
    const content = manifest(
      object('ConfigMap', 'lacking', { data: { URL: 'x' } }),
      service(blocked.spec.selector.matchLabels),
    );
    const { text, notes } = await space.ok('k8s_apply', { content });
    assert.match(text, /kept: data.REGION.*deployment\/blocked could not start.*now ready\n.*selects 1 pod, 1 ready/s);
    assert.doesNotMatch(notes, /still run the old/);
  });

  it('does not rotate a Secret into a namespace that was left out', async () => {
    const secret = object('Secret', 'only-here', { stringData: { key: 'CANARY-kept' } });
    await space.create(secret);
    const call = { content: manifest(secret), namespace: undefined, restart: true };
    await space.fails('k8s_apply', call, /Nothing was applied.*give that namespace/);
  });

  it('says which ConfigMap a new variable overrides', async () => {
    await space.create(object('ConfigMap', 'tuning', { data: { LEVEL: 'info' } }));
    const envFrom = [{ prefix: 'LOG_', configMapRef: { name: 'tuning' } }];
    await space.run(workload('tuned', IMAGE, { container: { envFrom } }));
    const notesOn = async (entry) =>
      (await space.ok('k8s_control', { action: 'set_env', workload: 'tuned', set_env: [entry], dry_run: true })).notes;
    assert.match(await notesOn('LOG_LEVEL=debug'), /overrides LEVEL of configmap\/tuning/);
    assert.doesNotMatch(await notesOn('LEVEL=debug'), /overrides/);
  });

  it('resumes and suspends a CronJob, and tells where it is to a fragment sent elsewhere', async () => {
    await space.create(cronJob('nightly-export', 'true'));
    for (const [action, suspend] of Object.entries({ resume: false, suspend: true })) {
      await space.ok('k8s_control', { action, workload: 'nightly-export' });
      assert.equal((await space.get('cronjobs', 'nightly-export')).spec.suspend, suspend);
    }
    const content = manifest(object('CronJob', 'nightly-export', { spec: { suspend: false } }, 'batch/v1'));
    await space.fails('k8s_apply', { content, namespace: 'default' }, new RegExp(`the one in ${space.name}`));
  });

  it('runs a CronJob now, and tells its outcome and last log lines', async () => {
    await space.create(
      cronJob('backup', 'echo "dumping with $API_TOKEN"; echo "wrote 3 files"'),
      cronJob('broken', 'echo "no space left on device"; exit 3'),
      cronJob('absent', 'true', { concurrencyPolicy: 'Forbid' }, `${IMAGE}-absent`),
    );
    const run = (name) => ({ action: 'run', workload: name });
    assert.match((await space.ok('k8s_control', { ...run('backup'), dry_run: true })).text, /^Would run/);
    assert.equal((await space.get('jobs')).items.length, 0);
    const [{ text }] = await Promise.all([
      space.ok('k8s_control', run('cronjob/backup')),
      space.fails('k8s_control', run('broken'), /It failed.*exit code 3[\s\S]*no space left/),
      space.fails('k8s_control', run('absent'), /cannot start: ImagePullBackOff/),
    ]);
    assert.match(text, /It succeeded[\s\S]*dumping with \[REDACTED\]\nwrote 3 files/);
    const job = await space.get('jobs', /job\/(backup-run-\w+)/.exec(text)[1]);
    assert.deepEqual([job.status.succeeded, job.metadata.ownerReferences[0].name], [1, 'backup']);
    await space.fails('k8s_control', run('absent'), /has not ended.*Forbid/);
  });

  it('shows use against requests, and how full the nodes are', async () => {
    const resources = { requests: { cpu: '10m', memory: '8Mi' }, limits: { memory: '32Mi' } };
    await space.run(workload('measured', IMAGE, { container: { resources } }));
    await eventually(async () => {
      const { rows, notes } = await space.ok('container_stats', { container: 'measured' });
      assert.equal(rows.length, 1);
      assert.match(
        Object.values(rows[0]).join('|'),
        /^measured-.*\|[\d.]+ ?\w*B\|8(\.0)? ?MiB\|32(\.0)? ?MiB\|\d+\|\d+m\|10m\|/,
      );
      assert.match(notes, /Node \S+: cpu \S+ requested of \S+ \(\d+%\)/);
    }, 60);
  });

  it('lists a risk with a call that removes it, and nothing else', async () => {
    const container = { securityContext: { privileged: true, runAsUser: 7 } };
    await space.ok('k8s_apply', { content: manifest(workload('mighty', IMAGE, { container, spec: { replicas: 0 } })) });
    const { rows } = await space.ok('diagnose', { risks: true, name: 'mighty' });
    assert.deepEqual(
      rows.map(({ problem }) => problem),
      ['privileged'],
    );
    await followNext(space.mcp, rows[0]);
    const [app] = (await space.get('deployments', 'mighty')).spec.template.spec.containers;
    assert.deepEqual([app.image, app.securityContext], [IMAGE, { privileged: false, runAsUser: 7 }]);
  });
});
