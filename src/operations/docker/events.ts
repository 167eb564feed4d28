import pLimit from 'p-limit';
import { isRecord, tryParseJson } from '../../base/json.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import type { Decorated, Labels } from '../../model/docker.ts';
import { nodeOf, onNode, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Row } from '../../output/result.ts';
import { pastEvents } from '../../portainer/docker/dialect.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { reachableNodes } from '../../portainer/docker/nodes.ts';
import { shortId } from '../../portainer/docker/objects.ts';

export interface DockerEvent extends Decorated {
  Type?: string;
  Action?: string;
  scope?: string;
  time?: number;
  timeNano?: number;
  Actor?: { ID?: string; Attributes?: Labels };
}

// Each health check makes three exec events, which would bury the rest. Podman logs every check, and its own chores.
const NOISE = /^(exec_|(attach|resize|top|mount|unmount|exec|health_status|init|cleanup|sync|refresh)$)/;

/** Newest first. `since` is in epoch milliseconds. */
export async function recentEvents(
  ctx: Context,
  environment: Environment,
  since: number,
  tellsCut = true,
): Promise<DockerEvent[]> {
  const [{ query, kept }, nodes] = await Promise.all([
    pastEvents(ctx, environment, since),
    reachableNodes(ctx, environment),
  ]);
  const lists = await pLimit(REQUESTS_AT_ONCE).map(nodes, async (node) => {
    const { body } = await docker(ctx, environment, onNode(node)).request('GET', '/events', { query });
    const events: DockerEvent[] = body.toString().split('\n').map(tryParseJson).filter(isRecord);
    const [oldest] = events;
    if (tellsCut && oldest && events.length >= kept)
      ctx.note(
        `Docker keeps only its last ${kept} events; on ${node ?? environment.Name} they go back to ${timeOf(oldest)}.`,
      );
    return events.map((event) => (node && event.scope !== 'swarm' ? { ...event, ...onNode(node) } : event));
  });
  // Every manager reports the events of the Swarm itself.
  const reporter = lists.find((events) => events.some(({ scope }) => scope === 'swarm'));
  return lists
    .flatMap((events) => events.filter(({ scope }) => scope !== 'swarm' || events === reporter))
    .filter(({ Action = '' }) => !NOISE.test(Action))
    .sort((a, b) => (a.timeNano ?? 0) - (b.timeNano ?? 0))
    .reverse();
}

const timeOf = ({ time = 0 }: DockerEvent): string => new Date(time * 1000).toISOString().replace('.000', '');

export const eventSubject = ({ Actor: { ID = '', Attributes } = {} }: DockerEvent): string =>
  Attributes?.name ?? (/^(sha256:)?[\da-f]{64}$/.test(ID) ? shortId(ID) : ID);

export function eventRow(event: DockerEvent): Row {
  const { exitCode, signal, container, ...attributes } = event.Actor?.Attributes ?? {};
  const changes = Object.entries(attributes).filter(([key]) => key.endsWith('.new'));
  const details = [
    exitCode && `exit code ${exitCode}`,
    signal && `signal ${signal}`,
    container && `container ${shortId(container)}`,
    ...changes.map(([key, value]) => `${key.slice(0, -'.new'.length)} ${value}`),
  ];
  return {
    time: timeOf(event),
    type: event.Type,
    name: eventSubject(event),
    action: event.Action,
    detail: details.filter(Boolean).join(', '),
    stack: stackOf(attributes),
    node: nodeOf(event),
  };
}
