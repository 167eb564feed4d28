// The life of one call: its guards, deadline, progress and cancellation, and the way out through src/output.

import { type Call, createAborter, runInCall, Timeout } from '../base/call.ts';
import { messageOf, ToolError } from '../base/errors.ts';
import { stackTrace } from '../base/stack-trace.ts';
import type { Context } from '../context.ts';
import { type Answer, render, renderError, type View } from '../output/render.ts';
import { type Result, text } from '../output/result.ts';
import { ownSecrets } from '../secrets/env.ts';
import { maskText } from '../secrets/text.ts';
import { type Arguments, refuseMasks } from './arguments.ts';
import { notesOnArguments } from './inputs.ts';
import type { CallJournal, Handler, JournalSource, Shape, ToolDefinition } from './types.ts';

export type { Answer };

export interface Caller {
  /** The caller's own key, on a team server. */
  readonly apiKey?: string;
  /** Whose key that is, for the audit line of a write. */
  readonly user?: string;
  readonly signal?: AbortSignal;
  readonly onProgress?: (elapsedSeconds: number, doing: string) => void;
  /** The write to take up again. Its answer then has no deadline. */
  readonly resumed?: CallJournal;
}

interface Invocation {
  readonly tool: string;
  readonly definition: ToolDefinition;
  readonly handler: Handler<Shape>;
  /** The arguments as they were sent. */
  readonly raw: Arguments;
  readonly args: Arguments;
  readonly isDryRun: boolean;
}

// Desktop clients cancel at about 60 s.
const READ_LIMIT_MS = 45_000;
const WRITE_ANSWER_MS = 48_000;
const PROGRESS_EVERY_MS = 2000;

const runningWrites = new Set<Promise<unknown>>();

/** Resolves once no write is under way. The process must not end before that. */
export async function writesFinished(): Promise<void> {
  while (runningWrites.size > 0) await Promise.allSettled(runningWrites);
}

export async function runTool(
  ctx: Context,
  journals: JournalSource,
  caller: Caller,
  prepare: () => Invocation,
): Promise<Answer> {
  let invocation: Invocation;
  try {
    invocation = prepare();
    refuseStrayMasks(invocation);
  } catch (error) {
    if (caller.resumed) throw error;
    return answerFor(ctx, error, []);
  }
  const { tool, definition, args, raw } = invocation;
  const { resumed } = caller;
  const isRead = definition.effect === 'read';
  const mayWrite = !isRead && !invocation.isDryRun;
  const apiKey = caller.apiKey ?? ctx.config.apiKey ?? '';
  const journal = isRead ? undefined : (resumed ?? journals.open(tool, raw, apiKey));
  const call: Call = {
    tool,
    args: raw,
    effect: definition.effect,
    user: caller.user,
    apiKey,
    mayWrite,
    journal,
    dueAt: Date.now() + (mayWrite ? WRITE_ANSWER_MS : READ_LIMIT_MS),
    isOverdue: resumed !== undefined,
    concealed: new Set(isRead ? [] : secretsIn(args)),
    notes: new Set(notesOnArguments(args)),
    committed: resumed?.hasChanged ?? false,
  };
  const aborter = createAborter();
  const stopWatching = watchCaller(ctx, caller, call, aborter);
  const answering = async (work: () => Promise<Result>): Promise<Answer> => {
    const notes = async (): Promise<string[]> => [...call.notes, ...(call.isOverdue ? [] : await journals.news())];
    try {
      const result = await work();
      return await render(
        result,
        isRead ? (args as View) : {},
        await notes(),
        ctx.policy(),
        ctx.config.maxResponseChars,
      );
    } catch (error) {
      // Requests that ran side by side with the one that failed have nobody left to answer.
      if (!call.committed) aborter.abort(error);
      return answerFor(ctx, error, await notes());
    }
  };
  let deadline: NodeJS.Timeout | undefined;
  async function run(): Promise<Answer> {
    const answer = await answering(async () => {
      if (!resumed) await journals.catchUp();
      return invocation.handler(args).finally(() => journal?.conclude());
    });
    // An answer that counts as heard is not kept, so "Still running" must not overtake it while the journal closes.
    clearTimeout(deadline);
    await journal?.end(answer, !call.isOverdue && !caller.signal?.aborted);
    return answer;
  }

  return runInCall(call, aborter.signal, async () => {
    const ended = run();
    if (journal) keepAliveFor(ended);
    if (resumed) return ended;
    const overdue = new Promise<undefined>((resolve) => {
      deadline = setTimeout(resolve, call.dueAt - Date.now(), undefined);
    });
    const answer = await Promise.race([ended, overdue]);
    clearTimeout(deadline);
    stopWatching();
    return (
      answer ?? answering(() => (mayWrite && journal ? stillRunning(call, journal) : Promise.reject(gaveUp(call))))
    );
  });
}

/** Passes on the caller's cancellation, and sends it progress. Returns the way to stop that. */
function watchCaller(ctx: Context, { signal, onProgress }: Caller, call: Call, aborter: AbortController): () => void {
  const cancel = (): void => {
    if (!call.committed) aborter.abort(new ToolError('The call was cancelled.', 'Nothing was changed.'));
  };
  if (signal?.aborted) cancel();
  signal?.addEventListener('abort', cancel);
  const startedAt = Date.now();
  const ticker =
    onProgress &&
    setInterval(() => {
      const doing = maskText(call.doing ?? 'Waiting for Portainer', ctx.policy());
      onProgress(Math.round((Date.now() - startedAt) / 1000), doing);
    }, PROGRESS_EVERY_MS);
  return () => {
    clearInterval(ticker);
    signal?.removeEventListener('abort', cancel);
  };
}

function keepAliveFor(work: Promise<unknown>): void {
  const forget = (): void => void runningWrites.delete(work);
  runningWrites.add(work);
  work.then(forget, forget);
}

function refuseStrayMasks({ definition, args }: Invocation): void {
  if (definition.effect === 'read') return;
  for (const [name, value] of Object.entries(args)) {
    if (!definition.restoresMasks?.includes(name)) refuseMasks(name, value instanceof Map ? [...value] : value);
  }
}

/** Secrets that the caller sends must not come back in an error or a log line. */
function secretsIn(args: Arguments): string[] {
  const sent = Object.entries(args).flatMap(([name, value]): [string, string][] => {
    if (value instanceof Map) return [...value];
    return typeof value === 'string' ? [[name, value]] : [];
  });
  return ownSecrets(sent, []);
}

const activity = (call: Call): string => (call.doing ? ` (${call.doing})` : '');

async function stillRunning(call: Call, journal: CallJournal): Promise<Result> {
  call.isOverdue = true;
  // If this fails, so does its first change.
  void journal.store().catch(() => {});
  return text(
    `Still running${activity(call)}. It goes on in the background: do not repeat it. Wait for its answer with changes id=${journal.id}.`,
  );
}

function gaveUp(call: Call): Timeout {
  return new Timeout(
    `Portainer did not finish answering within ${READ_LIMIT_MS / 1000} s${activity(call)}.`,
    'Ask for less, or check that it and the environment are up with system_status and environment_list.',
  );
}

function answerFor(ctx: Context, error: unknown, notes: readonly string[]): Answer {
  let message = error instanceof ToolError ? error.message : undefined;
  if (message === undefined) {
    ctx.log.error('unexpected failure', { error: error instanceof Error ? stackTrace(error) : String(error) });
    message = `portainer-mcp failed unexpectedly: ${messageOf(error)}. Read the current state before trying again, and report this fault.`;
  }
  return renderError(message, notes, ctx.policy(), ctx.config.maxResponseChars);
}
