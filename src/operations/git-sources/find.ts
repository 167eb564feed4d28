import { NotFound } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { orMissing } from '../../portainer/failure.ts';
import type { GitSourceDetail } from '../../portainer/git-sources.ts';
import { gitSourceNaming, listGitSources, readGitSource, requireGitSources } from '../../portainer/git-sources.ts';
import { pick } from '../../toolkit/pick.ts';

/** The one source that a name, id or URL means, read afresh. */
export async function findGitSource(ctx: Context, wanted: string): Promise<GitSourceDetail> {
  await requireGitSources(ctx);
  const byId = /^\d+$/.test(wanted) ? await orMissing(readGitSource(ctx, wanted)) : undefined;
  if (byId) return byId;
  try {
    return await readGitSource(ctx, pick(await listGitSources(ctx), wanted, gitSourceNaming).id);
  } catch (error) {
    if (error instanceof NotFound) ctx.note('Portainer lists a new source up to 30 s late; its id works at once.');
    throw error;
  }
}
