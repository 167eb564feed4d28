// changes with an id: the answer of one write.
import { currentCall, timeLeft } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { age } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { Cleared } from '../../../secrets/mask.ts';
import { DAYS_ANSWERS_ARE_KEPT } from '../../../toolkit/journal/answers.ts';
import { journalsOf } from '../../../toolkit/journal/journals.ts';
import type { LoggedWrite } from '../../../toolkit/journal/write-log.ts';
import { openWrites } from './open-writes.ts';
import { ownWrites } from './own-writes.ts';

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
  const logged = ended ? undefined : (await ownWrites(ctx)).find((each) => each.id === id);
  if (logged) return text(describeLogged(logged), { failed: logged.isError });
  if (!ended)
    refuse(
      `No write of this user has the id "${id.slice(0, 40)}". An answer is kept for ${DAYS_ANSWERS_ARE_KEPT} days, or with PORTAINER_MCP_HISTORY=0 by its own server alone.`,
      'List them with changes, or read the state of what it changed.',
    );
  await journals.markTold(id, files);
  const [answer = '', ...notes] = ended.blocks;
  if (ended.isExposed && !ctx.config.exposeValues && !(ended.isOnlyPlain && ctx.config.exposePlainValues))
    return text(`It ${ended.isError ? 'failed' : 'is done'}. Its answer may hold values that this server hides.`, {
      failed: ended.isError,
    });
  return text(new Cleared(answer), { failed: ended.isError, notes: notes.flatMap((block) => block.split('\n')) });
}

function describeLogged({ tool, resource, asked, isError, endedAt }: LoggedWrite): string {
  const what = [tool, resource && `of ${resource}`, asked && `(${asked})`].filter(Boolean).join(' ');
  return `${what} ${isError ? 'failed' : 'was done'} ${age(endedAt)} ago. Its answer is not kept; read the state of what it changed.`;
}
