import { isRecord, tryParseJson } from '../../base/json.ts';
import type { Context } from '../../context.ts';
import type { EngineInfo, Labels } from '../../model/docker.ts';
import { stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Row } from '../../output/result.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { shortId } from '../../portainer/docker/objects.ts';

export interface DockerEvent {
  Type?: string;
  Action?: string;
  time?: number;
  Actor?: { ID?: string; Attributes?: Labels };
}

// Each health check makes three exec events, which would bury the rest.
const NOISE = /^(exec_|attach$|resize$|top$|mount$|unmount$)/;

/** Newest first. `since` is in epoch milliseconds. */
export async function recentEvents(ctx: Context, environment: Environment, since: number): Promise<DockerEvent[]> {
  const engine = docker(ctx, environment);
  // Docker streams until `until` has come by its own clock.
  const now = Date.parse((await engine.get<EngineInfo>('/info')).SystemTime);
  const query = { since: Math.max(1, Math.floor(Math.min(since, now) / 1000)), until: (now / 1000).toFixed(3) };
  const lines = (await engine.request('GET', '/events', { query })).body.toString().split('\n');
  const events: DockerEvent[] = lines.map(tryParseJson).filter(isRecord);
  const [oldest] = events;
  if (oldest && events.length >= EVENTS_KEPT)
    ctx.note(
      `Docker keeps only its last ${EVENTS_KEPT} events; on ${environment.Name} they go back to ${timeOf(oldest)}.`,
    );
  return events.filter(({ Action = '' }) => !NOISE.test(Action)).reverse();
}

const EVENTS_KEPT = 256;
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
  };
}
