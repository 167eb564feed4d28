// Files through Docker's archive route. It needs no running container, but streams a file from its start, and a folder
// with all that is below it.

import { posix } from 'node:path';
import type { TarHeader } from 'modern-tar';
import { currentCall } from '../../../base/call.ts';
import { messageOf, toolError } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { isWithin } from '../../../model/storage.ts';
import type { Api } from '../../../portainer/api.ts';
import { getFile, type PathStat, putFiles, statPath, walkArchive } from '../../../portainer/docker/archive.ts';
import { hasStatus } from '../../../portainer/failure.ts';
import { type Disk, type Entry, MOST_LINKS, missing, type Replacement, SCAN_SECONDS, Unserved } from './disk.ts';
import { splitter } from './lines.ts';
import { Page } from './page.ts';
import { refuseCircle, refuseLinkOut } from './shell.ts';

/** Up to here, the archive is quicker than a command. */
export const QUICK_BYTES = 4 * 2 ** 20;
const SCAN_MS = SCAN_SECONDS * 1000;
const KINDS: Readonly<Record<string, Entry['kind']>> = {
  file: 'file',
  link: 'file',
  directory: 'folder',
  symlink: 'link',
};

const tooSlow = (): Unserved =>
  new Unserved(
    `Docker's archive did not get that far within ${SCAN_SECONDS} s.`,
    'Start the container, or ask for an earlier part.',
  );

/** Docker fails for a container with a broken mount, and Podman for a bound file of one that is stopped. */
function unserved(error: unknown): never {
  if (!hasStatus(error, 500)) throw error;
  throw new Unserved(`The engine's archive route failed: ${error.reason}.`, '');
}

export class ArchiveDisk implements Disk {
  private readonly stats = new Map<string, Promise<PathStat | undefined>>();
  /** Podman's archives name root as the owner of everything. */
  private hidesOwners = false;

  /** `fence` is a mount of the container, which then counts as the root. `boundAt` finds a file that is mounted by itself. */
  constructor(
    private readonly ctx: Context,
    private readonly container: Api,
    private readonly fence = '',
    private readonly boundAt?: (path: string) => Promise<Entry | undefined>,
  ) {}

  /** The same, but it leaves a folder with much below it to other disks. */
  readonly briefly: Disk = {
    find: (path) => this.find(path),
    read: (...part) => this.read(...part),
    scan: (...part) => this.scan(...part),
    list: (folder, window) => this.list(folder, window, QUICK_BYTES),
    replace: (change) => this.replace(change),
  };

  /** One step at a time, since Docker names the target of a link only where it ends the path. */
  async find(path: string): Promise<Entry> {
    let rest = path.split('/').filter(Boolean);
    let real = this.fence || '/';
    let stat = rest.length === 0 ? await this.stat(real) : undefined;
    for (let links = 0; rest.length > 0; ) {
      const next = posix.join(real, rest.shift() ?? '');
      stat = await this.stat(next);
      if (stat?.kind === 'link') {
        if (++links > MOST_LINKS) refuseCircle(path);
        if (!isWithin(stat.target, this.fence || '/')) refuseLinkOut(path);
        [real, rest] = [this.fence || '/', ['.', ...stat.target.slice(this.fence.length).split('/'), ...rest]];
      } else if (stat?.kind === 'folder' || rest.length === 0) real = next;
      else return missing(posix.join(next, ...rest).slice(this.fence.length));
    }
    const found = real.slice(this.fence.length) || '/';
    return stat
      ? { path: found, kind: stat.kind, size: stat.size, mode: stat.mode, modifiedAt: stat.modifiedAt }
      : missing(found);
  }

  async read(file: Entry, from: number, length: number): Promise<Buffer> {
    if (file.size <= QUICK_BYTES) return ((await this.whole(file)) ?? Buffer.alloc(0)).subarray(from, from + length);
    const chunks: Buffer[] = [];
    let at = 0;
    const isInTime = await this.stream(file, (chunk) => {
      if (at + chunk.length > from) chunks.push(chunk.subarray(Math.max(0, from - at)));
      at += chunk.length;
      return at < from + length;
    });
    if (!isInTime) throw tooSlow();
    return Buffer.concat(chunks).subarray(0, length);
  }

  async scan(...[file, lines, onLine]: Parameters<Disk['scan']>): Promise<boolean> {
    const [skipped, last] =
      'from' in lines ? [lines.from - 1, lines.from + lines.count] : [0, Number.POSITIVE_INFINITY];
    const split = splitter((text, number) => number < last && onLine(number, text), { skipped });
    const isInTime = await this.stream(file, split.add);
    if (isInTime) split.end();
    return isInTime;
  }

  async list(folder: Entry, window: Parameters<Disk['list']>[1], mostBytes?: number): ReturnType<Disk['list']> {
    const page = new Page(window, this.ctx.policy());
    const path = this.pathOf(folder);
    // An export leaves out the mounts, which may hold terabytes. Its names start at the root, an archive's at the folder.
    const depth = path === '/' ? 0 : 1;
    const isWhole = await walkArchive(
      this.container,
      depth ? path : undefined,
      { mostBytes, limitMs: SCAN_MS },
      (header) => {
        const [name, ...below] = header.name.split('/').filter(Boolean).slice(depth);
        if (name && below.length === 0) page.add(this.entryOf(name, header));
        return true;
      },
    );
    if (!isWhole && mostBytes) throw new Unserved('', '');
    const { entries, total } = page.listing();
    // An export, and Podman's archive of a stopped container, show the file that a bound one hides.
    const mayHide = depth === 0 || this.hidesOwners;
    const shown = mayHide ? await Promise.all(entries.map((entry) => this.asBound(path, entry))) : entries;
    return { entries: shown, total, isPartial: !isWhole };
  }

  private async asBound(folder: string, entry: Entry): Promise<Entry> {
    const bound = entry.kind === 'file' ? await this.boundAt?.(posix.join(folder, entry.path)) : undefined;
    return bound ? { ...bound, path: entry.path } : entry;
  }

  /** Docker removes a file before it unpacks the new one, so after a failure the earlier one is put back. */
  async replace({ file, before, after }: Replacement): Promise<boolean> {
    if (!after) throw new Unserved("Docker's archive route cannot remove a file.", 'Start the container first.');
    const now = await this.whole(file);
    const isOurs =
      currentCall().journal?.isResumed && after.subarray(0, now?.length ?? 0).equals(now ?? Buffer.alloc(0));
    if (!isOurs && !(now && before ? now.equals(before) : now === before)) return false;
    const path = this.pathOf(file);
    const owner = file.owner ?? (await this.ownerOf(file));
    const folder = await this.nearestFolder(path);
    const put = (content: Buffer): Promise<void> =>
      putFiles(this.container, folder, [
        { path: `/${posix.relative(folder, path)}`, content, mode: before ? file.mode : 0o644, ...owner },
      ]);
    const failure = await put(after).then(() => 'it reads back differently', messageOf);
    const holds = async (content: Buffer): Promise<boolean> => (await this.whole(file))?.equals(content) === true;
    if (await holds(after)) return true;
    if (before && !(await holds(before))) await put(before).catch(() => {});
    const state = before && (await holds(before)) ? ', and is as it was' : '';
    return toolError(`The file was not written${state}: ${failure}`, 'Remove the cause and call again.');
  }

  /** For a file that is yet to be made, that of its folder. */
  async ownerOf(file: Entry): Promise<Entry['owner']> {
    const path = file.kind === 'missing' ? await this.nearestFolder(this.pathOf(file)) : this.pathOf(file);
    let owner: Entry['owner'] = path === '/' ? { uid: 0, gid: 0 } : undefined;
    if (!owner)
      await walkArchive(
        this.container,
        this.hidesOwners ? undefined : path,
        { limitMs: SCAN_MS },
        ({ name, uid = 0, gid = 0 }) => {
          if (!this.hidesOwners || posix.resolve('/', name) === path) owner = { uid, gid };
          return !owner;
        },
      );
    if (!owner) throw new Unserved("The file's owner cannot be told, and would be lost.", 'Start the container first.');
    return owner;
  }

  private async nearestFolder(path: string): Promise<string> {
    const folder = await this.find(posix.dirname(path).slice(this.fence.length));
    return folder.kind === 'folder' ? this.pathOf(folder) : this.nearestFolder(posix.dirname(path));
  }

  private pathOf({ path }: Entry): string {
    return posix.resolve(this.fence + path);
  }

  private async stat(path: string): Promise<PathStat | undefined> {
    if (!this.stats.has(path)) this.stats.set(path, statPath(this.container, path).catch(unserved));
    const stat = await this.stats.get(path);
    this.hidesOwners ||= stat?.isPodman === true;
    return stat;
  }

  /** Makes the next `find` ask again. */
  forget(): void {
    this.stats.clear();
  }

  private async whole(file: Entry): Promise<Buffer | undefined> {
    const found = await getFile(this.container, this.pathOf(file)).catch(unserved);
    return found && Buffer.from(found.content);
  }

  private stream(file: Entry, take: (chunk: Buffer) => boolean): Promise<boolean> {
    return walkArchive(this.container, this.pathOf(file), { limitMs: SCAN_MS }, () => take).catch(unserved);
  }

  private entryOf(
    path: string,
    { type = 'file', size, mode = 0, mtime, uid = 0, gid = 0, linkname }: TarHeader,
  ): Entry {
    return {
      ...{ path, kind: KINDS[type] ?? 'special', size, mode: mode & 0o7777, modifiedAt: Number(mtime ?? 0) / 1000 },
      owner: this.hidesOwners ? undefined : { uid, gid },
      link: type === 'symlink' ? linkname : undefined,
    };
  }
}
