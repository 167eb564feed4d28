// What deploying Compose, Swarm and Kubernetes stacks have in common.

import { isDeepStrictEqual } from 'node:util';
import { byName } from '../../../base/collections.ts';
import type { Attachment } from '../../../compose/keep-storage.ts';
import { editableIn, withStorageNamed } from '../../../compose/keep-storage.ts';
import type { Service } from '../../../compose/services.ts';
import { portsOverlap, servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { isFromGit, STATUS } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/deploying.ts';
import type { Repository } from '../../../portainer/stacks/git.ts';
import { canPreview, fetchFile, repositoryOf } from '../../../portainer/stacks/git.ts';
import { blockingFailure, deployFile, deployFromGit, setRunning } from '../../../portainer/stacks/requests.ts';
import { readStored, type Stored } from '../../../portainer/stacks/stored.ts';
import type { Settled } from '../../../toolkit/waiting/containers.ts';
import { handingOver } from '../../data/continuity.ts';
import type { Pulled } from '../runtime/host-images.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
import { type Redeploy, seenOf } from './plan.ts';
import { versionOf } from './stack-data.ts';

/** How a deploy went. `after` is empty when Portainer gave up before the services were its concern. */
export interface Deployed {
  readonly stored: Stored;
  readonly after: readonly ServiceState[];
  /** Containers outside the stack that had to go along. */
  readonly others?: readonly Settled[];
  readonly failure?: string;
}

export interface Deployer {
  deploy(pulled: Pulled): Promise<Deployed>;
  /** Brings back the old record and services. Returns the source that Portainer should then hold. */
  putBack(left: Stored, attempt: Attempt): Promise<StackSource>;
}

/** Runs a step whose failure must not keep the others from being tried, and says whether it worked. */
export type Attempt = (step: Promise<unknown>) => Promise<boolean>;

/** Portainer may not serve the file that it has just cloned, and no file must not pass for one without services. */
export async function readDeployed({ ctx, stack }: Session, plan: Redeploy): Promise<Stored> {
  const stored = await readStored(ctx, stack, DEPLOY_LIMIT_MS);
  return stored.content ? stored : { ...stored, content: seenOf(plan).file };
}

/** Has Portainer deploy `source` in the way that the plan needs. Returns why it failed. */
export const sendDeploy: typeof requestDeploy = (session, plan, source, repository) =>
  session.authorship.deploy(source, () => requestDeploy(session, plan, source, repository));

/** The same for a put-back: from `repository` if there is one, and otherwise the file. */
export const sendOld = (
  { ctx, stack, authorship }: Session,
  source: StackSource,
  repository?: Repository,
): Promise<string | undefined> =>
  authorship.deploy(source, () =>
    repository ? deployFromGit(ctx, stack, source, repository) : deployFile(ctx, stack, source),
  );

async function requestDeploy(
  { ctx, stack, source: stored }: Session,
  { starts, git, pull }: Redeploy,
  source: StackSource,
  repository: Repository | undefined,
): Promise<string | undefined> {
  if (repository) return deployFromGit(ctx, stack, source, repository, pull === 'all' && !git?.isSeen);
  const isStopped = stack.Status === STATUS.stopped;
  if (!isFromGit(stack) && !(starts === 'only' && isStopped && source.file === stored.file))
    return deployFile(ctx, stack, source);
  // Portainer starts only what it stopped itself, and a deploy from git would bring a new commit.
  if (!isStopped) await setRunning(ctx, stack, 'stop');
  return blockingFailure(setRunning(ctx, stack, 'start'));
}

/** The source with those of the attachments named in its file that can be. With `ctx`, the answer says so. */
export function withStorageInFile(
  ctx: Pick<Context, 'note'> | undefined,
  source: StackSource,
  attachments: readonly Attachment[],
): StackSource {
  const isEditable = editableIn(source);
  const isSingle = new Map(servicesOf(source).map(({ name, replicas }) => [name, replicas <= 1]));
  const nameable = attachments.filter(
    ({ service, mount }) => isEditable(service) && !mount.replica && isSingle.get(service),
  );
  const named = withStorageNamed(source, nameable) ?? source;
  if (named.file !== source.file) {
    const paths = some(nameable.map(({ service, mount }) => `${mount.path} of ${service}`));
    ctx?.note(`The file now names the existing storage at ${paths}, so that every deploy attaches it.`);
  }
  return named;
}

/**
 * Portainer leaves a renamed service running under its old name, where it holds the port, the name or the data that
 * the new one needs.
 */
export function takesOverFromDropped(session: Session, { data }: Redeploy, to: StackSource): boolean {
  const { source: from } = session;
  if (handingOver(data.mounts, versionOf(session, from), versionOf(session, to), data).length > 0) return true;
  const [had, has] = [byName(servicesOf(from)), byName(servicesOf(to))];
  const collide = (old: Service, fresh: Service): boolean =>
    (old.containerName !== undefined && old.containerName === fresh.containerName) ||
    old.ports.some((held) => fresh.ports.some((wanted) => portsOverlap(held, wanted)));
  return [...had.values()].some((old) => !has.has(old.name) && [...has.values()].some((fresh) => collide(old, fresh)));
}

/** The services that need no waiting for if the deploy leaves them alone. A restore restarts some that look the same. */
export const undisturbed = ({ before, restore }: Redeploy): readonly ServiceState[] =>
  restore ? before.filter(({ running }) => running === 0) : before;

export function hasSameRecord({ stack, content }: Stored, { stack: was }: Stored, source: StackSource): boolean {
  const [file, wanted] = stack.GitConfig
    ? [stack.GitConfig.ReferenceName, was.GitConfig?.ReferenceName]
    : [content, source.file];
  return file === wanted && isDeepStrictEqual(stack.Env ?? [], was.Env ?? []);
}

/** Whether a deploy from git would bring back the file that ran. Portainer can deploy only a reference's newest commit. */
export async function isStillNewest({ ctx, stack, content }: Session): Promise<boolean> {
  const repository = repositoryOf(stack);
  if (!repository || !canPreview(repository)) return false;
  return (await fetchFile(ctx, repository, [repository.ReferenceName])).file === content;
}
