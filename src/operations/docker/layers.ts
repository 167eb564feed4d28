// What removing images gives back.
import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import type { ImageSummary } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { sharesOnlyUnpacked } from '../../portainer/docker/dialect.ts';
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
  const isPackedApart = doomed.some(shares) && (await sharesOnlyUnpacked(ctx, environment));
  const sharing = isPackedApart || doomed.filter(shares).length > 1 ? all.filter(shares) : [];
  const contents = await pLimit(REQUESTS_AT_ONCE).map(sharing, async (image): Promise<Content> => {
    const inspected = await inspectImage(ctx, environment, image.Id, image);
    return { image, digests: inspected?.RootFS?.Layers ?? [], packed: isPackedApart ? (inspected?.Size ?? 0) : 0 };
  });
  const tree = new LayerTree(contents);
  return doomed.map((image) => tree.remove(image));
}

interface Content {
  readonly image: ImageSummary;
  readonly digests: readonly string[];
  /** The part of its size that its shared size leaves out. */
  readonly packed: number;
}

/** Packed layers have no size of their own, so those above the image `base` count in proportion to the unpacked. */
function sharedSize({ image, packed }: Content, base?: Content): number | undefined {
  if (!packed) return image.SharedSize;
  const baseSize = base?.image.Size ?? 0;
  const baseUnpacked = baseSize - (base?.packed ?? 0);
  const part = ((image.SharedSize ?? 0) - baseUnpacked) / Math.max(1, image.Size - packed - baseUnpacked);
  return Math.round(baseSize + Math.min(1, Math.max(0, part)) * (image.Size - baseSize));
}

interface Layer {
  users: number;
  /** Of this layer and all below it. Known where an image ends or parts from the others. */
  size?: number;
  /** An image that ends here. */
  top?: Content;
  readonly above: Map<string, Layer>;
}

class LayerTree {
  private readonly chains = new Map<ImageSummary, Layer[]>();

  constructor(contents: readonly Content[]) {
    const base: Layer = { users: 0, above: new Map() };
    for (const content of contents) {
      const { image, digests } = content;
      let below = base;
      const chain = digests.map((digest) => {
        const layer = below.above.get(digest) ?? { users: 0, above: new Map() };
        below.above.set(digest, layer);
        layer.users++;
        below = layer;
        return layer;
      });
      below.size = image.Size;
      below.top = content;
      this.chains.set(image, chain);
    }
    for (const content of contents) {
      const shared = (this.chains.get(content.image) ?? []).filter(({ users }) => users > 1);
      const lastShared = shared.at(-1);
      if (lastShared) lastShared.size ??= sharedSize(content, shared.findLast(({ top }) => top)?.top);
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
