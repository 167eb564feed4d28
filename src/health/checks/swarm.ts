import type { Service, SwarmNode, Task } from '../../model/docker.ts';
import { bytes, some } from '../../output/format.ts';
import { hasFailed, isWanted, newestFirst, nodeName, nodeVerdict, type ServiceVerdict } from '../service.ts';
import { engineCause, exitGuess, hostsIn, worthKeeping } from './causes.ts';
import type { ContainerFacts } from './docker-facts.ts';
import { ago, type Check, type Finding, type Peer, runChecks, type Subject } from './finding.ts';
import { storedMask, type Variables } from './variables.ts';

export interface ServiceFacts {
  readonly subject: Subject;
  readonly service: Service;
  readonly tasks: readonly Task[];
  readonly verdict: ServiceVerdict;
  readonly variables: Variables;
}

export interface Swarm {
  readonly services: readonly ServiceFacts[];
  readonly nodes: readonly SwarmNode[];
  readonly containers: readonly ContainerFacts[];
}

type ServiceCheck = Check<ServiceFacts, Swarm>;

const SLOW_START_MS = 5 * 60_000;

export const serviceState = ({ verdict }: ServiceFacts): string =>
  `${verdict.state.replaceAll('_', ' ')} ${verdict.running}/${verdict.wanted}`;

const tasksOf = ({ subject }: ServiceFacts): Finding['next'] => [
  'docker_list',
  { kind: 'services', name: subject.name },
];

function failure(facts: ServiceFacts, problem: string, more: Partial<Finding>): Finding {
  const { subject, service, verdict } = facts;
  return {
    severity: verdict.level === 'fault' ? 'error' : 'warning',
    subject,
    problem,
    evidence: [`${verdict.running} of ${verdict.wanted} running`, verdict.reason],
    details: [
      `image ${service.Spec.TaskTemplate.ContainerSpec?.Image.split('@')[0]}`,
      `updated ${ago(service.UpdatedAt)}`,
    ],
    next: tasksOf(facts),
    ...more,
  };
}

/** Why its tasks end: Swarm says only "non-zero exit (137)" of one that was killed for memory. */
function whyTasksFail(facts: ServiceFacts, swarm: Swarm): Partial<Finding> {
  const { subject, service, tasks, verdict } = facts;
  const containerId = tasks.toSorted(newestFirst).find(hasFailed)?.Status.ContainerStatus?.ContainerID;
  const limit = service.Spec.TaskTemplate.Resources?.Limits?.MemoryBytes;
  if (swarm.containers.find(({ summary }) => summary.Id === containerId)?.verdict.state === 'out_of_memory')
    return { cause: limit ? `it needs more than its memory limit of ${bytes(limit)}` : 'its node ran out of memory' };
  const reason = verdict.reason ?? '';
  if (!verdict.hasRun) return { cause: engineCause(reason) ?? 'Swarm cannot start its tasks' };
  const code = /(?:exit \(|code )(\d+)/.exec(reason)?.[1];
  return {
    guess: reason.includes('unhealthy') ? 'it fails its health check' : exitGuess(code ? Number(code) : undefined),
    peers: peersOf(facts, swarm),
    log: { service },
    next: ['logs', { service: subject.name }],
  };
}

function peersOf(facts: ServiceFacts, { services }: Swarm): Peer[] {
  const networksOf = ({ service: { Spec } }: ServiceFacts): string[] =>
    (Spec.TaskTemplate.Networks ?? Spec.Networks ?? []).map(({ Target }) => Target);
  const networks = networksOf(facts);
  const addressed = hostsIn(facts.variables);
  const peers = services
    .filter((other) => other !== facts && networksOf(other).some((id) => networks.includes(id)))
    .map((other): Peer => {
      const hosts = [other.subject.name, other.subject.service ?? []].flat();
      return {
        subject: other.subject,
        hosts,
        isNeeded: hosts.some((host) => addressed.has(host)),
        // A service with a replica left still answers.
        level: other.verdict.running > 0 && other.verdict.state !== 'restarting' ? 'ok' : other.verdict.level,
        state: serviceState(other),
      };
    });
  return worthKeeping(peers);
}

const failingTasks: ServiceCheck = (facts, swarm) => {
  const { state } = facts.verdict;
  if (state !== 'failing' && state !== 'restarting') return undefined;
  return failure(facts, state === 'failing' ? 'replicas short: tasks fail' : 'crash loop', whyTasksFail(facts, swarm));
};

const unplaceable: ServiceCheck = (facts, { nodes }) => {
  const { state, reason = '' } = facts.verdict;
  if (state !== 'unplaceable' && state !== 'no_node') return undefined;
  const constraints = facts.service.Spec.TaskTemplate.Placement?.Constraints?.join(' and ');
  const lost = nodes.filter((node) => nodeVerdict(node).level !== 'ok').map(nodeName);
  const among = nodes.length > 0 ? ` (the nodes: ${some(nodes.map(nodeName), 5)})` : '';
  const causes = [
    constraints &&
      (state === 'no_node' || reason.includes('constraints')) &&
      `no node satisfies ${constraints}${among}`,
    reason.includes('insufficient resources') && 'no node has the CPU or memory that it reserves',
    reason.includes('port already in use') && 'its host port is taken on every node that fits',
    reason.includes('max replicas') && 'it wants more replicas than its limit for each node allows',
    reason.includes('not available') && lost.length > 0 && `${lost.join(', ')} is down or drained`,
  ];
  return failure(facts, 'tasks cannot be placed', {
    cause: causes.filter(Boolean).join('; ') || 'no node fits it',
    next: ['docker_list', { kind: 'nodes' }],
  });
};

const UPDATE_PROBLEMS: Readonly<Record<string, string>> = {
  update_paused: 'update paused',
  rollback_paused: 'rollback paused',
  rolling_back: 'update failed, rolling back',
};

const pausedUpdate: ServiceCheck = (facts, swarm) => {
  const problem = UPDATE_PROBLEMS[facts.verdict.state];
  return problem ? failure(facts, problem, whyTasksFail(facts, swarm)) : undefined;
};

const slowStart: ServiceCheck = (facts) => {
  if (facts.verdict.state !== 'starting') return undefined;
  const waiting = facts.tasks.find(
    (task) =>
      isWanted(task) && task.Status.State !== 'running' && Date.now() - Date.parse(task.CreatedAt) > SLOW_START_MS,
  );
  return (
    waiting &&
    failure(facts, 'replicas short: slow to start', {
      cause: `a task created ${ago(waiting.CreatedAt)} is still ${waiting.Status.State}`,
    })
  );
};

const maskInVariables: ServiceCheck = (facts) => storedMask(facts.subject, facts.variables, tasksOf(facts));

const nodeDown: Check<SwarmNode> = (node) => {
  const { level, state } = nodeVerdict(node);
  if (level !== 'fault') return undefined;
  return {
    // One that was drained first was most likely switched off for maintenance.
    severity: node.Spec.Availability === 'drain' ? 'warning' : 'critical',
    subject: { kind: 'node', name: nodeName(node) },
    problem: `Swarm ${node.Spec.Role} ${state}`,
    evidence: [node.Status.Message, node.Spec.Availability === 'drain' && 'drained'],
    cause: 'its host or engine is stopped, or cut off from the managers',
    next: ['docker_list', { kind: 'nodes' }],
  };
};

export function checkSwarm(swarm: Swarm): Finding[] {
  return [
    ...runChecks([nodeDown], swarm.nodes, swarm),
    ...runChecks([failingTasks, unplaceable, pausedUpdate, slowStart, maskInVariables], swarm.services, swarm),
  ];
}
