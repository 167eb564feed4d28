import { groupBy } from '../base/collections.ts';
import type { Service, SwarmNode, Task, TaskSpec } from '../model/docker.ts';
import type { Verdict } from './verdict.ts';

export interface ServiceVerdict extends Verdict {
  /** For a job, the tasks that have completed. */
  readonly running: number;
  readonly wanted: number;
  /** What Swarm says about the task that fails or cannot be placed. */
  readonly reason?: string;
  /** That task got as far as running its program. */
  readonly hasRun?: boolean;
}

type Blame = Pick<ServiceVerdict, 'reason' | 'hasRun'>;

function blame({ Status: { State, Err } }: Task): Blame {
  // Swarm marks a container that could not start as failed too, so only its own wording tells them apart.
  const hasRun = State === 'complete' || /^task: non-zero exit|unhealthy container$/.test(Err ?? '');
  return { hasRun, reason: Err ?? 'it exits with code 0, and is started again' };
}

const RECENT_MS = 60_000;

export const isRunning = ({ Status, DesiredState }: Task): boolean =>
  Status.State === 'running' && DesiredState === 'running';
export const hasFailed = ({ Status }: Task): boolean => Status.State === 'failed' || Status.State === 'rejected';
const hasEnded = (task: Task): boolean => hasFailed(task) || task.Status.State === 'complete';
export const isWanted = ({ DesiredState }: Task): boolean => DesiredState !== 'shutdown' && DesiredState !== 'remove';
export const newestFirst = (a: Task, b: Task): number => Date.parse(b.CreatedAt) - Date.parse(a.CreatedAt);

export function serviceMode({ Spec: { Mode } }: Service): 'replicated' | 'global' | 'job' {
  if (Mode?.ReplicatedJob || Mode?.GlobalJob) return 'job';
  return Mode?.Global ? 'global' : 'replicated';
}

export const limitsIn = ({ Resources }: TaskSpec): [memory: number, nanoCpus: number] => [
  Resources?.Limits?.MemoryBytes ?? 0,
  Resources?.Limits?.NanoCPUs ?? 0,
];

/** Whether the task runs what the service now asks for, as opposed to an earlier version. */
export function isUpToDate({ Spec }: Task, { Spec: { TaskTemplate } }: Service): boolean {
  return (
    limitsIn(Spec).join() === limitsIn(TaskTemplate).join() &&
    (Spec.ForceUpdate ?? 0) === (TaskTemplate.ForceUpdate ?? 0) &&
    JSON.stringify(Spec.ContainerSpec) === JSON.stringify(TaskTemplate.ContainerSpec)
  );
}

/** `tasks` may hold those of other services too. */
export function serviceVerdict(service: Service, tasks: readonly Task[]): ServiceVerdict {
  const own = tasks.filter((task) => task.ServiceID === service.ID && task.DesiredState !== 'remove').sort(newestFirst);
  if (serviceMode(service) === 'job') return jobVerdict(service, own);
  const verdict = replicasVerdict(service, own);
  const { State = '', Message } = service.UpdateStatus ?? {};
  const failed = own.find(hasFailed);
  const blamed = verdict.reason ? verdict : { ...verdict, ...(failed ? blame(failed) : { reason: Message }) };
  if (State.endsWith('paused'))
    return { ...blamed, level: 'fault', state: State === 'paused' ? 'update_paused' : State };
  if (State === 'rollback_started') return { ...blamed, level: 'warning', state: 'rolling_back' };
  if (verdict.level === 'fault') return verdict;
  if (State === 'updating') return { ...verdict, level: 'warning', state: 'updating' };
  return State === 'rollback_completed' ? { ...blamed, level: 'warning', state: 'rolled_back' } : verdict;
}

function replicasVerdict(service: Service, tasks: readonly Task[]): ServiceVerdict {
  const slots = [...groupBy(tasks, ({ Slot, NodeID }) => Slot || NodeID).values()];
  const running = tasks.filter(isRunning).length;
  const isGlobal = serviceMode(service) === 'global';
  const occupied = slots.filter((slot) => slot.some(isWanted) || (slot[0] && hasEnded(slot[0])));
  const wanted = isGlobal ? occupied.length : (service.Spec.Mode?.Replicated?.Replicas ?? 1);
  const counts = { running, wanted };
  if (wanted === 0) return { ...counts, level: isGlobal ? 'warning' : 'idle', state: isGlobal ? 'no_node' : 'stopped' };
  // A slot that gave up long ago is no fault once others have taken its place.
  const judged = (running >= wanted ? slots.filter((slot) => slot.some(isRunning)) : slots).map((slot) =>
    slotVerdict(slot.filter((task) => isWanted(task) || isUpToDate(task, service))),
  );
  const fault = judged.find(({ level }) => level === 'fault');
  if (fault) return { ...counts, ...fault };
  if (running >= wanted) return { ...counts, level: 'ok', state: 'running' };
  if (running + judged.filter(({ state }) => state === 'completed').length >= wanted)
    return { ...counts, level: 'idle', state: 'completed' };
  return { ...judged.find(({ reason }) => reason), ...counts, level: 'warning', state: 'starting' };
}

/** One replica, from its tasks, newest first. One crash may be chance; two in a row are a fault. */
function slotVerdict([latest, previous, earlier]: readonly Task[]): Verdict & Blame {
  if (!latest) return { level: 'warning', state: 'starting' };
  const { State, Err } = latest.Status;
  if (State === 'pending' && Err) return { level: 'fault', state: 'unplaceable', reason: Err };
  const crashed = [hasFailed(latest) ? latest : undefined, previous].find((task) => task && hasEnded(task));
  const blamed = crashed && blame(crashed);
  const repeats = previous && hasEnded(previous) && (hasEnded(latest) || (earlier && hasEnded(earlier)));
  if (isRunning(latest)) {
    const isRecent = previous && Date.now() - Date.parse(previous.Status.Timestamp) < RECENT_MS;
    return repeats && isRecent ? { level: 'fault', state: 'restarting', ...blamed } : { level: 'ok', state: 'running' };
  }
  if (State === 'complete') return { level: 'idle', state: 'completed' };
  return repeats || hasFailed(latest)
    ? { level: 'fault', state: 'failing', ...blamed }
    : { level: 'warning', state: 'starting', ...blamed };
}

function jobVerdict(service: Service, all: readonly Task[]): ServiceVerdict {
  const iteration = service.JobStatus?.JobIteration?.Index ?? 0;
  const tasks = all.filter((task) => (task.JobIteration?.Index ?? 0) === iteration);
  const job = service.Spec.Mode?.ReplicatedJob;
  const wanted = job
    ? (job.TotalCompletions ?? job.MaxConcurrent ?? 1)
    : new Set(tasks.map((task) => task.NodeID)).size;
  const counts = { running: tasks.filter(({ Status }) => Status.State === 'complete').length, wanted };
  if (counts.running >= wanted && tasks.length > 0) return { ...counts, level: 'idle', state: 'completed' };
  const slots = [...groupBy(tasks, ({ Slot, NodeID }) => (job ? Slot : NodeID)).values()];
  const fault = slots.map(slotVerdict).find(({ level }) => level === 'fault');
  return { ...counts, ...(fault ?? { level: 'ok', state: 'job_running' }) };
}

export function taskVerdict(task: Task): Verdict {
  const { State: state, Err } = task.Status;
  if (hasFailed(task) || (state === 'pending' && Err)) return { level: 'fault', state };
  if (isRunning(task)) return { level: 'ok', state };
  return { level: isWanted(task) && state !== 'complete' ? 'warning' : 'idle', state };
}

export const nodeName = ({ Description, ID }: SwarmNode): string => Description?.Hostname ?? ID;

export function nodeVerdict({ Status, Spec, ManagerStatus }: SwarmNode): Verdict {
  if (Status.State !== 'ready') return { level: 'fault', state: Status.State };
  if (ManagerStatus?.Reachability === 'unreachable') return { level: 'fault', state: 'unreachable' };
  return Spec.Availability === 'active' ? { level: 'ok', state: 'ready' } : { level: 'idle', state: Spec.Availability };
}
