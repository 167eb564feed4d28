// Stopping a stack removes its containers, so to Docker its images, volumes and networks look unused. Its file knows better.
import pLimit from 'p-limit';
import { canonicalImage } from '../../base/image-reference.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { interpolate } from '../../compose/interpolation.ts';
import { servicesOf } from '../../compose/services.ts';
import { readTree } from '../../compose/tree.ts';
import { type StackSource, variableValues } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import { STATUS, type Stack } from '../../model/stacks.ts';
import { orMissing } from '../../portainer/failure.ts';
import { listStacks, readFile, sourceOf } from '../../portainer/stacks/stored.ts';

export type Declared = 'volumes' | 'networks' | 'secrets' | 'configs';

export interface StackNeeds extends Readonly<Record<Declared, readonly string[]>> {
  readonly name: string;
  /** In canonical form. */
  readonly images: readonly string[];
  /** Swarm pulls by digest, which leaves a stack's images on the host without their tags. */
  readonly isSwarm: boolean;
  /** False where a part of its definition cannot be read, so that it may need more than this. */
  readonly isComplete: boolean;
}

/** What the environment's stopped stacks need to start again. `present` names those that have containers or services. */
export async function stoppedStackNeeds(
  ctx: Context,
  environment: Environment,
  present: ReadonlySet<string | undefined>,
): Promise<StackNeeds[]> {
  const stopped = (await listStacks(ctx)).filter(
    ({ EndpointId, Status, Name }) => EndpointId === environment.Id && (Status !== STATUS.active || !present.has(Name)),
  );
  return pLimit(REQUESTS_AT_ONCE).map(stopped, async (stack) => {
    const content = (await orMissing(readFile(ctx, stack), 403, 404, 500)) ?? '';
    try {
      return needsOf(stack, sourceOf({ stack, content }));
    } catch {
      // A file past the parser's limits counts as one that cannot be read.
      return needsOf(stack, sourceOf({ stack, content: '' }));
    }
  });
}

function needsOf({ Name, AdditionalFiles }: Stack, source: StackSource): StackNeeds {
  const tree = readTree(source.file);
  const [root] = tree.roots;
  const values = variableValues(source);
  let hasUnset = false;
  const read = (node: unknown, ...keys: string[]): string =>
    interpolate(tree.text(node, ...keys) ?? '', values, () => {
      hasUnset = true;
    });
  const declared = (section: Declared): string[] =>
    [...tree.entries(tree.get(root, section))].map(([key, { value }]) => {
      const isExternal = tree.get(value, 'external') && read(value, 'external') !== 'false';
      return read(value, 'name') || read(value, 'external', 'name') || (isExternal ? key : `${Name}_${key}`);
    });
  const definitions = [...tree.entries(tree.get(root, 'services')).values()].map(({ value }) => value);
  const modes = definitions.map((service) => read(service, 'network_mode'));
  // An image line with an unset variable takes its value from a file that we cannot see.
  for (const service of definitions) read(service, 'image');
  const reachesOut =
    AdditionalFiles?.length ||
    tree.get(root, 'include') ||
    definitions.some((each) => tree.get(each, 'extends', 'file'));
  return {
    name: Name,
    isSwarm: source.type === 'swarm',
    images: servicesOf(source).map(({ name, image }) => canonicalImage(image ?? `${Name}-${name}`)),
    volumes: declared('volumes'),
    networks: [...declared('networks'), ...modes],
    secrets: declared('secrets'),
    configs: declared('configs'),
    isComplete: definitions.length > 0 && !reachesOut && !hasUnset,
  };
}
