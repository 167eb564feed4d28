// All that a takeover will do, found without changing anything.

import type { ChangedSource } from '../../../compose/changes.ts';
import { applyChanges } from '../../../compose/changes.ts';
import { withNetworksExternal } from '../../../compose/declarations.ts';
import { withStorageNamed } from '../../../compose/keep-storage.ts';
import { withVolumesPinned } from '../../../compose/pin-volumes.ts';
import { projectOf } from '../../../compose/project.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { stackOf } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { concealVariables } from '../../../portainer/stacks/stored.ts';
import { checkFile } from '../../../toolkit/check-file.ts';
import type { StackVersion } from '../../data/continuity.ts';
import { compareMounts } from '../../data/continuity.ts';
import type { Copy } from '../../data/decide.ts';
import { decideData } from '../../data/decide.ts';
import type { NewStack } from '../lifecycle/create.ts';
import { checkNewStack } from '../lifecycle/create.ts';
import type { From } from '../lifecycle/deploy.ts';
import { withStorageInFile } from '../redeploy/deployer.ts';
import { imageVolumes } from '../redeploy/stack-data.ts';
import { generateSource } from './generate.ts';
import { refuseFragile } from './guards.ts';
import type { Scene } from './original.ts';
import { isOriginal, mountsOf, networkKey } from './original.ts';
import { projectSource } from './project-source.ts';

export interface Takeover extends NewStack {
  readonly scene: Scene;
  /** The file before the caller's changes. */
  readonly asItRuns: StackSource;
  readonly copies: readonly Copy[];
  readonly notes: readonly string[];
}

export async function planTakeover(
  ctx: Context,
  environment: Environment,
  scene: Scene,
  args: From,
): Promise<Takeover> {
  const { project } = scene;
  const name = args.stack;
  await refuseFragile(ctx, environment, scene, name);
  const drafted = project
    ? await projectSource(ctx, environment, scene, project)
    : { source: generateSource(scene), notes: [] };
  concealVariables(ctx, name, drafted.source);
  const isRenamed = project !== undefined && project !== name;
  const placed = isRenamed
    ? withNetworksExternal(withVolumesPinned(drafted.source, project), networksToShare(scene, drafted.source))
    : drafted.source;
  const mounts = mountsOf(scene);
  const version = (source: StackSource): StackVersion => ({ stack: name, source });
  const asItRuns = withStorageInFile(
    undefined,
    placed,
    compareMounts(mounts, version(placed), version(placed)).attachments,
  );
  const { notes, ...changed } = withChanges(ctx, asItRuns, args);
  await checkFile(ctx, changed);
  const [from, to] = [version(asItRuns), version(changed)];
  const continuity = compareMounts(mounts, from, to, await imageVolumes(ctx, environment, mounts, from, to));
  const data = await decideData(ctx, { environment, choice: args.data, ...continuity });
  const source = withStorageInFile(ctx, changed, data.attachments);
  // What `docker compose run` has left goes with the project's name.
  const replaced = scene.all.filter(
    (each) => isOriginal(scene, each) || (project === name && stackOf(each.Labels) === name),
  );
  const plan = { environment, name, source, seen: source, replaces: replaced.map(({ Id }) => Id) };
  await checkNewStack(ctx, plan);
  return {
    ...plan,
    scene,
    asItRuns,
    attachments: data.attachments,
    copies: data.copies,
    notes: [...drafted.notes, ...notes, ...data.notes],
  };
}

/** The file that the edits of a standalone container's takeover are made in. */
export function standaloneSource(scene: Scene, stack: string): StackSource {
  const version = { stack, source: generateSource(scene) };
  return (
    withStorageNamed(version.source, compareMounts(mountsOf(scene), version, version).attachments) ?? version.source
  );
}

/** With one service, it is plain who is to get a variable that the file does not read yet. */
function withChanges(ctx: Context, source: StackSource, { edits, set_env }: From): ChangedSource {
  const edited = applyChanges(source, { edits }, ctx.policy());
  const names = servicesOf(edited).map(({ name }) => name);
  const changed = applyChanges(edited, { set_env, services: names.length === 1 ? names : undefined }, ctx.policy());
  return { ...changed, notes: [...edited.notes, ...changed.notes] };
}

/** By key, the project's networks that a stack of another name cannot make anew: others use them, or their name or addresses are fixed. */
function networksToShare(scene: Scene, source: StackSource): Map<string, string> {
  const outsiders = scene.all.filter((each) => !isOriginal(scene, each));
  return new Map(
    scene.networks.flatMap((network) => {
      const key = networkKey(scene, network);
      if (!key) return [];
      const { name, ipam, driver_opts } = projectOf(source).networks.get(key) ?? {};
      const isJoined = outsiders.some(({ NetworkSettings }) => NetworkSettings?.Networks?.[network.Name]);
      return isJoined || name || ipam || driver_opts ? [[key, network.Name] as const] : [];
    }),
  );
}
