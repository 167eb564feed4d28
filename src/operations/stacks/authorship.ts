// Portainer has no version check for stacks, and people and other servers write too. So a write compares what it finds
// with what it has sent, before each deploy and before its answer.
import { isDeepStrictEqual } from 'node:util';
import { currentCall, poll, sleep } from '../../base/call.ts';
import { durableStep, durableValue } from '../../base/durable.ts';
import { ToolError } from '../../base/errors.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { isFromGit, type Stack, typeOf } from '../../model/stacks.ts';
import { containerName } from '../../portainer/docker/containers.ts';
import { hasStatus } from '../../portainer/failure.ts';
import { DEPLOY_LIMIT_MS, isBeingReplaced } from '../../portainer/stacks/deploying.ts';
import { readStored, type Stored } from '../../portainer/stacks/stored.ts';
import { StartOver } from '../../toolkit/write.ts';
import { ComposeProject } from './runtime/compose-project.ts';

const BUSY_LIMIT_MS = 120_000;
const LOOK_EVERY_MS = 200;

/** Up to 2.40, a record shows neither that a deploy is under way nor what it will store. */
const hidesDeploys = (stack: Stack): boolean => stack.DeploymentStatus === undefined;

/** The stack once nobody's deploy is under way. After a failure, a container that never started is no sign of one. */
export async function readAtRest(
  ctx: Context,
  environment: Environment,
  stack: Stack,
  hasFailed = false,
): Promise<Stored> {
  const isBusy = (container: ContainerSummary): boolean =>
    isBeingReplaced(container) &&
    Date.now() - container.Created * 1000 < BUSY_LIMIT_MS &&
    (!hasFailed || /^[\da-f]{12}_/.test(containerName(container)));
  if (hidesDeploys(stack) && typeOf(stack) === 'compose') {
    const project = new ComposeProject(ctx, environment, stack.Name);
    let wasBusy = false;
    const isAtRest = (all: readonly ContainerSummary[]): boolean => {
      // The record follows the last container's start by a moment, so it takes one more look.
      const isOver = !wasBusy;
      wasBusy = all.some(isBusy);
      if (wasBusy) ctx.progress(`waiting for someone else's deploy of ${stack.Name}`);
      return isOver && !wasBusy;
    };
    await poll(() => project.containers(), isAtRest, BUSY_LIMIT_MS);
  }
  return readStored(ctx, stack, DEPLOY_LIMIT_MS);
}

export class Authorship {
  /** What someone else stored while a deploy of ours waited in line, and which that then replaced. */
  readonly overwritten: Stored[] = [];
  isOvertaken = false;
  private readonly sent: Pick<StackSource, 'file' | 'variables'>[];
  private hasFailed = false;

  constructor(
    private readonly ctx: Context,
    private readonly environment: Environment,
    private readonly found: Stored,
  ) {
    this.sent = [{ file: found.content, variables: found.stack.Env ?? [] }];
  }

  /** A deploy that fails can leave the old file with the new variables, so each is judged by itself. */
  isOurs(stored: Stored): boolean {
    return this.hasOurFile(stored) && this.hasOurVariables(stored);
  }

  async read(): Promise<Stored> {
    const now = await readAtRest(this.ctx, this.environment, this.found.stack, this.hasFailed);
    this.isOvertaken ||= !this.isOurs(now);
    return now;
  }

  /** After a deploy that succeeded. Someone may have gone back to the old state, which is ours too. */
  async confirm(): Promise<Stored> {
    const now = await this.read();
    const last = this.sent.slice(-1);
    this.isOvertaken ||= !this.hasOurFile(now, last) || !this.hasOurVariables(now, last);
    return now;
  }

  /** Before the first change: has the write planned again if the stack is no longer as it was found. */
  async expectUnchanged(): Promise<void> {
    const { stack } = await this.read();
    if (this.isOvertaken || stack.GitConfig?.ReferenceName !== this.found.stack.GitConfig?.ReferenceName)
      throw new StartOver();
  }

  /** Has `send` deploy `source`, unless that would replace someone else's change. Returns why Portainer failed. */
  async deploy(source: StackSource, send: () => Promise<string | undefined>): Promise<string | undefined> {
    await this.read();
    // A replay has changed something from its start, so it must be told what was so at this point.
    const hasBegun = durableValue('changed before the deploy', () => String(currentCall().committed)) === 'true';
    if (this.isOvertaken)
      throw hasBegun
        ? new ToolError('someone else changed the stack meanwhile', 'See stack_inspect.')
        : new StartOver();
    this.sent.push(source);
    const sending = send().catch((error: unknown) => {
      const isBusy = hasStatus(error, 409) && /already in progress/i.test(error.reason);
      throw isBusy && !hasBegun ? new StartOver() : error;
    });
    const [failure, theirs] = await Promise.all([
      sending,
      hidesDeploys(this.found.stack) ? durableStep('watch for other writers', () => this.watch(sending)) : undefined,
    ]);
    this.hasFailed = failure !== undefined;
    if (theirs && !failure) this.overwritten.push(theirs);
    return failure;
  }

  /** Their file shows while their deploy runs, and their variables while ours does. */
  private async watch(sending: Promise<unknown>): Promise<Stored | undefined> {
    let isSending = true;
    const sent = sending
      .catch(() => {})
      .then(() => {
        isSending = false;
      });
    let theirs: Stored | undefined;
    for (;;) {
      await Promise.race([sent, sleep(LOOK_EVERY_MS)]);
      if (!isSending) return theirs;
      const seen = await readStored(this.ctx, this.found.stack, 0).catch(() => undefined);
      if (!seen || this.isOurs(seen)) continue;
      const { stack, content } = theirs ?? this.found;
      theirs = {
        stack: this.hasOurVariables(seen) ? stack : seen.stack,
        content: this.hasOurFile(seen) ? content : seen.content,
      };
    }
  }

  private hasOurFile({ stack, content }: Stored, among = this.sent): boolean {
    return isFromGit(stack) || among.some(({ file }) => file === content);
  }

  private hasOurVariables({ stack }: Stored, among = this.sent): boolean {
    const pairs = (variables: StackSource['variables'] | null): unknown =>
      (variables ?? []).map(({ name, value }) => [name, value]);
    return among.some(({ variables }) => isDeepStrictEqual(pairs(variables), pairs(stack.Env)));
  }
}
