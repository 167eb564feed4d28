// Asking Docker's versions and Podman so that all answer alike. Reading their objects is in model/docker-engines.ts.

import { sleep } from '../../base/call.ts';
import type { Context } from '../../context.ts';
import type { Container, ContainerSummary, EngineInfo, Image, ImageSummary, Volume } from '../../model/docker.ts';
import { hasContainerdStore, isInContainerdStore, isPodmanInfo } from '../../model/docker-engines.ts';
import type { Environment } from '../../model/portainer.ts';
import type { RequestOptions } from '../api.ts';
import { createCache } from '../cache.ts';
import type { Reply } from '../exchange.ts';
import { hasStatus, orMissing } from '../failure.ts';
import { docker } from './engine.ts';

const infos = createCache<EngineInfo | undefined>(60_000);

/** For what does not change while an engine runs. */
const infoOf = (ctx: Context, environment: Environment): Promise<EngineInfo | undefined> =>
  infos.get(ctx, () => orMissing(docker(ctx, environment).get<EngineInfo>('/info'), 403, 404), environment.Id);

const isSaidToBePodman = ({ ContainerEngine }: Environment): boolean => ContainerEngine === 'podman';

/** Podman is often added to Portainer as Docker. */
export async function isPodman(ctx: Context, environment: Environment): Promise<boolean> {
  if (isSaidToBePodman(environment)) return true;
  const info = await infoOf(ctx, environment);
  return info !== undefined && isPodmanInfo(info);
}

export const isPodmanReply = (environment: Environment, { headers }: Reply): boolean =>
  isSaidToBePodman(environment) || 'libpod-api-version' in headers;

/** Classic Docker gives an image a digest when it pulls or pushes it. Podman and containerd's store give one to all. */
export async function digestsProvePull(ctx: Context, environment: Environment, image: Image): Promise<boolean> {
  if (isInContainerdStore(image) || (await isPodman(ctx, environment))) return false;
  const info = await infoOf(ctx, environment);
  return !(info && hasContainerdStore(info));
}

const NOT_A_MANAGER = 503;

/** A list that only a Swarm manager has, and else none. Podman lacks the routes, and words that unlike Portainer. */
export async function swarmList<T>(
  ctx: Context,
  environment: Environment,
  path: string,
  options?: RequestOptions,
): Promise<T[]> {
  try {
    return (await docker(ctx, environment).get<T[] | null>(path, options)) ?? [];
  } catch (error) {
    const isPodmans = hasStatus(error, 404) && (isSaidToBePodman(environment) || error.reason === 'Not Found');
    if (isPodmans || hasStatus(error, NOT_A_MANAGER)) return [];
    throw error;
  }
}

/** Podman's list gives no health, and no network mode or else "host". */
export function completeSummary(summary: ContainerSummary, { State, HostConfig }: Container): ContainerSummary {
  const health = State.Status === 'running' && State.Health?.Status;
  const suffix = health && !summary.Status.includes('(') ? ` (${health.replace('starting', 'health: $&')})` : '';
  return { ...summary, Status: summary.Status + suffix, HostConfig: { NetworkMode: HostConfig.NetworkMode } };
}

const MOST_LISTINGS = 5;

/** With containerd's store, a listing of images fails when any of them is removed meanwhile. */
export async function despiteRemovals<T>(list: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await list();
    } catch (error) {
      const isRace =
        hasStatus(error, 404, 500) && /(digest|snapshot|image|blob|content)\b.*not found/i.test(error.reason);
      if (!isRace || tries === MOST_LISTINGS) throw error;
      await sleep(100 * tries);
    }
  }
}

/** Podman's disk report has a row for each tag, with the bare tag for a name, and neither digests nor labels. */
export function completeImages(measured: readonly ImageSummary[], listed: readonly ImageSummary[]): ImageSummary[] {
  const byId = new Map(measured.map((image) => [image.Id.replace(/^(sha256:)?/, 'sha256:'), image]));
  return listed.flatMap((image) => {
    const { Size, SharedSize, Containers } = byId.get(image.Id) ?? {};
    return Size === undefined ? [] : { ...image, Size, SharedSize, Containers };
  });
}

export function completeVolumes(measured: readonly Volume[], listed: readonly Volume[]): Volume[] {
  const byName = new Map(listed.map((volume) => [volume.Name, volume]));
  return measured.map((volume) => ({ ...volume, ...byName.get(volume.Name), UsageData: volume.UsageData }));
}

/** Docker streams events until `until` has come by its own clock. At that time Podman breaks off, wherever it is. */
export async function pastEvents(
  ctx: Context,
  environment: Environment,
  since: number,
): Promise<{ query: Record<string, string | number | boolean>; kept: number }> {
  const info = await docker(ctx, environment).get<EngineInfo>('/info');
  const now = Date.parse(info.SystemTime);
  const from = { since: Math.max(1, Math.floor(Math.min(since, now) / 1000)) };
  return isSaidToBePodman(environment) || isPodmanInfo(info)
    ? { query: { ...from, stream: false }, kept: Number.POSITIVE_INFINITY }
    : { query: { ...from, until: (now / 1000).toFixed(3) }, kept: 256 };
}
