// A container's mounts in Compose's words.

import { posix } from 'node:path';
import type { Written, WrittenMap } from '../../../compose/new-file.ts';
import { isAnonymousName, storageMounts } from '../../../model/storage.ts';
import type { Fields } from './fields.ts';
import { unlessEmpty } from './fields.ts';
import type { Original } from './original.ts';
import { sizeText } from './service-settings.ts';

const BIND_OPTIONS = /^(ro|z|Z|nocopy|r?(shared|slave|private))$/;

/** `keyOf` declares a named volume and gives its key. An anonymous one is only a path here, and is named later. */
export function mountSettings(
  config: Fields,
  host: Fields,
  { container }: Original,
  keyOf: (volume: string) => string,
): WrittenMap {
  const short = (source: string, target: string, options: readonly string[]): Written => {
    if (isAnonymousName(source)) return options.includes('ro') ? { type: 'volume', target, read_only: true } : target;
    const from = source.startsWith('/') ? source : keyOf(source);
    return [from, target, ...(options.length > 0 ? [options.join()] : [])].join(':');
  };
  const binds = (host.take<string[]>('Binds') ?? []).map((bind): [string, Written] => {
    const [source = '', target = '', mode = ''] = bind.split(':');
    // The others are defaults, or hints that Docker ignores.
    const options = mode.split(',').filter((each) => BIND_OPTIONS.test(each));
    if (!target.startsWith('/')) host.reject('Binds (a Windows path)');
    return [target, short(source, target, options)];
  });
  const mounts = (host.take<unknown[]>('Mounts') ?? []).map((each): [string, Written] => {
    const { type, source = '', target = '', read_only, ...options } = longMount(host.part('Mounts', each));
    if (type === 'volume' && !options.volume) return [target, short(source, target, read_only ? ['ro'] : [])];
    const from = type === 'volume' ? (isAnonymousName(source) ? undefined : keyOf(source)) : source || undefined;
    return [target, { type, source: from, target, read_only, ...options }];
  });
  const declared = new Set([...binds, ...mounts].map(([target]) => posix.join(target, '.')));
  const lent = storageMounts(container.Mounts)
    .filter(({ path }) => !declared.has(posix.join(path, '.')))
    .map(({ name, path, isReadOnly }): [string, Written] => [path, short(name, path, isReadOnly ? ['ro'] : [])]);
  // What these two brought is among the container's mounts.
  config.skip('Volumes');
  host.skip('VolumesFrom');
  const inOrder = [...binds, ...mounts, ...lent].sort(([a], [b]) => (a < b ? -1 : 1));
  const tmpfs = Object.entries(host.take<Record<string, string>>('Tmpfs') ?? {});
  return {
    volumes: unlessEmpty(inOrder.map(([, mount]) => mount)),
    tmpfs: unlessEmpty(tmpfs.map(([path, options]) => (options ? `${path}:${options}` : path))),
  };
}

interface LongMount extends WrittenMap {
  readonly source?: string;
  readonly target?: string;
}

function longMount(mount: Fields): LongMount {
  const [bind, volume, tmpfs] = [mount.part('BindOptions'), mount.part('VolumeOptions'), mount.part('TmpfsOptions')];
  const type = mount.take<string>('Type');
  if (!['bind', 'volume', 'tmpfs'].includes(type ?? '')) mount.reject(`Type (${type})`);
  mount.skip('Consistency');
  // These only say how to make a volume, and it exists.
  volume.skip('DriverConfig', 'Labels');
  return {
    type,
    source: mount.take('Source'),
    target: mount.take('Target'),
    read_only: mount.take<boolean>('ReadOnly'),
    bind: unlessEmpty({
      propagation: bind.take<string>('Propagation'),
      create_host_path: bind.take<boolean>('CreateMountpoint'),
      recursive: bind.take('NonRecursive') ? 'disabled' : undefined,
    }),
    volume: unlessEmpty({ nocopy: volume.take<boolean>('NoCopy'), subpath: volume.take<string>('Subpath') }),
    tmpfs: unlessEmpty({ size: sizeText(tmpfs.take('SizeBytes')), mode: tmpfs.take<number>('Mode') }),
  };
}
