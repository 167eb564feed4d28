// Carrying out a plan through the ordinary updates.
import pLimit from 'p-limit';
import { asPart, createSharedReads, currentCall, currentSignal, currentTape } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { durableStep, durableValue } from '../../base/durable.ts';
import { ToolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import { joinResults } from '../../output/join.ts';
import { type Result, text } from '../../output/result.ts';
import { environmentById, findEnvironment } from '../../toolkit/environments.ts';
import { currentTrail } from '../../toolkit/undo/trail.ts';
import { updateContainer } from '../containers/update.ts';
import { updateStack } from '../stacks/redeploy/update.ts';
import { updateService } from '../swarm/update-service.ts';
import { unitsOf } from './inventory.ts';
import { type BulkRequest, isPull, keyOf, type Move, type Update } from './plan.ts';
import { watchUpdate } from './watch.ts';
import { describeBuild } from './wishes.ts';

export interface Outcome {
  readonly update: Update;
  readonly result: 'planned' | 'refused' | 'updated' | 'failed' | 'not started';
  /** The answer of the ordinary update, or of its dry run, with all its notes. */
  readonly answer?: Result;
  readonly refusal?: ToolError;
}

const AT_ONCE = 4;

function send(ctx: Context, request: BulkRequest, update: Update, backup?: false): Promise<Result> {
  const { subject, moves, variables } = update;
  const set_env = variables && new Map([...(request.set_env ?? [])].filter(([name]) => variables.includes(name)));
  const common = { environment: environmentById(subject.environmentId), set_env, backup };
  const pull = isPull(update) || undefined;
  if (subject.kind === 'container')
    return updateContainer(ctx, { ...common, container: subject.name, pull, image: moves[0]?.image });
  if (subject.kind === 'service')
    return updateService(ctx, { ...common, service: subject.name, pull, image: moves[0]?.image });
  const images = new Map(moves.flatMap(({ service, image }) => (image ? [[service, image]] : [])));
  const services = pull && moves.map(({ service }) => service);
  return updateStack(ctx, { ...common, stack: subject.name, pull, services, images });
}

const withCallNotes = (answer: Result): Result => ({
  ...answer,
  notes: [...currentCall().notes, ...(answer.notes ?? [])],
});

/** The dry run of each, so that what would be refused is left out and stops nothing. It does not measure the data. */
export function rehearse(ctx: Context, request: BulkRequest, updates: readonly Update[]): Promise<Outcome[]> {
  const dryRun = { mayWrite: false, isRehearsal: true, sharedReads: createSharedReads() };
  return pLimit(AT_ONCE).map(updates, (update) =>
    asPart(`rehearse ${keyOf(update.subject)}`, { ...dryRun, notes: new Set() }, async () => {
      try {
        return { update, result: 'planned', answer: await send(ctx, request, update, false) } as const;
      } catch (error) {
        currentSignal().throwIfAborted();
        if (!(error instanceof ToolError)) throw error;
        return { update, result: 'refused', refusal: error } as const;
      }
    }),
  );
}

const STOPPED = 'bulk update stopped';

/** One environment goes first, and then the others side by side. After a failure, nothing more is begun. */
export async function runUpdates(ctx: Context, request: BulkRequest, updates: readonly Update[]): Promise<Outcome[]> {
  const outcomes = new Map<Update, Outcome>();
  // A replay must know of a failure before it has got that far in the other environment.
  const hadStopped = currentTape()?.recall(STOPPED) !== undefined;
  let hasStopped = false;
  async function runLane(lane: readonly Update[]): Promise<void> {
    for (const update of lane) {
      const turn = durableValue(`turn of ${keyOf(update.subject)}`, () => (hasStopped || hadStopped ? 'stop' : 'go'));
      if (turn === 'stop') return;
      const outcome = await runOne(ctx, request, update).catch((error: unknown) => {
        hasStopped = true;
        throw error;
      });
      outcomes.set(update, outcome);
      if (outcome.result !== 'failed') continue;
      hasStopped = true;
      currentTape()?.record({ key: STOPPED });
    }
  }
  const [first = [], ...others] = groupBy(updates, ({ subject }) => subject.environmentId).values();
  await runLane(first);
  const limit = pLimit(AT_ONCE);
  // No lane may still be writing when the call ends.
  for (const lane of await Promise.allSettled(others.map((each) => limit(runLane, each))))
    if (lane.status === 'rejected') throw lane.reason;
  return updates.map((update) => outcomes.get(update) ?? { update, result: 'not started' });
}

/** Portainer deploys a git stack's own file, so no rollback can pin the image that ran. */
export const hasNoWayBack = (update: Update): boolean => update.git !== undefined && isPull(update);

function runOne(ctx: Context, request: BulkRequest, update: Update): Promise<Outcome> {
  const whole = currentTrail();
  // The last update waits for health as long as the first, however near the answer is.
  return asPart(keyOf(update.subject), { isOverdue: true, notes: new Set() }, async (): Promise<Outcome> => {
    const failed = (answer: Result): Outcome => ({ update, result: 'failed', answer: withCallNotes(answer) });
    try {
      const environment = await findEnvironment(ctx, environmentById(update.subject.environmentId));
      const answer = await send(ctx, request, update);
      if (answer.failed) return failed(answer);
      const faults = await watchUpdate(ctx, environment, update);
      const late = text(['It came up, but did not stay well:', ...faults].join('\n'));
      if (faults.length > 0) return failed(joinResults(ctx.policy(), [answer, late]));
      const moves = isPull(update) ? await asTheyRun(ctx, environment, update) : update.moves;
      return { update: { ...update, moves }, result: 'updated', answer: withCallNotes(answer) };
    } catch (error) {
      if (!(error instanceof ToolError)) throw error;
      return failed(text(error.message));
    } finally {
      const { steps, cannot } = currentTrail();
      if (!hasNoWayBack(update)) whole.add(steps);
      whole.cannot ??= hasNoWayBack(update) ? "a git stack's images cannot go back" : cannot;
    }
  });
}

/** Only the pull shows a build's version. */
function asTheyRun(ctx: Context, environment: Environment, { subject, moves }: Update): Promise<Move[]> {
  return durableStep('builds', async () => {
    const { units } = await unitsOf(ctx, environment, []);
    // Without their records, stacks are listed as projects.
    const kind = subject.kind === 'stack' ? 'project' : subject.kind;
    const unit = units.find((each) => each.subject.name === subject.name && each.subject.kind === kind);
    return moves.map((move) => {
      const running = unit?.members.find(({ name }) => name === move.service)?.running;
      return running ? { ...move, to: describeBuild(running) } : move;
    });
  });
}
