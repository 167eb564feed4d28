// Trying new images on a few devices. An edge stack has one version for all its groups, and a second stack would be
// another Compose project, with empty volumes and the same ports. So the pilot's containers are replaced in place.

import { currentSignal } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { messageOf, refuse } from '../../base/errors.ts';
import { exactMatches } from '../../base/names.ts';
import { applyChanges } from '../../compose/changes.ts';
import { servicesOf } from '../../compose/services.ts';
import { resolveService } from '../../compose/slots.ts';
import type { Context } from '../../context.ts';
import { COMPOSE_PROJECT, COMPOSE_SERVICE } from '../../model/docker-labels.ts';
import type { EdgeStack } from '../../model/edge.ts';
import type { Environment } from '../../model/portainer.ts';
import { plural } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { listContainers } from '../../portainer/docker/containers.ts';
import { storedThings } from '../../portainer/limits/edge.ts';
import { foresee } from '../../portainer/limits/enforce.ts';
import { environmentById, whyUnreachable } from '../../toolkit/environments.ts';
import { environments } from '../../toolkit/nouns/built-in.ts';
import { idsOf } from '../../toolkit/nouns/members.ts';
import { lockOf, pathOf, resourceOf } from '../../toolkit/nouns/noun.ts';
import { write } from '../../toolkit/write.ts';
import { updateContainer } from '../containers/update.ts';
import {
  deviceCount,
  deviceNames,
  devicesOf,
  type EdgeDevices,
  edgeGroups,
  edgeStacks,
  readEdgeDevices,
  without,
} from './devices.ts';
import type { StackChanges } from './stack-plan.ts';
import { edgeSourceOf, readContent } from './stacks.ts';

const MOST_DEVICES = 20;
const OWN_STACK = 'Give the pilot group an edge stack of its own, and save the change there first.';
const TAKEN = new Set(['name', 'pilot', 'images', 'timeout_seconds']);

interface Trial {
  /** The image of each service. */
  readonly images: ReadonlyMap<string, string>;
  /** The `images` that end the pilot. */
  readonly undo: string[];
  readonly devices: Environment[];
  readonly unreachable: Environment[];
  readonly rest: Environment[];
}

export function runPilot(ctx: Context, found: EdgeStack, args: StackChanges): Promise<Result> {
  const other = Object.entries(args).find(([key, value]) => !TAKEN.has(key) && (value?.length ?? value?.size ?? value));
  if (other || !args.images?.size) {
    refuse(
      `pilot tries new images${other ? `, and does not go with ${other[0]}` : ''}.`,
      `Give only images. For another change: ${OWN_STACK}`,
    );
  }
  const resource = resourceOf(edgeStacks, found);
  const headLines = ({ images, devices, unreachable, rest }: Trial, verb: string): string[] => [
    `${verb} ${[...images].map((pair) => pair.join('=')).join(', ')} on ${plural(devices.length, 'device')} of ${resource}; ${deviceCount(rest)} left as before.`,
    ...(unreachable.length > 0 ? [`Left out, as offline or async: ${deviceNames(unreachable)}`] : []),
  ];
  return write(ctx, {
    locks: [{ ...lockOf(edgeStacks, found), isOnlyRead: true }],
    check: 'container_list on the pilot devices',
    async read() {
      const stack = await ctx.portainer.get<EdgeStack>(pathOf(edgeStacks, found));
      return { stack, content: await readContent(ctx, stack) };
    },
    async plan({ stack, content }) {
      const trial = planTrial(ctx, stack, content, await readEdgeDevices(ctx), args);
      await foresee(ctx, async () => {
        const things = await storedThings(ctx, stack);
        return trial.devices.map(({ Id }) => ({ place: Id, things }));
      });
      return trial;
    },
    preview: (trial) =>
      text([...headLines(trial, 'Would try'), `Pilot: ${deviceNames(trial.devices, MOST_DEVICES)}`].join('\n')),
    async apply(trial, { stack }) {
      const outcomes = await Promise.all(
        trial.devices.map(async (device) => ({ device, failure: await tryOn(ctx, stack, device, trial.images) })),
      );
      const lines = [...groupBy(outcomes, ({ failure }) => failure)].map(([failure, group]) => {
        const names = deviceNames(
          group.map(({ device }) => device),
          MOST_DEVICES,
        );
        return failure === undefined ? `came up well on ${names}` : `failed on ${names}: ${failure}`;
      });
      const failed = outcomes.some(({ failure }) => failure !== undefined);
      return text([...headLines(trial, 'Tried'), ...lines].join('\n'), { failed, notes: nextSteps(trial, failed) });
    },
  });
}

/** Compose sees no difference between a pilot's container and the file, so a redeploy does not end a pilot. */
function nextSteps({ undo }: Trial, failed: boolean): string[] {
  if (undo.length === 0)
    return [failed ? 'Fix the cause, and try again.' : "These are the stack's own images, so the pilot is over."];
  return [
    `The stack's file is unchanged. A device that took the images keeps them; to go back, repeat this with images ${undo.join(', ')}.`,
    failed
      ? 'Do not roll this out: fix the cause, and try again.'
      : 'To roll it out to all, repeat this without pilot.',
  ];
}

function planTrial(ctx: Context, stack: EdgeStack, content: string, edge: EdgeDevices, args: StackChanges): Trial {
  const stored = edgeSourceOf(stack, content);
  if (stored.type !== 'compose' || !content) refuse('pilot works only on Compose stacks.', OWN_STACK);
  const changed = servicesOf(applyChanges(stored, { images: args.images }, ctx.policy()));
  const named = new Set([...(args.images?.keys() ?? [])].map((name) => resolveService(stored, name)));
  const before = new Map(servicesOf(stored).map(({ name, image }) => [name, image]));
  const images = new Map(
    changed.flatMap(({ name, image }) =>
      image && (named.has(name) || image !== before.get(name)) ? [[name, image]] : [],
    ),
  );

  const chosen = pilotDevices(edge, args.pilot ?? []);
  const all = devicesOf(edge, stack.EdgeGroups);
  const strangers = without(chosen, all);
  if (strangers.length > 0)
    refuse(
      `${stack.Name} is not on ${deviceNames(strangers)}.`,
      'Name devices that have it, or give it to these with add_groups.',
    );
  const devices = chosen.filter((device) => !whyUnreachable(device));
  if (devices.length === 0)
    refuse(
      `No pilot device can be reached, of ${deviceCount(chosen)}.`,
      `Choose others. For async devices: ${OWN_STACK}`,
    );
  if (devices.length > MOST_DEVICES)
    refuse(`A pilot takes up to ${MOST_DEVICES} devices, and this has ${devices.length}.`, 'Name fewer.');
  const undo = [...images].flatMap(([name, image]) =>
    image === before.get(name) ? [] : `${name}=${before.get(name)}`,
  );
  return { images, undo, devices, unreachable: without(chosen, devices), rest: without(all, devices) };
}

function pilotDevices(edge: EdgeDevices, names: readonly string[]): Environment[] {
  const isGroup = (name: string): boolean =>
    exactMatches(edge.environments, name, environments).length === 0 ||
    exactMatches(edge.groups, name, edgeGroups).length > 0;
  const wanted = groupBy(names, isGroup);
  return devicesOf(
    edge,
    idsOf(edgeGroups, edge.groups, wanted.get(true)),
    idsOf(environments, edge.environments, wanted.get(false)),
  );
}

/** Returns why it failed. A container that does not come up healthy is put back. */
async function tryOn(
  ctx: Context,
  stack: EdgeStack,
  device: Environment,
  images: Trial['images'],
): Promise<string | undefined> {
  try {
    const containers = await listContainers(ctx, device, { label: [`${COMPOSE_PROJECT}=edge_${stack.Name}`] });
    for (const [service, image] of images) {
      const own = containers.filter(({ Labels, State }) => Labels?.[COMPOSE_SERVICE] === service && State !== 'exited');
      if (own.length === 0) return `no Compose container of ${service} is running there.`;
      for (const { Id } of own) {
        await updateContainer(ctx, {
          environment: environmentById(device.Id),
          container: Id,
          image,
          despiteStack: true,
        });
      }
    }
    return undefined;
  } catch (error) {
    currentSignal().throwIfAborted();
    return messageOf(error).trim();
  }
}
