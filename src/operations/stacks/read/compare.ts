// stack_inspect with `against`.

import { timeLeft } from '../../../base/call.ts';
import { forBoth } from '../../../compose/compare.ts';
import { listOf, textAt } from '../../../compose/plain.ts';
import { projectOf } from '../../../compose/project.ts';
import { loadsStackEnv } from '../../../compose/usage.ts';
import type { Context } from '../../../context.ts';
import { STATUS } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import { text } from '../../../output/result.ts';
import { maskedFileDiff } from '../../../secrets/diff.ts';
import { withDiff } from '../../../toolkit/with-diff.ts';
import { comparisonLines } from './compare-lines.ts';
import type { Comparison } from './compare-pair.ts';
import { findPair } from './compare-pair.ts';
import { filePromotion, imagePromotion, variablePromotion } from './compare-promotion.ts';
import type { Side } from './compare-side.ts';
import { labelOf, readSide } from './compare-side.ts';

/** What reading both stacks' services and looking up their tags may take. */
const TIME_AFTER_DEPLOYS_MS = 25_000;

export async function compareStacks(ctx: Context, args: Comparison & { readonly detail?: string }): Promise<Result> {
  const [first, second] = await findPair(ctx, args);
  const waitMs = Math.max(0, timeLeft() - TIME_AFTER_DEPLOYS_MS);
  const sides = await Promise.all([readSide(ctx, first, waitMs), readSide(ctx, second, waitMs)]);
  const [a, b] = sides;
  const lines = comparisonLines(sides, ctx.policy(), args.detail === 'full');
  const [ours, theirs] = forBoth(
    sides,
    ({ source }) =>
      `${source.file
        .replace(/^\uFEFF/, '')
        .replaceAll('\r\n', '\n')
        .trimEnd()}\n`,
  );
  const isSameKind = (a.source.type === 'kubernetes') === (b.source.type === 'kubernetes');
  const diff = isSameKind && a.source.file && b.source.file ? await maskedFileDiff(theirs, ours, ctx.policy()) : '';
  const gaps = sides.flatMap(gapsOf);
  const isSameValues = !lines.some(({ isDifference }) => isDifference);
  const isSure = gaps.length === 0 && sides.every(({ states }) => states) && !lines.some(({ isUnknown }) => isUnknown);
  const same = isSure ? 'are identical' : 'do not differ in what could be compared';
  const verdict = isSameValues && !diff ? same : 'differ';
  const promotion = await imagePromotion(ctx, sides);
  const advice = [...promotion, ...variablePromotion(sides), diff !== '' && filePromotion(sides)].filter(Boolean);
  const body = [...lines.map((line) => line.text), ...(diff ? ['file - from B (-) to A (+):', diff] : [])];
  return text(withDiff(ctx, `A (${labelOf(a)}) and B (${labelOf(b)}) ${verdict}.`, body), {
    notes: [...gaps, ...advice, advice.length > 0 && 'For the other direction, swap stack and against.'],
    whenCut: 'Read each file with stack_inspect.',
  });
}

/** What could not be compared. */
function gapsOf(side: Side): string[] {
  const { stack, source } = side;
  const project = source.type === 'kubernetes' ? undefined : projectOf(source);
  const dotenvs = [...(project?.services.values() ?? [])].flatMap(({ env_file }) =>
    listOf(env_file).flatMap((each) => (loadsStackEnv({ env_file: [each] }) ? [] : (textAt(each, 'path') ?? []))),
  );
  const unread = [...new Set([...(project?.unread ?? source.overrides ?? []), ...dotenvs])];
  return [
    stack.Status === STATUS.deploying && `${labelOf(side)} is still deploying.`,
    !source.file && `Portainer cannot read the checkout of ${labelOf(side)}. A stack_update clones it again.`,
    unread.length > 0 && `${labelOf(side)} also reads ${some(unread)}, which was not compared.`,
  ].flatMap((note) => note || []);
}
