// The life of one call: its guards, deadline, progress and cancellation, and the way out through src/output.

import { type Call, createAborter, runInCall, Timeout } from '../base/call.ts';
import { messageOf, ToolError } from '../base/errors.ts';
import type { Context } from '../context.ts';
import { type Answer, render, renderError, type View } from '../output/render.ts';
import { type Result, text } from '../output/result.ts';
import { ownSecrets } from '../secrets/env.ts';
import { maskText } from '../secrets/text.ts';
import { type Arguments, refuseMasks } from './arguments.ts';
import { notesOnArguments } from './inputs.ts';
import type { Handler, Shape, ToolDefinition } from './types.ts';

export type { Answer };

export interface Caller {
  /** The caller's own key, on a team server. */
  readonly apiKey?: string;
  /** Whose key that is, for the audit line of a write. */
  readonly user?: string;
  readonly signal?: AbortSignal;
  readonly onProgress?: (elapsedSeconds: number, doing: string) => void;
}

interface Invocation {
  readonly definition: ToolDefinition;
  readonly handler: Handler<Shape>;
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

export async function runTool(ctx: Context, tool: string, caller: Caller, prepare: () => Invocation): Promise<Answer> {
  let invocation: Invocation;
  try {
    invocation = prepare();
    refuseStrayMasks(invocation);
  } catch (error) {
    return answerFor(ctx, error, []);
  }
  const { definition, handler, args } = invocation;
  const mayWrite = definition.effect !== 'read' && !invocation.isDryRun;
  const startedAt = Date.now();
  const limitMs = mayWrite ? WRITE_ANSWER_MS : READ_LIMIT_MS;
  const call: Call = {
    tool,
    effect: definition.effect,
    user: caller.user,
    apiKey: caller.apiKey ?? ctx.config.apiKey ?? '',
    mayWrite,
    dueAt: startedAt + limitMs,
    concealed: new Set(definition.effect === 'read' ? [] : secretsIn(args)),
    notes: new Set(notesOnArguments(args)),
    committed: false,
  };

  const aborter = createAborter();
  const cancel = (): void => {
    if (!call.committed) aborter.abort(new ToolError('The call was cancelled.', 'Nothing was changed.'));
  };
  if (caller.signal?.aborted) cancel();
  caller.signal?.addEventListener('abort', cancel);
  const { onProgress } = caller;
  const ticker =
    onProgress &&
    setInterval(() => {
      const doing = maskText(call.doing ?? 'Waiting for Portainer', ctx.policy());
      onProgress(Math.round((Date.now() - startedAt) / 1000), doing);
    }, PROGRESS_EVERY_MS);

  let deadline: NodeJS.Timeout | undefined;
  const overdue = new Promise<Result>((resolve, reject) => {
    deadline = setTimeout(() => (mayWrite ? resolve(stillRunning(call)) : reject(gaveUp(call))), limitMs);
  });

  return runInCall(call, aborter.signal, async () => {
    try {
      const work = handler(args);
      if (mayWrite) keepAliveFor(work);
      const result = await Promise.race([work, overdue]);
      const shown = definition.effect === 'read' ? (args as View) : {};
      return await render(result, shown, [...call.notes], ctx.policy(), ctx.config.maxResponseChars);
    } catch (error) {
      // Requests that ran side by side with the one that failed have nobody left to answer.
      if (!call.committed) aborter.abort(error);
      return answerFor(ctx, error, [...call.notes]);
    } finally {
      clearTimeout(deadline);
      clearInterval(ticker);
      caller.signal?.removeEventListener('abort', cancel);
    }
  });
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

function stillRunning(call: Call): Result {
  const check = call.check ?? 'a read of the same target';
  return text(
    `Still running${activity(call)}. It goes on in the background: do not repeat it. See its outcome with ${check}.`,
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
    ctx.log.error('unexpected failure', { error: error instanceof Error ? error.stack : String(error) });
    message = `portainer-mcp failed unexpectedly: ${messageOf(error)}. Read the current state before trying again, and report this fault.`;
  }
  return renderError(message, notes, ctx.policy(), ctx.config.maxResponseChars);
}
