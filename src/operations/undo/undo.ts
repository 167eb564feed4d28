// undo: the steps of a recorded call, last first. Each is an ordinary write, so the undo leaves a way back of its own.
import { currentCall } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { refuse, ToolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import { joinResults } from '../../output/join.ts';
import { type Result, text } from '../../output/result.ts';
import { knownEnvironments } from '../../portainer/environments.ts';
import type { Change, State, Step, Thing, ToolCall } from '../../toolkit/undo/record.ts';
import { keyOfThing, reversalOf, type Undoing } from '../../toolkit/undo/reversal.ts';
import { differences, readStates, refuseOvertaken } from '../../toolkit/undo/states.ts';
import { currentTrail } from '../../toolkit/undo/trail.ts';
import { chooseWrite, describeWrite, lastUndoOf, type Wanted } from './choose.ts';

type Invoke = (tool: string, args: ToolCall['args']) => Promise<Result>;

export async function undo(ctx: Context, run: Invoke, request: Wanted & { readonly data?: string }): Promise<Result> {
  const { write, steps, earlier } = await chooseWrite(ctx, { ...request, id: request.id?.trim().toLowerCase() });
  const [call, trail, environments] = [currentCall(), currentTrail(), await knownEnvironments(ctx)];
  call.resource = write.resource;
  const changes = steps.flatMap((step) => ('changes' in step ? step.changes : []));
  // Of a thing that several steps changed, the last one's state is the one to find.
  await refuseIfChanged(ctx, environments, [
    ...new Map(changes.map((each) => [keyOfThing(each.thing), each])).values(),
  ]);
  const invoke: Undoing['invoke'] = (invoked) => {
    trail.running = invoked;
    return run(
      invoked.tool,
      Object.fromEntries(Object.entries(invoked.args).filter(([, value]) => value !== undefined)),
    );
  };
  const results: Result[] = [];
  for (const step of steps.toReversed()) {
    const data = request.data ?? ('data' in step ? step.data : undefined);
    trail.running = { tool: 'undo', args: { data } };
    try {
      results.push(...(await takeBack({ ctx, invoke, data }, environments, step)));
    } catch (error) {
      if (!(error instanceof ToolError) || !call.committed || results.length === 0) throw error;
      results.push(text(error.message, { failed: true }));
    }
    if (results.some(({ failed }) => failed)) break;
  }
  if (results.length === 0)
    refuse(`The ${describeWrite(write)} left nothing to undo.`, 'See your writes with changes.');
  const verb = !call.mayWrite ? 'Would undo' : results.some(({ failed }) => failed) ? 'Did not fully undo' : 'Undid';
  const further =
    earlier &&
    `Another undo makes this change again. To go further back, pass id=${earlier.id}: the last one before it that can be undone, the ${describeWrite(earlier)}.`;
  return joinResults(ctx.policy(), [
    text(`${verb} the ${describeWrite(write)}.`, { notes: [call.mayWrite && further] }),
    ...results,
  ]);
}

function environmentOf(all: readonly Environment[], { kind, name, environmentId }: Thing): Environment | undefined {
  const found = all.find(({ Id }) => Id === environmentId);
  if (environmentId !== undefined && !found)
    refuse(`The environment of the ${kind} ${name} is gone, or closed to this key.`, 'See environment_list.');
  return found;
}

async function refuseIfChanged(ctx: Context, all: readonly Environment[], changes: readonly Change[]): Promise<void> {
  const things = changes.map(({ thing }) => thing);
  const states = await readStates(
    ctx,
    things,
    things.map((thing) => environmentOf(all, thing)),
  );
  for (const [index, { thing, after }] of changes.entries()) {
    const now = states[index] ?? null;
    const lines = differences(ctx, after, now);
    const undone = lines.length > 0 ? await lastUndoOf(ctx, thing) : undefined;
    const isBack =
      undone?.aim &&
      differences(ctx, undone.after, now).length + differences(ctx, { settings: undone.aim }, after).length === 0;
    if (!isBack) refuseOvertaken(`${thing.kind} ${thing.name}`, lines);
    currentTrail().expected.set(keyOfThing(thing), now);
  }
}

async function takeBack(undoing: Undoing, all: readonly Environment[], step: Step): Promise<Result[]> {
  const trail = currentTrail();
  if ('changes' in step) return putBack(undoing, all, step.changes);
  if ('replay' in step) {
    trail.merges = [...step.merges];
    const result = await undoing.invoke(step.replay).finally(() => {
      trail.merges = undefined;
    });
    return step.merges.every(({ keys }) => keys.length === 0) ? [] : [result];
  }
  trail.left = step.left;
  if (!step.again) return [await undoing.invoke(step.call)];
  trail.isCovered = true;
  const result = await undoing.invoke(step.call).finally(() => {
    trail.isCovered = false;
  });
  trail.add([{ call: step.again }]);
  return [result];
}

async function putBack(undoing: Undoing, all: readonly Environment[], changes: readonly Change[]): Promise<Result[]> {
  const { ctx } = undoing;
  const results: Result[] = [];
  for (const { thing, before } of changes) currentTrail().aims.set(keyOfThing(thing), before?.settings);
  for (const [kind, own] of groupBy(changes, ({ thing }) => thing.kind)) {
    const things = own.map(({ thing }) => thing);
    const environments = things.map((thing) => environmentOf(all, thing));
    const states = await readStates(ctx, things, environments);
    const present = own.map((each, index) => ({
      ...each,
      now: states[index] ?? null,
      environment: environments[index] as Environment,
    }));
    const reversal =
      reversalOf(ctx, kind) ?? refuse(`This release cannot put back a ${kind}.`, 'Use the one that made the change.');
    results.push(...(await reversal.putBack(undoing, present)));
    if (!currentCall().mayWrite || reversal.isSpeltAnew || results.some(({ failed }) => failed)) continue;
    const stuck = (await readStates(ctx, things, environments)).flatMap((now, index) =>
      stillAsLeft(ctx, own[index] as Change, now),
    );
    if (stuck.length > 0) results.push(text(['This did not go back:', ...stuck].join('\n'), { failed: true }));
  }
  return results;
}

function stillAsLeft(ctx: Context, { before, after }: Change, now: State | null): string[] {
  if (!before || !after || !now) return [];
  const made = new Set(differences(ctx, before, after));
  return differences(ctx, before, now).filter((line) => made.has(line));
}
