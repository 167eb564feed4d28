// All of a server's journals: it opens one for each write, and finishes those that others left.
import { randomBytes } from 'node:crypto';
import { truncateSync } from 'node:fs';
import { dirname } from 'node:path';
import { LRUCache } from 'lru-cache';
import { currentCall, readAs, sleep } from '../../base/call.ts';
import { messageOf } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { currentUser } from '../../portainer/version.ts';
import { maskText } from '../../secrets/text.ts';
import type { Arguments } from '../../tool/arguments.ts';
import type { Registry } from '../../tool/registry.ts';
import type { Answer, JournalSource } from '../../tool/types.ts';
import { saveRecord } from '../undo/record.ts';
import { currentTrail } from '../undo/trail.ts';
import { Answers, claimUntold, type Ended, removeExpired } from './answers.ts';
import { describeAsked } from './asked.ts';
import { Entry, type Keeper } from './entry.ts';
import { EntryFile } from './entry-file.ts';
import { isOrphan, type JournalFile, listFiles, userFolder } from './files.ts';
import { JOURNAL_FORMAT, readEntry } from './format.ts';
import { logWrite } from './write-log.ts';

/** Told of each write that this process must not take to its grave. */
export interface Guardian {
  watch(id: string, apiKey: string): void;
  release(id: string): void;
}

// A call lets a write that was left unfinished go first, since names may be swapped just then.
const HEAD_START_MS = 20_000;
const RETRY_AFTER_MS = 60_000;
const USER_LIMIT_MS = 30_000;

const ofServer = new WeakMap<Context, Journals>();
export const journalsOf = (ctx: Context): Journals => ofServer.get(ctx) as Journals;

export class Journals implements JournalSource {
  guardian?: Guardian;
  readonly answers: Answers;
  private readonly userIds = new LRUCache<string, number>({ max: 1000 });
  private readonly running = new Set<string>();
  private readonly resuming = new Set<string>();
  /** By key: the writes that are being finished, and what to say of those that were. */
  private readonly headStarts = new Map<string, Promise<unknown>>();
  private readonly untold = new Map<string, Map<string, Ended | JournalFile>>();

  constructor(
    private readonly ctx: Context,
    private readonly registry: () => Registry,
  ) {
    this.answers = new Answers(ctx.config);
    ofServer.set(ctx, this);
  }

  open(tool: string, args: Arguments, apiKey: string): Entry {
    const header = { format: JOURNAL_FORMAT, startedAt: new Date().toISOString(), args } as const;
    return new Entry(this.keeperFor(apiKey), randomBytes(4).toString('hex'), tool, header);
  }

  async catchUp(): Promise<void> {
    const { apiKey, mayWrite } = currentCall();
    if (mayWrite) await this.resumeOrphans(apiKey);
    await this.headStarts.get(apiKey);
  }

  async news(): Promise<string[]> {
    const { apiKey } = currentCall();
    const waiting = [...(this.untold.get(apiKey)?.values() ?? [])];
    this.untold.delete(apiKey);
    const ended = await Promise.all(waiting.map((each) => ('path' in each ? claimUntold(each) : each)));
    return ended.flatMap((each) => (each ? describeFinished(each) : []));
  }

  /** At the start of a server that has a key of its own. Calls wait for it. */
  resumeAtStart(apiKey: string): void {
    this.giveHeadStart(
      apiKey,
      this.resumeOrphans(apiKey).then((resumed) => Promise.all(resumed)),
    );
  }

  /** Takes up this user's writes that no process runs. It resolves once they are under way, to their ends. */
  async resumeOrphans(apiKey: string): Promise<Promise<unknown>[]> {
    const resumed: Promise<unknown>[] = [];
    try {
      const all = await listFiles(this.ctx.config);
      for (const file of all) {
        if (this.running.has(file.id) || !(file.isUntold || (await isOrphan(file)))) continue;
        if (file.userId !== (await this.userId(apiKey))) continue;
        if (file.isUntold) this.tell(apiKey, file);
        else if (this.registry().effectOf(file.tool)) resumed.push(this.resume(file, apiKey));
      }
    } catch (error) {
      this.ctx.log.warning('unfinished writes could not be looked at', { error: messageOf(error) });
      this.retryLater(apiKey);
    }
    if (resumed.length > 0) this.giveHeadStart(apiKey, Promise.all(resumed));
    return resumed;
  }

  isResuming(id: string): boolean {
    return this.resuming.has(id);
  }

  async folderOf(apiKey: string): Promise<string> {
    return userFolder(this.ctx.config, await this.userId(apiKey));
  }

  /** The caller's files, and their folder. */
  async filesOf(apiKey: string): Promise<{ folder: string; files: JournalFile[] }> {
    const userId = await this.userId(apiKey);
    const files = (await listFiles(this.ctx.config)).filter((file) => file.userId === userId);
    return { folder: userFolder(this.ctx.config, userId), files };
  }

  /** Waits until the write is over, whoever runs it, and takes it up if nobody does. Returns whether it is. */
  async awaitEnd(id: string, limitMs: number): Promise<boolean> {
    const { apiKey } = currentCall();
    for (const end = Date.now() + limitMs; ; await sleep(250)) {
      await this.resumeOrphans(apiKey);
      const isOpen =
        this.running.has(id) || (await this.filesOf(apiKey)).files.some((each) => each.id === id && each.owner);
      if (!isOpen || Date.now() >= end) return !isOpen;
    }
  }

  /** The caller has seen this write's answer. */
  async markTold(id: string, files: readonly JournalFile[]): Promise<void> {
    this.untold.get(currentCall().apiKey)?.delete(id);
    for (const file of files) if (file.id === id && file.isUntold) await claimUntold(file);
  }

  private async resume({ id, tool, path }: JournalFile, apiKey: string): Promise<void> {
    if (this.running.has(id)) return;
    for (const ids of [this.running, this.resuming]) ids.add(id);
    try {
      // It belongs to a later release, which can read it.
      const found = await readEntry(path);
      if (!found.header && found.length > 0) return;
      const file = new EntryFile(dirname(path), `${id}.${tool}`, path);
      const { header, records, length } = await readEntry(file.path);
      if (!header) return file.close('remove');
      truncateSync(file.path, length);
      const resumed = new Entry(this.keeperFor(apiKey), id, tool, header, { file, records });
      this.guardian?.watch(id, apiKey);
      this.ctx.log.audit('resume', { id, tool, resource: header.resource });
      await this.registry()
        .call(tool, header.args, { apiKey, resumed })
        .catch((error: unknown) => {
          // This release does not take its arguments.
          resumed.file?.close('leave');
          throw error;
        });
    } catch (error) {
      // Another server was quicker.
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT')
        this.ctx.log.warning('an unfinished write could not be taken up', { id, error: messageOf(error) });
    } finally {
      for (const ids of [this.running, this.resuming]) ids.delete(id);
    }
  }

  private keeperFor(apiKey: string): Keeper {
    return {
      config: this.ctx.config,
      folder: () => this.folderOf(apiKey),
      onStored: ({ id }) => {
        this.running.add(id);
        this.guardian?.watch(id, apiKey);
      },
      onEnded: (entry, answer, isHeard) =>
        Promise.all([this.keepAnswer(entry, apiKey, answer, isHeard), this.log(entry, apiKey, answer)])
          .then(() => {})
          .catch((error: unknown) => this.ctx.log.warning('an answer was not kept', { error: messageOf(error) }))
          .finally(() => {
            this.running.delete(entry.id);
            if (entry.isSuspended) this.retryLater(apiKey);
            else if (entry.file) this.guardian?.release(entry.id);
          }),
    };
  }

  private async log(
    { id, tool, header, file, isSuspended }: Entry,
    apiKey: string,
    { isError }: Answer,
  ): Promise<void> {
    const { committed, resource, touched = [] } = currentCall();
    if (!committed || isSuspended || file?.isTakenOver() || this.ctx.config.historySize === 0) return;
    const asked = maskText(describeAsked(header.args), { ...this.ctx.policy(), expose: false });
    const { steps, cannot } = currentTrail();
    const undo = steps.length > 0 || (cannot === undefined ? undefined : { cannot });
    const whose = { userId: await this.userId(apiKey), id, target: JSON.stringify(touched[0] ?? tool) };
    if (undo === true) await saveRecord(this.ctx.config, whose, steps);
    await logWrite(await this.folderOf(apiKey), {
      ...{ format: JOURNAL_FORMAT, id, tool, startedAt: header.startedAt, endedAt: new Date().toISOString() },
      ...{ isError, resource, asked, undo, things: touched },
    });
  }

  private async keepAnswer(entry: Entry, apiKey: string, answer: Answer, isHeard: boolean): Promise<void> {
    const { id, tool, file, isResumed, isSuspended } = entry;
    if (isHeard || isSuspended || !file || file.isTakenOver() || !currentCall().mayWrite) return;
    const { config } = this.ctx;
    const { args: _, ...summary } = entry.header;
    const shown = { isExposed: config.exposeValues || config.exposePlainValues, isOnlyPlain: config.exposePlainValues };
    const ended = { id, tool, ...summary, ...answer, ...shown };
    const isStored = config.historySize > 0;
    if (isResumed && !isStored) this.tell(apiKey, ended);
    await this.answers.keep(file.folder, ended, isResumed);
    const { files } = await this.filesOf(apiKey);
    for (const each of files) if (each.isUntold) this.tell(apiKey, each);
    await removeExpired(files);
  }

  private tell(apiKey: string, what: Ended | JournalFile): void {
    this.untold.set(apiKey, (this.untold.get(apiKey) ?? new Map()).set(what.id, what));
  }

  private giveHeadStart(apiKey: string, finishing: Promise<unknown>): void {
    const limited = Promise.race([finishing, new Promise((resolve) => setTimeout(resolve, HEAD_START_MS).unref())]);
    this.headStarts.set(apiKey, Promise.all([this.headStarts.get(apiKey), limited]));
  }

  private retryLater(apiKey: string): void {
    setTimeout(() => this.resumeOrphans(apiKey), RETRY_AFTER_MS).unref();
  }

  private async userId(apiKey: string): Promise<number> {
    const id = this.userIds.get(apiKey) ?? (await readAs(apiKey, USER_LIMIT_MS, () => currentUser(this.ctx))).Id;
    this.userIds.set(apiKey, id);
    return id;
  }
}

function describeFinished({ id, tool, resource, isError }: Ended): string {
  const what = `An earlier ${tool}${resource ? ` of ${resource}` : ''} was cut off`;
  return `${what}, and has now ${isError ? 'ended with an error' : 'been finished'}. See its answer with changes id=${id}.`;
}
