// What removing images gives back.
import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import type { ImageSummary } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { inspectImage } from '../../portainer/docker/pull.ts';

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
