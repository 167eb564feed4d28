// Writes that have not ended: those that go on, and those that were cut off.
import { currentCall } from '../../../base/call.ts';
import type { Context } from '../../../context.ts';
import { isOrphan, type JournalFile, listFiles } from '../../../toolkit/journal/files.ts';
import { readEntry } from '../../../toolkit/journal/format.ts';
import { journalsOf } from '../../../toolkit/journal/journals.ts';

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
