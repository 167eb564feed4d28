// Stopping a stack removes its containers, so to Docker its images, volumes and networks look unused. Its file knows better.
import pLimit from 'p-limit';
import { interpolate } from '../../compose/interpolation.ts';
import { servicesOf } from '../../compose/services.ts';
import { readTree } from '../../compose/tree.ts';
import { type StackSource, type Variable, variableValues } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import { canonicalImage } from '../../image-reference.ts';
import { orMissing } from '../failure.ts';
import { route } from '../route.ts';
import type { Environment } from '../types.ts';
import { REQUESTS_AT_ONCE } from './containers.ts';

interface Stack {
  Id: number;
  Name: string;
  Type: number;
  EndpointId: number;
  Status: number;
  Env?: Variable[] | null;
  AdditionalFiles?: string[] | null;
}

export type Declared = 'volumes' | 'networks' | 'secrets' | 'configs';

export interface StackNeeds extends Readonly<Record<Declared, readonly string[]>> {
  readonly name: string;
  /** In canonical form. */
  readonly images: readonly string[];
  /** False where a part of its definition cannot be read, so that it may need more than this. */
  readonly isComplete: boolean;
}

const SWARM = 1;
const ACTIVE = 1;

/** What the environment's stopped stacks need to start again. `present` names those that have containers or services. */
export async function stoppedStackNeeds(
  ctx: Context,
  environment: Environment,
  present: ReadonlySet<string | undefined>,
): Promise<StackNeeds[]> {
  const stopped = ((await ctx.portainer.get<Stack[] | null>('/stacks')) ?? []).filter(
    ({ EndpointId, Status, Name }) => EndpointId === environment.Id && (Status !== ACTIVE || !present.has(Name)),
  );
  return pLimit(REQUESTS_AT_ONCE).map(stopped, async (stack) => {
    const request = ctx.portainer.get<{ StackFileContent: string }>(route`/stacks/${stack.Id}/file`);
    const file = (await orMissing(request, 403, 404, 409, 500))?.StackFileContent ?? '';
    const source = { type: stack.Type === SWARM ? 'swarm' : 'compose', variables: stack.Env ?? [] } as const;
    try {
      return needsOf(stack, { ...source, file });
    } catch {
      return needsOf(stack, { ...source, file: '' });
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
    images: servicesOf(source).map(({ name, image }) => canonicalImage(image ?? `${Name}-${name}`)),
    volumes: declared('volumes'),
    networks: [...declared('networks'), ...modes],
    secrets: declared('secrets'),
    configs: declared('configs'),
    isComplete: definitions.length > 0 && !reachesOut && !hasUnset,
  };
}
