// Files through fixed commands, wherever a shell runs.

import { createHash } from 'node:crypto';
import { refuse, toolError } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { Frame } from '../../../portainer/docker/frames.ts';
import { resumable } from '../../../portainer/link.ts';
import { type Disk, type Entry, missing, type Replacement, Unserved } from './disk.ts';
import { splitter } from './lines.ts';
import { Page } from './page.ts';
import { BEGUN, DESCRIBE, FIND, framed, MATCHES, NAMES, RANGE, READ, REPLACE, STATUS } from './scripts.ts';

export interface Command {
  readonly script: string;
  readonly args: readonly string[];
  /** For the variable `input`. */
  readonly input: string;
  readonly isChange: boolean;
}

export interface Shell {
  /** Where it runs, in words. */
  readonly label: string;
  /** Passes on the output until `onFrame` returns false. False if the link broke. */
  run(command: Command, onFrame: (frame: Frame) => boolean): Promise<boolean>;
}

/** The shell finds what we call `base` at `root`. Links may not leave a tree that is fenced. */
export interface Tree {
  readonly root: string;
  readonly base?: string;
  readonly isFenced?: boolean;
}

type Take = (chunk: Buffer) => boolean;

const MOST_TRIES = 4;
const KILLED = 128;

/** The exit status, which is 0 or one of STATUS. */
async function run(shell: Shell, command: Command, take: Take): Promise<number> {
  const fromWhereItBroke = resumable(take);
  for (let tries = 1; tries <= MOST_TRIES; tries++) {
    const pass = fromWhereItBroke();
    let [said, hasBegun, isEnough] = ['', undefined as boolean | undefined, false];
    const isWhole = await shell.run({ ...command, script: framed(command.script) }, ({ isStderr, payload }) => {
      if (isStderr) said = (said + payload).slice(-600);
      if (isStderr || payload.length === 0) return true;
      const data = hasBegun === undefined ? payload.subarray(1) : payload;
      hasBegun ??= payload.toString('latin1', 0, 1) === BEGUN;
      isEnough ||= hasBegun && pass(data) === false;
      return !isEnough;
    });
    if (isEnough) return 0;
    if (isWhole && !hasBegun) throw new Unserved(`There is no shell with the usual tools in ${shell.label}.`, '');
    const [, reason = '', code] = /^(.*)status (\d+)\n$/s.exec(said) ?? [];
    const status = Number(code);
    if (!isWhole || code === undefined || status > KILLED) continue;
    if (status === STATUS.denied) throw new Unserved(`Access to the path is denied in ${shell.label}.`, '');
    if (status === 0 || Object.values<number>(STATUS).includes(status)) return status;
    toolError(
      command.isChange
        ? `The file was not written, and is as it was: ${reason.trim()}.`
        : `The path could not be read: ${reason.trim()}.`,
      'Remove the cause and call again.',
    );
  }
  return toolError(`The command in ${shell.label} broke off ${MOST_TRIES} times.`, 'See the file with file_read.');
}

export function shellDisk(ctx: Context, shell: Shell, { root, base = '', isFenced }: Tree): Disk {
  const at = ({ path }: Entry): string => root + path.slice(base.length) || '/';
  const stream = (script: string, args: (string | number)[], take: Take, input = ''): Promise<number> =>
    run(shell, { script, args: args.map(String), input, isChange: script === REPLACE }, take);
  const collect = async (script: string, args: (string | number)[], input?: string): Promise<[Buffer, number]> => {
    const chunks: Buffer[] = [];
    const status = await stream(script, args, (chunk) => chunks.push(chunk) > 0, input);
    return [Buffer.concat(chunks), status];
  };
  return {
    async find(path) {
      const [output, status] = await collect(FIND, [root, path.slice(base.length), isFenced ? 'fenced' : '']);
      if (status === STATUS.outside) refuseLinkOut(path);
      if (status === STATUS.circle) refuseCircle(path);
      const [facts = '', ...real] = output.toString().split('\n');
      const found = base + real.join('\n') || '/';
      return facts ? entryOf(found, facts) : missing(found);
    },
    read: async (file, from, length) => (await collect(READ, [at(file), from, length]))[0],
    async scan(file, lines, onLine) {
      const split = splitter((text, number) => {
        if ('from' in lines) return onLine(lines.from + number - 1, text);
        const numbered = /^\d+[:-]/.exec(text)?.[0];
        return !numbered || onLine(Number.parseInt(numbered, 10), text.slice(numbered.length));
      });
      const status = await ('from' in lines
        ? stream(RANGE, [at(file), lines.from, lines.count], split.add)
        : stream(MATCHES, [at(file), lines.around], split.add, lines.words.join('\n')));
      // A last line that was cut short could end inside a secret.
      if (status === 0) split.end();
      return status === 0;
    },
    async list(folder, window) {
      const page = new Page(window, ctx.policy());
      const onName = (name: string): boolean => {
        page.add(missing(name));
        return true;
      };
      await stream(NAMES, [at(folder)], splitter(onName, { separator: '/'.charCodeAt(0) }).add);
      const { entries, total } = page.listing();
      if (entries.length === 0) return { entries, total };
      const [output] = await collect(DESCRIBE, [at(folder)], entries.map(({ path }) => `${path}/`).join(''));
      const described = describedIn(output.toString());
      return { entries: entries.map((entry) => described.get(entry.path) ?? entry), total };
    },
    async replace(change) {
      const args = [at(change.file), change.after?.length ?? 0];
      return (await collect(REPLACE, args, replacementInput(change)))[1] === 0;
    },
  };
}

export const refuseLinkOut = (path: string): never =>
  refuse(`${path} leads through a link that leaves the volume.`, 'Name a running container that mounts it.');

export const refuseCircle = (path: string): never =>
  refuse(`The links on the way to ${path} run in a circle.`, 'List its folder to see where they point.');

const KINDS: Readonly<Record<number, Entry['kind']>> = { 4: 'folder', 8: 'file', 10: 'link' };

function entryOf(path: string, facts: string): Entry {
  const [raw = '', ...numbers] = facts.split(' ');
  const [size = 0, modifiedAt = 0, uid = 0, gid = 0] = numbers.map(Number);
  const mode = Number.parseInt(raw, 16);
  return { path, kind: KINDS[mode >> 12] ?? 'special', size, mode: mode & 0o7777, modifiedAt, owner: { uid, gid } };
}

function describedIn(output: string): Map<string, Entry> {
  const [stats = '', ...links] = output.split('\0');
  const targets = new Map(links.map((each) => [each.split('/', 1)[0], each.slice(each.indexOf('/') + 1)]));
  return new Map(
    [...stats.matchAll(/((?:\S+ ){5})([^/]+)\/\n/g)].map(([, facts = '', name = '']) => [
      name,
      { ...entryOf(name, facts), link: targets.get(name) },
    ]),
  );
}

/** A run that was killed leaves the file grown but not overwritten, or overwritten but not cut. The next goes on from there. */
function replacementInput({ before, after }: Replacement): string {
  const sum = (...parts: (Buffer | undefined)[]): string =>
    parts[0] ? parts.reduce((hash, part) => hash.update(part ?? ''), createHash('sha256')).digest('hex') : 'none';
  const halfway =
    before && after ? [sum(before, after.subarray(before.length)), sum(after, before.subarray(after.length))] : [];
  return `${[sum(before), ...halfway].join()} ${sum(after)} ${after?.toString('base64') ?? ''}`;
}
