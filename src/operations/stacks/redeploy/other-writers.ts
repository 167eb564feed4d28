import { type StackSource, variableValues } from '../../../compose/variables.ts';
import type { Variable } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { type Stored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { AS_FOUND, keep } from '../history/revisions.ts';
import { serviceLines } from '../runtime/report.ts';
import type { Session } from '../session.ts';

function changedVariables(from: StackSource, to: StackSource): string[] {
  const [old, fresh] = [variableValues(from), variableValues(to)];
  return [...new Set([...old.keys(), ...fresh.keys()])].filter((name) => old.get(name) !== fresh.get(name));
}

/** The file, if it differs, and each variable that does. */
function differences(from: StackSource, to: StackSource): string[] {
  const names = changedVariables(from, to);
  return [...(from.file === to.file || to.isFileFixed ? [] : ['the file']), ...names.map((name) => `variable ${name}`)];
}

/** Keeps each state that our deploy replaced as a revision, and returns the lines that say so. */
export async function keepOverwritten({ authorship, history, source }: Session): Promise<string[]> {
  const lines: string[] = [];
  for (const theirs of authorship.overwritten.splice(0)) {
    const revision = await keep(history, theirs, [], { event: 'found', summary: "someone else's, overwritten" });
    const kept = revision === undefined ? 'Ask them to make it again' : `It is kept as revision ${revision}`;
    lines.push(
      `This overwrote what someone else saved at the same moment (${some(differences(source, sourceOf(theirs)))}). ${kept}.`,
    );
  }
  return lines;
}

/** Our file and variables with theirs added. Undefined where both changed the same, or the file is not ours to store. */
export function withTheirChanges(base: StackSource, ours: StackSource, theirs: StackSource): StackSource | undefined {
  const [byUs, byThem] = [differences(base, ours), differences(base, theirs)];
  if (base.isFileFixed || byThem.some((each) => byUs.includes(each))) return undefined;
  const names = changedVariables(base, theirs);
  const isTheirs = ({ name }: Variable): boolean => names.includes(name);
  return {
    ...ours,
    file: theirs.file === base.file ? ours.file : theirs.file,
    variables: ours.variables && [
      ...ours.variables.filter((each) => !isTheirs(each)),
      ...(theirs.variables ?? []).filter(isTheirs),
    ],
  };
}

/** For a stack that now holds someone else's change, which is left as it is. `failure` is why our deploy failed. */
export async function reportOvertaken(
  session: Session,
  ours: StackSource,
  now: Stored,
  failure?: string,
): Promise<Result> {
  const { history, label, runtime, source } = session;
  const theirs = sourceOf(now);
  const services = await runtime.observe(theirs);
  await keep(history, now, services, AS_FOUND);
  const wanted = differences(source, ours);
  const lost = differences(ours, theirs).filter((each) => wanted.includes(each));
  const isIntact = failure === undefined && lost.length === 0;
  const head =
    failure === undefined
      ? `The deploy of the ${label} was sent, and someone else has changed it since (${some(differences(ours, theirs))}).`
      : `The deploy of the ${label} failed: ${failure.trim()}\nIt was not put back, because someone else has changed it since.`;
  const standing = isIntact
    ? 'This change is still part of it.'
    : lost.length > 0 && `No longer as asked here: ${some(lost)}.`;
  return text(
    [head, standing, 'What runs now is their deploy:', ...serviceLines(services)].filter(Boolean).join('\n'),
    {
      failed: !isIntact,
      notes: [!isIntact && 'See stack_inspect, and call again if the change is still wanted.'],
    },
  );
}
