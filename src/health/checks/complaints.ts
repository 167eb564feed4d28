// What a log complains of, leaving out what has since come right.
import { groupBy } from '../../base/collections.ts';
import { type Address, addressText, loggedAddress } from './addresses.ts';
import { CANNOT_CONNECT, GATEWAY, LOGIN_REJECTED, lastingCause } from './causes.ts';
import type { LoggedLine } from './obstacles.ts';
import type { Party } from './parties.ts';

export interface Complaint {
  /** `gateway` is a proxy's: it could not pass a request on. */
  readonly kind: 'gateway' | 'connection' | 'login' | 'other';
  readonly address?: Address;
  /** Its last line, and when that was written. */
  readonly text: string;
  readonly at: number;
  readonly count: number;
  /** It comes at intervals, and the next is not overdue. */
  readonly isRecurring: boolean;
  readonly isLastWord: boolean;
  /** A request like the failed one has worked since, though perhaps for another site. */
  readonly mayBeOver: boolean;
}

const RECOVERED =
  /(?<!not |dis)\bconnected\b|connection (established|restored|succe)|\bis (now )?(up|ready|available)\b|ready to|listening (on|at)|reconfigur|reload(ed|ing)|signal process started/i;
const SUCCEEDED = /" [23]\d\d |"(?:status|DownstreamStatus)": ?[23]\d\d\b/;
const LONGEST_LINE = 2000;
const SHORTEST_PAUSE_MS = 15_000;
const RECURRING_FROM = 3;
const SHORTEST_RUN_MS = 1500;

function kindOf(text: string): Complaint['kind'] | undefined {
  if (SUCCEEDED.test(text)) return undefined;
  if (GATEWAY.test(text)) return 'gateway';
  if (LOGIN_REJECTED.test(text)) return 'login';
  if (lastingCause(text)) return 'other';
  // A server says this of clients that hang up.
  return CANNOT_CONNECT.test(text) && !/connection reset/i.test(text) ? 'connection' : undefined;
}

/** Newest first. Of a party that is up, only what it wrote since it started counts. */
export function complaintsIn(
  log: readonly LoggedLine[],
  { isUp, startedAt = 0 }: Pick<Party, 'isUp' | 'startedAt'>,
): Complaint[] {
  const lines = log
    .map(({ time, text }) => ({ at: Date.parse(time), text: text.slice(0, LONGEST_LINE) }))
    .filter(({ at, text }) => text.trim() && (!isUp || at >= startedAt - 1000));
  const complaining = lines.flatMap(({ at, text }, index) => {
    const kind = kindOf(text);
    return kind ? { at, text, index, kind, address: kind === 'other' ? undefined : loggedAddress(text) } : [];
  });
  const groups = groupBy(
    complaining,
    ({ kind, address, text }) => `${kind} ${address ? addressText(address) : lastingCause(text)}`,
  );
  const complaints = [...groups.values()].flatMap((group): Complaint | [] => {
    const [first, last] = [group[0], group.at(-1)];
    if (!first || !last) return [];
    const later = lines.slice(last.index + 1).map(({ text }) => text);
    const mayBeOver = last.kind === 'gateway' && hasWorkedSince(last, later);
    const isOneOfSeveralSites = /server: [\w*-]+\.\w/.test(last.text);
    if (isUp && (later.some((text) => RECOVERED.test(text) && !kindOf(text)) || (mayBeOver && !isOneOfSeveralSites)))
      return [];
    const run = last.at - first.at;
    const isDue = Date.now() - last.at <= Math.max(SHORTEST_PAUSE_MS, (3 * run) / group.length);
    const isRecurring = group.length >= RECURRING_FROM && run >= SHORTEST_RUN_MS && isDue;
    return { ...last, count: group.length, isRecurring, isLastWord: later.length === 0, mayBeOver };
  });
  // An access log repeats what the error log has said with the address.
  const hasUpstream = complaining.some(({ kind, address }) => kind === 'gateway' && address);
  return complaints
    .filter(({ kind, address }) => kind !== 'gateway' || address || !hasUpstream)
    .sort((a, b) => b.at - a.at);
}

function hasWorkedSince({ text, address }: { text: string; address?: Address }, later: readonly string[]): boolean {
  const namesUpstream = address && /" 50\d /.test(text);
  const request = namesUpstream ? `${addressText(address)}"` : /"[A-Z]+ \S+ HTTP/.exec(text)?.[0];
  return request !== undefined && later.some((line) => SUCCEEDED.test(line) && line.includes(request));
}
