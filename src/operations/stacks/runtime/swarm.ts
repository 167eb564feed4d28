import { poll } from '../../../base/call.ts';
import { byName, groupBy } from '../../../base/collections.ts';
import type { Attachment } from '../../../compose/keep-storage.ts';
import { mountsFor } from '../../../compose/keep-storage.ts';
import { type Service as Declared, servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { ContainerSummary, Network, Service, ServiceSpec } from '../../../model/docker.ts';
import { SWARM_SERVICE, SWARM_STACK } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { servicePorts } from '../../../model/ports.ts';
import type { RunningImage } from '../../../model/stacks.ts';
import { isAnonymous } from '../../../model/storage.ts';
import { isUp, listContainers } from '../../../portainer/docker/containers.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { listNetworks } from '../../../portainer/docker/objects.ts';
import { listServices, nameInStack } from '../../../portainer/docker/services.ts';
import { type JudgedService, judgeServices, sendSpec } from '../../../portainer/docker/swarm.ts';
import { route } from '../../../portainer/route.ts';
import { type Converged, convergeServices } from '../../../toolkit/waiting/services.ts';
import type { DataChoice } from '../../data/decide.ts';
import { decideData } from '../../data/decide.ts';
import { keepingVolumes, serviceMounts, sortForSwarm, specMounts, withVolumesNamed } from '../../data/swarm-volumes.ts';
import { refuseClashes } from './clashes.ts';
import { HostImages } from './host-images.ts';
import type { Identity, Orchestrator, Restart } from './runtime.ts';
import { instanceFrom, type ServiceState, settleLimit, steadyAmong, withAbsent } from './runtime.ts';

/** The image as the file names it. The spec's own may carry a digest that Swarm added. */
const IMAGE_LABEL = 'com.docker.stack.image';
const imageOf = ({ Spec }: Service): string => Spec.TaskTemplate.ContainerSpec?.Image ?? '';
export const referenceOf = (service: Service): string => service.Spec.Labels?.[IMAGE_LABEL] ?? imageOf(service);

/** A deploy without a pull drops the image's platforms from the spec, which restarts nothing. */
function instanceOf({ ID, Spec: { TaskTemplate } }: Service): string {
  const Placement = { ...TaskTemplate.Placement, Platforms: undefined };
  return instanceFrom([ID, { ...TaskTemplate, Placement }]);
}

const identityOf = (service: Service): Identity => ({
  instance: instanceOf(service),
  scale: service.Spec.Mode?.Replicated?.Replicas,
});

export function swarmState(
  { service, verdict, outcome, evidence }: JudgedService & Partial<Converged>,
  image?: RunningImage,
): ServiceState {
  const { running, wanted, state, reason } = verdict;
  const hasRun = verdict.hasRun && state !== 'rolled_back';
  return {
    name: nameInStack(service),
    image: image ?? { reference: referenceOf(service) },
    running,
    wanted,
    level: outcome === 'failed' ? 'fault' : outcome === 'pending' ? 'warning' : verdict.level,
    state: reason ? `${state} (${reason})` : state,
    ...identityOf(service),
    ports: servicePorts(service),
    evidence,
    isRejected: outcome === 'failed' && !hasRun,
  };
}

/** One that outlasts this has another user, and stays. */
const NETWORK_GOES_MS = 3000;

export class SwarmRuntime implements Orchestrator {
  constructor(
    private readonly ctx: Context,
    private readonly environment: Environment,
    private readonly stack: string,
  ) {}

  private readonly isOurs = ({ Spec }: Service): boolean => Spec.Labels?.[SWARM_STACK] === this.stack;

  /**
   * A node drops a removed stack's network only after its last task has gone, which can be after Portainer's answer. A
   * deploy in between takes the network for existing, and fails.
   */
  async awaitLastTasks(): Promise<void> {
    const { ctx, environment, stack } = this;
    const tasks = (): Promise<ContainerSummary[]> =>
      listContainers(ctx, environment, { label: [`${SWARM_STACK}=${stack}`] });
    await poll(tasks, (left) => !left.some(isUp));
    const isOurNetwork = ({ Labels }: Network): boolean => Labels?.[SWARM_STACK] === stack;
    await poll(
      () => listNetworks(ctx, environment),
      (networks) => !networks.some(isOurNetwork),
      NETWORK_GOES_MS,
    );
  }

  async observe(source: StackSource): Promise<ServiceState[]> {
    return this.states(await judgeServices(this.ctx, this.environment, this.isOurs), servicesOf(source));
  }

  async settle(source: StackSource, before: readonly ServiceState[]): Promise<ServiceState[]> {
    const { ctx, environment } = this;
    const isSteady = steadyAmong(before);
    // A service that Swarm rolled back by itself looks as it did before.
    const isFresh = (service: Service): boolean =>
      this.isOurs(service) &&
      (!isSteady(identityOf(service)) || Boolean(service.UpdateStatus?.State?.startsWith('rollback')));
    const converged = await convergeServices(ctx, environment, isFresh, { limitMs: settleLimit() });
    const waited = new Set(converged.map(({ service }) => service.ID));
    const others = await judgeServices(ctx, environment, (service) => this.isOurs(service) && !waited.has(service.ID));
    return this.states([...converged, ...others], servicesOf(source));
  }

  check(source: StackSource): Promise<void> {
    return refuseClashes(this.ctx, this.environment, this.stack, source);
  }

  /** The old spec, digest included, lets the tasks that still run it stay. The old file would restart them all. */
  async capture(): ReturnType<Orchestrator['capture']> {
    const old = new Map((await this.services()).map((service) => [service.ID, service]));
    return async (_, kept) => {
      for (const service of await this.services()) {
        const { Spec } = old.get(service.ID) ?? {};
        if (!Spec) await this.remove(service);
        else if (JSON.stringify(Spec) !== JSON.stringify(service.Spec))
          await this.update(service, withVolumesNamed(Spec, mountsFor(kept, nameInStack(service))));
      }
    };
  }

  async removeDropped(from: StackSource, to: StackSource): Promise<void> {
    const [had, has] = [byName(servicesOf(from)), byName(servicesOf(to))];
    for (const service of await this.services())
      if (had.has(nameInStack(service)) && !has.has(nameInStack(service))) await this.remove(service);
  }

  async planRestart(source: StackSource, choice?: DataChoice): Promise<Restart> {
    const { ctx, environment } = this;
    const states = await this.observe(source);
    const named = new Set((await this.services()).flatMap(({ Spec }) => specMounts(Spec).map(({ name }) => name)));
    const anonymous = states.flatMap(({ name: service, mounts = [] }) =>
      mounts.filter((mount) => isAnonymous(mount) && !named.has(mount.name)).map((mount) => ({ service, mount })),
    );
    const { attachments, notes } = await decideData(ctx, {
      environment,
      choice,
      ...(await sortForSwarm(ctx, environment, anonymous)),
    });
    for (const note of notes) ctx.note(note);
    const names = states.map(({ name }) => name);
    return {
      run: () =>
        keepingVolumes(
          ctx,
          environment,
          attachments.map(({ mount }) => mount),
          () => this.recreate(source, names, attachments),
        ),
    };
  }

  async recreate(_: StackSource, names: readonly string[], kept: readonly Attachment[] = []): Promise<void> {
    for (const service of (await this.services()).filter((each) => names.includes(nameInStack(each)))) {
      const spec = withVolumesNamed(service.Spec, mountsFor(kept, nameInStack(service)));
      await this.update(service, {
        ...spec,
        TaskTemplate: { ...spec.TaskTemplate, ForceUpdate: (spec.TaskTemplate.ForceUpdate ?? 0) + 1 },
      });
    }
  }

  /** The services whose spec names an anonymous volume. A deploy of a file that does not would take it from them. */
  async namingVolumes(): Promise<string[]> {
    return (await this.services()).filter(({ Spec }) => specMounts(Spec).some(isAnonymous)).map(nameInStack);
  }

  /** Makes the spec as it is the one that Swarm's own rollback returns to. */
  async forgetPrevious(names: readonly string[]): Promise<void> {
    for (const service of await this.services())
      if (names.includes(nameInStack(service))) await this.update(service, service.Spec);
  }

  async scale(_: StackSource, name: string, Replicas: number): Promise<void> {
    for (const service of await this.services())
      if (nameInStack(service) === name && service.Spec.Mode?.Replicated)
        await this.update(service, { ...service.Spec, Mode: { Replicated: { Replicas } } });
  }

  /** A deploy keeps the old digest of an unchanged tag, and Portainer's own pull cannot be limited to some services. */
  async runPulled(
    digests: ReadonlyMap<string, string>,
    names: readonly string[],
    before: readonly ServiceState[],
  ): Promise<void> {
    const earlier = byName(before);
    for (const service of await this.services()) {
      const [name, reference] = [nameInStack(service), referenceOf(service)];
      const digest = digests.get(reference);
      const { TaskTemplate } = service.Spec;
      if (!digest || !names.includes(name) || reference.includes('@') || digest === earlier.get(name)?.image?.digest)
        continue;
      const ContainerSpec = { ...TaskTemplate.ContainerSpec, Image: `${reference}@${digest}` };
      await this.update(service, { ...service.Spec, TaskTemplate: { ...TaskTemplate, ContainerSpec } });
    }
  }

  private async states(judged: readonly JudgedService[], declared: readonly Declared[]): Promise<ServiceState[]> {
    const { ctx, environment } = this;
    const [host, containers] = await Promise.all([
      HostImages.read(ctx, environment),
      listContainers(ctx, environment, { label: [`${SWARM_STACK}=${this.stack}`], status: ['running'] }),
    ]);
    const tasks = groupBy(containers, ({ Labels }) => Labels?.[SWARM_SERVICE]);
    const states = judged.map((each) => {
      const [image, reference] = [imageOf(each.service), referenceOf(each.service)];
      const id = each.verdict.level === 'ok' ? tasks.get(each.service.Spec.Name)?.[0]?.ImageID : undefined;
      const mounts = serviceMounts(each.service, tasks.get(each.service.Spec.Name) ?? []);
      return { ...swarmState(each, { reference, id, digest: host.digestOf(image, id) }), mounts };
    });
    return withAbsent(states, declared);
  }

  private async services(): Promise<Service[]> {
    return (await listServices(this.ctx, this.environment)).filter(this.isOurs);
  }

  private update({ ID }: Service, spec: ServiceSpec): Promise<unknown> {
    return sendSpec(this.ctx, this.environment, ID, () => spec);
  }

  private async remove({ ID }: Service): Promise<void> {
    await docker(this.ctx, this.environment).delete(route`/services/${ID}`);
  }
}
