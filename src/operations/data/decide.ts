// No service starts on other or empty storage unasked, and nothing is deleted unasked.

import pLimit from 'p-limit';
import { durableRandom } from '../../base/durable.ts';
import { refuse } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Attachment } from '../../compose/keep-storage.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import type { ServiceMount, Storage } from '../../model/storage.ts';
import { describeStorage, isSameStorage, isWithin, overlaps, storageMounts } from '../../model/storage.ts';
import { containerName, isUp, listContainers } from '../../portainer/docker/containers.ts';
import type { Continuity, Move } from './continuity.ts';
import type { Contents } from './measure.ts';
import { measure, sizeOf } from './measure.ts';

export const DATA_CHOICES = ['copy', 'leave', 'discard'] as const;
export type DataChoice = (typeof DATA_CHOICES)[number];

/** Data that the write would delete. */
export interface Loss {
  readonly service: string;
  readonly mount: ServiceMount;
  readonly contents: Contents;
  /** Who deletes it and why, such as "Portainer deletes it with the stack". */
  readonly cause: string;
  /** How to keep it instead. */
  readonly remedy: string;
}

interface Measured extends Move {
  readonly contents: Contents;
  readonly there?: Contents;
}

export interface Copy extends Measured {
  readonly to: Storage;
}

export interface DataPlan {
  readonly attachments: readonly Attachment[];
  readonly copies: readonly Copy[];
  /** What happens to the data, for a preview and an answer alike. */
  readonly notes: readonly string[];
}

export const NO_DATA: DataPlan = { attachments: [], copies: [], notes: [] };

export interface DataQuestion extends Partial<Continuity> {
  readonly environment: Environment;
  /** Where the services will run, if that is another host. */
  readonly target?: Environment;
  readonly losses?: readonly Loss[];
  readonly choice?: DataChoice;
  /** Why nothing can be copied in this write, if so. */
  readonly whyNoCopy?: string;
}

/** Refuses unless each path keeps its data, has none, or the caller has chosen. It changes nothing. */
export async function decideData(ctx: Context, question: DataQuestion): Promise<DataPlan> {
  const { environment, target = environment, attachments = [], moves = [], choice } = question;
  const open = (await measureMoves(ctx, environment, target, moves)).filter(isAtStake);
  const isCopied = ({ mount }: Loss): boolean =>
    choice === 'copy' && open.some(({ from }) => isSameStorage(from, mount));
  const losses = (question.losses ?? []).filter((loss) => !loss.contents.isEmpty && !isCopied(loss));
  const place = target === environment ? '' : ` on ${target.Name}`;
  if ((losses.length > 0 && choice !== 'discard') || (open.length > 0 && !choice)) ask(question, open, losses, place);
  const deleted = losses.map((loss) => `Discarded: ${describeMount(loss.service, loss.mount, loss.contents)}.`);
  if (choice !== 'copy') {
    const kept = open.filter(({ from }) => !losses.some(({ mount }) => isSameStorage(from, mount)));
    const left = kept.map(
      ({ service, from, contents }) => `Left behind, not deleted: ${describeMount(service, from, contents)}.`,
    );
    return { attachments, copies: [], notes: [...deleted, ...left] };
  }
  const containers = open.some(({ there }) => there && !there.isEmpty) ? await listContainers(ctx, target) : [];
  for (const move of open) {
    const obstacle = question.whyNoCopy ?? obstacleTo(move, open, containers, target !== environment);
    if (obstacle)
      refuse(
        `${describeMove(move, place)}, and cannot be copied: ${obstacle}. Nothing was changed.`,
        move.contents.unseen?.next ?? 'Mount the storage that it has, or pass data: "leave" to go on without its data.',
      );
  }
  return planCopies(open, attachments, place, place && ` on ${environment.Name}`);
}

function measureMoves(
  ctx: Context,
  environment: Environment,
  target: Environment,
  moves: readonly Move[],
): Promise<Measured[]> {
  const known = new Map<string, Promise<Contents>>();
  const once = (host: Environment, { kind, name, subpath, node }: Storage): Promise<Contents> => {
    const key = JSON.stringify([host.Id, kind, name, subpath, node]);
    if (!known.has(key)) known.set(key, measure(ctx, host, { kind, name, subpath, node }));
    return known.get(key) as Promise<Contents>;
  };
  return pLimit(REQUESTS_AT_ONCE).map(moves, async (move) => {
    const [contents, there] = await Promise.all([
      once(environment, move.from),
      typeof move.to === 'object' ? once(target, move.to) : undefined,
    ]);
    return { ...move, contents, there };
  });
}

/** A path that is only read has been pointed elsewhere on purpose, unless nothing is there. */
function isAtStake({ contents, there, isForReading }: Measured): boolean {
  if (contents.isEmpty || (contents.identity && contents.identity === there?.identity)) return false;
  return !isForReading || (there?.isEmpty ?? true);
}

const describeMount = (service: string, mount: ServiceMount, contents: Contents): string =>
  `${mount.path} of ${service}, in the ${describeStorage(mount)} (${sizeOf(contents)})`;

function describeMove({ service, from, to, contents, there }: Measured, place: string): string {
  const words = { unnamed: 'empty storage', memory: 'storage that keeps nothing', unknown: 'another folder' };
  const state = there?.isEmpty ? 'empty' : there && sizeOf(there);
  const next = typeof to === 'string' ? words[to] : `the ${describeStorage(to)} (${state})`;
  return `${describeMount(service, from, contents)}, would get ${next}${place}`;
}

function ask({ whyNoCopy }: DataQuestion, open: readonly Measured[], losses: readonly Loss[], place: string): never {
  const lines = [
    ...losses.map(({ service, mount, contents, cause }) => `${describeMount(service, mount, contents)}: ${cause}`),
    ...open.map((move) => describeMove(move, place)),
  ];
  const unseen = [...losses, ...open].find(({ contents }) => contents.unseen)?.contents.unseen;
  const choices =
    losses.length > 0
      ? [...new Set(losses.map(({ remedy }) => remedy)), 'To go on and lose it, pass data: "discard".']
      : [
          `Pass ${whyNoCopy ? '' : 'data: "copy" to bring it along, or '}data: "leave" to go on ${open.every(({ there }) => there && !there.isEmpty) ? 'with what is there instead' : 'without it'}.`,
        ];
  return refuse(
    [
      `Data would be ${losses.length > 0 ? 'deleted' : 'left behind'}, so nothing was changed:`,
      ...lines.slice(0, 20),
      '',
    ].join('\n'),
    [
      unseen && `What it holds could not be seen. ${unseen.message}`,
      whyNoCopy && `It cannot be copied: ${whyNoCopy}.`,
      ...choices,
    ]
      .filter(Boolean)
      .join(' '),
  );
}

function obstacleTo(
  { from, to, contents, there }: Measured,
  all: readonly Measured[],
  containers: readonly ContainerSummary[],
  isOtherHost: boolean,
): string | undefined {
  const unseen = contents.unseen ?? there?.unseen;
  if (unseen) return unseen.problem.replace(/\.$/, '');
  if (to === 'memory') return 'a tmpfs starts empty';
  if (to === 'unknown') return "that folder's place on the host is not known beforehand";
  if (contents.isFile && (to === 'unnamed' || to.kind === 'volume')) return 'it is a single file';
  if (to === 'unnamed') return undefined;
  if (isOtherHost && (from.subpath || to.subpath)) return 'it is only a part of a volume';
  if (!isOtherHost && overlaps(from, to)) return 'the one lies within the other';
  if (
    all.some((other) => typeof other.to === 'object' && isSameStorage(other.to, to) && !isSameStorage(other.from, from))
  )
    return 'other data would be copied to the same place';
  const isUser = ({ Mounts }: ContainerSummary): boolean =>
    storageMounts(Mounts).some((mount) => mount.kind === to.kind && isWithin(mount.name, to.name));
  const user = there?.isEmpty ? undefined : containers.find(isUser);
  return (
    user &&
    `${containerName(user)} uses what is there now${isUp(user) ? '' : ' (it is stopped, and docker_remove can take it)'}`
  );
}

function planCopies(moves: readonly Measured[], given: readonly Attachment[], place: string, origin: string): DataPlan {
  const attachments = [...given];
  const copies = moves.map((move): Copy => {
    const { service, from, to } = move;
    if (typeof to === 'object') return { ...move, to };
    const fresh: Storage = { kind: 'volume', name: durableRandom(`volume for ${from.name}`, 32), node: from.node };
    attachments.push({ service, mount: { ...fresh, path: from.path } });
    return { ...move, to: fresh };
  });
  const notes = copies.map(({ service, from, to, contents, there }) =>
    [
      `Copied to the ${describeStorage(to)}${place}: ${describeMount(service, from, contents)}, which remains${origin}.`,
      there && !there.isEmpty && `Its earlier content (${sizeOf(there)}) is kept in a volume of its own.`,
    ]
      .filter(Boolean)
      .join(' '),
  );
  return { attachments, copies, notes };
}

/** The mounts, each with the storage that its data has just been copied from. */
export function withOrigins(mounts: readonly ServiceMount[], copies: readonly Copy[]): ServiceMount[] {
  return mounts.map((mount) => {
    const copy = copies.find(({ to }) => to.name === mount.name);
    return copy ? { ...mount, copyOf: [copy.from.name, ...(copy.from.copyOf ?? [])] } : mount;
  });
}
