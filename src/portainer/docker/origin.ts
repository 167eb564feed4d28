import { parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { Image } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { digestsProvePull } from './dialect.ts';
import { digestsOf } from './objects.ts';
import type { Registries } from './registry.ts';

/** `local`: built, loaded or tagged on the host. `unknown`: neither the engine nor the registry tells. */
export type Origin = 'pulled' | 'local' | 'unknown';

// Podman puts what it builds there.
const NO_REGISTRY = 'localhost';

/**
 * Whether the host's `image` came from the repository of `name`. Where every image has a digest, the registry is asked
 * for that digest, so one that it has since withdrawn counts as local.
 */
export async function originOf(
  ctx: Context,
  registries: Registries,
  environment: Environment,
  image: Image,
  name: string,
): Promise<Origin> {
  const repository = parseImage(name)?.name;
  const digests = digestsOf(image).flatMap((digest) => parseImage(digest) ?? []);
  const own = digests.filter((each) => each.name === repository);
  if (own.length === 0) return 'local';
  if (await digestsProvePull(ctx, environment, image)) return 'pulled';
  if (own.some(({ registry }) => registry === NO_REGISTRY)) return 'local';
  const answers = await Promise.all(own.map((each) => registries.lookUp(environment, each)));
  if (answers.some(({ problem }) => !problem)) return 'pulled';
  return answers.every(({ problem }) => problem === 'missing') ? 'local' : 'unknown';
}
