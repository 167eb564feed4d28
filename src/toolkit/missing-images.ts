// Images that a pull is sure not to find, for those who must know before they pull.
import { sharedRead } from '../base/call.ts';
import { refuse } from '../base/errors.ts';
import { parseImage } from '../base/image-reference.ts';
import type { Context } from '../context.ts';
import type { Environment } from '../model/portainer.ts';
import { Registries } from '../portainer/docker/registry.ts';

interface Wanted {
  /** The service or container. */
  readonly name: string;
  readonly image: string;
}

/** A registry that cannot be asked may well have it. One that was built or loaded by hand is on its own host only. */
export async function refuseMissingImages(
  ctx: Context,
  environment: Environment,
  wanted: readonly Wanted[],
  isOnHost: (image: string) => Promise<unknown>,
): Promise<void> {
  // No registry is asked directly: the host does the pull, and may have a mirror.
  const registries = new Registries(ctx, new Map());
  async function isMissing({ image }: Wanted): Promise<boolean> {
    const reference = parseImage(image);
    if (!reference || (await isOnHost(image))) return false;
    const answer = await sharedRead(`${image} for ${environment.Id}`, () => registries.lookUp(environment, reference));
    return answer.problem === 'missing';
  }
  const missing = wanted[(await Promise.all(wanted.map(isMissing))).indexOf(true)];
  if (missing)
    refuse(
      `${missing.name} needs ${missing.image}, which neither ${environment.Name} nor its registry has. Nothing was changed.`,
      `Check the name and tag. Or push it to the registry, or load it on ${environment.Name}, then call again.`,
    );
}
