// Bringing back a deleted stack from its history.

import { durableStep } from '../../../base/durable.ts';
import { messageOf, refuse } from '../../../base/errors.ts';
import { isSameName } from '../../../base/names.ts';
import { editableIn } from '../../../compose/keep-storage.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { Environment, ResourceControl } from '../../../model/portainer.ts';
import { ADMINISTRATOR, ownersOf } from '../../../model/portainer.ts';
import type { Stack } from '../../../model/stacks.ts';
import type { ServiceMount } from '../../../model/storage.ts';
import { isAnonymous } from '../../../model/storage.ts';
import { age, some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { hasGitSources, readGitSource } from '../../../portainer/git-sources.ts';
import { route } from '../../../portainer/route.ts';
import { asCheckedOut, fetchFile, type Repository, shortCommit } from '../../../portainer/stacks/git.ts';
import { concealVariables, listStacks, overridesOf } from '../../../portainer/stacks/stored.ts';
import { currentUser } from '../../../portainer/version.ts';
import { environmentById, findEnvironment, resolveEnvironment } from '../../../toolkit/environments.ts';
import { lock } from '../../../toolkit/locks.ts';
import { write } from '../../../toolkit/write.ts';
import { carry } from '../../data/carry.ts';
import type { Move, StackVersion } from '../../data/continuity.ts';
import { compareMounts, declaredStorage } from '../../data/continuity.ts';
import type { DataChoice, DataPlan } from '../../data/decide.ts';
import { decideData, NO_DATA } from '../../data/decide.ts';
import { measure } from '../../data/measure.ts';
import { sortForSwarm } from '../../data/swarm-volumes.ts';
import type { StackName } from '../find.ts';
import type { Revision } from '../history/format.ts';
import { type Pinned, pinMovedTags } from '../history/pins.ts';
import { revisionNumbered, sourceOfRevision } from '../history/revisions.ts';
import { type DeletedStack, stackHistory } from '../history/store.ts';
import { withStorageInFile } from '../redeploy/deployer.ts';
import { imageVolumes, withoutVanished } from '../redeploy/stack-data.ts';
import { scaledSince } from '../runtime/replicas.ts';
import { outcome } from '../runtime/report.ts';
import { stackLabel } from '../session.ts';
import { checkNewStack, createStack, type NewStack } from './create.ts';

/** Those that the caller may bring back, newest first. Asking also erases the ones whose time is up. */
export async function deletedStacks(ctx: Context, environment?: string): Promise<DeletedStack[]> {
  const [user, living, only] = await Promise.all([
    currentUser(ctx),
    listStacks(ctx),
    environment === undefined ? undefined : findEnvironment(ctx, environment),
  ]);
  const deleted = await stackHistory(ctx).deleted(
    { userId: user.Id, isAdministrator: user.Role === ADMINISTRATOR },
    living,
  );
  return deleted.filter(({ last }) => !only || last.environmentId === only.Id);
}

/** Of several that had the name in one place, the one deleted last is meant. */
export function findDeleted(ctx: Context, name: StackName): Promise<DeletedStack | undefined> {
  return durableStep('deleted stack', () => lastDeleted(ctx, name));
}

async function lastDeleted(ctx: Context, { stack, environment }: StackName): Promise<DeletedStack | undefined> {
  const named = (await deletedStacks(ctx, environment)).filter(
    ({ last, identity }) => isSameName(last.name, stack) || String(identity.Id) === stack,
  );
  if (new Set(named.map(({ last }) => `${last.environmentId} ${last.namespace}`)).size > 1)
    refuse(
      `Stacks named ${stack} were deleted in several places (ids ${some(named.map(({ identity }) => String(identity.Id)))}).`,
      'Name the environment, or give the id from stack_list with state deleted.',
    );
  return named[0];
}

/** A new stack finds the named volumes of a deleted one of its name, but not the anonymous ones. */
export async function noteDeletedNamesake(ctx: Context, environment: Environment, name: string): Promise<void> {
  const isLeft = ({ last }: DeletedStack): boolean => last.name === name && last.event === 'delete';
  const left = await durableStep('deleted namesake', async () =>
    (await stackHistory(ctx).keptOn(environment.Id)).find(isLeft),
  );
  const paths = Object.entries(left?.last.mounts ?? {}).flatMap(([service, own]) =>
    own.filter(isAnonymous).map(({ path }) => `${path} of ${service}`),
  );
  if (left && paths.length > 0 && left.last.deletedBy === (await currentUser(ctx)).Id)
    ctx.note(
      `This starts without the data that the deleted stack ${name} had at ${some(paths)}. For that, use stack_rollback with stack ${left.identity.Id} instead, once no stack has the name.`,
    );
}

export async function undelete(
  ctx: Context,
  deleted: DeletedStack,
  args: { readonly revision?: number; readonly git_token?: string; readonly data?: DataChoice },
): Promise<Result> {
  const { revisions, last } = deleted;
  const revision = args.revision === undefined ? last : revisionNumbered(revisions, args.revision);
  const environment = await resolveEnvironment(ctx, environmentById(last.environmentId));
  const label = stackLabel(last.name, environment);
  const what = `${label}, as it was ${age(revision.savedAt)} ago`;
  const { Option: _, ResourceControl: access, ...settings } = last.settings;
  return write<undefined, NewStack & Pinned & Pick<DataPlan, 'copies'>>(ctx, {
    locks: [lock('stack', last.name, environment)],
    check: 'stack_inspect',
    read: async () => undefined,
    async plan() {
      const old = sourceOfRevision(revision);
      concealVariables(ctx, last.name, old);
      const repository = await repositoryOfRevision(ctx, revision, args.git_token);
      const file = repository ? (await fetchFile(ctx, repository, [repository.ReferenceName])).file : old.file;
      const pinned = await pinMovedTags(
        ctx,
        environment,
        revision,
        { ...old, file, isFileFixed: Boolean(repository) },
        [],
      );
      const checkedOut = { ...pinned.source, overrides: overridesOf({ ...settings, EntryPoint: revision.git?.path }) };
      const fetched = repository ? await asCheckedOut(ctx, repository, checkedOut) : pinned.source;
      const data = await planDataBack(ctx, environment, deleted, revision, fetched, args.data);
      const source = repository ? pinned.source : withStorageInFile(ctx, pinned.source, data.attachments);
      const notes = [...data.notes, ...pinned.notes];
      const place = { environment, name: last.name, namespace: last.namespace };
      const attachments = data.attachments.filter(({ mount }) => mount.kind === 'volume');
      const counted = Object.entries(revision.scales).map(([name, scale]) => ({ name, scale }));
      const plan = {
        scaled: scaledSince(counted, old, fetched),
        ...pinned,
        ...place,
        source,
        seen: repository ? fetched : source,
        repository,
        settings,
        notes,
        attachments,
        copies: data.copies,
      };
      await checkNewStack(ctx, plan);
      return plan;
    },
    preview: ({ notes }) => text(`Would bring back the deleted ${what}.`, { notes }),
    async apply(plan) {
      await carry(ctx, { environment, stack: last.name, copies: plan.copies });
      const { stack, after } = await createStack(
        ctx,
        plan,
        { event: 'rollback', summary: 'brought back' },
        { pins: plan.pins, heirOf: deleted },
      );
      await restoreAccess(ctx, stack, access as ResourceControl | null | undefined);
      const commit = stack.GitConfig?.ConfigHash;
      const isPruning = (last.settings.Option as Stack['Option'])?.Prune;
      return outcome(ctx, {
        done: `Brought back the deleted ${what}`,
        after,
        notes: [
          ...plan.notes,
          revision.git &&
            commit !== revision.git.commit &&
            `It runs the newest commit, ${shortCommit(commit)}; it ran ${shortCommit(revision.git.commit)}.`,
          isPruning && 'Portainer creates a stack with prune off: switch it on again in its editor.',
          'The volumes that it left are in use again, and its earlier revisions are kept.',
        ],
        whenUnwell: 'See logs, then fix it with stack_update.',
      });
    },
  });
}

/** The new stack gets another folder from Portainer, so a relative bind that holds data is tied to the old one. */
async function planDataBack(
  ctx: Context,
  environment: Environment,
  { last }: DeletedStack,
  revision: Revision,
  source: StackSource,
  choice?: DataChoice,
): Promise<DataPlan> {
  if (source.type === 'kubernetes') return NO_DATA;
  const to: StackVersion = { stack: last.name, source };
  const from: StackVersion = { stack: last.name, source: sourceOfRevision(last), folder: '/' };
  const declared = servicesOf(from.source).map(({ name }): [string, ServiceMount[]] => [
    name,
    declaredStorage({ ...from, folder: undefined }, name),
  ]);
  // What the older revision's services had counts only where the stack no longer had them when it was deleted.
  const older = revision.environmentId === last.environmentId ? Object.entries(revision.mounts) : [];
  const mounts = await withoutVanished(
    ctx,
    environment,
    new Map([...declared, ...older, ...Object.entries(last.mounts)]),
    (mount) => isAnonymous(mount) || (mount.kind === 'volume' && Object.values(last.mounts).flat().includes(mount)),
  );
  const { attachments, moves } = compareMounts(
    mounts,
    from,
    to,
    await imageVolumes(ctx, environment, mounts, from, to),
  );
  const isEditable = editableIn(source);
  const isRebound = ({ service, from: old, to: next }: Move): boolean =>
    next === 'unknown' && old.kind === 'folder' && isEditable(service);
  for (const { service, from: mount } of moves.filter(isRebound))
    if (!(await measure(ctx, environment, mount)).isEmpty) attachments.push({ service, mount });
  const sorted =
    source.type === 'swarm' ? await sortForSwarm(ctx, environment, attachments, isEditable) : { attachments };
  return decideData(ctx, { environment, choice, ...sorted, moves: moves.filter((move) => !isRebound(move)) });
}

/** Portainer never shows a git password, so it comes from the git source or from the caller. */
export async function repositoryOfRevision(
  ctx: Context,
  { git, settings }: Pick<Revision, 'git' | 'settings'>,
  token?: string,
): Promise<Repository | undefined> {
  if (!git) return undefined;
  const repository = {
    URL: git.url,
    ReferenceName: git.reference,
    ConfigFilePath: git.path,
    TLSSkipVerify: settings.TLSSkipVerify === true,
  };
  if (token) return { ...repository, Authentication: { Username: git.username ?? 'git', Password: token } };
  const source =
    git.sourceId && (await hasGitSources(ctx))
      ? await orMissing(readGitSource(ctx, git.sourceId), 403, 404)
      : undefined;
  if (!source && git.username)
    refuse(
      `Portainer keeps the password for ${git.url} only with the stack that it was given for.`,
      `Pass git_token for the user ${git.username}.`,
    );
  return { ...repository, SourceID: source?.id };
}

export async function restoreAccess(
  ctx: Context,
  { ResourceControl: now }: Stack,
  was: ResourceControl | null | undefined,
): Promise<void> {
  if (!now || !was) return;
  await ctx.portainer
    .put(route`/resource_controls/${now.Id}`, ownersOf(was))
    .catch((error) => ctx.note(`Who may use the stack was not restored: ${messageOf(error)}`));
}
