// What our helper containers do, by the job in their label. Their scripts are tested live.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { frame } from '../docker-routes.ts';
import { tar, untar } from './tar.ts';
import { filesAt } from './volumes.ts';

const CLONED = '2020-01-01 00:00:00.000000000 +0000';

const mountAt = ({ Mounts }, path) => Mounts.find(({ Destination }) => Destination === path);
const below = (files, folder = '') =>
  Object.entries(files).flatMap(([name, text]) => {
    const rest = posix.relative(`/${folder}`, `/${name}`);
    return `/${name}`.startsWith(posix.join('/', folder, '/')) ? [[rest, text]] : [];
  });

/** Each returns what it prints, or undefined while it goes on. */
const JOBS = {
  measure(host, helper, [subpath]) {
    const mount = mountAt(helper, '/storage');
    const files = below(filesAt(host, mount), subpath);
    return `folder\n${host.name} ${mount.Source} ${subpath}\n${files.length > 0 ? 'data' : 'empty'}\n${4 * files.length}`;
  },
  // Portainer's own folder is not on these hosts, but one for relative paths is.
  newest: (_host, _helper, [entry]) => (entry ? '' : `${CLONED}|${CLONED}\n${CLONED}`),
  copy(host, helper, [from, to, replaces, stamp]) {
    const target = filesAt(host, mountAt(helper, '/to'));
    if (stamp && stamp !== stampOf(target)) return 'changed';
    if (replaces) JOBS.clear(host, helper, [to]);
    for (const [name, text] of below(filesAt(host, mountAt(helper, '/from')), from))
      target[posix.join(to, name)] = text;
    return '';
  },
  clear(host, helper, [subpath]) {
    const files = filesAt(host, mountAt(helper, '/to'));
    for (const [name] of below(files, subpath)) delete files[posix.join(subpath, name)];
    return '';
  },

  unpack(host, helper, [top]) {
    if (helper.layer?.['/tmp/end'] === undefined) return undefined;
    const target = filesAt(host, mountAt(helper, `/data/${top}`));
    for (const [name, text] of untar(Buffer.from(helper.layer['/tmp/0']))) target[posix.relative(top, name)] = text;
    return 'digest';
  },
  size(host, helper, [_most, _seconds, ...places]) {
    const counts = places.map((place) => Object.keys(filesAt(host, mountAt(helper, place))).length + 1);
    return [2 ** 30, ...counts.map((count) => `folder ${4 * count} ${count}`)].join('\n');
  },
  backup(host, helper, [about, _size, stamped]) {
    const backup = filesAt(host, mountAt(helper, '/backup'));
    for (const mount of helper.Mounts.filter(({ Destination }) => Destination.startsWith('/from/')))
      for (const [name, text] of Object.entries(filesAt(host, mount)))
        backup[posix.join('data', posix.basename(mount.Destination), name)] = text;
    backup['about.json'] = about;
    backup.checks = checksOf(backup);
    const stamps = stamped
      ? stamped.split(' ').map((part) => stampOf(filesAt(host, mountAt(helper, `/from/${part}`))))
      : [];
    return [...stamps, 'copied'].join('\n');
  },
  verify(host, helper) {
    const backup = filesAt(host, mountAt(helper, '/backup'));
    return backup.checks === checksOf(backup) ? 'whole' : 'its files no longer match their checksums';
  },
};

const stampOf = (files) => createHash('md5').update(JSON.stringify(files)).digest('hex');

const checksOf = ({ checks: _, ...files }) =>
  Object.entries(files)
    .map(([name, text]) => `${createHash('md5').update(text).digest('hex')}  ./${name}`)
    .sort()
    .join('\n');

/** The framed output of a script that is run in the helper which packs. */
export function packed(host, helper, paths) {
  const [mount] = helper.Mounts;
  const files = Object.entries(filesAt(host, mount)).map(([name, text]) => [
    posix.join(posix.basename(mount.Destination), name),
    text,
  ]);
  const wanted = paths.flatMap((path) => files.filter(([name]) => `${name}/`.startsWith(`${path}/`)));
  return Buffer.concat([frame(1, tar(Object.fromEntries(wanted))), frame(2, 'status 0\n')]);
}

/** Lets a running helper do what it can. Returns whether it has ended. */
export function work(host, container) {
  const job = JOBS[container.Config.Labels?.['portainer-mcp.helper']];
  if (container.Config.Labels?.['portainer-mcp.helper'] === 'pack') container.output = 'digest\nready';
  if (!job || !container.State.Running) return false;
  container.output = job(host, container, container.Config.Cmd);
  return container.output !== undefined;
}
