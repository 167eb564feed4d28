// Visits every environment in scope, and keeps account of all that could not be seen.

import { timeLeft, within } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import { exactMatches } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { environmentVerdict, isEdge, platformOf } from '../../health/environment.ts';
import type { Environment } from '../../model/portainer.ts';
import { age, plural, some } from '../../output/format.ts';
import { fetchEnvironments } from '../../portainer/environments.ts';
import { type Cluster, kubernetes } from '../../portainer/kubernetes/cluster.ts';
import { environmentNaming, whyUnreachable } from '../../toolkit/environments.ts';
import {
  describeMissed,
  ENVIRONMENT_LIMIT_MS,
  type Found,
  fanOut,
  type Missed,
  shortReason,
} from '../../toolkit/fan-out.ts';
import { pick } from '../../toolkit/pick.ts';

export interface Scope {
  readonly environments: readonly Environment[];
  readonly isNamed: boolean;
  /** Every environment was asked for by the word, so edge devices are woken too. */
  readonly isAll?: boolean;
  readonly namespace?: string;
}

// An edge tunnel alone may take ten seconds to open.
const NAMED_LIMIT_MS = 30_000;
const ALL = 'all';

/** The environment named, or else all; with a namespace, only Kubernetes. States and snapshots are read afresh. */
export async function scopeOf(ctx: Context, wanted: string | undefined, namespace?: string): Promise<Scope> {
  const all = await fetchEnvironments(ctx);
  if (all.length === 0) refuse('This key sees no environment.', 'Ask a Portainer administrator for access.');
  const isAll = wanted?.trim().toLowerCase() === ALL && exactMatches(all, wanted, environmentNaming).length === 0;
  const isNamed = wanted !== undefined && !isAll;
  const chosen = isNamed ? [pick(all, wanted, environmentNaming)] : all;
  const environments = chosen.filter((each) => namespace === undefined || platformOf(each) === 'kubernetes');
  if (environments.length === 0)
    refuse(
      `namespace is for Kubernetes, and ${isNamed ? `${chosen[0]?.Name} is not a cluster` : 'this key sees no cluster'}.`,
      'Leave it out. A Docker stack goes in name.',
    );
  return { environments, isNamed, isAll, namespace };
}

/** A namespace in the only cluster is as good as naming that cluster. */
const hasTime = ({ isNamed, isAll = false, namespace, environments }: Scope): boolean =>
  isNamed || isAll || (namespace !== undefined && environments.length === 1);

/** One environment's turn in a sweep. */
export class Visit {
  readonly gaps = new Set<string>();
  /** What could be seen, and was left unchecked. */
  readonly unchecked = new Set<string>();
  /** An edge device's tunnel is opened only when it is asked for. */
  readonly isLive: boolean;
  /** For a Kubernetes environment. It remembers which namespaces the key may see. */
  readonly cluster: Cluster;
  readonly #endsAt: number;

  constructor(
    readonly ctx: Context,
    readonly environment: Environment,
    readonly scope: Scope,
  ) {
    this.#endsAt = Date.now() + Math.min(hasTime(scope) ? NAMED_LIMIT_MS : ENVIRONMENT_LIMIT_MS, timeLeft());
    this.cluster = kubernetes(ctx, environment);
    this.isLive = !isEdge(environment) || ((scope.isNamed || scope.isAll === true) && !whyUnreachable(environment));
  }

  /** For what only adds to the answer: it gets half of the time that is left, so that a slow host does not pass for down. */
  inSpareTime<T>(mostMs: number, work: () => Promise<T>): Promise<T> {
    return within(Math.min(mostMs, (this.#endsAt - Date.now()) / 2), work);
  }

  /** A read that the rest can do without. If it fails, `what` is reported as unknown. */
  async optional<T>(what: string, read: Promise<T>): Promise<T | undefined> {
    try {
      return await read;
    } catch (error) {
      this.gaps.add(`${what}: ${shortReason(error)}`);
      return undefined;
    }
  }
}

export interface Sweep<T> {
  readonly found: readonly Found<T>[];
  readonly missed: readonly Missed[];
  /** How many environments were seen in full, and just now. */
  readonly complete: number;
}

/**
 * Runs `look` on each environment. The call's notes then name each that was missed, or seen in part or in a
 * snapshot. Where `hasIt` finds the one thing asked about, sleeping edge devices without it are only counted.
 */
export async function sweep<T>(
  ctx: Context,
  scope: Scope,
  look: (visit: Visit) => Promise<T>,
  hasIt: (seen: T) => boolean = () => false,
): Promise<Sweep<T>> {
  // Those last known to be down go last, so that waiting for them holds up no other.
  const isDown = (each: Environment): number => Number(environmentVerdict(each).state === 'down');
  const { found, missed } = await fanOut(
    ctx,
    scope.environments.toSorted((a, b) => isDown(a) - isDown(b)),
    async (environment) => {
      const visit = new Visit(ctx, environment, scope);
      return { visit, seen: await look(visit) };
    },
    { eachMs: hasTime(scope) ? NAMED_LIMIT_MS : undefined, whySkipped },
  );
  const isFound = found.some(({ value }) => hasIt(value.seen));
  const visits = found.flatMap(({ value: { visit, seen } }) => (isFound && !visit.isLive && !hasIt(seen) ? [] : visit));
  const aside = found.length - visits.length;
  if (aside > 0) ctx.note(`Not searched for the same name: ${plural(aside, 'edge device')}.`);
  const gaps = visits.flatMap(({ environment, gaps }) => [...gaps].map((reason) => ({ environment, reason })));
  // One that has no snapshot is among the gaps, and needs this note only if it can be woken.
  const asleep = visits.flatMap(({ isLive, environment }) =>
    !isLive && (snapshotAge(environment) || !whyUnreachable(environment)) ? environment : [],
  );
  if (missed.length > 0) ctx.note(`Not reached, so unknown: ${describeMissed(missed)}.`);
  if (gaps.length > 0) ctx.note(`Not seen, so unknown: ${describeMissed(gaps)}.`);
  const unchecked = visits.flatMap(({ environment, unchecked }) =>
    [...unchecked].map((reason) => ({ environment, reason })),
  );
  if (unchecked.length > 0) ctx.note(`Not checked: ${describeMissed(unchecked)}.`);
  if (asleep.length > 0) ctx.note(asleepNote(asleep));
  return {
    found: found.map(({ environment, value }) => ({ environment, value: value.seen })),
    missed,
    complete: aside + visits.filter(({ isLive, gaps }) => isLive && gaps.size === 0).length,
  };
}

function whySkipped(environment: Environment): string | undefined {
  if (platformOf(environment) === 'azure') return 'Azure is not supported';
  return environmentVerdict(environment).state === 'never_connected' ? 'never connected' : undefined;
}

/** The age of the snapshot that stands in for an edge device. */
export function snapshotAge({ Snapshots, Kubernetes }: Environment): string | undefined {
  return age((Snapshots?.[0] ?? Kubernetes?.Snapshots?.[0])?.Time);
}

function asleepNote(devices: readonly Environment[]): string {
  const ages = devices.map((each) => `${each.Name} (${snapshotAge(each)?.concat(' old') ?? 'none yet'})`);
  const canWake = devices.some((each) => !whyUnreachable(each));
  return `${plural(devices.length, 'edge device')} read from snapshots: ${some(ages, ages.length > 10 ? 3 : 10)}.${canWake ? ' To ask now, name one in environment, or pass "all".' : ''}`;
}

/** The one environment that was asked for was seen in full, which needs no word. */
export const isPlainlyWhole = ({ isNamed }: Scope, { complete }: Sweep<unknown>): boolean => isNamed && complete === 1;

/** How many environments an answer covers, and how many of those it cannot vouch for. */
export function coverage({ environments }: Scope, { complete }: Sweep<unknown>): string {
  const all = plural(environments.length, 'environment');
  return complete === environments.length ? all : `${all}, ${environments.length - complete} of them not fully seen`;
}
