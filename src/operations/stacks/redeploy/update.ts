import { refuse } from '../../../base/errors.ts';
import { applyAndDescribe, type FileChanges } from '../../../compose/changes.ts';
import { unsetVariables } from '../../../compose/check.ts';
import { withWrittenImages } from '../../../compose/images.ts';
import { referencedNames } from '../../../compose/interpolation.ts';
import { resolveService } from '../../../compose/slots.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { isFromGit, STATUS, withInterval } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/deploying.ts';
import { fullReferences, shortReference, withOtherFilesOf } from '../../../portainer/stacks/git.ts';
import { baseRevision, readStored } from '../../../portainer/stacks/stored.ts';
import { MASK } from '../../../secrets/mask.ts';
import { checkBase } from '../../../toolkit/base-revision.ts';
import { checkFile } from '../../../toolkit/check-file.ts';
import { refuseClaims } from '../../data/backups/subject.ts';
import type { DataChoice } from '../../data/decide.ts';
import { NO_DATA } from '../../data/decide.ts';
import { intervalOf } from '../../git-sources/polling.ts';
import { findStack, type StackName } from '../find.ts';
import { AS_FOUND, keep, type Pins, pinsInForce } from '../history/revisions.ts';
import { ComposeProject } from '../runtime/compose-project.ts';
import { serviceLines } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import { changeStack, type Session } from '../session.ts';
import { variablesFrom } from './copy-variables.ts';
import { checkGitTarget, gitNotes, gitTarget, saveGitTarget, startsTimer } from './git-target.ts';
import { planRedeploy, type Redeploy, refuseStopped, type Target } from './plan.ts';
import { previewRedeploy } from './preview.ts';
import { redeploy } from './redeploy.ts';

export interface Update extends FileChanges {
  readonly pull?: boolean;
  readonly recreate?: boolean;
  readonly prune?: boolean;
  readonly data?: DataChoice;
  readonly backup?: boolean;
  readonly start?: boolean;
  readonly base_revision?: string;
  readonly reference?: string;
  readonly auto_update?: string;
  readonly git_username?: string;
  readonly git_token?: string;
}

type Plan = Redeploy & { readonly onlySaves?: boolean };

interface Request extends Update, StackName {
  readonly from?: string;
  readonly copy_env?: readonly string[];
}

export async function updateStack(ctx: Context, { from, copy_env, ...given }: Request): Promise<Result> {
  if (from && !copy_env?.length) refuse('from goes with copy_env.', 'To copy a whole stack, use stack_deploy.');
  const copied = copy_env?.length ? await variablesFrom(ctx, from, copy_env, given.services) : undefined;
  const args = copied ? { ...given, set_env: new Map([...copied, ...(given.set_env ?? [])]) } : given;
  const onlyMasks = sendsOnlyMasks(args);
  const unchanged = ({ notes }: Plan): Result => text('Nothing to change.', { notes });
  return changeStack<Plan>(ctx, await findStack(ctx, args), {
    plan: (session) => planUpdate(session, args),
    preview(plan, session) {
      if (onlyMasks) return unchanged(plan);
      return plan.onlySaves
        ? text([`Would save, without deploying, ${session.label}:`, ...plan.lines].join('\n'))
        : previewRedeploy(plan, session);
    },
    apply: async (plan, session) =>
      onlyMasks ? unchanged(plan) : plan.onlySaves ? save(plan, session) : redeploy(plan, session),
  });
}

/** Unlike a call with no change at all, this one does not ask for a redeploy. */
function sendsOnlyMasks({ set_env = new Map(), ...args }: Update): boolean {
  const others = [
    args.content,
    args.edits?.length,
    args.images?.size,
    args.unset_env?.length,
    args.pull,
    args.recreate,
    args.start,
    args.reference,
    args.auto_update,
    args.git_token,
  ];
  return set_env.size > 0 && [...set_env.values()].every((value) => value === MASK) && !others.some(Boolean);
}

export async function planUpdate(session: Session, args: Update): Promise<Plan> {
  const { stack, source, runtime } = session;
  if (args.pull && source.type === 'kubernetes')
    refuse(
      'Kubernetes pulls images itself, as imagePullPolicy says.',
      'Give a new tag in images, or restart the pods with stack_control.',
    );
  if (args.backup && source.type === 'kubernetes') refuseClaims();
  if (args.services?.length && !args.pull && !args.recreate && !args.set_env?.size && !args.unset_env?.length)
    refuse(
      'services narrows pull, recreate, set_env and unset_env, and none was given.',
      'Add one of them. To restart, use stack_control or container_control.',
    );
  if (isFromGit(stack) && (args.content !== undefined || args.edits?.length)) refuseFileEdit(session, 'This');
  checkBase(args, () => ({
    label: session.label,
    revision: baseRevision(session),
    tool: 'stack_inspect',
    changedBy: stack.UpdatedBy,
  }));
  const target = await (isFromGit(stack) ? gitUpdate(session, args) : fileUpdate(session, args));
  const before = await runtime.observe(source);
  const isStopped = !args.start && (stack.Status === STATUS.stopped || (await wasStoppedByHand(session, before)));
  if (target.git && !args.start && !args.pull && !args.recreate && !args.reference) {
    const changesVariables = args.set_env?.size || args.unset_env?.length || args.images?.size;
    const changesSettings = args.auto_update ?? args.git_token;
    const wakes = isStopped && (await startsTimer(session, target.git));
    if (isStopped ? (changesVariables || changesSettings) && !wakes : changesSettings && !changesVariables)
      return { ...target, before, recreate: [], data: { ...NO_DATA, mounts: new Map(), moves: [] }, onlySaves: true };
  }
  return isStopped ? refuseStopped(session) : planRedeploy(session, target, before);
}

/** Containers stopped outside Portainer leave the stack marked as active. A job that has finished is not stopped. */
async function wasStoppedByHand(
  { ctx, environment, stack, source }: Session,
  states: readonly ServiceState[],
): Promise<boolean> {
  if (source.type !== 'compose' || states.some(({ instance, level }) => instance && level !== 'idle')) return false;
  const project = new ComposeProject(ctx, environment, stack.Name);
  return (await project.stoppedAmong(await project.containers())).length > 0;
}

function common(args: Update, source: StackSource): Omit<Target, 'source' | 'lines' | 'notes'> {
  const resolve = (name: string): string => resolveService(source, name);
  const chosen = args.services?.length ? args.services.map(resolve) : 'all';
  const parts = [
    (args.content !== undefined || args.edits?.length) && 'file edited',
    args.images?.size && `image of ${some([...args.images.keys()], 4)}`,
    args.set_env?.size && `set ${some([...args.set_env.keys()], 4)}`,
    args.unset_env?.length && `unset ${some(args.unset_env, 4)}`,
    args.reference && `reference ${args.reference}`,
    args.pull && 'pulled',
    args.recreate && 'recreated',
  ].filter(Boolean);
  return {
    pull: args.pull ? chosen : undefined,
    recreate: args.recreate ? chosen : undefined,
    renamedImages: [...(args.images?.keys() ?? [])].map(resolve),
    removesDropped: args.prune,
    choice: args.data,
    backup: args.backup ?? 'auto',
    starts: args.start ? 'too' : undefined,
    verb: parts.length > 0 ? 'Updated' : 'Redeployed',
    event: { event: 'update', summary: parts.join('; ') || 'redeployed' },
  };
}

async function fileUpdate(session: Session, args: Update): Promise<Target> {
  const { ctx, stack, source: stored, history, label } = session;
  const gitOnly = (['reference', 'auto_update', 'git_username', 'git_token'] as const).find((name) => args[name]);
  if (gitOnly) refuse(`The ${label} is not from git, so it takes no ${gitOnly}.`, `Leave ${gitOnly} out.`);

  const pins = pinsInForce(stored, (await history.latest(stack))?.pins);
  const lifted = pinsToLift(pins, args, stored);
  // Text that the caller sends was read with the pins in it.
  const base = args.content !== undefined || args.edits?.length ? stored : lift(stored, lifted);
  const changed = await applyAndDescribe(base, args, ctx.policy());
  const source = lift(changed, lifted);
  await checkFile(ctx, source, { before: stored });
  const liftedNames = Object.keys(lifted);
  return {
    ...common(args, source),
    source,
    pins,
    lines: changed.lines,
    notes: [
      ...changed.notes,
      liftedNames.length > 0 && `This lifts the digest that a rollback pinned for ${some(liftedNames)}.`,
    ],
  };
}

/** A digest outweighs a tag, so a pin goes with a pull and with any change to the image that it holds. */
function pinsToLift(pins: Pins, args: Update, source: StackSource): Pins {
  const entries = Object.entries(pins);
  const isAmong = (names: Iterable<string>, service: string): boolean =>
    [...names].some((name) => resolveService(source, name) === service);
  return Object.fromEntries(
    entries.filter(
      ([service, { was }]) =>
        (args.pull && (!args.services?.length || isAmong(args.services, service))) ||
        isAmong(args.images?.keys() ?? [], service) ||
        referencedNames(was).some((name) => args.set_env?.has(name) || args.unset_env?.includes(name)),
    ),
  );
}

function lift(source: StackSource, pins: Pins): StackSource {
  return withWrittenImages(
    source,
    new Map(Object.entries(pinsInForce(source, pins)).map(([service, { was }]) => [service, was])),
  );
}

async function gitUpdate(session: Session, args: Update): Promise<Target> {
  const { ctx, stack, source: stored } = session;

  if (args.git_username && !args.git_token) refuse('git_username needs git_token.', 'Give both.');

  const references = args.reference ? fullReferences(args.reference) : undefined;
  const autoUpdate = args.auto_update
    ? withInterval(stack.AutoUpdate, intervalOf(args.auto_update, stack.AutoUpdate?.Interval))
    : undefined;
  const git = await gitTarget(session, { ...args, references, autoUpdate });
  const checkedOut = { ...stored, file: git.file };
  const base = git.isFetched ? await withOtherFilesOf(ctx, git.repository, checkedOut) : checkedOut;
  const source = await applyAndDescribe(base, args, ctx.policy());
  if (source.file !== base.file) refuseFileEdit(session, 'A value written in the file, and not taken from a variable,');
  const unset = git.isFetched ? [] : unsetVariables(source).filter((name) => args.unset_env?.includes(name));
  const lines = [
    ...source.lines,
    args.reference &&
      `reference: ${shortReference(stack.GitConfig?.ReferenceName ?? '')} -> ${shortReference(args.reference)}`,
    args.auto_update && `auto_update: ${stack.AutoUpdate?.Interval || 'off'} -> ${autoUpdate?.Interval || 'off'}`,
    autoUpdate?.Interval === '' && 'A call to its webhook still deploys; webhook_delete ends that.',
    args.git_token && `git login: set${stack.GitSourceId ? ', for every stack on this git source' : ''}`,
  ];
  return {
    ...common(args, source),
    source,
    git: await checkGitTarget(session, git, source),
    lines: lines.flatMap((line) => line || []),
    notes: [
      ...source.notes,
      ...gitNotes(git, source),
      unset.length > 0 && `The file still uses ${some(unset)}, which only a .env in the repository can now supply.`,
    ],
  };
}

function refuseFileEdit({ stack: { GitConfig: git }, label }: Session, what: string): never {
  return refuse(
    `${what} can change only in git: the file of the ${label} is ${git?.ConfigFilePath} in ${git?.URL}, and editing it in Portainer would cut that link for good.`,
    `Nothing was changed. Commit the change to ${shortReference(git?.ReferenceName ?? '')}, then call stack_update with only the stack.`,
  );
}

async function save({ git, source, before, event, lines }: Plan, session: Session): Promise<Result> {
  const { ctx, stack, history, label } = session;
  await session.authorship.expectUnchanged();
  await keep(history, session, before, AS_FOUND);
  if (git) await saveGitTarget(session, git, source, true);
  await keep(history, await readStored(ctx, stack, DEPLOY_LIMIT_MS), before, event);
  const services =
    stack.Status === STATUS.stopped
      ? ['It stays stopped; the change applies when it is started.']
      : serviceLines(before);
  return text([`Saved, without deploying, ${label}:`, ...lines, ...services].join('\n'));
}
