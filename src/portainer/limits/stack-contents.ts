// What a stack reaches, by its file and by what it has running.

import { ToolError } from '../../base/errors.ts';
import { declaredMounts } from '../../compose/mounts.ts';
import { listOf, textAt } from '../../compose/plain.ts';
import { projectOf } from '../../compose/project.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { KubeObject } from '../../model/kubernetes.ts';
import { type Stack, typeOf } from '../../model/stacks.ts';
import { parseManifest } from '../kubernetes/manifest.ts';
import { fetchFile, type Repository, withOtherFilesOf } from '../stacks/git.ts';
import { readFile, sourceOf } from '../stacks/stored.ts';
import { Host, volumeBehind } from './host.ts';
import { clusterOf, objectTouches } from './kubernetes.ts';
import { anythingOn, looksIntoClusters, named, SOME_NAMESPACE, type Thing, type Touch } from './touch.ts';

export interface StackPlace {
  readonly environmentId: number;
  readonly name: string;
  readonly namespace?: string;
}

export const placeOf = ({ EndpointId, Name, Namespace }: Stack): StackPlace => ({
  environmentId: EndpointId,
  name: Name,
  namespace: Namespace,
});

/** Whether the limits make a stack's file matter. */
export const readsFiles = ({ config }: Context, { type }: Pick<StackSource, 'type'>): boolean =>
  type === 'kubernetes' ? looksIntoClusters(config) : Boolean(config.protect);

/** The names that a Compose file gives or takes, and the volumes that its services can write to. */
export function declaredThings(source: StackSource, stack: string): Thing[] {
  return [...projectOf(source).services].flatMap(([service, definition]) => [
    ...named('service', service, source.type === 'swarm' ? `${stack}_${service}` : undefined),
    ...named(
      'container',
      textAt(definition, 'container_name') ?? `${stack}-${service}-1`,
      ...[...listOf(definition.volumes_from), definition.pid, definition.ipc].map(
        (each) => /^container:([^:]+)(:rw)?$/.exec(textAt(each) ?? '')?.[1],
      ),
    ),
    ...declaredMounts(source, stack, service)
      .filter(({ isReadOnly }) => !isReadOnly)
      .flatMap(({ name }) => named('volume', ...volumeBehind(name))),
  ]);
}

/** None where a part of the manifest cannot be told. */
function namedObjects(file: string): KubeObject[] {
  try {
    return parseManifest(file);
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    return [];
  }
}

/** What deploying or removing `source` there touches. An empty file stands for one that cannot be read. */
export async function stackTouches(
  ctx: Context,
  { environmentId: place, name, namespace }: StackPlace,
  source: StackSource,
  isRemoval = false,
): Promise<Touch[]> {
  if (!readsFiles(ctx, source)) return [{ place }];
  if (source.type === 'kubernetes') {
    const things = [...named('stack', name), ...named('namespace', namespace)];
    const objects = namedObjects(source.file);
    return [
      { place, namespace: namespace || SOME_NAMESPACE, things },
      ...(objects.length > 0
        ? await objectTouches(clusterOf(ctx, place), objects, namespace, isRemoval)
        : [anythingOn(place)]),
    ];
  }
  const host = new Host(ctx, place);
  // Portainer drops from a name what Compose would not take.
  const project = name.toLowerCase().replace(/[^-_a-z\d]/g, '');
  const declared = declaredThings(source, project);
  const namesOf = (wanted: string): string[] => declared.flatMap(({ kind, name }) => (kind === wanted ? name : []));
  const found = await Promise.all([
    host.stack(project, source.type === 'swarm'),
    host.volumes(namesOf('volume')),
    ...namesOf('container').map((each) => host.container(each)),
  ]);
  return [{ place, things: [...named('stack', name), ...declared, ...found.flat()] }];
}

export async function storedSource(ctx: Context, stack: Stack): Promise<StackSource> {
  return sourceOf({ stack, content: readsFiles(ctx, { type: typeOf(stack) }) ? await readFile(ctx, stack) : '' });
}

/** `source` with the files that the repository has now. Undefined where Portainer will not show them. */
export async function gitSource(
  ctx: Context,
  repository: Repository,
  source: StackSource,
  furtherFiles: readonly string[],
): Promise<StackSource | undefined> {
  if (!readsFiles(ctx, source)) return source;
  const read = async (path: string): Promise<string> =>
    (await fetchFile(ctx, repository, [repository.ReferenceName], [path])).file;
  try {
    const files = await Promise.all(
      [repository.ConfigFilePath, ...(source.type === 'kubernetes' ? furtherFiles : [])].map(read),
    );
    return await withOtherFilesOf(ctx, repository, { ...source, file: files.join('\n---\n') });
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    return undefined;
  }
}
