import { createHash } from 'node:crypto';
import { timeLeft } from '../../../base/call.ts';
import { byName } from '../../../base/collections.ts';
import type { Attachment } from '../../../compose/keep-storage.ts';
import type { Service } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Level } from '../../../health/verdict.ts';
import type { PublishedPort } from '../../../model/ports.ts';
import type { RunningImage } from '../../../model/stacks.ts';
import type { ServiceMount } from '../../../model/storage.ts';
import type { Controlled } from '../../../toolkit/control/run.ts';
import type { Lock } from '../../../toolkit/locks.ts';
import type { DataChoice } from '../../data/decide.ts';

/** What runs of one service. */
export interface ServiceState {
  readonly name: string;
  readonly image?: RunningImage;
  readonly running: number;
  readonly wanted: number;
  readonly level: Level;
  /** In words, with the health and the reason for a fault. */
  readonly state: string;
  /** Changes when the service is recreated. Empty while nothing of it exists. */
  readonly instance: string;
  /** The number of replicas that Swarm or Kubernetes was told to keep. */
  readonly scale?: number;
  /** A Compose service's containers. */
  readonly containerIds?: readonly string[];
  /** Undefined while nothing of it exists, and for Kubernetes. */
  readonly mounts?: readonly ServiceMount[];
  readonly ports?: readonly PublishedPort[];

  readonly evidence?: readonly string[];
  /** It failed before any of its code ran, so going back cannot meet migrated data. */
  readonly isRejected?: boolean;
}

export type Identity = Pick<ServiceState, 'instance' | 'scale'>;

/** The `instance` of a Swarm service or a workload, from what it runs. */
export const instanceFrom = (spec: unknown): string => createHash('sha256').update(JSON.stringify(spec)).digest('hex');

/** Tells whether a service is one that was well before, and has been neither changed nor scaled. */
export function steadyAmong(before: readonly ServiceState[]): (now: Identity) => boolean {
  const scales = new Map(before.filter(isWell).map(({ instance, scale }) => [instance, scale]));
  return ({ instance, scale }) => scales.has(instance) && scales.get(instance) === scale;
}

/** A restart that has passed its guards. */
export interface Restart {
  /** What it touches besides the stack. */
  readonly locks?: readonly Lock[];
  /** Returns the stack's state afterwards where it has waited for that itself, and lines on what else it restarted. */
  run(): Promise<{ after: ServiceState[]; others: readonly Controlled[] }> | Promise<void>;
}

export const isWell = ({ level }: ServiceState): boolean => level === 'ok' || level === 'idle';

/** The side of a stack that Portainer only drives: containers, Swarm services or Kubernetes objects. */
export interface Runtime {
  /** Every service of the file, and whatever else runs under the stack's name. */
  observe(source: StackSource): Promise<ServiceState[]>;
  /** The same, once the services that differ from `before` have come up or plainly will not. */
  settle(source: StackSource, before: readonly ServiceState[]): Promise<ServiceState[]>;
  /** Refuses a file that the environment would turn down. It changes nothing. */
  check(source: StackSource): Promise<void>;

  /** Removes what `from` has and `to` lacks, but no data. */
  removeDropped(from: StackSource, to: StackSource): Promise<void>;
  /** Refuses a restart that would do harm. It changes nothing. */
  planRestart(source: StackSource, choice?: DataChoice): Promise<Restart>;
}

/** Swarm and Kubernetes, which keep a spec for each service. */
export interface Orchestrator extends Runtime {
  /** Returns the way to bring back exactly what runs now, without Portainer's deployer. `kept` is storage to name in it. */
  capture(source: StackSource): Promise<(failed: StackSource, kept: readonly Attachment[]) => Promise<void>>;
  /** Gives these services new tasks or pods. */
  recreate(source: StackSource, names: readonly string[]): Promise<void>;
  scale(source: StackSource, name: string, replicas: number): Promise<void>;
  /** Runs `work`, which deploys `to` over `from`, where the platform's own rollout would put data at risk. */
  guarding?<T>(from: StackSource, to: StackSource, work: () => Promise<T>): Promise<T>;
  /** Moves the services named onto the digests just pulled, where a deploy does not do that itself. */
  runPulled?(
    digests: ReadonlyMap<string, string>,
    names: readonly string[],
    before: readonly ServiceState[],
  ): Promise<void>;
}

export function absentService(name: string, wanted: number): ServiceState {
  return { name, running: 0, wanted, level: wanted > 0 ? 'fault' : 'idle', state: 'not created', instance: '' };
}

/** Swarm and Kubernetes reject a service only after the deploy. Its undo needs that verdict, even past the answer. */
export const settleLimit = (): number => Math.max(timeLeft(), 30_000);

/** Adds the services of the file of which nothing exists. */
export function withAbsent(states: readonly ServiceState[], declared: readonly Service[]): ServiceState[] {
  const present = byName(states);
  return [
    ...states,
    ...declared.filter(({ name }) => !present.has(name)).map(({ name, replicas }) => absentService(name, replicas)),
  ];
}
