// Giving a stack another name. Its volumes keep theirs where the file can say so, and are copied where it cannot.

import { refuse } from '../../../base/errors.ts';
import { editableIn } from '../../../compose/keep-storage.ts';
import { withVolumesPinned } from '../../../compose/pin-volumes.ts';
import { engineName, projectOf } from '../../../compose/project.ts';
import { readTree } from '../../../compose/tree.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { owningStack } from '../../../model/docker-labels.ts';
import type { Mounts } from '../../../model/storage.ts';
import { describeStorage, isSameStorage, storageMounts } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import { text } from '../../../output/result.ts';
import { containerName, listContainers, networkGuests } from '../../../portainer/docker/containers.ts';
import { listNodes } from '../../../portainer/docker/swarm.ts';
import { placeOf } from '../../../portainer/limits/stack-contents.ts';
import { asCheckedOut, canPreview, repositoryOf } from '../../../portainer/stacks/git.ts';
import { HELPER_LABEL } from '../../../toolkit/helper.ts';
import { checkStackLimits } from '../../../toolkit/limits.ts';
import { lock } from '../../../toolkit/locks.ts';
import type { Move, StackVersion } from '../../data/continuity.ts';
import { compareMounts } from '../../data/continuity.ts';
import type { DataChoice } from '../../data/decide.ts';
import { decideData } from '../../data/decide.ts';
import { sortForSwarm } from '../../data/swarm-volumes.ts';
import type { Located } from '../find.ts';
import { newStackName } from '../find.ts';
import { versionOf } from '../redeploy/stack-data.ts';
import { outcome, serviceLines } from '../runtime/report.ts';
import type { Session } from '../session.ts';
import { changeStack } from '../session.ts';
import { refuseTakenName } from './create.ts';
import { checkoutLosses, planDeparture, withRunningImages } from './move/plan.ts';
import { UNWELL_BEFORE } from './move/relocate.ts';
import type { RecordMove } from './move/same-record.ts';
import { moveRecord, planPreparation } from './move/same-record.ts';
import { ownNetworks } from './move/site.ts';

interface Renaming extends RecordMove {
  readonly notes: readonly (string | false)[];
}

export function renameStack(ctx: Context, located: Located, wanted: string, choice?: DataChoice): Promise<Result> {
  const name = newStackName(wanted);
  return changeStack(ctx, located, {
    plan: (session) => planRename(session, name, choice),
    alsoLocks: (_, { environment }) => [lock('stack', name, environment)],
    preview: ({ before, notes }, { label }) =>
      text([`Would rename ${label} to ${name}, which stops and recreates:`, ...serviceLines(before)].join('\n'), {
        notes: notes.map((note) => note && `Once applied: ${note}`),
      }),
    apply: (plan, session) =>
      moveRecord(session, plan, `renamed from ${session.stack.Name}`, (after) =>
        outcome(ctx, {
          done: `Renamed ${session.label} to ${name}`,
          before: plan.before,
          after,
          notes: plan.notes,
          whenUnwell: UNWELL_BEFORE,
        }),
      ),
  });
}

async function planRename(session: Session, name: string, choice?: DataChoice): Promise<Renaming> {
  const { ctx, environment, stack, source, runtime, label } = session;
  if (name === stack.Name) refuse(`The ${label} has that name already.`, 'Give another new_name.');
  const to = { environment, name };
  await checkStackLimits(ctx, { ...placeOf(stack), name }, source);
  await refuseTakenName(ctx, to);
  const { before, mounts, anonymous } = await planDeparture(session, 'rename');
  const seen = await asDeployed(session, mounts);
  await runtime.check(seen);
  const named = canNameVolumes(source) ? withVolumesPinned(source, stack.Name) : source;
  const pinned =
    source.type === 'swarm'
      ? await withRunningImages(session, environment, before, named)
      : { source: named, pins: {}, notes: [] };
  const [old, fresh] = [
    versionNamed(session, stack.Name, seen),
    versionNamed(session, name, { ...seen, file: named.file }),
  ];
  const moves = compareMounts(mounts, old, fresh).moves.filter(
    ({ from }) => !(stack.SupportRelativePath && from.kind === 'folder'),
  );
  await refuseDependents(session, fresh, moves);
  const sorted =
    source.type === 'swarm'
      ? await sortForSwarm(ctx, environment, anonymous, editableIn(source))
      : { attachments: [...anonymous], losses: [] };
  const isSpread = source.type === 'swarm' && moves.length > 0 && (await listNodes(ctx, environment)).length > 1;
  const data = await decideData(ctx, {
    environment,
    moves,
    attachments: sorted.attachments,
    losses: [...sorted.losses, ...(await checkoutLosses(session, mounts))],
    choice: choice ?? (isSpread ? undefined : 'copy'),
    whyNoCopy: isSpread ? 'Swarm may run it on any node' : undefined,
  });
  const preparation = await planPreparation(session, before, pinned, sorted.attachments);
  const kept = [...projectOf(named).volumes]
    .map(([key, definition]) => engineName(name, key, definition))
    .filter((volume) => volume.startsWith(`${stack.Name}_`) && named.file !== source.file);
  const notes = [
    kept.length > 0 && `Its volumes keep their names, which the file now states: ${some(kept)}.`,
    anonymous.length > 0 && sorted.losses.length === 0 && 'Its anonymous volumes stay attached.',
    ...data.notes,
    ...pinned.notes,
    `Whatever reaches its ${source.type === 'swarm' ? 'services' : 'containers'} by a name that starts with ${stack.Name} needs the new one.`,
  ];
  return { to, before, mounts, anonymous, data, preparation, notes };
}

/** Swarm's file formats before 3.4 have no `name` for a volume. */
const canNameVolumes = ({ type, file }: StackSource): boolean => {
  const tree = readTree(file);
  return type !== 'swarm' || !/^3\.[0-3]$/.test(tree.text(tree.roots[0], 'version') ?? '');
};

/** Compose offers the stack's name as a variable, which may be part of a volume's name or of a path. */
function versionNamed(session: Session, name: string, source: StackSource): StackVersion {
  const own = source.type === 'compose' ? [{ name: 'COMPOSE_PROJECT_NAME', value: name }] : [];
  return { ...versionOf(session, { ...source, variables: [...(source.variables ?? []), ...own] }), stack: name };
}

/** With the other files of its repository. A volume that is declared in one that cannot be read would start empty. */
async function asDeployed({ ctx, stack, source, label }: Session, mounts: Mounts): Promise<StackSource> {
  const repository = repositoryOf(stack);
  const seen = repository && canPreview(repository) ? await asCheckedOut(ctx, repository, source) : source;
  const { unread } = projectOf(seen);
  const atRisk = [...mounts.values()].flat().filter(({ name }) => name.startsWith(`${stack.Name}_`));
  if (unread.length > 0 && atRisk.length > 0)
    refuse(
      `The ${label} uses ${some(unread)}, which cannot be read from here, so it is not known which volumes it would get.`,
      'Move its volumes and the services that mount them into the main file first. Nothing was changed.',
    );
  return seen;
}

/** Refuses where something outside the stack would lose its network, or stay on data that the stack leaves. */
async function refuseDependents(session: Session, fresh: StackVersion, moves: readonly Move[]): Promise<void> {
  const { ctx, environment, stack, source } = session;
  const [networks, all] = await Promise.all([
    ownNetworks(ctx, { environment, name: stack.Name }),
    listContainers(ctx, environment),
  ]);
  const isOwn = ({ Labels }: ContainerSummary): boolean => owningStack(Labels) === stack.Name;
  const others = all.filter((each) => !isOwn(each) && !each.Labels?.[HELPER_LABEL]);
  const stop = (users: readonly string[], what: string, next: string): void => {
    if (users.length > 0) refuse(`${some(users)} uses ${what}, and would lose it. Nothing was changed.`, next);
  };
  const staying = [...projectOf(fresh.source).networks].map(([key, each]) => engineName(fresh.stack, key, each));
  for (const { network, guests } of networks) {
    // Compose takes up a network that another project made. Swarm does not.
    if (source.type === 'compose' && staying.includes(network.Name)) continue;
    const remedy =
      source.type === 'compose'
        ? `Write name: ${network.Name} for that network in the file`
        : 'Take it off that network';
    stop(guests, `the network ${network.Name}`, `${remedy}, then call again.`);
  }
  for (const owner of all.filter(isOwn))
    stop(
      networkGuests(owner, others).map(containerName),
      `the network of ${containerName(owner)}`,
      'Remove that container, and make it again after the rename.',
    );
  for (const { from } of moves) {
    const users = others.filter(({ Mounts }) => storageMounts(Mounts).some((mount) => isSameStorage(mount, from)));
    stop(
      users.map(containerName),
      `the data in the ${describeStorage(from)}`,
      `Write ${from.kind === 'volume' ? `name: ${from.name} for that volume` : 'that path'} in the file, then call again.`,
    );
  }
}
