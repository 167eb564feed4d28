import { currentCall } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import { some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { knownEnvironments } from '../../portainer/environments.ts';
import { makePlan } from './decide.ts';
import type { BulkRequest } from './plan.ts';
import { report } from './report.ts';
import { rehearse, runUpdates } from './run.ts';

/** A change that was meant for everywhere must not pass for complete. */
async function noteClusters(ctx: Context, { environment, stacks, images, set_env }: BulkRequest): Promise<void> {
  if (environment || stacks?.length || !(images?.size || set_env?.size)) return;
  const clusters = (await knownEnvironments(ctx)).filter((each) => platformOf(each) === 'kubernetes');
  if (clusters.length > 0)
    ctx.note(
      `Clusters are left out: ${some(
        clusters.map(({ Name }) => Name),
        3,
      )}. fleet_search finds matches there, and k8s_control changes them.`,
    );
}

export async function bulkUpdate(ctx: Context, request: BulkRequest): Promise<Result> {
  if (request.images?.size && request.set_env?.size)
    refuse('images and set_env each choose their own matches.', 'Make one call for each.');
  const call = currentCall();
  await noteClusters(ctx, request);
  const plan = await durableStep('bulk plan', () => makePlan(ctx, request));
  const rehearsed = await rehearse(ctx, request, plan.updates);
  if (!call.mayWrite) return report(ctx, plan, rehearsed, true);
  const updates = rehearsed.flatMap(({ update, refusal }) => (refusal ? [] : update));
  call.resource = some([...new Set(updates.map(({ subject }) => subject.name))], 5);
  const outcomes = await runUpdates(ctx, request, updates);
  return report(ctx, plan, [...outcomes, ...rehearsed.filter(({ refusal }) => refusal)], false);
}
