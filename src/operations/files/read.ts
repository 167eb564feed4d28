import { posix } from 'node:path';
import { NotFound, refuse } from '../../base/errors.ts';
import { nearest } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { countFitting } from '../../output/fit.ts';
import { bytes, plural } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { markValues } from '../../secrets/file.ts';
import { Cleared } from '../../secrets/mask.ts';
import { factsOf, LISTING_HEADER, listingRow, nameOf } from './describe.ts';
import { onFirst, SCAN_SECONDS, type Window } from './disks/disk.ts';
import { holdsAny } from './disks/lines.ts';
import { Visit } from './disks/visit.ts';
import { glanceAt, isDocument, maskedDocument, SHOWN_OF_MATCH } from './glance.ts';
import { type FileTarget, openPlace } from './places/open.ts';
import type { Place, Spot } from './places/place.ts';
import { searchFolder } from './search-folder.ts';
import { revisionOf, traitsOf } from './text/document.ts';
import { END_BYTES, type Excerpt, excerptOfLarge, shortened } from './text/large.ts';
import { WITHHELD_WORDS } from './withheld.ts';

export interface FileRead extends FileTarget {
  readonly search?: string;
  readonly tail?: number;
  readonly offset?: number;
  readonly limit?: number;
}

const USUAL_LIMIT = 100;
const MOST_LINES = 2000;
const ROOM_FOR_NOTES = 1500;

export function readPath(ctx: Context, args: FileRead): Promise<Result> {
  if (args.tail && (args.offset || args.limit))
    refuse('tail does not go with offset or limit.', 'Pass one or the other.');
  const visit = new Visit(ctx);
  return visit.during(async () => {
    const { place, path } = await openPlace(ctx, visit, args);
    const spot = await place.locate(path);
    if (spot.entry.kind === 'missing') await refuseMissing(place, spot, path);
    const name = nameOf(place, spot, path);
    if (spot.entry.kind === 'folder') return showFolder(ctx, place, spot, name, args);
    const { withheld, start } = await glanceAt(place, spot, path);
    if (withheld) return text(`${name} is ${WITHHELD_WORDS[withheld]}, so it is not shown: ${factsOf(spot)}.`);
    return isDocument(spot, start)
      ? showDocument(ctx, spot, { name, path }, start, args)
      : showLarge(ctx, place, spot, name, args);
  });
}

export async function refuseMissing(place: Place, spot: Spot, asked: string): Promise<never> {
  const { dir, base } = posix.parse(spot.entry.path);
  const folder = await place.locate(dir).catch(() => undefined);
  const window = { offset: 0, limit: 200, isFromEnd: false };
  const listing =
    folder?.entry.kind === 'folder'
      ? await onFirst(place.disks(folder, 'glance').slice(0, 1), (disk) => disk.list(folder.entry, window)).catch(
          () => undefined,
        )
      : undefined;
  const names = nearest(base, listing?.entries.map(({ path }) => path) ?? []);
  throw new NotFound(
    `There is no ${nameOf(place, spot, asked)}${folder?.entry.kind === 'missing' ? `, and no folder ${dir}` : ''}.`,
    names.length > 0 ? `Nearest in ${dir}: ${names.join(', ')}.` : 'List a folder above it with file_read.',
  );
}

function windowOf({ search, tail, offset = 0, limit }: FileRead, usual: number, most: number): Window {
  const words = search?.toLowerCase().split(/[|\n]/).filter(Boolean);
  return {
    words: words?.length ? words : undefined,
    offset,
    limit: Math.min(tail ?? limit ?? usual, most),
    isFromEnd: Boolean(tail),
  };
}

const pageOf = <T>(all: readonly T[], { offset, limit, isFromEnd }: Window): T[] =>
  isFromEnd ? all.slice(-limit) : all.slice(offset, offset + limit);

async function showFolder(ctx: Context, place: Place, spot: Spot, name: string, args: FileRead): Promise<Result> {
  const window = windowOf(args, USUAL_LIMIT, MOST_LINES);
  const { entries, total, isPartial } = await onFirst(place.disks(spot, 'glance'), (disk) =>
    disk.list(spot.entry, window),
  );
  if (window.words && total === 0 && !isPartial) {
    const { lines, files, isPartial } = await searchFolder(ctx, place, spot, window.words);
    const shown = fitting(ctx, pageOf(lines, window), window);
    return text(
      shown.length > 0 ? markValues(shown.join('\n')) : `No name or line matches${isPartial ? ' so far' : ''}.`,
      {
        notes: [
          `${name}: ${factsOf(spot)}.`,
          `Searched the text of ${plural(files, 'file')}${isPartial ? ', not all. Name a folder or file below it' : ''}.`,
          pageNote('Matches', window, shown.length, lines.length),
        ],
      },
    );
  }
  const rows = fitting(ctx, entries.map(listingRow), window);
  const none = window.words ? 'No name matches.' : 'The folder is empty.';
  return text(total > 0 ? [LISTING_HEADER, ...rows].join('\n') : none, {
    notes: [
      `${name}: ${factsOf(spot)}.`,
      pageNote(window.words ? 'Matches' : 'Entries', window, rows.length, total),
      isPartial && `Only its start could be listed in ${SCAN_SECONDS} s. Name a path below it, or start the container.`,
    ],
  });
}

function showDocument(
  ctx: Context,
  spot: Spot,
  { name, path }: { name: string; path: string },
  content: Buffer,
  args: FileRead,
): Result {
  const { document, masked, lines: all } = maskedDocument(ctx, spot, path, content);
  const window = windowOf(args, args.search ? USUAL_LIMIT : Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY);
  const { words } = window;
  const picked = words ? all.filter((line) => holdsAny(line.text, words)) : all;
  const lines = pageOf(picked, window);
  // Content that is made from a part of the file would lose the rest.
  const isWhole = !words && lines.length === all.length && masked.length <= roomIn(ctx);
  const revision = isWhole ? ` base_revision: ${revisionOf(spot.entry, masked)}` : '';
  const about = `${name}: ${factsOf(spot, traitsOf(document))}.${revision}`;
  return showLines(ctx, { lines, total: picked.length }, window, [about], masked);
}

async function showLarge(ctx: Context, place: Place, spot: Spot, name: string, args: FileRead): Promise<Result> {
  const window = windowOf(args, USUAL_LIMIT, MOST_LINES);
  const isStart = !window.words && !window.isFromEnd && window.offset <= MOST_LINES;
  ctx.progress(`reading ${name}`);
  const disks = place.disks(spot, isStart ? 'glance' : 'dig');
  const excerpt = await onFirst(disks, (disk) => excerptOfLarge(disk, spot.entry, window, ctx.policy()));
  const reach = END_BYTES[window.words ? 'searched' : 'plain'];
  return showLines(ctx, excerpt, window, [
    `${name}: ${factsOf(spot)}.`,
    window.isFromEnd &&
      excerpt.lines.length < window.limit &&
      spot.entry.size > reach &&
      `tail reads only the last ${bytes(reach)} of a large file. Without it, the file is read from its start.`,
    excerpt.isTimedOut && `The file was not read to its end within ${SCAN_SECONDS} s. Use tail for its last lines.`,
  ]);
}

/** `whole` is printed as it is where every line is shown, so that its last line break is too. */
function showLines(
  ctx: Context,
  { lines, total, isTimedOut }: Excerpt,
  window: Window,
  notes: (string | false | undefined)[],
  whole?: string,
): Result {
  const { words } = window;
  const printed = lines.map(({ number, text: line }) =>
    words ? `${number ? `${number}: ` : ''}${shortened(line, words, SHOWN_OF_MATCH)}` : line,
  );
  const shown = fitting(ctx, printed, window);
  const none = words ? 'No line matches.' : total === 0 ? 'The file is empty.' : 'There are no such lines.';
  const body = whole && !words && shown.length === total ? whole : shown.join('\n');
  return text(
    shown.length > 0 ? markValues(body) : new Cleared(isTimedOut ? 'Nothing was found in the time allowed.' : none),
    {
      whenCut: 'Use search to see a part of a long line.',
      notes: [...notes, pageNote(words ? 'Matches' : 'Lines', window, shown.length, total)],
    },
  );
}

const roomIn = ({ config: { maxResponseChars: most } }: Context): number =>
  most - Math.min(ROOM_FOR_NOTES, most * 0.75);

function fitting(ctx: Context, lines: readonly string[], { isFromEnd }: Window): string[] {
  const count = countFitting(isFromEnd ? lines.toReversed() : lines, (line) => line.length, roomIn(ctx) + 1) || 1;
  return isFromEnd ? lines.slice(-count) : lines.slice(0, count);
}

function pageNote(what: string, { offset, isFromEnd }: Window, shown: number, total?: number): string | undefined {
  if (shown === total) return undefined;
  if (shown === 0) return total === undefined ? undefined : `offset ${offset} is past the end: there are ${total}.`;
  if (isFromEnd && total === undefined) return `The last ${plural(shown, 'line')}.`;
  const end = isFromEnd ? (total ?? 0) : offset + shown;
  const more = end === total ? '' : ` For more, pass offset: ${end}.`;
  return `${what} ${end - shown + 1}-${end}${total === undefined ? '' : ` of ${total}`}.${more}`;
}
