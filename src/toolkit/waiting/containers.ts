// A start that Docker accepted says little: the container may exit, restart or turn unhealthy a moment later.

import pLimit from 'p-limit';
import { poll, within } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import { type ContainerVerdict, CRASH_LOOP_RESTARTS, containerVerdict, healthOf } from '../../health/container.ts';
import type { Container, Decorated, Named } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { containerName, inspectContainer } from '../../portainer/docker/containers.ts';
import { orMissing } from '../../portainer/failure.ts';
import { maskText } from '../../secrets/text.ts';
import { containerLog } from '../logs/docker.ts';
import { type LogSource, lastLines } from '../logs/read.ts';
import type { Outcome } from './outcome.ts';
import { STEADY_AFTER_CRASH_MS, STEADY_MS } from './outcome.ts';

export interface Settled {
  readonly name: string;
  readonly outcome: Outcome;
  readonly verdict: ContainerVerdict;
  /** Absent when it was removed meanwhile. */
  readonly container?: Container;
  /** For a failure: masked lines that say why. */
  readonly evidence: readonly string[];
}

type Target = Named & Decorated;

const EVIDENCE_LINES = 8;
const EVIDENCE_LIMIT_MS = 2500;

/**
 * Waits until each container's health is decided, or it has stayed up for a moment. Results keep their order.
 * Those in `untouched` ran before the write, which left them alone, so they need not show that they stay up.
 */
export function settleContainers(
  ctx: Context,
  environment: Environment,
  targets: readonly Target[],
  limitMs?: number,
  untouched: ReadonlySet<Target> = new Set(),
): Promise<Settled[]> {
  const watches = targets.map((target) => new Watch(target, untouched.has(target)));
  return durableStep(`settle ${environment.Id} ${targets[0]?.Id}`, () => watchAll(ctx, environment, watches, limitMs));
}

async function watchAll(
  ctx: Context,
  environment: Environment,
  watches: readonly Watch[],
  limitMs?: number,
): Promise<Settled[]> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  const look = async (): Promise<string[]> => {
    await limit.map(watches, async (watch) =>
      watch.see(await orMissing(inspectContainer(ctx, environment, watch.target))),
    );
    const waiting = watches.filter((watch) => watch.outcome() === 'pending').map(({ name }) => name);
    ctx.progress(`waiting for ${waiting[0] ?? 'containers'} to come up`);
    return waiting;
  };
  await poll(look, (waiting) => waiting.length === 0, limitMs);
  return limit.map(watches, async (watch): Promise<Settled> => {
    const { name, container } = watch;
    const outcome = watch.outcome() === 'pending' && watch.isCrashing() ? 'failed' : watch.outcome();
    if (!container) return { name, outcome, verdict: { level: 'fault', state: 'removed' }, evidence: [] };
    const evidence = outcome === 'failed' ? await containerEvidence(ctx, environment, container) : [];
    return { name, outcome, container, evidence, verdict: watch.verdict(container, outcome) };
  });
}

/** Times are our own observations, because the host's clock may differ from ours. */
class Watch {
  name: string;
  container?: Container;
  private seenSince = 0;
  private hasRestarted = false;

  constructor(
    readonly target: Target,
    private readonly isUntouched: boolean,
  ) {
    this.name = containerName(target);
  }

  see(container: Container | undefined): void {
    const isNewRun = container?.State.StartedAt !== this.container?.State.StartedAt;
    this.hasRestarted ||= container?.State.Status === 'restarting' || (isNewRun && this.seenSince > 0);
    if (isNewRun) this.seenSince = Date.now();
    this.container = container;
    this.name = container?.Name.slice(1) ?? this.name;
  }

  isCrashing(): boolean {
    return (
      this.container?.State.Status === 'restarting' || (this.hasRestarted && (this.container?.RestartCount ?? 0) > 1)
    );
  }

  outcome(): Outcome {
    if (!this.container) return 'failed';
    const { State, RestartCount } = this.container;
    if (State.Status === 'paused') return 'ok';
    if (!State.Running)
      return State.Status === 'exited' && State.ExitCode === 0 && !State.Error ? 'finished' : 'failed';
    const health = State.Status === 'running' ? healthOf(State) : 'starting';
    if (health === 'unhealthy') return 'failed';
    // One that Docker has restarted may be a crash loop, caught running.
    const wasSteady = this.isUntouched && RestartCount === 0 && !this.hasRestarted;
    const isSteady =
      wasSteady || Date.now() - this.seenSince >= (this.hasRestarted ? STEADY_AFTER_CRASH_MS : STEADY_MS);
    if (health === 'healthy' || (isSteady && health !== 'starting')) return 'ok';
    return this.hasRestarted && RestartCount >= CRASH_LOOP_RESTARTS && !isSteady ? 'failed' : 'pending';
  }

  /** One look at a crash loop may catch it running, and one at a container that recovered may still blame it. */
  verdict(container: Container, outcome: Outcome): ContainerVerdict {
    const verdict = containerVerdict(container);
    if (outcome === 'ok' && verdict.level === 'fault') return { level: 'ok', state: 'running' };
    if (outcome !== 'failed' || verdict.level === 'fault') return verdict;
    return { ...verdict, level: 'fault', state: container.State.Running ? 'restarting' : verdict.state };
  }
}

/** Why a container is unwell, masked: Docker's error, the last health check and the last log lines. */
export async function containerEvidence(
  ctx: Context,
  environment: Environment,
  container: Container,
  lines = EVIDENCE_LINES,
): Promise<string[]> {
  const { Error: error, Health } = container.State;
  const check = Health?.Status === 'unhealthy' ? Health.Log?.at(-1) : undefined;
  const log = await logEvidence(ctx, containerLog(ctx, environment, container, container.Name), lines);
  const said = [
    error && `error: ${error}`,
    check && `health check: ${check.Output.trim() || `exit ${check.ExitCode}`}`,
  ];
  const masked = said.flatMap((line) => (line ? maskText(line, ctx.policy()).replace(/\s+/g, ' ').slice(0, 500) : []));
  return [...masked, ...log];
}

/** A log that cannot be read, as with some logging drivers, must not hide the verdict. */
export async function logEvidence(ctx: Context, source: LogSource, lines = EVIDENCE_LINES): Promise<string[]> {
  const last = await within(EVIDENCE_LIMIT_MS, () => lastLines(ctx, source, lines)).catch(() => []);
  return last.map((line) => `log: ${line.slice(0, 300)}`);
}

/** "web: running, healthy", with any evidence indented below it. */
export function describeSettled({ name, verdict, evidence }: Pick<Settled, 'name' | 'verdict' | 'evidence'>): string {
  const { state, health, exitCode } = verdict;
  const words = [state, health === 'starting' ? 'health check not decided yet' : health];
  if (exitCode !== undefined) words.push(`exit code ${exitCode}`);
  return [`${name}: ${words.filter(Boolean).join(', ')}`, ...evidence].join('\n  ');
}
