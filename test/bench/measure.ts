import { readFileSync } from 'node:fs';
import { countTokens } from 'gpt-tokenizer/encoding/o200k_base';

export const tokens = (text) => countTokens(text);

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

/** How long `work` takes, in milliseconds. */
export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** A process's resident memory now and at its peak, in MiB. Linux only. */
export function memory(pid) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const field = (name) => Number(new RegExp(`${name}:\\s+(\\d+)`).exec(status)[1]) / 1024;
  return { now: field('VmRSS'), peak: field('VmHWM') };
}

/** Prints one figure, and whether it meets its bound: `{ most }` or `{ least }`. */
export function report(name, value, unit, { most, least } = {}) {
  const met = value <= (most ?? Infinity) && value >= (least ?? -Infinity);
  const bound = most === undefined ? least !== undefined && `at least ${least}` : `at most ${most}`;
  const shown = value < 100 ? Number(value.toPrecision(3)) : Math.round(value);
  console.log(`${name}: ${shown} ${unit}${bound ? ` (${bound}: ${met ? 'met' : 'MISSED'})` : ''}`);
}

/** How long a process's main thread has run so far, in milliseconds. Linux only. */
export const busyTime = (pid) => Number(readFileSync(`/proc/${pid}/schedstat`, 'utf8').split(' ')[0]) / 1e6;
