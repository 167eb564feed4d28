// A stack that takes the place of something else must prove itself before that is given up.

import { currentCall, poll } from '../../../base/call.ts';
import { toolError } from '../../../base/errors.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { deleteRecord } from '../../../portainer/stacks/requests.ts';
import { keepingVolumes } from '../../data/swarm-volumes.ts';
import { serviceLines } from '../runtime/report.ts';
import type { Runtime, ServiceState } from '../runtime/runtime.ts';
import { isWell } from '../runtime/runtime.ts';
import { runtimeOf } from '../runtime/runtimes.ts';
import { stackLabel } from '../session.ts';
import type { Launched, NewStack } from './create.ts';
import { launch } from './create.ts';
import { awaitRemoval } from './remains.ts';

const VERDICT_LIMIT_MS = 5 * 60_000;

export interface Verdict {
  readonly after: ServiceState[];
  /** The services that failed, or were still undecided after five minutes. */
  readonly unwell: ServiceState[];
}

/** Waits past the answer if need be. `before` excuses the services that were not well where they came from. */
export async function awaitVerdict(
  runtime: Runtime,
  source: StackSource,
  settled: ServiceState[],
  before: readonly ServiceState[] = [],
): Promise<Verdict> {
  const excused = new Set(before.flatMap(({ name, level, instance }) => (instance && level !== 'ok' ? name : [])));
  // What ran must still run: a server that ends at once with exit code 0 looks like a job that has finished.
  const ran = new Set(before.flatMap(({ name, running }) => (running > 0 ? name : [])));
  const hasEnded = ({ name, running, instance }: ServiceState): boolean =>
    running === 0 && Boolean(instance) && ran.has(name);
  const unwellAmong = (states: readonly ServiceState[]): ServiceState[] =>
    states.filter((each) => hasEnded(each) || (!isWell(each) && !excused.has(each.name)));
  const isDecided = (states: readonly ServiceState[]): boolean =>
    unwellAmong(states).length === 0 || unwellAmong(states).some(({ level }) => level !== 'warning');
  // One look would pass a service that crashes a moment after each start.
  const settleRest = (): Promise<ServiceState[]> => runtime.settle(source, settled.filter(isWell));
  const after = isDecided(settled) ? settled : await poll(settleRest, isDecided, VERDICT_LIMIT_MS);
  return { after, unwell: unwellAmong(after) };
}

/** `launch`, but a stack that does not come up is deleted again, and that is thrown. Its volumes stay. */
export async function launchOnTrial(ctx: Context, plan: NewStack, before?: readonly ServiceState[]): Promise<Launched> {
  const { environment, name, seen } = plan;
  const { stack, after: settled } = await launch(ctx, plan);
  const runtime = runtimeOf(ctx, environment, seen.type, stack);
  const { after, unwell } = await awaitVerdict(runtime, seen, settled, before);
  if (unwell.length === 0) return { stack, after };
  // Without helpers, no data can have been copied into them.
  const volumes = seen.type === 'swarm' && ctx.config.helperImage ? after.flatMap(({ mounts = [] }) => mounts) : [];
  await keepingVolumes(ctx, environment, volumes, () => deleteRecord(ctx, stack, environment.Id));
  await awaitRemoval({ runtime, source: seen });
  return toolError(
    [`The ${stackLabel(name, environment)} did not come up, and was removed again:`, ...serviceLines(unwell), ''].join(
      '\n',
    ),
    `Remove that cause, and call ${currentCall().tool} again.`,
  );
}
