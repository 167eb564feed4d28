import { currentCall } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { refuse, ToolError, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { bytes } from '../../output/format.ts';
import { joinResults } from '../../output/join.ts';
import { type Result, text } from '../../output/result.ts';
import { maskedFileDiff } from '../../secrets/diff.ts';
import { environmentById } from '../../toolkit/environments.ts';
import { refuseOvertaken } from '../../toolkit/undo/states.ts';
import { currentTrail } from '../../toolkit/undo/trail.ts';
import { withDiff } from '../../toolkit/with-diff.ts';
import { StartOver, write } from '../../toolkit/write.ts';
import { controlContainers } from '../containers/control.ts';
import { onFirst } from './disks/disk.ts';
import { Visit } from './disks/visit.ts';
import { FileHistory } from './history.ts';
import { openPlace } from './places/open.ts';
import { type Change, type Current, type FileWrite, lastingNote, planChange, readCurrent } from './plan.ts';
import { documentOf } from './text/document.ts';

export async function writeFile(
  ctx: Context,
  { restart, ...args }: FileWrite & { restart?: boolean },
): Promise<Result> {
  if (!restart) return (await changeFile(ctx, args, false)).result;
  const container =
    args.container ?? refuse('restart needs container.', 'Leave it out, and restart what uses the file afterwards.');
  const { result, environment } = await changeFile(ctx, args, true);
  const restarted = await controlContainers(ctx, { container: [container], environment, action: 'restart' }).catch(
    (error: unknown) => {
      if (!(error instanceof ToolError)) throw error;
      return text(`It was not restarted. ${error.message}`, { failed: true });
    },
  );
  return joinResults(ctx.policy(), [result, restarted]);
}

async function changeFile(
  ctx: Context,
  args: FileWrite,
  restarts: boolean,
): Promise<{ result: Result; environment: string }> {
  const hasText = args.content !== undefined || Boolean(args.edits?.length);
  if (hasText === (args.revision !== undefined))
    refuse(
      hasText ? 'revision does not go with edits or content.' : 'No change was asked for.',
      'Pass edits, content or revision.',
    );
  const visit = new Visit(ctx);
  const { place, path } = await openPlace(ctx, visit, args);
  const historyOf = ({ spot }: Current): FileHistory =>
    new FileHistory(ctx.config, place.environment.Id, spot.identity);
  // A step has helpers of its own, since those of a run that was cut off may be gone when it is taken up.
  const step = <T>(key: string, work: () => Promise<T>): Promise<T> => durableStep(key, () => visit.during(work));
  const { container, volume, pod, workload, namespace } = args;
  const target = { environment: place.environment.Name, container, volume, pod, workload, namespace, path };

  let revision: number | undefined;
  const result = await write<Current, Change>(ctx, {
    locks: place.locks,
    resource: `file ${path} in ${place.label}`,
    check: 'file_read',
    read: () => step('read file', () => readCurrent(place, path, args)),
    async plan(current) {
      await refuseIfChanged(ctx, current);
      return planChange(ctx, current, historyOf(current), args);
    },
    wayBack: ({ after, isSame }) => ({
      steps: isSame
        ? []
        : [
            {
              call: { tool: 'file_write', args: { ...target, revision } },
              left: { content: after?.toString('base64') },
            },
          ],
    }),
    preview: (change, current) => answer(ctx, change, current, 'planned', [lastingNote(current.spot)]),
    async apply(change, current) {
      if (change.isSame) return answer(ctx, change, current, 'done', []);
      const { spot } = current;
      const history = historyOf(current);
      const earlier = { change: currentCall().journal?.id, target, content: current.content ?? null };
      revision = await durableStep('keep file', () => history.record(earlier));
      const wayBack = revision && `The earlier state is kept: file_write with revision: ${revision} puts it back.`;
      const call = currentCall();
      async function replace(): Promise<'written' | 'overtaken' | 'unsure'> {
        call.hasLostReply = call.journal?.isResumed;
        if (await onFirst(place.disks(spot, 'write'), (disk) => disk.replace({ file: spot.entry, ...change })))
          return 'written';
        // An earlier try may have arrived before the other writer did.
        return call.hasLostReply ? 'unsure' : 'overtaken';
      }
      const forget = async (): Promise<void> => void (revision && (await history.forget(revision)));
      const outcome = await step('write file', replace).catch(async (error: unknown) => {
        if (!call.committed) await forget();
        else if (wayBack && error instanceof ToolError) ctx.note(wayBack);
        throw error;
      });
      if (outcome === 'overtaken') {
        await forget();
        throw new StartOver();
      }
      if (outcome === 'unsure')
        toolError(
          `The write to ${current.name} was interrupted, and something else has changed the file since. It may already hold this change, which was not made again.`,
          `See it with file_read. ${wayBack || ''}`.trim(),
        );
      return answer(ctx, change, current, 'done', [
        change.after && lastingNote(spot),
        restarts ? undefined : place.reload,
        wayBack || undefined,
      ]);
    },
  });
  return { result, environment: environmentById(place.environment.Id) };
}

/** An undo must find the file as the write left it. */
async function refuseIfChanged(ctx: Context, { name, content }: Current): Promise<void> {
  const { left } = currentTrail();
  if (!left || left.content === content) return;
  const [then, now] = [left.content, content].map((each) => documentOf(Buffer.from(String(each ?? ''), 'base64')).text);
  const diff = await maskedFileDiff(then ?? '', now ?? '', ctx.policy());
  refuseOvertaken(
    `file ${name}`,
    content === undefined ? ['it no longer exists'] : (diff || 'its bytes differ').split('\n'),
  );
}

const VERBS = {
  planned: { make: 'Would make', change: 'Would change', remove: 'Would remove' },
  done: { make: 'Made', change: 'Changed', remove: 'Removed' },
} as const;

function answer(
  ctx: Context,
  change: Change,
  { name, spot }: Current,
  when: keyof typeof VERBS,
  notes: (string | undefined)[],
): Result {
  const { before, after, diff, isSame } = change;
  if (isSame) return text(`${name} is already so. Nothing was changed.`);
  const verb = VERBS[when][!after ? 'remove' : before ? 'change' : 'make'];
  const size = after && !before ? ` (${bytes(after.length)})` : '';
  const source =
    spot.mount?.kind === 'storage' && !name.includes(spot.mount.source) ? `, in the ${spot.mount.source}` : '';
  return text(withDiff(ctx, `${verb} ${name}${size}${source}.`, diff && after ? [diff] : []), { notes });
}
