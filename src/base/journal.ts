// A write records all that it learns and sends. To finish it, its tool runs again and is handed those records, so it
// takes the same path up to where it stopped, and goes on from there.
import type { ToolError } from './errors.ts';

export interface Recorded {
  /** What was asked. Records with one key are handed back in their order. */
  readonly key: string;
  /** The part of the call that it belongs to, if the call has parts. */
  readonly part?: string;
  readonly value?: unknown;
  readonly error?: Pick<ToolError, 'problem' | 'next'>;
  /** What it added to the call's notes and secrets. */
  readonly notes?: readonly string[];
  readonly concealed?: readonly string[];
  /** `intended`: a change is about to go out. `made`: something may have changed. */
  readonly change?: 'intended' | 'made';
}

export interface Tape {
  recall(key: string): Recorded | undefined;
  record(recorded: Recorded): void;
}

export interface Journal extends Tape {
  readonly id: string;
  /** This run takes up one that was cut off. */
  readonly isResumed: boolean;
  /** Whether anything was sent, in this run or an earlier one. From then on, a dead link is waited out. */
  readonly hasBegun: boolean;
  /** Puts all records on disk, or refuses the change. */
  beforeChange(): Promise<void>;
  /** Ends this run and leaves the write for a later one. Nothing is sent or recorded from here on. */
  suspend(cause: ToolError): never;
  /** Throws once this run is over. */
  assertActive(): void;
}
