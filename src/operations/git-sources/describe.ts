import { groupBy } from '../../base/collections.ts';
import { exactMatches, includesText } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { problemsFirst } from '../../health/verdict.ts';
import type { GitConfig } from '../../model/templates.ts';
import { age, some } from '../../output/format.ts';
import { data, type Result, type Row, table } from '../../output/result.ts';
import {
  type GitSource,
  gitSourceNaming,
  hasGitSources,
  listGitSources,
  readGitSource,
  repositoryKey,
} from '../../portainer/git-sources.ts';

const whenEmpty = 'No git repository matches. stack_deploy takes any repository by its URL.';

export async function showGitSources(ctx: Context, name: string | undefined): Promise<Result> {
  if (!(await hasGitSources(ctx))) return repositoriesOfStacks(ctx, name);
  const all = await listGitSources(ctx);
  const exact = name ? exactMatches(all, name, gitSourceNaming) : [];
  if (exact[0] && exact.length === 1) {
    const source = await readGitSource(ctx, exact[0].id);
    return data({
      ...sourceRow(source),
      git_username: source.connection.authentication?.username,
      tls_verify: !source.connection.tlsSkipVerify,
      stacks: (source.workflows ?? []).map((each) => each.name),
    });
  }
  const matching = exact.length > 0 ? exact : all.filter((each) => includesText(`${each.name} ${each.url}`, name));
  const sorted = problemsFirst(matching, ({ error }) => (error ? 'fault' : 'ok'), gitSourceNaming.name);
  return table(sorted.map(sourceRow), { whenEmpty });
}

function sourceRow(source: GitSource): Row {
  return {
    name: source.name,
    id: source.id,
    repository: source.url,
    state: source.status,
    stacks: source.usedBy,
    auto_update: source.interval || undefined,
    last_sync: age(source.lastSync),
    error: source.error,
  };
}

async function repositoriesOfStacks(ctx: Context, name: string | undefined): Promise<Result> {
  const stacks = (await ctx.portainer.get<{ Name: string; GitConfig?: GitConfig | null }[] | null>('/stacks')) ?? [];
  const uses = stacks.flatMap(({ Name, GitConfig: git }) => (git && includesText(git.URL, name) ? { Name, git } : []));
  const rows = [...groupBy(uses, ({ git }) => repositoryKey(git.URL)).values()].map((group) => ({
    repository: group[0]?.git.URL,
    git_username: [...new Set(group.flatMap(({ git }) => git.Authentication?.Username ?? []))],
    stacks: some(group.map(({ Name }) => Name)),
  }));
  return table(rows, {
    whenEmpty,
    notes: ['Before Portainer 2.43 there are no shared sources: these are the repositories that stacks use.'],
  });
}
