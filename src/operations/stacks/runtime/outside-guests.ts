// Containers outside a stack may use the network of one inside it, as behind a VPN. A deploy leaves them with none.

import { messageOf } from '../../../base/errors.ts';
import { containerVerdict } from '../../../health/container.ts';
import type { Container, ContainerSummary } from '../../../model/docker.ts';
import {
  containerName,
  inspectContainer,
  isUp,
  listContainers,
  networkGuests,
  networkOwner,
  sendAction,
} from '../../../portainer/docker/containers.ts';
import { checkLimits } from '../../../toolkit/limits.ts';
import { containerLocks, withLocks } from '../../../toolkit/locks.ts';
import { type Settled, settleContainers } from '../../../toolkit/waiting/containers.ts';
import { guestDesign } from '../../containers/guest-design.ts';
import { replaceContainer } from '../../containers/replace.ts';
import type { Session } from '../session.ts';
import { ComposeProject, composeService, isServiceContainer, networkOwnerId } from './compose-project.ts';

/** Those that know their owner only by its id. */
export async function tiedGuests(project: ComposeProject): Promise<ContainerSummary[]> {
  const all = await listContainers(project.ctx, project.environment);
  const ids = new Set(all.filter((each) => project.holds(each)).map(({ Id }) => Id));
  return all.filter((each) => ids.has(networkOwnerId(each) ?? '') && !project.holds(each) && isServiceContainer(each));
}

/** The names of those that would have no network once the stack's containers are gone. */
export async function strandedWithout({ ctx, environment, stack, source }: Session): Promise<string[]> {
  if (source.type !== 'compose') return [];
  const project = new ComposeProject(ctx, environment, stack.Name);
  const all = await listContainers(ctx, environment);
  const guests = all.flatMap((each) => (project.holds(each) ? networkGuests(each, all) : []));
  return guests.flatMap((each) => (!project.holds(each) && isServiceContainer(each) ? containerName(each) : [])).sort();
}

export class OutsideGuests {
  /** The service of each container that the stack has had during this write, by its id. */
  private readonly services: Map<string, string>;
  /** Those that wait, stopped, for their owner to be well. */
  private readonly held = new Set<string>();

  constructor(
    private readonly project: ComposeProject,
    before: readonly Container[],
  ) {
    this.services = new Map(before.map(({ Id, Config }) => [Id, composeService(Config.Labels)]));
  }

  /** Brings each onto the network that its owner has now. Returns the state of those that ran. */
  async rejoin(): Promise<Settled[]> {
    const { ctx, environment } = this.project;
    const all = await listContainers(ctx, environment);
    const own = all.filter((each) => this.project.holds(each));
    for (const { Id, Labels } of own) this.services.set(Id, composeService(Labels));
    const guests = all.filter((each) => networkOwnerId(each) && isServiceContainer(each) && !own.includes(each));
    const settled: Settled[] = [];
    for (const guest of guests) {
      const tied = networkOwner(guest, own);
      const service = this.services.get(networkOwnerId(guest) ?? '');
      const owner = tied ?? own.find(({ Labels }) => composeService(Labels) === service);
      if (!owner) continue;
      const moved = this.move(guest, owner, tied !== undefined);
      settled.push(...(await moved.catch((error: unknown) => [failure(guest, 'has no network', messageOf(error))])));
    }
    return settled;
  }

  /** One that is still tied to its owner, as by name, needs only a restart. */
  private async move(summary: ContainerSummary, ownerSummary: ContainerSummary, isTied: boolean): Promise<Settled[]> {
    const { ctx, environment } = this.project;
    const [name, ownerName] = [containerName(summary), containerName(ownerSummary)];
    const isToRun = isUp(summary) || this.held.has(name);
    if (isTied && !isToRun) return [];
    const inspect = (target: { Id: string }): Promise<Container> => inspectContainer(ctx, environment, target);
    const [guest, owner] = await Promise.all([inspect(summary), inspect(ownerSummary)]);
    const startedAt = ({ State }: Container): number => Date.parse(State.StartedAt);
    if (isTied && isUp(summary) && startedAt(guest) >= startedAt(owner)) return [];
    const locks = containerLocks(environment, summary);
    await checkLimits(ctx, locks);
    // The lock of another stack cannot be had this late.
    return withLocks(ctx, locks.slice(0, 1), async () => {
      const design = isTied ? undefined : await guestDesign(ctx, environment, guest, owner.Id);
      // It must not run outside the VPN that it relies on.
      const runs = isToRun && owner.State.Running && containerVerdict(owner).level !== 'fault';
      if (isUp(summary) && !runs) await sendAction(ctx, environment, summary, 'stop');
      if (runs && !design) await sendAction(ctx, environment, summary, 'restart');
      const settled = design
        ? await replaceContainer(ctx, environment, { ...guest, State: { ...guest.State, Running: runs } }, design, [])
        : await settleContainers(ctx, environment, runs ? [summary] : []);
      if (design || runs)
        ctx.note(`${name} uses the network of ${ownerName}, so it was ${design ? 'recreated' : 'restarted'} too.`);
      if (runs || !isToRun) return settled;
      this.held.add(name);
      return [failure(summary, 'stopped', `Start it with container_control once ${ownerName} is well.`)];
    });
  }
}

function failure(guest: ContainerSummary, state: string, evidence: string): Settled {
  return { name: containerName(guest), outcome: 'failed', verdict: { level: 'fault', state }, evidence: [evidence] };
}
