// A client kills its server a few seconds after closing it. So while a write is under way, a second process stands by
// outside the client's reach. It only reads a pipe, and when that ends, finishes what the server left.
import { spawn } from 'node:child_process';
import { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Writable } from 'node:stream';
import type { Guardian } from '../toolkit/journal/journals.ts';

const PIPE = 3;
const IDLE_MS = 60_000;

/** `detach` starts `wait` and ends, so that no process is left to lead from the server to it. */
type Stage = 'detach' | 'wait';

function start(stage: Stage, pipe: 'pipe' | number): ReturnType<typeof spawn> {
  const child = spawn(process.execPath, [process.argv[1] ?? '', '--guardian', stage], {
    // A desktop client may run us with its own Electron.
    env: { ...process.env, ELECTRON_RUN_AS_NODE: '1' },
    stdio: ['ignore', 'ignore', 'ignore', pipe],
    detached: true,
    windowsHide: true,
  });
  // Without a guardian, the next start finishes the write.
  child.on('error', () => {}).unref();
  return child;
}

/** For the server. Undefined for the first process of a container, with which all others end. */
export function createGuardian(): Guardian | undefined {
  if (process.pid === 1) return undefined;
  const watched = new Set<string>();
  let pipe: Writable | undefined;
  let idle: NodeJS.Timeout | undefined;
  const dismiss = (): void => {
    pipe?.end();
    pipe = undefined;
  };
  return {
    watch(id, apiKey) {
      clearTimeout(idle);
      watched.add(id);
      if (!pipe?.writable)
        pipe = (start('detach', 'pipe').stdio?.[PIPE] as Socket | undefined)?.on('error', () => {}).unref();
      pipe?.write(`${id} ${apiKey}\n`);
    },
    release(id) {
      watched.delete(id);
      pipe?.write(`${id}\n`);
      if (watched.size === 0) idle = setTimeout(dismiss, IDLE_MS).unref();
    },
  };
}

/** For the guardian's own process. */
export async function standBy(stage: string | undefined): Promise<void> {
  if (stage === 'detach') return void start('wait', PIPE);
  const keys = new Map<string, string>();
  const input = new Socket({ fd: PIPE, readable: true, writable: false });
  try {
    for await (const line of createInterface({ input })) {
      const [id = '', apiKey] = line.split(' ');
      if (apiKey) keys.set(id, apiKey);
      else keys.delete(id);
    }
  } finally {
    if (keys.size > 0) await (await import('./finish.ts')).finishWrites(keys);
  }
}
