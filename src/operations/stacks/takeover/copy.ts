// A copy of a stack, made here so that its secrets pass through nobody.

import { currentCall, timeLeft } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import { applyChanges } from '../../../compose/changes.ts';
import { withStorageNamed } from '../../../compose/keep-storage.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { platformOf } from '../../../health/environment.ts';
import { owningStack } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { Stack } from '../../../model/stacks.ts';
import { carriedFields, typeOf, withInterval } from '../../../model/stacks.ts';
import type { ServiceMount } from '../../../model/storage.ts';
import { isAnonymous } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import { text } from '../../../output/result.ts';
import { containerName, listContainers } from '../../../portainer/docker/containers.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { shortId } from '../../../portainer/docker/objects.ts';
import { listNodes } from '../../../portainer/docker/swarm.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/deploying.ts';
import { asCheckedOut, fetchFile, shortReference } from '../../../portainer/stacks/git.ts';
import type { Stored } from '../../../portainer/stacks/stored.ts';
import { readStored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { checkFile } from '../../../toolkit/check-file.ts';
import { lock } from '../../../toolkit/locks.ts';
import { write } from '../../../toolkit/write.ts';
import { carry } from '../../data/carry.ts';
import type { Move } from '../../data/continuity.ts';
import { declaredStorage } from '../../data/continuity.ts';
import type { Copy } from '../../data/decide.ts';
import { decideData } from '../../data/decide.ts';
import { folderOf } from '../../data/stack-folder.ts';
import { intervalOf } from '../../git-sources/polling.ts';
import { snapshotOf } from '../history/revisions.ts';
import type { NewStack, Place } from '../lifecycle/create.ts';
import { checkNewStack, createStack, stackAt } from '../lifecycle/create.ts';
import type { From } from '../lifecycle/deploy.ts';
import { alreadyDeployed, reachableAt, refuseOtherInput, servicePreview, WHEN_UNWELL } from '../lifecycle/deploy.ts';
import { repositoryOfRevision } from '../lifecycle/undelete.ts';
import { withStorageInFile } from '../redeploy/deployer.ts';
import { knownMounts, versionOf } from '../redeploy/stack-data.ts';
import { outcome } from '../runtime/report.ts';
import type { Session } from '../session.ts';
import { openSession, stackLabel } from '../session.ts';
import type { Model } from './copy-storage.ts';
import { inCommon, movesToCopy, withOwnNames } from './copy-storage.ts';
import { readRepeated } from './repeat.ts';

interface Copying extends NewStack {
  readonly copies: readonly Copy[];
  readonly notes: readonly string[];
}

export function copyStack(
  ctx: Context,
  stack: Stack,
  home: Environment,
  environment: Environment,
  args: From,
): Promise<Result> {
  const name = args.stack;
  const namespace = typeOf(stack) === 'kubernetes' ? (args.namespace ?? (stack.Namespace || undefined)) : undefined;
  const place = { environment, name, namespace };
  const what = `${stackLabel(stack.Name, home)} to the ${stackLabel(name, environment)}${namespace ? `, in namespace ${namespace}` : ''}`;
  const limit = (): number => (currentCall().mayWrite ? DEPLOY_LIMIT_MS : timeLeft());
  return write<undefined, Copying | Stored>(ctx, {
    locks: [lock('stack', name, environment), { ...lock('stack', stack.Name, home), isOnlyRead: args.data !== 'copy' }],
    check: 'stack_inspect',
    read: async () => undefined,
    async plan() {
      const existing = await stackAt(ctx, place);
      if (existing?.Id === stack.Id) {
        await refuseNamesake(ctx, environment, name);
        return readRepeated(ctx, stack, args);
      }
      const session = openSession(ctx, home, await readStored(ctx, stack, limit()));
      const { wanted, model } = await draftCopy(session, place, args);
      if (!existing) return planData(session, wanted, model, args);
      const stored = await readStored(ctx, existing, limit());
      refuseOtherInput(stored, args.data === 'copy' ? withItsVolumes(wanted, stored) : wanted);
      return stored;
    },
    preview: (plan) =>
      'stack' in plan
        ? text(`The ${stackLabel(name, environment)} exists with this file.`)
        : text([`Would copy the ${what}:`, ...servicePreview(plan.seen)].join('\n'), {
            notes: plan.notes.map((note) => `Once applied: ${note}`),
          }),
    async apply(plan) {
      if ('stack' in plan) return alreadyDeployed(ctx, environment, plan);
      await carry(ctx, {
        environment: home,
        target: environment.Id === home.Id ? home : environment,
        copies: plan.copies,
      });
      const { after } = await createStack(ctx, plan, { event: 'deploy', summary: `copied from ${stack.Name}` });
      const notes = [reachableAt(ctx, environment, after), ...plan.notes];
      return outcome(ctx, { done: `Copied the ${what}`, after, notes, whenUnwell: WHEN_UNWELL });
    },
  });
}

/** `from` means the stack of that name, but the caller may have meant a container. */
async function refuseNamesake(ctx: Context, environment: Environment, name: string): Promise<void> {
  const all = platformOf(environment) === 'docker' ? await listContainers(ctx, environment) : [];
  const namesake = all.find((each) => containerName(each) === name && !owningStack(each.Labels));
  if (namesake)
    refuse(
      `${environment.Name} has a stack named ${name} already, and the container ${name} is no part of it.`,
      `To take over that container, give stack another name, and from: "${shortId(namesake.Id)}".`,
    );
}

type Draft = Omit<Copying, 'copies'>;

async function draftCopy(session: Session, place: Place, args: From): Promise<{ wanted: Draft; model?: Model }> {
  const { ctx, stack, source: stored } = session;
  const { edits, set_env } = args;
  const snapshot = snapshotOf(session, []);
  const repository = await repositoryOfRevision(ctx, snapshot, args.git_token);
  const file = repository ? (await fetchFile(ctx, repository, [repository.ReferenceName])).file : stored.file;
  const checkedOut = async (source: StackSource): Promise<StackSource> =>
    repository ? asCheckedOut(ctx, repository, source) : source;
  const { notes, unread: _, ...changed } = applyChanges({ ...stored, file }, { edits, set_env }, ctx.policy());
  if (repository && changed.file !== file)
    refuse(
      `${stack.Name} comes from git, so the file of its copy can change only there.`,
      'Set variables that the file reads (${NAME}), or commit another file and deploy that with repository.',
    );
  const model =
    stored.type === 'kubernetes' ? undefined : await modelOf(session, await checkedOut(stored), place.environment);
  const source = model ? withOwnNames({ stack: place.name, source: changed }, model) : changed;
  const seen = await checkedOut(source);
  await checkFile(ctx, seen);
  const { Webhook: _webhook, ...carried } = carriedFields(stack);
  const polling = stack.AutoUpdate?.Interval ? { ...stack.AutoUpdate, Webhook: undefined } : undefined;
  const interval = args.auto_update ? intervalOf(args.auto_update) : undefined;
  const AutoUpdate = interval === undefined ? polling : withInterval(polling, interval);
  const more = [
    source.file !== changed.file && "Volumes and networks that the file gave fixed names are now the copy's own.",
    repository && `It runs the newest commit of ${shortReference(repository.ReferenceName)}, and has no webhook.`,
    stack.Option?.Prune && 'Portainer creates a stack with prune off: switch it on again in its editor.',
  ].filter((note) => typeof note === 'string');
  return {
    wanted: {
      ...place,
      source,
      seen,
      repository,
      interval,
      settings: { ...carried, AutoUpdate },
      notes: [...notes, ...more],
    },
    model,
  };
}

async function modelOf(session: Session, source: StackSource, target: Environment): Promise<Model> {
  const { ctx, environment, runtime } = session;
  // One engine may be in Portainer twice. Cloned machines share the id, but seldom the name.
  const identity = async (each: Environment): Promise<string> => {
    const { ID, Name, DockerRootDir } = await docker(ctx, each).get<Record<string, string>>('/info');
    return ID ? [ID, Name, DockerRootDir].join() : String(each.Id);
  };
  return {
    original: versionOf(session, source),
    mounts: await knownMounts({ ...session, source }, await runtime.observe(source)),
    isSameHost: target.Id === environment.Id || (await identity(target)) === (await identity(environment)),
  };
}

async function planData(
  session: Session,
  wanted: Draft,
  model: Model | undefined,
  { data: choice }: From,
): Promise<Copying> {
  const { ctx, environment: home, stack } = session;
  const { environment, name, seen } = wanted;
  if (!model && choice === 'copy')
    refuse('The data in Kubernetes claims cannot be copied.', 'Leave out data, and the copy starts without it.');
  // Its folder will lie beside the original's.
  const folder = folderOf({ ...stack, Name: name, ProjectPath: `${stack.ProjectPath}-copy` });
  const copy = { stack: name, source: seen, folder };
  const shared = model ? inCommon(copy, model) : [];
  if (shared.length > 0 && choice !== 'leave')
    refuse(
      `The copy could change the data of ${stack.Name}, since both would have ${some(shared)}. Nothing was changed.`,
      `Give the copy its own with ${seen.isFileFixed ? 'set_env, if the file reads a variable for it' : 'edits or set_env'}, or pass data: "leave" to share.`,
    );
  await checkNewStack(ctx, wanted);
  const moves = model ? movesToCopy(copy, model) : [];
  if (choice !== 'copy') {
    const notes = [
      ...(shared.length > 0 ? [`It shares with ${stack.Name}: ${some(shared)}.`] : []),
      ...(!model ? ['Data in claims is not copied.'] : []),
      ...(moves.length > 0
        ? [`It starts without the data of ${stack.Name}, which data: "copy" would bring along.`]
        : []),
    ];
    return { ...wanted, copies: [], notes: [...wanted.notes, ...notes] };
  }
  const target = environment.Id === home.Id ? home : environment;
  const data = await decideData(ctx, {
    environment: home,
    target,
    choice,
    moves,
    whyNoCopy: await whyNoCopy(ctx, wanted, moves),
  });
  const source = wanted.repository ? wanted.source : withStorageInFile(ctx, wanted.source, data.attachments);
  return {
    ...wanted,
    ...data,
    source,
    seen: wanted.repository ? seen : source,
    notes: [...wanted.notes, ...data.notes],
  };
}

async function whyNoCopy(
  ctx: Context,
  { environment, seen }: NewStack,
  moves: readonly Move[],
): Promise<string | undefined> {
  const unnamed = moves.filter(({ to }) => to === 'unnamed');
  if (unnamed.some(({ from }) => from.replica)) return 'each replica has an anonymous volume of its own';
  if (seen.type !== 'swarm') return undefined;
  if (unnamed.length > 0 && seen.isFileFixed) return 'Swarm cannot be given a volume that the file does not name';
  return (await listNodes(ctx, environment)).length > 1
    ? `Swarm may run it on any node of ${environment.Name}`
    : undefined;
}

/** The first call wrote the names of the copied anonymous volumes into the file. */
function withItsVolumes(wanted: NewStack, existing: Stored): NewStack {
  const theirs = { stack: wanted.name, source: sourceOf(existing) };
  const attachments = servicesOf(wanted.source).flatMap(({ name: service }) => {
    const named = declaredStorage({ ...theirs, source: wanted.source }, service);
    const isAdded = (mount: ServiceMount): boolean =>
      isAnonymous(mount) && !named.some(({ path }) => path === mount.path);
    const added = declaredStorage(theirs, service).filter(isAdded);
    return added.sort((a, b) => a.path.localeCompare(b.path)).map((mount) => ({ service, mount }));
  });
  return { ...wanted, source: withStorageNamed(wanted.source, attachments) ?? wanted.source };
}
