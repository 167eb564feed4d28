import { clashingPort } from '../../model/docker-engines.ts';
import { isRetiredName } from '../../model/docker-labels.ts';
import { bytes, plural } from '../../output/format.ts';
import { CRASH_LOOP_RESTARTS } from '../container.ts';
import { engineCause, exitGuess } from './causes.ts';
import type { ContainerFacts, DockerHost } from './docker-facts.ts';
import { isReplaced, peersOf } from './docker-peers.ts';
import { ago, type Check, type Finding, remembered, runChecks } from './finding.ts';
import { storedMask } from './variables.ts';

type ContainerCheck = Check<ContainerFacts, DockerHost>;

const DAY_MS = 86_400_000;
const OLD_AFTER_MS = 7 * DAY_MS;

function failure(container: ContainerFacts, problem: string, more: Partial<Finding>): Finding {
  const { subject, summary, inspected } = container;
  const isOld = inspected?.State.Status === 'exited' && sinceMs(inspected.State.FinishedAt) > OLD_AFTER_MS;
  return {
    severity: isOld ? 'warning' : 'error',
    subject,
    problem,
    evidence: [],
    details: [
      `image ${inspected?.Config.Image ?? summary.Image}`,
      summary.Portainer?.Agent?.NodeName && `on the node ${summary.Portainer.Agent.NodeName}`,
      `created ${ago(summary.Created)}`,
      inspected && `restart policy ${inspected.HostConfig.RestartPolicy?.Name || 'no'}`,
      inspected?.State.OOMKilled === false && problem !== 'unhealthy' && 'not killed for memory',
    ],
    // A finding outlives its environment's list, so it keeps no more of it than it needs.
    log: { container: { Id: summary.Id, Portainer: { Agent: summary.Portainer?.Agent } } },
    next: ['logs', { container: subject.name }],
    replicaOf: subject.service && `${subject.stack}/${subject.service}`,
    ...more,
  };
}

const sinceMs = (time: string): number => Date.now() - Date.parse(time);
const restarts = ({ inspected }: ContainerFacts): string | false =>
  !!inspected?.RestartCount && plural(inspected.RestartCount, 'restart');
const ended = ({ inspected, summary }: ContainerFacts): string =>
  inspected ? `ended ${ago(inspected.State.FinishedAt)}` : summary.Status;

const wasKilledForMemory = ({ verdict, inspected }: ContainerFacts): boolean =>
  verdict.state === 'out_of_memory' || (verdict.state === 'restarting' && inspected?.State.OOMKilled === true);

const outOfMemory: ContainerCheck = (container) => {
  if (!wasKilledForMemory(container)) return undefined;
  const { verdict, inspected, subject } = container;
  const limit = inspected?.HostConfig.Memory;
  return failure(container, verdict.state === 'restarting' ? 'crash loop: out of memory' : 'out of memory', {
    evidence: [`killed for memory, exit ${inspected?.State.ExitCode}`, restarts(container), ended(container)],
    cause: limit ? `it needs more than its memory limit of ${bytes(limit)}` : 'the host ran out of memory',
    next: limit ? ['container_inspect', { container: subject.name }] : ['container_stats', {}],
  });
};

const crashLoop: ContainerCheck = (container, host) => {
  const { state, exitCode } = container.verdict;
  if (state !== 'restarting' || wasKilledForMemory(container)) return undefined;
  return failure(container, 'crash loop', {
    evidence: [exitCode !== undefined && `exit ${exitCode}`, restarts(container), ended(container)],
    guess: exitGuess(exitCode),
    peers: peersOf(container, host),
  });
};

const crashed: ContainerCheck = (container, host) => {
  const { state, exitCode } = container.verdict;
  if (state !== 'exited' && state !== 'dead') return undefined;
  return failure(container, state === 'dead' ? 'dead' : `crashed (exit ${exitCode})`, {
    evidence: [ended(container), restarts(container)],
    guess: state === 'dead' ? 'Docker failed to stop or remove it' : exitGuess(exitCode),
    peers: peersOf(container, host),
  });
};

const unhealthy: ContainerCheck = (container, host) => {
  if (container.verdict.state !== 'running') return undefined;
  const health = container.inspected?.State.Health;
  const last = health?.Log?.at(-1);
  return failure(container, 'unhealthy', {
    evidence: [
      health && plural(health.FailingStreak, 'failed check'),
      last && `health check: ${last.Output.trim() || `no output, exit ${last.ExitCode}`}`,
    ],
    output: last?.Output,
    guess: 'the program does not answer its health check, or the check is wrong',
    peers: peersOf(container, host),
  });
};

const couldNotStart: ContainerCheck = (container, host) => {
  if (container.verdict.state !== 'failed_to_start') return undefined;
  const error = container.inspected?.State.Error ?? '';
  const port = clashingPort(error);
  return failure(container, 'could not start', {
    evidence: [error.replace(/^driver failed programming external connectivity on endpoint \S+ \(\w+\): /, '')],
    cause: port
      ? `port ${port} ${portHolder(host, Number(port))}`
      : (engineCause(error) ?? 'Docker could not set it up'),
    log: undefined,
    next: port ? ['fleet_search', { query: port }] : ['container_inspect', { container: container.subject.name }],
  });
};

function portHolder(host: DockerHost, port: number): string {
  const holder = host.holderOf(port);
  return holder ? `is taken by ${holder}` : 'was taken, by a process on the host or a container that has since stopped';
}

/** For containers whose verdict is a fault. Each fault is taken by one check. */
const FAULT_CHECKS = [outOfMemory, crashLoop, crashed, unhealthy, couldNotStart];

/** A slow crash loop: the container is up whenever somebody looks. */
const restartsOften: ContainerCheck = (container, host) => {
  const { inspected } = container;
  if (!inspected?.State.Running || inspected.RestartCount < CRASH_LOOP_RESTARTS) return undefined;
  if (sinceMs(inspected.State.StartedAt) > DAY_MS / 24) return undefined;
  return failure(container, 'restarted recently', {
    severity: 'warning',
    evidence: [restarts(container), `last ${ago(inspected.State.StartedAt)}`, 'running now'],
    guess: 'it exits from time to time',
    isPast: true,
    peers: peersOf(container, host),
  });
};

/** Compose creates a service and leaves it unstarted when what it waits for fails. */
const heldBack: ContainerCheck = (container, host) => {
  const peers = container.verdict.state === 'created' && container.subject.service ? peersOf(container, host) : [];
  if (!peers.some(({ isNeeded, level }) => isNeeded && level === 'fault')) return undefined;
  return failure(container, 'never started', { peers, log: undefined });
};

const lostNetwork: ContainerCheck = (container) => {
  const { summary, subject, hasLostNetwork } = container;
  if (!hasLostNetwork) return undefined;
  return failure(container, summary.State === 'running' ? 'no network' : 'cannot start', {
    severity: summary.State === 'running' ? 'error' : 'warning',
    evidence: ['it uses the network of a container that no longer exists'],
    cause: 'that container was recreated or removed, so this one must be recreated',
    log: undefined,
    first: subject.stack ? undefined : 'With the name of the container that took its place:',
    next: subject.stack
      ? ['stack_update', { stack: subject.stack }]
      : ['container_update', { container: subject.name, add_networks: ['container:NAME'] }],
  });
};

const byIdAndName = remembered(
  ({ containers }: DockerHost) =>
    new Map(containers.flatMap((each) => [each.summary.Id, each.subject.name].map((key) => [key, each]))),
);

/** Each start gives a container a new network. Those that shared its earlier one run on in that, which leads nowhere. */
const leftInOldNetwork: ContainerCheck = (container, host) => {
  const { summary, subject, inspected } = container;
  const owner = byIdAndName(host).get(/^container:(.+)/.exec(summary.HostConfig?.NetworkMode ?? '')?.[1] ?? '');
  if (!owner || summary.State !== 'running' || owner.summary.HostConfig?.NetworkMode === 'host') return undefined;
  const { name } = owner.subject;
  const isStopped = owner.summary.State === 'exited' && owner.verdict.level === 'idle';
  const [started = '', ownerStarted = ''] = [inspected, owner.inspected].map((each) => each?.State.StartedAt);
  const isNewer = owner.summary.State === 'running' && Date.parse(ownerStarted) > Date.parse(started);
  if (!isStopped && !isNewer) return undefined;
  return failure(container, 'no network', {
    evidence: [`it uses the network of ${name}`],
    cause: isStopped ? `${name} is stopped` : `${name} has started anew since this one did, with a new network`,
    log: undefined,
    involves: [owner.subject],
    next: [
      'container_control',
      isStopped ? { container: [name], action: 'start' } : { container: [subject.name], action: 'restart' },
    ],
  });
};

const disconnected: ContainerCheck = (container) => {
  const { summary, subject } = container;
  const networks = summary.NetworkSettings?.Networks;
  const needsOne = !/^(container:|ns:|host$|none$|pasta|slirp4netns)/.test(summary.HostConfig?.NetworkMode ?? 'none');
  if (summary.State !== 'running' || !needsOne || !networks || Object.keys(networks).length > 0) return undefined;
  return failure(container, 'on no network', {
    cause: 'it was disconnected, or lost its network when a start failed',
    log: undefined,
    next:
      subject.stack && subject.service
        ? ['stack_update', { stack: subject.stack, recreate: true, services: [subject.service] }]
        : ['container_inspect', { container: subject.name }],
  });
};

/** The kernel kills the largest process, which need not be the first. */
const lostProcess: ContainerCheck = (container) => {
  const { inspected, subject } = container;
  if (inspected?.State.Status !== 'running' || !inspected.State.OOMKilled) return undefined;
  const limit = inspected.HostConfig.Memory;
  return failure(container, 'a process in it was killed for memory', {
    severity: 'warning',
    evidence: [`since its start ${ago(inspected.State.StartedAt)}`],
    cause: limit ? `it needed more than its memory limit of ${bytes(limit)}` : 'the host ran out of memory',
    next: ['container_inspect', { container: subject.name }],
  });
};

const leftByUpdate: ContainerCheck = (container) => {
  const { subject, summary } = container;
  if (!isRetiredName(subject.name, summary.Id)) return undefined;
  return failure(container, 'left by an update', {
    severity: 'warning',
    cause: 'an update of the container is under way, or was cut off with no journal here',
    log: undefined,
    next: ['container_list', { name: subject.name.replace(/-old-\w+$/, '') }],
  });
};

const maskInVariables: ContainerCheck = ({ subject, variables }) =>
  storedMask(subject, variables, ['container_inspect', { container: subject.name }]);

export function checkContainers(host: DockerHost): Finding[] {
  const { containers } = host;
  const isFaulty = ({ verdict }: ContainerFacts): boolean => verdict.level === 'fault';
  const faulty = containers.filter((each) => isFaulty(each) && !isReplaced(each, host));
  const others = containers.filter((each) => !isFaulty(each));
  return [
    ...runChecks([lostNetwork, leftInOldNetwork, ...FAULT_CHECKS, maskInVariables], faulty, host),
    ...runChecks(
      [
        leftByUpdate,
        lostNetwork,
        leftInOldNetwork,
        disconnected,
        lostProcess,
        restartsOften,
        heldBack,
        maskInVariables,
      ],
      others,
      host,
    ),
  ];
}
