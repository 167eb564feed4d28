import type { Context } from '../context.ts';
import { withoutControls } from '../output/plain.ts';
import type { Result } from '../output/result.ts';
import { Cleared } from '../secrets/mask.ts';
import { maskText } from '../secrets/text.ts';

/** Ends a plain answer with a diff. That is masked already, and masking it again could confirm a guessed password. */
export function withDiff(ctx: Context, result: Result, diff: readonly string[]): Result {
  if (result.kind !== 'text' || typeof result.text !== 'string' || diff.length === 0) return result;
  return { ...result, text: new Cleared([maskText(withoutControls(result.text), ctx.policy()), ...diff].join('\n')) };
}
