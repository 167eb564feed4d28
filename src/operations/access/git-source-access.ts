// Who may use a git source. Only the source's own route tells, and Portainer contacts git before it answers that.
import pLimit from 'p-limit';
import { currentSignal, within } from '../../base/call.ts';
import { messageOf } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { orMissing } from '../../portainer/failure.ts';
import { type GitSourceDetail, gitSourceNaming, listGitSources, readGitSource } from '../../portainer/git-sources.ts';
import { type Entries, type Guarded, idsIn, owners, type Search } from './guarded.ts';

const SOURCES_AT_ONCE = 8;
const TIME_LIMIT_MS = 8000;

function entriesIn({ access }: GitSourceDetail): Entries {
  return { users: owners(access?.users), teams: owners(access?.teams), public: access?.public ?? false };
}

function guardedSource(ctx: Context, source: GitSourceDetail): Guarded {
  return {
    kind: gitSourceNaming.noun,
    name: source.name,
    entries: entriesIn(source),
    read: async () => entriesIn(await readGitSource(ctx, source.id)),
    send: (next) =>
      ctx.portainer.put(`/gitops/sources/${source.id}/access`, {
        public: next.public,
        users: idsIn(next.users),
        teams: idsIn(next.teams),
      }),
  };
}

export async function guardedGitSources(ctx: Context): Promise<Search> {
  try {
    const sources = await within(TIME_LIMIT_MS, async () =>
      pLimit(SOURCES_AT_ONCE).map((await orMissing(listGitSources(ctx))) ?? [], ({ id }) =>
        orMissing(readGitSource(ctx, id)),
      ),
    );
    return { things: sources.flatMap((each) => (each ? guardedSource(ctx, each) : [])), complete: true };
  } catch (error) {
    currentSignal().throwIfAborted();
    ctx.note(`Not searched, so unknown: git sources. ${messageOf(error)}`);
    return { things: [], complete: false };
  }
}
