import { groupBy, sum } from '../../base/collections.ts';
import { messageOf, refuse } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { onNode } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { ADMINISTRATOR } from '../../model/portainer.ts';
import { bytes, plural, some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { readDisk } from '../../portainer/docker/disk.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { HttpError } from '../../portainer/failure.ts';
import { currentUser } from '../../portainer/version.ts';
import { resolveEnvironment } from '../../toolkit/environments.ts';
import { lock } from '../../toolkit/locks.ts';
import { pickEach } from '../../toolkit/pick.ts';
import { write } from '../../toolkit/write.ts';
import {
  type Choice,
  type HostPlan,
  type INCLUDES,
  type Item,
  isSomething,
  planCleanup,
  shownName,
  sizeOf,
} from './cleanup-plan.ts';
import { diskSummary } from './disk-summary.ts';

export interface Cleanup {
  readonly environment?: string;
  readonly include?: readonly (typeof INCLUDES)[number][];
  readonly volumes?: readonly string[];
}

export const PARTIAL_VIEW =
  "Only an administrator's key sees every stack, so this one cannot tell what is unused, and cannot run cleanup.";
export const seesEverything = async (ctx: Context): Promise<boolean> => (await currentUser(ctx)).Role === ADMINISTRATOR;

const volumeNaming: Naming<Item> = {
  noun: 'volume',
  listTool: 'disk_usage',
  name: ({ name }) => name,
  id: ({ name }) => name,
  label: ({ name, node }) => `${name} on node ${node}, which docker_remove takes as node`,
};

export async function cleanUp(ctx: Context, request: Cleanup): Promise<Result> {
  const environment = await resolveEnvironment(ctx, request.environment, 'docker');
  if (!(await seesEverything(ctx)))
    refuse(`${PARTIAL_VIEW} Nothing was removed.`, 'Ask an administrator, or name things to docker_remove.');
  const choices: readonly Choice[] = ['default', ...(request.include ?? [])];
  return write(ctx, {
    locks: [lock('disk', '', environment)],
    resource: `the disk of ${environment.Name}`,
    check: 'disk_usage',
    read: () => planCleanup(ctx, environment, choices.includes('images')),
    async plan(plans) {
      const items = plans.flatMap((plan) => plan.items);
      const volumes = items.filter(({ kind }) => kind === 'volume' || kind === 'backup');
      const named = new Set(pickEach(volumes, request.volumes, volumeNaming));
      for (const { name, keptFor } of named) {
        if (keptFor) refuse(`The volume ${name} is ${keptFor}. Nothing was removed.`, 'Leave it out of volumes.');
      }
      const chosen = items.filter((item) => choices.includes(item.choice) || named.has(item));
      const kept = chosen
        .filter(({ keptFor, kind }) => keptFor && kind !== 'backup')
        .map((item) => `${item.kind} ${shownName(item)} (${item.keptFor})`);
      if (kept.length > 0) ctx.note(`Kept: ${some(kept)}.`);
      const taken = chosen.filter(({ keptFor }) => !keptFor);
      // Whoever frees nothing wants to know what fills the disk instead.
      if (!taken.some(isSomething))
        ctx.note(
          `On disk: ${diskSummary(await planCleanup(ctx, environment, true))} disk_usage says what keeps the rest.`,
        );
      return taken;
    },
    preview: (items) =>
      text([`Would free ${bytes(sizeOf(items))} on ${environment.Name}.`, ...summary(items)].join('\n'), {
        notes: [items.some(({ choice }) => choice === 'images') && 'Each tagged one came from a registry.'],
      }),
    async apply(items, plans) {
      const outcomes = [];
      for (const plan of plans)
        outcomes.push(
          await sweep(
            ctx,
            environment,
            plan,
            items.filter(({ node }) => node === plan.node),
          ),
        );
      const freed = sum(outcomes.map((each) => each.freed));
      const failures = outcomes.flatMap((each) => each.failures);
      const lines = [...summary(outcomes.flatMap(({ removed }) => removed)), ...failures];
      return text([`Freed ${bytes(freed)} on ${environment.Name}.`, ...lines].join('\n'), {
        failed: failures.length > 0,
        notes: [failures.length > 0 && 'See what is left with disk_usage.'],
      });
    },
  });
}

function summary(items: readonly Item[]): string[] {
  return [...groupBy(items.filter(isSomething), ({ kind }) => kind)].map(([kind, group]) => {
    if (kind === 'build cache') return `build cache, ${bytes(sizeOf(group))}`;
    const size = kind === 'network' ? '' : `, ${bytes(sizeOf(group))}`;
    return `${plural(group.length, kind)}${size}: ${some(group.map(shownName), 30)}`;
  });
}

/** Removes one thing at a time, by name: Docker's own prune cannot be told what to keep. */
async function sweep(
  ctx: Context,
  environment: Environment,
  { node, disk }: HostPlan,
  items: readonly Item[],
): Promise<{ removed: Item[]; failures: string[]; freed: number }> {
  const engine = docker(ctx, environment, onNode(node));
  const [removed, failures]: [Item[], string[]] = [[], []];
  const imageBytes = async (): Promise<number> => (await readDisk(ctx, environment, onNode(node), 'image')).imageBytes;
  const firstImage = items.find(({ kind }) => kind === 'image');
  let before = disk.imageBytes;
  for (const item of items) {
    // With containerd's store, Docker counts containers and build cache among the images' bytes.
    if (item === firstImage && removed.some(({ kind, size }) => kind === 'container' || size))
      before = await imageBytes();
    ctx.progress(`removing ${item.kind} ${shownName(item)}`);
    try {
      const reply = await item.remove(engine);
      removed.push(
        isRecord(reply) && 'SpaceReclaimed' in reply ? { ...item, size: Number(reply.SpaceReclaimed) } : item,
      );
    } catch (error) {
      if (!(error instanceof HttpError) || [403, 502].includes(error.status)) throw error;
      if (error.status !== 404)
        failures.push(`Not removed: ${item.kind} ${shownName(item)}: ${error.reason || messageOf(error)}`);
    }
  }
  const [images, others] = [
    removed.filter(({ kind }) => kind === 'image'),
    removed.filter(({ kind }) => kind !== 'image'),
  ];
  const left = images.length > 0 ? await imageBytes() : before;
  return { removed, failures, freed: sizeOf(others) + Math.max(0, before - left) };
}
