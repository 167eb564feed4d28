import { isDeepStrictEqual } from 'node:util';
import { currentCall, poll, timeLeft } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import { isImageId, parseImage, requireImage, shortImage } from '../../base/image-reference.ts';
import { bareTag, withRepository } from '../../compose/images.ts';
import type { Context } from '../../context.ts';
import type { Container, ContainerSummary } from '../../model/docker.ts';
import { isPodmanContainer } from '../../model/docker-engines.ts';
import { nodeOf, owningStack, retiredName, SWARM_SERVICE, serviceOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { boundPorts, portText } from '../../model/ports.ts';
import { some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { containerName, inspectContainer, listContainers, networkGuests } from '../../portainer/docker/containers.ts';
import { listNetworks } from '../../portainer/docker/objects.ts';
import { inspectImage, pullImage } from '../../portainer/docker/pull.ts';
import { refreshSnapshot } from '../../portainer/environments.ts';
import { orMissing } from '../../portainer/failure.ts';
import { listStacks } from '../../portainer/stacks/stored.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import { AGENT, guardContainer, lifelineOf, portainerRole } from '../../toolkit/lifeline/docker.ts';
import { containerNaming, locateContainer } from '../../toolkit/locate.ts';
import { containerLocks } from '../../toolkit/locks.ts';
import { refuseMissingImages } from '../../toolkit/missing-images.ts';
import { pick } from '../../toolkit/pick.ts';
import { takeOverCall } from '../../toolkit/take-over-call.ts';
import { describeSettled, type Settled } from '../../toolkit/waiting/containers.ts';
import { StartOver, write } from '../../toolkit/write.ts';
import { previewPrecaution, takePrecaution } from '../data/backups/automatic.ts';
import { describeBackup } from '../data/backups/store.ts';
import { onRestoredData } from '../data/backups/with-image.ts';
import { carry } from '../data/carry.ts';
import { decideData } from '../data/decide.ts';
import { awaitHealthAgain } from '../data/hold.ts';
import { planDataBack, precautionFor } from './backup.ts';
import type { Blueprint } from './blueprint.ts';
import { networksOf } from './describe.ts';
import { PODMAN_NOTE, refuseUnfaithful, wouldLoseMac } from './faithful.ts';
import { newOwner, onNetworkOf } from './guest-design.ts';
import { changeInPlace } from './in-place.ts';
import { stackUpdateAdvice } from './in-stack.ts';
import { designOf } from './recreate.ts';
import { replaceContainer } from './replace.ts';
import { type Settings, withSettings } from './settings.ts';
import type { ContainerUpdate, UpdatePlan } from './update-plan.ts';
import { NOTHING_ASKED, settingChanges } from './update-plan.ts';
import { isRewired, refuseTakenPorts, storageMoves } from './wiring.ts';

const LAYER_NOTE = 'Files outside its volumes and mounts are not carried over to a new container.';

export async function updateContainer(ctx: Context, asked: ContainerUpdate): Promise<Result> {
  const { environment, value } = await locateContainer(ctx, asked.environment, asked.container);
  // The list has only an id once the container's tag has moved to another image.
  const imageNow = async (): Promise<string> =>
    isImageId(value.Image) ? (await inspectContainer(ctx, environment, value)).Config.Image : value.Image;
  const request =
    asked.image && bareTag(asked.image) ? { ...asked, image: withRepository(asked.image, await imageNow()) } : asked;
  if (request.image && !isImageId(request.image)) requireImage(request.image);
  const name = containerName(value);
  let all: ContainerSummary[] = [];
  let summary = value;
  return write<Container, UpdatePlan>(ctx, {
    locks: containerLocks(environment, value),
    alsoLocks: ({ guests }) => guests.flatMap((guest) => containerLocks(environment, guest)),
    check: 'container_inspect',
    async read() {
      // By name, since a write that went first may have replaced it.
      const list = async (): Promise<ContainerSummary[]> =>
        (await listContainers(ctx, environment)).filter((each) => nodeOf(each) === nodeOf(value));
      // A server with a state folder of its own may be half-way through it.
      all = await poll(list, (now) => !retiredAmong(now, name), currentCall().mayWrite ? OTHER_SWAP_LIMIT_MS : 0);
      refuseHalfSwapped(all, name);
      summary = pick(all, name, containerNaming);
      const container = await orMissing(inspectContainer(ctx, environment, summary));
      // That server may have begun just now.
      if (container?.Name !== `/${name}`) throw new StartOver();
      return container;
    },
    async plan(container): Promise<UpdatePlan> {
      // Portainer deploys through its agent, so it cannot deploy the agent's stack.
      const isAgent = portainerRole(summary.Image, summary.Labels, summary.Command) === AGENT;
      if (!request.despiteStack && !(isAgent && !summary.Labels?.[SWARM_SERVICE]))
        await refuseManaged(ctx, environment, summary, request);
      else if (isAgent && owningStack(summary.Labels))
        ctx.note(
          `Make the same change in the file of its project ${owningStack(summary.Labels)}, whose next deploy would undo it.`,
        );
      const owner = await newOwner(ctx, environment, summary, all, request);
      const changesNetworks = request.design || request.add_networks?.length || request.remove_networks?.length;
      const current = await designOf(ctx, environment, container);
      const networks = changesNetworks ? await listNetworks(ctx, environment, container) : [];
      const next = request.design
        ? inPlaceOf(current.blueprint, request.design.blueprint)
        : owner
          ? withSettings(onNetworkOf(current.blueprint, owner.Id), { ...request, add_networks: [] }, networks)
          : withSettings(current.blueprint, request, networks);
      refuseTakenPorts(container, next.host, all);
      const mustRecreate =
        owner !== undefined ||
        needsNewContainer(current.blueprint, next, request) ||
        current.imageId !== (request.design ?? current).imageId ||
        wouldLoseMac(container, current.blueprint, next, networks);
      if (mustRecreate && request.keepsContainer)
        refuse(
          `Docker cannot take that back in a running container, and a new one would lack the files outside the volumes of ${name}. Nothing was changed.`,
          'Raise the limit with container_update, or call undo with data: "discard" to recreate it.',
        );
      const mayRecreate = mustRecreate || Boolean(request.pull || request.image);
      const isCut = mayRecreate || !keepsNetworks(current.blueprint, next);
      const lifeline = isCut ? await lifelineOf(ctx, environment, summary, all) : undefined;
      // One that removes itself on stopping could not be put back.
      const role = container.HostConfig.AutoRemove ? undefined : lifeline?.role;
      if (isCut) {
        if (lifeline && !role) await guardContainer(ctx, environment, summary, all, 'recreate');
        if (summary.State === 'paused') refuse(`${name} is paused.`, 'Unpause it first, with container_control.');
      }
      if (mayRecreate) refuseLinked(summary);
      if (request.pull && !parseImage(next.config.Image))
        refuse(`${name} runs an image id, which cannot be pulled.`, 'Give a name and tag in image.');
      // Taking it off a network may cut us off too, so that also goes by a swap.
      const isSwapped = mustRecreate || Boolean(role && !keepsNetworks(current.blueprint, next));
      const restore =
        request.data === 'restore' ? await planDataBack(ctx, environment, container, request.image) : undefined;
      const data = await decideData(ctx, {
        environment,
        moves: isRewired(current.blueprint.host, next.host) ? storageMoves(container, next.host) : [],
        choice: request.data === 'restore' ? undefined : request.data,
        whyNoCopy: container.HostConfig.AutoRemove ? 'it removes itself when it stops' : undefined,
      });
      if (data.copies.length > 0) await guardContainer(ctx, environment, summary, all, 'stop');
      const guests = networkGuests(container, all);
      if (mayRecreate || isSwapped || restore) {
        await refuseUnfaithful(ctx, environment, container, next, request.add_networks);
        for (const guest of isPodmanContainer(container) ? guests : []) {
          const inspected = await inspectContainer(ctx, environment, guest);
          await refuseUnfaithful(ctx, environment, inspected, (await designOf(ctx, environment, inspected)).blueprint);
        }
      }
      return {
        container,
        current,
        next,
        role,
        guests,
        owner,
        data,
        restore,
        mustRecreate: isSwapped || Boolean(restore),
      };
    },
    async preview(plan) {
      if (request.image)
        await refuseMissingImages(
          ctx,
          environment,
          [{ name: plan.current.name, image: plan.next.config.Image }],
          (image) => inspectImage(ctx, environment, image, plan.container),
        );
      const isAtRisk = !plan.restore && (request.backup || request.image || request.pull);
      const note = isAtRisk && (await previewPrecaution(ctx, precautionFor(environment, plan, request.backup)));
      if (note) ctx.note(note);
      for (const each of plan.data.notes) ctx.note(`Once applied: ${each}`);
      if (plan.restore)
        ctx.note(
          `Its data goes back to ${describeBackup(plan.restore.origin.backup)}; what it replaces is backed up first.`,
        );
      return preview(ctx, plan, request);
    },
    async apply(plan) {
      const imageId = await imageToRun(ctx, environment, plan, request);
      const isNewImage = imageId !== plan.container.Image;
      async function swap(): Promise<Result> {
        const resume = await carry(ctx, { environment, container: plan.container.Id, copies: plan.data.copies });
        return recreate(ctx, environment, plan, request, imageId).catch(async (error: unknown) => {
          await resume();
          throw error;
        });
      }
      if (plan.restore) return onRestoredData(ctx, plan.restore, swap);
      if (isNewImage || request.backup) {
        const wayBack = 'To go back with it, call undo with data: "restore".';
        const paused = await takePrecaution(ctx, precautionFor(environment, plan, request.backup), wayBack);
        const stays = ({ Id }: ContainerSummary): boolean =>
          Id !== plan.container.Id || !(isNewImage || plan.mustRecreate);
        await awaitHealthAgain(ctx, environment, paused.filter(stays), timeLeft());
      }
      return plan.mustRecreate || isNewImage ? swap() : changeInPlace(ctx, environment, plan, request);
    },
  });
}

const OTHER_SWAP_LIMIT_MS = 40_000;

const retiredAmong = (all: readonly ContainerSummary[], name: string): ContainerSummary | undefined =>
  all.find((each) => containerName(each) === retiredName(name, each.Id));

function refuseHalfSwapped(all: readonly ContainerSummary[], name: string): void {
  const retired = retiredAmong(all, name);
  if (retired)
    refuse(
      `Another update of ${name} is under way, or was cut off: ${containerName(retired)} is its earlier container. Nothing was changed.`,
      `Call again when that has ended. If nobody will finish it, see which of the two is good, and remove the other with docker_remove.`,
    );
}

async function refuseManaged(
  ctx: Context,
  environment: Environment,
  summary: ContainerSummary,
  request: ContainerUpdate,
): Promise<void> {
  const [name, service, stack] = [containerName(summary), summary.Labels?.[SWARM_SERVICE], owningStack(summary.Labels)];
  const record = (stack ? await listStacks(ctx) : []).find(
    ({ Name, EndpointId }) => Name === stack && EndpointId === environment.Id,
  );
  if (stack && !service && !record)
    refuse(
      `${name} belongs to the Compose project ${stack}, started outside Portainer, whose next deploy would undo the change.`,
      `Make a stack of it, with its data: ${takeOverCall(stack, environment)}. Then use stack_update.`,
    );
  if (record)
    refuse(
      `${name} belongs to the stack ${stack}, whose next deploy would undo the change.`,
      await stackUpdateAdvice(ctx, environment, record, serviceOf(summary.Labels) ?? name, request),
    );
  if (service)
    refuse(`${name} is a task of the Swarm service ${service}.`, `Use service_update with service ${service}.`);
}

/** Docker lists a --link among its target's names, as /app/db, and ties it to the target's id. */
function refuseLinked(summary: ContainerSummary): void {
  const linkers = (summary.Names ?? []).flatMap((name) => /^\/([^/]+)\//.exec(name)?.[1] ?? []);
  if (linkers.length === 0) return;
  refuse(
    `${some([...new Set(linkers)])} would not start again: recreating ${containerName(summary)} breaks a --link to it.`,
    'Move them into one stack with stack_deploy, where they find each other by name.',
  );
}

/** A variable that is sent always counts as changed, so that no answer confirms a guess of its value. */
function needsNewContainer(current: Blueprint, next: Blueprint, request: Settings): boolean {
  const liftsLimit = (['Memory', 'NanoCpus', 'CpuQuota'] as const).some((key) => current.host[key] && !next.host[key]);
  return (
    liftsLimit ||
    isRewired(current.host, next.host) ||
    Boolean(request.set_env?.size) ||
    !isDeepStrictEqual(current.config, next.config)
  );
}

/** The container whose network it uses may have been recreated since, under another id. */
const inPlaceOf = ({ host: { NetworkMode } }: Blueprint, earlier: Blueprint): Blueprint => ({
  ...earlier,
  host: { ...earlier.host, ...(NetworkMode?.startsWith('container:') && { NetworkMode }) },
});

const keepsNetworks = (current: Blueprint, next: Blueprint): boolean =>
  Object.entries(current.networks).every(([name, each]) => isDeepStrictEqual(each, next.networks[name]));

const ownerLines = (owner?: ContainerSummary): string[] => (owner ? [`network: that of ${containerName(owner)}`] : []);

const imageIdLines = (from: string, to = from): string[] =>
  to === from ? [] : [`image id: ${shortImage(from)} → ${shortImage(to)}`];

function preview(
  ctx: Context,
  { container, current, next, mustRecreate, guests, role, owner }: UpdatePlan,
  request: ContainerUpdate,
): Result {
  const lines = [
    ...settingChanges(ctx, current.blueprint, next, request),
    ...ownerLines(owner),
    ...imageIdLines(container.Image, request.design?.imageId),
  ];
  if (lines.length === 0 && !request.pull) return text(`Nothing to change on ${current.name}. ${NOTHING_ASKED}`);
  const mayRecreate = mustRecreate || request.pull;
  const how = mustRecreate ? `recreate ${current.name}` : `recreate ${current.name} if that brings a newer image`;
  const pull = request.pull ? `pull ${shortImage(next.config.Image)}, and ` : '';
  return text([mayRecreate ? `Would ${pull}${how}.` : `Would change ${current.name} in place.`, ...lines].join('\n'), {
    notes: [
      mayRecreate && LAYER_NOTE,
      mayRecreate && isPodmanContainer(container) && PODMAN_NOTE,
      mayRecreate &&
        role &&
        `It is ${role}: a helper on the host swaps it, and puts it back unless we get through again.`,
      mayRecreate &&
        guests.length > 0 &&
        `${guests.map(containerName).join(', ')} use its network, and are recreated with it.`,
    ],
  });
}

/** Like `docker run`, it pulls a named image only when the host lacks it, unless asked to. */
async function imageToRun(
  ctx: Context,
  environment: Environment,
  plan: UpdatePlan,
  request: ContainerUpdate,
): Promise<string> {
  const { container, next } = plan;
  if (request.design) return request.design.imageId;
  if (!request.image && !request.pull) return container.Image;
  const image = next.config.Image;
  const local = async (): Promise<string | undefined> => (await inspectImage(ctx, environment, image, container))?.Id;
  const present = request.pull ? undefined : await local();
  if (present) return present;
  if (request.pull !== false && !isImageId(image)) {
    await pullImage(ctx, environment, image, { node: container }).catch((error: unknown) => {
      ctx.note(`${plan.current.name} was not touched.`);
      throw error;
    });
  }
  return (await local()) ?? refuse(`${environment.Name} has no image ${image}.`, 'Check the name, or pass pull: true.');
}

async function recreate(
  ctx: Context,
  environment: Environment,
  { container, current, next, guests, role, owner, data }: UpdatePlan,
  request: ContainerUpdate,
  imageId: string,
): Promise<Result> {
  const inspected = await Promise.all(guests.map((guest) => inspectContainer(ctx, environment, guest)));
  const design = { name: current.name, blueprint: next, imageId };
  const settled = await replaceContainer(ctx, environment, container, design, inspected, role !== undefined);
  const isNewImage = imageId !== container.Image;
  if (isNewImage && role === AGENT) await refreshSnapshot(ctx, environment);

  const lines = [
    `Recreated ${current.name} on ${environment.Name}${container.State.Running ? '' : ', and left it stopped as it was'}.`,
    ...settingChanges(ctx, current.blueprint, next, request),
    ...ownerLines(owner),
    ...imageIdLines(container.Image, imageId),
    ...(owner ? [] : reassigned(ctx, container, settled[0])),
    ...settled.map(describeSettled),
  ];
  // A port that was asked for also differs from the one assigned before.
  return text([...new Set(lines)].join('\n'), {
    notes: [
      guests.length > 0 &&
        `Recreated with it${container.State.Running ? '' : ' and left stopped'}, as they use its network: ${guests.map(containerName).join(', ')}.`,
      role && `It is ${role}, and our connection works through the new one.`,
      ...data.notes,
      role !== AGENT && LAYER_NOTE,
      isPodmanContainer(container) && PODMAN_NOTE,
      isNewImage && 'To go back, call undo.',
    ],
  });
}

/** Addresses and ports that were left to Docker may come out differently. */
function reassigned(ctx: Context, before: Container, after: Settled | undefined): string[] {
  const assigned = (container: Container): object => ({
    addresses: networksOf(container).map((each) => each.replace(' ', '@')),
    ports: boundPorts(container.NetworkSettings?.Ports).map(portText),
  });
  if (!after?.container || before.State.Status !== 'running') return [];
  return maskedChanges(assigned(before), assigned(after.container), ctx.policy());
}
