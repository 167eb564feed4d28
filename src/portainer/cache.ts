import { LRUCache } from 'lru-cache';
import type { Call } from '../base/call.ts';
import { currentCall } from '../base/call.ts';
import type { Config } from '../config.ts';

type Scope = { readonly config: Config };

export interface Cache<T> {
  /** A recent value for this caller, or else a new one. A write tool has only what it read since its own last change. */
  get(ctx: Scope, load: () => Promise<T>, key?: string | number): Promise<T>;
  /** Drops the value, and says whether it was older than this call. */
  forget(ctx: Scope, key?: string | number): boolean;
}

type Entries<T> = LRUCache<string, { value: T; writesSent: number; loadedBy: WeakRef<object> }>;

let writesSent = 0;
// No clock and no other call has a say in what a write reads, or a replay would ask for other things.
const ofWrites = new WeakMap<Call, Map<object, Map<string, Promise<unknown>>>>();

function ofWrite<T>(call: Call, cache: object, key: string, load: () => Promise<T>): Promise<T> {
  const caches = ofWrites.get(call) ?? new Map();
  const values = caches.get(cache) ?? new Map();
  ofWrites.set(call, caches.set(cache, values));
  const value = values.get(key) ?? load();
  values.set(key, value);
  value.catch(() => values.delete(key));
  return value;
}

/** Makes every cached value stale, so that a read after a write sees it. */
export function forgetCachedReads(): void {
  writesSent++;
  ofWrites.delete(currentCall());
}

/** A short-lived cache, separate for each API key: no user sees what only another may. */
export function createCache<T>(ttlMs: number): Cache<T> {
  const perServer = new WeakMap<Config, Entries<T>>();
  const entriesOf = ({ config }: Scope): Entries<T> => {
    const entries = perServer.get(config) ?? new LRUCache({ max: 200, ttl: ttlMs });
    perServer.set(config, entries);
    return entries;
  };
  const slot = (key: string | number = ''): string => `${currentCall().apiKey} ${key}`;
  return {
    async get(ctx, load, key) {
      const call = currentCall();
      if (call.journal) return ofWrite(call, perServer, slot(key), load);
      const entry = entriesOf(ctx).get(slot(key));
      if (entry?.writesSent === writesSent) return entry.value;
      const before = writesSent;
      const value = await load();
      entriesOf(ctx).set(slot(key), { value, writesSent: before, loadedBy: new WeakRef(call) });
      return value;
    },
    forget(ctx, key) {
      if (currentCall().journal) return false;
      const entry = entriesOf(ctx).get(slot(key));
      return entry !== undefined && entry.loadedBy.deref() !== currentCall() && entriesOf(ctx).delete(slot(key));
    },
  };
}
