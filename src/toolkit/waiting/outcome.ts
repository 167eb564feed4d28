/** How a wait ended. `finished` is a job that ran to its end, and `pending` means that the time ran out first. */
export type Outcome = 'ok' | 'finished' | 'failed' | 'pending';

/** How long something without a health check must stay up to count as well. */
export const STEADY_MS = 3000;
export const STEADY_AFTER_CRASH_MS = 10_000;
