// Waiting until Swarm services run what they were told to, or plainly will not.

import pLimit from 'p-limit';
import { poll } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import { isWanted as isKept, isRunning, isUpToDate, serviceMode } from '../../health/service.ts';
import type { Service } from '../../model/docker.ts';
import { isSubnetStillHeld } from '../../model/docker-engines.ts';
import type { Environment } from '../../model/portainer.ts';
import { concealEnv } from '../../portainer/docker/containers.ts';
import type { JudgedService } from '../../portainer/docker/swarm.ts';
import { judgeServices } from '../../portainer/docker/swarm.ts';
import { serviceLog } from '../logs/docker.ts';
import { logEvidence } from './containers.ts';
import type { Outcome } from './outcome.ts';
import { STEADY_AFTER_CRASH_MS, STEADY_MS } from './outcome.ts';

export interface Converged extends JudgedService {
  readonly outcome: Outcome;
  /** For a failure: its last log lines, masked. */
  readonly evidence: readonly string[];
}

interface Waiting {
  readonly limitMs?: number;
  /** A rollback was asked for, so it is no failure. */
  readonly isRollback?: boolean;
  /** Nothing was sent, so a service that is well at the first look need not show that it stays so. */
  readonly isUntouched?: boolean;
}

/** Waits until each service that `isWanted` picks runs its current spec in full and steadily, or plainly will not. */
export async function convergeServices(
  ctx: Context,
  environment: Environment,
  isWanted: (service: Service) => boolean,
  { limitMs, isRollback = false, isUntouched = false }: Waiting = {},
): Promise<Converged[]> {
  const watches = new Map<string, Watch>();
  const look = async (): Promise<Omit<Converged, 'evidence'>[]> =>
    (await judgeServices(ctx, environment, isWanted)).map((judged) => {
      const watch = watches.get(judged.service.ID) ?? new Watch(isRollback, isUntouched);
      watches.set(judged.service.ID, watch);
      const outcome = watch.see(judged);
      if (outcome === 'pending') ctx.progress(`waiting for ${describeService(judged)}`);
      return { ...judged, outcome };
    });
  const last = await durableStep(`converge ${environment.Id}`, () =>
    poll(look, (all) => all.every(({ outcome }) => outcome !== 'pending'), limitMs),
  );
  return pLimit(REQUESTS_AT_ONCE).map(last, async (each): Promise<Converged> => {
    const { service, verdict } = each;
    concealEnv(ctx, service.Spec.Name, service.Spec.TaskTemplate.ContainerSpec);
    if (each.outcome === 'ok')
      return { ...each, evidence: [], verdict: { ...verdict, ...(verdict.running > 0 && RUNNING) } };
    const outcome = each.outcome === 'pending' && verdict.level === 'fault' ? 'failed' : each.outcome;
    const hasRun = outcome === 'failed' && verdict.hasRun;
    return { ...each, outcome, evidence: hasRun ? await logEvidence(ctx, serviceLog(ctx, environment, service)) : [] };
  });
}

/** Docker gives a task 10 s to stop, and one on a node that is down never does. */
const LAST_TASK_MS = 15_000;
const MAKING_WAY_MS = 60_000;
const SUBNET_RELEASE_MS = 25_000;
const RUNNING = { level: 'ok', state: 'running', reason: undefined } as const;

class Watch {
  private runningIds?: string;
  private steadySince = 0;
  private faultSince?: number;
  private readonly startedAt = Date.now();

  constructor(
    private readonly isRollback: boolean,
    private readonly isUntouched: boolean,
  ) {}

  see({ service, tasks, verdict }: JudgedService): Outcome {
    const { state, level, wanted } = verdict;
    const now = Date.now();
    const alive = tasks.filter(({ Status }) => Status.State === 'running');
    const current = alive.filter((task) => isRunning(task) && isUpToDate(task, service));
    const runningIds = `${state === 'updating'} ${current.map(({ ID }) => ID).sort()}`;
    const willRestart =
      state === 'completed' && (service.Spec.TaskTemplate.RestartPolicy?.Condition ?? 'any') === 'any';
    const wasSteady = this.isUntouched && this.runningIds === undefined && level !== 'fault' && !willRestart;
    if (runningIds !== this.runningIds) [this.runningIds, this.steadySince] = [runningIds, now];
    const steadyFor = wasSteady ? Number.POSITIVE_INFINITY : now - this.steadySince;
    if (state.endsWith('paused') || (state === 'rolled_back' && !this.isRollback)) return 'failed';
    if (state === 'updating' || state === 'rolling_back') return 'pending';
    // Only a job's tasks say which run they belong to. Another's may be about to be replaced.
    if (state === 'completed') return serviceMode(service) === 'job' || steadyFor >= STEADY_MS ? 'finished' : 'pending';
    if (current.length === wanted && verdict.running === wanted) {
      const isSteady = steadyFor >= (level === 'fault' ? STEADY_AFTER_CRASH_MS : STEADY_MS);
      if (state === 'no_node') return isSteady ? 'failed' : 'pending';
      const isDone = wanted === 0 ? alive.length === 0 || steadyFor >= LAST_TASK_MS : isSteady;
      return isDone ? 'ok' : 'pending';
    }
    // The scheduler reports "no suitable node" while an old task still holds a port, and for a moment after.
    const isMakingWay = state === 'unplaceable' && !alive.every(isKept) && now - this.startedAt < MAKING_WAY_MS;
    this.faultSince = level === 'fault' && !isMakingWay ? (this.faultSince ?? now) : undefined;
    const patience = isSubnetStillHeld(verdict.reason) ? SUBNET_RELEASE_MS : STEADY_MS;
    return this.faultSince !== undefined && now - this.faultSince >= patience ? 'failed' : 'pending';
  }
}

/** "web: 1 of 3 running, failing (the reason)", with any evidence indented below it. */
export function describeService({ service, verdict, evidence = [] }: JudgedService & Partial<Converged>): string {
  const { running, wanted, state, reason } = verdict;
  const isJob = state === 'job_running' || state === 'completed';
  const words = isJob ? state : `${running} of ${wanted} running${state === 'running' ? '' : `, ${state}`}`;
  return [`${service.Spec.Name}: ${words}${reason ? ` (${reason})` : ''}`, ...evidence].join('\n  ');
}
