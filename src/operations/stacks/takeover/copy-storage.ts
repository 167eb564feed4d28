// Keeping a copy of a stack off the storage of the original. Nothing here does I/O.

import { groupBy } from '../../../base/collections.ts';
import { withoutNames } from '../../../compose/declarations.ts';
import type { DeclaredMount } from '../../../compose/mounts.ts';
import { declaredMounts } from '../../../compose/mounts.ts';
import { mappingOf, textAt } from '../../../compose/plain.ts';
import { engineName, isExternal, projectOf } from '../../../compose/project.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Mounts } from '../../../model/storage.ts';
import { describeStorage, isAnonymous, isSameStorage, isSystemPath, overlaps } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import type { Move, StackVersion } from '../../data/continuity.ts';
import { declaredStorage, movesToOtherHost, storageOf, volumeSettings } from '../../data/continuity.ts';

/** The stack that is copied. */
export interface Model {
  readonly original: StackVersion;
  /** What the original mounts now. */
  readonly mounts: Mounts;
  readonly isSameHost: boolean;
}

const writableIn = ({ source, stack }: StackVersion): DeclaredMount[] =>
  servicesOf(source).flatMap(({ name }) => declaredMounts(source, stack, name).filter(({ isReadOnly }) => !isReadOnly));

/** The copy with volumes and networks of its own, where the file gives them the names that the original's have. */
export function withOwnNames(copy: StackVersion, { original, isSameHost }: Model): StackSource {
  if (!isSameHost) return copy.source;
  const written = new Set(writableIn(copy).map(({ key }) => key));
  return (['volumes', 'networks'] as const).reduce((source, section) => {
    const theirs = namesIn(original, section);
    const keys = [...projectOf(source)[section]]
      .filter(([key, each]) => !isExternal(each) && theirs.has(engineName(copy.stack, key, each)))
      .flatMap(([key]) => (section === 'networks' || written.has(key) ? key : []));
    return withoutNames(source, section, keys) ?? source;
  }, copy.source);
}

const namesIn = ({ source, stack }: StackVersion, section: 'volumes' | 'networks'): Set<string> =>
  new Set([...projectOf(source)[section]].map(([key, each]) => engineName(stack, key, each)));

/** In words, each way in which the copy could change the original's data. */
export function inCommon(copy: StackVersion, { original, mounts, isSameHost }: Model): string[] {
  const deviceOf = ({ source }: StackVersion, key = ''): string | undefined => {
    const options = mappingOf(projectOf(source).volumes.get(key)?.driver_opts);
    const isShare = /^(nfs|cifs|smb)/.test(textAt(options, 'type') ?? '');
    const device = options.type !== 'tmpfs' && (isShare || isSameHost) && textAt(options, 'device');
    return device ? `${/addr=[^,]*/.exec(textAt(options, 'o') ?? '')?.[0] ?? ''}${device}` : undefined;
  };
  const devices = new Set([...projectOf(original.source).volumes.keys()].map((key) => deviceOf(original, key)));
  const declared = servicesOf(original.source).flatMap(({ name }) => declaredStorage(original, name));
  const theirs = isSameHost ? [...declared, ...[...mounts.values()].flat()].filter((each) => !isSystemPath(each)) : [];
  const storage = writableIn(copy).flatMap((mount) => {
    const [own, device] = [storageOf(mount, copy), deviceOf(copy, mount.key)];
    if (device && devices.has(device)) return `the device behind the volume ${mount.key}`;
    const isShared = typeof own === 'object' && !isSystemPath(own) && theirs.some((each) => overlaps(each, own));
    return isShared ? `the ${describeStorage(own)}` : [];
  });
  return [...new Set([...storage, ...(isSameHost ? confusingNetworks(copy, original) : [])])];
}

/** On a network of both, a service's name leads to either stack, so one's app can reach the other's database. */
function confusingNetworks(copy: StackVersion, original: StackVersion): string[] {
  const members = ({ source, stack }: StackVersion): Map<string, { service: string }[]> => {
    const { services, networks } = projectOf(source);
    const joined = [...services].flatMap(([service, { network_mode, networks: keys }]) =>
      Object.keys(network_mode ? {} : mappingOf(keys ?? { default: null })).map((key) => ({ service, key })),
    );
    return groupBy(joined, ({ key }) => engineName(stack, key, networks.get(key)));
  };
  const theirs = members(original);
  return [...members(copy)].flatMap(([network, own]) => {
    const twins = own.filter(({ service }) => theirs.get(network)?.some((each) => each.service === service));
    return own.length > 1 && twins.length > 0
      ? `the network ${network}, where the names ${some(twins.map(({ service }) => service))} would lead to either stack`
      : [];
  });
}

/** From each of the original's volumes and folders to what the copy has at that path. */
export function movesToCopy(copy: StackVersion, { original, mounts, isSameHost }: Model): Move[] {
  const { services } = projectOf(copy.source);
  const moves = isSameHost
    ? [...mounts].flatMap(([service, own]) => own.map((from) => ({ service, from })))
    : movesToOtherHost(mounts, original);
  return moves.flatMap(({ service, from }): Move[] => {
    const will = declaredMounts(copy.source, copy.stack, service).find(({ path }) => path === from.path);
    if (!services.has(service) || isSystemPath(from) || will?.lender || (!will && !isAnonymous(from))) return [];
    const to = will ? storageOf(will, { ...copy, folder: undefined }, isSameHost ? from.node : undefined) : 'unnamed';
    // A clone brings the repository's files itself.
    if (to === 'unknown' && from.isReadOnly && copy.source.isFileFixed) return [];
    const whole = typeof to === 'object' ? { ...to, subpath: undefined } : to;
    if (isSameHost && typeof whole === 'object' && isSameStorage(from, whole)) return [];
    const settings = will?.key ? volumeSettings(copy, will.key) : undefined;
    return [{ service, from, to: whole, settings, isForReading: from.isReadOnly }];
  });
}
