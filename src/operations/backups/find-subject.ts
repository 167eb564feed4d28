// Finding the stack, container or volume that a call names.

import { currentCall, timeLeft } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { isBackupVolume } from '../../model/backups.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import { HELPER_LABEL, nodeOf, owningStack, SWARM_SERVICE } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { STATUS, typeOf } from '../../model/stacks.ts';
import { storageMounts } from '../../model/storage.ts';
import { containerName, inspectContainer, listContainers } from '../../portainer/docker/containers.ts';
import { listVolumes } from '../../portainer/docker/objects.ts';
import { DEPLOY_LIMIT_MS } from '../../portainer/stacks/deploying.ts';
import { readStored, sourceOf } from '../../portainer/stacks/stored.ts';
import { environmentById } from '../../toolkit/environments.ts';
import { locate } from '../../toolkit/fan-out.ts';
import { AGENT, portainerRole } from '../../toolkit/lifeline/docker.ts';
import { containerNaming, locateContainer, locateService } from '../../toolkit/locate.ts';
import { containerLocks, lock, serviceLocks } from '../../toolkit/locks.ts';
import { pick } from '../../toolkit/pick.ts';
import { isNoServiceData } from '../data/backups/choose.ts';
import type { Subject, SubjectName } from '../data/backups/subject.ts';
import { containerHoldings, refuseClaims, stackHoldings } from '../data/backups/subject.ts';
import type { Project, StackName } from '../stacks/find.ts';
import {
  findProjects,
  hasStackNamed,
  hostsOfStandalone,
  pickStack,
  refuseContainer,
  stacksIn,
} from '../stacks/find.ts';
import { AS_FOUND, keep } from '../stacks/history/revisions.ts';
import { stackHistory } from '../stacks/history/store.ts';
import { knownMounts } from '../stacks/redeploy/stack-data.ts';
import { runtimeOf } from '../stacks/runtime/runtimes.ts';
import { serviceHoldings } from '../swarm/backup.ts';
import { readService } from '../swarm/roll-out.ts';

/** Undefined where the call names none. Only a call that replaces no data may take a container for a stack. */
export function findSubject(
  ctx: Context,
  { stack, container, service, volume, environment }: SubjectName,
  takesContainerAsStack = false,
): Promise<Subject> | undefined {
  if ([stack, container, volume].filter(Boolean).length > 1)
    refuse('Only one of stack, container and volume can be given.', 'Make a call for each.');
  if (stack) return stackSubject(ctx, { stack, environment }, takesContainerAsStack);
  if (container) return containerSubject(ctx, environment, container);
  if (service) return serviceSubject(ctx, environment, service);
  return volume ? volumeSubject(ctx, environment, volume) : undefined;
}

/** The stacks, and what runs outside any, that may have data. A stopped stack has no containers to tell. */
export async function namesWithData(ctx: Context, environment: Environment): Promise<SubjectName[]> {
  const where = environmentById(environment.Id);
  const [containers, stacks] = await Promise.all([listContainers(ctx, environment), stacksIn(ctx, where)]);
  const keepsData = ({ Mounts, Labels, Image, Command }: ContainerSummary): boolean =>
    !Labels?.[HELPER_LABEL] &&
    portainerRole(Image, Labels, Command) !== AGENT &&
    storageMounts(Mounts).some((each) => !each.isReadOnly && !isNoServiceData(each));
  const nameOf = (container: ContainerSummary): SubjectName => {
    const [stack, service] = [owningStack(container.Labels), container.Labels?.[SWARM_SERVICE]];
    return stack ? { stack } : service ? { service } : { container: containerName(container) };
  };
  const names = [
    ...containers.filter(keepsData).map(nameOf),
    ...stacks.flatMap(({ stack }) => (stack.Status === STATUS.stopped ? { stack: stack.Name } : [])),
  ];
  const distinct = new Map(names.map((name) => [JSON.stringify(name), { ...name, environment: where }]));
  return [...distinct].sort(([a], [b]) => a.localeCompare(b)).map(([, name]) => name);
}

async function stackSubject(ctx: Context, wanted: StackName, takesContainer: boolean): Promise<Subject> {
  const all = await stacksIn(ctx, wanted.environment);
  const [project, another] = hasStackNamed(all, wanted.stack) ? [] : await findProjects(ctx, wanted);
  if (another) refuse(`Projects named ${wanted.stack} run on several environments.`, 'Name one in environment.');
  if (project) return projectSubject(ctx, project);
  if (!hasStackNamed(all, wanted.stack)) {
    if (!takesContainer) await refuseContainer(ctx, wanted, 'Pass it as container.');
    else if ((await hostsOfStandalone(ctx, wanted)).length > 0)
      return containerSubject(ctx, wanted.environment, wanted.stack);
  }
  const { stack, environment } = pickStack(all, wanted.stack);
  if (typeOf(stack) === 'kubernetes') refuseClaims();
  if (!environment)
    refuse(`The stack ${stack.Name} is orphaned: its environment was deleted.`, 'Name a volume instead.');
  return {
    environment,
    locks: [lock('stack', stack.Name, environment)],
    async read() {
      const stored = await readStored(ctx, stack, currentCall().mayWrite ? DEPLOY_LIMIT_MS : timeLeft());
      const [source, history] = [sourceOf(stored), stackHistory(ctx)];
      const states = await runtimeOf(ctx, environment, source.type, stack).observe(source);
      const mounts = await knownMounts({ ...stored, ctx, environment, source, history }, states);
      return {
        ...stackHoldings(environment, stored.stack.Name, states, mounts),
        revision: () =>
          keep(history, stored, states, AS_FOUND).then(async () => (await history.latest(stack))?.savedAt),
      };
    },
  };
}

function projectSubject(ctx: Context, { name, type, environment }: Project): Subject {
  return {
    environment,
    locks: [lock('stack', name, environment)],
    async read() {
      const states = await runtimeOf(ctx, environment, type, { Name: name }).observe({ type, file: '' });
      return stackHoldings(environment, name, states, new Map(states.map((each) => [each.name, each.mounts ?? []])));
    },
  };
}

async function containerSubject(ctx: Context, where: string | undefined, wanted: string): Promise<Subject> {
  const { environment, value } = await locateContainer(ctx, where, wanted);
  return {
    environment,
    locks: containerLocks(environment, value),
    async read() {
      const all = (await listContainers(ctx, environment)).filter((each) => nodeOf(each) === nodeOf(value));
      const summary = pick(all, containerName(value), containerNaming);
      return containerHoldings(environment, await inspectContainer(ctx, environment, summary));
    },
  };
}

async function serviceSubject(ctx: Context, where: string | undefined, wanted: string): Promise<Subject> {
  const { environment, value } = await locateService(ctx, where, wanted);
  return {
    environment,
    locks: serviceLocks(environment, value),
    read: async () => serviceHoldings(ctx, environment, await readService(ctx, environment, value.ID)),
  };
}

const volumeNaming: Naming<string> = {
  noun: 'volume',
  listTool: 'docker_list with kind "volumes"',
  name: (name) => name,
  id: (name) => name,
};

/** On a Swarm, it stands for the volumes of that name on every node. */
async function volumeSubject(ctx: Context, where: string | undefined, wanted: string): Promise<Subject> {
  const { environment, value: name } = await locate(
    ctx,
    { environment: where, platform: 'docker' },
    wanted,
    volumeNaming,
    async (each) => [
      ...new Set((await listVolumes(ctx, each)).flatMap((volume) => (isBackupVolume(volume) ? [] : volume.Name))),
    ],
  );
  const users = (await listContainers(ctx, environment)).filter(({ Mounts }) =>
    Mounts?.some(({ Name }) => Name === name),
  );
  const mounts = new Map([['', [{ kind: 'volume', name, path: '' } as const]]]);
  return {
    environment,
    locks: [lock('volume', name, environment), ...users.flatMap((each) => containerLocks(environment, each))],
    read: async () => ({ environment, subject: { kind: 'volume', name }, mounts, images: {} }),
  };
}
