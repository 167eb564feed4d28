// What runs after a write, in words.

import { byName } from '../../../base/collections.ts';
import { canonicalImage, shortImage } from '../../../base/image-reference.ts';
import type { Context } from '../../../context.ts';
import { problemsFirst } from '../../../health/verdict.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { RunningImage } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import type { Settled } from '../../../toolkit/waiting/containers.ts';
import { describeSettled } from '../../../toolkit/waiting/containers.ts';
import { withDiff } from '../../../toolkit/with-diff.ts';
import type { ServiceState } from './runtime.ts';

export const MIGRATIONS_STAY = 'The data was not touched: a migration that the newer version ran stays in place.';

export const sorted = (states: readonly ServiceState[]): ServiceState[] =>
  problemsFirst(
    states,
    ({ level }) => level,
    ({ name }) => name,
  );

export function isSameImage(a: RunningImage, b: RunningImage): boolean {
  if (a.id && b.id) return a.id === b.id;
  return a.digest && b.digest ? a.digest === b.digest : canonicalImage(a.reference) === canonicalImage(b.reference);
}

/** One tag can have other ids on hosts of two architectures or image stores, and still be the same release. */
export const isSameRelease = (a: RunningImage, b: RunningImage): boolean =>
  (a.digest !== undefined && a.digest === b.digest) || isSameImage(a, b);

/** "nginx:1 -> nginx:2", with the ids where the name alone would hide a change. Nothing where it is the same. */
function imageChange(before: RunningImage | undefined, after: RunningImage | undefined): string | undefined {
  if (!before || !after) return (after ?? before) && shortImage((after ?? before)?.reference ?? '');
  const [from, to] = [shortImage(before.reference), shortImage(after.reference)];
  if (from !== to) return `${from} -> ${to}`;
  const key = before.id && after.id ? 'id' : 'digest';
  return isSameRelease(before, after)
    ? undefined
    : `${to} (${before[key]?.slice(7, 19)} -> ${after[key]?.slice(7, 19)})`;
}

function fate(before: ServiceState | undefined, after: ServiceState): string | undefined {
  if (!after.instance) return undefined;
  if (!before?.instance) return 'new';
  if (before.instance !== after.instance) return 'recreated';
  return before.scale === after.scale ? 'kept' : 'scaled';
}

/** A line for each service. With `before`, it says which were recreated and how their images changed. */
export function serviceLines(after: readonly ServiceState[], before?: readonly ServiceState[]): string[] {
  const [earlier, present] = [byName(before ?? []), byName(after)];
  const lines = sorted(after).map((now) => {
    const was = earlier.get(now.name);
    const words = [
      imageChange(was?.image, now.image),
      before && fate(was, now),
      `${now.running}/${now.wanted} ${now.state}`,
    ];
    return [`${now.name}: ${words.filter(Boolean).join(', ')}`, ...(now.evidence ?? [])].join('\n  ');
  });
  const gone = (before ?? []).filter(({ name, instance }) => instance && !present.has(name));
  return [...lines, ...gone.map(({ name }) => `${name}: removed`)];
}

/** The faults that a write is to blame for: not those of a service that was broken before and was left alone. */
export function newFaults(after: readonly ServiceState[], before: readonly ServiceState[]): ServiceState[] {
  const earlier = byName(before);
  return after.filter(({ name, level, instance }) => {
    const was = earlier.get(name);
    return level === 'fault' && (was?.level !== 'fault' || was.instance !== instance);
  });
}

const names = (states: readonly { readonly name: string }[]): string => some(states.map(({ name }) => name));

export function undecided(states: readonly ServiceState[]): string | undefined {
  const waiting = states.filter(({ level }) => level === 'warning');
  return waiting.length > 0 ? `Not known to be healthy yet: ${names(waiting)}. See stack_inspect.` : undefined;
}

interface Report {
  /** Such as "Updated stack web on local". */
  readonly done: string;
  readonly lines?: readonly string[];
  readonly before?: readonly ServiceState[];
  readonly after: readonly ServiceState[];
  /** Containers outside the stack that the write had to take along. */
  readonly others?: readonly Settled[];
  /** Paths that have lost their data, in words. */
  readonly strayed?: readonly string[];
  readonly notes?: readonly (string | false | undefined)[];
  /** The next step when a service is unwell. */
  readonly whenUnwell: string;
}

/** The answer to a write that Portainer carried out. It is an error if a service came up unwell. */
export function outcome(ctx: Context, report: Report): Result {
  const { done, lines = [], before, after, others = [], strayed = [], notes = [], whenUnwell } = report;
  const faults = [...newFaults(after, before ?? []), ...others.filter((each) => each.outcome === 'failed')];
  const troubles = [
    faults.length > 0 && `${names(faults)} did not come up healthy`,
    strayed.length > 0 && 'data was left behind',
  ].filter(Boolean);
  const headline = troubles.length > 0 ? `${done}, but ${troubles.join(', and ')}.` : `${done}.`;
  return text(
    withDiff(ctx, headline, lines, [...serviceLines(after, before), ...others.map(describeSettled), ...strayed]),
    {
      failed: troubles.length > 0,
      notes: [
        ...notes,
        undecided(after),
        strayed.length > 0 && 'Mount that storage at the path again, and call stack_update with data: "leave".',
        faults.length > 0 && whenUnwell,
      ],
    },
  );
}

/** Where the published TCP ports can be reached. */
export function addresses(ctx: Context, environment: Environment, states: readonly ServiceState[]): string[] {
  const hostOf = (url: string): string | undefined => /^(?:\w+:\/\/)?(\[[^\]]+\]|[^:/]+)/.exec(url)?.[1];
  const isLocal = /^(unix|npipe):/.test(environment.URL);
  // An edge environment's URL is Portainer's own, which says nothing of where the device is.
  const known = environment.PublicURL || (isLocal ? ctx.config.url.origin : environment.EdgeKey ? '' : environment.URL);
  const host = hostOf(known) ?? `<host of ${environment.Name}>`;
  return states.flatMap(({ name, ports = [] }) =>
    ports.flatMap(({ address, port, protocol }) => (protocol === 'tcp' ? `${name} at ${address || host}:${port}` : [])),
  );
}
