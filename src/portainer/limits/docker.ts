// What a request to Docker touches.

import type { Context } from '../../context.ts';
import type { Labels, SwarmNode, Task } from '../../model/docker.ts';
import { HELPER_LABEL, stackOf } from '../../model/docker-labels.ts';
import { route } from '../route.ts';
import { containerNames, Host, volumeAt, volumeBehind, writableAmong } from './host.ts';
import { follow, type Route, type Sent, textsAt, valuesAt } from './sent.ts';
import { anythingOn, named, type Thing, type Touch } from './touch.ts';

type Finder = (host: Host, sent: Sent, ...parts: string[]) => Promise<Thing[]> | Thing[];

const on = (pattern: RegExp, find: Finder): Route<Host> => [
  pattern,
  async (host, sent, ...parts) => [{ place: host.id, things: await find(host, sent, ...parts) }],
];

const all = async (lists: readonly Promise<Thing[]>[]): Promise<Thing[]> => (await Promise.all(lists)).flat();
const labelsIn = ({ body }: Sent): Labels[] => valuesAt(body, 'Labels') as Labels[];
const stacksIn = (sent: Sent): Thing[] => named('stack', ...labelsIn(sent).map(stackOf));
const newNames = ({ query }: Sent): Thing[] => query.getAll('name').flatMap((name) => containerNames(name, undefined));

/** The sources of entries such as `data:/data:ro`, less the read-only ones. */
const writableSources = (entries: readonly string[]): string[] =>
  entries.filter((entry) => !/:([^:/]*,)?ro(,[^:/]*)?$/.test(entry)).flatMap((entry) => entry.split(':', 1));

/** What the settings of a container let it change. Old versions of the API also take them outside HostConfig. */
function reachOf(host: Host, sent: Sent): Promise<Thing[]> {
  const settings = [sent.body, ...valuesAt(sent.body, 'HostConfig')];
  // To join a network changes nothing, but a helper joins one to run commands there.
  const isHelper = labelsIn(sent).some((labels) => labels[HELPER_LABEL]);
  const joined = ['PidMode', 'IpcMode', ...(isHelper ? ['NetworkMode'] : [])]
    .flatMap((key) => textsAt(settings, key))
    .flatMap((mode) => /^container:(.+)/.exec(mode)?.[1] ?? []);
  return all([
    host.volumes([
      ...writableSources(textsAt(settings, 'Binds')).flatMap(volumeBehind),
      ...writableAmong(valuesAt(settings, 'Mounts')),
    ]),
    ...[...joined, ...writableSources(textsAt(settings, 'VolumesFrom'))].map((other) => host.container(other)),
  ]);
}

/** A drain or a removal moves every service off the node, and a change of labels those that are placed by them. */
async function evicted(host: Host, { method, body }: Sent, reference: string): Promise<Thing[]> {
  const node = await host.look<SwarmNode>(route`/nodes/${reference}`);
  const [tasks, services] = await Promise.all([host.look<Task[] | null>('/tasks'), host.services()]);
  const isDrain = method === 'DELETE' || textsAt(body, 'Availability').some((each) => each.toLowerCase() === 'drain');
  const [before, after] = [node?.Spec.Labels ?? {}, Object.assign({}, ...valuesAt(body, 'Labels')) as Labels];
  const changed = [
    ...Object.keys({ ...before, ...after }).flatMap((key) => (before[key] === after[key] ? [] : `node.labels.${key}`)),
    ...(textsAt(body, 'Role').every((role) => role === node?.Spec.Role) ? [] : ['node.role']),
  ];
  const here = new Set(
    tasks?.filter((task) => task.NodeID === node?.ID && task.DesiredState === 'running').map((task) => task.ServiceID),
  );
  const isPlacedSo = (constraint: string): boolean => changed.some((key) => constraint.includes(key));
  const moved = services.filter(
    ({ ID, Spec }) => here.has(ID) && (isDrain || Spec.TaskTemplate.Placement?.Constraints?.some(isPlacedSo)),
  );
  return host.serviceSpec(moved.map(({ Spec }) => Spec));
}

const ROUTES: readonly Route<Host>[] = [
  [/^\/(containers|volumes|networks)\/prune$/, (host) => [anythingOn(host.id)]],
  // A container keeps its image, whatever becomes of the name.
  on(/^\/(images\/.+|build(\/prune|\/cancel)?|auth)$/, () => []),
  on(/^\/containers\/create$/, async (host, sent) => [
    ...newNames(sent),
    ...labelsIn(sent).flatMap((labels) => containerNames(undefined, labels)),
    ...(await reachOf(host, sent)),
  ]),
  on(
    /^\/containers\/([^/]+)(?:\/(?:start|stop|restart|kill|pause|unpause|wait|resize|update|rename|exec|archive))?$/,
    async (host, sent, id) => [...(await host.container(id)), ...newNames(sent), ...(await reachOf(host, sent))],
  ),
  on(/^\/commit$/, (host, { query }) => all(query.getAll('container').map((id) => host.container(id)))),
  on(/^\/exec\/([^/]+)\/(?:start|resize)$/, async (host, _, id) => {
    const exec = await host.look<{ ContainerID?: string }>(route`/exec/${id}/json`);
    return exec?.ContainerID ? host.container(exec.ContainerID) : [];
  }),
  on(/^\/volumes\/create$/, async (host, sent) => [
    ...stacksIn(sent),
    ...(await host.volumes([
      ...textsAt(sent.body, 'Name'),
      ...textsAt(sent.body, 'DriverOpts', 'device').flatMap(volumeAt),
    ])),
  ]),
  on(/^\/volumes\/([^/]+)$/, (host, _, name) => host.volumes([name])),
  on(/^\/(?:networks|secrets|configs)\/create$/, (_, sent) => stacksIn(sent)),
  on(/^\/networks\/[^/]+\/(?:dis)?connect$/, (host, { body }) =>
    all(textsAt(body, 'Container').map((id) => host.container(id))),
  ),
  on(/^\/(network|secret|config)s\/([^/]+)(?:\/update)?$/, (host, _, kind, id) => host.accessory(kind, id)),
  on(/^\/services\/create$/, (host, { body }) => host.serviceSpec(body)),
  on(/^\/services\/([^/]+)(?:\/update)?$/, (host, { body }, id) => all([host.service(id), host.serviceSpec(body)])),
  on(/^\/nodes\/([^/]+)(?:\/update)?$/, evicted),
];

export async function dockerTouches(ctx: Context, id: number, sent: Sent): Promise<Touch[]> {
  if (!ctx.config.protect) return [{ place: id }];
  const unversioned = { ...sent, path: sent.path.replace(/^\/v1\.\d+(?=\/)/, '') };
  return (!sent.isAmbiguous && follow(ROUTES, new Host(ctx, id, sent.headers), unversioned)) || [anythingOn(id)];
}
