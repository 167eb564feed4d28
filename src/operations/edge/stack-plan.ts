// What a save would do to an edge stack, and the refusals that protect its devices.

import { currentCall } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import { applyChanges, describeChanges, type FileChanges } from '../../compose/changes.ts';
import { isManifest, manifestObjects, servicesOf } from '../../compose/services.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import type { EdgeStack } from '../../model/edge.ts';
import type { Environment } from '../../model/portainer.ts';
import { plural, some } from '../../output/format.ts';
import { isBusiness } from '../../portainer/version.ts';
import { checkBase } from '../../toolkit/base-revision.ts';
import { checkFile } from '../../toolkit/check-file.ts';
import { changeMembers } from '../../toolkit/nouns/members.ts';
import { namer } from '../../toolkit/nouns/noun.ts';
import type { DataChoice } from '../data/decide.ts';
import { type GitArguments, openRepository } from '../git-sources/open.ts';
import { templateSource } from '../templates/catalogue.ts';
import { deviceCount, deviceNames, devicesOf, type EdgeDevices, edgeGroups, edgeStacks, without } from './devices.ts';
import { inlineVariables } from './inline.ts';
import { countsInWords, countsOf, rolloutOf } from './rollout.ts';
import { withWhatRuns } from './running.ts';
import type { DeviceJob } from './stack-data.ts';
import { planEdgeData } from './stack-data.ts';
import { concealSecrets, isHelm, problemsOf, refuseAgentUpdate, volumesOnRemoval } from './stacks.ts';

export interface StackChanges extends FileChanges, Partial<GitArguments> {
  readonly name: string;
  readonly create?: boolean;
  readonly template?: string;
  readonly base_revision?: string;
  readonly add_groups?: string[];
  readonly remove_groups?: string[];
  readonly pilot?: string[];
  readonly redeploy?: boolean;
  readonly data?: DataChoice;
  readonly force?: boolean;
  readonly timeout_seconds?: number;
}

export interface Plan {
  readonly source: StackSource;
  readonly groups: number[];
  /** Whether every device deploys again. Otherwise only those that join do. */
  readonly isNewVersion: boolean;
  /** Every device that has the stack afterwards. */
  readonly devices: Environment[];
  /** Those of them that must deploy. */
  readonly deploying: Environment[];
  readonly lines: string[];
  /** The changes to the file and its variables, masked. */
  readonly diff: string[];
  readonly copying?: readonly DeviceJob[];
}

async function checkEdgeFile(ctx: Context, source: StackSource, before?: StackSource): Promise<void> {
  // Asking for the edition can take seconds.
  const hasStackEnv = source.file.includes('stack.env') && (await isBusiness(ctx));
  await checkFile(ctx, source, { before, hasStackEnv, mayRunOnSwarm: true });
}

export async function planCreate(ctx: Context, args: StackChanges, edge: EdgeDevices): Promise<Plan> {
  const groups = changeMembers([], edgeGroups, edge.groups, { add: args.add_groups, remove: args.remove_groups });
  if (groups.length === 0)
    refuse('A new edge stack needs an edge group.', 'Name one in add_groups; see edge_group_list.');
  const { start, set_env } = await firstSource(ctx, args);
  const changed = applyChanges(start, { ...args, content: undefined, set_env }, ctx.policy());
  concealSecrets(ctx, changed);
  await checkEdgeFile(ctx, changed);
  const source = changed.variables?.length && !(await isBusiness(ctx)) ? inlineVariables(changed) : changed;
  if (source !== changed) {
    await checkEdgeFile(ctx, source);
    ctx.note('An edge stack has no variables on Community Edition, so their values are written into its file.');
  }
  for (const note of changed.notes) ctx.note(note);
  const devices = devicesOf(edge, groups);
  refuseWrongPlatform(source, devices);
  const lines = [
    `groups: ${some(namer(edgeGroups, edge.groups)(groups))}`,
    `images: ${some(servicesOf(source).map(({ name, image }) => `${name}=${image}`))}`,
  ];
  return { source, groups, isNewVersion: true, devices, deploying: devices, lines, diff: [] };
}

async function firstSource(ctx: Context, args: StackChanges): Promise<{ start: StackSource } & FileChanges> {
  if ([args.content, args.template, args.repository].filter(Boolean).length !== 1) {
    refuse('A new edge stack needs one source.', 'Give content, template or repository.');
  }
  if (args.template) {
    const { type, file, variables, set_env } = await templateSource(ctx, args.template, { set_env: args.set_env });
    return { start: { type, file, variables }, set_env };
  }
  // This refuses a mask, for which a new stack has no stored value.
  const { file } = applyChanges({ type: 'compose', file: '' }, { content: await contentOf(ctx, args) }, ctx.policy());
  const start: StackSource = isManifest(file) ? { type: 'kubernetes', file } : { type: 'compose', file, variables: [] };
  return { start, set_env: args.set_env };
}

async function contentOf(ctx: Context, args: StackChanges): Promise<string | undefined> {
  const { repository, content } = args;
  if (!repository) {
    if (args.reference || args.file_path || args.git_token)
      refuse('The git arguments need repository.', 'Give it too.');
    return content;
  }
  if (content) refuse('content and repository both give the file.', 'Give one of them.');
  ctx.note('The file is copied from git: give repository again to deploy a later commit.');
  return (await openRepository(ctx, { ...args, repository })).file;
}

export async function planUpdate(
  ctx: Context,
  args: StackChanges,
  edge: EdgeDevices,
  stack: EdgeStack,
  stored: StackSource,
): Promise<Plan> {
  refuseUnmanageable(stack);
  if (args.template) refuse('template only starts a new edge stack.', 'Change this one with images, edits or content.');
  checkBase(args, () => ({
    label: `edge stack ${stack.Name}, now at version ${stack.Version},`,
    revision: String(stack.Version),
    tool: edgeStacks.listTool,
  }));
  const changes = { ...args, content: await contentOf(ctx, args) };
  const source = applyChanges(stored, changes, ctx.policy());
  concealSecrets(ctx, source);
  await checkEdgeFile(ctx, source, stored);
  for (const note of [...source.notes, ...leftBehind(stack, stored, source)]) ctx.note(note);
  const diff = await describeChanges(stored, changes, ctx.policy());
  const isNewVersion = diff.length > 0 || args.redeploy === true;

  const groups = changeMembers(stack.EdgeGroups, edgeGroups, edge.groups, {
    add: args.add_groups,
    remove: args.remove_groups,
  });
  if (groups.length === 0) refuse('An edge stack needs an edge group.', 'Add another, or use edge_stack_delete.');
  const [before, devices] = [devicesOf(edge, stack.EdgeGroups), devicesOf(edge, groups)];
  const [joining, leaving] = [without(devices, before), without(before, devices)];
  refuseWrongPlatform(source, devices);
  if (!args.force && isNewVersion && leaving.length > 0) refuseNarrowing(stack, leaving);
  if (!args.force && diff.length === 0 && joining.length > 0)
    await checkBeforeWidening(ctx, stack, before, joining, args);

  const groupLine = (sign: string, ids: number[], others: number[]): string | false => {
    const names = namer(edgeGroups, edge.groups)(ids.filter((id) => !others.includes(id)));
    return names.length > 0 && `groups: ${sign} ${some(names)}`;
  };
  const lines = [
    groupLine('+', groups, stack.EdgeGroups),
    groupLine('-', stack.EdgeGroups, groups),
    leaving.length > 0 && `It leaves ${deviceCount(leaving)}: ${deviceNames(leaving)}. ${volumesOnRemoval(stack)}`,
  ].flatMap((line) => line || []);
  const data = await planEdgeData(ctx, stack, without(before, leaving), [stored, source], args.data);
  for (const note of data.notes) ctx.note(currentCall().mayWrite ? note : `Once applied: ${note}`);
  return {
    source: data.source,
    groups,
    isNewVersion,
    devices,
    deploying: isNewVersion ? devices : joining,
    lines,
    diff,
    copying: data.jobs,
  };
}

function refuseUnmanageable(stack: EdgeStack): void {
  refuseAgentUpdate(stack);
  if (!stack.GitConfig && !stack.WorkflowID && !isHelm(stack)) return;
  refuse(
    `The edge stack ${stack.Name} follows ${stack.GitConfig?.URL ?? (isHelm(stack) ? 'a Helm chart' : 'a git source')}, from which this save could detach it.`,
    'Change it at that source, or in Portainer.',
  );
}

function refuseWrongPlatform({ type }: StackSource, devices: readonly Environment[]): void {
  const platform = type === 'kubernetes' ? 'kubernetes' : 'docker';
  const others = devices.filter((device) => platformOf(device) !== platform);
  if (others.length === 0) return;
  refuse(
    `This is a ${type} stack, which cannot run on ${deviceNames(others)}.`,
    `Use groups of only ${platform} devices.`,
  );
}

/** This looks like a way to try a change on fewer devices, but it takes the application off all the others. */
function refuseNarrowing({ Name }: EdgeStack, leaving: readonly Environment[]): never {
  refuse(
    `That would take ${Name} off ${deviceCount(leaving)}: they would not keep the old version. Nothing was changed.`,
    'To try new images on some devices first, use pilot. To really remove it from these, pass force: true.',
  );
}

async function checkBeforeWidening(
  ctx: Context,
  stack: EdgeStack,
  present: Environment[],
  joining: Environment[],
  args: StackChanges,
): Promise<void> {
  const rollout = await withWhatRuns(ctx, stack, rolloutOf(stack, present), args);
  const { running, pending, failed } = countsOf(rollout);
  if (present.length === 0 || (running > 0 && pending + failed === 0)) return;
  refuse(
    [
      `${stack.Name} was not widened to ${plural(joining.length, 'more device')}, as it has not proved itself: ${countsInWords(rollout)}.`,
      ...problemsOf(ctx, rollout),
      '',
    ].join('\n'),
    `${failed > 0 ? 'Fix it there' : 'Wait for those devices'} first, or pass force: true.`,
  );
}

/** An agent removes nothing that has left the file, unless Business Edition tells it to prune. */
function leftBehind({ DeployerOptions }: EdgeStack, before: StackSource, after: StackSource): string[] {
  const partsOf = (source: StackSource): string[] =>
    source.type === 'kubernetes'
      ? manifestObjects(source.file).map(({ kind, name }) => `${kind}/${name}`)
      : servicesOf(source).map(({ name }) => name);
  const kept = new Set(partsOf(after));
  const dropped = DeployerOptions?.Prune ? [] : partsOf(before).filter((name) => !kept.has(name));
  return dropped.length > 0 ? [`No longer in the file, but left running on the devices: ${some(dropped)}.`] : [];
}
