// A deploy sets each service's replicas to the file's count, which would undo a scaling that was done since.

import { messageOf } from '../../../base/errors.ts';
import { declaredReplicas } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { Orchestrator, ServiceState } from './runtime.ts';

export interface Scaled {
  /** A Swarm service or a workload. */
  readonly name: string;
  readonly live: number;
  readonly declared: number;
}

export const workloadName = (service: string): string => service.replace(/\/.*/, '');

/** What was scaled away from the count in `from`, where `to` still has that count. */
export function scaledSince(
  states: readonly Pick<ServiceState, 'name' | 'scale'>[],
  from: StackSource,
  to = from,
): Scaled[] {
  if (from.type === 'compose') return [];
  const [old, fresh] = [declaredReplicas(from), declaredReplicas(to)];
  const counts = new Map(
    states.flatMap(({ name, scale }) => (scale === undefined ? [] : [[workloadName(name), scale] as const])),
  );
  return [...counts].flatMap(([name, live]) => {
    const declared = old.get(name);
    return declared !== undefined && declared !== live && declared === fresh.get(name) ? { name, live, declared } : [];
  });
}

/** After a deploy. A failure is only noted, since the stack runs all the same. */
export async function scaleAgain(
  ctx: Context,
  runtime: Orchestrator,
  deployed: StackSource,
  scaled: readonly Scaled[],
): Promise<void> {
  try {
    for (const { name, live } of scaled) await runtime.scale(deployed, name, live);
    for (const note of keptReplicas(scaled)) ctx.note(note);
  } catch (error) {
    ctx.note(`Replica counts may not be as they were: ${messageOf(error)}`);
  }
}

export function keptReplicas(scaled: readonly Scaled[]): string[] {
  return scaled.map(
    ({ name, live, declared }) =>
      `${name} keeps the ${live} replicas that it was scaled to, after a moment at the file's ${declared}. Edit the file to make that last.`,
  );
}
