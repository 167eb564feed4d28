import { sleep } from '../../base/call.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary, Decorated, ImageSummary, Volume } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { hasStatus } from '../failure.ts';
import { completeImages, completeVolumes, despiteRemovals, isPodman } from './dialect.ts';
import { docker } from './engine.ts';
import { listImages, listVolumes } from './objects.ts';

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
  const report = await despiteRemovals(() => measure(ctx, environment, node, type));
  const placed = <T extends object>(items?: T[] | null): T[] => (items ?? []).map((item) => ({ ...item, ...node }));
  const disk = {
    imageBytes: report.ImageUsage?.TotalSize ?? report.LayersSize ?? 0,
    images: placed(report.ImageUsage?.Items ?? report.Images),
    containers: placed(report.ContainerUsage?.Items ?? report.Containers),
    volumes: placed(report.VolumeUsage?.Items ?? report.Volumes),
    cache: report.BuildCacheUsage?.Items ?? report.BuildCache ?? [],
  };
  if (!(await isPodman(ctx, environment))) return disk;
  const [images, volumes] = await Promise.all([listImages(ctx, environment), listVolumes(ctx, environment)]);
  return { ...disk, images: completeImages(disk.images, images), volumes: completeVolumes(disk.volumes, volumes) };
}

async function measure(ctx: Context, environment: Environment, node: Decorated, type?: 'image'): Promise<Report> {
  for (let tries = 1; ; tries++) {
    try {
      return await docker(ctx, environment, node).get<Report>('/system/df', { query: { verbose: true, type } });
    } catch (error) {
      // Before version 23, Docker measures for one caller at a time.
      if (tries === MOST_TRIES || !hasStatus(error, 409, 500) || !/already running/.test(error.reason)) throw error;
      await sleep(500);
    }
  }
}
