// How the containers of one host relate: which needs which, and which has taken another's place.
import { groupBy } from '../../json.ts';
import { LEVELS } from '../verdict.ts';
import { hostsIn, isDown } from './causes.ts';
import type { ContainerFacts, DockerHost } from './docker.ts';
import type { Peer } from './finding.ts';

const DEPENDS_ON = 'com.docker.compose.depends_on';
const ONE_OFF = 'com.docker.compose.oneoff';
const REPLICA_NUMBER = 'com.docker.compose.container-number';

const isOneOff = ({ summary }: ContainerFacts): boolean => summary.Labels?.[ONE_OFF] === 'True';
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
  if (!subject.service) return subject.name.replace(/^[\da-f]{12}_|[-_.](old|bak|backup|previous)([-_]\w+)?$/, '');
  return `${subject.stack}/${subject.service}/${isOneOff(container) ? 'run' : summary.Labels?.[REPLICA_NUMBER]}`;
}

/** Whether a container that failed has a newer one in its place, running well or finished. */
export function isReplaced(container: ContainerFacts, { containers }: DockerHost): boolean {
  if (['running', 'restarting'].includes(container.summary.State)) return false;
  const place = placeOf(container);
  return containers.some(
    (other) =>
      (other.verdict.level === 'ok' || hasFinished(other)) &&
      other.summary.Created >= container.summary.Created &&
      placeOf(other) === place,
  );
}

/** What a container needs, and whatever else is down within its reach. Replicas count as one, as well as the best of them. */
export function peersOf(container: ContainerFacts, { containers }: DockerHost): Peer[] {
  const { subject, summary, variables } = container;
  const keyOf = (each: ContainerFacts): string =>
    each.subject.service ? `${each.subject.stack}/${each.subject.service}` : placeOf(each);
  const networks = networksOf(container).filter((name) => !['bridge', 'host', 'none'].includes(name));
  const carrier = /^container:(.+)/.exec(summary.HostConfig?.NetworkMode ?? '')?.[1];
  const carries = (other: ContainerFacts): boolean => carrier === other.summary.Id || carrier === other.subject.name;
  const isInStack = (other: ContainerFacts): boolean =>
    subject.stack !== undefined && other.subject.stack === subject.stack;
  const declared = dependenciesOf(container).map(([service]) => service);
  const addressed = hostsIn(variables);
  const inReach = containers.filter(
    (other) =>
      (carries(other) || isInStack(other) || networksOf(other).some((name) => networks.includes(name))) &&
      !isOneOff(other) &&
      keyOf(other) !== keyOf(container),
  );
  const peers = [...groupBy(inReach, keyOf).values()].map((replicas): Peer => {
    const best = replicas.reduce((a, b) => (LEVELS.indexOf(b.verdict.level) > LEVELS.indexOf(a.verdict.level) ? b : a));
    const hosts = [best.subject.name, best.subject.service ?? []].flat();
    const isDeclared = isInStack(best) && declared.includes(best.subject.service ?? best.subject.name);
    const isDone = hasFinished(best) && awaitedJobs(container).includes(best.subject.service ?? '');
    return {
      subject: best.subject,
      hosts,
      isNeeded: isDeclared || carries(best) || hosts.some((host) => addressed.has(host)),
      level: isDone ? 'ok' : best.verdict.level,
      state: isDone ? 'finished' : containerState(best),
    };
  });
  return peers.filter((peer) => peer.isNeeded || isDown(peer));
}

/** "healthy", "running", "out of memory", "exited (1)". */
export function containerState({ verdict }: Pick<ContainerFacts, 'verdict'>): string {
  if (verdict.state === 'exited') return `exited (${verdict.exitCode})`;
  return (verdict.state === 'running' && verdict.health) || verdict.state.replaceAll('_', ' ');
}
