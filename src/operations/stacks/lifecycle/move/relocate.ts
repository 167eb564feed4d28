// Taking a stack to another environment or name: copy its data, deploy it, and go back unless it comes up.

import { currentCall } from '../../../../base/call.ts';
import { ToolError, toolError } from '../../../../base/errors.ts';
import type { Attachment } from '../../../../compose/keep-storage.ts';
import type { Mounts, Storage } from '../../../../model/storage.ts';
import { isSystemPath, overlaps } from '../../../../model/storage.ts';
import type { Undo } from '../../../data/carry.ts';
import { carry } from '../../../data/carry.ts';
import type { DataPlan } from '../../../data/decide.ts';
import { keepingVolumes } from '../../../data/swarm-volumes.ts';
import { serviceLines } from '../../runtime/report.ts';
import type { ServiceState } from '../../runtime/runtime.ts';
import { runtimeOf } from '../../runtime/runtimes.ts';
import type { Session } from '../../session.ts';
import { stackLabel } from '../../session.ts';
import { refuseTakenName } from '../create.ts';
import type { Verdict } from '../trial.ts';
import type { Original } from './original.ts';
import { captureOriginal } from './original.ts';
import type { Site } from './site.ts';
import { vacate, watchVolumes } from './site.ts';

export interface Relocation {
  readonly to: Site;
  readonly before: readonly ServiceState[];
  readonly mounts: Mounts;
  readonly data: DataPlan;
  /** The anonymous volumes that its file does not name. `data.attachments` are those that it has at the new site. */
  readonly anonymous: readonly Attachment[];
}

/** How Portainer is made to deploy the stack at the new site. */
export interface Passage {
  deploy(): Promise<void>;
  /** Undoes what that did to Portainer's records. Tells whether the stack was deployed at its old site for that. */
  retreat(): Promise<boolean>;
  /** Completes the move, once the stack is well. */
  finish(after: ServiceState[]): Promise<void>;
}

export const keepsData = (mounts: Mounts): boolean =>
  [...mounts.values()].flat().some((mount) => !mount.isReadOnly && !isSystemPath(mount));

/** Returns the services at the new site. Any failure before `finish` is undone, and then thrown. */
export async function relocate(session: Session, plan: Relocation, passage: Passage): Promise<ServiceState[]> {
  const { ctx, environment, source, authorship } = session;
  await authorship.expectUnchanged();
  const original = await captureOriginal(session, plan.before, plan.anonymous);
  const attempt = new Attempt(session, plan, passage, original, await watchVolumes(ctx, plan.to));
  const held = source.type === 'swarm' ? [...plan.mounts.values()].flat() : [];
  // A failure is thrown only afterwards, since the volumes are let go in order only when the work returns.
  const end = await keepingVolumes(ctx, environment, held, async () => {
    const after = await caught(attempt.advance());
    if (after instanceof ToolError) return attempt.goBack(after);
    return (await caught(passage.finish(after))) ?? after;
  });
  if (end instanceof ToolError) throw end;
  return end;
}

const caught = <T>(work: Promise<T>): Promise<T | ToolError> =>
  work.catch((error: unknown) => {
    if (!(error instanceof ToolError)) throw error;
    return error;
  });

export const UNWELL_BEFORE = 'It was not well before either. See logs.';
export const AGAIN = 'Remove that cause, and call stack_control again.';

class Attempt {
  private readonly undos: Undo[] = [];
  private readonly earlierNotes = new Set(currentCall().notes);
  private isDeployed = false;

  constructor(
    private readonly session: Session,
    private readonly plan: Relocation,
    private readonly passage: Passage,
    private readonly original: Original,
    private readonly removeNewVolumes: (mounted: readonly Storage[]) => Promise<void>,
  ) {}

  async advance(): Promise<ServiceState[]> {
    const { ctx, environment, stack, authorship } = this.session;
    const { to, mounts, data } = this.plan;
    // Storage that is not copied may be a share that both sites reach.
    if (keepsData(mounts)) await this.original.stop();
    const onUndoable = (undos: readonly Undo[]): unknown => this.undos.push(...undos);
    await carry(ctx, { environment, target: to.environment, stack: stack.Name, copies: data.copies, onUndoable });
    // A copy can take hours.
    await Promise.all([refuseTakenName(ctx, to), authorship.read()]);
    if (authorship.isOvertaken) toolError('Someone else changed the stack meanwhile.', 'Call again.');
    await this.refuseStaleCopy();
    this.isDeployed = true;
    await this.passage.deploy();
    const { after, unwell } = await this.original.continueAt(to, data.attachments);
    if (unwell.length > 0) toolError(['It did not come up:', ...serviceLines(unwell)].join('\n'), AGAIN);
    await this.refuseStaleCopy();
    return after;
  }

  private async refuseStaleCopy(): Promise<void> {
    if (this.plan.data.copies.length > 0 && (await this.original.hasRunSince?.()))
      toolError('It was started again meanwhile, so the copy may lack what it has written.', 'Call again.');
  }

  /** Returns what to answer. */
  async goBack(cause: ToolError): Promise<ToolError> {
    const { ctx, environment, stack, source, label } = this.session;
    const { to, mounts, anonymous } = this.plan;
    const { notes } = currentCall();
    for (const note of notes) if (!this.earlierNotes.has(note)) notes.delete(note);
    const there = stackLabel(to.name, to.environment);
    const problem = `The ${label} did not become the ${there}. ${cause.problem.trim()}\n`;
    const mounted = this.isDeployed ? await caught(this.takeDown()) : [];
    const comeBack = async (): Promise<Verdict> => {
      // On one host, the two would write to the same data.
      if (mounted instanceof ToolError && to.environment === environment) throw mounted;
      const isDeployedAgain = this.isDeployed && (await this.passage.retreat());
      const home = { environment, name: stack.Name };
      return isDeployedAgain ? this.original.continueAt(home, anonymous) : this.original.revive();
    };
    const back = await caught(comeBack());
    if (back instanceof ToolError)
      return new ToolError(
        `${problem}Going back failed too: ${back.problem} Its data on ${environment.Name} is kept.`,
        `Find it with stack_list, then start it with stack_control${source.type === 'swarm' ? ' or stack_update' : ''}.`,
      );
    const own = [...mounts.values()].flat();
    const isOwn = (mount: Storage): boolean =>
      to.environment === environment && own.some((each) => overlaps(each, mount));
    const left = mounted instanceof ToolError ? mounted : await this.tidy(mounted.filter((each) => !isOwn(each)));
    if (left) ctx.note(`Parts of the ${there} may be left: ${left.problem}`);
    const state = back.unwell.length > 0 ? 'is back on its data, but not healthy' : 'runs as before, on its data';
    return new ToolError([`${problem}The ${label} ${state}:`, ...serviceLines(back.after), ''].join('\n'), cause.next);
  }

  /** Returns what the new services had mounted. */
  private async takeDown(): Promise<Storage[]> {
    const { ctx, source } = this.session;
    const { environment, name } = this.plan.to;
    const states = await runtimeOf(ctx, environment, source.type, { Name: name }).observe(source);
    await vacate(ctx, this.plan.to, source.type);
    return states.flatMap(({ mounts = [] }) => mounts);
  }

  /** Returns the first failure, once every step has been tried. */
  private async tidy(mounted: readonly Storage[]): Promise<ToolError | undefined> {
    const failures: ToolError[] = [];
    for (const undo of [...this.undos, ...(this.isDeployed ? [() => this.removeNewVolumes(mounted)] : [])]) {
      const failure = await caught(undo());
      if (failure) failures.push(failure);
    }
    return failures[0];
  }
}
