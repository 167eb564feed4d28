// How the containers of one host relate: which needs which, and which has taken another's place.
import { groupBy } from '../../base/collections.ts';
import { LEVELS } from '../verdict.ts';
import { hostsIn, worthKeeping } from './causes.ts';
import type { ContainerFacts, DockerHost } from './docker-facts.ts';
import { type Peer, remembered } from './finding.ts';

const DEPENDS_ON = 'com.docker.compose.depends_on';
const ONE_OFF = 'com.docker.compose.oneoff';
const REPLICA_NUMBER = 'com.docker.compose.container-number';

export const isOneOff = ({ summary }: ContainerFacts): boolean => summary.Labels?.[ONE_OFF] === 'True';
const hasFinished = ({ verdict }: ContainerFacts): boolean => verdict.state === 'exited' && verdict.exitCode === 0;
const networksOf = ({ summary }: ContainerFacts): string[] => Object.keys(summary.NetworkSettings?.Networks ?? {});

/** Compose's depends_on, as [service, condition]. */
const dependenciesOf = ({ summary }: ContainerFacts): string[][] =>
  summary.Labels?.[DEPENDS_ON]?.split(',').map((entry) => entry.split(':')) ?? [];

/** The services that only have to finish before this container starts. */
export const awaitedJobs = (container: ContainerFacts): string[] =>
  dependenciesOf(container).flatMap(([service = '', condition]) =>
    condition === 'service_completed_successfully' ? service : [],
  );

/** The place that a container fills. Updaters and people keep the one before as "app-old" or "1a2b3c4d5e6f_app". */
function placeOf(container: ContainerFacts): string {
  const { subject, summary } = container;
  if (!subject.service) return subject.name.replace(/^[\da-f]{12}_|[-_.](old|bak|previous)([-_]\w+)?$/, '');
  return `${subject.stack}/${subject.service}/${isOneOff(container) ? 'run' : summary.Labels?.[REPLICA_NUMBER]}`;
}

const wellByPlace = remembered(({ containers }: DockerHost) =>
  groupBy(
    containers.filter((each) => each.verdict.level === 'ok' || hasFinished(each)),
    placeOf,
  ),
);

/** Whether a container that failed has a newer one in its place, running well or finished. */
export function isReplaced(container: ContainerFacts, host: DockerHost): boolean {
  const { State, Created } = container.summary;
  const rivals = State === 'running' || State === 'restarting' ? [] : wellByPlace(host).get(placeOf(container));
  return rivals?.some(({ summary }) => summary.Created >= Created) ?? false;
}

const unitOf = (container: ContainerFacts): string =>
  container.subject.service ? `${container.subject.stack}/${container.subject.service}` : placeOf(container);

/** The host's containers as others see them: replicas count as one, which is as well as the best of them. */
const unitsOf = remembered(({ containers }: DockerHost) =>
  Array.from(
    groupBy(
      containers.filter((each) => !isOneOff(each)),
      unitOf,
    ),
    ([unit, replicas]) => {
      const best = replicas.reduce((a, b) =>
        LEVELS.indexOf(b.verdict.level) > LEVELS.indexOf(a.verdict.level) ? b : a,
      );
      const { subject, verdict } = best;
      const peer = {
        subject,
        hosts: [subject.name, subject.service ?? []].flat(),
        level: verdict.level,
        state: containerState(best),
        isNeeded: false,
      };
      return { unit, best, peer, networks: networksOf(best) };
    },
  ),
);

/** What a container needs, and whatever else is down within its reach. */
export function peersOf(container: ContainerFacts, host: DockerHost): Peer[] {
  const { subject, summary, variables } = container;
  const own = unitOf(container);
  const shared = networksOf(container).filter((name) => !['bridge', 'host', 'none'].includes(name));
  const carrier = /^container:(.+)/.exec(summary.HostConfig?.NetworkMode ?? '')?.[1];
  const declared = dependenciesOf(container).map(([service]) => service);
  const addressed = hostsIn(variables);
  const peers = unitsOf(host).flatMap(({ unit, best, peer, networks }): Peer | [] => {
    const { name, stack, service = name } = peer.subject;
    const isDeclared = stack === subject.stack && declared.includes(service);
    if (isDeclared && hasFinished(best) && awaitedJobs(container).includes(service)) return [];
    if (isDeclared || carrier === best.summary.Id || carrier === name) return { ...peer, isNeeded: true };
    const isNear =
      (stack !== undefined && stack === subject.stack) || networks.some((network) => shared.includes(network));
    if (unit === own || !isNear) return [];
    return peer.hosts.some((each) => addressed.has(each)) ? { ...peer, isNeeded: true } : peer;
  });
  return worthKeeping(peers);
}

/** "healthy", "running", "out of memory", "exited (1)". */
export function containerState({ verdict }: Pick<ContainerFacts, 'verdict'>): string {
  if (verdict.state === 'exited') return `exited (${verdict.exitCode})`;
  return (verdict.state === 'running' && verdict.health) || verdict.state.replaceAll('_', ' ');
}
