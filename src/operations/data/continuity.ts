// The one rule: what each service mounts now, beside what it will mount. Nothing here does I/O.

import { posix } from 'node:path';
import { byName } from '../../base/collections.ts';
import { parseImage } from '../../base/image-reference.ts';
import type { Attachment } from '../../compose/keep-storage.ts';
import { normalised } from '../../compose/merge.ts';
import type { DeclaredMount } from '../../compose/mounts.ts';
import { declaredMounts, isRelative } from '../../compose/mounts.ts';
import { listOf, mappingOf, textAt } from '../../compose/plain.ts';
import { isExternal, projectOf, volumeLenders } from '../../compose/project.ts';
import { servicesOf } from '../../compose/services.ts';
import type { StackSource } from '../../compose/variables.ts';
import { COMPOSE_PROJECT, COMPOSE_VOLUME, SWARM_STACK } from '../../model/docker-labels.ts';
import type { Mounts, ServiceMount, Storage } from '../../model/storage.ts';
import { isAnonymous, isSameStorage, isSystemPath, isWithin } from '../../model/storage.ts';

/** A stack's file, and where it is deployed. */
export interface StackVersion {
  readonly stack: string;
  readonly source: StackSource;
  /** The folder on the host under which its relative binds land, where that is known. */
  readonly folder?: string;
}

/** A path that gets other storage than it has. */
export interface Move {
  readonly service: string;
  readonly from: ServiceMount;
  /**
   * `unnamed` is an anonymous volume or the container's own layer. `unknown` is a folder whose place on the host cannot
   * be told, and `memory` stores nothing.
   */
  readonly to: Storage | 'unnamed' | 'unknown' | 'memory';
  /** What Docker needs to create the volume as the file describes it. */
  readonly settings?: object;
  /** The service only reads there, or will. */
  readonly isForReading?: boolean;
}

export interface Continuity {
  /** Anonymous volumes that stay where they are, provided that someone attaches them. */
  readonly attachments: Attachment[];
  readonly moves: Move[];
}

/** `imageVolumes` are the paths at which each service's image asks for a volume. */
export function compareMounts(
  mounts: Mounts,
  from: StackVersion,
  to: StackVersion,
  imageVolumes: ReadonlyMap<string, readonly string[]> = new Map(),
): Continuity {
  const result: Continuity = { attachments: [], moves: [] };
  const heirs = heirsOf(mounts, from, to);
  for (const [old, own] of mounts) {
    const heir = heirs.get(old);
    if (!heir) continue;
    const { service, isCertain } = heir;
    const [had, has] = [byPath(from, old), byPath(to, service)];
    const isUnread = projectOf(to.source).partial.has(service) || !projectOf(to.source).services.has(service);
    for (const found of own.filter((each) => !isSystemPath(each))) {
      const [was, will] = [had.get(found.path), has.get(found.path)];
      const mount = was?.subpath ? { ...found, subpath: was.subpath } : found;
      const move = (next: Move['to']): number => result.moves.push(moveTo(to, service, mount, next, will));
      if (isLent(mounts, heirs, to, service, mount) && (!will || will.lender)) continue;
      if (will && will.kind !== 'anonymous') {
        if (!isSame(mount, was, will, from, to)) move(storageOf(will, to, mount.node));
      } else if (
        isAnonymous(mount) &&
        isCertain &&
        (will || !was || isUnread || imageVolumes.get(old)?.includes(mount.path))
      ) {
        result.attachments.push({ service, mount });
      } else if (will || imageVolumes.get(old)?.includes(mount.path)) move('unnamed');
      else if (isCertain && !isUnread && !mount.isReadOnly && !isMountedElsewhere(mount, has, to)) move('unnamed');
    }
    result.moves.push(...covered(own, had, has, to, service));
  }
  return result;
}

/** The services that leave the file and whose data a new one takes over. The two must not run at once. */
export function handingOver(
  mounts: Mounts,
  from: StackVersion,
  to: StackVersion,
  { attachments, moves }: { readonly attachments: readonly Attachment[]; readonly moves: readonly Move[] },
): string[] {
  const [had, has] = [projectOf(from.source).services, projectOf(to.source).services];
  const needed = [
    ...[...has.keys()].filter((name) => !had.has(name)).flatMap((name) => declaredStorage(to, name)),
    ...attachments.flatMap(({ service, mount }) => (had.has(service) ? [] : mount)),
    ...moves.flatMap(({ service, from: mount }) => (had.has(service) ? [] : mount)),
  ].filter((mount) => !mount.isReadOnly && !isSystemPath(mount));
  return [...had.keys()].filter(
    (name) => !has.has(name) && mounts.get(name)?.some((held) => needed.some((each) => isSameStorage(each, held))),
  );
}

/** On another host, each volume and folder is another of the same name, unless it is a share on the network. */
export function movesToOtherHost(mounts: Mounts, version: StackVersion): Move[] {
  return [...mounts].flatMap(([service, own]) => {
    const declared = byPath(version, service);
    return own.flatMap((mount) => {
      const { key, lender } = declared.get(mount.path) ?? {};
      const type = textAt(projectOf(version.source).volumes.get(key ?? ''), 'driver_opts', 'type');
      if (isSystemPath(mount) || lender || /^(nfs|cifs|smb)/.test(type ?? '')) return [];
      return moveTo(version, service, mount, { kind: mount.kind, name: mount.name }, declared.get(mount.path));
    });
  });
}

const byPath = ({ source, stack }: StackVersion, service: string): Map<string, DeclaredMount> =>
  new Map(declaredMounts(source, stack, service).map((mount) => [mount.path, mount]));

export function storageOf({ kind, name, subpath }: DeclaredMount, { folder }: StackVersion, node?: string): Move['to'] {
  if (kind === 'volume') return { kind, name, subpath, node };
  if (kind !== 'folder') return kind === 'none' ? 'memory' : 'unnamed';
  if (posix.isAbsolute(name)) return { kind, name, node };
  return folder && name.startsWith('.') ? { kind, name: posix.join(folder, name), node } : 'unknown';
}

function isSame(
  mount: ServiceMount,
  was: DeclaredMount | undefined,
  will: DeclaredMount,
  from: StackVersion,
  to: StackVersion,
): boolean {
  const next = storageOf(will, to);
  if (typeof next === 'object' && isSameStorage(mount, next)) return true;
  // Docker Desktop, and Business Edition's relative paths, mount a folder under another path than the file suggests.
  const isUnchanged = mount.kind === 'folder' && will.kind === 'folder' && was?.name === will.name;
  return (
    isUnchanged &&
    (posix.isAbsolute(will.name) ? mount.name.endsWith(will.name) : !isRelative(will) || from.folder === to.folder)
  );
}

function isMountedElsewhere(mount: Storage, has: ReadonlyMap<string, DeclaredMount>, to: StackVersion): boolean {
  return [...has.values()].some((each) => {
    const next = storageOf(each, to);
    return typeof next === 'object' && next.kind === mount.kind && isWithin(mount.name, next.name);
  });
}

/** What a service has through `volumes_from` shares the fate of its lender's mount. */
function isLent(
  mounts: Mounts,
  heirs: ReadonlyMap<string, Heir>,
  to: StackVersion,
  service: string,
  mount: ServiceMount,
): boolean {
  const definition = projectOf(to.source).services.get(service);
  const lenders = volumeLenders(definition);
  if (listOf(definition?.volumes_from).length > lenders.length && !isAnonymous(mount)) return true;
  return (
    lenders.length > 0 &&
    [...heirs].some(
      ([old, heir]) =>
        lenders.includes(heir.service) &&
        mounts.get(old)?.some(({ path, name }) => path === mount.path && name === mount.name),
    )
  );
}

function moveTo(
  version: StackVersion,
  service: string,
  from: ServiceMount,
  to: Move['to'],
  will: DeclaredMount | undefined,
): Move {
  return {
    service,
    from,
    to,
    isForReading: from.isReadOnly,
    settings: will?.key ? volumeSettings(version, will.key) : undefined,
  };
}

export function volumeSettings({ source, stack }: StackVersion, key: string): object {
  const definition = projectOf(source).volumes.get(key);
  const labels = mappingOf(normalised({ labels: definition?.labels }, '.').labels);
  const own = source.type === 'swarm' ? { [SWARM_STACK]: stack } : { [COMPOSE_PROJECT]: stack, [COMPOSE_VOLUME]: key };
  if (isExternal(definition)) return {};
  return { Driver: textAt(definition, 'driver'), DriverOpts: definition?.driver_opts, Labels: { ...labels, ...own } };
}

/** A new mount inside an old one hides that part of the old one. */
function covered(
  own: readonly ServiceMount[],
  had: ReadonlyMap<string, DeclaredMount>,
  has: ReadonlyMap<string, DeclaredMount>,
  to: StackVersion,
  service: string,
): Move[] {
  const isNew = ({ path, isReadOnly, lender }: DeclaredMount): boolean =>
    !isReadOnly && !lender && !had.has(path) && !own.some((each) => each.path === path);
  return [...has.values()].filter(isNew).flatMap((will) => {
    const [outer] = own.filter(({ path }) => isWithin(will.path, path)).sort((a, b) => b.path.length - a.path.length);
    if (!outer || outer.isReadOnly || isSystemPath(outer)) return [];
    const subpath = posix.join(had.get(outer.path)?.subpath ?? '', posix.relative(outer.path, will.path));
    const [part, next] = [{ ...outer, subpath, path: will.path }, storageOf(will, to, outer.node)];
    const isItself =
      typeof next === 'object' && posix.join(next.name, next.subpath ?? '') === posix.join(outer.name, subpath);
    return isItself ? [] : moveTo(to, service, part, next, will);
  });
}

interface Heir {
  readonly service: string;
  /** False where a new service only mounts something at the same path as one that goes. */
  readonly isCertain: boolean;
}

/** The service that each one becomes: itself, or a new one that takes the place of one that goes. */
function heirsOf(mounts: Mounts, from: StackVersion, to: StackVersion): Map<string, Heir> {
  const [before, after] = [byName(servicesOf(from.source)), byName(servicesOf(to.source))];
  const mayStay = (name: string): boolean =>
    after.has(name) || (!before.has(name) && projectOf(to.source).unread.length > 0);
  const heirs = new Map([...mounts.keys()].filter(mayStay).map((service) => [service, { service, isCertain: true }]));
  const going = [...before.keys()].filter((name) => !after.has(name) && mounts.has(name));
  const coming = new Set([...after.keys()].filter((name) => !before.has(name) && !mounts.get(name)?.length));
  const definition = ({ source }: StackVersion, name: string): string =>
    JSON.stringify(projectOf(source).services.get(name));
  const repository = (image = ''): string => parseImage(image)?.name ?? image;
  const likenesses: [isCertain: boolean, (old: string, fresh: string) => boolean][] = [
    [true, (old, fresh) => definition(from, old) === definition(to, fresh)],
    [true, (old, fresh) => repository(before.get(old)?.image) === repository(after.get(fresh)?.image)],
    [false, (old, fresh) => repository(before.get(old)?.image) === repository(after.get(fresh)?.image)],
    [false, (old, fresh) => mounts.get(old)?.some(({ path }) => byPath(to, fresh).has(path)) ?? false],
    [false, () => going.length === 1 && coming.size === 1],
  ];
  for (const [isCertain, isLike] of likenesses) {
    for (const old of going.filter((name) => !heirs.has(name))) {
      const [service, another] = [...coming].filter((fresh) => isLike(old, fresh));
      const hasRival = (): boolean =>
        going.some((other) => other !== old && !heirs.has(other) && isLike(other, service ?? ''));
      if (!service || (isCertain && (another || hasRival()))) continue;
      heirs.set(old, { service, isCertain });
      coming.delete(service);
    }
  }
  return heirs;
}

export function declaredStorage(version: StackVersion, service: string): ServiceMount[] {
  return declaredMounts(version.source, version.stack, service).flatMap((mount) => {
    const storage = storageOf(mount, version);
    return typeof storage === 'object' ? { ...storage, path: mount.path, isReadOnly: mount.isReadOnly } : [];
  });
}
