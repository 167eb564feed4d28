// Bytes as text and back, so that every byte that an edit does not touch stays.

import { isUtf8 } from 'node:buffer';
import { refuse } from '../../../base/errors.ts';

export type Encoding = 'UTF-8' | 'UTF-16LE' | 'UTF-16BE' | 'Latin-1';

const SNIFFED = 8192;
/** A byte that is no character stands as this one plus its value, in a private-use area. */
const STRAY = 0x10fe00;
const STRAYS = /([\u{10fe80}-\u{10feff}])/u;
const HIGH_BYTES = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

const asStrays = (bytes: string): string =>
  String.fromCodePoint(...[...bytes].map((each) => STRAY + each.charCodeAt(0)));
const strayByte = (stray: string): Buffer => Buffer.of((stray.codePointAt(0) ?? STRAY) - STRAY);

function wideEncoding(bytes: Buffer): Encoding | undefined {
  if (bytes.length % 2 === 1) return undefined;
  return ({ fffe: 'UTF-16LE', feff: 'UTF-16BE' } as const)[bytes.toString('hex', 0, 2)];
}

export function isText(bytes: Buffer): boolean {
  const start = bytes.subarray(0, SNIFFED);
  const text = wideEncoding(start) ? decode(start).text : start.toString('latin1');
  // biome-ignore lint/suspicious/noControlCharactersInRegex: no text holds many of these
  const odd = text.match(/[\x01-\x06\x0e-\x1a\x1c-\x1f]/g)?.length ?? 0;
  return !text.includes('\0') && odd <= 1 + text.length / 50;
}

/** A byte-order mark stays in the text. */
export function decode(bytes: Buffer): { text: string; encoding: Encoding } {
  const wide = wideEncoding(bytes);
  if (wide)
    return { text: (wide === 'UTF-16BE' ? Buffer.from(bytes).swap16() : bytes).toString('utf16le'), encoding: wide };
  if (isUtf8(bytes) && !STRAYS.test(bytes.toString())) return { text: bytes.toString(), encoding: 'UTF-8' };
  const raw = bytes.toString('latin1');
  let hasCharacters = false;
  const mixed = raw.replace(HIGH_BYTES, (run) => {
    const sequence = Buffer.from(run, 'latin1');
    if (!isUtf8(sequence) || STRAYS.test(sequence.toString())) return asStrays(run);
    hasCharacters = true;
    return sequence.toString();
  });
  return hasCharacters
    ? { text: mixed, encoding: 'UTF-8' }
    : { text: raw.replace(/[\x80-\x9f]/g, asStrays), encoding: 'Latin-1' };
}

export function encode(text: string, encoding: Encoding): Buffer {
  if (encoding === 'UTF-16LE') return Buffer.from(text, 'utf16le');
  if (encoding === 'UTF-16BE') return Buffer.from(text, 'utf16le').swap16();
  const pieces = text.split(STRAYS).map((piece, index) => {
    if (index % 2 === 1) return strayByte(piece);
    if (encoding === 'UTF-8') return Buffer.from(piece);
    if (/[^\0-\xff]/.test(piece))
      refuse('The file is in Latin-1, which lacks a character of the new text.', 'Write it with plain letters.');
    return Buffer.from(piece, 'latin1');
  });
  return Buffer.concat(pieces);
}
