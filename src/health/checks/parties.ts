// Containers and Swarm services in one shape: as what calls others over a network, and is called.
import { posix } from 'node:path';
import { groupBy } from '../../base/collections.ts';
import type { Labels, NetworkAttachment } from '../../model/docker.ts';
import { boundPorts, type PublishedPort, publishedPorts, servicePorts } from '../../model/ports.ts';
import type { ContainerFacts } from './docker-facts.ts';
import { containerState, isOneOff } from './docker-peers.ts';
import type { LogOf, NextCall, Subject } from './finding.ts';
import { type ServiceFacts, serviceState } from './swarm.ts';
import type { Variables } from './variables.ts';

export interface Party {
  readonly subject: Subject;
  readonly state: string;
  readonly isUp: boolean;
  readonly isFaulty: boolean;
  /** Epoch milliseconds. Unknown for a container that was not inspected. */
  readonly startedAt?: number;
  readonly image: string;
  readonly labels: Labels;
  readonly variables: Variables;
  readonly command: readonly string[];
  readonly healthCheck: string;
  /** By network: the names under which others find it there. */
  readonly networks: ReadonlyMap<string, readonly string[]>;
  readonly addresses: readonly string[];
  readonly isOnHost: boolean;
  /** The container whose network it uses. */
  readonly carrier?: Subject;
  /** Names that it resolves by itself, from extra_hosts and links. */
  readonly ownHosts: readonly string[];
  /** Those that its image or its settings declare. It may listen on others. */
  readonly ports: readonly number[];
  readonly published: readonly PublishedPort[];
  /** False where only Docker's list was read. */
  readonly isKnown: boolean;
  /** Files and folders that we do not read, and that may change its settings. */
  readonly configPaths: readonly string[];
  readonly log: LogOf;
}

/** On Docker's default network, containers have no names. */
export const DEFAULT_NETWORK = 'bridge';
const CONFIG_PATH = /^\/etc\/(?!localtime|timezone)|conf|settings|\.(ya?ml|toml|json|ini|env|properties)$|Caddyfile/i;

const isConfigPath = (path: string): boolean => CONFIG_PATH.test(path);
export const hasConfigFiles = ({ configPaths }: Party): boolean => configPaths.length > 0;

const attachmentsOf = ({ summary, whole }: ContainerFacts): [string, NetworkAttachment][] =>
  Object.entries((whole ?? summary).NetworkSettings?.Networks ?? {}).filter(([name]) => !/^(host|none)$/.test(name));

function containerParty(container: ContainerFacts, carrier: ContainerFacts | undefined): Party {
  const { subject, summary, whole, verdict, variables } = container;
  const [attachments, mode] = [
    attachmentsOf(carrier ?? container),
    (carrier ?? container).summary.HostConfig?.NetworkMode,
  ];
  const namesOn = (network: string, { Aliases }: NetworkAttachment): string[] =>
    carrier || network === DEFAULT_NETWORK
      ? []
      : [subject.name, subject.service ?? [], whole?.Config.Hostname ?? [], Aliases ?? []].flat();
  const links = [whole?.HostConfig.Links ?? [], ...attachments.map(([, { Links }]) => Links ?? [])].flat();
  const extraHosts = (carrier ?? container).whole?.HostConfig.ExtraHosts ?? [];
  const exposed = Object.keys(whole?.Config.ExposedPorts ?? {}).map((port) => Number.parseInt(port, 10));
  return {
    subject,
    state: containerState(container),
    isUp: summary.State === 'running' && verdict.state === 'running',
    isFaulty: verdict.level === 'fault',
    startedAt: whole && Date.parse(whole.State.StartedAt),
    image: whole?.Config.Image ?? summary.Image,
    labels: summary.Labels ?? {},
    variables,
    command: [whole?.Config.Entrypoint ?? [], whole?.Config.Cmd ?? summary.Command ?? []].flat(),
    healthCheck: String(whole?.Config.Healthcheck?.Test ?? ''),
    networks: new Map(attachments.map(([name, each]) => [name, namesOn(name, each)])),
    addresses: carrier ? [] : attachments.flatMap(([, { IPAddress }]) => IPAddress || []),
    isOnHost: mode === 'host',
    carrier: carrier?.subject,
    ownHosts: [
      ...links.map((link) => link.replace(/^.*[:/]/, '')),
      ...extraHosts.map((each) => each.replace(/[:=].*/, '')),
    ],
    ports: [...new Set([...exposed, ...(summary.Ports ?? []).map(({ PrivatePort }) => PrivatePort)])],
    published:
      whole && summary.State !== 'running' ? boundPorts(whole.HostConfig.PortBindings) : publishedPorts(summary),
    isKnown: whole !== undefined,
    configPaths: (summary.Mounts ?? []).map(({ Destination }) => Destination).filter(isConfigPath),
    log: { container: { Id: summary.Id, Portainer: { Agent: summary.Portainer?.Agent } } },
  };
}

/** `own` are the containers of its tasks that can be seen: only they tell which ports its image declares. */
function serviceParty(facts: ServiceFacts, own: readonly ContainerFacts[], networkName: (id: string) => string): Party {
  const { subject, service, tasks, verdict, variables } = facts;
  const { ContainerSpec: spec, Networks = service.Spec.Networks } = service.Spec.TaskTemplate;
  const running = tasks.filter(({ Status }) => Status.State === 'running');
  const addresses = [
    ...(service.Endpoint?.VirtualIPs ?? []).flatMap(({ Addr }) => Addr ?? []),
    ...running
      .flatMap(({ NetworksAttachments }) => NetworksAttachments ?? [])
      .flatMap(({ Addresses }) => Addresses ?? []),
  ];
  const networks = new Map(
    (Networks ?? []).map(({ Target, Aliases }) => [
      networkName(Target),
      [subject.name, subject.service ?? [], spec?.Hostname ?? [], Aliases ?? []].flat(),
    ]),
  );
  const exposed = own.flatMap(({ summary }) => summary.Ports ?? []).map(({ PrivatePort }) => PrivatePort);
  return {
    subject,
    state: serviceState(facts),
    isUp: verdict.running > 0 && verdict.state !== 'restarting',
    isFaulty: verdict.level === 'fault',
    startedAt: Math.min(Date.now(), ...running.map(({ Status }) => Date.parse(Status.Timestamp))),
    image: spec?.Image ?? '',
    labels: { ...spec?.Labels, ...service.Spec.Labels },
    variables,
    command: [...(spec?.Command ?? []), ...(spec?.Args ?? [])],
    healthCheck: String(spec?.Healthcheck?.Test ?? ''),
    networks,
    addresses: addresses.map((each) => each.replace(/\/.*/, '')),
    isOnHost: networks.has('host'),
    ownHosts: spec?.Hosts?.flatMap((each) => each.split(/\s+/)) ?? [],
    ports: [...new Set([...exposed, ...servicePorts(service).map(({ target }) => target)])],
    published: servicePorts(service),
    isKnown: own.length > 0,
    configPaths: [
      ...(spec?.Configs ?? []).map(({ File, ConfigName }) => posix.resolve('/', File?.Name ?? ConfigName)),
      ...(spec?.Mounts ?? []).map(({ Target }) => Target).filter(isConfigPath),
    ],
    log: { service },
  };
}

interface Running {
  readonly containers: readonly ContainerFacts[];
  readonly taskContainers: readonly ContainerFacts[];
  readonly services?: readonly ServiceFacts[];
}

export function partiesOf({ containers, taskContainers, services = [] }: Running): Party[] {
  const byName = new Map(containers.flatMap((each) => [each.summary.Id, each.subject.name].map((key) => [key, each])));
  const carrierOf = ({ summary }: ContainerFacts): ContainerFacts | undefined =>
    byName.get(/^container:(.+)/.exec(summary.HostConfig?.NetworkMode ?? '')?.[1] ?? '');
  const tasksOf = groupBy(taskContainers, ({ subject }) => subject.service);
  const networkNames = new Map([
    ...[...containers, ...taskContainers]
      .flatMap(({ summary }) => Object.entries(summary.NetworkSettings?.Networks ?? {}))
      .map(([name, { NetworkID }]) => [NetworkID, name] as const),
    ...services
      .flatMap(({ tasks }) => tasks.flatMap(({ NetworksAttachments }) => NetworksAttachments ?? []))
      .map(({ Network }) => [Network.ID, Network.Spec.Name] as const),
  ]);
  return [
    ...containers.flatMap((each) => (isOneOff(each) ? [] : containerParty(each, carrierOf(each)))),
    ...services.map((each) =>
      serviceParty(each, tasksOf.get(each.subject.name) ?? [], (id) => networkNames.get(id) ?? id),
    ),
  ];
}

/** Replicas have the same one. */
export const unitOf = ({ subject }: Party): string =>
  subject.stack && subject.service ? `${subject.stack}/${subject.service}` : subject.name;

export const sharedNetworks = (a: Party, b: Party): string[] =>
  [...a.networks.keys()].filter((name) => b.networks.has(name));

export function settingsCall({ subject }: Party): NextCall {
  if (subject.stack) return ['stack_inspect', { stack: subject.stack }];
  return subject.kind === 'service'
    ? ['docker_list', { kind: 'services', name: subject.name }]
    : ['container_inspect', { container: subject.name }];
}

export const startCall = ({ subject, isFaulty }: Party): NextCall =>
  isFaulty || subject.kind === 'service'
    ? ['diagnose', { name: subject.name }]
    : ['container_control', { container: [subject.name], action: 'start' }];
