// Asking Docker's versions and Podman so that all answer alike. Reading their objects is in model/docker-engines.ts.

import { sleep } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { compareVersions } from '../../base/versions.ts';
import type { Context } from '../../context.ts';
import type {
  Container,
  ContainerSummary,
  Cpu,
  EngineInfo,
  Image,
  ImageSummary,
  Stats,
  Volume,
} from '../../model/docker.ts';
import { hasContainerdStore, isInContainerdStore, isPodmanInfo } from '../../model/docker-engines.ts';
import type { Environment } from '../../model/portainer.ts';
import { parseJson, type RequestOptions } from '../api.ts';
import { createCache } from '../cache.ts';
import type { Reply } from '../exchange.ts';
import { hasStatus, orMissing } from '../failure.ts';
import { route } from '../route.ts';
import { docker } from './engine.ts';

const infos = createCache<EngineInfo | undefined>(60_000);

/** For what does not change while an engine runs. */
const infoOf = (ctx: Context, environment: Environment): Promise<EngineInfo | undefined> =>
  infos.get(ctx, () => orMissing(docker(ctx, environment).get<EngineInfo>('/info'), 403, 404), environment.Id);

const isSaidToBePodman = ({ ContainerEngine }: Environment): boolean => ContainerEngine === 'podman';

/** Portainer also takes Podman's socket as a Docker environment. */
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

/** Before Docker 29.5, containerd's store counts an image's packed layers as its own, even those that it shares. */
export async function sharesOnlyUnpacked(ctx: Context, environment: Environment): Promise<boolean> {
  const info = await infoOf(ctx, environment);
  return Boolean(info?.ServerVersion && hasContainerdStore(info) && compareVersions(info.ServerVersion, '29.5') < 0);
}

/** Through an agent on a Swarm, the manager that answers for it. Portainer runs Compose there. */
export async function managerName(ctx: Context, environment: Environment): Promise<string | undefined> {
  return (await infoOf(ctx, environment))?.Name;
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

export const isSubnetTaken = (error: unknown): boolean =>
  hasStatus(error, 403, 500) && /overlap|subnet \S+ is already used/i.test(error.reason);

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

export async function containerCount(ctx: Context, environment: Environment): Promise<number> {
  return (await infoOf(ctx, environment))?.Containers ?? 0;
}

// Red Hat's hosts lend these to every container.
const SUBSCRIPTIONS = ['rhsm', 'redhat.repo', 'etc-pki-entitlement'];
const SECRETS = '/run/secrets';

/** The names of the secrets that Podman has put into a container as files, which its inspect data leaves out. */
export function mountedSecrets(ctx: Context, environment: Environment, container: Container): Promise<string[]> {
  const mounted = (container.Mounts ?? []).map(({ Destination }) => `${Destination}/`);
  // As a step, so that the journal holds their names and not their content.
  return durableStep(`secrets of ${container.Id}`, async () => {
    if (mounted.some((path) => `${SECRETS}/`.startsWith(path))) return [];
    const path = route`/containers/${container.Id}/archive`;
    const reply = await orMissing(docker(ctx, environment).request('GET', path, { query: { path: SECRETS } }));
    const entries = reply ? await (await import('modern-tar')).unpackTar(reply.body) : [];
    const names = new Set(entries.flatMap(({ header }) => header.name.split('/')[1] || []));
    return [...names].filter((name) => !SUBSCRIPTIONS.includes(name) && !mounted.includes(`${SECRETS}/${name}/`));
  });
}

/** Docker answers with two readings a second apart. Podman gives one, and counts the host's time differently. */
export async function sampleStats(ctx: Context, environment: Environment, container: ContainerSummary): Promise<Stats> {
  const path = route`/containers/${container.Id}/stats`;
  const read = (): Promise<Reply> =>
    docker(ctx, environment, container).request('GET', path, { query: { stream: false } });
  const reply = await read();
  const first = parseJson<Stats>(reply);
  if (!isPodmanReply(environment, reply)) return first;
  await sleep(1000);
  const second = parseJson<Stats>(await read());
  const timed = ({ cpu_stats, read = '' }: Stats): Cpu => ({
    ...cpu_stats,
    system_cpu_usage: Date.parse(read) * 1e6,
    online_cpus: 1,
  });
  return { ...second, precpu_stats: timed(first), cpu_stats: timed(second) };
}
