// Deploying a Compose stack so that it ends up as the docker compose command would leave it, with nothing else changed.

import { byName } from '../../../base/collections.ts';
import { canonicalImage, parseImage } from '../../../base/image-reference.ts';
import type { Attachment } from '../../../compose/keep-storage.ts';
import { projectOf } from '../../../compose/project.ts';
import { changedServices, withOtherFiles, withTied } from '../../../compose/recreated.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import type { RunningImage, Stack } from '../../../model/stacks.ts';
import { isFromGit, STATUS } from '../../../model/stacks.ts';
import { containerName, isUp, listContainers } from '../../../portainer/docker/containers.ts';
import type { Repository } from '../../../portainer/stacks/git.ts';
import { repositoryOf } from '../../../portainer/stacks/git.ts';
import type { Stored } from '../../../portainer/stacks/stored.ts';
import { describeSettled } from '../../../toolkit/waiting/containers.ts';
import { carry } from '../../data/carry.ts';
import { compareMounts } from '../../data/continuity.ts';
import { ComposeRuntime } from '../runtime/compose.ts';
import type { Stopped } from '../runtime/compose-project.ts';
import { ComposeProject, composeService, cutOffGuests, networkOwnerId } from '../runtime/compose-project.ts';
import { withTagsHeld } from '../runtime/host-images.ts';
import { OutsideGuests } from '../runtime/outside-guests.ts';
import { detachedAmong, noteInterim, reattach } from '../runtime/reattach.ts';
import type { Built } from '../runtime/rebuild.ts';
import { readBuilt, rebuild, retied } from '../runtime/rebuild.ts';
import type { Session } from '../session.ts';
import { keepByHand } from './by-hand.ts';
import type { Attempt, Deployed, Deployer } from './deployer.ts';
import {
  hasSameRecord,
  isStillNewest,
  readDeployed,
  sendDeploy,
  sendOld,
  takesOverFromDropped,
  undisturbed,
  withStorageInFile,
} from './deployer.ts';
import { restoreGitSettings } from './git-target.ts';
import { removeHalted } from './halted.ts';
import type { Redeploy } from './plan.ts';
import { seenOf } from './plan.ts';
import { versionOf } from './stack-data.ts';

/** One state to take the project to. */
interface Goal {
  readonly source: StackSource;
  /** `source` as Compose sees it. */
  readonly seen: StackSource;
  readonly attachments: readonly Attachment[];
  /** The services that Compose will, or may, recreate by itself. */
  readonly changed: readonly string[];
  /** Those that it would wrongly leave as they are. */
  readonly forced: readonly string[];
  /** The services that get what their tag means on the host. The others keep the image that they run. */
  readonly upgraded: readonly string[];
  send(source: StackSource): Promise<string | undefined>;
}

export async function composeDeployer(session: Session, plan: Redeploy, repository?: Repository): Promise<Deployer> {
  const { ctx, environment, stack, source, history } = session;
  const project = new ComposeProject(ctx, environment, stack.Name, plan.proxies);
  const [built, stopped, latest] = await Promise.all([
    readBuilt(project, source),
    project.containers().then((all) => project.stoppedAmong(all)),
    history.latest(stack),
  ]);
  const images = new Map(
    plan.before.flatMap(({ name, image = latest?.images[name] }) => (image ? [[name, image]] : [])),
  );
  return new ComposeDeployer(session, plan, repository, project, { built, stopped, images });
}

interface Before {
  readonly built: Built;
  readonly stopped: readonly Stopped[];
  /** What each service runs, or last ran. */
  readonly images: ReadonlyMap<string, RunningImage>;
}

class ComposeDeployer implements Deployer {
  private readonly guests: OutsideGuests;

  constructor(
    private readonly session: Session,
    private readonly plan: Redeploy,
    private readonly repository: Repository | undefined,
    private readonly project: ComposeProject,
    private readonly was: Before,
  ) {
    this.guests = new OutsideGuests(project, was.built.containers);
  }

  async deploy(): Promise<Deployed> {
    const { session, plan } = this;
    const { ctx, environment, stack, runtime } = session;
    const { source, data, before, pull = [] } = plan;
    const seen = seenOf(plan);
    await carry(ctx, { environment, stack: stack.Name, copies: data.copies });
    await removeHalted(this.project, plan, this.was.built.containers);
    if (takesOverFromDropped(session, plan, seen)) await runtime.removeDropped(session.source, seen);
    const changed = changedServices(session.source, seen);
    const upgraded = [...(pull === 'all' ? before.map(({ name }) => name) : pull), ...(plan.renamedImages ?? [])];
    const failure = await this.reach({
      source,
      seen,
      changed: this.atRisk(stack, changed),
      upgraded,
      attachments: data.attachments,
      forced: [...(plan.recreate ?? []), ...withOtherFiles(session.source, seen)],
      send: (next) => sendDeploy(session, plan, next, this.repository),
    });
    const stored = await readDeployed(session, plan);
    if (failure) return { stored, failure, after: [] };
    const deployed = { ...seen, file: stored.content };
    if (plan.removesDropped) await runtime.removeDropped(session.source, deployed);
    const altered = Object.keys(plan.byHand ?? {}).filter((name) => !plan.recreate?.includes(name));
    await keepByHand(this.project, [session.source, deployed], this.was.built.containers, altered);
    // A job that has changed, such as the migration of a new version, must run to its end.
    const isNewJob = ({ mayBeJob, Labels }: Stopped): boolean =>
      mayBeJob && [...changed, ...upgraded].includes(composeService(Labels));
    const stopped = plan.starts ? [] : await this.project.stopAgain(this.was.stopped.filter((each) => !isNewJob(each)));
    const after = await new ComposeRuntime(ctx, environment, stack.Name).settle(deployed, undisturbed(plan), stopped);
    return { stored, after, others: await this.guests.rejoin() };
  }

  async putBack(left: Stored, attempt: Attempt): Promise<StackSource> {
    const { session, project, plan } = this;
    const { stack, source } = session;
    const { containers } = this.was.built;
    await attempt(
      project.remove(
        ({ Labels }) => !plan.before.some(({ name, instance }) => instance && name === composeService(Labels)),
      ),
    );
    const present = new Map((await project.containers()).map((each) => [each.Id, each]));
    const damaged = containers.filter(({ Id }) => !present.has(Id)).map(({ Config }) => composeService(Config.Labels));
    const version = versionOf(session, source);
    const { attachments } = compareMounts(plan.data.mounts, version, version);
    if (isFromGit(stack) && plan.git) await attempt(restoreGitSettings(session, left.stack));
    let named = source;
    const redeploy = async (): Promise<void> => {
      const repository = repositoryOf(stack);
      const failure = await this.reach({
        ...{ source, seen: source, attachments, changed: this.atRisk(left.stack, damaged), forced: [], upgraded: [] },
        send(next) {
          named = next;
          return sendOld(session, next, repository);
        },
      });
      if (failure) throw new Error(`the old file does not deploy either: ${failure}`);
      await keepByHand(project, [source, source], containers, Object.keys(plan.byHand ?? {}));
      await this.project.stopAgain(this.was.stopped);
    };
    const isBack = (await this.needsDeploy(left, damaged, attachments)) && (await attempt(redeploy()));
    if (!isBack && !session.authorship.isOvertaken) {
      await attempt(rebuild(project, this.was.built));
      await attempt(this.project.stopAgain(this.was.stopped));
    }
    await attempt(this.bringGuestsBack());
    return isBack ? named : source;
  }

  private async bringGuestsBack(): Promise<void> {
    const failed = (await this.guests.rejoin()).filter(({ outcome }) => outcome === 'failed');
    if (failed.length > 0) throw new Error(failed.map(describeSettled).join('; '));
  }

  /** Portainer may take a stack that is marked as failed down before it deploys. */
  private atRisk({ Status }: Stack, changed: readonly string[]): readonly string[] {
    return Status === STATUS.error ? [...changed, ...this.plan.before.map(({ name }) => name)] : changed;
  }

  private async needsDeploy(
    left: Stored,
    damaged: readonly string[],
    attachments: readonly Attachment[],
  ): Promise<boolean> {
    const { stack, source, content } = this.session;
    const isMarkedFailed = left.stack.Status === STATUS.error && stack.Status === STATUS.active;
    if (!isFromGit(stack)) return damaged.length > 0 || isMarkedFailed || !hasSameRecord(left, this.session, source);
    // A deploy from git restarts everything, on empty anonymous volumes at first.
    const isWorthIt = left.content !== content || (damaged.length > 0 && attachments.length === 0);
    return isWorthIt && stack.Status !== STATUS.stopped && isStillNewest(this.session).catch(() => false);
  }

  /** Returns why Portainer failed. */
  private reach(goal: Goal): Promise<string | undefined> {
    const { ctx, environment } = this.session;
    return withTagsHeld(ctx, environment, this.tagsToHold(goal), async (host, held) => {
      const moving = servicesOf(goal.seen).flatMap(({ name, image = '', isPullable }) => {
        const id = held.get(canonicalImage(image)) ?? host.find(image)?.Id;
        return isPullable && id === this.was.images.get(name)?.id ? [] : name;
      });
      // A guest that was cut off earlier would fail the deploy.
      const guests = goal.source.isFileFixed ? [] : await this.ownCutOffGuests(goal.seen);
      await this.project.remove(({ Id }) => guests.some((guest) => guest.Id === Id));
      const present = new Set((await this.project.containers()).map(({ Labels }) => composeService(Labels)));
      const absent = servicesOf(goal.seen).flatMap(({ name }) => (present.has(name) ? [] : name));
      const source = this.namingFor(goal, goal.source, [...goal.changed, ...goal.forced, ...moving, ...absent]);
      return (await goal.send(source)) ?? this.finish(goal, source);
    });
  }

  /** Services that share a tag cannot part, so one that is upgraded takes the others along. */
  private tagsToHold({ seen, upgraded }: Goal): Map<string, string> {
    const services = byName(servicesOf(seen));
    const isUnread = projectOf(seen).unread.length > 0;
    const referenceOf = (name: string, running?: string): string =>
      canonicalImage(services.get(name)?.image ?? (isUnread ? running : undefined) ?? '');
    const released = new Set(upgraded.map((name) => referenceOf(name, this.was.images.get(name)?.reference)));
    const held = [...this.was.images].flatMap(([name, { reference, id }]): [string, string][] => {
      const tag = referenceOf(name, reference);
      const isKept =
        tag === canonicalImage(reference) && services.get(name)?.isPullable !== false && !released.has(tag);
      return id && isKept && parseImage(tag) ? [[tag, id]] : [];
    });
    return new Map(held);
  }

  private namingFor({ seen, attachments }: Goal, source: StackSource, services: readonly string[]): StackSource {
    const recreated = withTied(seen, services);
    return withStorageInFile(
      this.session.ctx,
      source,
      attachments.filter(({ service }) => recreated.has(service)),
    );
  }

  /** Has Compose make the containers that it left stale, and sees that each volume is attached. */
  private async finish(goal: Goal, deployed: StackSource): Promise<string | undefined> {
    const { project } = this;
    const { ctx } = project;
    const guests = await this.ownCutOffGuests(goal.seen);
    if (deployed.isFileFixed) {
      if (guests.length > 0) await this.rejoin(guests, goal.seen);
    } else {
      const all = await project.containers();
      const isOld = ({ Id }: ContainerSummary): boolean => this.was.built.containers.some((old) => old.Id === Id);
      const stale = [
        ...guests,
        ...all.filter((each) => goal.forced.includes(composeService(each.Labels)) && isOld(each)),
      ];
      const detached = detachedAmong(all, goal.attachments);
      const services = [
        ...stale.map(({ Labels }) => composeService(Labels)),
        ...detached.map(({ service }) => service),
      ];
      const named = this.namingFor(goal, deployed, services);
      if (stale.length > 0 || named.file !== deployed.file) {
        await project.remove(({ Id }) => stale.some((each) => each.Id === Id));
        const failure = await goal.send(named);
        if (failure) return failure;
        const left = detachedAmong(await project.containers(), goal.attachments);
        noteInterim(
          ctx,
          detached.filter(({ mount }) => !left.some((each) => each.mount === mount)),
        );
      }
    }
    for (const { Labels } of guests)
      ctx.note(`${composeService(Labels)} was recreated to join the new container whose network it uses.`);
    await reattach(project, goal.seen, goal.attachments);
    return undefined;
  }

  /** Only those whose owner runs again, since no other could start. */
  private async ownCutOffGuests(source: StackSource): Promise<(ContainerSummary & { ownerId: string })[]> {
    const owners = new Map(
      servicesOf(source).flatMap(({ name, networkOwner }) => (networkOwner ? [[name, networkOwner]] : [])),
    );
    if (owners.size === 0) return [];
    const all = await listContainers(this.project.ctx, this.project.environment);
    return cutOffGuests(all).flatMap((guest) => {
      const owner = all.find((each) => isUp(each) && containerName(each) === owners.get(composeService(guest.Labels)));
      return owner && this.project.holds(guest) ? { ...guest, ownerId: owner.Id } : [];
    });
  }

  /** Another deploy from git would recreate the owner too, and cut them off again. */
  private async rejoin(
    guests: readonly (ContainerSummary & { ownerId: string })[],
    source: StackSource,
  ): Promise<void> {
    const built = await readBuilt(this.project, source);
    const owners = new Map(guests.map((guest) => [networkOwnerId(guest) ?? '', guest.ownerId]));
    const containers = built.containers.map((each) => retied(each, owners));
    await rebuild(this.project, { ...built, containers }, new Set(guests.map(({ Id }) => Id)));
  }
}
