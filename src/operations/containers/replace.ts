// Swapping a container for a new one, so that the old one is there to return to until the new one has proved itself.

import { poll } from '../../base/call.ts';
import { durableRandom } from '../../base/durable.ts';
import { messageOf, ToolError, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Container, Decorated, Named } from '../../model/docker.ts';
import { retiredName } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Api } from '../../portainer/api.ts';
import { sendAction } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { hasStatus, orMissing } from '../../portainer/failure.ts';
import { route } from '../../portainer/route.ts';
import { describeSettled, type Settled, settleContainers } from '../../toolkit/waiting/containers.ts';
import { StartOver } from '../../toolkit/write.ts';
import { guestDesign } from './guest-design.ts';
import { createLike, type Design, designOf } from './recreate.ts';
import type { Swap } from './swap-on-host.ts';
import { swapOnHost } from './swap-on-host.ts';

// The undo depends on the outcome, so this outlasts the answer.
const SETTLE_LIMIT_MS = 10 * 60_000;
const REMOVAL_LIMIT_MS = 15_000;

/**
 * Replaces `target` with `design`. `guests` use its network, which Docker ties to its id, so they are replaced too, as
 * they are. Returns the state of those that were started. On any failure, all are put back and it throws.
 * `isLifeline` says that our own connection goes through it.
 */
export async function replaceContainer(
  ctx: Context,
  environment: Environment,
  target: Container,
  design: Design,
  guests: readonly Container[],
  isLifeline = false,
): Promise<Settled[]> {
  const replacement = new Replacement(ctx, environment, target, guests);
  let settled: Settled[];
  try {
    await replacement.create(design);
    settled = await (isLifeline ? replacement.takeOverOnHost() : replacement.takeOver());
  } catch (error) {
    return replacement.undo(error);
  }
  await replacement.finish();
  return settled;
}

class Replacement {
  private readonly engine: Api;
  /** The network's owner comes first. */
  private readonly swaps: Swap[];
  private hasBegun = false;

  constructor(
    private readonly ctx: Context,
    private readonly environment: Environment,
    private readonly target: Container,
    guests: readonly Container[],
  ) {
    this.engine = docker(ctx, environment, target);
    const suffix = durableRandom(`draft ${target.Id}`, 4);
    this.swaps = [target, ...guests].map((old) => {
      const name = old.Name.slice(1);
      return { old, name, draftName: `${name}-new-${suffix}` };
    });
  }

  async create(design: Design): Promise<void> {
    for (const swap of this.swaps) {
      const own =
        swap.old === this.target
          ? design
          : await guestDesign(this.ctx, this.environment, swap.old, this.swaps[0]?.newId);
      swap.newId = await createLike(this.ctx, this.environment, swap.old, { ...own, name: swap.draftName });
    }
  }

  async takeOver(): Promise<Settled[]> {
    // Renaming comes first, because an auto-remove container holds its name for a moment after it stops.
    for (const swap of this.swaps.toReversed()) {
      const { old, name, newId = '' } = swap;
      await this.retire(swap);
      await this.rename(newId, name);
      this.ctx.progress(`stopping the old ${name}`);
      if (old.State.Running) await sendAction(this.ctx, this.environment, old, 'stop');
    }
    return this.bringUp((each) => sendAction(this.ctx, this.environment, each, 'start'));
  }

  takeOverOnHost(): Promise<Settled[]> {
    this.ctx.progress(`a helper on the host is swapping ${this.swaps[0]?.name}`);
    return swapOnHost(this.ctx, this.environment, this.swaps, () => {
      this.hasBegun = true;
      return this.bringUp(async () => {});
    });
  }

  /** Every server gives it the same name, and Docker renames it so only once. That settles who goes on. */
  private async retire(swap: Swap): Promise<void> {
    await this.rename(swap.old.Id, retiredName(swap.name, swap.old.Id)).catch((error: unknown) => {
      const isTaken = hasStatus(error, 404) || (hasStatus(error, 400, 409, 500) && /same name/.test(error.reason));
      throw isTaken && !this.hasBegun ? new StartOver() : error;
    });
    this.hasBegun = true;
  }

  private async bringUp(start: (container: Named & Decorated) => Promise<void>): Promise<Settled[]> {
    const all: Settled[] = [];
    for (const group of [this.swaps.slice(0, 1), this.swaps.slice(1)]) {
      const running = group.filter(({ old }) => old.State.Running && this.target.State.Running);
      const started = running.map(({ name, newId = '' }) => this.handle(newId, name));
      for (const each of started) await start(each);
      const settled = await settleContainers(this.ctx, this.environment, started, SETTLE_LIMIT_MS);
      const failed = settled.filter(({ outcome }) => outcome === 'failed' || outcome === 'finished');
      if (failed.length > 0)
        toolError(`The new container did not stay up. ${failed.map(describeSettled).join('\n')}`, '');
      all.push(...settled);
    }
    return all;
  }

  async finish(): Promise<void> {
    for (const { old, name, newId = '' } of this.swaps.toReversed()) {
      await this.moveWebhooks(old.Id, newId).catch((error: unknown) =>
        this.ctx.note(`A webhook of ${name}, if it has one, was not moved: ${messageOf(error)} Create it again.`),
      );
      await orMissing(this.engine.delete(route`/containers/${old.Id}`), 404, 409).catch((error: unknown) =>
        this.ctx.note(`The old ${name} is stopped, but was not removed: ${messageOf(error)} Use docker_remove.`),
      );
    }
  }

  async undo(cause: unknown): Promise<never> {
    const problem = messageOf(cause);
    const { name } = this.swaps[0] as Swap;
    if (!this.hasBegun) {
      for (const swap of this.swaps) await this.discard(swap).catch(() => {});
      if (cause instanceof StartOver) throw cause;
      toolError(`${problem} ${name} was not touched.`, cause instanceof ToolError ? cause.next : 'Try again.');
    }
    await this.refuseIfReplaced(problem);
    const restored = await this.restore().catch((error: unknown) =>
      toolError(
        `${problem}\nPutting the old container back failed too: ${messageOf(error)}`,
        `See container_list with name ${name}. On the host: ${this.manualUndo()}`,
      ),
    );
    return toolError(
      [problem, 'The old container was put back.', ...restored.map(describeSettled), ''].join('\n'),
      'Fix the cause and try again. What the new one wrote to its volumes is not undone.',
    );
  }

  private async refuseIfReplaced(problem: string): Promise<void> {
    const { name, old, newId } = this.swaps[0] as Swap;
    const holder = await this.look(name);
    if (holder?.Name !== `/${name}` || holder.Id === old.Id || holder.Id === newId) return;
    for (const swap of this.swaps.toReversed()) await this.discard(swap);
    const kept = (await this.look(old.Id))?.Name.slice(1);
    toolError(
      `${problem}\nSomeone else has made another ${name} meanwhile, which is left as it is.`,
      `See it with container_inspect.${kept ? ` The earlier one is kept, stopped, as ${kept}.` : ''}`,
    );
  }

  private async restore(): Promise<Settled[]> {
    for (const swap of this.swaps.toReversed()) await this.discard(swap);
    const started: (Named & Decorated)[] = [];
    let ownerId: string | undefined;
    for (const { old, name } of this.swaps) {
      const id = await this.bringBack(old, name, ownerId);
      ownerId ??= id;
      if (!old.State.Running) continue;
      started.push(this.handle(id, name));
      await sendAction(this.ctx, this.environment, this.handle(id, name), 'start');
    }
    return settleContainers(this.ctx, this.environment, started);
  }

  /** A container is made anew if it removed itself on stopping, or the one whose network it used did. */
  private async bringBack(old: Container, name: string, ownerId: string | undefined): Promise<string> {
    const isGoing = (now?: Container): boolean => now?.HostConfig.AutoRemove === true && !now.State.Running;
    const now = await poll(
      () => this.look(old.Id),
      (each) => !old.State.Running || !isGoing(each),
      REMOVAL_LIMIT_MS,
    );
    if (now && (ownerId ?? this.target.Id) === this.target.Id) {
      if (now.Name !== old.Name) await this.rename(old.Id, name);
      return old.Id;
    }
    const design = ownerId
      ? await guestDesign(this.ctx, this.environment, old, ownerId)
      : await designOf(this.ctx, this.environment, old);
    const id = await createLike(this.ctx, this.environment, old, design);
    await this.moveWebhooks(old.Id, id).catch(() => {});
    if (now) await this.engine.delete(route`/containers/${old.Id}`, { query: { force: true } });
    return id;
  }

  /** Its volumes stay. */
  private async discard({ newId, draftName }: Swap): Promise<void> {
    const id = newId ?? draftName;
    if ((await this.look(id))?.State.Running)
      await orMissing(sendAction(this.ctx, this.environment, this.handle(id), 'stop'));
    await orMissing(this.engine.delete(route`/containers/${id}`, { query: { force: true } }), 404, 409);
    await poll(
      () => this.look(id),
      (left) => !left,
      REMOVAL_LIMIT_MS,
    );
  }

  /** Only Business Edition has webhooks for containers. Moving one keeps its URL. */
  private async moveWebhooks(from: string, to: string): Promise<void> {
    const query = { filters: JSON.stringify({ ResourceID: from, EndpointID: this.environment.Id }) };
    const webhooks = await this.ctx.portainer.get<{ Id: number; Type: number }[] | null>('/webhooks', { query });
    for (const { Id, Type } of webhooks ?? [])
      await this.ctx.portainer.put(route`/webhooks/${Id}/reassign`, { ResourceID: to, WebhookType: Type });
  }

  private manualUndo(): string {
    const commands = this.swaps.map(({ old, name, newId = '' }) => {
      const id = old.Id.slice(0, 12);
      return `docker rm -f ${newId.slice(0, 12)}; docker rename ${id} ${name}${old.State.Running ? `; docker start ${id}` : ''}`;
    });
    return commands.join('; ');
  }

  private handle(Id: string, name = Id): Named & Decorated {
    return { Id, Names: [`/${name}`], Portainer: this.target.Portainer };
  }

  private look(id: string): Promise<Container | undefined> {
    return orMissing(this.engine.get<Container>(route`/containers/${id}/json`));
  }

  private async rename(id: string, name: string): Promise<void> {
    await this.engine.post(route`/containers/${id}/rename`, {}, { query: { name } });
  }
}
