import pLimit from 'p-limit';
import type { Context } from '../../context.ts';
import { isRunning, isUpToDate, type ServiceVerdict, serviceVerdict } from '../../health/service.ts';
import { groupBy } from '../../json.ts';
import { poll } from '../../tool/call.ts';
import { hasStatus, orMissing } from '../failure.ts';
import { route } from '../route.ts';
import type { Environment } from '../types.ts';
import { concealEnv, REQUESTS_AT_ONCE } from './containers.ts';
import { docker } from './engine.ts';
import { serviceLog } from './log-sources.ts';
import { listServices, NOT_A_MANAGER } from './services.ts';
import { logEvidence, type Outcome, STEADY_AFTER_CRASH_MS, STEADY_MS } from './settle.ts';
import type { Service, ServiceSpec, SwarmNode, Task } from './types.ts';

/** Empty on an engine that is not a Swarm manager. `filters` are Docker's, such as { service: [id] }. */
export async function listTasks(
  ctx: Context,
  environment: Environment,
  filters?: Record<string, string[]>,
): Promise<Task[]> {
  const query = { filters: filters && JSON.stringify(filters) };
  return (await orMissing(docker(ctx, environment).get<Task[] | null>('/tasks', { query }), NOT_A_MANAGER)) ?? [];
}

export async function listNodes(ctx: Context, environment: Environment): Promise<SwarmNode[]> {
  return (await orMissing(docker(ctx, environment).get<SwarmNode[] | null>('/nodes'), NOT_A_MANAGER)) ?? [];
}

const MOST_SENDS = 4;

/**
 * Sends the whole spec that `merge` makes of the service as it is now. Swarm raises the version as it works, and
 * rejects a stale one without applying anything, so that is safe to repeat.
 */
export async function sendSpec(
  ctx: Context,
  environment: Environment,
  id: string,
  merge: (service: Service) => ServiceSpec,
  { query, headers }: { query?: Record<string, string>; headers?: Record<string, string> } = {},
): Promise<void> {
  const engine = docker(ctx, environment);
  for (let sends = 1; ; sends++) {
    const service = await engine.get<Service>(route`/services/${id}`);
    try {
      await engine.post(route`/services/${id}/update`, merge(service), {
        query: { ...query, version: service.Version.Index },
        headers,
      });
      return;
    } catch (error) {
      if (sends === MOST_SENDS || !hasStatus(error, 400, 409, 500) || !/out of sequence/.test(error.reason))
        throw error;
    }
  }
}

export interface JudgedService {
  readonly service: Service;
  readonly tasks: readonly Task[];
  readonly verdict: ServiceVerdict;
}

/** The services that `isWanted` picks, by default all, each with its tasks and verdict. */
export async function judgeServices(
  ctx: Context,
  environment: Environment,
  isWanted: (service: Service) => boolean = () => true,
): Promise<JudgedService[]> {
  const services = (await listServices(ctx, environment)).filter(isWanted);
  const [first] = services;
  if (!first) return [];
  const filters = services.length === 1 ? { service: [first.ID] } : undefined;
  const byService = groupBy((await orMissing(listTasks(ctx, environment, filters))) ?? [], (task) => task.ServiceID);
  return services.map((service) => {
    const tasks = byService.get(service.ID) ?? [];
    return { service, tasks, verdict: serviceVerdict(service, tasks) };
  });
}

export interface Converged extends JudgedService {
  readonly outcome: Outcome;
  /** For a failure: its last log lines, masked. */
  readonly evidence: readonly string[];
}

/**
 * Waits until each service that `isWanted` picks runs its current spec in full and steadily, or plainly will not.
 * A rollback counts as a failure unless `isRollback` says that it was asked for.
 */
export async function convergeServices(
  ctx: Context,
  environment: Environment,
  isWanted: (service: Service) => boolean,
  { limitMs, isRollback = false }: { limitMs?: number; isRollback?: boolean } = {},
): Promise<Converged[]> {
  const watches = new Map<string, Watch>();
  const look = async (): Promise<Omit<Converged, 'evidence'>[]> =>
    (await judgeServices(ctx, environment, isWanted)).map((judged) => {
      const watch = watches.get(judged.service.ID) ?? new Watch(isRollback);
      watches.set(judged.service.ID, watch);
      const outcome = watch.see(judged);
      if (outcome === 'pending') ctx.progress(`waiting for ${describeService(judged)}`);
      return { ...judged, outcome };
    });
  const last = await poll(look, (all) => all.every(({ outcome }) => outcome !== 'pending'), limitMs);
  return pLimit(REQUESTS_AT_ONCE).map(last, async (each): Promise<Converged> => {
    const { service, verdict } = each;
    concealEnv(ctx, service.Spec.Name, service.Spec.TaskTemplate.ContainerSpec);
    if (each.outcome === 'ok')
      return { ...each, evidence: [], verdict: { ...verdict, ...(verdict.running > 0 && RUNNING) } };
    const outcome = each.outcome === 'pending' && verdict.level === 'fault' ? 'failed' : each.outcome;
    const hasRun = outcome === 'failed' && /exit|unhealthy/.test(verdict.reason ?? '');
    return { ...each, outcome, evidence: hasRun ? await logEvidence(ctx, serviceLog(ctx, environment, service)) : [] };
  });
}

const RUNNING = { level: 'ok', state: 'running', reason: undefined } as const;

class Watch {
  private runningIds?: string;
  private steadySince = 0;
  private faultSince?: number;

  constructor(private readonly isRollback: boolean) {}

  see({ service, tasks, verdict }: JudgedService): Outcome {
    const { state, level, wanted } = verdict;
    const now = Date.now();
    const alive = tasks.filter(({ Status }) => Status.State === 'running');
    const current = alive.filter((task) => isRunning(task) && isUpToDate(task, service));
    const runningIds = `${state === 'updating'} ${current.map(({ ID }) => ID).sort()}`;
    if (runningIds !== this.runningIds) [this.runningIds, this.steadySince] = [runningIds, now];
    const steadyFor = now - this.steadySince;
    if (state.endsWith('paused') || (state === 'rolled_back' && !this.isRollback)) return 'failed';
    if (state === 'updating' || state === 'rolling_back') return 'pending';
    if (state === 'completed') return steadyFor >= STEADY_MS ? 'finished' : 'pending';
    if (current.length === wanted && verdict.running === wanted) {
      const isSteady = steadyFor >= (level === 'fault' ? STEADY_AFTER_CRASH_MS : STEADY_MS);
      if (state === 'no_node') return isSteady ? 'failed' : 'pending';
      return isSteady || (wanted === 0 && alive.length === 0) ? 'ok' : 'pending';
    }
    // The scheduler reports "no suitable node" for a moment while an old task still holds a port.
    this.faultSince = level === 'fault' ? (this.faultSince ?? now) : undefined;
    return this.faultSince !== undefined && now - this.faultSince >= STEADY_MS ? 'failed' : 'pending';
  }
}

/** "web: 1 of 3 running, failing (the reason)", with any evidence indented below it. */
export function describeService({ service, verdict, evidence = [] }: JudgedService & Partial<Converged>): string {
  const { running, wanted, state, reason } = verdict;
  const isJob = state === 'job_running' || state === 'completed';
  const words = isJob ? state : `${running} of ${wanted} running${state === 'running' ? '' : `, ${state}`}`;
  return [`${service.Spec.Name}: ${words}${reason ? ` (${reason})` : ''}`, ...evidence].join('\n  ');
}
