import assert from 'node:assert/strict';
import { test } from 'node:test';
import { nodeVerdict, serviceVerdict } from '../../src/health/service.ts';

const TaskTemplate = { ContainerSpec: { Image: 'app:2' } };
const service = (Mode, more) => ({ ID: 's', Spec: { Name: 'web', Mode, TaskTemplate }, ...more });
const replicas = (Replicas, more) => service({ Replicated: { Replicas } }, more);

// The table is built while the file loads, which can be minutes before its tests run.
const now = Date.now();

/** The tasks of one slot, oldest first, a second apart. */
function slot(place, states, { ago = 0, Spec = TaskTemplate } = {}) {
  return states.map((text, index) => {
    const [State, Err] = text.split(': ');
    const Timestamp = new Date(now - ago - (states.length - index) * 1000).toISOString();
    const DesiredState = ['failed', 'rejected', 'complete', 'shutdown'].includes(State) ? 'shutdown' : 'running';
    const where = typeof place === 'number' ? { Slot: place } : { NodeID: place };
    return { ServiceID: 's', ...where, CreatedAt: Timestamp, DesiredState, Spec, Status: { State, Err, Timestamp } };
  });
}

const crashes = ['failed: exit 1', 'failed: exit 2'];
const job = (JobIteration) => service({ ReplicatedJob: { TotalCompletions: 2 } }, { JobStatus: { JobIteration } });
const update = (State) => replicas(1, { UpdateStatus: { State, Message: 'message' } });

for (const [name, subject, tasks, expected] of [
  ['all replicas run', replicas(2), [slot(1, ['running']), slot(2, ['running'])], 'ok running 2/2'],
  ['scaled to zero', replicas(0), [], 'idle stopped 0/0'],
  [
    'one crash, then a slow start',
    replicas(1),
    [slot(1, ['failed: exit 1', 'starting'])],
    'warning starting 0/1 exit 1',
  ],
  ['two crashes', replicas(1), [slot(1, [...crashes, 'ready'])], 'fault failing 0/1 exit 2'],
  ['a crash loop caught running', replicas(1), [slot(1, [...crashes, 'running'])], 'fault restarting 1/1 exit 2'],
  ['crashes long ago', replicas(1), [slot(1, [...crashes, 'running'], { ago: 3_600_000 })], 'ok running 1/1'],
  [
    'crashes of an earlier version',
    replicas(1),
    [slot(1, crashes, { ago: 5000, Spec: { ContainerSpec: { Image: 'app:1' } } }), slot(1, ['running'])],
    'ok running 1/1',
  ],
  ['a rejected task', replicas(1), [slot(1, ['rejected: No such image'])], 'fault failing 0/1 No such image'],
  ['no place', replicas(2), [slot(1, ['running']), slot(2, ['pending: no node'])], 'fault unplaceable 1/2 no node'],
  ['a one-off that ended', replicas(1), [slot(1, ['complete'])], 'idle completed 0/1'],
  [
    'global',
    service({ Global: {} }),
    [slot('a', ['running']), slot('b', ['preparing']), slot('c', ['shutdown'])],
    'warning starting 1/2',
  ],
  ['a finished job', job({}), [slot(1, ['complete']), slot(2, ['complete'])], 'idle completed 2/2'],
  ['a job run again', job({ Index: 1 }), [slot(1, ['complete']), slot(2, ['complete'])], 'ok job_running 0/2'],
  ['a paused update', update('paused'), [slot(1, ['running'])], 'fault update_paused 1/1 message'],
  [
    'a rollback',
    update('rollback_completed'),
    [slot(1, ['failed: exit 1', 'running'])],
    'warning rolled_back 1/1 exit 1',
  ],
]) {
  test(`service verdict: ${name}`, (t) => {
    t.mock.timers.enable({ apis: ['Date'], now });
    const { level, state, running, wanted, reason = '' } = serviceVerdict(subject, tasks.flat());
    assert.equal(`${level} ${state} ${running}/${wanted} ${reason}`.trim(), expected);
  });
}

test('a drained node is idle, and a lost one a fault', () => {
  const node = (State, Availability) => nodeVerdict({ Status: { State }, Spec: { Availability } });
  assert.deepEqual(node('ready', 'drain'), { level: 'idle', state: 'drain' });
  assert.deepEqual(node('down', 'active'), { level: 'fault', state: 'down' });
});
