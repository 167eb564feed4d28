// Up to Portainer 2.40 a deploy blocks, goes on without its caller, and changes the record only once it has succeeded.
// So until then, only the containers tell that one is under way. Stopping, deleting and moving work so in every version.

import { isDeepStrictEqual } from 'node:util';
import { poll } from '../../base/call.ts';
import { omit } from '../../base/json.ts';
import type { Container, ContainerSummary } from '../../model/docker.ts';
import { COMPOSE_PROJECT, RESTORED_FROM, SWARM_STACK } from '../../model/docker-labels.ts';
import { STATUS, type Stack, typeOf } from '../../model/stacks.ts';
import { hasStatus } from '../failure.ts';
import { DEPLOY_LIMIT_MS, isBeingReplaced } from '../stacks/deploying.ts';
import { altering, type Inferred, type Inquiry, type Rule, sentFields } from './rule.ts';

interface Sight {
  /** Undefined where there is no such stack. */
  readonly stack?: Stack;
  readonly containers: readonly ContainerSummary[];
}

interface Witness {
  readonly record: string;
  readonly containers: readonly string[];
  /** Only for a removal. */
  readonly extent?: number;
}

const QUIET_MS = 5000;
const QUIET_WHILE_BUSY_MS = 60_000;
const REMOVED_MS = 1500;

async function stackOf({ request, parts: [path], look }: Inquiry): Promise<Stack | undefined> {
  if (path) return look<Stack>(path);
  const { Name, StackName = Name } = sentFields(request);
  const environmentId = Number(request.query.get('endpointId'));
  return (await look<Stack[]>('/stacks'))?.findLast(
    (each) => each.EndpointId === environmentId && each.Name === StackName,
  );
}

async function see(inquiry: Inquiry): Promise<Sight> {
  const { request } = inquiry;
  const stack = await stackOf(inquiry);
  const { Name = stack?.Name, SwarmID, EndpointID = request.query.get('endpointId') } = sentFields(request);
  if (!Name || (stack && typeOf(stack) === 'kubernetes')) return { stack, containers: [] };
  const label = `${SwarmID || stack?.SwarmId ? SWARM_STACK : COMPOSE_PROJECT}=${Name}`;
  const query = new URLSearchParams({ all: 'true', filters: JSON.stringify({ label: [label] }) });
  const containers = await inquiry.look<ContainerSummary[]>(`/endpoints/${EndpointID}/docker/containers/json?${query}`);
  return { stack, containers: containers ?? [] };
}

const recordOf = (stack: Stack | undefined): string => JSON.stringify([stack && omit(stack, 'ResourceControl')]);

const isRemoval = ({ request }: Inquiry): boolean => request.method === 'DELETE' || request.path.endsWith('/stop');

/** How much a removal has yet to do: each service, or each container to stop and to remove. */
async function extentOf({ request, look }: Inquiry, { stack, containers }: Sight): Promise<number> {
  if (!stack?.SwarmId) return containers.length + containers.filter(({ State }) => State === 'running').length;
  const query = new URLSearchParams({ filters: JSON.stringify({ label: [`${SWARM_STACK}=${stack.Name}`] }) });
  try {
    return (
      (await look<unknown[]>(`/endpoints/${request.query.get('endpointId')}/docker/services?${query}`))?.length ?? 0
    );
  } catch (error) {
    // The host has left its Swarm.
    if (hasStatus(error, 503)) return 0;
    throw error;
  }
}

/** A removal may fail half-way, and from 2.43 it ends with its caller's connection. */
async function isPartlyDone(inquiry: Inquiry, { extent }: Witness): Promise<boolean> {
  return extent !== undefined && (await extentOf(inquiry, await see(inquiry))) < extent;
}

/** From 2.41 a failure changes the record too. A removal that has failed goes again, to finish or to give its reason. */
function fromChangedRecord(inquiry: Inquiry, stack: Stack | undefined): Inferred | undefined {
  const isLeft = stack && (inquiry.request.method === 'DELETE' || stack.Status !== STATUS.stopped);
  return isRemoval(inquiry) && isLeft ? undefined : { body: stack };
}

async function outcome(inquiry: Inquiry, before: Witness, waitedMs: number): Promise<Inferred | undefined> {
  // When a Compose deploy fails there, Portainer removes every container. Our helper may have made them again.
  const isRestored = ({ Id, Labels }: ContainerSummary): boolean =>
    Boolean(Labels?.[RESTORED_FROM]) && !before.containers.includes(Id);
  const isTakenDown = ({ stack, containers }: Sight): boolean =>
    inquiry.request.method === 'PUT' &&
    !stack?.SwarmId &&
    before.containers.length > 0 &&
    (containers.length === 0 || containers.some(isRestored));
  const stopMs = await longestStop(inquiry);
  // A move has deployed, and may still be removing the original. Sent again, it would only find the name taken.
  const isHalfMoved = ({ containers }: Sight): boolean =>
    inquiry.request.path.endsWith('/migrate') && containers.some(({ Id }) => !before.containers.includes(Id));
  let [activity, quietSince] = ['', Date.now()];
  const isOver = (now: Sight): boolean => {
    const seen = now.containers.map(({ Id, State }) => `${Id} ${State}`).join();
    if (seen !== activity) [activity, quietSince] = [seen, Date.now()];
    const quietMs = now.containers.some(isBeingReplaced) || isHalfMoved(now) ? QUIET_WHILE_BUSY_MS : QUIET_MS;
    const enough = isTakenDown(now) ? REMOVED_MS : Math.max(quietMs, waitedMs, stopMs);
    return recordOf(now.stack) !== before.record || Date.now() - quietSince >= enough;
  };
  const now = await poll(() => see(inquiry), isOver, DEPLOY_LIMIT_MS);
  if (recordOf(now.stack) !== before.record) return fromChangedRecord(inquiry, now.stack);
  if (isHalfMoved(now))
    return {
      status: 500,
      body: { message: "Portainer did not finish the move. Its reply was lost: see Portainer's own log" },
    };
  if (!isTakenDown(now)) return (await wasWithinOneSecond(inquiry, before, now)) ? { body: now.stack } : undefined;
  const message = "Portainer removed the containers and kept the old file. Its reply was lost: see Portainer's own log";
  return { status: 500, body: { message } };
}

/** A container that is being stopped looks like any other that runs, until its grace period is over. */
async function longestStop(inquiry: Inquiry): Promise<number> {
  const { request, look } = inquiry;
  if (!isRemoval(inquiry)) return 0;
  const engine = `/endpoints/${request.query.get('endpointId')}/docker`;
  let seconds = 0;
  for (const { Id } of (await see(inquiry)).containers.filter(({ State }) => State === 'running'))
    seconds = Math.max(seconds, (await look<Container>(`${engine}/containers/${Id}/json`))?.Config.StopTimeout ?? 10);
  return seconds * 1000 + REMOVED_MS;
}

/** The record counts in seconds, so a deploy that follows another at once may leave it as it was. */
async function wasWithinOneSecond({ request, parts, look }: Inquiry, before: Witness, now: Sight): Promise<boolean> {
  const { StackFileContent, Env } = sentFields(request);
  const hasRun =
    now.containers.some(({ Id }) => !before.containers.includes(Id)) && !now.containers.some(isBeingReplaced);
  if (request.method !== 'PUT' || !hasRun || !isDeepStrictEqual(now.stack?.Env ?? [], Env ?? [])) return false;
  return (await look<{ StackFileContent: string }>(`${parts[0]}/file`))?.StackFileContent === StackFileContent;
}

export const STACK_RULES: readonly Rule[] = [
  altering<Stack>(
    { methods: ['POST', 'PUT'], path: /^(\/stacks\/\d+)\/(?:git|associate)$/, patienceMs: 5000 },
    ({ parts: [path = ''] }) => path,
    recordOf,
  ),
  {
    methods: ['POST', 'PUT', 'DELETE'],
    path: /^(?:(\/stacks\/\d+)(?:\/(?:git\/redeploy|start|stop|migrate))?|\/stacks\/create\/\w+\/\w+)$/,
    patienceMs: 0,
    async witness(inquiry) {
      const sight = await see(inquiry);
      const extent = isRemoval(inquiry) ? await extentOf(inquiry, sight) : undefined;
      return { record: recordOf(sight.stack), containers: sight.containers.map(({ Id }) => Id), extent };
    },
    outcome,
    isPartlyDone,
  } satisfies Rule<Witness>,
];
