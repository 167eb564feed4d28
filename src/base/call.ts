import { AsyncLocalStorage } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { refuse, ToolError } from './errors.ts';
import type { Journal, Recorded, Tape } from './journal.ts';

/** The state of one tool call, which code at any depth reaches through `currentCall`. */
export interface Call {
  readonly tool: string;
  readonly effect: Effect;
  /** As they were sent. */
  readonly args?: Readonly<Record<string, unknown>>;
  readonly apiKey: string;
  readonly user?: string;
  /** False for a read tool and for a dry run: the client then sends nothing that changes state. */
  readonly mayWrite: boolean;
  /** A dry run that decides whether the write is made, so it refuses all that the write would. */
  readonly isRehearsal?: boolean;
  /** Set for parts that change nothing, and so may all go by one reading. See `sharedRead`. */
  readonly sharedReads?: SharedReads;
  /** Set within `asPart`. */
  readonly part?: string;
  /** When the answer is due, in epoch milliseconds. */
  readonly dueAt: number;
  /** Absent for a read tool. */
  readonly journal?: Journal;
  /** Nobody waits for the answer now, so there is no hurry. */
  isOverdue?: boolean;
  /** The reply to some change was lost, so what came back after it may be that of a second try. */
  hasLostReply?: boolean;
  /** The time spent waiting for the link, which counts against no limit. */
  outageMs?: number;
  readonly concealed: Set<string>;
  readonly notes: Set<string>;
  /** Set once a change has been sent. From then on, cancelling ends only the waiting. */
  committed: boolean;
  doing?: string;
  /** What a write changes, in words. */
  resource?: string;
  /** Each thing that it has locked to change it. */
  touched?: { readonly kind: string; readonly name: string; readonly environmentId?: number }[];
  /** The read that shows a write's outcome. */
  check?: string;
}

/** A time limit of ours ran out. */
export class Timeout extends ToolError {}

interface Scope {
  readonly call: Call;
  readonly signal: AbortSignal;
  /** Within the `apply` of a write, which holds the locks and writes the audit line. */
  readonly isApplying?: boolean;
  /** Within a helper that only looks, which a plan and a dry run may run too. */
  readonly isLooking?: boolean;
  /** Even a read may run it. */
  readonly isForReads?: boolean;
  /** Where results are recorded. Absent within a step, of which only the whole is. */
  readonly tape?: Tape;
}

const scopes = new AsyncLocalStorage<Scope>();

function currentScope(): Scope {
  const scope = scopes.getStore();
  if (!scope) throw new Error('Portainer can be reached only from within a tool call');
  return scope;
}

export const activeCall = (): Call | undefined => scopes.getStore()?.call;
export const currentCall = (): Call => currentScope().call;
export const currentSignal = (): AbortSignal => currentScope().signal;

export function runInCall<T>(call: Call, signal: AbortSignal, work: () => T): T {
  return scopes.run({ call, signal, tape: call.journal }, work);
}

export const currentTape = (): Tape | undefined => scopes.getStore()?.tape;

export function onTape<T>(tape: Tape | undefined, work: () => T): T {
  return scopes.run({ ...currentScope(), tape }, work);
}

/**
 * Runs `work` as a call of its own that shares all but `differences`. Its records go under `name`, and its cached
 * reads are its own, so that parts which ran side by side are each replayed as they ran.
 */
export function asPart<T>(name: string, differences: Partial<Call>, work: () => T): T {
  const own = { ...differences, part: name };
  const { call: whole, tape: shared, ...scope } = currentScope();
  const holderOf = (key: PropertyKey): object => (key in own ? own : whole);
  const call = new Proxy(whole, {
    get: (_, key) => Reflect.get(holderOf(key), key),
    set: (_, key, value) => Reflect.set(holderOf(key), key, value),
  });
  const tape: Tape | undefined = shared && {
    recall: (key) => shared.recall(`${name}: ${key}`),
    record: (recorded) => shared.record({ ...recorded, part: name, key: `${name}: ${recorded.key}` }),
  };
  return scopes.run({ ...scope, call, tape }, work);
}

type SharedReads = <T>(key: string, read: () => Promise<T>) => Promise<T>;

/** Each read is a part of its own, so that a replay finds it whichever part asks first. */
export function createSharedReads(): SharedReads {
  const whole = currentScope();
  const reads = new Map<string, Promise<unknown>>();
  return <T>(key: string, read: () => Promise<T>): Promise<T> => {
    if (!reads.has(key))
      reads.set(
        key,
        scopes.run(whole, () => asPart(`read ${key}`, { mayWrite: false, notes: new Set() }, read)),
      );
    return reads.get(key) as Promise<T>;
  };
}

/** For a long list that each dry run of a bulk update needs, and that is then read once. Never change the result. */
export const sharedRead: SharedReads = (key, read) => currentCall().sharedReads?.(key, read) ?? read();

/** For the write path alone: lets `work` send changes. */
export function applying<T>(work: () => T): T {
  return scopes.run({ ...currentScope(), isApplying: true }, work);
}

/** For helpers alone: lets `work` run a container that changes nothing, though that takes requests which do. */
export function looking<T>(work: () => T): T {
  return scopes.run({ ...currentScope(), isLooking: true }, work);
}

/** The same for the fixed commands that read files, which are all that a read tool may run. */
export function lookingAtFiles<T>(work: () => T): T {
  return scopes.run({ ...currentScope(), isLooking: true, isForReads: true }, work);
}

export const isLooking = (): boolean => currentScope().isLooking === true;

/** For cleaning up, which must happen although the call was cancelled or ran out of time. */
export function uncancelled<T>(work: () => T): T {
  return scopes.run({ ...currentScope(), signal: createAborter().signal }, work);
}

/** Stops a change that no write is responsible for. `what` names the request. */
export function refuseStrayChange(what: string): void {
  const { call, isApplying, isForReads } = currentScope();
  if ((call.mayWrite && isApplying) || (call.effect !== 'read' && isLooking()) || isForReads) return;
  refuse(
    `${call.tool} may only read here, so ${what} was not sent.`,
    `Report this fault in portainer-mcp${call.mayWrite ? ': a change belongs in the apply step of write()' : ''}.`,
  );
}

/** Runs reads that belong to no tool, such as checking a key. */
export function readAs<T>(apiKey: string, limitMs: number, work: () => Promise<T>): Promise<T> {
  const call: Call = {
    tool: 'portainer-mcp',
    effect: 'read',
    apiKey,
    mayWrite: false,
    dueAt: Date.now() + limitMs,
    concealed: new Set(),
    notes: new Set(),
    committed: false,
  };
  return runInCall(call, new AbortController().signal, () => within(limitMs, work));
}

/** Runs `work` with a deadline of its own: its requests and sleeps throw a Timeout after `ms`. */
export async function within<T>(ms: number, work: () => Promise<T>): Promise<T> {
  const scope = currentScope();
  const { signal } = scope;
  signal.throwIfAborted();
  const limit = createAborter();
  const forward = (): void => limit.abort(signal.reason);
  const expire = (): void => limit.abort(new Timeout(`No answer within ${Math.round(ms / 1000)} s.`, 'Try again.'));
  const timer = setTimeout(expire, ms);
  signal.addEventListener('abort', forward);
  try {
    return await scopes.run({ ...scope, signal: limit.signal }, work);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', forward);
  }
}

/** An abort controller for work that fans out: hundreds of requests may listen to it at once. */
export function createAborter(): AbortController {
  const aborter = new AbortController();
  setMaxListeners(0, aborter.signal);
  return aborter;
}

const TIME_TO_REPORT_MS = 4000;

const OVERDUE_WAIT_MS = 120_000;

/** Our own clock, which stands still while the link is down. */
const workingTime = (): number => Date.now() - (currentCall().outageMs ?? 0);

/** How long the call may still wait, and yet have time to read the state and answer. */
export function timeLeft(): number {
  const { dueAt, isOverdue } = currentCall();
  return isOverdue ? OVERDUE_WAIT_MS : Math.max(0, dueAt - TIME_TO_REPORT_MS - workingTime());
}

export async function sleep(ms: number): Promise<void> {
  const signal = currentSignal();
  await delay(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
}

/**
 * Reads until `done`, at growing intervals, and returns the last reading either way. By default it stops in time for the
 * answer; pass a longer `limitMs` where the next step, such as an undo, depends on the outcome.
 *
 * A replay gets only the last reading. Where `read` or `done` keep state, make the whole a `durableStep`.
 */
export async function poll<T>(
  read: () => Promise<T>,
  done: (value: T) => boolean,
  limitMs = timeLeft(),
  growth = 1.15,
): Promise<T> {
  const end = workingTime() + limitMs;
  const tape = currentTape();
  let reading: Draft | undefined;
  try {
    for (let pause = 100; ; pause = Math.min(pause * growth, 1000)) {
      reading = tape && new Draft(tape);
      const value = await onTape(reading, read);
      if (done(value) || reading?.isReplayed || workingTime() >= end) return value;
      await sleep(Math.min(pause, end - workingTime()));
    }
  } finally {
    reading?.keep();
  }
}

/** Holds records back until they turn out to matter. */
class Draft implements Tape {
  isReplayed = false;
  private readonly records: Recorded[] = [];

  constructor(private readonly tape: Tape) {}

  recall(key: string): Recorded | undefined {
    const found = this.tape.recall(key);
    this.isReplayed ||= found !== undefined;
    return found;
  }

  record(recorded: Recorded): void {
    this.records.push(recorded);
  }

  keep(): void {
    for (const each of this.records) this.tape.record(each);
  }
}

export type Effect = 'read' | 'write' | 'delete';

/** How long a tool waits: `timeout_seconds`, but never past its answer. */
export const waitLimit = (seconds = Number.POSITIVE_INFINITY): number => Math.min(seconds * 1000, timeLeft());
