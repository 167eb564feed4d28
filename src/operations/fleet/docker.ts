// Reads what runs on a Docker or Swarm environment.

import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { ContainerFacts, Inspected } from '../../health/checks/docker-facts.ts';
import { containerState } from '../../health/checks/docker-peers.ts';
import { sitesOf } from '../../health/checks/routes.ts';
import { type ServiceFacts, serviceState } from '../../health/checks/swarm.ts';
import { containerVerdict, needsInspection, summaryVerdict } from '../../health/container.ts';
import type { Container } from '../../model/docker.ts';
import { SWARM_SERVICE, serviceOf, stackOf } from '../../model/docker-labels.ts';
import type { PublishedPort } from '../../model/ports.ts';
import { boundPorts, portText, publishedPorts, servicePorts } from '../../model/ports.ts';
import { containerName, hasLostNetwork, inspectContainer, listContainers } from '../../portainer/docker/containers.ts';
import { nameInStack } from '../../portainer/docker/services.ts';
import { type JudgedService, judgeServices } from '../../portainer/docker/swarm.ts';
import { orMissing } from '../../portainer/failure.ts';
import { splitEnv } from '../../secrets/env.ts';
import type { SnapshotContainer } from './snapshot.ts';
import type { Visit } from './sweep.ts';
import type { OpenPort, Thing } from './thing.ts';

export interface Engine {
  /** Without those of Swarm tasks, which their services stand for. */
  readonly containers: readonly ContainerFacts[];
  readonly taskContainers: readonly ContainerFacts[];
  /** Undefined where they could not be read. */
  readonly services?: readonly ServiceFacts[];
}

export interface Inspection {
  /** Picks, among all that are listed, the containers that need more than the list tells: each costs a request. */
  choose(listed: readonly ContainerFacts[]): (container: ContainerFacts) => boolean;
  readonly keepsWhole?: boolean;
  /** The containers of Swarm tasks may be picked too. */
  readonly takesTasks?: boolean;
}

export async function readEngine(visit: Visit, { choose, keepsWhole, takesTasks }: Inspection): Promise<Engine> {
  const { ctx, environment } = visit;
  const inspect = async (facts: ContainerFacts): Promise<ContainerFacts> => {
    const read = orMissing(inspectContainer(ctx, environment, facts.summary));
    const whole = await visit.optional('some container details', read);
    return { whole: keepsWhole ? whole : undefined, ...containerFacts(facts.summary, whole) };
  };
  const readContainers = async (): Promise<ContainerFacts[]> => {
    const limit = pLimit(REQUESTS_AT_ONCE);
    const summaries = await listContainers(ctx, environment);
    const all = summaries.map((summary) => containerFacts(summary));
    const isWorthInspecting = choose(all);
    const isWanted = (each: ContainerFacts): boolean =>
      isTask(each) && !takesTasks ? each.verdict.exitCode === KILLED : isWorthInspecting(each);
    return Promise.all(
      all.map(async (listed) => {
        const facts = isWanted(listed) ? await limit(inspect, listed) : listed;
        return (await hasLostNetwork(ctx, environment, listed.summary, summaries))
          ? { ...facts, hasLostNetwork: true }
          : facts;
      }),
    );
  };
  const [all, judged] = await Promise.all([
    readContainers(),
    visit.optional('Swarm services', judgeServices(ctx, environment)),
  ]);
  const services = judged?.map(serviceFacts);
  const taskContainers = all.filter(isTask);
  if (services?.length !== 0) return { containers: all.filter((each) => !isTask(each)), taskContainers, services };
  // A Swarm worker shows no services. Its running tasks are then all there is; those that ended have moved on.
  return { containers: all.filter(standsAlone), taskContainers, services };
}

export function engineOfSnapshot(containers: readonly SnapshotContainer[]): Engine {
  return { containers: containers.map((each) => containerFacts(each)).filter(standsAlone), taskContainers: [] };
}

const KILLED = 137;
const isTask = ({ summary }: ContainerFacts): boolean => summary.Labels?.[SWARM_SERVICE] !== undefined;
const standsAlone = (container: ContainerFacts): boolean => !isTask(container) || container.summary.State === 'running';

/** Whether the list leaves open if, or why, a container is unwell. */
export const isInDoubt = ({ summary, verdict }: ContainerFacts): boolean =>
  verdict.level === 'fault' || needsInspection(summary);

function containerFacts(summary: SnapshotContainer, inspected?: Container): ContainerFacts {
  return {
    subject: {
      kind: 'container',
      name: containerName(summary),
      stack: stackOf(summary.Labels),
      service: serviceOf(summary.Labels),
      aliases: [summary.Id, summary.Id.slice(0, 12), ...sitesOf(summary.Labels)],
    },
    summary,
    inspected: inspected && essentials(inspected),
    verdict: inspected ? containerVerdict(inspected) : summaryVerdict(summary),
    variables: (inspected?.Config.Env ?? summary.Env ?? []).map(splitEnv),
  };
}

function essentials({ State, RestartCount, Config, HostConfig }: Container): Inspected {
  const { Memory, RestartPolicy, PortBindings } = HostConfig;
  return {
    State,
    RestartCount,
    Config: { Image: Config.Image, ExposedPorts: Config.ExposedPorts },
    HostConfig: { Memory, RestartPolicy, PortBindings },
  };
}

function serviceFacts(judged: JudgedService): ServiceFacts {
  const { Spec } = judged.service;
  const taskNames = judged.tasks.map(({ ID, Slot, NodeID }) => `${Spec.Name}.${Slot ?? NodeID}.${ID}`);
  return {
    ...judged,
    subject: {
      kind: 'service',
      name: Spec.Name,
      stack: stackOf(Spec.Labels),
      service: nameInStack(judged.service),
      aliases: [...taskNames, ...sitesOf(Spec.Labels)],
    },
    variables: (Spec.TaskTemplate.ContainerSpec?.Env ?? []).map(splitEnv),
  };
}

export function engineThings({ containers, services = [] }: Engine): Thing[] {
  return [...containers.map(containerThing), ...services.map(serviceThing)];
}

export function containerThing(container: ContainerFacts): Thing {
  const { subject, summary, inspected, variables } = container;
  // The list gives no ports for a stopped container, and only an id for an image whose tag has moved on.
  const ports =
    inspected && summary.State !== 'running' ? boundPorts(inspected.HostConfig.PortBindings) : publishedPorts(summary);
  return {
    subject,
    state: containerState(container),
    images: [inspected?.Config.Image ?? summary.Image],
    ports: [...ports.map(openPort), ...(isOnHostNetwork(summary) ? declaredPorts(container) : [])],
    labels: summary.Labels,
    volumes: summary.Mounts?.flatMap(({ Name, Source }) => Name ?? Source ?? []),
    variables,
  };
}

export const isOnHostNetwork = ({ HostConfig }: ContainerFacts['summary']): boolean =>
  HostConfig?.NetworkMode === 'host';

/** On the host's network nothing is published: what its image or settings declare is what it most likely takes. */
function declaredPorts({ summary, inspected }: ContainerFacts): OpenPort[] {
  const declared = [
    ...Object.keys({ ...inspected?.Config.ExposedPorts, ...inspected?.HostConfig.PortBindings }),
    ...(summary.Ports ?? []).map(({ PrivatePort, Type }) => `${PrivatePort}/${Type}`),
  ];
  return [...new Set(declared)].map((each) => {
    const [port, protocol = 'tcp'] = each.split('/');
    return { port: Number(port), protocol, text: `${each.replace('/tcp', '')} on the host's network` };
  });
}

function serviceThing(facts: ServiceFacts): Thing {
  const { subject, service, tasks, variables } = facts;
  const spec = service.Spec.TaskTemplate.ContainerSpec;
  const running = tasks.filter(({ Status }) => Status.State === 'running').map(({ Spec }) => Spec.ContainerSpec);

  return {
    subject,
    state: serviceState(facts),
    images: [...new Set([spec, ...running].flatMap((each) => each?.Image ?? []))],
    ports: servicePorts(service).map(openPort),
    labels: { ...spec?.Labels, ...service.Spec.Labels },
    volumes: spec?.Mounts?.flatMap(({ Source }) => Source ?? []),
    variables,
  };
}

// The spread comes last: on Node 20, a field added after one gives each object a hidden class of its own.
const openPort = (published: PublishedPort): OpenPort => ({ text: portText(published), ...published });
