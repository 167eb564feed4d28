import { currentCall, currentSignal, isLooking, refuseStrayChange } from '../base/call.ts';
import type { Context } from '../context.ts';
import { portainerDispatcher, USER_AGENT } from './dispatcher.ts';
import { vetChange } from './limits/requests.ts';
import { credentials } from './link.ts';
import type { Query } from './route.ts';
import { searchParams } from './route.ts';

export type Ending = 'closed' | 'timeout' | 'refused';

interface Socket {
  readonly path: string;
  readonly query: Query;
  readonly protocol?: string;
  readonly timeoutMs: number;
  /** Sent once it is open. */
  readonly messages?: readonly Buffer[];
}

/** Hands each message to `onMessage` until that returns true, the other side closes, or time is up. */
export async function listen(
  ctx: Context,
  { path, query, protocol, timeoutMs, messages = [] }: Socket,
  onMessage: (message: Buffer) => boolean,
): Promise<Ending> {
  refuseStrayChange(`the command for ${path}`);
  await vetChange(ctx, { method: 'POST', path, query });
  const { config } = ctx;
  const { journal } = currentCall();
  if (!isLooking()) journal?.record({ key: 'changed', change: 'made' });
  await journal?.beforeChange();
  const [{ WebSocket }, dispatcher] = await Promise.all([
    import('./lazy-undici.ts'),
    portainerDispatcher(config, true),
  ]);
  const signal = currentSignal();
  signal.throwIfAborted();
  currentCall().committed ||= !isLooking();
  const url = `${config.url.origin}${config.url.prefix}/api${path}?${searchParams(query)}`;
  const socket = new WebSocket(url, {
    protocols: protocol ? [protocol] : [],
    dispatcher,
    headers: { ...USER_AGENT, ...credentials(config) },
  });
  socket.binaryType = 'arraybuffer';
  return new Promise<Ending>((resolve, reject) => {
    let isOpen = false;
    const end = (ending: Ending): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
      socket.onmessage = socket.onclose = socket.onerror = null;
      socket.close();
      resolve(ending);
    };
    const abort = (): void => {
      reject(signal.reason);
      end('closed');
    };
    const timer = setTimeout(() => end('timeout'), timeoutMs);
    signal.addEventListener('abort', abort);
    socket.onopen = () => {
      isOpen = true;
      for (const message of messages) socket.send(message);
    };
    socket.onmessage = ({ data }) => onMessage(Buffer.from(data)) && end('closed');
    socket.onclose = socket.onerror = () => end(isOpen ? 'closed' : 'refused');
  });
}
