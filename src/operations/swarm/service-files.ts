// The secrets and configs that a service mounts.
import { refuse } from '../../base/errors.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { ContainerSpec, FileTarget, SwarmFile } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import { listSwarmFiles } from '../../portainer/docker/objects.ts';
import { pick } from '../../toolkit/pick.ts';

export type FileKind = 'secret' | 'config';
export type ContainerEdit = (container: ContainerSpec) => ContainerSpec;

/** Each addition is `name` or `name=target`. */
export type FileChange = { readonly [Key in `${'add' | 'remove'}_${FileKind}s`]?: readonly string[] };

export interface Use {
  readonly id: string;
  readonly name: string;
  /** Absent for a config that holds Windows credentials. */
  readonly File?: FileTarget;
}

const KINDS = ['secret', 'config'] as const;
/** As the docker command sets them. */
const DEFAULT_ACCESS = { UID: '0', GID: '0', Mode: 0o444 };

export function usesOf(container: ContainerSpec | undefined, kind: FileKind): Use[] {
  return kind === 'secret'
    ? (container?.Secrets ?? []).map(({ SecretID: id, SecretName: name, ...rest }) => ({ ...rest, id, name }))
    : (container?.Configs ?? []).map(({ ConfigID: id, ConfigName: name, ...rest }) => ({ ...rest, id, name }));
}

export function withUses(container: ContainerSpec, kind: FileKind, uses: readonly Use[]): ContainerSpec {
  return kind === 'secret'
    ? { ...container, Secrets: uses.map(({ id, name, ...rest }) => ({ ...rest, SecretID: id, SecretName: name })) }
    : { ...container, Configs: uses.map(({ id, name, ...rest }) => ({ ...rest, ConfigID: id, ConfigName: name })) };
}

export const pathOf = (kind: FileKind, target: string): string =>
  /^(\/|[a-z]:\\)/i.test(target) ? target : `${kind === 'secret' ? '/run/secrets' : ''}/${target}`;

/** "db@/run/secrets/db", for each. */
export const describeUses = (container: ContainerSpec | undefined, kind: FileKind): string[] =>
  usesOf(container, kind)
    .map(({ name, File }) => (File ? `${name}@${pathOf(kind, File.Name)}` : name))
    .sort();

const changedKinds = (change: FileChange): FileKind[] =>
  KINDS.filter((kind) => change[`add_${kind}s`]?.length || change[`remove_${kind}s`]?.length);

export const changesFiles = (change: FileChange): boolean => changedKinds(change).length > 0;

/** Looks up the secrets and configs that a change names. */
export async function fileEdit(ctx: Context, environment: Environment, change: FileChange): Promise<ContainerEdit> {
  const known = await Promise.all(
    changedKinds(change).map(async (kind) => ({ kind, files: await listSwarmFiles(ctx, environment, kind) })),
  );
  return (container) =>
    known.reduce(
      (each, { kind, files }) => withUses(each, kind, mergeUses(usesOf(each, kind), kind, files, change)),
      container,
    );
}

/** One that is added at another's target takes its place, with the same owner and mode. */
function mergeUses(current: readonly Use[], kind: FileKind, files: readonly SwarmFile[], change: FileChange): Use[] {
  const removed = new Set(change[`remove_${kind}s`]);
  const names = current.map(({ name }) => name);
  for (const name of removed) {
    if (!names.includes(name))
      refuse(`The service has no ${kind} "${name.slice(0, 100)}".`, `Its ${kind}s are: ${some(names, 30) || 'none'}.`);
  }
  const naming: Naming<SwarmFile> = {
    noun: kind,
    listTool: `docker_list with kind "${kind}s"`,
    name: ({ Spec }) => Spec.Name,
    id: ({ ID }) => ID,
  };
  const uses = current.filter(({ name }) => !removed.has(name));
  for (const entry of change[`add_${kind}s`] ?? []) {
    const [wanted = '', given] = entry.split(/=(.*)/);
    const { ID: id, Spec } = pick(files, wanted, naming);
    if (!given && uses.some((use) => use.id === id)) continue;
    const Name = given || Spec.Name;
    const isThere = ({ File }: Use): boolean => File !== undefined && pathOf(kind, File.Name) === pathOf(kind, Name);
    const at = uses.findIndex(isThere);
    uses[at < 0 ? uses.length : at] = {
      id,
      name: Spec.Name,
      File: current.find(isThere)?.File ?? { Name, ...DEFAULT_ACCESS },
    };
  }
  return uses;
}
