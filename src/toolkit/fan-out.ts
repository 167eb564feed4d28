// Asking many environments at once, without ever taking silence for an answer.
import pLimit from 'p-limit';
import { currentCall, currentSignal, timeLeft, within } from '../base/call.ts';
import { groupBy } from '../base/collections.ts';
import { messageOf, refuse } from '../base/errors.ts';
import { exactMatches, type Naming } from '../base/names.ts';
import type { Context } from '../context.ts';
import { environmentVerdict, isEdge, type Platform } from '../health/environment.ts';
import type { Environment } from '../model/portainer.ts';
import { some } from '../output/format.ts';
import { HttpError } from '../portainer/failure.ts';
import { environmentsFor, possibleSwarms, whyUnreachable } from './environments.ts';
import { pick } from './pick.ts';

export interface Found<T> {
  readonly environment: Environment;
  readonly value: T;
}

export interface Missed {
  readonly environment: Environment;
  readonly reason: string;
  /** Undefined where it was not asked. */
  readonly error?: unknown;
}

export interface Survey<T> {
  readonly found: Found<T>[];
  readonly missed: Missed[];
}

const ENVIRONMENTS_AT_ONCE = 64;
export const ENVIRONMENT_LIMIT_MS = 8000;
const MOST_TUNNELS_WOKEN = 5;

export interface FanOutOptions {
  /** How long each environment gets. */
  readonly eachMs?: number;
  /** Why an environment is not worth asking. By default, that no request can reach it. */
  readonly whySkipped?: (environment: Environment) => string | undefined;
}

/** Runs `ask` on each environment, by default for 8 s at most. The results keep the order of `environments`. */
export async function fanOut<T>(
  ctx: Context,
  environments: readonly Environment[],
  ask: (environment: Environment) => Promise<T>,
  { eachMs = ENVIRONMENT_LIMIT_MS, whySkipped = whyUnreachable }: FanOutOptions = {},
): Promise<Survey<T>> {
  let answered = 0;
  const outcomes = await pLimit(ENVIRONMENTS_AT_ONCE).map(
    environments,
    async (environment): Promise<Found<T> | Missed> => {
      const limitMs = Math.min(eachMs, timeLeft());
      const reason = limitMs === 0 ? 'time ran out before it was asked' : whySkipped(environment);
      if (reason) return { environment, reason };
      try {
        return { environment, value: await within(limitMs, () => ask(environment)) };
      } catch (error) {
        currentSignal().throwIfAborted();
        return { environment, reason: shortReason(error), error };
      } finally {
        ctx.progress(`asked ${++answered} of ${environments.length} environments`);
      }
    },
  );
  currentCall().doing = undefined;
  return { found: outcomes.filter((each) => 'value' in each), missed: outcomes.filter((each) => 'reason' in each) };
}

export function shortReason(error: unknown): string {
  if (error instanceof HttpError && error.status === 502) return 'unreachable';
  const reason = error instanceof HttpError ? error.reason : messageOf(error);
  // Cut between words: half of a secret would no longer be recognised and masked.
  return (reason.length > 160 ? reason.slice(0, 160).replace(/\S*$/, '…') : reason).replace(/\.$/, '');
}

/** A few are named in full. Of many, the count matters and a longer sample would not help. */
export function describeMissed(missed: readonly Missed[]): string {
  const groups = [...groupBy(missed, ({ reason }) => reason.replace(/ \d+[smhd] ago$/, ' too long ago'))];
  return some(
    groups.map(
      ([reason, group]) =>
        `${some(
          group.map(({ environment }) => environment.Name),
          group.length > 10 ? 3 : 10,
        )} (${reason})`,
    ),
  );
}

/**
 * Asks the environment named, or else every one of the platform. With one environment, its failure is the call's.
 * With several, those that did not answer are named in a note. A large edge fleet is left asleep.
 */
export async function survey<T>(
  ctx: Context,
  wanted: string | undefined,
  platform: Platform | undefined,
  ask: (environment: Environment) => Promise<T>,
): Promise<Survey<T>> {
  return surveyAmong(ctx, await environmentsFor(ctx, wanted, platform), ask);
}

export async function surveyAmong<T>(
  ctx: Context,
  all: readonly Environment[],
  ask: (environment: Environment) => Promise<T>,
  onlySwarms = false,
): Promise<Survey<T>> {
  const [only] = all;
  if (only && all.length === 1 && !whyUnreachable(only)) {
    return { found: [{ environment: only, value: await ask(only) }], missed: [] };
  }
  const connected = all.filter((each) => environmentVerdict(each).state !== 'never_connected');
  const edge = connected.filter(isEdge);
  const asleep = new Set(edge.length > MOST_TUNNELS_WOKEN ? edge : []);
  const { found, missed } = await fanOut(
    ctx,
    connected.filter((each) => !asleep.has(each)),
    ask,
  );
  for (const environment of asleep) missed.push({ environment, reason: 'edge devices are asked only when named' });
  const silent = missed.map(({ environment }) => environment);
  const inDoubt = new Set(
    onlySwarms && silent.length > 0 && found.length > 0 ? await possibleSwarms(ctx, silent) : silent,
  );
  const unknown = missed.filter(({ environment }) => inDoubt.has(environment));
  if (unknown.length > 0) ctx.note(`Not searched, so unknown: ${describeMissed(unknown)}.`);
  return { found, missed: unknown };
}

interface Whereabouts {
  readonly environment: string | undefined;
  readonly platform?: Platform;
  /** Only a Swarm has such things, so the silence of a plain Docker host leaves no doubt. */
  readonly onlySwarms?: boolean;
}

/** The one thing of this name, in the environment named or else in any. A write never guesses past a silent environment. */
export async function locate<T>(
  ctx: Context,
  where: Whereabouts,
  wanted: string,
  naming: Naming<T>,
  list: (environment: Environment) => Promise<readonly T[]>,
): Promise<Found<T>> {
  const asked = await environmentsFor(ctx, where.environment, where.platform);
  const { found, missed } = await surveyAmong(ctx, asked, list, where.onlySwarms);
  const all = found.flatMap(({ environment, value }) => value.map((each) => ({ environment, value: each })));
  const located: Naming<Found<T>> = {
    noun: naming.noun,
    listTool: naming.listTool,
    name: ({ value }) => naming.name(value),
    id: ({ value }) => naming.id(value),
    aliases: ({ value }) => naming.aliases?.(value) ?? [],
    group: naming.group && { ...naming.group, name: ({ value }) => naming.group?.name(value) },
    label: ({ environment, value }) => `${naming.label?.(value) ?? naming.name(value)} on ${environment.Name}`,
  };
  if (missed.length > 0 && (currentCall().effect !== 'read' || found.length === 0)) {
    const seen = exactMatches(all, wanted, located).map(({ environment }) => environment.Name);
    refuse(
      `Not every environment could be searched for the ${naming.noun} "${wanted}"${seen.length > 0 ? `; there is one on ${some(seen)}` : ''}.`,
      'Name its environment.',
    );
  }
  const chosen = pick(all, wanted, located);
  // Answers about a cluster name only the namespace.
  if (where.platform === 'kubernetes' && asked.length > 1) ctx.note(`Found on ${chosen.environment.Name}.`);
  return chosen;
}
