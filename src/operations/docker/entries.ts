// Each kind of Docker object in one shape, for listing it and for removing it.

import { groupBy } from '../../base/collections.ts';
import { shortImage } from '../../base/image-reference.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { isRunning, newestFirst, nodeName, nodeVerdict, serviceMode, taskVerdict } from '../../health/service.ts';
import { type Level, problemsFirst } from '../../health/verdict.ts';
import { bytesOf, partsOf } from '../../model/backups.ts';
import type { Service, Task } from '../../model/docker.ts';
import { nodeOf, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { portText, servicePorts } from '../../model/ports.ts';
import { shortVolumeName } from '../../model/storage.ts';
import { age, bytes, some } from '../../output/format.ts';
import type { Row } from '../../output/result.ts';
import { concealEnv } from '../../portainer/docker/containers.ts';
import { isPodman } from '../../portainer/docker/dialect.ts';
import {
  digestsOf,
  imageName,
  isBuiltIn,
  listImages,
  listNetworks,
  listSwarmFiles,
  listVolumes,
  shortId,
  tagsOf,
} from '../../portainer/docker/objects.ts';
import { listServices, nameInStack } from '../../portainer/docker/services.ts';
import { type JudgedService, judgeServices, listNodes, listTasks } from '../../portainer/docker/swarm.ts';
import { describeCandidate } from '../data/backups/choose.ts';
import { listBackups } from '../data/backups/store.ts';
import { describeUses, pathOf, usesOf } from '../swarm/service-files.ts';
import type { Holder } from './usage.ts';
import { describeHolder, readUsage } from './usage.ts';

export interface Entry {
  readonly name: string;
  readonly id: string;
  readonly aliases?: readonly string[];
  /** The Swarm node that holds it, where each node has its own. */
  readonly node?: string;
  /** What uses it, which also keeps it from being removed. */
  readonly users: readonly Holder[];
  readonly row: Row;
  /** Shown besides the row when it is the only one asked for. */
  readonly more?: object;
  readonly raw: object;
}

type Lister = (ctx: Context, environment: Environment) => Promise<Entry[]>;

const MOST_USERS_IN_A_ROW = 4;
const MOST_TASKS_IN_DETAIL = 20;

export const usedBy = (users: readonly Holder[]): string =>
  some(users.map(describeHolder), MOST_USERS_IN_A_ROW) || 'unused';
const byName = (entries: Entry[]): Entry[] => entries.sort((a, b) => a.name.localeCompare(b.name));
const worstFirst = (entries: (Entry & { level: Level })[]): Entry[] =>
  problemsFirst(
    entries,
    ({ level }) => level,
    ({ name }) => name,
  );

export const entryNaming = (noun: string): Naming<Entry> => ({
  noun,
  listTool: noun === 'container' ? 'container_list' : `docker_list with kind "${noun}s"`,
  name: ({ name }) => name,
  id: ({ id }) => id,
  aliases: ({ aliases }) => aliases ?? [],
  label: ({ name, node }) => (node ? `${name} (node ${node})` : name),
});

const images: Lister = async (ctx, environment) => {
  const [all, usage] = await Promise.all([listImages(ctx, environment), readUsage(ctx, environment)]);
  return all
    .sort((a, b) => b.Size - a.Size)
    .map((image) => {
      const [name, users, node, tags] = [imageName(image), usage.ofImage(image), nodeOf(image), tagsOf(image)];
      return {
        name,
        id: image.Id.replace(/^sha256:/, ''),
        aliases: [
          ...tags,
          ...digestsOf(image),
          ...tags.map((tag) => tag.replace(/:latest$/, '')),
          image.Id,
          shortImage(image.Id),
        ],
        node,
        users,
        row: {
          name,
          id: shortId(image.Id),
          size: bytes(image.Size),
          age: age(image.Created),
          used_by: usedBy(users),
          other_tags: tags.slice(1),
          node,
        },
        more: { digests: digestsOf(image) },
        raw: image,
      };
    });
};

const volumes: Lister = async (ctx, environment) => {
  const [all, usage] = await Promise.all([listVolumes(ctx, environment), readUsage(ctx, environment)]);
  const entries = all.map((volume): Entry => {
    const { Name: name, Driver, Labels, Options } = volume;
    const [users, node] = [usage.ofVolume(volume), nodeOf(volume)];
    const row = {
      name,
      used_by: usedBy(users),
      stack: stackOf(Labels),
      driver: Driver,
      age: age(volume.CreatedAt),
      node,
    };
    return {
      name,
      id: name,
      node,
      users,
      row,
      more: { mountpoint: volume.Mountpoint, options: Options, labels: Labels },
      raw: volume,
    };
  });
  return byName(entries);
};

const OCCASIONS = { request: 'on request', update: 'before an update', restore: 'before a restore' } as const;

const backups: Lister = async (ctx, environment) =>
  (await listBackups(ctx, environment)).map((backup): Entry => {
    const { name, subject, createdAt, reason, images: ran, skipped, pieces, isWhole } = backup;
    const row = {
      name,
      of: `${subject.kind} ${shortVolumeName(subject.name)}`,
      age: age(createdAt),
      size: bytes(bytesOf(partsOf(backup))),
      made: OCCASIONS[reason],
      node: pieces.flatMap(({ node }) => node ?? []),
      problem: isWhole ? undefined : "a node's part is missing",
    };
    const more = {
      holds: partsOf(backup).map(describeCandidate),
      skipped,
      images: Object.entries(ran).map(([service, { reference }]) => `${service}=${reference}`),
    };
    return { name, id: name, users: [], row, more, raw: backup };
  });

const networks: Lister = async (ctx, environment) => {
  const [all, usage] = await Promise.all([listNetworks(ctx, environment), readUsage(ctx, environment)]);
  const entries = all.map((network): Entry => {
    const { Name: name, Id: id, Driver, IPAM, Labels, Options } = network;
    const [users, node] = [
      [...usage.ofNetwork(network), ...(isBuiltIn(network) ? [{ kind: 'other', name: 'Docker itself' } as const] : [])],
      nodeOf(network),
    ];
    const subnet = (IPAM?.Config ?? []).flatMap(({ Subnet }) => Subnet ?? []);
    const row = {
      name,
      driver: Driver,
      subnet,
      internal: network.Internal || undefined,
      used_by: usedBy(users),
      stack: stackOf(Labels),
      node,
    };
    return {
      name,
      id,
      node,
      users,
      row,
      more: { scope: network.Scope, options: Options, labels: Labels },
      raw: network,
    };
  });
  return byName(entries);
};

const files =
  (kind: 'secret' | 'config'): Lister =>
  async (ctx, environment) => {
    const [all, usage] = await Promise.all([listSwarmFiles(ctx, environment, kind), readUsage(ctx, environment)]);
    const unseen: Holder[] =
      all.length > 0 && (await isPodman(ctx, environment))
        ? [{ kind: 'unknown', name: 'containers, which Podman does not tell' }]
        : [];
    const mounts = groupBy(
      usage.services.flatMap(({ Spec }) =>
        usesOf(Spec.TaskTemplate.ContainerSpec, kind).flatMap(({ id, File }) =>
          File ? { id, at: `${Spec.Name}:${pathOf(kind, File.Name)}` } : [],
        ),
      ),
      ({ id }) => id,
    );
    const entries = all.map((file): Entry => {
      const { Name: name, Labels } = file.Spec;
      const users = [...usage.ofFile(kind, file), ...unseen];
      const row = { name, used_by: usedBy(users), stack: stackOf(Labels), age: age(file.CreatedAt) };
      const more = { mounted_at: mounts.get(file.ID)?.map(({ at }) => at), labels: Labels };
      return { name, id: file.ID, users, row, more, raw: file };
    });
    return byName(entries);
  };

async function nodeNames(ctx: Context, environment: Environment): Promise<Map<string | undefined, string>> {
  return new Map((await listNodes(ctx, environment)).map((node) => [node.ID, nodeName(node)]));
}

function taskRow(
  task: Task,
  service: Service | undefined,
  nodes: ReadonlyMap<string | undefined, string>,
): Row & { name: string } {
  return {
    name: `${service?.Spec.Name ?? task.ServiceID}.${task.Slot || (nodes.get(task.NodeID) ?? task.NodeID)}`,
    state: task.Status.State,
    wanted: task.DesiredState,
    since: age(task.Status.Timestamp),
    node: nodes.get(task.NodeID),
    image: shortImage(task.Spec.ContainerSpec?.Image ?? ''),
    reason: task.Status.Err,
  };
}

function serviceRow({ service, verdict }: JudgedService): Row {
  return {
    name: service.Spec.Name,
    state: verdict.state,
    running: verdict.running,
    wanted: verdict.wanted,
    mode: serviceMode(service),
    image: shortImage(service.Spec.TaskTemplate.ContainerSpec?.Image ?? ''),
    ports: servicePorts(service).map(portText),
    stack: stackOf(service.Spec.Labels),
    reason: verdict.reason,
  };
}

const services: Lister = async (ctx, environment) => {
  const [all, nodes] = await Promise.all([judgeServices(ctx, environment), nodeNames(ctx, environment)]);
  const entries = all.map((judged) => {
    const { service, tasks, verdict } = judged;
    const { Name: name, Labels, TaskTemplate } = service.Spec;
    const { ContainerSpec: spec, Placement } = TaskTemplate;
    if (verdict.reason) concealEnv(ctx, name, spec);
    const more = {
      constraints: Placement?.Constraints,
      mounts: spec?.Mounts?.map(({ Type, Source, Target }) => `${Source ?? Type}:${Target}`),
      secret_files: describeUses(spec, 'secret'),
      config_files: describeUses(spec, 'config'),
      env: spec?.Env,
      tasks: tasks
        .toSorted(newestFirst)
        .slice(0, MOST_TASKS_IN_DETAIL)
        .map((task) => taskRow(task, service, nodes)),
    };
    const users: Holder[] = stackOf(Labels) ? [{ kind: 'stack', name: stackOf(Labels) }] : [];
    return {
      name,
      id: service.ID,
      aliases: [nameInStack(service)],
      users,
      level: verdict.level,
      row: serviceRow(judged),
      more,
      raw: service,
    };
  });
  return worstFirst(entries);
};

const tasks: Lister = async (ctx, environment) => {
  const [all, owners, nodes] = await Promise.all([
    listTasks(ctx, environment),
    listServices(ctx, environment),
    nodeNames(ctx, environment),
  ]);
  const byId = new Map(owners.map((service) => [service.ID, service]));
  const entries = all.sort(newestFirst).map((task) => {
    const row = taskRow(task, byId.get(task.ServiceID), nodes);
    if (task.Status.Err) concealEnv(ctx, row.name, task.Spec.ContainerSpec);
    return { name: row.name, id: task.ID, users: [], level: taskVerdict(task).level, row, raw: task };
  });
  return worstFirst(entries);
};

const nodes: Lister = async (ctx, environment) => {
  const [all, placed, owners] = await Promise.all([
    listNodes(ctx, environment),
    listTasks(ctx, environment),
    listServices(ctx, environment),
  ]);
  const running = groupBy(placed.filter(isRunning), ({ NodeID }) => NodeID);
  const holders = new Map(owners.map(({ ID, Spec }): [string, Holder] => [ID, { kind: 'service', name: Spec.Name }]));
  const entries = all.map((node) => {
    const { Spec, Description, Status, ManagerStatus } = node;
    const own = running.get(node.ID) ?? [];
    const users = [...new Set(own.flatMap(({ ServiceID }) => holders.get(ServiceID) ?? []))];
    const { level, state } = nodeVerdict(node);
    const row = {
      name: nodeName(node),
      state,
      availability: Spec.Availability,
      role: ManagerStatus?.Leader ? 'leader' : Spec.Role,
      tasks: own.length,
      address: Status.Addr,
      engine: Description?.Engine?.EngineVersion,
      cpus: (Description?.Resources?.NanoCPUs ?? 0) / 1e9,
      memory: bytes(Description?.Resources?.MemoryBytes ?? 0),
      labels: Object.entries(Spec.Labels ?? {}).map((pair) => pair.join('=')),
      used_by: usedBy(users),
      reason: Status.Message,
    };
    return { name: row.name, id: node.ID, users, level, row, raw: node };
  });
  return worstFirst(entries);
};

export const LISTERS = {
  images,
  volumes,
  backups,
  networks,
  services,
  tasks,
  nodes,
  secrets: files('secret'),
  configs: files('config'),
};
