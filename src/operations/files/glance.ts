// A first look at a file, and what may be shown of a small one.
import type { Context } from '../../context.ts';
import { maskFile } from '../../secrets/file.ts';
import { onFirst } from './disks/disk.ts';
import type { Place, Spot } from './places/place.ts';
import { documentOf, LARGEST_DOCUMENT } from './text/document.ts';
import { policyOfFile } from './text/policy.ts';
import { type Withheld, withheldByContent, withheldByPlace } from './withheld.ts';

export const SHOWN_OF_MATCH = 400;
const SNIFFED_BYTES = 8192;

/** Reads a small file whole, and of a large one enough to tell what it is. */
export async function glanceAt(
  place: Place,
  spot: Spot,
  asked: string,
): Promise<{ withheld?: Withheld; start: Buffer }> {
  const withheld = withheldByPlace(spot, asked);
  if (withheld) return { withheld, start: Buffer.alloc(0) };
  const length = spot.entry.size > LARGEST_DOCUMENT ? SNIFFED_BYTES : LARGEST_DOCUMENT + 1;
  const start = await onFirst(place.disks(spot, 'glance'), (disk) => disk.read(spot.entry, 0, length));
  return { withheld: withheldByContent(spot, asked, start), start };
}

/** The kernel's files claim to be empty, and a log may have grown. */
export const isDocument = ({ entry }: Spot, start: Buffer): boolean =>
  Math.max(entry.size, start.length) <= LARGEST_DOCUMENT;

interface MaskedDocument {
  readonly document: ReturnType<typeof documentOf>;
  readonly masked: string;
  readonly lines: { number: number; text: string }[];
}

export function maskedDocument(ctx: Context, spot: Spot, asked: string, content: Buffer): MaskedDocument {
  const document = documentOf(content);
  const masked = maskFile(document.text, policyOfFile(ctx.policy(), [asked, spot.entry.path])(document.text));
  const lines = (masked ? masked.replace(/\n$/, '').split('\n') : []).map((text, index) => ({
    number: index + 1,
    text,
  }));
  return { document, masked, lines };
}
