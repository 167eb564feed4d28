// A deploy sets each service's replicas to the file's count, which would undo a scaling that was done since.
import { declaredReplicas } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { ServiceState } from './runtime.ts';

export interface Scaled {
  /** A Swarm service or a workload. */
  readonly name: string;
  readonly live: number;
  readonly declared: number;
}

export const workloadName = (service: string): string => service.replace(/\/.*/, '');

/** What was scaled away from the count in `from`, where `to` still has that count. */
export function scaledSince(states: readonly ServiceState[], from: StackSource, to = from): Scaled[] {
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

export function keptReplicas(scaled: readonly Scaled[]): string[] {
  return scaled.map(
    ({ name, live, declared }) =>
      `${name} keeps the ${live} replicas that it was scaled to, after a moment at the file's ${declared}. Edit the file to make that last.`,
  );
}
