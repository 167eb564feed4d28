// What takes up an engine's disk, and what removing images would give back.
import pLimit from 'p-limit';
import type { Context } from '../../context.ts';
import { sleep } from '../../tool/call.ts';
import { hasStatus } from '../failure.ts';
import type { Environment } from '../types.ts';
import { REQUESTS_AT_ONCE } from './containers.ts';
import { docker } from './engine.ts';
import { inspectImage } from './pull.ts';
import type { ContainerSummary, Decorated, ImageSummary, Volume } from './types.ts';

interface CacheRecord {
  Size: number;
  InUse?: boolean;
  /** Its bytes also belong to an image. */
  Shared?: boolean;
}

interface Section<T> {
  TotalSize?: number;
  Items?: T[] | null;
}

/** Docker 29 moved each list into a section of its own. */
interface Report {
  LayersSize?: number;
  Images?: ImageSummary[] | null;
  Containers?: ContainerSummary[] | null;
  Volumes?: Volume[] | null;
  BuildCache?: CacheRecord[] | null;
  ImageUsage?: Section<ImageSummary>;
  ContainerUsage?: Section<ContainerSummary>;
  VolumeUsage?: Section<Volume>;
  BuildCacheUsage?: Section<CacheRecord>;
}

export interface Disk {
  readonly imageBytes: number;
  readonly images: readonly ImageSummary[];
  readonly containers: readonly ContainerSummary[];
  readonly volumes: readonly Volume[];
  readonly cache: readonly CacheRecord[];
}

const MOST_TRIES = 40;

/** Measuring volumes can take minutes, so `type` asks for images alone, where the engine allows it. */
export async function readDisk(ctx: Context, environment: Environment, node: Decorated, type?: 'image'): Promise<Disk> {
  ctx.progress(`measuring the disk of ${environment.Name}`);
  for (let tries = 1; ; tries++) {
    try {
      const report = await docker(ctx, environment, node).get<Report>('/system/df', { query: { verbose: true, type } });
      const placed = <T extends object>(items?: T[] | null): T[] => (items ?? []).map((item) => ({ ...item, ...node }));
      return {
        imageBytes: report.ImageUsage?.TotalSize ?? report.LayersSize ?? 0,
        images: placed(report.ImageUsage?.Items ?? report.Images),
        containers: placed(report.ContainerUsage?.Items ?? report.Containers),
        volumes: placed(report.VolumeUsage?.Items ?? report.Volumes),
        cache: report.BuildCacheUsage?.Items ?? report.BuildCache ?? [],
      };
    } catch (error) {
      // Before version 23, Docker measures for one caller at a time.
      if (tries === MOST_TRIES || !hasStatus(error, 409, 500) || !/already running/.test(error.reason)) throw error;
      await sleep(500);
    }
  }
}

/**
 * The bytes that removing each of `doomed` frees, when they go in that order. Docker tells only what each image has to
 * itself, but a layer that only doomed images share is freed too, with the last of them.
 */
export async function freedByImages(
  ctx: Context,
  environment: Environment,
  all: readonly ImageSummary[],
  doomed: readonly ImageSummary[],
): Promise<number[]> {
  const shares = ({ SharedSize = 0 }: ImageSummary): boolean => SharedSize > 0;
  const sharing = doomed.filter(shares).length > 1 ? all.filter(shares) : [];
  const layers = await pLimit(REQUESTS_AT_ONCE).map(sharing, async (image): Promise<[ImageSummary, string[]]> => {
    return [image, (await inspectImage(ctx, environment, image.Id, image))?.RootFS?.Layers ?? []];
  });
  const tree = new LayerTree(new Map(layers));
  return doomed.map((image) => tree.remove(image));
}

interface Layer {
  users: number;
  /** Of this layer and all below it. Known where an image ends or parts from the others. */
  size?: number;
  readonly above: Map<string, Layer>;
}

class LayerTree {
  private readonly chains = new Map<ImageSummary, Layer[]>();

  constructor(images: ReadonlyMap<ImageSummary, readonly string[]>) {
    const base: Layer = { users: 0, above: new Map() };
    for (const [image, digests] of images) {
      let below = base;
      const chain = digests.map((digest) => {
        const layer = below.above.get(digest) ?? { users: 0, above: new Map() };
        below.above.set(digest, layer);
        layer.users++;
        below = layer;
        return layer;
      });
      below.size = image.Size;
      this.chains.set(image, chain);
    }
    for (const [{ SharedSize }, chain] of this.chains) {
      const lastShared = chain.findLast(({ users }) => users > 1);
      if (lastShared) lastShared.size ??= SharedSize;
    }
  }

  /** Where the size of what stays is not known, the next known size above it gives a lower bound. */
  remove(image: ImageSummary): number {
    const chain = this.chains.get(image) ?? [];
    if (chain.length === 0) return image.Size - Math.max(0, image.SharedSize ?? 0);
    for (const layer of chain) layer.users--;
    const top = chain.findLastIndex(({ users }) => users > 0);
    const staying = top < 0 ? 0 : (chain.slice(top).find(({ size }) => size !== undefined)?.size ?? image.Size);
    return Math.max(0, image.Size - staying);
  }
}
