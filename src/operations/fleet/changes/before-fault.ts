// For diagnose: the last change to each thing that fails, or to what it needs.
import { groupBy } from '../../../base/collections.ts';
import type { Context } from '../../../context.ts';
import { type Finding, labelOf, type Subject } from '../../../health/checks/finding.ts';
import { duration } from '../../../output/format.ts';
import type { Found } from '../../../toolkit/fan-out.ts';
import { Visit } from '../sweep.ts';
import { describeChange, type Entry, fold } from './fold.ts';
import { changeReader, writesOn } from './gather.ts';
import { ownWrites } from './own-writes.ts';

const PERIOD_MS = 86_400_000;
const MOST_ENVIRONMENTS = 5;
const MOST_DETAILS = 3;

/** It is evidence that the findings can do without, so whatever cannot be read is left out. */
export async function changesBefore(ctx: Context, findings: readonly Found<Finding>[]): Promise<Map<Finding, string>> {
  const told = new Map<Finding, string>();
  const about = findings.filter(({ value }) => value.subject.kind !== 'environment');
  if (about.length === 0) return told;
  const since = Date.now() - PERIOD_MS;
  const writes = await ownWrites(ctx, since).catch(() => []);
  const read = changeReader(ctx, { since, isClose: false }, writes);
  const places = [...groupBy(about, ({ environment }) => environment)].slice(0, MOST_ENVIRONMENTS);
  await Promise.allSettled(
    places.map(async ([environment, own]) => {
      const [namespace, ...others] = new Set(own.map(({ value }) => value.subject.namespace));
      const scope = {
        environments: [environment],
        isNamed: false,
        namespace: others.length > 0 ? undefined : namespace,
      };
      const { changes } = await read(new Visit(ctx, environment, scope));
      const entries = fold([...changes, ...writesOn(writes, environment.Id)]).filter(
        ({ nature }) => nature === 'altered',
      );
      const byKey = groupBy(
        entries.flatMap((entry) => entry.names.map((name) => ({ entry, key: keyOf(entry.subject.namespace, name) }))),
        ({ key }) => key,
      );
      const toldOf = new Set<Entry>();
      for (const { value: finding } of own) {
        const needed = (finding.peers ?? []).filter(({ isNeeded }) => isNeeded).map(({ subject }) => subject);
        const [last] = [finding.subject, ...needed]
          .flatMap(keysOf)
          .flatMap((key) => byKey.get(key)?.[0]?.entry ?? [])
          .sort((a, b) => b.at - a.at);
        if (!last) continue;
        told.set(finding, describe(last, finding.subject, toldOf.has(last)));
        toldOf.add(last);
      }
    }),
  );
  return told;
}

const keyOf = (namespace: string | undefined, label: string): string => `${namespace} ${label}`;

const keysOf = (subject: Subject): string[] =>
  [labelOf(subject), ...(subject.stack ? [`stack/${subject.stack}`, `release/${subject.stack}`] : [])].map((label) =>
    keyOf(subject.namespace, label),
  );

/** A change that an earlier row has spelled out is only named. */
function describe(entry: Entry, subject: Subject, isTold: boolean): string {
  const other = entry.names.includes(labelOf(subject)) ? '' : ` to ${entry.names[0]}`;
  const when = `${duration(Date.now() - entry.at)} ago${entry.by ? ` by ${entry.by}` : ''}`;
  return `last change${other}, ${when}${isTold ? '' : `: ${describeChange(entry, MOST_DETAILS)}`}`;
}
