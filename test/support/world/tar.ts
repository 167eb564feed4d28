import { fail } from './core.ts';

const BLOCK = 512;
const padded = (size) => Math.ceil(size / BLOCK) * BLOCK;

/** A name that ends in a slash is a folder. */
export function tar(files) {
  const entries = Object.entries(files).map(([name, text]) => {
    const size = Buffer.byteLength(text);
    const entry = Buffer.alloc(BLOCK + padded(size));
    const octal = (value, digits) => `${value.toString(8).padStart(digits, '0')}\0`;
    entry.write(name);
    const fields = [octal(0o755, 7), octal(0, 7), octal(0, 7), octal(size, 11), octal(0, 11), ' '.repeat(8)];
    entry.write(fields.join('') + (name.endsWith('/') ? 5 : 0), 100);
    entry.write('ustar\x0000', 257);
    entry.write(
      octal(
        entry.reduce((sum, byte) => sum + byte),
        6,
      ),
      148,
    );
    entry.write(text, BLOCK);
    return entry;
  });
  return Buffer.concat([...entries, Buffer.alloc(2 * BLOCK)]);
}

export function* untar(bytes) {
  const field = (from, length) => bytes.toString('utf8', from, from + length).replace(/\0.*/s, '');
  for (let at = 0; bytes[at]; ) {
    const size = Number.parseInt(field(at + 124, 12), 8);
    if (!(at + BLOCK + size <= bytes.length)) fail(500, 'Error processing tar file: unexpected EOF');
    if (field(at + 156, 1) === '0') yield [field(at, 100), bytes.toString('utf8', at + BLOCK, at + BLOCK + size)];
    at += BLOCK + padded(size);
  }
}
