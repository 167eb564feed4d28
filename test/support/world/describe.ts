// A view of a state in which two runs with the same outcome are deep-equal: names for ids, and no counters or times.
// Histories are left out: old revisions, ended tasks, a service's previous spec, and the commands that were run.
import { parse } from 'yaml';
import { buildOf, findContainer, networkOwnerId } from './containers.ts';
import { isReady, REVISION } from './controllers.ts';
import { copy, idOf, isMap, mapValues, sent, without } from './core.ts';
import { membersOf } from './edge.ts';
import { gitConfig } from './git.ts';
import { isRevision, releasesIn } from './helm.ts';
import { ownedBy } from './objects.ts';
import { controlOf, stackResource, volumeResource } from './owners.ts';
import { finishDeploys } from './stacks.ts';
import { tasksOf } from './swarm.ts';
import { filesAt, isAnonymous, usersOfVolume } from './volumes.ts';

const GENERATED = [
  [/(?<!sha256:)\b[\da-f]{64}\b|\b[\da-f]{25}\b|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, '<id>'],
  [/\d{4}-\d\d-\d\dT[\d:.]+Z/g, '<time>'],
  [/-\d{8}-\d{6}-[\da-f]{4}\b/g, '-<moment>'],

  [/(-new|-old|^unnamed)[-_][\da-z]{6,9}$/, '$1-<id>'],
];
const scrub = (text) => GENERATED.reduce((rest, [pattern, mark]) => rest.replace(pattern, mark), text);

/** Sorts keys, and drops what is empty, since absent, null and empty mean the same to these servers. */
function tidy(value) {
  if (typeof value === 'string') return scrub(value);
  if (Array.isArray(value)) return value.map(tidy);
  if (!isMap(value)) return value;
  const isEmpty = (each) => each == null || (typeof each === 'object' && Object.keys(each).length === 0);
  const entries = Object.keys(value)
    .sort()
    .map((key) => [scrub(key), tidy(value[key])]);
  return Object.fromEntries(entries.filter(([, each]) => !isEmpty(each)));
}

const inOrder = (items) => items.toSorted((a, b) => (JSON.stringify(a) < JSON.stringify(b) ? -1 : 1));

/** The items by name, from `[name, view]` pairs. A duplicate is "name (2)". */
function named(items, describe) {
  const views = {};
  for (const [name, view] of inOrder(items.map((item) => tidy(describe(item))))) {
    let key = name;
    for (let count = 2; key in views; count++) key = `${name} (${count})`;
    views[key] = view;
  }
  return views;
}

const nameIn = (list, id) => {
  const found = list.find((each) => String(idOf(each)) === String(id));
  return found
    ? (found.Name ?? found.Username ?? found.name ?? found.Spec?.Name ?? found.Description.Hostname)
    : '<deleted>';
};
const namesIn = (list, ids) => (ids ?? []).map((id) => nameIn(list, id)).sort();

const people = (state, users, teams) => ({ users: namesIn(state.users, users), teams: namesIn(state.teams, teams) });
const access = (state, { UserAccessPolicies, TeamAccessPolicies }) =>
  people(state, Object.keys(UserAccessPolicies ?? {}), Object.keys(TeamAccessPolicies ?? {}));

function owners(state, kind, id) {
  const control = controlOf(state, kind, id);
  if (!control) return undefined;
  const [users, teams] = [
    control.UserAccesses.map(({ UserId }) => UserId),
    control.TeamAccesses.map(({ TeamId }) => TeamId),
  ];
  return { ...people(state, users, teams), public: control.Public };
}

/** A stack's folder is named after its id. */
const folderName = (state, path) =>
  path.replace(/^\/data\/compose\/(\d+)/, (_, id) => `<folder of ${nameIn(state.stacks, id)}>`);

function networkOf(host, container) {
  const [ownerId, { Networks }] = [networkOwnerId(container), container.NetworkSettings];
  if (!ownerId)
    return Object.entries(Networks)
      .map(([name, each]) => [name, each.IPAMConfig?.IPv4Address ?? []].flat().join('='))
      .sort();
  const owner = findContainer(host, ownerId);
  const isCutOff = container.State.Running && !(owner?.State.Running && owner.State.StartedAt === container.joinedRun);
  return [`container:${owner?.Name.slice(1) ?? '<deleted>'}${isCutOff ? ' (cut off)' : ''}`];
}

function describeContainer(state, host, container) {
  const { Id, Name, State, Config, HostConfig, Mounts } = container;
  const mount = (each) => ({
    source:
      each.Type !== 'volume'
        ? folderName(state, each.Source ?? each.Type)
        : isAnonymous(each.Name)
          ? '<anonymous>'
          : each.Name,
    readOnly: each.RW ? undefined : true,
    files: filesAt(host, each),
  });
  const view = {
    ...{
      state: State.Status,
      image: Config.Image,
      build: buildOf(host, container),
      env: Config.Env.toSorted(),
      command: Config.Cmd,
    },
    labels: without(Config.Labels, 'com.docker.compose.config-hash', 'com.docker.compose.image'),
    settings: without(HostConfig, 'Binds', 'Mounts', 'NetworkMode'),
    networks: networkOf(host, container),
    mounts: Object.fromEntries(Mounts.map((each) => [each.Destination, mount(each)])),
    owners: owners(state, 'container', Id),
  };
  return [Name.slice(1).replace(/\.[\da-f]{25}$/, ''), view];
}

function describeService(state, host, service) {
  const { Name, Labels, TaskTemplate, Mode, ...rest } = service.Spec;
  const { ContainerSpec, Networks, Placement } = TaskTemplate;
  const running = tasksOf(host, service).filter(({ Status }) => Status.State === 'running');
  const webhook = state.webhooks.find(({ ResourceId }) => ResourceId === service.ID);
  const view = {
    ...{ image: ContainerSpec.Image, env: ContainerSpec.Env?.toSorted(), labels: Labels },
    replicas: Mode?.Global ? 'global' : (Mode?.Replicated?.Replicas ?? 1),
    settings: { ...rest, ...without(ContainerSpec, 'Image', 'Env'), Placement },
    networks: namesIn(
      host.networks,
      Networks?.map(({ Target }) => Target),
    ),
    running: running
      .map(({ NodeID, Spec }) => `${Spec.ContainerSpec.Image.split('@')[0]} on ${nameIn(host.swarm.nodes, NodeID)}`)
      .sort(),
    isPaused: service.UpdateStatus?.State.endsWith('paused') || undefined,
    webhook: webhook && { registry: webhook.RegistryId ? nameIn(state.registries, webhook.RegistryId) : 'none' },
    owners: owners(state, 'service', service.ID),
  };
  return [Name, view];
}

function describeHost(state, host) {
  const { services = [], nodes = [], secrets = [], configs = [] } = host.swarm ?? {};
  const file =
    (kind) =>
    ({ ID, Spec }) => [Spec.Name, { ...Spec, owners: owners(state, kind, ID) }];
  const anonymous = host.volumes.filter(({ Name }) => isAnonymous(Name));
  return {
    containers: named(host.containers, (each) => describeContainer(state, host, each)),
    images: Object.fromEntries(inOrder(host.images.map(({ build, RepoTags }) => [build, RepoTags.toSorted()]))),
    volumes: named(
      host.volumes.filter((each) => !anonymous.includes(each)),
      (each) => [
        each.Name,
        {
          ...without(each, 'Name', 'CreatedAt'),
          files: without(each.files, 'checks'),
          owners: owners(state, 'volume', volumeResource(host, each.Name)),
        },
      ],
    ),
    /** The files of each anonymous volume that no container mounts. */
    looseVolumes: inOrder(
      anonymous.filter((each) => usersOfVolume(host, each).length === 0).map(({ files }) => tidy(files)),
    ),
    folders: named(Object.entries(host.folders), ([path, files]) => [folderName(state, path), files]),
    networks: named(host.networks, ({ Id, Name, ...rest }) => [
      Name,
      { ...rest, owners: owners(state, 'network', Id) },
    ]),
    buildCache: host.buildCache,
    services: named(services, (each) => describeService(state, host, each)),
    nodes: named(nodes, ({ Description, Spec }) => [Description.Hostname, Spec]),
    secrets: named(secrets, file('secret')),
    configs: named(configs, file('config')),
    edgeJobs: named(Object.entries(host.edge?.jobs ?? {}), ([id, job]) => [nameIn(state.edgeJobs, id), job]),
  };
}

const STACK_ID = 'io.portainer.kubernetes.application.stackid';

function describeObject(state, object) {
  const { kind, metadata, data, ...rest } = without(object, 'apiVersion', 'status');
  const { name, namespace, labels = {}, annotations } = metadata;
  const pods = ownedBy(state, object).flatMap((set) => ownedBy(state, set));
  const grants = name === 'portainer-config' && data?.NamespaceAccessPolicies;
  const view = {
    ...{ kind, ...rest, annotations: without(annotations, REVISION) },
    labels: { ...labels, [STACK_ID]: labels[STACK_ID] && nameIn(state.stacks, labels[STACK_ID]) },
    data: grants ? mapValues(JSON.parse(grants), (each) => access(state, each)) : data,
    pods: pods
      .map(
        (pod) =>
          `${pod.spec.containers.map(({ image }) => image)} on ${pod.spec.nodeName}${isReady(pod) ? '' : ' (not ready)'}`,
      )
      .sort(),
  };
  return [[kind, namespace ?? [], name].flat().join('/'), view];
}

const gitOf = (state, git) =>
  git && { ...gitConfig(state, git, true), source: git.sourceId && nameIn(state.sources, git.sourceId) };

const describeStack = (state, stack) => [
  stack.Name,
  {
    type: ['', 'swarm', 'compose', 'kubernetes'][stack.Type],
    status: ['', 'active', 'stopped', 'deploying', 'failed'][stack.Status],
    environment: nameIn(state.environments, stack.EndpointId),
    namespace: stack.Namespace || undefined,
    file: stack.files[stack.EntryPoint],
    variables: named(stack.Env, ({ name, value }) => [name, value]),
    prune: stack.Option?.Prune ?? false,
    autoUpdate: mapValues(stack.AutoUpdate, (value) => value || undefined),
    git: gitOf(state, stack.git),
    owners: owners(state, 'stack', stackResource(stack)),
  },
];

function describeAdministration(state) {
  const place = (each) => ({ tags: namesIn(state.tags, each.TagIds), access: access(state, each) });
  const teamsOf = ({ Id }) =>
    state.memberships
      .filter(({ UserID }) => UserID === Id)
      .map(({ TeamID, Role }) => `${nameIn(state.teams, TeamID)}${Role === 1 ? ' (leader)' : ''}`);
  const keysOf = ({ Id }) => state.apiKeys.filter(({ userId }) => userId === Id).map(({ description }) => description);
  const grants = ([id, each]) => [
    nameIn(state.environments, id),
    { ...access(state, each), namespaces: each.Namespaces?.toSorted() },
  ];
  const services = Object.values(state.hosts).flatMap(({ swarm }) => swarm?.services ?? []);
  return {
    environments: named(state.environments, (each) => [
      each.Name,
      {
        ...sent(each, 'Type', 'URL', 'PublicURL', 'ContainerEngine'),
        group: nameIn(state.groups, each.GroupId),
        ...place(each),
      },
    ]),
    groups: named(state.groups, (each) => [each.Name, { description: each.Description, ...place(each) }]),
    tags: state.tags.map(({ Name }) => Name).sort(),
    users: named(state.users, (each) => [
      each.Username,
      { ...sent(each, 'Role', 'Password'), teams: teamsOf(each).sort(), keys: keysOf(each).sort() },
    ]),
    teams: state.teams.map(({ Name }) => Name).sort(),
    registries: named(state.registries, (each) => [
      each.Name,
      { ...without(each, 'Id', 'RegistryAccesses'), access: named(Object.entries(each.RegistryAccesses), grants) },
    ]),
    webhooks: namesIn(
      services,
      state.webhooks.map(({ ResourceId }) => ResourceId),
    ),
    templates: named(state.templates, ({ Id, git, ...rest }) => [
      rest.Title,
      { ...rest, git: gitOf(state, git), owners: owners(state, 'template', Id) },
    ]),
    sources: named(state.sources, (each) => [
      each.name,
      { ...without(each, 'id'), access: { ...each.access, ...people(state, each.access.users, each.access.teams) } },
    ]),
    helmRepositories: state.helmRepositories.map(({ URL }) => URL).sort(),
    settings: tidy({ ...state.settings, ssl: state.ssl }),
  };
}

function describeEdge(state) {
  const groups = ({ EdgeGroups }) => namesIn(state.edgeGroups, EdgeGroups);
  return {
    edgeGroups: named(state.edgeGroups, (each) => [
      each.Name,
      {
        ...sent(each, 'Dynamic', 'PartialMatch'),
        tags: namesIn(state.tags, each.TagIds),
        devices: namesIn(state.environments, membersOf(state, each)),
      },
    ]),
    edgeStacks: named(state.edgeStacks, (each) => [
      each.Name,
      { ...sent(each, 'file', 'DeploymentType', 'UseManifestNamespaces'), groups: groups(each) },
    ]),
    edgeJobs: named(state.edgeJobs, (each) => [
      each.Name,
      {
        ...sent(each, 'script', 'CronExpression', 'Recurring'),
        groups: groups(each),
        devices: namesIn(state.environments, Object.keys(each.Endpoints)),
      },
    ]),
  };
}

/** A deploy in the background counts as over, since the real one would end unasked. `given` is not changed. */
export function describeState(given) {
  const state = copy(given);
  finishDeploys(state);
  const objects = state.cluster.filter((each) => !each.metadata.ownerReferences && !isRevision(each));
  return {
    hosts: mapValues(state.hosts, (host) => describeHost(state, host)),
    stacks: named(state.stacks, (each) => describeStack(state, each)),
    objects: named(objects, (each) => describeObject(state, each)),
    releases: named(releasesIn(state), ({ name, namespace, info, chart, chartReference, values }) => [
      `${namespace}/${name}`,
      {
        status: info.status,
        chart: chart.metadata,
        repository: chartReference.repoURL,
        values: parse(values.userSuppliedValues),
      },
    ]),
    ...describeAdministration(state),
    ...describeEdge(state),
    isDeadlocked: state.isDeadlocked,
  };
}
