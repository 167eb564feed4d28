// The secrets that reach a container from outside its own settings: its stack's variables, and Swarm secrets.

import { type Call, currentCall } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { isRecord } from '../../base/json.ts';
import { variableValues } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { Container, Decorated, Labels, Task } from '../../model/docker.ts';
import { serviceOf, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { type Stack, typeOf } from '../../model/stacks.ts';
import type { Pair } from '../../secrets/concealed.ts';
import { mayAddSecret, variableEntries } from '../../secrets/own.ts';
import { orMissing } from '../failure.ts';
import { concealRemembered, rememberedEntries, remembersAny } from '../remembered.ts';
import { listStacks } from '../stacks/stored.ts';
import { concealEnv, inspectContainer } from './containers.ts';
import { docker } from './engine.ts';

const NESTED = new Set(['Config', 'Spec', 'PreviousSpec', 'TaskTemplate', 'ContainerSpec', 'Healthcheck', 'Actor']);
const COMMAND = new Set(['Command', 'Cmd', 'Args', 'Entrypoint', 'Test', 'Action']);
const PUBLIC = new Set(['Name', 'Names', 'Image', 'User']);

interface Traits {
  stack?: string;
  readonly commands: string[];
  readonly publicWords: string[];
}

/** Docker's containers, services, tasks and events keep the same things at different depths. */
function traitsOf(object: unknown, traits: Traits = { commands: [], publicWords: [] }): Traits {
  if (!isRecord(object)) return traits;
  for (const key in object) {
    const value = object[key];
    if (NESTED.has(key)) traitsOf(value, traits);
    else if (COMMAND.has(key)) traits.commands.push(Array.isArray(value) ? value.join(' ') : String(value ?? ''));
    else if (PUBLIC.has(key)) traits.publicWords.push(String(value));
    else if (key === 'Labels' || key === 'Attributes') traits.stack ??= stackOf(value as Labels | null);
  }
  return traits;
}

const stacksInCall = new WeakMap<Call, Promise<Map<string, Stack[]>>>();
const placeOf = (environmentId: number, stack = ''): string => `${environmentId}/${stack.toLowerCase()}`;

async function stacksByPlace(ctx: Context): Promise<Map<string, Stack[]>> {
  const stacks = (await orMissing(listStacks(ctx), 403, 404)) ?? [];
  return groupBy(stacks, ({ EndpointId, Name }) => placeOf(EndpointId, Name));
}

interface Owner {
  /** As this call has read it. */
  readonly stack: Stack;
  readonly members: readonly Traits[];
}

async function ownersOf(
  ctx: Context,
  environment: Pick<Environment, 'Id'>,
  objects: readonly unknown[],
): Promise<Owner[]> {
  const all = ctx.config.exposeValues ? [] : objects.map((each) => traitsOf(each)).filter(({ stack }) => stack);
  if (all.length === 0) return [];
  const stacks = stacksInCall.get(currentCall()) ?? stacksByPlace(ctx);
  stacksInCall.set(currentCall(), stacks);
  const byPlace = await stacks;
  return [...groupBy(all, ({ stack }) => placeOf(environment.Id, stack))].flatMap(([place, members]) =>
    (byPlace.get(place) ?? []).map((stack) => ({ stack, members })),
  );
}

const variablesOf = (stack: Stack): Pair[] => [...variableValues({ type: typeOf(stack), variables: stack.Env ?? [] })];

function entriesFor({ stack, members }: Owner, variables: readonly Pair[]): string[] {
  const commands = members.flatMap((each) => each.commands).join('\n');
  const publicWords = [stack.Name, ...members.flatMap((each) => each.publicWords)];
  return variableEntries(variables, publicWords, (_, value) => commands.includes(value));
}

/** What a stack's earlier containers have left for its next one to do, so that each does not go through all again. */
const progress = new WeakMap<Stack, { unsettled: Pair[]; readonly remembered: Promise<void> }>();

/** Compose writes a stack's variables into commands and labels, where no name marks them. */
export async function concealStackVariables(
  ctx: Context,
  environment: Pick<Environment, 'Id'>,
  objects: readonly unknown[],
): Promise<void> {
  for (const owner of await ownersOf(ctx, environment, objects)) {
    const { stack } = owner;
    const done = progress.get(stack) ?? {
      unsettled: variablesOf(stack),
      remembered: concealRemembered(ctx, [['stack', stack.Id]]),
    };
    progress.set(stack, done);
    const entries = new Set(entriesFor(owner, done.unsettled));
    ctx.conceal(entries);
    done.unsettled = done.unsettled.filter(([, value]) => mayAddSecret(value, entries));
    await done.remembered;
  }
}

/** The entries that conceal the variables of the stacks that `objects` belong to. */
export async function stackVariableEntries(
  ctx: Context,
  environment: Pick<Environment, 'Id'>,
  objects: readonly unknown[],
): Promise<string[]> {
  const entries = (await ownersOf(ctx, environment, objects)).map(async (owner) => [
    ...entriesFor(owner, variablesOf(owner.stack)),
    ...(await rememberedEntries(ctx, ['stack', owner.stack.Id])),
  ]);
  return (await Promise.all(entries)).flat();
}

/** Hides the variables of a service's tasks, and the secrets that we created for them. Its log holds earlier tasks' too. */
export async function concealTasks(
  ctx: Context,
  environment: Environment,
  serviceId: string,
  name = '',
): Promise<void> {
  if (ctx.config.exposeValues) return;
  const query = { filters: JSON.stringify({ service: [serviceId] }) };
  // A worker knows no tasks, and says so with a 503.
  const tasks = await orMissing(docker(ctx, environment).get<Task[] | null>('/tasks', { query }), 403, 404, 503);
  const specs = (tasks ?? []).flatMap(({ Spec }) => Spec.ContainerSpec ?? []);
  for (const spec of specs) concealEnv(ctx, name, spec);
  const ids = new Set(specs.flatMap(({ Secrets }) => Secrets ?? []).map(({ SecretID }) => SecretID));
  await concealRemembered(
    ctx,
    [...ids].map((id) => ['swarm', id] as const),
  );
}

/** Before showing what a container printed or runs. */
export async function concealInherited(
  ctx: Context,
  environment: Environment,
  container: { Config: { Labels?: Labels | null } },
): Promise<void> {
  const { Labels } = container.Config;
  const serviceId = Labels?.['com.docker.swarm.service.id'];
  await concealStackVariables(ctx, environment, [container]);
  if (serviceId && (await remembersAny(ctx, 'swarm')))
    await concealTasks(ctx, environment, serviceId, serviceOf(Labels));
}

/** `inspectContainer`, for an answer that holds the container's command, output or files. */
export async function inspectForShowing(
  ctx: Context,
  environment: Environment,
  target: { Id: string } & Decorated,
): Promise<Container> {
  const container = await inspectContainer(ctx, environment, target);
  await concealInherited(ctx, environment, container);
  return container;
}
