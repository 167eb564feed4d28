// A new git stack joins a source, whose polling it shares from Portainer 2.44.
import { ToolError } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { Stack } from '../../../model/stacks.ts';
import { pollsSources, readGitSource, withPolling } from '../../../portainer/git-sources.ts';
import type { Repository } from '../../../portainer/stacks/git.ts';
import { planPolling, setPolling } from '../../git-sources/polling.ts';

interface Joining {
  readonly repository?: Repository;
  readonly interval?: string;
}

/** For a login given with the address, only Portainer can tell which source it will be. */
export async function checkPolling(ctx: Context, { repository, interval }: Joining): Promise<void> {
  if (!repository?.SourceID || !(await pollsSources(ctx))) return;
  if (interval !== undefined) await planPolling(ctx, repository.SourceID, interval);
  else noteInherited(ctx, (await readGitSource(ctx, repository.SourceID)).interval);
}

export async function startPolling(ctx: Context, { repository, interval }: Joining, created: Stack): Promise<void> {
  if (!repository || !(await pollsSources(ctx))) return;
  const stack = await withPolling(ctx, created);
  if (interval === undefined) return noteInherited(ctx, stack.AutoUpdate?.Interval);
  try {
    if (!stack.GitSourceId) throw new ToolError('Portainer does not show its git source.', 'Use git_source_save.');
    await setPolling(ctx, stack.GitSourceId, interval, stack);
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    throw new ToolError(
      `The stack ${stack.Name} was deployed, but auto_update was not set. ${error.problem}`,
      error.next,
    );
  }
}

function noteInherited(ctx: Context, interval: string | undefined): void {
  if (interval) ctx.note(`Its git source is polled every ${interval}, so each new commit redeploys this stack too.`);
}
