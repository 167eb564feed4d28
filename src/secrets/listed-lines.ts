// Lines of files as grep and cat -n print them, behind a name or a number that hides their format from the other rules.
import type { Policy } from './mask.ts';
import { maskText } from './text.ts';

const PREFIX =
  /^(?: {0,8}\d{1,9}\t|\d{1,9}[:-]|[^\s:]{1,300}?[:-]\d{1,9}[:-]|[^\s:]{0,300}[/.][^\s:]{1,200}:(?!\/\/))?/;

/** It only adds masks, so the result is still to be masked as it stands. */
export function maskListedLines(text: string, policy: Policy): string {
  const lines = text.split('\n');
  const prefixes = lines.map((line) => PREFIX.exec(line)?.[0] ?? '');
  if (prefixes.every((prefix) => prefix === '')) return text;
  // What only seems a prefix may be the name that tells a secret, so the whole lines go first.
  const whole = maskText(text, policy).split('\n');
  const kept = prefixes.map((prefix, index) => (whole[index]?.startsWith(prefix) ? prefix : ''));
  const bare = whole.map((line, index) => line.slice(kept[index]?.length));
  return maskText(bare.join('\n'), policy)
    .split('\n')
    .map((line, index) => kept[index] + line)
    .join('\n');
}
