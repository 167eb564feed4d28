// A container, volume or pod, as something that holds files.

import { posix } from 'node:path';
import type { Environment } from '../../../model/portainer.ts';
import { isWithin, type Storage } from '../../../model/storage.ts';
import type { Lock } from '../../../toolkit/locks.ts';
import { type Disk, type Entry, orUnserved } from '../disks/disk.ts';

/** A file or folder that comes from somewhere else than the image. */
export interface Mounted {
  readonly path: string;
  /**
   * `memory` lasts while the container runs. `config` is made from an object that is stored elsewhere, and `copy` is
   * written from one when the container is made.
   */
  readonly kind: 'storage' | 'memory' | 'secret' | 'config' | 'copy';
  /** Where it comes from, in words. */
  readonly source: string;
  /** The same through whichever container it is reached. */
  readonly identity?: string;
  /** Where a lasting change is made. */
  readonly instead?: string;
  readonly storage?: Storage;
  readonly isReadOnly?: boolean;
}

/** What a path turned out to be. It survives JSON. */
export interface Spot {
  readonly entry: Entry;
  readonly mount?: Mounted;
  readonly isSecret: boolean;
  /** What its history is kept under. */
  readonly identity: string;
}

/** `glance`: the start of a file, or a folder with little in it. */
export type Purpose = 'glance' | 'dig' | 'write';

export interface Place {
  readonly label: string;
  readonly environment: Environment;
  readonly locks: readonly Lock[];
  /** Where a relative path starts. */
  readonly home: string;
  /** How a change reaches the program. */
  readonly reload: string;
  locate(path: string): Promise<Spot>;
  /** The ways to it, best first. */
  disks(spot: Spot, purpose: Purpose): Disk[];
  /** Refuses what cannot be written here, and adds what writing needs to know. */
  forWriting?(spot: Spot): Promise<Spot>;
}

/** The deepest that holds the path; among equals, the first. */
export function mountAt<T extends Pick<Mounted, 'path'>>(mounts: readonly T[], path: string): T | undefined {
  return mounts.filter((each) => isWithin(path, each.path)).sort((a, b) => b.path.length - a.path.length)[0];
}

export function identityAt(mounts: readonly Mounted[], path: string): string | undefined {
  const mount = mountAt(
    mounts.filter(({ identity }) => identity),
    path,
  );
  return mount && posix.join(mount.identity ?? '', path.slice(mount.path.length));
}

/** A mount is made where its path leads, as with /var/run, which is a link. Those that may hold `real` are followed. */
export function followMounts<T extends Mounted>(
  mounts: readonly T[],
  real: string,
  find: (path: string) => Promise<Entry>,
): Promise<T[]> {
  const names = real.split('/');
  const isInDoubt = ({ path, kind }: Mounted): boolean =>
    !isWithin(real, path) && (kind === 'secret' || names.includes(posix.basename(path)));
  return Promise.all(
    mounts.map(async (each) =>
      isInDoubt(each) ? { ...each, path: (await find(each.path).catch(orUnserved))?.path ?? each.path } : each,
    ),
  );
}
