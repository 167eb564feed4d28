// Portainer answers 200 for fields that its version ignores, so a write compares what it asked for with what is there.
import { toolError } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';
import type { Context } from '../context.ts';
import { maskedChanges } from '../secrets/diff.ts';

type Described = Readonly<Record<string, unknown>>;

export interface Outcome<T = Described> {
  readonly before: T;
  readonly wanted: T;
  readonly now: T;
}

interface Written {
  readonly resource: string;
  /** The read that shows it. */
  readonly check: string;
  /** What did change. */
  readonly changes?: readonly string[];
}

/** Fails if a value did not take, or was erased on the way. Portainer's own spelling of a new value is no fault. */
export function assertStored(ctx: Context, outcome: Outcome, { resource, check, changes = [] }: Written): void {
  const isSame = (a: unknown, b: unknown): boolean => maskedChanges([a], [b], ctx.policy()).length === 0;
  const faultsIn = ({ before, wanted, now }: Outcome, keys: Iterable<string>, prefix = ''): string[] =>
    [...keys].flatMap((key) => {
      const [old, asked, found] = [before[key], wanted[key], now[key]];
      if (isSame(asked, found)) return [];
      if (isRecord(old) && isRecord(asked) && isRecord(found))
        return faultsIn(
          { before: old, wanted: asked, now: found },
          Object.keys({ ...old, ...asked }),
          `${prefix}${key}.`,
        );
      const isLost =
        isSame(old, found) ||
        (isBlank(found) && !isBlank(asked)) ||
        (Array.isArray(asked) &&
          Array.isArray(found) &&
          isPartlyDone({ before: [old ?? []].flat(), wanted: asked, now: found }));
      return isLost ? prefix + key : [];
    });
  const faults = faultsIn(outcome, Object.keys(outcome.wanted));
  if (faults.length > 0)
    toolError(
      [`Portainer accepted the write to ${resource}, but did not store: ${faults.join(', ')}.`, ...changes].join('\n'),
      `See what it holds with ${check}.`,
    );
}

const isBlank = (value: unknown): boolean => !value || (Array.isArray(value) && value.length === 0);

function isPartlyDone(lists: Outcome<readonly unknown[]>): boolean {
  const setOf = (list: readonly unknown[]): Set<string> => new Set(list.map((item) => JSON.stringify(item)));
  const [before, wanted, now] = [setOf(lists.before), setOf(lists.wanted), setOf(lists.now)];
  const isRespelled = [...now].some((item) => !before.has(item) && !wanted.has(item));
  return [...before, ...wanted].some((item) => (wanted.has(item) ? !now.has(item) && !isRespelled : now.has(item)));
}
