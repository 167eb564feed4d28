// The answer of a bulk update, and of its dry run: a row for each stack and container.
import { groupBy } from '../../base/collections.ts';
import type { Context } from '../../context.ts';
import { plural, some, tally } from '../../output/format.ts';
import { type Result, type Row, table } from '../../output/result.ts';
import { Cleared } from '../../secrets/mask.ts';
import { currentTrail } from '../../toolkit/undo/trail.ts';
import { keyOf, type Omission, type Plan, type Subject, type Update } from './plan.ts';
import { hasNoWayBack, type Outcome } from './run.ts';

const ORDER = ['failed', 'updated', 'planned', 'not started', 'left out'];

const FILE = { same: 'whose file is the same', changed: 'which changes its file', unseen: 'unseen' };

const label = ({ name, environmentName }: Subject): string => `${name} on ${environmentName}`;

const rowOf = ({ name, kind, environmentName }: Subject, result: string, more: Row): Row & { result: string } => ({
  ...{ name, kind, environment: environmentName, result },
  ...{ change: undefined, reason: undefined, ...more },
});

function changeOf({ subject, moves, variables, git }: Update): string {
  const isStack = subject.kind === 'stack';
  const parts = variables
    ? [`set ${some(variables)}${isStack ? ` for ${some(moves.map(({ service }) => service))}` : ''}`]
    : moves.map(({ service, from, to }) => `${isStack ? `${service}: ` : ''}${from} -> ${to}`);
  return [...parts, ...(git ? [`the newest commit of ${git.reference}, ${FILE[git.file]}`] : [])].join('; ');
}

function omissionRows(omissions: readonly Omission[]): (Row & { result: string })[] {
  return [...groupBy(omissions, ({ subject, reason }) => `${keyOf(subject)} ${reason}`).values()].map((group) => {
    const [{ subject, reason }] = group as [Omission];
    const services = group.flatMap(({ service }) => (['stack', 'project'].includes(subject.kind) && service) || []);
    return rowOf(subject, 'left out', { reason: services.length > 0 ? `${some(services)}: ${reason}` : reason });
  });
}

/** A note that several have is given once. */
function notesOf(outcomes: readonly Outcome[]): string[] {
  const all = outcomes.flatMap(({ update, answer }) =>
    [...new Set(answer?.notes)].flatMap((note) => (note ? { note, of: label(update.subject) } : [])),
  );
  return [...groupBy(all, ({ note }) => note)].map(([note, group]) => `${some(group.map(({ of }) => of))}: ${note}`);
}

function failureLines({ update, answer }: Outcome): string[] {
  const said = answer?.kind !== 'text' ? '' : answer.text instanceof Cleared ? answer.text.text : answer.text;
  return [`${label(update.subject)} failed:`, ...said.split('\n')];
}

export function report(ctx: Context, plan: Plan, outcomes: readonly Outcome[], isDryRun: boolean): Result {
  const having = (...results: Outcome['result'][]): Outcome[] =>
    outcomes.filter(({ result }) => results.includes(result));
  const rows = [
    ...outcomes.map(({ update, result, refusal }) =>
      rowOf(update.subject, refusal ? 'left out' : result, { change: changeOf(update), reason: refusal?.problem }),
    ),
    ...omissionRows(plan.omissions),
  ].sort((a, b) => ORDER.indexOf(a.result) - ORDER.indexOf(b.result));
  const [failures, touched] = [having('failed'), having('planned', 'updated', 'failed')];
  const refusal = touched.length === 0 ? having('refused')[0]?.refusal : undefined;
  const lasting = touched.filter(({ update }) => hasNoWayBack(update)).map(({ update }) => label(update.subject));
  const canUndo = ctx.config.historySize > 0 && touched.length > lasting.length;
  const current =
    plan.current > 0 ? `Up to date: ${plural(plan.current, 'service or container', 'services and containers')}.` : '';
  return table(rows, {
    whenEmpty: `Nothing to update. ${current}`.trim(),
    failed: !isDryRun && (failures.length > 0 || refusal !== undefined),
    notes: [
      rows.length > 0 && `${tally(rows.map(({ result }) => result))}. ${current}`.trim(),
      having('updated').length > 0 && 'Each was checked afterwards, and showed no new fault.',
      isDryRun && 'Dry run: nothing was changed.',
      refusal && `${isDryRun ? 'The real call would be refused.' : 'Nothing was changed.'} ${refusal.message}`,
      ...failures.flatMap(failureLines),
      failures.length > 0 &&
        'It stopped there. Fix that one, take it back with undo and its name, or put it in exclude; then call again for the rest.',
      lasting.length > 0 &&
        `This cannot be undone${canUndo ? ' in full' : ''}: the images of a git stack (${some(lasting)}) go back only by a commit.`,
      currentTrail().steps.length > 0 && 'undo takes it all back; with name, only that one.',
      ...notesOf([...failures, ...having('planned', 'updated')]),
    ],
  });
}
