import { isDeepStrictEqual } from 'node:util';
import { currentCall, timeLeft } from '../../../base/call.ts';
import { refuse, toolError } from '../../../base/errors.ts';
import type { Edit } from '../../../compose/changes.ts';
import { applyChanges } from '../../../compose/changes.ts';
import { noEffect } from '../../../compose/environment.ts';
import type { Values } from '../../../compose/interpolation.ts';
import { isManifest, manifestObjects, servicesOf, swarmOnlySetting } from '../../../compose/services.ts';
import { type StackSource, variableValues, withValues } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { platformOf } from '../../../health/environment.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { StackType, Variable } from '../../../model/stacks.ts';
import { deployError, STATUS, typeOf } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { repositoryKey } from '../../../portainer/git-sources.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/deploying.ts';
import type { Repository } from '../../../portainer/stacks/git.ts';
import { asCheckedOut } from '../../../portainer/stacks/git.ts';
import { readStored, type Stored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { checkFile } from '../../../toolkit/check-file.ts';
import { resolveEnvironment } from '../../../toolkit/environments.ts';
import { lock } from '../../../toolkit/locks.ts';
import { write } from '../../../toolkit/write.ts';
import { folderOf, relativeBindNote } from '../../data/stack-folder.ts';
import { type GitArguments, openRepository } from '../../git-sources/open.ts';
import { intervalOf, isSameInterval } from '../../git-sources/polling.ts';
import { templateSource } from '../../templates/catalogue.ts';
import { newStackName } from '../find.ts';
import { refuseUnpullable } from '../runtime/host-images.ts';
import { addresses, outcome } from '../runtime/report.ts';
import { runtimeOf } from '../runtime/runtimes.ts';
import { stackLabel } from '../session.ts';
import { checkNewStack, createStack, type NewStack, stackAt, swarmIdOf } from './create.ts';
import { refuseTakenVolumes } from './taken-volumes.ts';
import { noteDeletedNamesake } from './undelete.ts';

export interface Deploy extends Partial<GitArguments> {
  readonly stack: string;
  readonly environment?: string;
  readonly content?: string;
  readonly template?: string;
  readonly from?: string;
  readonly edits?: Edit[];
  readonly data?: 'copy' | 'leave';
  readonly set_env?: Values;
  readonly type?: StackType;
  readonly namespace?: string;
  readonly auto_update?: string;
}

export type From = Deploy & { readonly from: string };

/** Where the file comes from. */
interface Origin {
  readonly file: string;
  readonly repository?: Repository;
  /** A template's own type and default variables. */
  readonly template?: StackSource;
  readonly set_env?: Values;
}

export const WHEN_UNWELL = 'It stays deployed. See logs, then fix it with stack_update or remove it with stack_delete.';

export async function deployStack(ctx: Context, args: Deploy): Promise<Result> {
  const name = newStackName(args.stack);
  const origin = await originOf(ctx, args);
  const platform = args.type
    ? args.type === 'kubernetes'
      ? 'kubernetes'
      : 'docker'
    : isManifest(origin.file)
      ? 'kubernetes'
      : 'docker';
  const environment = await resolveEnvironment(
    ctx,
    args.environment,
    args.environment && !args.type ? undefined : platform,
  );
  const [type, why] = await chooseType(ctx, environment, origin, args.type);
  const { notes, ...wanted } = await newStack(ctx, { ...args, stack: name }, environment, type, origin);
  const label = stackLabel(name, environment);
  const described = `${label} as ${type}${wanted.namespace ? ` in namespace ${wanted.namespace}` : ''}${why ? ` (${why})` : ''}`;
  const bindNote = (folder?: string): string | undefined =>
    type === 'kubernetes' ? undefined : relativeBindNote({ stack: name, source: wanted.seen, folder });
  return write<Stored | undefined, void>(ctx, {
    locks: [lock('stack', name, environment)],
    check: 'stack_inspect',
    async read() {
      const existing = await stackAt(ctx, wanted);
      return existing && readStored(ctx, existing, currentCall().mayWrite ? DEPLOY_LIMIT_MS : timeLeft());
    },
    async plan(existing) {
      if (existing) return refuseOtherInput(existing, wanted);
      await checkNewStack(ctx, wanted);
      await refuseTakenVolumes(ctx, wanted);
      await noteDeletedNamesake(ctx, environment, name);
    },
    async preview(_, existing) {
      if (existing) return text(`The ${label} exists with this file.`);
      if (wanted.seen.type !== 'kubernetes') await refuseUnpullable(ctx, environment, servicesOf(wanted.seen));
      return text([`Would deploy ${described}:`, ...servicePreview(wanted.seen)].join('\n'), {
        notes: [...notes, bindNote()],
      });
    },
    async apply(_, existing) {
      if (existing) return alreadyDeployed(ctx, environment, existing);
      const { stack, after } = await createStack(ctx, wanted, { event: 'deploy', summary: 'deployed' });
      return outcome(ctx, {
        done: `Deployed ${described}`,
        after,
        notes: [reachableAt(ctx, environment, after), ...notes, bindNote(folderOf(stack))],
        whenUnwell: WHEN_UNWELL,
      });
    },
  });
}

export const servicePreview = (source: StackSource): string[] =>
  servicesOf(source).map(({ name, image = 'built', ports }) =>
    [`${name}: ${image}`, ...ports.map(({ from }) => `port ${from}`)].join(', '),
  );

export function refuseSeveralSources({ content, repository, template, from }: Deploy): void {
  if ([content, repository, template, from].filter((given) => given !== undefined).length !== 1)
    refuse('A stack is deployed from exactly one of content, repository, template and from.', 'Give one of them.');
}

async function originOf(ctx: Context, args: Deploy): Promise<Origin> {
  const { content, repository, template, set_env } = args;
  refuseSeveralSources(args);
  if (args.data) refuse('data goes with from.', 'Leave it out, or name the stack to copy in from.');
  if (args.edits?.length && repository)
    refuse('A file from a repository can change only in git.', 'Leave out edits, and commit the change.');
  const stray = (['reference', 'file_path', 'git_username', 'git_token', 'auto_update'] as const).find(
    (name) => args[name],
  );
  if (stray && !repository) refuse(`${stray} goes with repository.`, 'Leave it out, or give a repository.');
  if (repository) return { ...(await openRepository(ctx, { ...args, repository })), set_env };
  if (!template) return { file: content ?? '', set_env };
  const source = await templateSource(ctx, template, args);
  return { file: source.file, repository: source.repository, template: source, set_env: source.set_env };
}

/** A plain Compose file stays Compose on a Swarm manager too: Swarm would ignore its restart, devices and more. */
async function chooseType(
  ctx: Context,
  environment: Environment,
  { file, template }: Origin,
  given?: StackType,
): Promise<[StackType, string?]> {
  if (given) return [given];
  if (platformOf(environment) === 'kubernetes') return ['kubernetes'];
  if (template && template.type !== 'kubernetes') return [template.type, "the template's type"];
  const setting = swarmOnlySetting(file);
  if (!setting) return ['compose'];
  return (await swarmIdOf(ctx, environment))
    ? ['swarm', `the file has ${setting}`]
    : ['compose', `not a Swarm manager, so ${setting} has no effect`];
}

async function newStack(
  ctx: Context,
  args: Deploy,
  environment: Environment,
  type: StackType,
  origin: Origin,
): Promise<NewStack & { notes: string[] }> {
  const { file, template, set_env } = origin;
  const isKubernetes = type === 'kubernetes';
  if (args.namespace && !isKubernetes) refuse('namespace is for Kubernetes stacks.', 'Leave it out.');
  const defaults = template
    ? withValues([], new Map(variableValues({ ...template, type: args.type ?? template.type })), type)
    : [];
  const base: StackSource = { type, file, variables: isKubernetes ? undefined : defaults };
  const { notes: _, unread, ...source } = applyChanges(base, { edits: args.edits, set_env }, ctx.policy());
  if (source.file !== file && origin.repository && !template)
    refuse(
      'set_env names a value that is written in the file, which can change only in git.',
      'Make the file take it from a variable (${NAME}), or commit the value.',
    );
  const repository = source.file === file ? origin.repository : undefined;
  const seen = repository ? await asCheckedOut(ctx, repository, source) : source;
  await checkFile(ctx, seen);
  const interval = args.auto_update ? intervalOf(args.auto_update) : undefined;
  const unguarded = type === 'compose' ? servicesOf(seen).filter(({ hasRestartPolicy }) => !hasRestartPolicy) : [];
  return {
    environment,
    name: args.stack,
    namespace: isKubernetes ? (args.namespace ?? namespaceOf(source.file)) : undefined,
    source,
    seen,
    repository,
    interval,
    settings: { AutoUpdate: interval ? { Interval: interval } : undefined },
    notes: [
      ...unread.map((name) => noEffect(name, type)),
      ...(unguarded.length > 0
        ? [`Without restart:, ${some(unguarded.map(({ name }) => name))} will not come back after a reboot.`]
        : []),
    ],
  };
}

/** Undefined for a manifest that spans namespaces: Portainer then takes each object's own. */
function namespaceOf(file: string): string | undefined {
  const named = new Set(manifestObjects(file).flatMap(({ namespace }) => namespace ?? []));
  return named.size > 1 ? undefined : ([...named][0] ?? 'default');
}

export function refuseOtherInput(
  existing: Stored,
  { source, repository, environment, name, interval }: NewStack,
): void {
  const { stack, content } = existing;
  const place = (git?: Repository | null): unknown =>
    git && [repositoryKey(git.URL), git.ReferenceName, git.ConfigFilePath];
  const values = (variables?: Variable[] | null): unknown =>
    variableValues({ type: source.type, variables: variables ?? [] });
  const differs = [
    typeOf(stack) !== source.type && `is a ${typeOf(stack)} stack`,
    !isDeepStrictEqual(place(stack.GitConfig) ?? content, place(repository) ?? source.file) &&
      'has another file or repository',
    interval !== undefined && !isSameInterval(stack.AutoUpdate?.Interval, interval) && 'has another auto_update',
    // A preview must not tell whether a guess at a secret is right.
    currentCall().mayWrite && !isDeepStrictEqual(values(stack.Env), values(source.variables)) && 'has other variables',
  ].find(Boolean);
  if (differs)
    refuse(
      `The ${stackLabel(name, environment)} exists already, and ${differs}. Nothing was changed.`,
      'Change it with stack_update, or choose another name.',
    );
}

export async function alreadyDeployed(ctx: Context, environment: Environment, existing: Stored): Promise<Result> {
  const { stack } = existing;
  const done = `The ${stackLabel(stack.Name, environment)} is already deployed with this input`;
  const error = deployError(stack);
  if (stack.Status === STATUS.stopped)
    return text(`${done}, and is stopped.`, { notes: ['Start it with stack_control.'] });
  if (error) toolError(`${done}, but its last deploy failed: ${error}\n`, 'Deploy it again with stack_update.');
  const after = await runtimeOf(ctx, environment, typeOf(stack), stack).observe(sourceOf(existing));
  return outcome(ctx, { done, after, notes: [reachableAt(ctx, environment, after)], whenUnwell: WHEN_UNWELL });
}

export function reachableAt(...place: Parameters<typeof addresses>): string | undefined {
  const found = addresses(...place);
  return found.length > 0 ? `Reach ${some(found)}.` : undefined;
}
