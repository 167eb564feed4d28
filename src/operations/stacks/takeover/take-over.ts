// Making a stack of a container or of a Compose project, on the same data. If it does not come up, the original runs again.

import { messageOf, ToolError, toolError } from '../../../base/errors.ts';
import { canonicalImage } from '../../../base/image-reference.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { Context } from '../../../context.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { isPodmanContainer } from '../../../model/docker-engines.ts';
import { COMPOSE_SERVICE, keptName } from '../../../model/docker-labels.ts';
import { some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import { text } from '../../../output/result.ts';
import { isUp, judgeContainers, listContainers } from '../../../portainer/docker/containers.ts';
import { baseRevision, readStored, type Stored } from '../../../portainer/stacks/stored.ts';
import { markValues, maskFile } from '../../../secrets/file.ts';
import { lock } from '../../../toolkit/locks.ts';
import { NOTHING_TO_UNDO } from '../../../toolkit/undo/trail.ts';
import type { Settled } from '../../../toolkit/waiting/containers.ts';
import { describeSettled, settleContainers } from '../../../toolkit/waiting/containers.ts';
import { withDiff } from '../../../toolkit/with-diff.ts';
import { write } from '../../../toolkit/write.ts';
import { PODMAN_NOTE, refuseUnfaithful } from '../../containers/faithful.ts';
import { carry } from '../../data/carry.ts';
import type { Launched } from '../lifecycle/create.ts';
import { recordLaunch, refuseTakenName, stackAt } from '../lifecycle/create.ts';
import type { From } from '../lifecycle/deploy.ts';
import { alreadyDeployed, reachableAt } from '../lifecycle/deploy.ts';
import { launchOnTrial } from '../lifecycle/trial.ts';
import { restoreAccess } from '../lifecycle/undelete.ts';
import { composeStates } from '../runtime/compose.ts';
import { ComposeProject } from '../runtime/compose-project.ts';
import { pullFor, withTagsHeld } from '../runtime/host-images.ts';
import { readBuilt, rebuild } from '../runtime/rebuild.ts';
import { outcome } from '../runtime/report.ts';
import { runtimeOf } from '../runtime/runtimes.ts';
import { stackLabel } from '../session.ts';
import { imageOf } from './generate.ts';
import { wayBackFrom } from './give-back.ts';
import { refuseManaged } from './guards.ts';
import type { Running } from './origin.ts';
import { membersOf } from './origin.ts';
import type { Scene } from './original.ts';
import { makerOf, readScene } from './original.ts';
import type { Takeover } from './plan.ts';
import { planTakeover } from './plan.ts';
import { readRepeated } from './repeat.ts';
import { isKeptFor, StepAside, wayBack } from './step-aside.ts';

export function takeOver(ctx: Context, origin: Running, args: From): Promise<Result> {
  const { environment } = origin;
  const name = args.stack;
  const what = `the ${origin.kind} ${origin.name} as the ${stackLabel(name, environment)}`;
  let revision: string | undefined;
  return write<undefined, Takeover | Stored>(ctx, {
    locks: [
      lock('stack', name, environment),
      lock(origin.kind === 'container' ? 'container' : 'stack', origin.name, environment),
    ],
    check: 'stack_inspect',
    read: async () => undefined,
    async plan() {
      const [existing, all] = await Promise.all([
        stackAt(ctx, { environment, name }),
        listContainers(ctx, environment),
      ]);
      const members = membersOf(origin, all);
      const isDone = (each: ContainerSummary): boolean => isKeptFor(each, name) || makerOf(each.Labels) === name;
      if (existing && members.length > 0 && members.every(isDone)) return readRepeated(ctx, existing, args);
      await refuseManaged(ctx, origin, members);
      if (existing) await refuseTakenName(ctx, { environment, name });
      const scene = await readScene(ctx, environment, members, all);
      for (const { container, blueprint } of scene.originals.filter((each) => isPodmanContainer(each.container))) {
        await refuseUnfaithful(ctx, environment, container, blueprint);
        ctx.note(PODMAN_NOTE);
      }
      return planTakeover(ctx, environment, scene, args);
    },
    wayBack: (plan) => ('stack' in plan ? NOTHING_TO_UNDO : wayBackFrom(plan, revision)),
    preview(plan) {
      if ('stack' in plan) return text(`The ${stackLabel(name, environment)} has taken it over already.`);
      const file = markValues(maskFile(plan.source.file, ctx.policy())).text;
      return text(withDiff(ctx, `Would take over ${what}, with this file:`, [file.trimEnd()]), {
        notes: notesOn(ctx, plan).map((note) => `Once applied: ${note}`),
      });
    },
    async apply(plan) {
      if ('stack' in plan) return alreadyDeployed(ctx, environment, plan);
      const result = await apply(ctx, plan, what);
      const stack = await stackAt(ctx, plan);
      revision = stack && baseRevision(await readStored(ctx, stack, 0));
      return result;
    },
  });
}

function notesOn(ctx: Context, { scene, name, source, notes, copies }: Takeover): string[] {
  const { project, originals } = scene;
  const variables = (source.variables ?? []).map((each) => each.name);
  const kept = some(originals.map((each) => keptName(each.name, name)));
  return [
    ...notes,
    variables.length > 0 && `Stack variables: ${some(variables, 30)}.`,
    !originals.some(({ summary }) => isUp(summary)) && 'It was stopped, and the stack starts it.',
    'Files outside volumes and mounts are not carried over to a new container.',
    project && `Do not run docker compose for ${project} on the host any more: it would act on the same data.`,
    project !== name && `Kept stopped, until docker_remove: ${kept}.`,
    project !== name && (copies.length === 0 && ctx.config.historySize > 0 ? 'undo goes back.' : wayBack(scene, name)),
  ].filter((note) => typeof note === 'string');
}

async function apply(ctx: Context, plan: Takeover, what: string): Promise<Result> {
  const { environment, name, scene, seen } = plan;
  const project = new ComposeProject(ctx, environment, name);
  const summaries = scene.originals.map(({ summary, service }) => ({
    ...summary,
    Labels: { ...summary.Labels, [COMPOSE_SERVICE]: service },
  }));
  // Of something that is stopped altogether, nothing is excused and nothing stays stopped.
  const known = summaries.some(isUp) ? summaries : [];
  const before = composeStates(await judgeContainers(ctx, environment, known), []);
  const stopped = await project.stoppedAmong(known);
  await pullFor(
    ctx,
    environment,
    servicesOf(seen).filter(({ image = '' }) => !heldTags(scene).has(canonicalImage(image))),
    [],
    false,
  );
  const original = scene.project === name ? await inPlace(project, plan) : new StepAside(ctx, environment, scene, name);
  let launched: Launched;
  try {
    await original.go();
    await carry(ctx, { environment, stack: name, copies: plan.copies });
    launched = await withTagsHeld(ctx, environment, heldTags(scene), () => launchOnTrial(ctx, plan, before));
  } catch (error) {
    return putBack(ctx, plan, () => original.comeBack(), error);
  }
  const { stack } = launched;
  const isChanged = (await project.stopAgain(stopped)).length > 0;
  const after = isChanged ? await runtimeOf(ctx, environment, 'compose', stack).observe(seen) : launched.after;
  await recordLaunch(ctx, plan, { stack, after }, { event: 'deploy', summary: 'taken over' });
  await restoreAccess(ctx, stack, scene.originals[0]?.container.Portainer?.ResourceControl);
  return outcome(ctx, {
    done: `Took over ${what}`,
    before: before.length > 0 ? before : undefined,
    after,
    notes: [reachableAt(ctx, environment, after), ...notesOn(ctx, plan)],
    whenUnwell: 'It was unhealthy before too. See logs, then fix it with stack_update.',
  });
}

const heldTags = (scene: Scene): Map<string, string> =>
  new Map(scene.originals.map((each) => [canonicalImage(imageOf(each, scene)), each.container.Image]));

/** Under the project's own name, Compose replaces the containers that differ, and a failure removes them all. */
async function inPlace(
  project: ComposeProject,
  { asItRuns, seen }: Takeover,
): Promise<Pick<StepAside, 'go' | 'comeBack'>> {
  const { ctx, environment, name } = project;
  const built = await readBuilt(project, asItRuns);
  return {
    // A service that an edit has renamed must not run twice on one volume.
    go: () => runtimeOf(ctx, environment, 'compose', { Name: name }).removeDropped(asItRuns, seen),
    async comeBack() {
      await rebuild(project, built);
      return settleContainers(ctx, environment, (await project.containers()).filter(isUp));
    },
  };
}

async function putBack(
  ctx: Context,
  plan: Takeover,
  comeBack: () => Promise<Settled[]>,
  cause: unknown,
): Promise<never> {
  const problem = messageOf(cause).trimEnd();
  const byHand =
    plan.scene.project === plan.name
      ? 'To go back, call stack_delete if the stack exists, then run docker compose up -d in its folder on the host.'
      : wayBack(plan.scene, plan.name);
  const restore = async (): Promise<Settled[]> => {
    if (await stackAt(ctx, plan)) toolError('The stack exists, and may be using the data.', '');
    return comeBack();
  };
  const settled = await restore().catch((error: unknown) =>
    toolError(
      `${problem}\nThe original was not put back. ${messageOf(error)}`,
      `See stack_list and container_list. ${byHand}`,
    ),
  );
  return toolError(
    [problem, 'The original was put back.', ...settled.map(describeSettled), ''].join('\n'),
    `${cause instanceof ToolError ? cause.next : 'Call again.'} What the stack wrote to the data meanwhile is not undone.`,
  );
}
