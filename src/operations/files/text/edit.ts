// Changes to the masked text, and the real text that they stand for.

import { refuse } from '../../../base/errors.ts';
import { type Edit, matchOf } from '../../../compose/changes.ts';
import { maskedParts, maskFile, restoreFile } from '../../../secrets/file.ts';
import { containsMask, MASK, type Policy, plainMasks } from '../../../secrets/mask.ts';
import { splice } from '../../../secrets/parts.ts';
import { asPlain } from './document.ts';
import type { PolicyFor } from './policy.ts';

/** A mask at `start` of the masked text. Where quoting differs, it is the whole value around one. */
interface Hidden {
  readonly start: number;
  readonly shown: string;
  readonly real: string;
}

export interface Edited {
  /** As the caller wrote it, masks and all. */
  readonly sent: string;
  readonly text: string;
}

const SHORTEST_TRACED = 4;

/**
 * Edits leave each mask in its place, so they may change the rest of its line, or the block around it. Masks in whole
 * content, and those that an edit moves, are known by their keys.
 */
export function edited(
  stored: string,
  content: string | undefined,
  edits: readonly Edit[],
  policyFor: PolicyFor,
): Edited {
  const policy = policyFor(stored);
  const masked = maskFile(stored, policy);
  const all = hiddenIn(stored, masked, policy);
  let sent = content === undefined ? masked : plainMasks(asPlain(content));
  let hidden = content === undefined ? all : undefined;
  for (const [index, edit] of edits.entries()) {
    const [find, replace] = [asPlain(edit.find), asPlain(edit.replace)];
    const at = matchOf(sent, find, index);
    const next = sent.slice(0, at) + replace + sent.slice(at + find.length);
    hidden &&= carried(hidden, sent, next, at, at + find.length);
    sent = next;
  }
  const real = hidden?.map(({ start, shown, real }) => ({ start, end: start + shown.length, shown: real }));
  const text = real ? splice(sent, real) : restoreFile(sent, stored, policy);
  refuseUncovering(all ?? [], sent, text, policyFor(text));
  return { sent, text };
}

/** Undefined where the masked text is not made of parts, as when values are disclosed. */
function hiddenIn(stored: string, masked: string, policy: Policy): Hidden[] | undefined {
  const parts = maskedParts(stored, policy);
  if (splice(stored, parts) !== masked) return undefined;
  let shift = 0;
  return parts.flatMap(({ start, end, shown }) => {
    const [at, real] = [start + shift, stored.slice(start, end)];
    shift += shown.length - real.length;
    return (aligned(shown, real) ?? [{ start: 0, shown, real }]).map((each) => ({ ...each, start: at + each.start }));
  });
}

/** What each mask in `shown` stands for, where only one reading fits. */
function aligned(shown: string, real: string): Hidden[] | undefined {
  const [first = '', ...rest] = shown.split(MASK);
  if (rest.length === 0 || !real.startsWith(first)) return undefined;
  const found: Hidden[] = [];
  let [start, from] = [first.length, first.length];
  for (const [index, after] of rest.entries()) {
    const isLast = index === rest.length - 1;
    const to = isLast ? real.length - after.length : real.indexOf(after, from);
    if (to < from || !real.startsWith(after, to)) return undefined;
    if (!isLast && real.split(after).length !== shown.split(after).length) return undefined;
    found.push({ start, shown: MASK, real: real.slice(from, to) });
    [start, from] = [start + MASK.length + after.length, to + after.length];
  }
  return found;
}

/** The masks of `before` in `after`, which differs between `from` and `to`. Undefined where that cannot be told. */
function carried(
  hidden: readonly Hidden[],
  before: string,
  after: string,
  from: number,
  to: number,
): Hidden[] | undefined {
  const growth = after.length - before.length;
  const endOf = ({ start, shown }: Hidden): number => start + shown.length;
  const touched = hidden.filter((each) => each.start < to && endOf(each) > from);
  const [start, end] = [Math.min(from, touched[0]?.start ?? from), Math.max(to, ...touched.slice(-1).map(endOf))];
  const kept = keptIn(touched, before, after.slice(start, end + growth), start, end);
  return (
    kept && [
      ...hidden.filter((each) => endOf(each) <= from),
      ...kept,
      ...hidden.filter((each) => each.start >= to).map((each) => ({ ...each, start: each.start + growth })),
    ]
  );
}

/** Of several masks, all but one must follow the same text as before: they could otherwise have changed places. */
function keptIn(
  touched: readonly Hidden[],
  before: string,
  fresh: string,
  start: number,
  end: number,
): Hidden[] | undefined {
  if (!containsMask(fresh)) return [];
  const kept: Hidden[] = [];
  let [old, at, unlike] = [start, 0, 0];
  for (const each of touched) {
    const found = fresh.indexOf(each.shown, at);
    const lead = fresh.slice(at, found);
    if (found < 0 || containsMask(lead)) return undefined;
    if (lead !== before.slice(old, each.start)) unlike++;
    kept.push({ ...each, start: start + found });
    [old, at] = [Math.min(end, each.start + each.shown.length), found + each.shown.length];
  }
  return unlike <= 1 && !containsMask(fresh.slice(at)) ? kept : undefined;
}

/** A value is hidden for its key or its surroundings. Without them, the next read would show it. */
function refuseUncovering(hidden: readonly Hidden[], sent: string, text: string, policy: Policy): void {
  if (text === sent) return;
  // What the caller wrote out counts on both sides, so that a guess at a value changes nothing.
  const written = maskFile(sent, policy);
  const shown = maskFile(text, policy);
  if (shown === written) return;
  const values = new Set(hidden.flatMap(({ real }) => real.split('\n').map((line) => line.trim())));
  const count = (within: string, value: string): number => within.split(value).length;
  if ([...values].some((value) => value.length >= SHORTEST_TRACED && count(shown, value) > count(written, value)))
    refuse(
      `After this change, a value that is now ${MASK} would no longer be recognised as a secret, and would show.`,
      'Keep the name or the lines that mark it as one, or replace the value too.',
    );
}
