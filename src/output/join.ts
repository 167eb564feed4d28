// One answer out of those of several writes.
import { Cleared, type Policy } from '../secrets/mask.ts';
import { maskText } from '../secrets/text.ts';
import { type Result, text } from './result.ts';

export function joinResults(policy: Policy, results: readonly Result[]): Result {
  const parts = results.map((each) => {
    if (each.kind !== 'text') throw new Error('Only answers in plain text can be joined');
    return each.text instanceof Cleared ? each.text.text : maskText(each.text, policy);
  });
  return text(new Cleared(parts.join('\n')), {
    failed: results.some(({ failed }) => failed),
    notes: [...new Set(results.flatMap(({ notes = [] }) => notes))],
  });
}
