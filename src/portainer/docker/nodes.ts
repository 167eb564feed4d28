// The nodes of a Swarm that an agent serves. It merges their lists, and leaves out any node that does not answer.

import type { Context } from '../../context.ts';
import { hasAgent } from '../../health/environment.ts';
import type { Decorated, Network, SwarmNode } from '../../model/docker.ts';
import { nodeOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { parseJson } from '../api.ts';
import { createCache } from '../cache.ts';
import type { Reply } from '../exchange.ts';
import { orMissing } from '../failure.ts';
import { swarmList } from './dialect.ts';
import { docker } from './engine.ts';

const members = createCache<SwarmNode[] | undefined>(2000);
const answering = createCache<string[]>(2000);

const nodesAmong = (objects: readonly Decorated[]): string[] => [
  ...new Set(objects.flatMap((each) => nodeOf(each) ?? [])),
];

/** Every node has Docker's own networks, and every user may see them. */
function answeringNodes(ctx: Context, environment: Environment): Promise<string[]> {
  const load = async (): Promise<string[]> =>
    nodesAmong((await orMissing(docker(ctx, environment).get<Network[] | null>('/networks'))) ?? []);
  return answering.get(ctx, load, environment.Id);
}

async function noteSilentNodes(ctx: Context, environment: Environment, heard: readonly string[]): Promise<void> {
  const load = (): Promise<SwarmNode[] | undefined> =>
    orMissing(swarmList<SwarmNode>(ctx, environment, '/nodes'), 403, 404, 500);
  const nodes = (await members.get(ctx, load, environment.Id)) ?? [];
  const unheard = nodes.flatMap(({ Description: { Hostname } = {} }) =>
    Hostname && !heard.includes(Hostname) ? Hostname : [],
  );
  const others = unheard.length > 0 ? await answeringNodes(ctx, environment) : [];
  if (heard.length + others.length === 0) return;
  for (const name of unheard.filter((each) => !others.includes(each)))
    ctx.note(
      `The node ${name} of ${environment.Name} did not answer, so what is on it is left out. Check it and its agent: docker_list with kind "nodes".`,
    );
}

/** The items of a list that an agent may have merged, with a note for each node that is missing from it. */
export async function mergedList<T extends Decorated>(
  ctx: Context,
  environment: Environment,
  reply: Reply,
  itemsOf: (body: never) => T[] | null = (body) => body,
): Promise<T[]> {
  const items = itemsOf(parseJson<never>(reply)) ?? [];
  const heard = nodesAmong(items);
  // A merged reply has the agent's headers, and none of Docker's.
  const isMerged = heard.length > 0 || ('portainer-agent' in reply.headers && !('api-version' in reply.headers));
  if (isMerged) await noteSilentNodes(ctx, environment, heard);
  return items;
}

/** The nodes that answer, for what the agent asks of one node only. On any other host, one without a name. */
export async function reachableNodes(ctx: Context, environment: Environment): Promise<(string | undefined)[]> {
  const names = hasAgent(environment) ? await answeringNodes(ctx, environment) : [];
  if (names.length === 0) return [undefined];
  await noteSilentNodes(ctx, environment, names);
  return names.toSorted();
}
