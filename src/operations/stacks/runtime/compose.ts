import { byName, groupBy } from '../../../base/collections.ts';
import { isImageId } from '../../../base/image-reference.ts';
import { type Service, servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { ContainerVerdict } from '../../../health/container.ts';
import { problemsFirst } from '../../../health/verdict.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import type { Environment } from '../../../model/portainer.ts';
import { some } from '../../../output/format.ts';
import { judgeContainers, publishedPorts } from '../../../portainer/docker/containers.ts';
import { lifelineReason } from '../../../toolkit/lifeline/docker.ts';
import { describeSettled, settleContainers } from '../../../toolkit/waiting/containers.ts';
import { refuseClashes } from './clashes.ts';
import { ComposeProject, dependencies, serviceOf } from './compose-project.ts';
import { HostImages } from './host-images.ts';
import { rejoinGuests } from './network-guests.ts';
import { absentService, type Captured, type Runtime, type ServiceState } from './runtime.ts';

interface Judged {
  readonly summary: ContainerSummary;
  readonly verdict: ContainerVerdict;
  readonly evidence?: readonly string[];
}

/** The state of each service, from its containers and from what the file wants. */
export function composeStates(
  containers: readonly Judged[],
  wanted: readonly Service[],
  host?: HostImages,
): ServiceState[] {
  const groups = groupBy(containers, ({ summary }) => serviceOf(summary));
  const declared = byName(wanted);
  return [...new Set([...declared.keys(), ...groups.keys()])].map((name) => {
    const service = declared.get(name);
    const group = problemsFirst(
      groups.get(name) ?? [],
      ({ verdict }) => verdict.level,
      ({ summary }) => summary.Id,
    );
    const [worst] = group;
    if (!worst) return absentService(name, service?.replicas ?? 0);
    const { Image, ImageID: id } = worst.summary;
    // Once a newer pull has taken the tag, Docker lists the image by its id.
    const reference = isImageId(Image) ? (service?.image ?? Image) : Image;
    const isShort = group.length < (service?.replicas ?? 0) && worst.verdict.level === 'ok';
    return {
      name,
      image: { reference, id, digest: host?.digestOf(reference, id) },
      running: group.filter(({ summary }) => summary.State === 'running').length,
      wanted: Math.max(group.length, service?.replicas ?? 0),
      level: isShort ? 'warning' : worst.verdict.level,
      state: describeSettled({ name: '', verdict: worst.verdict, evidence: [] }).replace(/^: /, ''),
      instance: group
        .map(({ summary }) => summary.Id)
        .sort()
        .join(),
      ports: group.flatMap(({ summary }) => publishedPorts(summary)),
      hasNewerImage: (host?.find(reference)?.Id ?? id) !== id,
      evidence: worst.evidence,
    };
  });
}

export class ComposeRuntime implements Runtime {
  private readonly project: ComposeProject;

  constructor(
    private readonly ctx: Context,
    private readonly environment: Environment,
    private readonly name: string,
  ) {
    this.project = new ComposeProject(ctx, environment, name);
  }

  async observe(source: StackSource): Promise<ServiceState[]> {
    const { ctx, environment } = this;
    const [containers, host] = await Promise.all([this.project.containers(), HostImages.read(ctx, environment)]);
    return composeStates(await judgeContainers(ctx, environment, containers), servicesOf(source), host);
  }

  async settle(source: StackSource, before: readonly ServiceState[]): Promise<ServiceState[]> {
    const { ctx, environment } = this;
    const [containers, host] = await Promise.all([this.project.containers(), HostImages.read(ctx, environment)]);
    const steady = new Set(
      before.flatMap(({ instance, running, wanted }) => (running === wanted ? instance.split(',') : [])),
    );
    const fresh = containers.filter(({ Id }) => !steady.has(Id));
    const settled = await settleContainers(ctx, environment, fresh);
    const judged = await judgeContainers(
      ctx,
      environment,
      containers.filter(({ Id }) => steady.has(Id)),
    );
    const waited = fresh.flatMap((summary, index): Judged[] => {
      const { verdict, evidence, container, outcome } = settled[index] ?? {};
      if (!verdict) return [];
      const State = container?.State.Status ?? 'removed';
      const level = outcome === 'pending' ? 'warning' : verdict.level;
      return [{ summary: { ...summary, State }, verdict: { ...verdict, level }, evidence }];
    });
    return composeStates([...waited, ...judged], servicesOf(source), host);
  }

  check(source: StackSource): Promise<void> {
    return refuseClashes(this.ctx, this.environment, this.name, source);
  }

  /** Deploying the old file again would not do: it gives new, empty anonymous volumes, and a git stack has no way to. */
  async capture(source: StackSource): Promise<Captured> {
    const { ctx, environment, project } = this;
    // A guest that was cut off earlier would fail the deploy, and could not be brought back after it.
    if (servicesOf(source).some(({ networkOwner }) => networkOwner))
      await rejoinGuests(ctx, environment, project, source);
    const [containers, networks] = await Promise.all([project.inspectAll(), project.networks()]);
    return {
      revive: () => project.become(containers, networks),
      async mend(deployed) {
        const carried = await project.carryVolumes(containers);
        if (carried.length > 0)
          ctx.note(
            `${some(carried)} got its anonymous volumes back, which took a second start. A named volume avoids that.`,
          );
        await rejoinGuests(ctx, environment, project, deployed, containers);
      },
    };
  }

  async removeDropped(from: StackSource, to: StackSource): Promise<void> {
    const [had, has] = [byName(servicesOf(from)), byName(servicesOf(to))];
    for (const container of await this.project.containers())
      if (had.has(serviceOf(container)) && !has.has(serviceOf(container))) await this.project.remove(container);
  }

  async restart(): Promise<void> {
    // A job that has finished, such as a migration, is not run again.
    const containers = await this.project.containers();
    const jobs = new Set(containers.flatMap((each) => dependencies(each, 'service_completed_successfully')));
    const lasting = containers.filter((each) => !jobs.has(serviceOf(each)));
    // Restarting Portainer or its agent cuts the connection, so that comes last.
    const lifelines = lasting.filter((each) => lifelineReason(this.environment, each, containers));
    await this.project.inOrder(
      lasting.filter((each) => !lifelines.includes(each)),
      'restart',
    );
    await this.project.inOrder(lifelines, 'restart');
  }
}
