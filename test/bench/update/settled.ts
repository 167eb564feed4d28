// Calls that find what they wait for already settled. Each is timed once, and nothing that runs may be replaced by it.
import assert from 'node:assert/strict';
import { stringify } from 'yaml';
import { startChartServer } from '../../support/chart-server.ts';
import { cluster, dockerApi, eventually, IMAGE, runContainer, socket, uniqueName } from '../../support/live.ts';
import { inCluster, k8s } from '../../support/live-cluster.ts';
import { inspect, needsSwarm, runningTasks, runService } from '../../support/live-docker.ts';
import { manifest, object, workload } from '../../support/manifests.ts';
import { testStack } from '../../support/stacks.ts';
import { report, timed } from '../measure.ts';
import { make } from '../tasks/cluster.ts';
import { allOf } from '../tasks/scope.ts';

/** `running` names what runs, such as the ids of tasks. */
const timing = (mcp, where, running) => async (name, tool, args, pattern) => {
  const before = await running();
  const ms = await timed(async () => assert.match((await mcp.ok(tool, { ...where, ...args })).all, pattern));
  assert.deepEqual(await running(), before);
  report(`${tool} of ${name}`, ms, 'ms', { most: 2000 });
};

const IDLE = { image: IMAGE, command: 'sleep 3600', init: true };
const ONCE = { image: IMAGE, command: 'echo done' };

async function containers(t, mcp) {
  const [name, once, stack] = [uniqueName('idle'), uniqueName('once'), testStack(t, socket, 'settled')];
  await runContainer(t, socket, name);
  await runContainer(t, socket, once, { Cmd: ['true'] });
  await mcp.ok('stack_deploy', { ...stack.target, content: stringify({ services: { web: IDLE, migrate: ONCE } }) });
  const starts = async () =>
    [await inspect(socket, name), (await stack.containers()).web].map(({ State }) => State.StartedAt);
  const time = timing(mcp, { environment: socket.Name }, starts);
  await time('a container that runs', 'container_control', { container: [name], action: 'start' }, /running/);
  await time('a one-off container', 'container_control', { container: [once], action: 'start' }, /exit code 0/);
  await time('a finished job and an untouched service', 'stack_update', stack.target, /web: .*kept/);
}

async function swarm(t, mcp) {
  const [web, job] = [uniqueName('web'), uniqueName('job')];
  const [plain, withJob] = [testStack(t, socket, 'settled'), testStack(t, socket, 'settled')];
  const deploy = ({ target }, services) =>
    mcp.ok('stack_deploy', { ...target, type: 'swarm', content: stringify({ services }) });
  const asJob = { Mode: { ReplicatedJob: {} }, UpdateConfig: undefined, RollbackConfig: undefined };
  const once = { RestartPolicy: { Condition: 'none' } };
  await runService(t, web);
  await runService(t, job, { Command: ['true'], Env: ['TZ=UTC'] }, { ...asJob, TaskTemplate: once });
  const migrate = { ...ONCE, command: 'sleep 4', deploy: { restart_policy: { condition: 'none' } } };
  await allOf([deploy(plain, { web: IDLE }), deploy(withJob, { web: IDLE, migrate })]);
  for (const service of [job, `${withJob.name}_migrate`])
    await eventually(async () => {
      const [task] = await dockerApi(socket)('GET', `/tasks?filters=${JSON.stringify({ service: [service] })}`);
      assert.equal(task.Status.State, 'complete');
    });
  const tasks = async () =>
    (await Promise.all([web, `${plain.name}_web`, `${withJob.name}_web`].map(runningTasks))).flat().map(({ ID }) => ID);
  const time = timing(mcp, { environment: socket.Name }, tasks);
  await time('an unchanged service', 'service_update', { service: web, replicas: 1 }, /1 of 1 running/);
  await time('a finished job', 'service_update', { service: job, set_env: ['TZ=UTC'] }, /completed/);
  await time('an untouched service', 'stack_update', plain.target, /web: .*kept/);
  // From 2.43, Portainer watches a stack for 30 s unless all its services run, and may undo the file until then.
  await time('a finished job and an untouched service', 'stack_update', withJob.target, /migrate: .*completed/);
  const [begun, ended] = (await withJob.record()).DeploymentStatus?.slice(-2) ?? [];
  if (ended) report("of that, Portainer's own deploy", ended.Time - begun.Time, 's');
}

async function kubernetes(t, mcp) {
  const namespace = uniqueName('settled');
  const where = { environment: cluster.Name, namespace };
  await make(t, 'Namespace', namespace);
  const charts = await startChartServer();
  t.after(charts.close);
  const stack = testStack(t, cluster, 'settled');
  const pod = { restartPolicy: 'Never', containers: [{ name: 'app', image: IMAGE, command: ['true'] }] };
  const job = { content: manifest(object('Job', 'migrate', { spec: { template: { spec: pod } } }, 'batch/v1')) };
  const web = { content: manifest(workload('web', IMAGE)) };
  const [, name, tag] = /^(.*):([^:]+)$/.exec(IMAGE);
  const release = { name: 'shop', repository: charts.url, chart: 'shop', values: { image: { name, tag } } };
  await allOf([
    mcp.ok('k8s_apply', { ...where, ...job }),
    mcp.ok('k8s_apply', { ...where, ...web }),
    mcp.ok('helm_deploy', { ...where, ...release }),
    mcp.ok('stack_deploy', { ...stack.target, namespace, content: manifest(workload('api', IMAGE)) }),
  ]);
  const finished = () => k8s('GET', `/apis/batch/v1/namespaces/${namespace}/jobs/migrate`);
  await eventually(async () => assert.ok((await finished()).status.completionTime, 'the Job has not finished'));
  const pods = async () =>
    (await k8s('GET', `/api/v1/namespaces/${namespace}/pods`)).items.map(({ metadata }) => metadata.uid);
  const time = timing(mcp, { environment: cluster.Name }, pods);
  await time('a finished Job', 'k8s_apply', { namespace, ...job }, /job\/migrate: .*Complete/i);
  await time('an unchanged rollout', 'k8s_apply', { namespace, ...web }, /1\/1 ready/);
  const scale = { namespace, action: 'scale', workload: 'deployment/web', replicas: 1 };
  await time('an unchanged rollout', 'k8s_control', scale, /1\/1 ready/);
  await time('an unchanged rollout', 'helm_deploy', { namespace, name: 'shop', values: { note: 'unread' } }, /ready/);
  await time('an untouched workload', 'stack_update', stack.target, /api: .*kept/);
}

export const settled = [
  { name: 'Settled containers', measure: containers },
  { name: 'Settled Swarm services', measure: swarm, skip: needsSwarm.skip },
  { name: 'Settled Kubernetes workloads', measure: kubernetes, skip: inCluster.skip },
];
