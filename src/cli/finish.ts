import { readAs } from '../base/call.ts';
import { loadConfig } from '../config.ts';
import { createServer } from '../server.ts';
import { writesFinished } from '../tool/run.ts';
import { journalsOf } from '../toolkit/journal/journals.ts';

// Each write gets this long to be taken up, also again after the link was down. One that is under way runs to its end.
const LIMIT_MS = 3_600_000;

/** Finishes these writes of a server that has ended, each with its caller's key. */
export async function finishWrites(keys: ReadonlyMap<string, string>): Promise<void> {
  const journals = journalsOf(createServer(loadConfig(process.env)).ctx);
  await Promise.allSettled(
    [...keys].map(([id, apiKey]) => readAs(apiKey, LIMIT_MS, () => journals.awaitEnd(id, LIMIT_MS))),
  );
  await writesFinished();
  process.exit();
}
