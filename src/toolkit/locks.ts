// Writes to one thing take turns. A write names each thing that it touches, and gets them all in one fixed order.

import { AsyncLocalStorage } from 'node:async_hooks';
import type { Call } from '../base/call.ts';
import { currentCall, currentSignal } from '../base/call.ts';
import type { Context } from '../context.ts';
import type { ContainerSummary, Service } from '../model/docker.ts';
import { nodeOf, owningStack, SWARM_STACK } from '../model/docker-labels.ts';
import type { Ref } from '../model/kubernetes.ts';
import type { Environment } from '../model/portainer.ts';
import { containerName } from '../portainer/docker/containers.ts';
import { lockFile } from './lock-file.ts';

/** In the order in which locks are taken. A write within a write may touch only kinds further down. */
const KINDS = [
  'user',
  'team',
  'tag',
  'environment group',
  'edge group',
  'edge job',
  'edge stack',
  'git source',
  'custom template',
  'Helm repository',
  'registry',
  'environment',
  'settings',
  'backup',
  'snapshot',
  'disk',
  'release',
  'stack',
  'service',
  'container',
  'object',
  'node',
  'image',
  'tags',
  'volume',
  'network',
  'secret',
  'config',
  'webhook',
  'access',
  'route',
] as const;
export type LockKind = (typeof KINDS)[number];

export interface Lock {
  readonly kind: LockKind;
  readonly name: string;
  /** Absent for what belongs to Portainer as a whole. */
  /** The write only needs it to hold still, so the limits on writes do not apply to it. */
  readonly isOnlyRead?: boolean;
  readonly environment?: Environment;
  /** What else it takes to find the thing: a container's node, or an object's apiVersion. */
  readonly within?: string;
}

export const lock = (kind: LockKind, name: string, environment?: Environment): Lock => ({ kind, name, environment });

/** A container goes with its stack, whose deploy replaces it. */
export function containerLocks(environment: Environment, container: ContainerSummary): Lock[] {
  const stack = owningStack(container.Labels);
  return [
    { ...lock('container', containerName(container), environment), within: nodeOf(container) },
    ...(stack ? [lock('stack', stack, environment)] : []),
  ];
}

export function serviceLocks(environment: Environment, { Spec }: Service): Lock[] {
  const stack = Spec.Labels?.[SWARM_STACK];
  return [lock('service', Spec.Name, environment), ...(stack ? [lock('stack', stack, environment)] : [])];
}

export const objectLock = (environment: Environment, { apiVersion, kind, name, namespace = '' }: Ref): Lock => ({
  ...lock('object', `${kind}/${namespace}/${name}`, environment),
  within: apiVersion,
});

export const describeLock = ({ kind, name, environment }: Lock): string =>
  `${kind} ${name}${environment ? ` on ${environment.Name}` : ''}`;

/** Keys sort in the order in which locks are taken. */
const keyOf = ({ kind, name, environment }: Lock): string =>
  [String(KINDS.indexOf(kind)).padStart(2, '0'), environment?.Id, name.toLowerCase()].join(' ');

const held = new AsyncLocalStorage<{ readonly call: Call; readonly keys: readonly string[] }>();
const queues = new WeakMap<Context, Map<string, Promise<unknown>>>();

/** A write that is taken up while another waits here must not count that one's locks as its own. */
function heldKeys(): readonly string[] {
  const { call, keys = [] } = held.getStore() ?? {};
  return call === currentCall() ? keys : [];
}

export const isHeld = (wanted: Lock): boolean => heldKeys().includes(keyOf(wanted));

/** Runs `work` once no other write touches any of these things. */
export async function withLocks<T>(ctx: Context, locks: readonly Lock[], work: () => Promise<T>): Promise<T> {
  const outer = heldKeys();
  const needed = new Map(locks.filter((each) => !isHeld(each)).map((each) => [keyOf(each), each]));
  const releases: (() => unknown)[] = [];
  const keys = [...needed.keys()].sort();
  try {
    for (const key of keys) {
      const wanted = needed.get(key) as Lock;
      if (key < (outer.at(-1) ?? '')) throw new Error(`Taking the lock of ${describeLock(wanted)} here could deadlock`);
      // A write that was cut off had its turn, and those in line here may be waiting for just that.
      if (!currentCall().journal?.isResumed) releases.push(await takeTurn(ctx, key, wanted));
      currentSignal().throwIfAborted();
      releases.push(await lockFile(ctx, key, describeLock(wanted)));
    }
    return await held.run({ call: currentCall(), keys: [...outer, ...keys] }, work);
  } finally {
    for (const release of releases.reverse()) await release();
  }
}

async function takeTurn(ctx: Context, key: string, wanted: Lock): Promise<() => void> {
  const queue = queues.get(ctx) ?? new Map<string, Promise<unknown>>();
  queues.set(ctx, queue);
  const earlier = queue.get(key);
  let finish = (): void => {};
  const turn = new Promise<void>((resolve) => {
    finish = resolve;
  });
  queue.set(key, turn);
  if (earlier) {
    ctx.progress(`waiting for an earlier write to ${describeLock(wanted)}`);
    await earlier;
    currentCall().doing = undefined;
  }
  return () => {
    if (queue.get(key) === turn) queue.delete(key);
    finish();
  };
}
