// Volumes and bound folders. Each holds `files`: a map of file name to text.
import { posix } from 'node:path';
import { add, drop, fail, newHex, now, without } from './core.ts';
import { dockerRoutes, filtered } from './hosts.ts';
import { disown, own, volumeResource, withOwners } from './owners.ts';

export const isAnonymous = (name) => /^[\da-f]{64}$/.test(name);
export const findVolume = (host, name) => host.volumes.find(({ Name }) => Name === name);
export const mounts = ({ Mounts }, name) => Mounts.some(({ Name }) => Name === name);
export const usersOfVolume = (host, { Name }) => host.containers.filter((each) => mounts(each, Name));

/** Docker gives back a volume that exists, and silently makes an empty one for any name that it lacks. */
export function ensureVolume({ state, host }, { Name, Labels, Driver, DriverOpts }) {
  const name = Name || newHex(state);
  return (
    findVolume(host, name) ??
    add(host.volumes, {
      Name: name,
      Driver: Driver || 'local',
      Labels: Labels ?? {},
      Options: DriverOpts ?? {},
      CreatedAt: now(state),
      files: {},
    })
  );
}

/** The files behind one of a container's mounts. */
export const filesAt = (host, { Type, Name, Source }) =>
  (Type === 'volume' ? findVolume(host, Name).files : host.folders[Source]) ?? {};

/** The mounts of a new container: those asked for, then a new anonymous volume for each other declared path. */
export function mountAll(at, { Binds, Mounts }, declared) {
  const binds = (Binds ?? []).map((bind) => {
    const [Source, Target, mode = ''] = bind.includes(':') ? bind.split(':') : ['', bind];
    return { Type: Source.startsWith('/') ? 'bind' : 'volume', Source, Target, ReadOnly: /\bro\b/.test(mode) };
  });
  const asked = [...binds, ...(Mounts ?? [])].map((each) => ({ ...each, Target: posix.join(each.Target, '.') }));
  const targets = asked.map(({ Target }) => Target);
  const twice = targets.find((each, index) => targets.indexOf(each) !== index);
  if (twice) fail(400, `Duplicate mount point: ${twice}`);
  const absent = Mounts?.find(({ Type, Source }) => Type === 'bind' && !at.host.folders[Source]);
  if (absent) fail(400, `invalid mount config: bind source path does not exist: ${absent.Source}`);
  const implied = Object.keys(declared ?? {}).flatMap((Target) =>
    targets.includes(Target) ? [] : { Type: 'volume', Target },
  );
  return [...asked, ...implied].map(({ Type, Source, Target, ReadOnly, VolumeOptions }) => {
    const mount = { Type, Source, Destination: Target, RW: !ReadOnly };
    if (Type === 'bind') at.host.folders[Source] ??= {};
    if (Type !== 'volume') return mount;
    const { Name, Driver } = ensureVolume(at, { Name: Source, Labels: VolumeOptions?.Labels });
    return { ...mount, Name, Driver, Source: mountpoint(Name) };
  });
}

const mountpoint = (name) => `/var/lib/docker/volumes/${name}/_data`;
const volumeNamed = (host, name) => findVolume(host, name) ?? fail(404, `get ${name}: no such volume`);

export function showVolume(at, volume) {
  const shown = { ...without(volume, 'files'), Scope: 'local', Mountpoint: mountpoint(volume.Name) };
  return withOwners(at, 'volume', volumeResource(at.host, volume.Name), shown, volume.Labels);
}

export const routes = dockerRoutes({
  'GET /volumes': (at) => ({
    Volumes: filtered(at.host.volumes, at.query, {
      name: ({ Name }, part) => Name.includes(part),
      dangling: (volume, value) => String(usersOfVolume(at.host, volume).length === 0) === value,
    }).map((each) => showVolume(at, each)),
  }),
  'GET /volumes/:name': (at) => showVolume(at, volumeNamed(at.host, at.params.name)),
  'POST /volumes/create'(at) {
    // Portainer looks for the name in this header, not in the body.
    if (findVolume(at.host, at.headers['x-portainer-volumename'])) fail(409, 'a volume of that name already exists');
    const volume = ensureVolume(at, at.body);
    disown(at.state, 'volume', volumeResource(at.host, volume.Name));
    own(at.state, 'volume', volumeResource(at.host, volume.Name));
    return showVolume(at, volume);
  },
  'DELETE /volumes/:name'({ state, host, params }) {
    const volume = volumeNamed(host, params.name);
    if (usersOfVolume(host, volume).length > 0) fail(409, `remove ${volume.Name}: volume is in use`);
    drop(host.volumes, volume);
    disown(state, 'volume', volumeResource(host, volume.Name));
  },
});
