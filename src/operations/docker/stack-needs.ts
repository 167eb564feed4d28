// Stopping a stack removes its containers, so to Docker its images, volumes and networks look unused. Its file knows better.

import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { canonicalImage } from '../../base/image-reference.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { unsetVariables } from '../../compose/check.ts';
import { textAt } from '../../compose/plain.ts';
import { engineName, projectOf } from '../../compose/project.ts';
import { servicesOf } from '../../compose/services.ts';
import type { StackSource } from '../../compose/variables.ts';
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

/** What the environment's stopped stacks need to start again. `present` names those of which something runs. */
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

export const declaredNames = (stack: string, source: StackSource, section: Declared): string[] =>
  [...projectOf(source)[section]].map(([key, definition]) => engineName(stack, key, definition));

function needsOf({ Name }: Stack, source: StackSource): StackNeeds {
  const { services, unread } = projectOf(source);
  // An unset variable may take its value from a file that we cannot see.
  const needs = (from: StackSource): Omit<StackNeeds, 'name' | 'isSwarm' | 'isComplete'> => ({
    images: servicesOf(from).map(({ name, image }) => canonicalImage(image ?? `${Name}-${name}`)),
    volumes: declaredNames(Name, from, 'volumes'),
    networks: [
      ...declaredNames(Name, from, 'networks'),
      ...[...projectOf(from).services.values()].flatMap((each) => textAt(each, 'network_mode') ?? []),
    ],
    secrets: declaredNames(Name, from, 'secrets'),
    configs: declaredNames(Name, from, 'configs'),
  });
  const guessed = unsetVariables(source).map((name) => ({ name, value: 'unset' }));
  const hasUnset = !isDeepStrictEqual(
    needs(source),
    needs({ ...source, variables: [...(source.variables ?? []), ...guessed] }),
  );
  return {
    name: Name,
    isSwarm: source.type === 'swarm',
    ...needs(source),
    isComplete: services.size > 0 && unread.length === 0 && !hasUnset,
  };
}
