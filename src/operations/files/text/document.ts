// A file as the caller sees it: plain lines, without what an editor would not show either.

import { createHash } from 'node:crypto';
import { refuse } from '../../../base/errors.ts';
import { withoutControls } from '../../../output/plain.ts';
import type { Entry } from '../disks/disk.ts';
import { decode, type Encoding, encode } from './encoding.ts';

/** Larger files are read in parts, and not edited. */
export const LARGEST_DOCUMENT = 2 ** 20;

const BYTE_ORDER_MARK = '\uFEFF';
const MOST_EDITS = 2000;

interface Line {
  readonly raw: string;
  readonly plain: string;
  readonly ending: string;
}

export interface Document {
  /** With line feeds, and without a byte-order mark or control characters. */
  readonly text: string;
  readonly encoding: Encoding;
  readonly mark: string;
  readonly lines: readonly Line[];
}

export function documentOf(bytes: Buffer): Document {
  const { text: whole, encoding } = decode(bytes);
  const mark = whole.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : '';
  const pieces = whole.slice(mark.length).split(/(\r\n|\n|\r)/);
  const lines = pieces.flatMap((raw, index) =>
    index % 2 === 1 ? [] : { raw, plain: withoutControls(raw), ending: pieces[index + 1] ?? '' },
  );
  return { text: lines.map(({ plain }) => plain).join('\n'), encoding, mark, lines };
}

/** The caller's text in the form of a document's. */
export const asPlain = (text: string): string => text.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');

/** What is unusual about it, in words. */
export function traitsOf({ encoding, mark, lines }: Document): string[] {
  const hasCrlf = lines.some(({ ending }) => ending === '\r\n');
  return [encoding !== 'UTF-8' && encoding, mark && 'byte-order mark', hasCrlf && 'CRLF'].flatMap((each) => each || []);
}

/** The bytes of the document with this text. A line that stays keeps its own, and a new one ends as its neighbour does. */
export async function bytesWith({ lines, mark, encoding }: Document, text: string): Promise<Buffer> {
  const { diffArrays } = await import('diff');
  const [old, fresh] = [lines.map(({ plain }) => plain), text.split('\n')];
  const changes = diffArrays(old, fresh, { maxEditLength: MOST_EDITS }) ?? [
    { value: old, removed: true, added: false },
    { value: fresh, removed: false, added: true },
  ];
  const written: Pick<Line, 'raw' | 'ending'>[] = [];
  let [at, replaced] = [0, [] as readonly Line[]];
  for (const { value, added, removed } of changes) {
    if (added) {
      if (replaced.some(({ raw, plain }) => raw !== plain)) refuseHidden(at);
      for (const [index, raw] of value.entries())
        written.push({ raw, ending: (replaced[index] ?? written.at(-1))?.ending ?? '' });
      continue;
    }
    const passed = lines.slice(at, at + value.length);
    at += value.length;
    replaced = removed ? passed : [];
    if (!removed) for (const line of passed) written.push(line);
  }
  const usual = lines[0]?.ending || '\n';
  const joined = written.map(({ raw, ending }, index) =>
    index === written.length - 1 ? raw : raw + (ending || usual),
  );
  return encode(mark + joined.join(''), encoding);
}

const refuseHidden = (line: number): never =>
  refuse(
    `The changed text that ends at line ${line} holds control characters, which are not shown and would be lost.`,
    'Remove those lines in one call and add the new ones in another, or use exec.',
  );

/** Changes whenever the file does. It is made of what the caller is shown, so no guess at a secret can be tested against it. */
export function revisionOf({ size, modifiedAt }: Entry, masked: string): string {
  return createHash('sha256').update(`${size} ${modifiedAt} ${masked}`).digest('hex').slice(0, 8);
}
