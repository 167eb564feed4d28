// Writes that outlasted their call: those that go on, those that were cut off, and the answers of those that ended.
import { currentCall, timeLeft } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { age } from '../../output/format.ts';
import { type Result, type Row, table, text } from '../../output/result.ts';
import { Cleared } from '../../secrets/mask.ts';
import { DAYS_ANSWERS_ARE_KEPT, type Ended } from '../../toolkit/journal/answers.ts';
import { isOrphan, type JournalFile, listFiles } from '../../toolkit/journal/files.ts';
import { readEntry } from '../../toolkit/journal/format.ts';
import { journalsOf } from '../../toolkit/journal/journals.ts';

export interface Open {
  readonly id: string;
  readonly tool: string;
  readonly resource?: string;
  readonly startedAt?: string;
  /** No process runs it, or one has taken it up and is not through. */
  readonly wasCutOff: boolean;
}

async function describeOpen(ctx: Context, file: JournalFile): Promise<Open> {
  const { header } = await readEntry(file.path).catch(() => ({ header: undefined }));
  const wasCutOff = journalsOf(ctx).isResuming(file.id) || (await isOrphan(file));
  return { id: file.id, tool: file.tool, resource: header?.resource, startedAt: header?.startedAt, wasCutOff };
}

/** The caller's writes that have not ended. Where no user has any, it sends no request. */
export async function openWrites(ctx: Context): Promise<Open[]> {
  if (!(await listFiles(ctx.config)).some(({ owner }) => owner)) return [];
  const { files } = await journalsOf(ctx).filesOf(currentCall().apiKey);
  return Promise.all(files.filter(({ owner }) => owner).map((file) => describeOpen(ctx, file)));
}

export async function listChanges(ctx: Context): Promise<Result> {
  const journals = journalsOf(ctx);
  const { apiKey } = currentCall();
  await journals.resumeOrphans(apiKey);
  const { folder, files } = await journals.filesOf(apiKey);
  const row = ({ id, tool, resource, startedAt }: Open | Ended, state: string): Row => ({
    id,
    state,
    tool,
    resource,
    age: age(startedAt),
  });
  const open = (await openWrites(ctx)).map((each) => row(each, each.wasCutOff ? 'unfinished' : 'running'));
  const ended = (await journals.answers.among(folder, files)).map((each) =>
    row(each, each.isError ? 'failed' : 'done'),
  );
  return table([...open, ...ended], { whenEmpty: 'No write is running, and none has outlasted its call.' });
}

export async function awaitChange(ctx: Context, id: string): Promise<Result> {
  const journals = journalsOf(ctx);
  ctx.progress(`waiting for the write ${id}`);
  const canFinish = !ctx.config.readOnly || !(await openWrites(ctx)).some((each) => each.id === id && each.wasCutOff);
  if (!canFinish)
    refuse(`The write ${id} was cut off, and this server is read-only.`, 'Start one that may write: it finishes it.');
  if (!(await journals.awaitEnd(id, timeLeft())))
    return text(`Still running. Do not repeat it; call changes with id ${id} again.`);
  const { folder, files } = await journals.filesOf(currentCall().apiKey);
  const [ended] = await journals.answers.among(folder, files, id);
  if (!ended)
    refuse(
      `No write of this user has the id "${id.slice(0, 40)}". An answer is kept for ${DAYS_ANSWERS_ARE_KEPT} days, or with PORTAINER_MCP_HISTORY=0 by its own server alone.`,
      'List them with changes, or read the state of what it changed.',
    );
  await journals.markTold(id, files);
  const [answer = '', ...notes] = ended.blocks;
  if (ended.isExposed && !ctx.config.exposeValues)
    return text(`It ${ended.isError ? 'failed' : 'is done'}. Its answer may hold values that this server hides.`, {
      failed: ended.isError,
    });
  return text(new Cleared(answer), { failed: ended.isError, notes: notes.flatMap((block) => block.split('\n')) });
}
