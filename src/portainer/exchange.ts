// One HTTP exchange, to Portainer or to a public registry: bounded in time and size, and following no redirect.
import { AsyncResource } from 'node:async_hooks';
import type { Dispatcher } from 'undici';
import { currentSignal, Timeout } from '../base/call.ts';
import { ToolError } from '../base/errors.ts';
import { USER_AGENT } from './dispatcher.ts';

export interface Reply {
  readonly status: number;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly body: Buffer;
  /** The real one was lost, and this was made up from the state. */
  readonly isInferred?: boolean;
}

/** Takes a chunk of a reply. Returning false stops reading, and a promise holds the next chunk back until it settles. */
export type OnData = (chunk: Buffer) => boolean | undefined | Promise<void>;

export interface Exchange {
  readonly origin: string;
  /** Encoded, with the query string. */
  readonly path: string;
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string | Uint8Array;
  readonly timeoutMs: number;
  readonly onData?: OnData;
  /** Called once a connection is open and the request is about to go out. */
  readonly onSending?: () => void;
}

const MAX_REPLY_MIB = 64;
const MAX_ERROR_BYTES = 64 * 1024;
// An exchange keeps its own time, and a deploy may say nothing for a quarter of an hour.
const UNTIMED = { headersTimeout: 0, bodyTimeout: 0 };

export function exchange(dispatcher: Dispatcher, request: Exchange): Promise<Reply> {
  const { origin, path, method, headers, body, timeoutMs, onSending } = request;
  // A kept connection calls back within the call that opened it, which may be another user's.
  const onData = request.onData && AsyncResource.bind(request.onData);
  const signal = currentSignal();
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    let head = { status: 0, headers: {} as Reply['headers'] };
    const chunks: Buffer[] = [];
    let size = 0;
    let connection: Dispatcher.DispatchController | undefined;
    let settled = false;

    const settle = (error?: unknown): void => {
      if (settled) return;
      settled = true;
      clearTimeout(timer);
      signal.removeEventListener('abort', onAbort);
      if (error) reject(error);
      else resolve({ body: chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks, size), ...head });
      // Emptied, not dropped: a list that has waited long is collected late, and its chunks with it.
      chunks.length = 0;
    };
    const hangUp = (error?: unknown): void => {
      settle(error);
      connection?.abort(new Error('no longer wanted'));
    };
    const onAbort = (): void => hangUp(signal.reason);
    const timer = setTimeout(() => hangUp(tooSlow(timeoutMs, head.status > 0)), timeoutMs);
    signal.addEventListener('abort', onAbort);

    dispatcher.dispatch(
      { origin, path, method, headers: { ...USER_AGENT, ...headers }, body, ...UNTIMED },
      {
        onRequestStart(controller) {
          connection = controller;
          if (settled) hangUp();
          else onSending?.();
        },
        onResponseStart(_controller, status, replyHeaders) {
          head = { status, headers: replyHeaders };
        },
        onResponseData(controller, chunk) {
          const succeeded = head.status < 300;
          if (succeeded && onData) {
            const taken = onData(chunk);
            if (taken === false) hangUp();
            if (taken instanceof Promise) {
              controller.pause();
              taken.then(() => controller.resume(), hangUp);
            }
            return;
          }
          chunks.push(chunk);
          size += chunk.length;
          if (!succeeded && size > MAX_ERROR_BYTES) hangUp();
          else if (size > MAX_REPLY_MIB * 2 ** 20) hangUp(tooLarge());
        },
        onResponseEnd: () => settle(),
        onResponseError: (_controller, error) => settle(error),
      },
    );
  });
}

function tooSlow(ms: number, started: boolean): Timeout {
  return new Timeout(
    started ? `The reply was still streaming after ${ms / 1000} s.` : `Portainer did not answer within ${ms / 1000} s.`,
    'Check that it and the environment are up, ask for less, or raise PORTAINER_TIMEOUT.',
  );
}

function tooLarge(): ToolError {
  return new ToolError(
    `The reply passed ${MAX_REPLY_MIB} MiB, the most that is read; it may be an endless stream.`,
    'Ask for less, with a filter, a namespace or tail.',
  );
}
