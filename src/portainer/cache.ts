import { LRUCache } from 'lru-cache';
import { currentCall } from '../base/call.ts';
import type { Config } from '../config.ts';

type Scope = { readonly config: Config };

export interface Cache<T> {
  /** A recent value for this caller, or else a new one. A write always reads afresh. */
  get(ctx: Scope, load: () => Promise<T>, key?: string | number): Promise<T>;
  /** Drops the value, and says whether it was older than this call. */
  forget(ctx: Scope, key?: string | number): boolean;
}

type Entries<T> = LRUCache<string, { value: T; writesSent: number; loadedBy: WeakRef<object> }>;

let writesSent = 0;

/** Makes every cached value stale, so that a read after a write sees it. */
export function forgetCachedReads(): void {
  writesSent++;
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
      const entry = entriesOf(ctx).get(slot(key));
      if (entry?.writesSent === writesSent && (!call.mayWrite || entry.loadedBy.deref() === call)) return entry.value;
      const before = writesSent;
      const value = await load();
      entriesOf(ctx).set(slot(key), { value, writesSent: before, loadedBy: new WeakRef(call) });
      return value;
    },
    forget(ctx, key) {
      const entry = entriesOf(ctx).get(slot(key));
      return entry !== undefined && entry.loadedBy.deref() !== currentCall() && entriesOf(ctx).delete(slot(key));
    },
  };
}
