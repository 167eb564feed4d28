import { dirname, join } from 'node:path/posix';
import pLimit from 'p-limit';
import { refuse, toolError } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { unsetVariables } from '../../compose/check.ts';
import { projectOf } from '../../compose/project.ts';
import { dotenvVariables, type StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { Stack } from '../../model/stacks.ts';
import type { GitConfig } from '../../model/templates.ts';
import { type HttpError, hasStatus } from '../failure.ts';

/** A file in a repository, and how to get at it. From Portainer 2.43 on, a source holds the address and the login. */
export type Repository = GitConfig & { readonly SourceID?: number };

export function repositoryOf({ GitConfig, GitSourceId }: Stack): Repository | undefined {
  return GitConfig ? { ...GitConfig, SourceID: GitSourceId } : undefined;
}

/** The full references that a person's name for one may mean. Portainer deploys only a full one properly. */
export function fullReferences(reference: string): string[] {
  if (reference.startsWith('refs/')) return [reference];
  if (/^[\da-f]{40}$|^HEAD$/.test(reference))
    refuse(
      `Portainer cannot deploy ${reference}: it follows only branches and tags.`,
      'Tag the commit, and give the tag as reference.',
    );
  return [`refs/heads/${reference}`, `refs/tags/${reference}`];
}

export const shortReference = (reference: string): string =>
  reference.replace(/^refs\/(heads|tags)\//, '') || 'the default branch';
export const shortCommit = (commit = ''): string => commit.slice(0, 7) || 'unknown';

/** The fields that tell a stack route where and how to clone. An empty password means the stored one. */
export function repositoryFields({ URL, ReferenceName, TLSSkipVerify, Authentication, SourceID }: Repository): object {
  return {
    SourceID,
    RepositoryURL: URL,
    RepositoryReferenceName: ReferenceName,
    TLSSkipVerify,
    RepositoryAuthentication: Boolean(Authentication),
    RepositoryUsername: Authentication?.Username,
    RepositoryPassword: Authentication?.Password ?? '',
    RepositoryAuthorizationType: Authentication?.AuthorizationType,
    RepositoryGitCredentialID: Authentication?.GitCredentialID,
    RepositoryProvider: (Authentication as { Provider?: unknown } | undefined)?.Provider,
  };
}

/** Before 2.43, Portainer will not use a stack's stored password to show a file. */
export function canPreview({ SourceID, Authentication }: Repository): boolean {
  return Boolean(SourceID || !Authentication || Authentication.Password || Authentication.GitCredentialID);
}

async function preview(ctx: Context, repository: Repository, path: string): Promise<string> {
  const { URL, ReferenceName, Authentication, SourceID, TLSSkipVerify } = repository;
  const reply = await ctx.portainer.post<{ FileContent: string }>('/gitops/repo/file/preview', {
    SourceID,
    Repository: URL,
    // Left empty, a preview means main, but a deploy means the default branch.
    Reference: ReferenceName || 'HEAD',
    TargetFile: path,
    Username: Authentication?.Username,
    Password: Authentication?.Password,
    AuthorizationType: Authentication?.AuthorizationType,
    GitCredentialID: Authentication?.GitCredentialID,
    TLSSkipVerify,
  });
  return reply.FileContent;
}

export const isUnknownReference = (error: unknown): boolean =>
  hasStatus(error, 500) && /remote ref|reference not found|could not find ref/i.test(error.reason);
const isMissingFile = (error: unknown): boolean =>
  hasStatus(error, 500) && /no such file|could not get the contents/i.test(error.reason);

/**
 * Reads the first of `paths` at the first of `references` that exists. It also proves that the clone will work, which
 * matters because a redeploy whose clone fails can lose the stack's files.
 */
export async function fetchFile(
  ctx: Context,
  repository: Repository,
  references: readonly string[],
  paths: readonly string[] = [repository.ConfigFilePath],
): Promise<{ repository: Repository; file: string }> {
  ctx.progress(`reading ${repository.URL}`);
  let failure: HttpError | undefined;
  for (const ReferenceName of references) {
    for (const ConfigFilePath of paths) {
      const found = { ...repository, ReferenceName, ConfigFilePath };
      try {
        return { repository: found, file: await preview(ctx, found, ConfigFilePath) };
      } catch (error) {
        if (!hasStatus(error, 400, 500)) throw error;
        failure = error;
        if (!isMissingFile(error)) break;
      }
    }
    if (!isUnknownReference(failure)) break;
  }
  if (isMissingFile(failure))
    refuse(`${repository.URL} has no ${paths.join(' or ')}.`, 'Nothing was changed. Check the path of the file.');
  return gitFailure(repository, references, failure);
}

export function cloneAdvice(reason = ''): string | undefined {
  const isLogin = /git credential|(clone|repository refs).*(authenticat|authoriz)/is.test(reason);
  if (isLogin) return 'Give a working git_username and git_token.';
  return /info\/refs.*status code: 5\d\d/s.test(reason)
    ? 'The git server itself fails: call again once it works.'
    : undefined;
}

export function gitFailure({ URL }: Repository, references: readonly string[], failure: HttpError | undefined): never {
  if (isUnknownReference(failure))
    refuse(
      `${URL} has no branch or tag ${shortReference(references[0] ?? '')}.`,
      'Nothing was changed. Portainer cannot deploy a commit hash, so name a branch or a tag.',
    );
  return toolError(
    `Portainer cannot read ${URL}: ${failure?.reason}.`,
    `Nothing was changed. ${cloneAdvice(failure?.reason) ?? 'Check the address, and that Portainer can reach it.'}`,
  );
}

/** Undefined where the repository has no such file. `path` starts at the main file's folder. */
function fileBeside(ctx: Context, repository: Repository, path: string): Promise<string | undefined> {
  return preview(ctx, repository, join(dirname(repository.ConfigFilePath), path)).catch((error: unknown) => {
    if (!isMissingFile(error)) throw error;
    return undefined;
  });
}

// Portainer clones the repository for each.
const MOST_FILES = 40;

/** The source with the files that it includes, extends or is deployed with, as far as the repository has them. */
export async function withOtherFilesOf(ctx: Context, repository: Repository, given: StackSource): Promise<StackSource> {
  let source: StackSource = { ...given, isFileFixed: true };
  const asked = new Set<string>();
  const isInside = (path: string): boolean =>
    path.startsWith('.') && !join(dirname(repository.ConfigFilePath), path).startsWith('..');
  while (source.type !== 'kubernetes') {
    const { unread, unreadDotenvs } = projectOf(source);
    const paths = [...unread, ...unreadDotenvs]
      .filter((path) => isInside(path) && !asked.has(path))
      .slice(0, MOST_FILES - asked.size);
    if (paths.length === 0) break;
    const texts = await pLimit(REQUESTS_AT_ONCE).map(paths, (path) => fileBeside(ctx, repository, path));
    for (const path of paths) asked.add(path);
    const found = paths.flatMap((path, index) => (texts[index] === undefined ? [] : [[path, texts[index]]]));
    source = { ...source, files: { ...source.files, ...Object.fromEntries(found) } };
  }
  return source;
}

/** The source as Compose will see it: with its other files, and the `.env` beside it before the stack's variables. */
export async function asCheckedOut(ctx: Context, repository: Repository, given: StackSource): Promise<StackSource> {
  const source = await withOtherFilesOf(ctx, repository, given);
  const needsMore =
    unsetVariables(source).length > 0 ||
    /\$\{\w+:?[-+]/.test(source.file) ||
    Object.keys(source.files ?? {}).length > 0;
  if (source.type !== 'compose' || !needsMore) return source;
  const dotenv = dotenvVariables((await fileBeside(ctx, repository, '.env')) ?? '');
  return withOtherFilesOf(ctx, repository, { ...source, variables: [...dotenv, ...(source.variables ?? [])] });
}
