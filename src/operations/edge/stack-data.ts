// The rule for data, applied to an edge stack. One file serves every device, so it can name an anonymous volume only
// while there is one device.

import { Refusal, refuse } from '../../base/errors.ts';
import type { Attachment } from '../../compose/keep-storage.ts';
import { withStorageNamed } from '../../compose/keep-storage.ts';
import { declaredMounts } from '../../compose/mounts.ts';
import { changedServices, withTied } from '../../compose/recreated.ts';
import { servicesOf } from '../../compose/services.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import { summaryVerdict } from '../../health/container.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import type { EdgeStack } from '../../model/edge.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Mounts, ServiceMount } from '../../model/storage.ts';
import { describeStorage } from '../../model/storage.ts';
import { some } from '../../output/format.ts';
import { whyUnreachable } from '../../toolkit/environments.ts';
import { fanOut } from '../../toolkit/fan-out.ts';
import type { Carry } from '../data/carry.ts';
import { carry } from '../data/carry.ts';
import type { Move, StackVersion } from '../data/continuity.ts';
import { compareMounts, declaredStorage, handingOver } from '../data/continuity.ts';
import type { DataChoice } from '../data/decide.ts';
import { decideData } from '../data/decide.ts';
import { imageVolumes } from '../stacks/redeploy/stack-data.ts';
import { composeStates } from '../stacks/runtime/compose.ts';
import { ComposeProject, composeService } from '../stacks/runtime/compose-project.ts';
import { deviceNames, without } from './devices.ts';

export interface EdgeData {
  readonly source: StackSource;
  readonly notes: readonly string[];
  /** What has to be copied on each device before the new version is saved. */
  readonly jobs: readonly DeviceJob[];
}

export interface DeviceJob extends Carry {
  readonly stack: string;
  /** Services that have left the file, and whose data a new one takes over. The agent would leave them running on it. */
  readonly replaced: readonly string[];
}

/** Makes each device ready for `save`, and starts what it stopped again if that fails. */
export async function onPreparedDevices(
  ctx: Context,
  jobs: readonly DeviceJob[],
  save: () => Promise<unknown>,
): Promise<void> {
  const resumes: (() => Promise<unknown>)[] = [];
  const retiring = jobs
    .filter(({ replaced }) => replaced.length > 0)
    .map(({ environment, stack, replaced }) => ({
      project: new ComposeProject(ctx, environment, stack),
      isReplaced: ({ Labels }: ContainerSummary) => replaced.includes(composeService(Labels)),
    }));
  try {
    for (const job of jobs) resumes.push(await carry(ctx, job));
    for (const { project, isReplaced } of retiring) {
      resumes.push(() => project.control('start', isReplaced));
      await project.control('stop', isReplaced);
    }
    await save();
  } catch (error) {
    for (const resume of resumes) await resume();
    throw error;
  }
  for (const { project, isReplaced } of retiring) await project.remove(isReplaced);
}

const MOST_LOOKED_AT = 5;
const MOST_COPIED_ON = 20;

export async function planEdgeData(
  ctx: Context,
  stack: EdgeStack,
  devices: readonly Environment[],
  [stored, source]: readonly [StackSource, StackSource],
  choice?: DataChoice,
): Promise<EdgeData> {
  const changed = source.type === 'compose' ? withTied(source, changedServices(stored, source)) : new Set<string>();
  if (changed.size === 0 || devices.length === 0) return { source, notes: [], jobs: [] };
  const project = `edge_${stack.Name}`;
  const [from, to] = [
    { stack: project, source: stored },
    { stack: project, source },
  ];
  const reachable = devices.filter((device) => !whyUnreachable(device));
  const { found } = await fanOut(
    ctx,
    reachable.slice(0, choice === 'copy' ? MOST_COPIED_ON : MOST_LOOKED_AT),
    async (device) => {
      const mounts = await mountsOn(ctx, device, project);
      return { mounts, ...compareMounts(mounts, from, to, await imageVolumes(ctx, device, mounts, from, to)) };
    },
    { eachMs: 20_000 },
  );
  const unseen = without(
    devices,
    found.map(({ environment }) => environment),
  );
  const whyNoCopy =
    reachable.length < devices.length
      ? `${deviceNames(without(devices, reachable))} cannot be reached`
      : devices.length > MOST_COPIED_ON || (choice === 'copy' && unseen.length > 0)
        ? `that needs each device to answer, and at most ${MOST_COPIED_ON}`
        : undefined;
  const [notes, jobs, named]: [string[], DeviceJob[], Attachment[]] = [[], [], []];
  for (const { environment, value } of found) {
    const needed = value.attachments.filter(({ service }) => changed.has(service));
    const canName =
      devices.length === 1 && withStorageNamed(source, needed) && !needed.some(({ mount }) => mount.replica);
    const asMoves = needed.map(({ service, mount }): Move => ({ service, from: mount, to: 'unnamed' }));
    const moves = [...value.moves, ...(canName ? [] : asMoves)];
    const isUnnamed = devices.length > 1 && moves.some((move) => move.to === 'unnamed');
    const plan = await decideData(ctx, {
      environment,
      choice,
      moves,
      attachments: canName ? needed : [],
      whyNoCopy:
        whyNoCopy ??
        (isUnnamed ? 'the file must first give that path a named volume, which this same call may add' : undefined),
    }).catch((error: unknown) => {
      throw error instanceof Refusal ? new Refusal(`On ${environment.Name}: ${error.problem}`, error.next) : error;
    });
    notes.push(...plan.notes.map((note) => `On ${environment.Name}: ${note}`));
    const replaced = handingOver(value.mounts, from, to, value);
    if (replaced.length > 0)
      notes.push(`On ${environment.Name}: ${some(replaced)} is removed, since a new service takes over its data.`);
    jobs.push({ environment, copies: plan.copies, stack: project, replaced });
    named.push(...plan.attachments);
  }
  if (unseen.length > 0) refuseUnseenMoves(from, to, changed, unseen, choice);
  if (named.length > 0)
    notes.push(
      `The file now names the existing storage at ${some(named.map(({ service, mount }) => `${mount.path} of ${service}`))}, so that every deploy attaches it.`,
    );
  return { source: withStorageNamed(source, named) ?? source, notes, jobs };
}

async function mountsOn(ctx: Context, device: Environment, project: string): Promise<Mounts> {
  const states = composeStates(
    (await new ComposeProject(ctx, device, project).containers()).map((summary) => ({
      summary,
      verdict: summaryVerdict(summary),
    })),
    [],
  );
  return new Map(states.map(({ name, mounts = [] }) => [name, mounts]));
}

/** Of a device that was not looked at, only the file tells what it mounts, and nothing tells that it is empty. */
function refuseUnseenMoves(
  from: StackVersion,
  to: StackVersion,
  changed: ReadonlySet<string>,
  unseen: readonly Environment[],
  choice?: DataChoice,
): void {
  if (choice === 'leave' || choice === 'discard') return;
  const declared = servicesOf(from.source).map(({ name }): [string, ServiceMount[]] => [
    name,
    declaredStorage(from, name),
  ]);
  const moved = compareMounts(new Map(declared), from, to).moves.filter(({ isForReading }) => !isForReading);
  const anonymous = [...changed].flatMap((service) =>
    declaredMounts(from.source, from.stack, service).flatMap(({ kind, path }) =>
      kind === 'anonymous' ? `${path} of ${service}, in an anonymous volume` : [],
    ),
  );
  const paths = [
    ...moved.map(({ service, from: mount }) => `${mount.path} of ${service}, in the ${describeStorage(mount)}`),
    ...anonymous,
  ];
  if (paths.length > 0)
    refuse(
      `Data could be left behind on ${deviceNames(unseen)}, where its size was not seen, so nothing was changed. These would get other storage: ${some(paths)}.`,
      'Keep the storage that they have, or pass data: "leave" to go on without it.',
    );
}
