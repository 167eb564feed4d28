import type { Subject } from '../../../health/checks/finding.ts';

/** One thing that happened to one subject. */
export interface Change {
  /** Epoch milliseconds, by the clock of whoever recorded it. */
  readonly at: number;
  readonly subject: Subject;
  /** `first`: it came into being, or may have replaced a namesake. `state`: it started or stopped. */
  readonly nature: 'first' | 'altered' | 'state';
  /** A few words that alike changes share. */
  readonly what: string;
  /** What differs. Masked. */
  readonly details?: readonly string[];
  readonly by?: string;
  /** Of a write of ours. */
  readonly id?: string;
  /** It came to light during a write of ours, and is not its doing. */
  readonly wasFound?: boolean;
}

/** What a source knows of one environment. */
export interface Seen {
  readonly changes: readonly Change[];
  /** All that is there, changed or not. */
  readonly subjects: readonly Subject[];
}

export interface Period {
  readonly since: number;
  /** Whether to make a request for single things, which a large fleet cannot afford. */
  readonly isClose: boolean;
}

/** From an ISO time or Unix seconds. Upstream's "never" is before any period. */
export const momentOf = (time: string | number | null | undefined): number =>
  (typeof time === 'string' ? Date.parse(time) : (time ?? 0) * 1000) || 0;
