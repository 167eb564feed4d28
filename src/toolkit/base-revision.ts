import { currentCall } from '../base/call.ts';
import { refuse } from '../base/errors.ts';

interface Current {
  /** The thing in words, such as "stack web on local". */
  readonly label: string;
  readonly revision: string;
  /** The read that shows the file and its revision. */
  readonly tool: string;
  readonly changedBy?: string;
}

/** Whole content would silently undo whatever was changed after it was read, so it must name what it was made from. */
export function checkBase(
  { content, base_revision }: { readonly content?: string; readonly base_revision?: string },
  readCurrent: () => Current,
): void {
  if (content === undefined && base_revision === undefined) return;
  const { label, revision, tool, changedBy } = readCurrent();
  const call = currentCall();
  if (base_revision === undefined) {
    if (call.mayWrite)
      refuse(
        'content replaces the whole file, so it needs base_revision.',
        `Take it from ${tool} or from a dry run, or use edits, which needs none.`,
      );
    call.notes.add(`To apply this, pass base_revision: "${revision}".`);
  } else if (base_revision.trim() !== revision)
    refuse(
      `The ${label} has changed since base_revision ${base_revision.slice(0, 40)}${changedBy ? `, last by ${changedBy}` : ''}. Nothing was changed.`,
      `Read it again with ${tool}, and apply the change to that file with its base_revision.`,
    );
}
