import { refuse } from '../tool/errors.ts';
import { maskLines } from './lines.ts';
import { Cleared, containsMask, MASK, type Policy, VALUE_MASK } from './mask.ts';

export function maskFile(text: string, policy: Policy): string {
  return maskLines(text, policy);
}

/** A masked file for a tool's result: its masks are counted, and it is not masked again. */
export function markValues(masked: string): Cleared {
  return new Cleared(masked.replaceAll(MASK, VALUE_MASK));
}

export function restoreFile(sent: string, stored: string | undefined, policy: Policy): string {
  if (!containsMask(sent)) return sent;
  if (stored !== undefined && sent === maskFile(stored, policy)) return stored;
  return refuse(`The file holds ${MASK}.`, 'Send the real value.');
}
