// Creating and changing an edge stack, and watching the rollout that follows.

import { poll, waitLimit } from '../../base/call.ts';
import { NotFound, refuse, toolError } from '../../base/errors.ts';
import { omit } from '../../base/json.ts';
import { isSameName } from '../../base/names.ts';
import { manifestObjects } from '../../compose/services.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { EdgeStack } from '../../model/edge.ts';
import { type Result, text } from '../../output/result.ts';
import { edgeStackTouches } from '../../portainer/limits/edge.ts';
import { foresee } from '../../portainer/limits/enforce.ts';
import { lock } from '../../toolkit/locks.ts';
import { assertStored } from '../../toolkit/not-stored.ts';
import { findNoun, lockOf, pathOf, resourceOf } from '../../toolkit/nouns/noun.ts';
import { endWithDiff } from '../../toolkit/with-diff.ts';
import { write } from '../../toolkit/write.ts';
import { newStackName } from '../stacks/find.ts';
import { deviceCount, edgeStacks, readEdgeDevices } from './devices.ts';
import { runPilot } from './pilot.ts';
import { countsInWords, countsOf, rolloutOf } from './rollout.ts';
import { withWhatRuns } from './running.ts';
import { onPreparedDevices } from './stack-data.ts';
import { type Plan, planCreate, planUpdate, type StackChanges } from './stack-plan.ts';
import { DEPLOYMENT_TYPES, edgeSourceOf, problemsOf, readContent } from './stacks.ts';

/** What Portainer keeps for itself. An update is assumed to reset any other field that it is not sent. */
const PORTAINERS_OWN =
  `Id Name Status StatusSummary Version NumDeployments CreationDate CreatedBy CreatedByUserId ProjectPath
  EntryPoint ManifestPath StackFileVersion CurrentDeploymentInfo PreviousDeploymentInfo`.split(/\s+/);

export async function saveEdgeStack(ctx: Context, args: StackChanges): Promise<Result> {
  if (args.create) return createStack(ctx, args);
  const stack = await findNoun(ctx, edgeStacks, args.name).catch((error: unknown) => {
    throw error instanceof NotFound
      ? new NotFound(error.problem, `${error.next} To make it, pass create: true.`)
      : error;
  });
  return args.pilot?.length ? runPilot(ctx, stack, args) : updateStack(ctx, stack, args);
}

function createStack(ctx: Context, args: StackChanges): Promise<Result> {
  if (args.pilot?.length)
    refuse(
      'pilot is for a stack that is running.',
      'Create it with the pilot group in add_groups, and add the rest later.',
    );
  const name = newStackName(args.name);
  const resource = `edge stack ${name}`;
  return write(ctx, {
    locks: [lock('edge stack', name)],
    check: edgeStacks.listTool,
    read: async () => (await edgeStacks.list(ctx)).find(({ Name }) => isSameName(Name, name)),
    async plan(existing) {
      if (existing) refuse(`The ${resource} already exists.`, 'Leave out create to change it, or use another name.');
      const plan = await planCreate(ctx, args, await readEdgeDevices(ctx));
      await foresee(ctx, () => edgeStackTouches(ctx, undefined, { Name: name, ...bodyOf(plan) }));
      return plan;
    },
    preview: (plan) => text([`Would create ${resource} on ${deviceCount(plan.devices)}.`, ...plan.lines].join('\n')),
    async apply(plan) {
      const stack = await ctx.portainer.post<EdgeStack>('/edge_stacks/create/string', { Name: name, ...bodyOf(plan) });
      return watchRollout(ctx, stack, plan, `Created ${resource} on ${deviceCount(plan.devices)}.`, args);
    },
  });
}

function updateStack(ctx: Context, found: EdgeStack, args: StackChanges): Promise<Result> {
  const [resource, path] = [resourceOf(edgeStacks, found), pathOf(edgeStacks, found)];
  const isIdle = (plan: Plan): boolean => plan.lines.length === 0 && !plan.isNewVersion;
  const unchanged = text(`Nothing to change: ${resource} is already so. To deploy it again, pass redeploy: true.`);
  const scope = ({ isNewVersion, deploying }: Plan, { Version }: EdgeStack): string => {
    if (isNewVersion) return `version ${Version + 1} goes to ${deviceCount(deploying)}`;
    return deploying.length > 0
      ? `version ${Version} also goes to ${deviceCount(deploying)}`
      : 'no device deploys anything';
  };
  return write(ctx, {
    locks: [lockOf(edgeStacks, found)],
    check: edgeStacks.listTool,
    async read() {
      const stack = await ctx.portainer.get<EdgeStack>(path);
      return { stack, content: await readContent(ctx, stack) };
    },
    async plan({ stack, content }) {
      const plan = await planUpdate(ctx, args, await readEdgeDevices(ctx), stack, edgeSourceOf(stack, content));
      await foresee(ctx, () => edgeStackTouches(ctx, stack, bodyOf(plan, stack)));
      return plan;
    },
    preview: (plan, { stack }) =>
      isIdle(plan)
        ? unchanged
        : endWithDiff(
            ctx,
            text([`Would save ${resource}: ${scope(plan, stack)}.`, ...plan.lines].join('\n')),
            plan.diff,
          ),
    async apply(plan, { stack }) {
      if (isIdle(plan)) return unchanged;
      // Without UpdateVersion, Portainer answers 200 and throws the file away.
      const body = {
        ...omit(stack, ...PORTAINERS_OWN),
        ...bodyOf(plan, stack),
        UpdateVersion: plan.isNewVersion,
      };
      await onPreparedDevices(ctx, plan.copying ?? [], () => ctx.portainer.put(path, body));
      const now = await ctx.portainer.get<EdgeStack>(path);
      if (plan.isNewVersion && (now.Version <= stack.Version || (await readContent(ctx, now)) !== plan.source.file)) {
        toolError(
          `Portainer accepted the write to ${resource}, but did not store the new version.`,
          'See edge_stack_list.',
        );
      }
      const [before, wanted] = [{ groups: stack.EdgeGroups }, { groups: plan.groups }];
      assertStored(ctx, { before, wanted, now: { groups: now.EdgeGroups } }, { resource, check: edgeStacks.listTool });
      const heading = `Saved ${resource}: ${scope(plan, stack)}.`;
      return endWithDiff(ctx, await watchRollout(ctx, now, plan, heading, args), plan.diff);
    },
  });
}

function bodyOf({ source, groups }: Plan, stack?: EdgeStack): object {
  return {
    StackFileContent: source.file,
    EdgeGroups: groups,
    DeploymentType: source.type === 'kubernetes' ? DEPLOYMENT_TYPES.kubernetes : DEPLOYMENT_TYPES.compose,
    UseManifestNamespaces: stack?.UseManifestNamespaces || namesNamespace(source),
    EnvVars: source.variables ?? stack?.EnvVars,
  };
}

/** Unless told otherwise, an agent deploys into the default namespace. */
function namesNamespace({ type, file }: StackSource): boolean {
  return type === 'kubernetes' && manifestObjects(file).some(({ namespace }) => namespace && namespace !== 'default');
}

async function watchRollout(
  ctx: Context,
  stack: EdgeStack,
  plan: Plan,
  heading: string,
  args: StackChanges,
): Promise<Result> {
  const isSettled = (now: EdgeStack): boolean => {
    const rollout = rolloutOf(now, plan.deploying);
    ctx.progress(`rolling out ${stack.Name}: ${countsInWords(rollout)}`);
    return countsOf(rollout).pending === 0;
  };
  const read = (): Promise<EdgeStack> => ctx.portainer.get<EdgeStack>(pathOf(edgeStacks, stack));
  const now = await poll(read, isSettled, waitLimit(args.timeout_seconds));
  const rollout = await withWhatRuns(ctx, now, rolloutOf(now, plan.devices), { ...args, first: plan.deploying });
  const deploying = new Set(plan.deploying.map(({ Id }) => Id));
  const { failed, pending } = countsOf(rollout.filter(({ device }) => deploying.has(device.Id)));
  return text([heading, ...plan.lines, `Rollout: ${countsInWords(rollout)}.`, ...problemsOf(ctx, rollout)].join('\n'), {
    failed: failed > 0,
    notes: [
      pending > 0 && 'The rollout goes on: do not repeat this. Follow it with edge_stack_list.',
      failed > 0 &&
        'The change is saved, and nothing is undone by itself. Save a correction, call undo, or retry with redeploy: true.',
    ],
  });
}
