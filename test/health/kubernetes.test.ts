import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { objectVerdict, podVerdict, workloadOf, workloadVerdict } from '../../src/health/kubernetes.ts';
import { recordedPod } from '../support/fake-cluster.ts';
import { object, workload } from '../support/manifests.ts';

const ago = (seconds) => new Date(Date.now() - seconds * 1000).toISOString();
const brief = ({ level, state }) => `${level} ${state}`;

function webPod(container, status = {}, metadata = {}) {
  const pod = recordedPod('web');
  Object.assign(pod.status.containerStatuses[0], container);
  return { ...pod, metadata: { ...pod.metadata, ...metadata }, status: { ...pod.status, ...status } };
}

describe('a pod', () => {
  it("gives the cause of a failed pull, though the image's name is also in the registry's URL", () => {
    const full = '"docker.io/library/nginx:latest"';
    const cause = 'Head "https://registry.test/v2/library/nginx/manifests/latest": timeout';
    const message = `Back-off pulling image "nginx": failed to pull and unpack image ${full}: failed to resolve reference ${full}: ${cause}`;
    const pod = webPod({ ready: false, state: { waiting: { reason: 'ImagePullBackOff', message } } });
    assert.equal(podVerdict(pod).reason, `cannot pull nginx: ${cause}`);
  });

  for (const [name, expected, reason] of [
    ['web', 'ok Running', /^$/],
    ['migrate', 'idle Completed', /^$/],
    ['crash', 'fault CrashLoopBackOff', /^exit code 1$/],
    ['oom', 'fault CrashLoopBackOff', /^OOMKilled at its limit of 32Mi$/],
    ['badimage', 'fault ImagePullBackOff', /^cannot pull 127.0.0.1:5000\/rig\/missing:1: not found$/],
    ['noconfig', 'fault CreateContainerConfigError', /secret "absent" not found/],
    ['pending', 'fault Pending', /Insufficient cpu\.$/],
  ]) {
    it(`recorded as ${name} is ${expected}`, () => {
      const verdict = podVerdict(recordedPod(name));
      assert.equal(brief(verdict), expected);
      assert.match(verdict.reason ?? '', reason);
      assert.equal(verdict.restarts === undefined, ['badimage', 'noconfig', 'pending'].includes(name));
    });
  }

  it('is still looping between two back-offs, and well once it has stayed up', () => {
    const after = (seconds) =>
      webPod({ restartCount: 9, lastState: { terminated: { exitCode: 1, finishedAt: ago(seconds) } } });
    assert.equal(brief(podVerdict(after(5))), 'fault CrashLoopBackOff');
    assert.equal(brief(podVerdict(after(3600))), 'ok Running');
  });

  it('that is not ready is a warning at first, and a fault once it lasts', () => {
    const since = (seconds) =>
      webPod({ ready: false }, { conditions: [{ type: 'Ready', status: 'False', lastTransitionTime: ago(seconds) }] });
    assert.deepEqual(
      [10, 900].map((seconds) => brief(podVerdict(since(seconds)))),
      ['warning NotReady', 'fault NotReady'],
    );
  });

  it('names a failing init container, and counts a sidecar', () => {
    const init = {
      name: 'setup',
      ready: false,
      restartCount: 1,
      state: { terminated: { exitCode: 2, reason: 'Error' } },
    };
    const pod = webPod(
      { ready: false, state: { waiting: { reason: 'PodInitializing' } } },
      { phase: 'Pending', initContainerStatuses: [init] },
    );
    pod.spec.initContainers = [{ name: 'setup' }, { name: 'proxy', restartPolicy: 'Always' }];
    const { state, container, replicas } = podVerdict(pod);
    assert.deepEqual([state, container, replicas], ['Init:Error', 'setup', { ready: 0, wanted: 2 }]);
  });

  it('says when it was evicted or is terminating', () => {
    assert.equal(brief(podVerdict(webPod({}, { phase: 'Failed', reason: 'Evicted' }))), 'fault Evicted');
    assert.equal(brief(podVerdict(webPod({}, {}, { deletionTimestamp: ago(1) }))), 'warning Terminating');
  });

  it('knows its workload', () => {
    assert.deepEqual(
      ['web', 'migrate'].map((name) => workloadOf(recordedPod(name))),
      ['deployment/web', 'job/migrate'],
    );
  });
});

describe('a workload', () => {
  const counts = { observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2 };
  const stalled = { type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' };
  for (const [expected, status, spec] of [
    ['ok Ready', {}],
    ['warning Updating', { observedGeneration: 1 }],
    ['warning Updating', { replicas: 3 }],
    ['warning Degraded', { availableReplicas: 1 }],
    ['fault Unavailable', { availableReplicas: 0 }],
    ['fault ProgressDeadlineExceeded', { conditions: [stalled] }],
    ['idle ScaledToZero', { replicas: 0 }, { replicas: 0 }],
    ['ok Ready', { updatedReplicas: 0 }, { paused: true }],
  ]) {
    it(`with ${JSON.stringify({ ...status, ...spec })} is ${expected}`, () => {
      const deployment = workload('web', 'web:1', { metadata: { generation: 2 }, spec: { replicas: 2, ...spec } });
      assert.equal(brief(workloadVerdict({ ...deployment, status: { ...counts, ...status } })), expected);
    });
  }
});

it('other kinds are judged by their conditions and phase, whatever shape those have', () => {
  const judge = (kind, status, apiVersion) => brief(objectVerdict(object(kind, 'x', { status, spec: {} }, apiVersion)));
  const ready = { type: 'Ready', status: 'True' };
  assert.equal(judge('Node', { conditions: [ready, { type: 'DiskPressure', status: 'True' }] }), 'fault DiskPressure');
  assert.equal(judge('PersistentVolumeClaim', { phase: 'Pending' }), 'warning Pending');
  assert.equal(judge('Job', { conditions: [{ type: 'Failed', status: 'True' }] }, 'batch/v1'), 'fault Failed');
  assert.equal(judge('Deployment', { conditions: [ready] }, 'example.com/v1'), 'ok Ready');
  assert.equal(judge('Widget', { conditions: 'fine' }, 'example.com/v1'), 'ok ');
});
