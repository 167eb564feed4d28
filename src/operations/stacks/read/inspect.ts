import { timeLeft } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import { shortImage } from '../../../base/image-reference.ts';
import { unsetVariables } from '../../../compose/check.ts';
import { variableValues } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { portText } from '../../../model/ports.ts';
import { deployError, isFromGit, STATUS, type Stack, typeOf } from '../../../model/stacks.ts';
import { age, some } from '../../../output/format.ts';
import { data, type Result } from '../../../output/result.ts';
import { baseRevision, readStored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { markValues, maskFile } from '../../../secrets/file.ts';
import { takeOverCall } from '../../../toolkit/take-over-call.ts';
import { findProjects, hasStackNamed, type Project, pickStack, type StackName, stacksIn } from '../find.ts';
import { revisionRows } from '../history/revisions.ts';
import { stackHistory } from '../history/store.ts';
import { findDeleted } from '../lifecycle/undelete.ts';
import { scaledSince } from '../runtime/replicas.ts';
import { sorted } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import { runtimeOf } from '../runtime/runtimes.ts';
import { compareStacks } from './compare.ts';
import { stackVerdict } from './list.ts';
import { observeServices, TIME_FOR_SERVICES_MS } from './observe.ts';

interface Inspection extends StackName {
  readonly against?: string;
  readonly detail?: string;
}

export async function inspectStack(ctx: Context, { against, ...args }: Inspection): Promise<Result> {
  if (against) return compareStacks(ctx, { ...args, against });
  const all = await stacksIn(ctx, args.environment);
  const projects = hasStackNamed(all, args.stack) ? [] : await findProjects(ctx, args);
  if (projects.length > 0) return inspectProject(ctx, projects);
  const deleted = hasStackNamed(all, args.stack) ? undefined : await findDeleted(ctx, args);
  if (deleted) refuse(`The stack ${deleted.last.name} was deleted.`, 'stack_rollback can bring it back.');
  const { stack: listed, environment } = pickStack(all, args.stack);
  const stored = await readStored(ctx, listed, Math.max(0, timeLeft() - TIME_FOR_SERVICES_MS));
  const { stack, content } = stored;
  // Masked now, before containers add secrets of their own, so that edits are matched against the same text.
  const file = markValues(maskFile(content, ctx.policy()));
  if (args.detail === 'full') return data({ ...stack, StackFileContent: file });
  const source = sourceOf(stored);
  const [services, revisions] = await Promise.all([
    observeServices(ctx, { stack, environment }, source),
    stackHistory(ctx).revisions(stack),
  ]);
  const unset = isFromGit(stack) ? [] : unsetVariables(source);
  const isStopped = stack.Status === STATUS.stopped;
  return data(
    {
      name: stack.Name,
      id: stack.Id,
      environment: environment?.Name,
      namespace: stack.Namespace || undefined,
      type: typeOf(stack),
      status: environment ? stackVerdict(stack, services).status : 'orphaned',
      error: deployError(stack),
      changed: `${age(stack.UpdateDate || stack.CreationDate)} ago by ${stack.UpdatedBy || stack.CreatedBy}`,
      services:
        services &&
        serviceRows(services.map((each) => (isStopped && !each.instance ? { ...each, state: 'stopped' } : each))),
      env: source.variables && [...variableValues(source)].map(([name, value]) => `${name}=${value}`),
      git: gitSettings(stack),
      prune: stack.Option?.Prune || undefined,
      base_revision: baseRevision(stored),
      revisions: revisionRows(revisions),
      content: file,
    },
    {
      notes: [
        stack.Status === STATUS.deploying && 'It is still deploying. Call again to go on waiting.',
        !content && 'Portainer cannot read its checkout. A stack_update clones it again.',
        ...scaledSince(services ?? [], source).map(
          ({ name, live, declared }) => `${name} was scaled to ${live}; the file says ${declared}.`,
        ),
        unset.length > 0 && `The file uses variables that are not set: ${some(unset)}.`,
      ],
    },
  );
}

function serviceRows(services: readonly ServiceState[]): object[] {
  return sorted(services).map(({ name, image, state, running, wanted, ports }) => ({
    name,
    image: image && shortImage(image.reference),
    state,
    running,
    wanted,
    ports: ports?.length ? ports.map(portText) : undefined,
  }));
}

function gitSettings({ GitConfig: git, AutoUpdate: auto, AdditionalFiles }: Stack): object | undefined {
  if (!git) return undefined;
  return {
    repository: git.URL,
    reference: git.ReferenceName || 'the default branch',
    file_path: git.ConfigFilePath,
    more_files: AdditionalFiles?.length ? AdditionalFiles : undefined,
    commit: git.ConfigHash,
    username: git.Authentication?.Username,
    auto_update: auto?.Interval || 'off',
    has_webhook: Boolean(auto?.Webhook),
  };
}

async function inspectProject(ctx: Context, projects: readonly Project[]): Promise<Result> {
  const [project, another] = projects;
  if (!project || another)
    refuse(
      `Projects of that name run on ${some(projects.map(({ environment }) => environment.Name))}.`,
      'Name one in environment.',
    );
  const { name, type, environment } = project;
  const services = await runtimeOf(ctx, environment, type, { Name: name }).observe({ type, file: '' });
  return data(
    {
      name,
      environment: environment.Name,
      type,
      status: stackVerdict(undefined, services).status,
      services: serviceRows(services),
    },
    {
      notes: [
        `It was started outside Portainer, which has no file for it. To edit it, take it over: ${takeOverCall(name, environment)}.`,
      ],
    },
  );
}
