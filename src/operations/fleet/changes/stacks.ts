// What Portainer's stack records tell, with what differs where our history has the state before.
import pLimit from 'p-limit';
import { groupBy } from '../../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import type { Context } from '../../../context.ts';
import type { Subject } from '../../../health/checks/finding.ts';
import { deployError, type Stack } from '../../../model/stacks.ts';
import { concealVariables, listStacks, readFile } from '../../../portainer/stacks/stored.ts';
import { maskedChanges, maskedFileDiff } from '../../../secrets/diff.ts';
import type { Revision, Snapshot } from '../../stacks/history/format.ts';
import { snapshotOf } from '../../stacks/history/revisions.ts';
import { stackHistory } from '../../stacks/history/store.ts';
import type { Visit } from '../sweep.ts';
import { type Change, momentOf, type Seen } from './change.ts';

const MOST_HISTORIES = 100;

export type StackReader = (visit: Visit) => Promise<Seen>;

/** Portainer lists the stacks of all environments at once. */
export function stackReader(ctx: Context, since: number): StackReader {
  let byEnvironment: Promise<Map<number, Stack[]>> | undefined;
  let historiesLeft = MOST_HISTORIES;
  return async (visit) => {
    byEnvironment ??= listStacks(ctx).then((all) => groupBy(all, ({ EndpointId }) => EndpointId));
    const { namespace } = visit.scope;
    const listed = (await visit.optional('stacks', byEnvironment))?.get(visit.environment.Id) ?? [];
    const stacks = listed.filter(({ Namespace }) => namespace === undefined || Namespace === namespace);
    const changes = await pLimit(REQUESTS_AT_ONCE).map(stacks, async (stack) => {
      const isWanted = momentOf(stack.UpdateDate) >= since && historiesLeft-- > 0;
      return changesOf(visit, stack, isWanted ? await stackHistory(ctx).revisions(stack) : [], since);
    });
    return { subjects: stacks.map(subjectOf), changes: changes.flat() };
  };
}

const subjectOf = ({ Name, Namespace }: Stack): Subject => ({
  kind: 'stack',
  name: Name,
  namespace: Namespace || undefined,
  stack: Name,
});

async function changesOf(visit: Visit, stack: Stack, revisions: readonly Revision[], since: number): Promise<Change[]> {
  const subject = { ...subjectOf(stack), aliases: [...new Set(revisions.map(({ name }) => name))] };
  const changes: Change[] = [
    { at: momentOf(stack.CreationDate), subject, nature: 'first', what: 'created', by: stack.CreatedBy },
  ];
  const updatedAt = momentOf(stack.UpdateDate);
  for (const [index, revision] of revisions.entries()) {
    const [at, earlier] = [momentOf(revision.savedAt), revisions[index - 1]];
    if (!earlier || at < since) continue;
    if (revision.event !== 'found')
      changes.push({ at, subject, nature: 'altered', what: 'updated', details: [revision.summary] });
    else {
      const details = await differences(visit.ctx, earlier, revision);
      changes.push({ at, subject, nature: 'altered', what: 'found changed by someone else', details, wasFound: true });
    }
  }
  const last = revisions.at(-1);
  if (updatedAt < since || updatedAt === momentOf(stack.CreationDate)) return changes;
  const content = last && (await visit.optional('stack files', readFile(visit.ctx, stack)));
  const commit = stack.GitConfig?.ConfigHash;
  const details =
    last && content !== undefined
      ? await differences(visit.ctx, last, snapshotOf({ stack, content }, []))
      : commit
        ? [`commit ${commit.slice(0, 7)}`]
        : [];
  // Portainer leaves the last user's name on an update that it made itself.
  const by = [stack.UpdatedBy, stack.AutoUpdate && 'auto-update'].filter(Boolean).join(' or ') || undefined;
  const what = deployError(stack) ? 'updated, and its deploy failed' : 'updated';
  const wasFound = last !== undefined && details.length > 0;
  return [...changes, { at: updatedAt, subject, nature: 'altered', what, details, by, wasFound }];
}

async function differences(ctx: Context, before: Snapshot, after: Snapshot): Promise<string[]> {
  for (const each of [before, after]) concealVariables(ctx, each.name, each);
  const facts = ({ variables, git, images }: Snapshot): object => ({
    env: variables,
    commit: git?.commit.slice(0, 7),
    reference: git?.reference,
    images: Object.keys(after.images).length > 0 ? Object.values(images).map(({ reference }) => reference) : undefined,
  });
  const lines = (await maskedFileDiff(before.file, after.file, ctx.policy())).split('\n');
  return [
    ...maskedChanges(facts(before), facts(after), ctx.policy()),
    ...lines.flatMap((line) => line.replace(/\s+/g, ' ').trim() || []),
  ];
}
