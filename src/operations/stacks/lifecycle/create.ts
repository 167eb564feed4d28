// Making a stack, for a first deploy and for bringing a deleted one back.

import { currentCall } from '../../../base/call.ts';
import { durableStep } from '../../../base/durable.ts';
import { messageOf, refuse, toolError } from '../../../base/errors.ts';
import { isSameName } from '../../../base/names.ts';
import type { Attachment } from '../../../compose/keep-storage.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { Environment } from '../../../model/portainer.ts';
import { ADMINISTRATOR } from '../../../model/portainer.ts';
import { deployError, type Stack, typeOf } from '../../../model/stacks.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { markChanged } from '../../../portainer/git-sources.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/deploying.ts';
import { type Repository, repositoryFields } from '../../../portainer/stacks/git.ts';
import {
  blockingFailure,
  deleteRecord,
  isSwarmTaskFailure,
  onEnvironment,
} from '../../../portainer/stacks/requests.ts';
import { awaitDeploy, concealVariables, listStacks } from '../../../portainer/stacks/stored.ts';
import { currentUser } from '../../../portainer/version.ts';
import { checkStackLimits } from '../../../toolkit/limits.ts';
import { takeOverCall } from '../../../toolkit/take-over-call.ts';
import { projectNamed } from '../find.ts';
import type { RevisionEvent } from '../history/format.ts';
import { keep, type Pins } from '../history/revisions.ts';
import { type DeletedStack, stackHistory } from '../history/store.ts';
import { refuseClashes } from '../runtime/clashes.ts';
import { ComposeProject } from '../runtime/compose-project.ts';
import { pullFor } from '../runtime/host-images.ts';
import { reattach } from '../runtime/reattach.ts';
import { type Scaled, scaleAgain } from '../runtime/replicas.ts';
import { isWell, type ServiceState } from '../runtime/runtime.ts';
import { runtimeOf } from '../runtime/runtimes.ts';
import { stackLabel } from '../session.ts';
import { checkPolling, startPolling } from './first-polling.ts';

export interface NewStack {
  readonly environment: Environment;
  readonly name: string;
  readonly namespace?: string;
  readonly source: StackSource;
  /** With the variables of a repository's `.env`. */
  readonly seen: StackSource;
  readonly repository?: Repository;
  /** Anonymous volumes that the file does not name. */
  readonly attachments?: readonly Attachment[];
  /** The counts that its services had, where they are not the file's. */
  readonly scaled?: readonly Scaled[];
  /** The ids of the containers whose place it takes, names and ports included. */
  readonly replaces?: readonly string[];
  /** The auto-update that was asked for, which is empty for off. */
  readonly interval?: string;
  /** More fields for Portainer's request. */
  readonly settings?: Readonly<Record<string, unknown>>;
}

export type Place = Pick<NewStack, 'environment' | 'name' | 'namespace'>;

/** Names are unique in a Docker environment. In a cluster, Portainer lets each namespace use them again. */
export async function stackAt(ctx: Context, { environment, name, namespace }: Place): Promise<Stack | undefined> {
  return (await listStacks(ctx)).findLast(
    ({ EndpointId, Name, Namespace }) =>
      EndpointId === environment.Id && isSameName(Name, name) && (!namespace || (Namespace || namespace) === namespace),
  );
}

/** Undefined on an engine that manages no Swarm. */
export async function swarmIdOf(ctx: Context, environment: Environment): Promise<string | undefined> {
  const { Swarm } = await docker(ctx, environment).get<{
    Swarm?: { ControlAvailable?: boolean; Cluster?: { ID: string } };
  }>('/info');
  return Swarm?.ControlAvailable ? Swarm.Cluster?.ID : undefined;
}

export async function requireSwarmId(ctx: Context, environment: Environment): Promise<string> {
  return (
    (await swarmIdOf(ctx, environment)) ??
    refuse(`${environment.Name} is not a Swarm manager.`, 'Choose another environment, or deploy with type compose.')
  );
}

/** Portainer would take over a project of the same name, and delete the record of a Swarm stack that has it. */
export async function refuseTakenName(ctx: Context, place: Place & Pick<NewStack, 'replaces'>): Promise<void> {
  const { environment, name, replaces } = place;
  const [stack, project] = await Promise.all([stackAt(ctx, place), projectNamed(ctx, environment, name, replaces)]);
  if (stack)
    refuse(
      `${environment.Name} has a ${typeOf(stack)} stack named ${name} already.`,
      'Change that one with stack_update, or choose another name.',
    );
  if (project)
    refuse(
      `A ${project.type} project named ${name} runs on ${environment.Name}, started outside Portainer, and the stack would replace it.`,
      project.type === 'compose'
        ? `Choose another name. Or make a stack of that project, with its data: ${takeOverCall(name, environment)}.`
        : 'Choose another name, or take that project down on the host first.',
    );
}

/** Portainer deletes a same-named Swarm stack even for a user who may not see it, and so cannot rule it out. */
export async function risksUnseenClash(ctx: Context, environment: Environment): Promise<boolean> {
  return (await currentUser(ctx)).Role !== ADMINISTRATOR && Boolean(await swarmIdOf(ctx, environment));
}

async function refuseUnseenClash(ctx: Context, environment: Environment): Promise<void> {
  if (!(await risksUnseenClash(ctx, environment))) return;
  refuse(
    `${environment.Name} is a Swarm manager, and this key does not see all its stacks. Creating a Compose stack would make Portainer delete any Swarm stack of the same name.`,
    'Deploy it with type swarm, which Portainer checks itself, or ask an administrator.',
  );
}

/** The checks that need the environment. They change nothing. */
export async function checkNewStack(ctx: Context, plan: NewStack): Promise<void> {
  const { environment, name, namespace, seen } = plan;
  concealVariables(ctx, name, seen);
  await checkStackLimits(ctx, { environmentId: environment.Id, name, namespace }, seen);
  await refuseTakenName(ctx, plan);
  await checkPolling(ctx, plan);
  if (seen.type === 'swarm') await requireSwarmId(ctx, environment);
  if (seen.type === 'compose') await refuseUnseenClash(ctx, environment);
  if (plan.replaces) await refuseClashes(ctx, environment, name, seen, plan.replaces);
  else await runtimeOf(ctx, environment, seen.type, { Name: name, Namespace: namespace }).check(seen);
}

export interface Launched {
  readonly stack: Stack;
  readonly after: ServiceState[];
}

interface Lineage {
  readonly pins?: Pins;
  /** The stack whose revisions it takes over. */
  readonly heirOf?: DeletedStack;
}

/** Creates the stack and waits for its services. A Docker stack that could not be deployed is not left behind. */
export async function createStack(
  ctx: Context,
  plan: NewStack,
  event: RevisionEvent,
  lineage?: Lineage,
): Promise<Launched> {
  const launched = await launch(ctx, plan);
  await recordLaunch(ctx, plan, launched, event, lineage);
  await startPolling(ctx, plan, launched.stack);
  return launched;
}

/** The same, with nothing in the history yet. */
export async function launch(ctx: Context, plan: NewStack): Promise<Launched> {
  const { environment, name, seen } = plan;
  if (seen.type !== 'kubernetes') await pullFor(ctx, environment, servicesOf(seen), [], seen.type === 'swarm');
  ctx.progress(`Portainer is deploying ${name}`);
  const refused = await blockingFailure(sendCreate(ctx, plan));
  // A Kubernetes stack's reply does not hold its id.
  const created = refused ? undefined : await stackAt(ctx, plan);
  const stack = created && (await awaitDeploy(ctx, created, DEPLOY_LIMIT_MS));
  const failure = stack ? deployError(stack) : (refused ?? 'Portainer accepted it, but does not list it');
  if (!stack || (failure && !isSwarmTaskFailure(failure))) return giveUp(ctx, plan, stack, failure ?? '');
  if (stack.GitSourceId) markChanged(stack.GitSourceId);
  if (seen.type === 'compose') await reattach(new ComposeProject(ctx, environment, name), seen, plan.attachments ?? []);
  const runtime = runtimeOf(ctx, environment, seen.type, stack);
  if ('scale' in runtime) await scaleAgain(ctx, runtime, seen, plan.scaled ?? []);
  const after = await runtime.settle(seen, []);
  // Deploying again would clear that, but Portainer first takes such a stack down.
  if (failure && after.every(isWell))
    ctx.note('Swarm refused its first tasks, so Portainer shows the stack as failed until its next deploy.');
  return { stack, after };
}

export async function recordLaunch(
  ctx: Context,
  plan: NewStack,
  { stack, after }: Launched,
  event: RevisionEvent,
  { pins, heirOf }: Lineage = {},
): Promise<void> {
  const history = stackHistory(ctx);
  try {
    if (heirOf) await durableStep('inherit revisions', () => history.inherit(heirOf, stack));
    await keep(history, { stack, content: plan.source.file }, after, event, pins);
  } catch (error) {
    ctx.note(messageOf(error));
  }
}

async function sendCreate(
  ctx: Context,
  { environment, name, namespace, source, repository, settings }: NewStack,
): Promise<unknown> {
  const { type, file, variables } = source;
  const path = repository?.ConfigFilePath;
  // Portainer 3.0 takes these under other names than it stores them.
  const applyOptions = { Prune: settings?.KubernetesPrune, ForceApply: settings?.KubernetesForceApply };
  const body = {
    ...settings,
    ...(type === 'kubernetes'
      ? { StackName: name, Namespace: namespace, ...applyOptions }
      : { Name: name, Env: variables }),
    ...(repository
      ? { ...repositoryFields(repository), ComposeFile: path, ManifestFile: path }
      : { StackFileContent: file }),
    SwarmID: type === 'swarm' ? await requireSwarmId(ctx, environment) : undefined,
  };
  const kind = type === 'compose' ? 'standalone' : type;
  return ctx.portainer.post(
    `/stacks/create/${kind}/${repository ? 'repository' : 'string'}`,
    body,
    onEnvironment(environment.Id),
  );
}

/** From 2.41 a failed create keeps its record, which would block the next try. */
async function giveUp(
  ctx: Context,
  { environment, name, source, replaces }: NewStack,
  stack: Stack | undefined,
  failure: string,
): Promise<never> {
  const problem = `The deploy of the ${stackLabel(name, environment)} failed: ${failure.trim()}\n`;
  // Deleting a Kubernetes stack would also delete a namespace that its manifest names.
  if (source.type === 'kubernetes')
    toolError(
      `${problem}Some of its objects may exist.`,
      stack ? 'Correct it with stack_update, or remove it with stack_delete.' : 'See them with k8s_list.',
    );
  if (stack) await deleteRecord(ctx, stack, environment.Id);
  // What it replaces may still run under its name, and is for the caller to sort out.
  else if (!replaces)
    await runtimeOf(ctx, environment, source.type, { Name: name }).removeDropped(source, { ...source, file: '' });
  return toolError(`${problem}No stack was created.`, `Remove that cause, and call ${currentCall().tool} again.`);
}
