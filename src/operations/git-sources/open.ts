import { unescape as decode } from 'node:querystring';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { matchingGitSources } from '../../portainer/git-sources.ts';
import type { Repository } from '../../portainer/stacks/git.ts';
import { fetchFile, fullReferences } from '../../portainer/stacks/git.ts';
import { findGitSource } from './find.ts';

export interface GitArguments {
  /** A URL, or the name of a git source. */
  readonly repository: string;
  readonly reference?: string;
  readonly file_path?: string;
  readonly git_username?: string;
  readonly git_token?: string;
}

const COMPOSE_FILES = ['docker-compose.yml', 'compose.yaml', 'compose.yml', 'docker-compose.yaml'];

/** The repository that a person's arguments mean, with its full reference, and the file in it. */
export async function openRepository(
  ctx: Context,
  args: GitArguments,
): Promise<{ repository: Repository; file: string }> {
  const repository = { ...(await originOf(ctx, args)), ReferenceName: '', ConfigFilePath: '' };
  const references = args.reference ? fullReferences(args.reference) : [''];
  return fetchFile(
    ctx,
    repository,
    references,
    args.file_path ? [args.file_path.replace(/^\.?\//, '')] : COMPOSE_FILES,
  );
}

/** Without a login of its own, a URL uses the git source that Portainer has for it. */
async function originOf(
  ctx: Context,
  args: GitArguments,
): Promise<Pick<Repository, 'URL' | 'SourceID' | 'Authentication'>> {
  if (/^(ssh:|git:|[\w.-]+@)/.test(args.repository))
    refuse('Portainer clones only over HTTP(S).', 'Give the https:// address, with git_token if it is private.');
  if (!/^https?:\/\//i.test(args.repository)) {
    const { id, url } = await findGitSource(ctx, args.repository);
    return { URL: url, SourceID: id };
  }
  // Portainer 2.43 drops a login from the URL, so the stack would deploy once and never again.
  const [, scheme = '', user, password, rest = ''] =
    /^(\w+:\/\/)(?:([^/:@]*)(?::([^/]*))?@)?(.*?)\/?$/s.exec(args.repository.trim()) ?? [];
  const URL = scheme + rest;
  const Password = args.git_token ?? decode(password ?? user ?? '');
  const Username = args.git_username ?? ((password ?? args.git_token) && user ? decode(user) : 'git');
  if (Password) {
    ctx.conceal([Password]);
    return { URL, Authentication: { Username, Password } };
  }
  if (args.git_username) refuse('git_username needs git_token.', 'Give both.');
  const [source, another] = await matchingGitSources(ctx, URL);
  return { URL, SourceID: another ? undefined : source?.id };
}
