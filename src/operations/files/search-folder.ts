// The lines that hold a text, in the small files of a folder and of those below it.
import { posix } from 'node:path';
import { Timeout, timeLeft, within } from '../../base/call.ts';
import { ToolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { oneLine } from '../../output/plain.ts';
import { maskText } from '../../secrets/text.ts';
import { onFirst } from './disks/disk.ts';
import { holdsAny } from './disks/lines.ts';
import { glanceAt, isDocument, maskedDocument, SHOWN_OF_MATCH } from './glance.ts';
import type { Place, Spot } from './places/place.ts';
import { LARGEST_DOCUMENT } from './text/document.ts';
import { shortened } from './text/large.ts';

export interface Found {
  /** Masked, each with its file and number. */
  readonly lines: readonly string[];
  readonly files: number;
  readonly isPartial: boolean;
}

/** Each is read whole and masked here, which takes several requests. */
const MOST_SEARCHED = 60;
const SEARCH_WITHIN_MS = 25_000;

/** Nearest first. */
export async function searchFolder(ctx: Context, place: Place, top: Spot, words: readonly string[]): Promise<Found> {
  const lines: string[] = [];
  const queue = [top.entry.path];
  const seen = new Set<string>();
  let [files, isPartial] = [0, false];

  async function visit(path: string): Promise<void> {
    const spot = path === top.entry.path ? top : await place.locate(path);
    const { kind, size, path: real } = spot.entry;
    if (seen.has(real)) return;
    seen.add(real);
    if (kind === 'folder') {
      const window = { offset: 0, limit: MOST_SEARCHED, isFromEnd: false };
      const listing = await onFirst(place.disks(spot, 'glance'), (disk) => disk.list(spot.entry, window));
      const entries = listing.entries.slice(0, MOST_SEARCHED + 1 - queue.length);
      isPartial ||= listing.isPartial === true || listing.total > entries.length;
      queue.push(...entries.map((entry) => posix.join(path, entry.path)));
    } else if (kind === 'file' && size > LARGEST_DOCUMENT) isPartial = true;
    else if (kind === 'file') {
      const { withheld, start } = await glanceAt(place, spot, path);
      if (withheld || !isDocument(spot, start)) return;
      files++;
      const name = oneLine(maskText(posix.relative(top.entry.path, path), ctx.policy()));
      for (const { number, text } of maskedDocument(ctx, spot, path, start).lines)
        if (holdsAny(text, words)) lines.push(`${name}:${number}: ${shortened(text, words, SHOWN_OF_MATCH)}`);
    }
  }

  await within(Math.min(SEARCH_WITHIN_MS, timeLeft()), async () => {
    for (const path of queue)
      await visit(path).catch((error: unknown) => {
        if (!(error instanceof ToolError)) throw error;
        isPartial = true;
        if (error instanceof Timeout) queue.length = 0;
      });
  });
  return { lines, files, isPartial };
}
