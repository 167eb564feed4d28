// What the fixed commands of file_read and file_write do in a helper. The scripts themselves have tests of their own.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { frame } from '../docker-routes.ts';
import { filesAt } from './volumes.ts';

const CHANGED = 75;
const isWithin = (folder, path) => `${path}/`.startsWith(posix.join(folder, '/'));
const sumOf = (text) => (text === undefined ? 'none' : createHash('sha256').update(text).digest('hex'));

/** What a container has at a path. The file is `files[name]`. */
export function fileAt(host, { Mounts, layer = {} }, path) {
  const mount = Mounts.find(({ Destination }) => isWithin(Destination, path));
  const [files, name] = mount ? [filesAt(host, mount), posix.relative(mount.Destination, path)] : [layer, path];
  const isFolder =
    path === '/' ||
    Mounts.some(({ Destination }) => isWithin(path, Destination)) ||
    Object.keys(files).some((each) => each.startsWith(`${name}/`));
  return { files, name, text: files[name], isFolder };
}

/** Each returns what it prints, or a status. */
const COMMANDS = {
  find(at, [root, path]) {
    const { text, isFolder } = at(posix.resolve(root + path));
    const facts = isFolder ? '41ed 0 0 0 0' : text === undefined ? '' : `81ed ${Buffer.byteLength(text)} 0 0 0`;
    return `${facts}\n${path.replace(/\/$/, '')}`;
  },
  read: (at, [path]) => at(path).text,
  replace(at, [path], input) {
    const [known, sum, data] = input.split(' ');
    const { files, name, text } = at(path);
    if (![...known.split(','), sum].includes(sumOf(text))) return CHANGED;
    if (sum === 'none') delete files[name];
    else files[name] = Buffer.from(data, 'base64').toString();
    return '';
  },
};

export function fileCommand(host, helper, { Cmd: [, , script, , ...args], Env }) {
  const input = Env.map((each) => each.slice(each.indexOf('=') + 1)).join('');
  const result = COMMANDS[/^# (\w+)$/m.exec(script)[1]]((path) => fileAt(host, helper, path), args, input);
  const [printed, status] = typeof result === 'number' ? ['', result] : [result, 0];
  return Buffer.concat([frame(1, `+${printed}`), frame(2, `status ${status}\n`)]);
}
