// The requests that change a stack. Each route erases what it is not sent, so each is sent everything.
import { sleep } from '../../base/call.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import { type AutoUpdate, carriedFields, deployError, type Stack, typeOf } from '../../model/stacks.ts';
import type { RequestOptions } from '../api.ts';
import { hasStatus } from '../failure.ts';
import { isAtLeast } from '../version.ts';
import { DEPLOY_LIMIT_MS } from './deploying.ts';
import { type Repository, repositoryFields } from './git.ts';
import { awaitDeploy, stackPath } from './stored.ts';

/** Any other `endpointId` would move the stack, or aim the request at another environment. */
export function onEnvironment(endpointId: number): RequestOptions {
  return { query: { endpointId }, timeoutMs: DEPLOY_LIMIT_MS };
}

function keptFields(stack: Stack, { variables }: StackSource): object {
  // For a Kubernetes stack, Portainer 3.0 gives that name to another setting.
  const Prune = typeOf(stack) === 'kubernetes' ? undefined : (stack.Option?.Prune ?? false);
  // A Kubernetes stack that is sent any other name, or none, deadlocks Portainer's database.
  return { ...carriedFields(stack), StackName: stack.Name, Env: variables, Prune };
}

/** Deploys a file. Never for a git stack, which it would detach from its repository. Returns why it failed. */
export function deployFile(ctx: Context, stack: Stack, source: StackSource): Promise<string | undefined> {
  const body = { ...keptFields(stack, source), StackFileContent: source.file };
  return deployFailure(ctx, stack, ctx.portainer.put(stackPath(stack), body, onEnvironment(stack.EndpointId)));
}

/** Deploys the newest commit of a reference. Returns why it failed. */
export function deployFromGit(
  ctx: Context,
  stack: Stack,
  source: StackSource,
  repository: Repository,
  pull = false,
): Promise<string | undefined> {
  const body = {
    ...keptFields(stack, source),
    ...repositoryFields(repository),
    PullImage: pull,
    RepullImageAndRedeploy: pull,
  };
  return deployFailure(
    ctx,
    stack,
    ctx.portainer.put(`${stackPath(stack)}/git/redeploy`, body, onEnvironment(stack.EndpointId)),
  );
}

/** Stores a git stack's variables and settings without deploying. */
export async function saveGitSettings(
  ctx: Context,
  stack: Stack,
  source: StackSource,
  repository: Repository,
  AutoUpdate: AutoUpdate | null | undefined,
): Promise<void> {
  const body = { ...keptFields(stack, source), ...repositoryFields(repository), AutoUpdate };
  await ctx.portainer.post(`${stackPath(stack)}/git`, body, onEnvironment(stack.EndpointId));
}

export async function setRunning(ctx: Context, stack: Stack, action: 'start' | 'stop'): Promise<unknown> {
  ctx.progress(`waiting for ${stack.Name} to ${action}`);
  const options = action === 'stop' ? await forRemoval(ctx, stack, stack.EndpointId) : onEnvironment(stack.EndpointId);
  return despiteNodes(() => ctx.portainer.post(`${stackPath(stack)}/${action}`, {}, options));
}

export async function deleteRecord(ctx: Context, stack: Stack, environmentId: number): Promise<unknown> {
  const options = await forRemoval(ctx, stack, environmentId);
  return despiteNodes(() => ctx.portainer.delete(stackPath(stack), options));
}

const SWARM_REMOVAL_MS = 30_000;

/**
 * Before 2.43 Portainer runs `docker stack rm`, which may miscount the tasks that it waits for, and then never ends.
 * Its reply is soon given up as lost, so that the request goes again once nothing moves, and finds nothing to wait for.
 */
async function forRemoval(ctx: Context, stack: Stack, environmentId: number): Promise<RequestOptions> {
  const mayHang = typeOf(stack) === 'swarm' && !(await isAtLeast(ctx, '2.43'));
  return { ...onEnvironment(environmentId), ...(mayHang && { timeoutMs: SWARM_REMOVAL_MS }) };
}

const MOST_REMOVALS = 30;

/**
 * An agent lists a Swarm stack's network once for each node that is on it. Portainer removes it as often, and fails
 * when it is gone, before it stores anything. The same request works once the last node has let go of it.
 * It also removes the network without waiting for the tasks, of which one that is still stopping may hold it.
 */
async function despiteNodes(remove: () => Promise<unknown>): Promise<unknown> {
  for (let tries = 1; ; tries++) {
    try {
      return await remove();
    } catch (error) {
      const willPass =
        hasStatus(error, 500) && /remove network .*(not found|no such network|in use by task)/i.test(error.reason);
      if (!willPass || tries === MOST_REMOVALS) throw error;
      await sleep(1000);
    }
  }
}

/** Up to Portainer 2.40 a deploy blocks and fails with 500. From 2.41 it goes on in the background. */
async function deployFailure(ctx: Context, stack: Stack, request: Promise<unknown>): Promise<string | undefined> {
  ctx.progress(`Portainer is deploying ${stack.Name}`);
  return (await blockingFailure(request)) ?? deployError(await awaitDeploy(ctx, stack, DEPLOY_LIMIT_MS));
}

export async function blockingFailure(
  request: Promise<unknown>,
  ...otherStatuses: number[]
): Promise<string | undefined> {
  try {
    await request;
    return undefined;
  } catch (error) {
    if (!hasStatus(error, 500, ...otherStatuses)) throw error;
    return error.reason;
  }
}

/** From 2.43, Portainer looks at a Swarm's tasks after the services are updated. Whether they run is ours to find out. */
export const isSwarmTaskFailure = (failure: string): boolean => failure.includes('deployment failed: ');
