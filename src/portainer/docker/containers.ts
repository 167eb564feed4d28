import pLimit from 'p-limit';
import { sharedRead } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import { type ContainerVerdict, containerVerdict, needsInspection, summaryVerdict } from '../../health/container.ts';
import type { Container, ContainerSummary, Decorated, Named } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { secretFlags, splitEnv } from '../../secrets/env.ts';
import { variableEntries } from '../../secrets/own.ts';
import { hasStatus, orMissing } from '../failure.ts';
import { route } from '../route.ts';
import { completeSummary, isPodmanReply } from './dialect.ts';
import { docker } from './engine.ts';
import { mergedList } from './nodes.ts';

/** A container linked from another also carries names such as /web/db. */
export function containerName({ Names, Id }: Named): string {
  return Names?.find((name) => name.lastIndexOf('/') === 0)?.slice(1) ?? Id.slice(0, 12);
}

/** Stopped ones too. `filters` are Docker's, such as { label: ['a=b'] }. */
export async function listContainers(
  ctx: Context,
  environment: Environment,
  filters?: Record<string, string[]>,
): Promise<ContainerSummary[]> {
  const query = { all: true, filters: filters && JSON.stringify(filters) };
  const reply = await docker(ctx, environment).request('GET', '/containers/json', { query });
  const listed = await mergedList<ContainerSummary>(ctx, environment, reply);
  if (!isPodmanReply(environment, reply)) return listed;
  return pLimit(REQUESTS_AT_ONCE).map(listed, async (summary) => {
    const request = docker(ctx, environment).get<Container>(route`/containers/${summary.Id}/json`);
    const inspected = await orMissing(request, 403, 404, 500);
    return inspected ? completeSummary(summary, inspected) : { ...summary, HostConfig: undefined };
  });
}

/** All of them, for a check before a write. It may be an earlier reading, so it is not for waiting. */
export function containersToCheck(ctx: Context, environment: Environment): Promise<readonly ContainerSummary[]> {
  return sharedRead(`containers of ${environment.Id}`, () => listContainers(ctx, environment));
}

/** Docker's full view of a container. From here on, the call's answer hides that container's secrets. */
export async function inspectContainer(
  ctx: Context,
  environment: Environment,
  target: { Id: string } & Decorated,
): Promise<Container> {
  const container = await docker(ctx, environment, target).get<Container>(route`/containers/${target.Id}/json`);
  concealEnv(ctx, container.Name.slice(1), container.Config);
  const Agent = target.Portainer?.Agent;
  return Agent ? { ...container, Portainer: { ...container.Portainer, Agent } } : container;
}

/** Keeps a container's or a service's variables and secret flags out of the answer. */
export function concealEnv(
  ctx: Context,
  name: string,
  spec?: { Image: string; User?: string; Env?: string[] | null; Cmd?: string[] | null; Args?: string[] | null },
): void {
  const flags = secretFlags(spec?.Cmd ?? spec?.Args ?? []);
  const publicWords = [name, spec?.Image ?? '', spec?.User ?? ''];
  ctx.conceal(variableEntries([...(spec?.Env ?? []).map(splitEnv), ...flags], publicWords));
}

export interface JudgedContainer {
  readonly summary: ContainerSummary;
  readonly verdict: ContainerVerdict;
  /** Present where the list alone could not tell, such as a stop from a kill for lack of memory. */
  readonly inspected?: Container;
}

export function judgeContainers(
  ctx: Context,
  environment: Environment,
  containers: readonly ContainerSummary[],
): Promise<JudgedContainer[]> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  return Promise.all(
    containers.map(async (summary) => {
      const inspected = needsInspection(summary)
        ? await limit(() => orMissing(inspectContainer(ctx, environment, summary)))
        : undefined;
      return { summary, inspected, verdict: inspected ? containerVerdict(inspected) : summaryVerdict(summary) };
    }),
  );
}

/** The container whose network this one uses, as with `--network container:vpn`. */
export function networkOwner(
  { HostConfig }: Pick<ContainerSummary, 'HostConfig'>,
  all: readonly ContainerSummary[],
): ContainerSummary | undefined {
  const owner = /^container:\/?(.+)/.exec(HostConfig?.NetworkMode ?? '')?.[1];
  if (owner === undefined) return undefined;
  return all.find((each) => containerName(each) === owner) ?? all.find(({ Id }) => Id.startsWith(owner));
}

/** Whether the container whose network this one uses is gone, as after recreating it. No restart can mend that. */
export async function hasLostNetwork(
  ctx: Context,
  environment: Environment,
  guest: ContainerSummary,
  all: readonly ContainerSummary[],
): Promise<boolean> {
  const ownerId = /^container:([\da-f]{64})$/.exec(guest.HostConfig?.NetworkMode ?? '')?.[1];
  if (!ownerId || networkOwner(guest, all)) return false;
  // Portainer may only be hiding the owner from this key's list.
  return inspectContainer(ctx, environment, { Id: ownerId, Portainer: guest.Portainer }).then(
    () => false,
    (error: unknown) => hasStatus(error, 404),
  );
}

/** Running, paused or between restarts. */
export const isUp = ({ State }: ContainerSummary): boolean => ['running', 'paused', 'restarting'].includes(State);

const guestsIn = new WeakMap<readonly ContainerSummary[], Map<string | undefined, ContainerSummary[]>>();

/** The containers that use this one's network. It is asked for many of one list, which is therefore sorted out once. */
export function networkGuests(owner: Named, all: readonly ContainerSummary[]): ContainerSummary[] {
  const byOwner = guestsIn.get(all) ?? groupBy(all, (each) => networkOwner(each, all)?.Id);
  guestsIn.set(all, byOwner);
  return [...(byOwner.get(owner.Id) ?? [])];
}

export type ContainerAction = 'start' | 'stop' | 'restart' | 'kill' | 'pause' | 'unpause';

const ALREADY_SO = 304;
export const STOP_LIMIT_MS = 15 * 60_000;

export async function sendAction(
  ctx: Context,
  environment: Environment,
  container: Named & Decorated,
  action: ContainerAction,
  graceSeconds?: number,
): Promise<void> {
  // An agent rejects a start that has no body.
  const options = { body: {}, query: { t: graceSeconds }, timeoutMs: STOP_LIMIT_MS };
  const path = route`/containers/${container.Id}/${action}`;
  await orMissing(docker(ctx, environment, container).request('POST', path, options), ALREADY_SO);
}
