import type { Context } from '../context.ts';
import { withoutControls } from '../output/plain.ts';
import type { Result } from '../output/result.ts';
import { Cleared } from '../secrets/mask.ts';
import { maskText } from '../secrets/text.ts';

/**
 * Text with a diff in it. The diff is masked already, and masking it again, with the values that the caller sent, could
 * confirm a guess at one.
 */
export function withDiff(
  ctx: Context,
  before: string,
  diff: readonly string[],
  after: readonly string[] = [],
): Cleared {
  const mask = (line: string): string => maskText(withoutControls(line), ctx.policy());
  return new Cleared([mask(before), ...diff, ...after.map(mask)].join('\n'));
}

/** The same for the end of a plain answer. */
export function endWithDiff(ctx: Context, result: Result, diff: readonly string[]): Result {
  if (result.kind !== 'text' || typeof result.text !== 'string' || diff.length === 0) return result;
  return { ...result, text: withDiff(ctx, result.text, diff) };
}
