import { toolError } from '../../../base/errors.ts';
import { projectOf } from '../../../compose/project.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { AutoUpdate } from '../../../model/stacks.ts';
import { hasStatus } from '../../../portainer/failure.ts';
import { markChanged } from '../../../portainer/git-sources.ts';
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
import { checkFile } from '../../../toolkit/check-file.ts';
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

export async function gitTarget({ ctx, stack, content, label }: Session, wish: GitWish): Promise<GitTarget> {
  const stored =
    repositoryOf(stack) ??
    toolError(`Portainer does not show the git settings of the ${label}.`, 'Ask for access to its git source.');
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
  for (const [index, ReferenceName] of references.entries()) {
    const repository = { ...git.repository, ReferenceName };
    try {
      await saveGitSettings(
        ctx,
        stack,
        source,
        repository,
        git.autoUpdate === undefined ? stack.AutoUpdate : git.autoUpdate,
      );
      if (stack.GitSourceId && git.git_token) markChanged(stack.GitSourceId);
      return repository;
    } catch (error) {
      if (isUnknownReference(error) && index < references.length - 1) continue;
      // The attempt has stopped the auto-update timer, and saving the old settings starts it again.
      if (stack.AutoUpdate?.Interval)
        await restoreGitSettings(session).catch(() =>
          ctx.note('Auto-update is paused until the git settings are saved again.'),
        );
      if (hasStatus(error, 500)) gitFailure(repository, references, error);
      throw error;
    }
  }
  return git.repository;
}

/** Puts back the variables, the reference and auto-update. A login that was proven to work stays. */
export async function restoreGitSettings({ ctx, stack, source }: Session, now = stack): Promise<void> {
  const repository = repositoryOf(now);
  const ReferenceName = stack.GitConfig?.ReferenceName ?? '';
  if (repository) await saveGitSettings(ctx, stack, source, { ...repository, ReferenceName }, stack.AutoUpdate);
}
