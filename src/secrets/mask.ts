import { refuse } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';

export const MASK = '[REDACTED]';

/** Stands for a workload's value blanked whole. The output layer counts these, then prints them as MASK. */
export const VALUE_MASK = '[REDACTED\uE000]';

/** What to hide. A policy and its arrays never change, so work may be cached on them. */
export interface Policy {
  /** Show workloads' values. Portainer's own credentials stay masked. */
  expose: boolean;
  /** Show those values of variables that cannot be a credential. */
  plain?: boolean;
  /** What is known of the target's secrets, removed from free text unless `expose`. See concealed.ts. */
  concealed: readonly string[];
  /** Our API key and gateway header values, always removed. */
  credentials: readonly string[];
}

/** Shows nothing, and knows no target. */
export const STRICT: Policy = { expose: false, concealed: [], credentials: [] };

/** Text that is already masked, or disclosed on purpose. Masking passes it on untouched. */
export class Cleared {
  constructor(readonly text: string) {}
}

export const MAX_DEPTH = 200;

export function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) refuse(`The data is nested more than ${MAX_DEPTH} levels deep.`, 'Use a smaller part of it.');
}

const WRITTEN_MASK = /(?:\[|%5B)REDACTED(?:\uE000|%EE%80%80|\\uE000)?\\?(?:\]|%5D)/i;
// "[REDACTED" at each of the three offsets that it can have inside base64.
const BASE64_MASK = /W1JFREFDVEVE|tSRURBQ1RFR|bUkVEQUNURU/;

/** Whether a mask is anywhere in a value, in any form that a model might send it back. */
export function containsMask(value: unknown): boolean {
  if (typeof value === 'string') return WRITTEN_MASK.test(value) || BASE64_MASK.test(value);
  const pending = [value];
  while (pending.length > 0) {
    const next = pending.pop();
    if (typeof next === 'string') {
      if (containsMask(next)) return true;
    } else if (isBareMask(next)) return true;
    else if (Array.isArray(next)) for (const item of next) pending.push(item);
    else if (isRecord(next)) for (const [key, item] of Object.entries(next)) pending.push(key, item);
  }
  return false;
}

/** YAML reads an unquoted mask as a list of one word. */
export function isBareMask(value: unknown): boolean {
  return (
    Array.isArray(value) && value.length === 1 && typeof value[0] === 'string' && /^REDACTED\uE000?$/i.test(value[0])
  );
}

export function plainMasks(text: string): string {
  return text.replaceAll(VALUE_MASK, MASK);
}

export function withConcealed(policy: Policy, secrets: readonly string[]): Policy {
  return secrets.length === 0 ? policy : { ...policy, concealed: [...policy.concealed, ...secrets] };
}

export type Span = readonly [start: number, end: number];

/** Puts a mask over each span, or over each of its lines. Spans may overlap, and come in any order. */
export function maskSpans(text: string, spans: Span[]): string {
  if (spans.length === 0) return text;
  let masked = '';
  let copied = 0;
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0] || b[1] - a[1])) {
    if (end <= copied) continue;
    const hidden = text.slice(Math.max(start, copied), end);
    const masks = hidden.includes('\n') ? hidden.replace(/[^\r\n]+/g, MASK) : MASK;
    masked += start >= copied ? text.slice(copied, start) + masks : hidden.includes('\n') ? masks : '';
    copied = end;
  }
  return masked + text.slice(copied);
}

/** What a sticky pattern matches at a place. */
export function matchAt(pattern: RegExp, text: string, at: number): string | undefined {
  pattern.lastIndex = at;
  return pattern.exec(text)?.[0];
}
