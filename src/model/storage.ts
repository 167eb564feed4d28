import { groupBy } from '../base/collections.ts';
import type { Mount } from './docker.ts';

/** Where data lives on a host. A folder may also be a single file. */
export interface Storage {
  readonly kind: 'volume' | 'folder';
  /** The volume's name, or the path on the host. */
  readonly name: string;
  /** Only this part of it. */
  readonly subpath?: string;
  /** The Swarm node that holds it. */
  readonly node?: string;
}

/** Storage as a service sees it. */
export interface ServiceMount extends Storage {
  readonly path: string;
  readonly isReadOnly?: boolean;
  /** Which of the service's containers has it, where each has its own. */
  readonly replica?: number;
  /** The storage that its data was copied from, and so on back. */
  readonly copyOf?: readonly string[];
}

/** By service. */
export type Mounts = ReadonlyMap<string, readonly ServiceMount[]>;

/** Docker names a volume that nobody named with 64 hexadecimal digits. */
export const isAnonymousName = (name = ''): boolean => /^[\da-f]{64}$/.test(name);
export const isAnonymous = ({ kind, name }: Storage): boolean => kind === 'volume' && isAnonymousName(name);
export const shortVolumeName = (name: string): string => (isAnonymousName(name) ? name.slice(0, 12) : name);

export const isSameStorage = (a: Storage, b: Storage): boolean =>
  a.kind === b.kind && a.name === b.name && (a.subpath ?? '') === (b.subpath ?? '');

export const isWithin = (path: string, folder: string): boolean =>
  path === folder || path.startsWith(folder.endsWith('/') ? folder : `${folder}/`);

/** Whether writing to one can change the other. */
export const overlaps = (a: Storage, b: Storage): boolean =>
  a.kind === b.kind && (isWithin(a.name, b.name) || isWithin(b.name, a.name));

/** The host's own files, sockets and devices, which are no service's data. */
export const isSystemPath = ({ kind, name }: Storage): boolean =>
  kind === 'folder' &&
  /^\/$|\.sock$|^\/(dev|proc|sys|run(?!\/(media|desktop))|var\/run|lib\/modules|usr\/share\/zoneinfo)(\/|$)|^\/etc\/(localtime|timezone|machine-id)$/.test(
    name,
  );

export function describeStorage({ kind, name, subpath }: Storage): string {
  const part = subpath ? `/${subpath}` : '';
  if (kind === 'folder') return `folder ${name}${part}`;
  return `${isAnonymousName(name) ? 'anonymous ' : ''}volume ${shortVolumeName(name)}${part}`;
}

/** A container's volumes and bound folders. */
export function storageMounts(mounts: readonly Mount[] | null | undefined, node?: string): ServiceMount[] {
  return (mounts ?? []).flatMap(({ Type, Name, Source, Destination: path, RW }): ServiceMount[] => {
    const name = Type === 'volume' ? Name : Type === 'bind' ? Source : undefined;
    const kind = Type === 'volume' ? 'volume' : 'folder';
    return name ? [{ kind, name, path, ...(RW === false && { isReadOnly: true }), ...(node && { node }) }] : [];
  });
}

/** The mounts of a service's containers, each once. An anonymous volume of one among several says whose it is. */
export function distinctMounts(
  containers: readonly { mounts: readonly ServiceMount[]; replica: number }[],
): ServiceMount[] {
  const all = containers.flatMap(({ mounts, replica }) => mounts.map((mount) => ({ mount, replica })));
  const places = groupBy(all, ({ mount }) => JSON.stringify([mount.path, mount.name, mount.node]));
  return [...places.values()]
    .flatMap(([first, ...others]) => {
      if (!first) return [];
      return isAnonymous(first.mount) && others.length < containers.length - 1
        ? { ...first.mount, replica: first.replica }
        : first.mount;
    })
    .sort((a, b) => a.path.localeCompare(b.path) || (a.replica ?? 0) - (b.replica ?? 0));
}
