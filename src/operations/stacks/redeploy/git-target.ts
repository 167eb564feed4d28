import { refuse, toolError } from '../../../base/errors.ts';
import { projectOf } from '../../../compose/project.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { AutoUpdate, Stack } from '../../../model/stacks.ts';
import { hasStatus } from '../../../portainer/failure.ts';
import { markChanged, pollsSources, withPolling } from '../../../portainer/git-sources.ts';
import {
  asCheckedOut,
  canPreview,
  fetchFile,
  gitFailure,
  isUnknownReference,
  type Repository,
  repositoryOf,
} from '../../../portainer/stacks/git.ts';
import { saveGitSettings } from '../../../portainer/stacks/requests.ts';
import { stackPath } from '../../../portainer/stacks/stored.ts';
import { checkFile } from '../../../toolkit/check-file.ts';
import { assertStored } from '../../../toolkit/not-stored.ts';
import { isSameInterval, planPolling, setPolling } from '../../git-sources/polling.ts';
import type { Session } from '../session.ts';

export interface GitWish {
  /** Full references, of which the first that exists is meant. By default, the stack's own. */
  readonly references?: readonly string[];
  readonly git_username?: string;
  readonly git_token?: string;
  /** Null switches it off, and undefined keeps it. */
  readonly autoUpdate?: AutoUpdate | null;
}

/** Where a git stack is to be deployed from. */
export interface GitTarget extends GitWish {
  readonly repository: Repository;
  /** The file at the reference, or else the one last deployed. */
  readonly file: string;
  readonly isFetched: boolean;
  /** Whether `seen` is all that will be deployed. */
  readonly isSeen?: boolean;
  /** With the variables of the repository's `.env`. */
  readonly seen?: StackSource;
}

const autoUpdateOf = (stack: Stack, { autoUpdate }: GitWish): Stack['AutoUpdate'] =>
  autoUpdate === undefined ? stack.AutoUpdate : autoUpdate;

/** Before 2.44, saving an interval starts its timer, which would start a stopped stack at the next commit. */
export async function startsTimer({ ctx, stack }: Session, wish: GitWish = {}): Promise<boolean> {
  return Boolean(autoUpdateOf(stack, wish)?.Interval) && !(await pollsSources(ctx));
}

/** The source that polls for the stack, if `wanted` takes another interval there. */
async function sourceToChange(ctx: Context, stack: Stack, wanted: Stack['AutoUpdate']): Promise<number | undefined> {
  if (isSameInterval(stack.AutoUpdate?.Interval, wanted?.Interval) || !(await pollsSources(ctx))) return undefined;
  return (
    stack.GitSourceId ??
    refuse(
      `Portainer does not show the git source that polls for ${stack.Name}.`,
      'Set auto_update with git_source_save.',
    )
  );
}

export async function gitTarget({ ctx, stack, content, label }: Session, wish: GitWish): Promise<GitTarget> {
  const stored =
    repositoryOf(stack) ??
    toolError(`Portainer does not show the git settings of the ${label}.`, 'Ask for access to its git source.');
  const polling = await sourceToChange(ctx, stack, autoUpdateOf(stack, wish));
  if (polling) await planPolling(ctx, polling, wish.autoUpdate?.Interval ?? '', stack);
  const Username = wish.git_username ?? stored.Authentication?.Username ?? 'git';
  const repository = wish.git_token
    ? { ...stored, SourceID: undefined, Authentication: { Username, Password: wish.git_token } }
    : stored;
  if (!canPreview(repository)) return { ...wish, repository, file: content, isFetched: false };
  return {
    ...wish,
    ...(await fetchFile(ctx, repository, wish.references ?? [repository.ReferenceName])),
    isFetched: true,
  };
}

/** Checks `source` as far as the repository can be read. */
export async function checkGitTarget(
  { ctx, stack, source: before }: Session,
  git: GitTarget,
  source: StackSource,
): Promise<GitTarget> {
  const seen = git.isFetched ? await asCheckedOut(ctx, git.repository, source) : source;
  const isPartial =
    seen.type !== 'kubernetes' ? projectOf(seen).unread.length > 0 : Boolean(stack.AdditionalFiles?.length);
  await checkFile(ctx, seen, { before, hasUnseenVariables: !git.isFetched });
  return { ...git, seen, isSeen: git.isFetched && !isPartial };
}

export function gitNotes({ isFetched }: GitTarget, { type }: StackSource): (string | false)[] {
  return [
    type === 'compose' && 'Portainer recreates every container of a git stack.',
    !isFetched && 'This Portainer cannot show a private repository, so its newest commit was not checked beforehand.',
  ];
}

/**
 * Stores the settings that a redeploy does not: a new login and auto-update. Portainer looks the reference up before
 * it stores anything, so this also finds the one that is meant when the repository cannot be read.
 */
export async function saveGitTarget(
  session: Session,
  git: GitTarget,
  source: StackSource,
  always = false,
): Promise<Repository> {
  const { ctx, stack } = session;
  const unproven = git.isFetched ? undefined : git.references;
  // From 2.41 a redeploy takes an empty reference, the default branch, to mean "keep the stored one".
  const isToDefault = git.references?.[0] === '';
  if (!always && !unproven && !isToDefault && !git.git_token && git.autoUpdate === undefined) return git.repository;
  const references = unproven ?? [git.repository.ReferenceName];
  const autoUpdate = autoUpdateOf(stack, git);
  // First, since a user may be allowed to change the stack but not its source.
  const polling = await sourceToChange(ctx, stack, autoUpdate);
  if (polling) await setPolling(ctx, polling, autoUpdate?.Interval ?? '', stack);
  for (const [index, ReferenceName] of references.entries()) {
    const repository = { ...git.repository, ReferenceName };
    try {
      await saveGitSettings(ctx, stack, source, repository, autoUpdate);
    } catch (error) {
      if (isUnknownReference(error) && index < references.length - 1) continue;
      if (polling) await setPolling(ctx, polling, stack.AutoUpdate?.Interval ?? '', stack);
      // The attempt has stopped the auto-update timer, and saving the old settings starts it again.
      if (await startsTimer(session))
        await restoreGitSettings(session).catch(() =>
          ctx.note('Auto-update is paused until the git settings are saved again.'),
        );
      if (hasStatus(error, 500)) gitFailure(repository, references, error);
      throw error;
    }
    if (stack.GitSourceId && git.git_token) markChanged(stack.GitSourceId);
    await confirmSaved(session, {
      ...stack,
      GitConfig: repository,
      AutoUpdate: autoUpdate,
      Env: [...(source.variables ?? [])],
    });
    return repository;
  }
  return git.repository;
}

async function confirmSaved({ ctx, stack, label }: Session, wanted: Stack): Promise<void> {
  const now = await withPolling(ctx, await ctx.portainer.get<Stack>(stackPath(stack)));
  const described = ({ GitConfig, AutoUpdate, Env }: Stack): Record<string, unknown> => ({
    reference: GitConfig?.ReferenceName,
    git_username: GitConfig?.Authentication?.Username,
    auto_update: AutoUpdate?.Interval || 'off',
    webhook: AutoUpdate?.Webhook || undefined,
    variables: Env ?? [],
  });
  const outcome = { before: described(stack), wanted: described(wanted), now: described(now) };
  assertStored(ctx, outcome, { resource: `the ${label}`, check: 'stack_inspect' });
}

/** Puts back the variables, the reference and auto-update. A login that was proven to work stays. */
export async function restoreGitSettings({ ctx, stack, source }: Session, now = stack): Promise<void> {
  const repository = repositoryOf(now);
  const ReferenceName = stack.GitConfig?.ReferenceName ?? '';
  if (repository) await saveGitSettings(ctx, stack, source, { ...repository, ReferenceName }, stack.AutoUpdate);
  const polling = await sourceToChange(ctx, now, stack.AutoUpdate);
  if (polling) await setPolling(ctx, polling, stack.AutoUpdate?.Interval ?? '', stack);
}
