// What our helper containers do, by the job in their label. Their scripts are tested live.
import { posix } from 'node:path';
import { untar } from './tar.ts';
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
  copy(host, helper, [from, to]) {
    const target = filesAt(host, mountAt(helper, '/to'));
    for (const [name, text] of below(filesAt(host, mountAt(helper, '/from')), from))
      target[posix.join(to, name)] = text;
    return '';
  },
  clear(host, helper, [subpath]) {
    const files = filesAt(host, mountAt(helper, '/to'));
    for (const [name] of below(files, subpath)) delete files[posix.join(subpath, name)];
    return '';
  },
  pack: () => '',
  unpack(host, helper) {
    if (helper.layer?.['/tmp/1.end'] === undefined) return undefined;
    const target = filesAt(host, mountAt(helper, '/data/storage'));
    for (const [name, text] of untar(Buffer.from(helper.layer['/tmp/0'])))
      target[posix.relative('storage', name)] = text;
    return '';
  },
};

/** Lets a running helper do what it can. Returns whether it has ended. */
export function work(host, container) {
  const job = JOBS[container.Config.Labels?.['portainer-mcp.helper']];
  if (!job || !container.State.Running) return false;
  container.output = job(host, container, container.Config.Cmd);
  return container.output !== undefined;
}
