// What a file is to hold, and what the caller is told about it.

import { durableStep } from '../../base/durable.ts';
import { refuse } from '../../base/errors.ts';
import type { Edit } from '../../compose/changes.ts';
import type { Context } from '../../context.ts';
import { bytes } from '../../output/format.ts';
import { maskedFileDiff } from '../../secrets/diff.ts';
import { maskFile } from '../../secrets/file.ts';
import { refuseMasks } from '../../tool/arguments.ts';
import { checkBase } from '../../toolkit/base-revision.ts';
import { nameOf } from './describe.ts';
import { glanceAt, isDocument } from './glance.ts';
import { DAYS_FILES_ARE_KEPT, type FileHistory } from './history.ts';
import type { FileTarget } from './places/open.ts';
import type { Place, Spot } from './places/place.ts';
import { refuseMissing } from './read.ts';
import { bytesWith, documentOf, LARGEST_DOCUMENT, revisionOf } from './text/document.ts';
import { edited } from './text/edit.ts';
import { policyOfFile } from './text/policy.ts';
import { WITHHELD_WORDS, withheldByContent, withheldByPlace } from './withheld.ts';

export interface FileWrite extends FileTarget {
  readonly content?: string;
  readonly edits?: readonly Edit[];
  readonly base_revision?: string;
  /** Puts back what the file held before that change. */
  readonly revision?: number;
}

/** It survives JSON. */
export interface Current {
  readonly spot: Spot;
  readonly asked: string;
  readonly name: string;
  /** In base64. Absent where there is no file. */
  readonly content?: string;
}

export interface Change {
  readonly before?: Buffer;
  readonly after?: Buffer;
  /** Masked. */
  readonly diff: string;
  /** The caller sent the file as it was shown. */
  readonly isSame?: boolean;
}

const NO_BYTES = Buffer.alloc(0);
const fromBase64 = (text?: string | null): Buffer | undefined =>
  typeof text === 'string' ? Buffer.from(text, 'base64') : undefined;

export async function readCurrent(place: Place, asked: string, { content, revision }: FileWrite): Promise<Current> {
  const found = await place.locate(asked);
  const { entry, mount } = found;
  const name = nameOf(place, found, asked);
  if (entry.kind === 'folder') refuse(`${name} is a folder.`, 'Name a file in it.');
  if (mount?.kind === 'config')
    refuse(`${name} comes from the ${mount.source}, and cannot be written there.`, mount.instead ?? '');
  if (entry.kind === 'missing' && content === undefined && revision === undefined)
    await refuseMissing(place, found, asked);
  const { withheld, start } =
    entry.kind === 'missing'
      ? { withheld: withheldByPlace(found, asked), start: NO_BYTES }
      : await glanceAt(place, found, asked);
  // A file that our own change made look like a secret must still be able to go back.
  if (withheld && (revision === undefined || start.length === 0))
    refuse(
      `${name} is ${WITHHELD_WORDS[withheld]}, which is neither shown nor written.`,
      'Change a secret where it is defined, with stack_update, docker_save or k8s_apply. For anything else, use exec.',
    );
  if (!isDocument(found, start)) refuseLarge(`${name} has ${bytes(entry.size)}`);
  const spot = (await place.forWriting?.(found)) ?? found;
  return { spot, asked, name, content: entry.kind === 'missing' ? undefined : start.toString('base64') };
}

const refuseLarge = (problem: string): never =>
  refuse(
    `${problem}, and the limit for a write is ${bytes(LARGEST_DOCUMENT)}.`,
    'Change it with exec, such as with sed.',
  );

export async function planChange(
  ctx: Context,
  current: Current,
  history: FileHistory,
  args: FileWrite,
): Promise<Change> {
  const { content, edits = [], revision } = args;
  const before = fromBase64(current.content);
  const document = documentOf(before ?? NO_BYTES);
  const policyFor = policyOfFile(ctx.policy(), [current.asked, current.spot.entry.path]);
  const masked = maskFile(document.text, policyFor(document.text));
  const diffTo = (text: string, sent?: string): Promise<string> =>
    maskedFileDiff(document.text, text, policyFor(`${document.text}\n${text}`), sent);
  if (before) {
    const now = { label: `file ${current.name}`, revision: revisionOf(current.spot.entry, masked), tool: 'file_read' };
    checkBase(args, () => now);
  } else if (args.base_revision)
    refuse(
      `There is no ${current.name}: it is gone since it was read, or the path is wrong.`,
      'To make it, leave out base_revision.',
    );
  if (revision !== undefined) {
    const after = await earlierContent(history, revision, current.name);
    const isShown = [before, after].every((each) => !each || !withheldByContent(current.spot, current.asked, each));
    return {
      before,
      after,
      diff: isShown ? await diffTo(documentOf(after ?? NO_BYTES).text) : '',
    };
  }
  if (!before) refuseMasks('content', content);
  const { sent, text } = edited(document.text, content, edits, policyFor);
  // Only the masked text decides this, since "no change" would confirm a guess at a value.
  if (before && sent === masked) return { before, after: before, diff: '', isSame: true };
  const after = before || edits.length > 0 ? await bytesWith(document, text) : Buffer.from(content ?? '');
  if (after.length > LARGEST_DOCUMENT) refuseLarge('The new file would be too large');
  return { before, after, diff: before ? await diffTo(text, sent) : '' };
}

async function earlierContent(history: FileHistory, revision: number, name: string): Promise<Buffer | undefined> {
  const { earlier, numbers } = await durableStep('earlier file', async () => ({
    earlier: await history.read(revision),
    numbers: await history.numbers(),
  }));
  if (earlier) return fromBase64(earlier.content);
  const others = numbers.filter((number) => number !== revision);
  return refuse(
    `No revision ${revision} of ${name} is kept.`,
    others.length > 0
      ? `Pass one of ${others.join(', ')}.`
      : `What file_write replaces is kept for ${DAYS_FILES_ARE_KEPT} days.`,
  );
}

/** Why the change may not last. */
export function lastingNote({ mount }: Spot): string | undefined {
  if (!mount)
    return 'It is outside any mount, so the change is lost when the container is made again, as by an update.';
  if (mount.kind === 'memory') return 'It is in temporary storage, so the change will not last.';
  if (mount.kind === 'copy')
    return `It comes from the ${mount.source}, so the change is lost when the container is made again. ${mount.instead}`;
  return /\/compose\/\d+\/|\/portainer-compose-unpacker\//.test(mount.identity ?? '')
    ? "It is in the stack's own folder. If it comes from git, change it there too, or a deploy may replace it."
    : undefined;
}
