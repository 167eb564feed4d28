// Holds a write against the operator's limits by its locks, so that it is refused before its first step.

import pLimit from 'p-limit';
import { currentCall } from '../base/call.ts';
import { REQUESTS_AT_ONCE } from '../base/limits.ts';
import { isSameName } from '../base/names.ts';
import type { StackSource } from '../compose/variables.ts';
import type { Context } from '../context.ts';
import { platformOf } from '../health/environment.ts';
import type { EdgeJob, EdgeStack } from '../model/edge.ts';
import { NAMESPACES } from '../model/kubernetes-kinds.ts';
import type { Environment } from '../model/portainer.ts';
import { typeOf } from '../model/stacks.ts';
import { orMissing } from '../portainer/failure.ts';
import { findResource } from '../portainer/kubernetes/discovery.ts';
import { edgeJobTouches, edgeStackTouches } from '../portainer/limits/edge.ts';
import { foresee } from '../portainer/limits/enforce.ts';
import { Host } from '../portainer/limits/host.ts';
import { clusterOf, homeOf, namespaceRemoval, objectThings } from '../portainer/limits/kubernetes.ts';
import { placeOf, type StackPlace, stackTouches, storedSource } from '../portainer/limits/stack-contents.ts';
import { named, PORTAINER, SOME_NAMESPACE, type Thing, type Touch } from '../portainer/limits/touch.ts';
import { listStacks } from '../portainer/stacks/stored.ts';
import type { Lock } from './locks.ts';

/** Refuses a write to these things if the limits forbid it. A dry run only says so. */
export function checkLimits(ctx: Context, locks: readonly Lock[]): Promise<void> {
  return foresee(ctx, async () => {
    const changed = locks.filter(({ isOnlyRead }) => !isOnlyRead);
    const tracer = new Tracer(ctx, changed[0]?.kind === 'stack');
    return (await pLimit(REQUESTS_AT_ONCE).map(changed, (each) => tracer.touches(each))).flat();
  });
}

/** The same for all that a stack's file reaches. */
export function checkStackLimits(ctx: Context, place: StackPlace, source: StackSource): Promise<void> {
  return foresee(ctx, () => stackTouches(ctx, place, source, currentCall().effect === 'delete'));
}

class Tracer {
  private readonly hosts = new Map<number, Host>();

  constructor(
    private readonly ctx: Context,
    /** Otherwise a stack is locked for the sake of one of its containers, and the others are not touched. */
    private readonly isOfWholeStack: boolean,
  ) {}

  async touches({ kind, name, environment }: Lock): Promise<Touch[]> {
    if (!environment) return this.record(kind, name);
    const place = environment.Id;
    if (kind === 'stack' && this.isOfWholeStack) return this.stack(place, name);
    if (kind === 'object') return [await this.object(place, name)];
    if (kind === 'release') {
      const [namespace, release] = name.split('/');
      return [{ place, namespace, things: [...named('namespace', namespace), ...named('release', release)] }];
    }
    if (kind === 'access') return this.access(environment, name);
    return [{ place, things: this.ctx.config.protect && (await this.onHost(place, kind, name)) }];
  }

  private async record(kind: Lock['kind'], name: string): Promise<Touch[]> {
    const find = async <T extends { Name: string }>(path: string): Promise<T | undefined> =>
      (await this.ctx.portainer.get<T[] | null>(path))?.find(({ Name }) => isSameName(Name, name));
    // Only the request shows where these lead.
    if (kind === 'route' || kind === 'webhook' || kind === 'stack') return [];
    if (kind === 'edge stack') {
      const stack = await find<EdgeStack>('/edge_stacks');
      return stack ? edgeStackTouches(this.ctx, stack) : [];
    }
    if (kind !== 'edge job') return [PORTAINER];
    const job = await find<EdgeJob>('/edge_jobs');
    return job ? edgeJobTouches(this.ctx, job) : [];
  }

  private async stack(place: number, name: string): Promise<Touch[]> {
    const { ctx } = this;
    const stack = (await listStacks(ctx)).find(({ EndpointId, Name }) => EndpointId === place && Name === name);
    if (stack && typeOf(stack) !== 'kubernetes')
      return stackTouches(ctx, placeOf(stack), await storedSource(ctx, stack));
    // Namespaces may each have a stack of this name, and only the plan knows which is meant.
    if (platformOf(await ctx.portainer.get<Environment>(`/endpoints/${place}`)) === 'kubernetes')
      return [{ place, namespace: SOME_NAMESPACE, things: named('stack', name) }];
    return stackTouches(ctx, { environmentId: place, name }, { type: 'compose', file: '' });
  }

  private async object(place: number, address: string): Promise<Touch> {
    const [kind = '', namespace, name = ''] = address.split('/');
    const cluster = clusterOf(this.ctx, place);
    if (kind === NAMESPACES.kind && currentCall().effect === 'delete') return namespaceRemoval(cluster, name);
    const home = homeOf({ kind, name, namespace });
    // A kind that is new, or has namesakes, is left to the check of the request.
    const resource = this.ctx.config.protect && (await findResource(cluster, kind).catch(() => undefined));
    const live = resource && (await orMissing(cluster.get(resource, { name, namespace }), 403));
    const things = [
      ...named('namespace', home),
      ...named(kind.toLowerCase(), name),
      ...(await objectThings(cluster, live)),
    ];
    return { place, namespace: home, things };
  }

  /** Who may use a thing is Portainer's to store, and a part of that thing too. */
  private async access({ Id: place }: Pick<Environment, 'Id'>, label: string): Promise<Touch[]> {
    const [kind = '', ...words] = label.split(' ');
    const name = words.join(' ');
    if (kind === 'registry') return [PORTAINER];
    const things = this.ctx.config.protect && [...named(kind, name), ...(await this.onHost(place, kind, name))];
    return [PORTAINER, { place, things }];
  }

  private async onHost(place: number, kind: string, name: string): Promise<Thing[]> {
    const host = this.hosts.get(place) ?? new Host(this.ctx, place);
    this.hosts.set(place, host);
    return host.thing(kind === 'webhook' ? 'service' : kind, name);
  }
}
