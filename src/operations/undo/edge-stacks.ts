import type { Context } from '../../context.ts';
import type { EdgeStack } from '../../model/edge.ts';
import type { Variable } from '../../model/stacks.ts';
import type { Result } from '../../output/result.ts';
import { pathOf } from '../../toolkit/nouns/noun.ts';
import type { State } from '../../toolkit/undo/record.ts';
import type { Present, Reversal, Undoing } from '../../toolkit/undo/reversal.ts';
import { edgeStacks as noun } from '../edge/devices.ts';
import { readContent } from '../edge/stacks.ts';

type Settings = { readonly content: string; readonly env: readonly Variable[]; readonly groups: readonly number[] };

async function stateOf(ctx: Context, listed: EdgeStack): Promise<State> {
  const stack = await ctx.portainer.get<EdgeStack>(pathOf(noun, listed));
  const settings: Settings = {
    content: await readContent(ctx, stack),
    env: stack.EnvVars ?? [],
    groups: stack.EdgeGroups.toSorted(),
  };
  return { settings, source: stack.Version };
}

export const edgeStacks: Reversal = {
  async read(ctx, _environment, things) {
    const all = await noun.list(ctx);
    return Promise.all(
      things.map(({ name }) => {
        const found = all.find(({ Name }) => Name === name);
        return found ? stateOf(ctx, found) : null;
      }),
    );
  },

  async putBack(undoing, changes) {
    const results: Result[] = [];
    for (const change of changes) results.push(await restore(undoing, change));
    return results;
  },
};

function restore({ invoke, data }: Undoing, { thing: { name }, before, now }: Present): Promise<Result> {
  if (!before) return invoke({ tool: 'edge_stack_delete', args: { name } });
  const [wanted, current] = [before.settings, now?.settings] as [Settings, Settings];
  const only = <T>(items: readonly T[], others: readonly T[]): string[] | undefined => {
    const rest = items.filter((each) => !others.includes(each)).map(String);
    return rest.length > 0 ? rest : undefined;
  };
  const namesOf = ({ env }: Settings): string[] => env.map((each) => each.name);
  const changed = wanted.env.filter(
    (each) => current.env.find((other) => other.name === each.name)?.value !== each.value,
  );
  return invoke({
    tool: 'edge_stack_save',
    args: {
      ...{ name, data: data === 'discard' ? undefined : data },
      ...(wanted.content !== current.content && { content: wanted.content, base_revision: String(now?.source) }),
      set_env: changed.length > 0 ? Object.fromEntries(changed.map((each) => [each.name, each.value])) : undefined,
      unset_env: only(namesOf(current), namesOf(wanted)),
      add_groups: only(wanted.groups, current.groups),
      remove_groups: only(current.groups, wanted.groups),
    },
  });
}
