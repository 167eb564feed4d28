import { isDeepStrictEqual } from 'node:util';
import { currentCall } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import { projectOf } from '../../../compose/project.ts';
import { serviceOfEither, withServicesFrom } from '../../../compose/services-back.ts';
import { type StackSource, variableChanges } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { isFromGit, STATUS } from '../../../model/stacks.ts';
import { age, some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import {
  canPreview,
  repositoryOf,
  shortCommit,
  shortReference,
  withOtherFilesOf,
} from '../../../portainer/stacks/git.ts';
import { maskedFileDiff } from '../../../secrets/diff.ts';
import { checkFile } from '../../../toolkit/check-file.ts';
import { fillLines } from '../../data/backups/restore-plan.ts';
import { describeBackup } from '../../data/backups/store.ts';
import { refuseClaims } from '../../data/backups/subject.ts';
import type { DataChoice } from '../../data/decide.ts';
import { findStack, hasStackNamed, pickStack, type StackName, stacksIn } from '../find.ts';
import type { Revision, Snapshot } from '../history/format.ts';
import { pinMovedTags } from '../history/pins.ts';
import { choices, isSameSource, revisionNumbered, snapshotOf, sourceOfRevision } from '../history/revisions.ts';
import { planRestoreOf } from '../redeploy/backup.ts';
import { checkGitTarget, gitNotes, gitTarget } from '../redeploy/git-target.ts';
import { planRedeploy, type Redeploy, refuseStopped, type Target } from '../redeploy/plan.ts';
import { previewRedeploy } from '../redeploy/preview.ts';
import { redeploy } from '../redeploy/redeploy.ts';
import { isSameImage, MIGRATIONS_STAY } from '../runtime/report.ts';
import { changeStack, type Session } from '../session.ts';
import { backupsFor, withItsVolumes } from './rollback-data.ts';
import { findDeleted, undelete } from './undelete.ts';

export interface Rollback extends StackName {
  readonly revision?: number;
  readonly start?: boolean;
  readonly services?: readonly string[];
  readonly data?: DataChoice | 'restore';
  readonly git_token?: string;
}

export async function rollbackStack(ctx: Context, args: Rollback): Promise<Result> {
  const living = await stacksIn(ctx, args.environment);
  const isLiving = hasStackNamed(living, args.stack);
  const deleted = isLiving ? undefined : await findDeleted(ctx, args);
  if (deleted && (args.services?.length || args.data === 'restore'))
    refuse(
      `The stack ${deleted.last.name} was deleted, and comes back whole, on the volumes that it left.`,
      'Call without services and data. data_restore can then put a backup back.',
    );
  if (deleted) return undelete(ctx, deleted, { ...args, data: args.data as DataChoice | undefined });
  return changeStack(ctx, isLiving ? pickStack(living, args.stack) : await findStack(ctx, args), {
    plan: (session) => planRollback(session, args),
    preview: previewRedeploy,
    apply: redeploy,
  });
}

async function planRollback(session: Session, args: Rollback): Promise<Redeploy> {
  const { ctx, stack, environment, source, runtime } = session;
  const before = await runtime.observe(source);
  const now = snapshotOf(session, before, (await session.history.latest(stack))?.pins);
  const revision = await chooseRevision(session, now, args);
  const restores = args.data === 'restore';
  if (stack.Status === STATUS.stopped && !args.start) refuseStopped(session);
  if (args.data === 'restore' && source.type === 'kubernetes') refuseClaims();
  const whole = await withItsVolumes(session, revision, before);
  const services = args.services?.length
    ? args.services.map((name) => serviceOfEither(source, whole, name))
    : undefined;
  const old = services ? await withOnly(session, whole, services) : whole;
  const [backup, ...moreBackups] = await backupsFor(session, revision, services, restores);
  const aim = services ? narrowed(revision, services, now) : revision;
  const pinned = await pinMovedTags(ctx, environment, aim, old, before);
  const back = isFromGit(stack)
    ? await backInGit(session, aim, old, args, pinned.notes)
    : {
        source: pinned.source,
        pins: pinned.pins,
        lines: [await maskedFileDiff(source.file, pinned.source.file, ctx.policy())],
        notes: [],
      };
  const downgraded = before.flatMap(({ name, image }) => {
    const then = aim.images[name];
    return then && !(image && isSameImage(then, image)) ? name : [];
  });
  const target: Target = {
    ...back,
    removesDropped: true,
    // Storage that the stack has moved to since is left, and the backup goes where the revision had it.
    choice: args.data === 'restore' ? 'leave' : args.data,
    starts: args.start ? 'too' : undefined,
    verb: 'Rolled back',
    event: {
      event: 'rollback',
      summary: `${services ? `${some(services, 4)} ` : ''}back to revision ${revision.number}${restores ? ', with its data' : ''}`,
      changesData: restores,
    },
    lines: [
      `back to revision ${revision.number}, from ${age(revision.savedAt)} ago`,
      ...back.lines,
      ...variableChanges(source.variables, old.variables),
    ].filter(Boolean),
    notes: [
      ...back.notes,
      ...pinned.notes,
      !restores && downgraded.length > 0 && MIGRATIONS_STAY,
      !restores &&
        backup &&
        `A backup exists (${describeBackup(backup.backup)}): stack_rollback with revision ${revision.number}${services ? ', these services' : ''} and data: "restore" puts it back.`,
      currentCall().tool === 'stack_rollback' &&
        `Another stack_rollback${args.data === 'restore' ? ' with data: "restore"' : ''} undoes this; revision goes further back.`,
    ],
  };
  const plan = await planRedeploy(session, target, before);
  if (!restores || !backup) return plan;
  const restore = await planRestoreOf(plan, session, [backup, ...moreBackups], downgraded);
  const lines = [
    `data from ${[backup, ...moreBackups].map((each) => describeBackup(each.backup)).join(', and ')}:`,
    ...fillLines(restore),
  ];
  return { ...plan, restore, lines: [...plan.lines, ...lines], notes: [...restore.notes, ...plan.notes] };
}

async function withOnly(
  { ctx, stack, source }: Session,
  old: StackSource,
  services: readonly string[],
): Promise<StackSource> {
  const repository = repositoryOf(stack);
  const whole = async (each: StackSource): Promise<StackSource> =>
    repository && canPreview(repository) ? withOtherFilesOf(ctx, repository, each) : each;
  const mixed = withServicesFrom(await whole(source), await whole(old), services);
  if (!repository) await checkFile(ctx, mixed, { before: source });
  return mixed;
}

/** The revision as far as it concerns these services. The others keep their pins, and a git stack its reference. */
function narrowed(revision: Revision, services: readonly string[], now: Snapshot): Revision {
  const only = <T>(record: Record<string, T>, isNamed = true): Record<string, T> =>
    Object.fromEntries(Object.entries(record).filter(([name]) => services.includes(name) === isNamed));
  const pins = { ...only(now.pins, false), ...only(revision.pins) };
  return { ...revision, pins, images: only(revision.images), git: now.git };
}

/** By default, the state before our last change, to `services` if given, and only while that change is the last that anyone made. */
async function chooseRevision({ history, stack, label }: Session, now: Snapshot, args: Rollback): Promise<Revision> {
  const { revision: wanted, services = [] } = args;
  const revisions = await history.revisions(stack);
  const [previous, latest] = [revisions.at(-2), revisions.at(-1)];
  if (!history.isEnabled)
    refuse('No history is kept, as PORTAINER_MCP_HISTORY is 0.', 'Make the change back with stack_update.');
  if (!latest)
    refuse(
      `No earlier state of the ${label} is kept: only changes made through this server can be undone.`,
      'Make the change back with stack_update.',
    );
  if (wanted !== undefined) return revisionNumbered(revisions, wanted);
  const next = `Choose a revision: ${choices(revisions)}.`;
  if (!isSameSource(now, latest) || (latest.event === 'found' && previous))
    refuse(
      `The ${label} was changed by someone else, or by auto-update, after the last write from here; a rollback would undo that too.`,
      next,
    );
  if (revisions.length === 1 && latest.number === 1)
    refuse(`The ${label} has no earlier revision.`, 'Change it with stack_update, or remove it with stack_delete.');
  const own = revisions.findLast((each) => services.some((name) => differsIn(name, each, latest)));
  if (own && own.environmentId === latest.environmentId) return own;
  if (previous && previous.environmentId !== latest.environmentId)
    refuse(`The last change moved the ${label} here.`, `Move it back with stack_control, action migrate. Or: ${next}`);
  if (previous && previous.name !== latest.name)
    refuse(
      `The last change renamed the ${label}.`,
      `Rename it back to ${previous.name} with stack_control. Or: ${next}`,
    );
  if (previous?.number !== latest.number - 1)
    refuse(`The file of revision ${latest.number - 1} is damaged or gone.`, next);
  return previous;
}

/** Its storage is compared as it ran, since the file also changes when a volume is only named there. */
function differsIn(service: string, a: Revision, b: Revision): boolean {
  const settings = (revision: Revision): unknown =>
    revision.type !== 'kubernetes' && {
      ...projectOf(sourceOfRevision(revision)).services.get(service),
      volumes: undefined,
    };
  const places = ({ mounts }: Revision): unknown => mounts[service]?.map(({ path, name }) => [path, name]);
  const [then, now] = [a.images[service], b.images[service]];
  const hasOtherImage = then !== undefined && now !== undefined && !isSameImage(then, now);
  return hasOtherImage || !isDeepStrictEqual([settings(a), places(a)], [settings(b), places(b)]);
}

async function backInGit(
  session: Session,
  revision: Revision,
  old: StackSource,
  args: Rollback,
  imageNotes: readonly string[],
): Promise<Pick<Target, 'source' | 'git' | 'lines' | 'notes'>> {
  const { stack, source: now } = session;
  const { reference = '', commit } = revision.git ?? {};
  const { ReferenceName = '', ConfigHash, URL } = stack.GitConfig ?? {};
  const isSameReference = reference === ReferenceName;
  const range = `${shortCommit(commit)}..${shortCommit(ConfigHash)}`;
  const revert =
    isSameReference &&
    commit !== ConfigHash &&
    `Portainer cannot deploy the earlier commit ${shortCommit(commit)}. To undo ${shortCommit(ConfigHash)}, run "git revert ${range}" in ${URL}, push, and call stack_update.`;
  if (isSameReference && variableChanges(now.variables, old.variables).length === 0)
    refuse(
      `Revision ${revision.number} has the same variables and reference, so nothing was changed.`,
      [revert, ...imageNotes].filter(Boolean).join(' ') || 'Choose another revision from stack_inspect.',
    );
  const git = await gitTarget(session, {
    git_token: args.git_token,
    references: isSameReference ? undefined : [reference],
  });
  const source = { ...old, file: git.file };
  return {
    source,
    git: await checkGitTarget(session, git, source),
    lines: isSameReference ? [] : [`reference: ${shortReference(ReferenceName)} -> ${shortReference(reference)}`],
    notes: [
      revert,
      !isSameReference &&
        `Portainer deploys the newest commit of ${shortReference(reference)}; revision ${revision.number} ran ${shortCommit(commit)}.`,
      ...gitNotes(git, source),
    ],
  };
}
