// Copying a mount's files out of and into a container, as tar.
import { posix } from 'node:path';
import { reply } from '../fake-portainer.ts';
import { containerNamed } from './containers.ts';
import { fail } from './core.ts';
import { fileAt } from './files.ts';
import { dockerRoutes } from './hosts.ts';
import { tar, untar } from './tar.ts';
import { filesAt } from './volumes.ts';

const isWithin = (folder, path) => `${path}/`.startsWith(posix.join(folder, '/'));

const GO_FOLDER = 2 ** 31;

export const routes = dockerRoutes({
  'HEAD /containers/:id/archive'({ host, params, query }) {
    const { text, isFolder } = fileAt(host, containerNamed(host, params.id), query.get('path'));
    if (text === undefined && !isFolder) return reply(404);
    const mode = 0o755 + (isFolder ? GO_FOLDER : 0);
    const stat = { size: Buffer.byteLength(text ?? ''), mode, mtime: '1970-01-01T00:00:00Z', linkTarget: '' };
    return reply(200, '', { 'x-docker-container-path-stat': btoa(JSON.stringify(stat)) });
  },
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
