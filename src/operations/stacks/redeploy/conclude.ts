// Keeping and reporting the state that a deploy has led to.
import { byName } from '../../../base/collections.ts';
import { messageOf } from '../../../base/errors.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { describeRef } from '../../../model/kubernetes-objects.ts';
import { some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import { shortCommit, shortReference } from '../../../portainer/stacks/git.ts';
import type { Stored } from '../../../portainer/stacks/stored.ts';
import { sourceOf } from '../../../portainer/stacks/stored.ts';
import { withOrigins } from '../../data/decide.ts';
import { keep } from '../history/revisions.ts';
import { droppedObjects } from '../runtime/kubernetes.ts';
import { outcome } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
import { byHandOutcome } from './by-hand.ts';
import type { Deployed } from './deployer.ts';
import { keepOverwritten } from './other-writers.ts';
import type { Redeploy } from './plan.ts';
import { strayedMounts } from './stack-data.ts';

export async function conclude(
  plan: Redeploy,
  session: Session,
  { stored, after, others, failure }: Deployed,
  base?: number,
): Promise<Result> {
  const { ctx, history, label } = session;
  const overwritten = await keepOverwritten(session);
  const recorded = after.map((state) => ({
    ...state,
    mounts: state.mounts && withOrigins(state.mounts, plan.data.copies),
  }));
  const revision = await keep(history, stored, recorded, plan.event, plan.pins).catch(
    (error) => void ctx.note(messageOf(error)),
  );
  const isUndoable = base !== undefined && revision !== undefined && revision !== base;
  const [earlier, now] = [byName(plan.before), byName(after)];
  const isRecreated = (name: string): boolean => earlier.get(name)?.instance !== now.get(name)?.instance;
  const unhooked = plan.hooked?.filter(isRecreated) ?? [];
  return outcome(ctx, {
    done: `${plan.verb} ${label}${isUndoable ? ` (revision ${base} -> ${revision})` : ''}`,
    lines: [...(plan.git ? commitLines(session, stored) : []), ...plan.lines, ...overwritten],
    before: plan.before,
    after,
    others,
    strayed: strayedMounts(plan.data, after),
    notes: [
      ...plan.data.notes,
      ...plan.notes,
      ...(await byHandOutcome({ ...session, source: sourceOf(stored) }, plan.byHand ?? {}, isRecreated)),
      !plan.removesDropped && leftovers(session, sourceOf(stored), after),
      unhooked.length > 0 && `The container webhook of ${some(unhooked)} went with its old container: create it again.`,
      failure &&
        !plan.git &&
        plan.starts !== 'only' &&
        'Portainer went back to the old file while the services keep the new settings, so the next stack_update starts from the old file.',
    ],
    whenUnwell: `${plan.event.event === 'rollback' ? 'It stays so' : 'It was not rolled back, since data may have migrated'}. See logs, then fix it with stack_update${isUndoable ? ' or undo it with stack_rollback' : ''}.`,
  });
}

function commitLines({ stack: { GitConfig: was } }: Stored, { stack: { GitConfig: now } }: Stored): string[] {
  if (!was || !now) return [];
  const commit =
    was.ConfigHash === now.ConfigHash
      ? `${shortCommit(now.ConfigHash)}, as before`
      : `${shortCommit(was.ConfigHash)} -> ${shortCommit(now.ConfigHash)}`;
  return [`commit on ${shortReference(now.ReferenceName)}: ${commit}`];
}

function leftovers({ source, stack }: Session, now: StackSource, after: readonly ServiceState[]): string | undefined {
  const [had, has] = [byName(servicesOf(source)), byName(servicesOf(now))];
  const left =
    now.type === 'kubernetes'
      ? droppedObjects(source, now, stack.Namespace).map(describeRef)
      : after.filter(({ name, instance }) => instance && had.has(name) && !has.has(name)).map(({ name }) => name);
  const tool = now.type === 'kubernetes' ? 'k8s_delete' : `docker_remove${now.type === 'compose' ? ' with force' : ''}`;
  return left.length > 0
    ? `No longer in the file, but not removed by Portainer: ${some(left)}. Use ${tool}.`
    : undefined;
}
