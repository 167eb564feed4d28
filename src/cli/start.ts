import type { Config } from '../config.ts';
import { createServer } from '../server.ts';
import { journalsOf } from '../toolkit/journal/journals.ts';
import { removeDeadLocks } from '../toolkit/lock-file.ts';
import { createGuardian } from './guardian.ts';

/** A server in a process of its own: its writes outlive it, and it finishes those that an earlier one left. */
export function startServer(config: Config): ReturnType<typeof createServer> {
  const server = createServer(config);
  const journals = journalsOf(server.ctx);
  journals.guardian = createGuardian();
  if (config.apiKey) journals.resumeAtStart(config.apiKey);
  if (!config.readOnly) void removeDeadLocks(config);
  return server;
}
