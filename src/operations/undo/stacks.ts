import type { Context } from '../../context.ts';
import { isFromGit, STATUS, type Stack } from '../../model/stacks.ts';
import type { Result } from '../../output/result.ts';
import { listStacks, readStored } from '../../portainer/stacks/stored.ts';
import type { State } from '../../toolkit/undo/record.ts';
import type { Present, Reversal, Undoing } from '../../toolkit/undo/reversal.ts';
import { stackHistory } from '../stacks/history/store.ts';

interface Course {
  readonly isStopped?: boolean;
  /** The newest in its history. */
  readonly revision?: number;
  readonly commit?: string;
}

async function stateOf(ctx: Context, listed: Stack): Promise<State> {
  const [{ stack, content }, latest] = await Promise.all([
    readStored(ctx, listed, 0),
    stackHistory(ctx).latest(listed),
  ]);
  const { Env, GitConfig, AutoUpdate, Status } = stack;
  return {
    settings: {
      ...(isFromGit(stack) ? { reference: GitConfig?.ReferenceName } : { content }),
      env: Env,
      auto_update: AutoUpdate?.Interval || undefined,
    },
    course: {
      isStopped: Status === STATUS.stopped,
      revision: latest?.number,
      commit: GitConfig?.ConfigHash,
    } satisfies Course,
    source: latest?.event,
  };
}

export const stacks: Reversal = {
  // A rollback may tie an image to its digest, and name an anonymous volume.
  isSpeltAnew: true,
  async read(ctx, environment, things) {
    const all = (await listStacks(ctx)).filter(({ EndpointId }) => EndpointId === environment?.Id);
    return Promise.all(
      things.map(({ name }) => {
        const found = all.find(({ Name }) => Name === name);
        return found ? stateOf(ctx, found) : null;
      }),
    );
  },

  exception({ before, after }, { git_token }) {
    if (!before || !after) return undefined;
    if (git_token) return 'Portainer never returns the earlier git_token';
    return before.course?.commit === after.course?.commit ? undefined : 'Portainer deploys only the newest commit';
  },

  async putBack(undoing, changes) {
    const [gone, made] = [changes.find(({ after }) => !after), changes.find(({ before }) => !before)];
    if (gone && made) return [await moveBack(undoing, made, gone)];
    const results: Result[] = [];
    for (const change of changes) results.push(...(await restore(undoing, change)));
    return results;
  },
};

const targetOf = ({ thing, environment }: Present): object => ({ stack: thing.name, environment: environment.Name });

function moveBack({ invoke, data }: Undoing, from: Present, to: Present): Promise<Result> {
  const move =
    from.environment.Id === to.environment.Id
      ? { action: 'rename', new_name: to.thing.name }
      : { action: 'migrate', target_environment: String(to.environment.Id) };
  return invoke({ tool: 'stack_control', args: { ...targetOf(from), ...move, data } });
}

async function restore({ invoke, data }: Undoing, change: Present): Promise<Result[]> {
  const { before, after, now } = change;
  const results: Result[] = [];
  const call = async (tool: string, args: object = {}): Promise<void> => {
    if (!results.some(({ failed }) => failed))
      results.push(await invoke({ tool, args: { ...targetOf(change), ...args } }));
  };
  if (!before) return call('stack_delete').then(() => results);
  const [was, left, is] = [before, after, now].map((each): Course => each?.course ?? {}) as [Course, Course, Course];
  // Agreeing to lose data then is no agreement to lose more now.
  const choice = data === 'discard' ? undefined : data;
  const hasRevision = left.revision !== was.revision && (after?.source === 'update' || after?.source === 'rollback');
  const isDeployed = !after || hasRevision;
  if (!after) await call('stack_rollback', { data: choice });
  else if (isDeployed)
    await call('stack_rollback', {
      revision: (left.revision ?? 1) - 1,
      data: choice,
      start: is.isStopped || undefined,
    });
  if (after && before.settings.auto_update !== after.settings.auto_update)
    await call('stack_update', { auto_update: before.settings.auto_update ?? 'off' });
  const isStopped = !isDeployed && is.isStopped === true;
  const wanted = after && was.isStopped === left.isStopped ? is.isStopped : was.isStopped;
  if (wanted !== isStopped) await call('stack_control', { action: wanted ? 'stop' : 'start' });
  return results;
}
