// Copying a mount's files out of and into a container, as tar.
import { posix } from 'node:path';
import { reply } from '../fake-portainer.ts';
import { containerNamed } from './containers.ts';
import { fail } from './core.ts';
import { dockerRoutes } from './hosts.ts';
import { filesAt } from './volumes.ts';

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

const isWithin = (folder, path) => `${path}/`.startsWith(posix.join(folder, '/'));

export const routes = dockerRoutes({
  'GET /containers/:id/archive'({ host, params, query }) {
    const [{ Mounts, layer = {} }, asked] = [containerNamed(host, params.id), query.get('path')];
    if (asked in layer) return tar({ [posix.basename(asked)]: layer[asked] });
    const path = posix.join(asked, '.').replace(/(.)\/$/, '$1');
    const found = Mounts.flatMap((mount) =>
      Object.entries(filesAt(host, mount)).map(([name, text]) => [posix.join(mount.Destination, name), text]),
    ).filter(([name]) => isWithin(path, name));
    if (found.length === 0 && !Mounts.some(({ Destination }) => isWithin(path, Destination)))
      fail(404, `Could not find the file ${asked} in container ${params.id}`);
    // Entries begin with the last part of the path as it was written, which may be a dot.
    const top = posix.basename(asked);
    const folder = found.some(([name]) => name === path) ? [] : [[`${top}/`, '']];
    return tar(Object.fromEntries([...folder, ...found.map(([name, text]) => [top + name.slice(path.length), text])]));
  },
  'PUT /containers/:id/archive'({ host, params, query, body }) {
    const container = containerNamed(host, params.id);
    const deepestFirst = container.Mounts.toSorted((a, b) => b.Destination.length - a.Destination.length);
    for (const [name, text] of untar(Buffer.from(body))) {
      const path = posix.join(query.get('path'), name);
      const mount = deepestFirst.find(({ Destination }) => isWithin(Destination, path));
      if (mount && !mount.RW) fail(403, 'the mounted volume is marked read-only');
      if (mount) filesAt(host, mount)[posix.relative(mount.Destination, path)] = text;
      else container.layer = { ...container.layer, [path]: text };
    }
    return reply(200);
  },
});
