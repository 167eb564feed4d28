// From Portainer 2.44 a git source is polled, not a stack: one interval redeploys every stack on it.
import parseDuration from 'parse-duration';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Stack } from '../../model/stacks.ts';
import { some } from '../../output/format.ts';
import { type GitSourceDetail, markChanged, readGitSource, sourcePath } from '../../portainer/git-sources.ts';
import { assertStored } from '../../toolkit/not-stored.ts';

/** A person's `auto_update` as Portainer writes it, which is empty for off. An equal `stored` keeps its spelling. */
export function intervalOf(given: string, stored?: string): string {
  if (/^(off|false|0)$/i.test(given)) return '';
  const seconds = secondsIn(given);
  if (seconds < 60)
    refuse(
      `auto_update "${given.slice(0, 40)}" is not an interval of a minute or more.`,
      'Write it as 5m or 1h, or as off.',
    );
  if (stored && isSameInterval(given, stored)) return stored;
  return seconds % 3600 === 0 ? `${seconds / 3600}h` : seconds % 60 === 0 ? `${seconds / 60}m` : `${seconds}s`;
}

const secondsIn = (interval = ''): number => Math.round((parseDuration(interval) ?? 0) / 1000);

export const isSameInterval = (a?: string, b?: string): boolean => secondsIn(a) === secondsIn(b);

/** The stack that a change is for. One that does not exist yet has none. */
type Member = Pick<Stack, 'Name' | 'WorkflowID'> | undefined;

/** The source, if its interval has to change. One stack's setting must not start or stop the deploys of others. */
export async function planPolling(
  ctx: Context,
  sourceId: number,
  interval: string,
  stack?: Member,
): Promise<GitSourceDetail | undefined> {
  const source = await readGitSource(ctx, sourceId);
  if (isSameInterval(source.interval, interval)) return undefined;
  const others = (source.workflows ?? []).filter(({ id, name }) => id !== stack?.WorkflowID || name !== stack?.Name);
  if (others.length > 0)
    refuse(
      `This Portainer has one auto_update for a whole git source. That of ${source.name} is ${source.interval || 'off'}, and also applies to ${some(others.map(({ name }) => name))}.`,
      `To change it for all of them, call git_source_save (profile ADMIN) with name "${source.id}" and auto_update, or edit the source in Portainer. To hold one stack, give it a tag as reference.`,
    );
  return source;
}

export async function setPolling(ctx: Context, sourceId: number, interval: string, stack: Member): Promise<void> {
  const source = await planPolling(ctx, sourceId, interval, stack);
  if (!source) return;
  markChanged(sourceId);
  await ctx.portainer.put(sourcePath(sourceId), { interval });
  const now = await readGitSource(ctx, sourceId);
  const described = (auto_update?: string): Record<string, number> => ({ auto_update: secondsIn(auto_update) });
  assertStored(
    ctx,
    { before: described(source.interval), wanted: described(interval), now: described(now.interval) },
    { resource: `the git source ${source.name}`, check: 'git_source_list' },
  );
}
