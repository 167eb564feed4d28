// What an edge stack, job or group touches: each device that has it, or would get it.

import type { Context } from '../../context.ts';
import { isEdge } from '../../health/environment.ts';
import type { EdgeGroup, EdgeJob, EdgeStack } from '../../model/edge.ts';
import type { EnvironmentGroup } from '../../model/portainer.ts';
import { fetchEnvironments } from '../environments.ts';
import { orMissing } from '../failure.ts';
import { renderedObjects } from '../kubernetes/manifest.ts';
import { tagIdsOf } from './scope.ts';
import { isOnAt, numbersAt, type Route, type Sent, textsAt } from './sent.ts';
import { declaredThings } from './stack-contents.ts';
import { named, PORTAINER, type Thing, type Touch, UNKNOWN } from './touch.ts';

const list = async <T>(ctx: Context, path: string): Promise<T[]> => (await ctx.portainer.get<T[] | null>(path)) ?? [];

/** What reaches no device is only a record of Portainer's. */
async function deviceTouches(
  ctx: Context,
  groupIds: readonly number[],
  deviceIds: readonly number[] = [],
  things: readonly Thing[] = [],
): Promise<Touch[]> {
  const groups = (await list<EdgeGroup>(ctx, '/edge_groups')).filter(({ Id }) => groupIds.includes(Id));
  const devices = new Set([...deviceIds, ...groups.flatMap(({ Endpoints }) => Endpoints ?? [])]);
  return devices.size > 0 ? [...devices].map((place) => ({ place, things })) : [{ ...PORTAINER, things }];
}

/** On a device, the stack has a prefix. */
function stackThings(name: string, file: string): Thing[] {
  const project = `edge_${name}`;
  const objects = renderedObjects(file);
  return [
    ...named('stack', name, project),
    ...(objects.length > 0
      ? objects.flatMap(({ kind, metadata }) => [
          ...named(kind.toLowerCase(), metadata.name),
          ...named('namespace', metadata.namespace),
        ])
      : declaredThings({ type: 'compose', file }, project)),
  ];
}

export async function storedThings(ctx: Context, { Id, Name }: EdgeStack): Promise<Thing[]> {
  if (!ctx.config.protect) return [];
  const stored = await orMissing(ctx.portainer.get(`/edge_stacks/${Id}/file`), 404, 500);
  return stackThings(Name, textsAt(stored, 'StackFileContent').join());
}

/** `body` is what a request would make of it. */
export async function edgeStackTouches(ctx: Context, stack: EdgeStack | undefined, body?: unknown): Promise<Touch[]> {
  const names = [...textsAt(body, 'Name'), ...(stack ? [stack.Name] : [])];
  const files = ctx.config.protect ? ['', ...textsAt(body, 'StackFileContent')] : [];
  const things = [
    ...(stack ? await storedThings(ctx, stack) : []),
    ...names.flatMap((name) => files.flatMap((file) => stackThings(name, file))),
  ];
  return deviceTouches(ctx, [...(stack?.EdgeGroups ?? []), ...numbersAt(body, 'EdgeGroups')], [], things);
}

export function edgeJobTouches(ctx: Context, job: EdgeJob | undefined, body?: unknown): Promise<Touch[]> {
  return deviceTouches(
    ctx,
    [...(job?.EdgeGroups ?? []), ...numbersAt(body, 'EdgeGroups')],
    [...Object.keys(job?.Endpoints ?? {}).map(Number), ...numbersAt(body, 'Endpoints')],
  );
}

async function membersAfter(ctx: Context, { body }: Sent): Promise<number[]> {
  if (!isOnAt(body, 'Dynamic')) return numbersAt(body, 'Endpoints');
  const [environments, groups] = await Promise.all([
    fetchEnvironments(ctx, { excludeSnapshots: true }),
    list<EnvironmentGroup>(ctx, '/endpoint_groups'),
  ]);
  const wanted = numbersAt(body, 'TagIDs');
  const fits = (has: number[]): boolean =>
    isOnAt(body, 'PartialMatch') ? wanted.some((id) => has.includes(id)) : wanted.every((id) => has.includes(id));
  return environments.filter((each) => isEdge(each) && fits(tagIdsOf(each, groups))).map(({ Id }) => Id);
}

/** A device that joins or leaves a group gains or loses the group's stacks and jobs. */
async function regrouping(ctx: Context, sent: Sent, id: string): Promise<Touch[]> {
  if (sent.method === 'DELETE') return [PORTAINER];
  const uses = ({ EdgeGroups }: EdgeStack | EdgeJob): boolean => EdgeGroups?.includes(Number(id)) === true;
  const [groups, stacks, jobs, after] = await Promise.all([
    list<EdgeGroup>(ctx, '/edge_groups'),
    list<EdgeStack>(ctx, '/edge_stacks').then((all) => all.filter(uses)),
    list<EdgeJob>(ctx, '/edge_jobs').then((all) => all.filter(uses)),
    membersAfter(ctx, sent),
  ]);
  if (stacks.length + jobs.length === 0) return [PORTAINER];
  const before = groups.find(({ Id }) => Id === Number(id))?.Endpoints ?? [];
  const moved = [...before.filter((each) => !after.includes(each)), ...after.filter((each) => !before.includes(each))];
  const things = (await Promise.all(stacks.map((stack) => storedThings(ctx, stack)))).flat();
  return [PORTAINER, ...moved.map((place) => ({ place, things }))];
}

const ROUTES: readonly Route<Context>[] = [
  [/^\/edge_groups\/(\d+)$/, regrouping],
  [/^\/edge_stacks\/create\/string$/, (ctx, { body }) => edgeStackTouches(ctx, undefined, body)],
  [
    /^\/edge_stacks\/(\d+)$/,
    async (ctx, { body }, id) => {
      const stack = await orMissing(ctx.portainer.get<EdgeStack>(`/edge_stacks/${id}`));
      return stack ? edgeStackTouches(ctx, stack, body) : [];
    },
  ],
  [/^\/edge_jobs\/create\/string$/, (ctx, { body }) => edgeJobTouches(ctx, undefined, body)],
  [/^\/edge_jobs\/\d+\/tasks\/(\d+)\/logs$/, (_ctx, _sent, device) => [{ place: Number(device) }]],
  [
    /^\/edge_jobs\/(\d+)$/,
    async (ctx, { body }, id) => {
      const job = await orMissing(ctx.portainer.get<EdgeJob>(`/edge_jobs/${id}`));
      return job ? edgeJobTouches(ctx, job, body) : [];
    },
  ],
];

export const EDGE_ROUTES = ROUTES.map(
  ([pattern, touches]): Route<Context> => [
    pattern,
    (ctx, sent, ...parts) => (sent.isAmbiguous ? [UNKNOWN] : touches(ctx, sent, ...parts)),
  ],
);
