/** Masks a Compose file, a manifest or Helm values in place, and puts the real values back when it returns. */

import { isMap } from 'yaml';
import { groupBy } from '../base/collections.ts';
import { refuse } from '../base/errors.ts';
import { splitEnv } from './env.ts';
import { Cleared, containsMask, MASK, type Policy, plainMasks, VALUE_MASK } from './mask.ts';
import { indentOf, type Part, partsOf, splice } from './parts.ts';
import { isBlock, parseMasked, scanYaml, yamlProblem } from './scan.ts';
import { maskText } from './text.ts';

/** Every byte that is not part of a secret stays, and valid YAML stays valid, with the same structure. */
export function maskFile(text: string, policy: Policy): string {
  return policy.expose ? maskText(text, policy) : splice(text, maskedParts(text, policy));
}

/** A masked file for a tool's result: its masks are counted, and it is not masked again. */
export function markValues(masked: string): Cleared {
  return new Cleared(masked.replaceAll(MASK, VALUE_MASK));
}

let last: { text: string; policy: Policy; parts: Part[] } | undefined;
let lastSent: { sent: string; against: readonly Part[]; parts: Part[] } | undefined;

/** A file is read, then masked, restored and diffed for an edit, so the last answer is kept. */
export function maskedParts(text: string, policy: Policy): readonly Part[] {
  if (last?.text !== text || !isSamePolicy(last.policy, policy)) {
    last = { text, policy, parts: partsOf(text, { policy, byLine: new Set(policy.expose ? [''] : []) }) };
  }
  return last.parts;
}

function isSamePolicy(a: Policy, b: Policy): boolean {
  const isSame = (x: readonly string[], y: readonly string[]): boolean =>
    x.length === y.length && x.every((value, index) => value === y[index]);
  return (
    a === b ||
    (a.expose === b.expose &&
      a.plain === b.plain &&
      isSame(a.concealed, b.concealed) &&
      isSame(a.credentials, b.credentials))
  );
}

/** The parts of a caller's file that hold a mask, read in the way that `stored` is. */
export function sentParts(sent: string, stored: string, policy: Policy): readonly Part[] {
  const against = maskedParts(stored, policy);
  if (lastSent?.sent !== sent || lastSent.against !== against) {
    // Masking can make valid YAML of a text that was not.
    const byLine = new Set(against.map(({ lineOf }) => lineOf));
    lastSent = { sent, against, parts: partsOf(sent, { policy: undefined, byLine }) };
  }
  return lastSent.parts;
}

/** `sent` with each mask replaced by what `stored` holds at the same key. Any other mask is refused. */
export function restoreFile(text: string, stored: string | undefined, policy: Policy): string {
  if (!containsMask(text) && !text.includes('REDACTED')) return text;
  const sent = plainMasks(text);
  if (stored !== undefined && sent === maskFile(stored, policy)) return stored;
  if (stored && !policy.expose && containsMask(sent) && scanYaml(stored) && !scanYaml(sent)) {
    refuse(
      `The file is not valid YAML (${yamlProblem(sent)}), so its masks cannot be restored.`,
      'Fix it and send it again.',
    );
  }
  const parts = sentParts(sent, stored ?? sent, policy);
  const before = stored === undefined ? [] : underNewName(maskedParts(stored, policy), stored, sent);
  const originals = pair(parts, before, stored ?? '');
  // What is plain depends on the secrets that a call knows, so the read may have hidden more than this call would.
  if (policy.plain && stored !== undefined && originals.size < parts.length) {
    const blanked = underNewName(maskedParts(stored, { ...policy, plain: false }), stored, sent);
    for (const [part, original] of pair(parts, blanked, stored))
      if (!originals.has(part)) originals.set(part, original);
  }
  const restored = parts.map((part) => {
    const original = originals.get(part);
    const shown = original && stored !== undefined ? sourceFor(part, sent, original, stored) : undefined;
    return { ...part, shown: shown ?? refuseMask(sent, part.start, part.path) };
  });
  // A mask outside every scalar and comment, as in an anchor's name.
  const stray = splice(
    sent,
    parts.map((part) => ({ ...part, shown: sent.slice(part.start, part.end).replace(/[^\n]/g, '') })),
  );
  if (containsMask(stray)) refuseMask(stray, Math.max(0, stray.search(/REDACTED/i)), '');
  return splice(sent, restored);
}

/** A Compose service that is renamed is the same resource, so its hidden values go with it. */
function underNewName(parts: readonly Part[], stored: string, sent: string): readonly Part[] {
  const servicesIn = (text: string): string[] => {
    const services = parseMasked(text)[0]?.get('services');
    return isMap(services) ? services.items.map(({ key }) => String(key)) : [];
  };
  const [had, has] = [new Set(servicesIn(stored)), new Set(servicesIn(sent))];
  const [[old, ...otherOld], [fresh, ...otherFresh]] = [
    [...had].filter((name) => !has.has(name)),
    [...has].filter((name) => !had.has(name)),
  ];
  if (!old || !fresh || otherOld.length + otherFresh.length > 0) return parts;
  const [from, to] = [`services.${old}.`, `services.${fresh}.`];
  return parts.map((part) =>
    part.path.startsWith(from) ? { ...part, path: to + part.path.slice(from.length) } : part,
  );
}

/** Finds each sent part's original. A comment belongs to no key, so it may also be known by its words alone. */
function pair(sent: readonly Part[], stored: readonly Part[], storedText: string): Map<Part, Part> {
  const pairs = new Map<Part, Part>();
  const source = ({ start, end }: Part): string => storedText.slice(start, end);
  const byWords = (part: Part): string | undefined => (part.isComment ? part.reads : undefined);
  for (const identity of [byWords, identityOf]) {
    const candidates = groupBy(stored, identity);
    for (const [key, parts] of groupBy(sent, identity)) {
      const found = (key !== undefined && candidates.get(key)) || [];
      // Parts that look alike are told apart by their order, which holds while none is added or removed.
      const alike = new Set(found.map(source)).size === 1;
      for (const [index, part] of parts.entries()) {
        const original =
          found.length === parts.length ? found[index] : alike && parts.length < found.length ? found[0] : undefined;
        if (original) pairs.set(part, original);
      }
    }
  }
  return pairs;
}

export function identityOf({ path, reads }: Part): string {
  return `${path}\0${reads}`;
}

/** The original's own bytes where they still fit, and otherwise its value in double quotes. */
function sourceFor(part: Part, sent: string, original: Part, stored: string): string | undefined {
  const source = stored.slice(original.start, original.end);
  const [to, from] = [part.spot, original.spot];
  if (!to || !from) return to === from ? source : undefined;
  const sameForm = (to.hide === 'entry') === (from.hide === 'entry');
  if (isBlock(to.style)) {
    if (!isBlock(from.style) || !sameForm) return undefined;
    const [indent, oldIndent] = [indentOf(sent.slice(part.start, part.end)), indentOf(source)];
    const lines = source.split('\n');
    return lines.map((line) => (line.startsWith(oldIndent) ? indent + line.slice(oldIndent.length) : line)).join('\n');
  }
  const fits = from.style !== 'PLAIN' || from.inFlow || !to.inFlow;
  const aligned = !source.includes('\n') || lineIndent(sent, part.start) === lineIndent(stored, original.start);
  if (sameForm && fits && aligned && !isBlock(from.style)) return source;
  const value = from.hide === 'entry' ? splitEnv(from.value)[1] : from.value;
  return JSON.stringify(to.hide === 'entry' ? `${splitEnv(to.value)[0]}=${value}` : value);
}

function lineIndent(text: string, at: number): string {
  return indentOf(text.slice(text.lastIndexOf('\n', at) + 1, at));
}

function refuseMask(text: string, at: number, path: string): never {
  const line = text.slice(0, at).split('\n').length;
  return refuse(
    `Line ${line}${path ? ` (${path.trim()})` : ''} holds ${MASK}, which matches no stored value at that key.`,
    'Send the real value. A mask is kept only where it was read, with the rest of its value unchanged.',
  );
}
