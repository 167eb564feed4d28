// What Portainer has stored about one stack.

import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { currentCall, poll, sharedRead } from '../../base/call.ts';
import { referencedNames } from '../../compose/interpolation.ts';
import { type StackSource, variableValues } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import { isFromGit, STATUS, type Stack, typeOf } from '../../model/stacks.ts';
import { concealedOf } from '../../secrets/concealed.ts';
import { maskFile } from '../../secrets/file.ts';
import { STRICT } from '../../secrets/mask.ts';
import { variableEntries } from '../../secrets/own.ts';
import { pairsOf } from '../../secrets/parts.ts';
import { passwordEntries } from '../../secrets/plain.ts';
import { scanYaml } from '../../secrets/scan.ts';
import { orMissing } from '../failure.ts';
import { withPolling } from '../git-sources.ts';
import { rememberSecrets } from '../kubernetes/conceal.ts';
import { renderedObjects } from '../kubernetes/manifest.ts';
import { remember } from '../remembered.ts';
import { route } from '../route.ts';
import { DEPLOY_LIMIT_MS } from './deploying.ts';

export interface Stored {
  readonly stack: Stack;
  /** Empty when Portainer cannot read the checkout of a git stack. */
  readonly content: string;
}

export const stackPath = ({ Id }: Pick<Stack, 'Id'>): string => route`/stacks/${Id}`;

/** The record, once no deploy is in progress or `limitMs` is over. */
export function awaitDeploy(ctx: Context, stack: Pick<Stack, 'Id'>, limitMs: number): Promise<Stack> {
  return poll(
    () => ctx.portainer.get<Stack>(stackPath(stack)),
    ({ Name, Status, DeploymentStatus }) => {
      const startedAt = (DeploymentStatus?.at(-1)?.Time ?? 0) * 1000;
      // Portainer can leave a stack marked as deploying for good.
      const isStuck = startedAt > 0 && Date.now() - startedAt > 2 * DEPLOY_LIMIT_MS;
      if (Status === STATUS.deploying) ctx.progress(`Portainer is deploying ${Name}`);
      return Status !== STATUS.deploying || isStuck;
    },
    limitMs,
  );
}

export async function readFile(ctx: Context, stack: Stack): Promise<string> {
  const read = async (): Promise<string> =>
    (await ctx.portainer.get<{ StackFileContent?: string }>(`${stackPath(stack)}/file`)).StackFileContent ?? '';
  if (isFromGit(stack)) return (await orMissing(read(), 409, 500)) ?? '';
  // Portainer empties the file before it writes a new one, and never accepts an empty one.
  return poll(read, Boolean, 1000);
}

/** Waits for a deploy in progress. From here on, the call's answer hides the stack's secrets. */
export async function readStored(ctx: Context, known: Pick<Stack, 'Id'>, limitMs: number): Promise<Stored> {
  const stack = await withPolling(ctx, await awaitDeploy(ctx, known, limitMs));
  const stored = { stack, content: await readFile(ctx, stack) };
  const entries = entriesOf(ctx, stack.Name, sourceOf(stored));
  ctx.conceal(entries);
  if (currentCall().mayWrite) await rememberEarlier(ctx, stored, concealedOf({ concealed: entries }).values);
  return stored;
}

/** Pods, and a Swarm's earlier tasks, go on showing values that a write replaces. */
async function rememberEarlier(ctx: Context, { stack, content }: Stored, values: readonly string[]): Promise<void> {
  const type = typeOf(stack);
  if (type === 'swarm') await remember(ctx, ['stack', stack.Id], values);
  if (type === 'kubernetes') await rememberSecrets(ctx, stack.EndpointId, renderedObjects(content), stack.Namespace);
}

/** A variable in one of these names something. In any other field, a command or an error may repeat it. */
const NAMING_FIELD =
  /(?:^|\.)(?:image|(?:container_|host)?name|user|volumes|networks|network_mode|labels|profiles)(?:\.|$)/;

export function concealVariables(ctx: Context, name: string, source: StackSource): void {
  ctx.conceal(entriesOf(ctx, name, source));
}

function entriesOf({ config }: Context, name: string, source: StackSource): string[] {
  const images = source.file.match(/^[ \t-]*image:.*/gm) ?? [];
  let repeated: Set<string> | undefined;
  const isRepeated = (variable: string): boolean => {
    repeated ??= new Set(
      (scanYaml(source.file) ?? []).flatMap(({ path, value, hide }) =>
        hide || NAMING_FIELD.test(path) ? [] : referencedNames(value),
      ),
    );
    return repeated.has(variable);
  };
  const passwords = config.exposePlainValues ? passwordEntries(pairsOf(scanYaml(source.file) ?? [])) : [];
  return [...variableEntries([...variableValues(source)], [name, images.join('\n')], isRepeated), ...passwords];
}

/** Portainer names further files from the repository's root. */
export function overridesOf({
  EntryPoint = '.',
  AdditionalFiles,
}: Pick<Stack, 'EntryPoint' | 'AdditionalFiles'>): string[] | undefined {
  return AdditionalFiles?.map((path) => posix.relative(posix.dirname(`/${EntryPoint}`), `/${path}`));
}

export function sourceOf({ stack, content }: Stored): StackSource {
  const type = typeOf(stack);
  const variables = type === 'kubernetes' ? undefined : (stack.Env ?? []);
  return { type, file: content, variables, isFileFixed: isFromGit(stack), overrides: overridesOf(stack) };
}

/** Changes whenever the stack does. It is made of nothing secret, so no guess at a value can be tested against it. */
export function baseRevision({ stack, content }: Stored): string {
  const visible = [stack.Id, stack.UpdateDate, stack.Env?.map(({ name }) => name) ?? [], maskFile(content, STRICT)];
  return createHash('sha256').update(JSON.stringify(visible)).digest('hex').slice(0, 8);
}

/** Unfiltered, because Portainer's own filter drops Swarm and Kubernetes stacks. */
export async function listStacks(ctx: Context): Promise<readonly Stack[]> {
  return (await sharedRead('stacks', () => ctx.portainer.get<Stack[] | null>('/stacks'))) ?? [];
}
