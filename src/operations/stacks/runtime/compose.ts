import { byName, groupBy } from '../../../base/collections.ts';
import { isImageId } from '../../../base/image-reference.ts';
import { type Service, servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { ContainerVerdict } from '../../../health/container.ts';
import { summaryVerdict } from '../../../health/container.ts';
import { problemsFirst } from '../../../health/verdict.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { nodeOf, replicaOf } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { publishedPorts } from '../../../model/ports.ts';
import { distinctMounts, storageMounts } from '../../../model/storage.ts';
import { isUp, judgeContainers, listContainers } from '../../../portainer/docker/containers.ts';
import { locksOfWaves, planControl } from '../../../toolkit/control/plan.ts';
import { runWaves } from '../../../toolkit/control/run.ts';
import type { Settled } from '../../../toolkit/waiting/containers.ts';
import { describeSettled, settleContainers } from '../../../toolkit/waiting/containers.ts';
import { refuseClashes } from './clashes.ts';
import { awaitedJobNames, ComposeProject, composeService } from './compose-project.ts';
import { HostImages } from './host-images.ts';

import type { Restart } from './runtime.ts';
import { absentService, type Runtime, type ServiceState } from './runtime.ts';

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
  const groups = groupBy(containers, ({ summary }) => composeService(summary.Labels));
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
      mounts: distinctMounts(
        group.map(({ summary }) => ({
          mounts: storageMounts(summary.Mounts, nodeOf(summary)),
          replica: replicaOf(summary.Labels),
        })),
      ),
      containerIds: group.map(({ summary }) => summary.Id),

      ports: group.flatMap(({ summary }) => publishedPorts(summary)),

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

  /** The services in `stopped` are not expected to come up. */
  async settle(
    source: StackSource,
    before: readonly ServiceState[],
    stopped: readonly string[] = [],
  ): Promise<ServiceState[]> {
    const { ctx, environment } = this;
    const [containers, host] = await Promise.all([this.project.containers(), HostImages.read(ctx, environment)]);
    const steady = new Set(
      before.flatMap(({ containerIds = [], running, wanted }) => (running === wanted ? containerIds : [])),
    );
    const idle = new Set(before.flatMap(({ containerIds = [], level }) => (level === 'idle' ? containerIds : [])));
    const isLeftDown = (each: ContainerSummary): boolean =>
      stopped.includes(composeService(each.Labels)) || (idle.has(each.Id) && summaryVerdict(each).level === 'idle');
    const fresh = containers.filter((each) => !(steady.has(each.Id) && isUp(each)) && !isLeftDown(each));
    const settled = await settleContainers(ctx, environment, fresh);
    return this.statesWith(source, host, containers, new Map(fresh.map(({ Id }, index) => [Id, settled[index]])));
  }

  /** `waited` holds the outcome of those containers that were waited for, by id. */
  private async statesWith(
    source: StackSource,
    host: HostImages,
    containers: readonly ContainerSummary[],
    waited: ReadonlyMap<string, Settled | undefined>,
  ): Promise<ServiceState[]> {
    const others = containers.filter(({ Id }) => !waited.has(Id));
    const settled = containers.flatMap((summary): Judged[] => {
      const { verdict, evidence, container, outcome } = waited.get(summary.Id) ?? {};
      if (!verdict) return [];
      const State = container?.State.Status ?? 'removed';
      const level = outcome === 'pending' ? 'warning' : outcome === 'failed' ? 'fault' : verdict.level;
      return [{ summary: { ...summary, State }, verdict: { ...verdict, level }, evidence }];
    });
    const judged = await judgeContainers(this.ctx, this.environment, others);
    return composeStates([...settled, ...judged], servicesOf(source), host);
  }

  check(source: StackSource): Promise<void> {
    return refuseClashes(this.ctx, this.environment, this.name, source);
  }

  async removeDropped(from: StackSource, to: StackSource): Promise<void> {
    const [had, has] = [byName(servicesOf(from)), byName(servicesOf(to))];
    await this.project.remove(({ Labels }) => had.has(composeService(Labels)) && !has.has(composeService(Labels)));
  }

  async planRestart(source: StackSource): Promise<Restart> {
    const { ctx, environment, project } = this;
    const all = await listContainers(ctx, environment);
    const own = all.filter((each) => project.holds(each));
    // A job that has finished, such as a migration, is not run again.
    const jobs = awaitedJobNames(own);
    const lasting = own.filter((each) => !jobs.has(composeService(each.Labels)));
    const waves = await planControl(ctx, environment, lasting, all, 'restart');
    return {
      locks: locksOfWaves(environment, waves),
      run: async () => {
        const controlled = await runWaves(ctx, environment, waves);
        const waited = new Map(controlled.map((each) => [each.summary.Id, each]));
        return {
          after: await this.statesWith(source, await HostImages.read(ctx, environment), own, waited),
          others: controlled.filter(({ summary }) => !project.holds(summary)),
        };
      },
    };
  }
}
