// The journal of one write, in its first run or in a later one.
import { currentCall, isLooking, onTape, poll } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { messageOf, ToolError } from '../../base/errors.ts';
import type { Recorded } from '../../base/journal.ts';
import type { Config } from '../../config.ts';
import type { Answer, CallJournal } from '../../tool/types.ts';
import { EntryFile } from './entry-file.ts';
import { unwritable } from './files.ts';
import type { Header } from './format.ts';

export interface Keeper {
  readonly config: Config;
  /** The folder of the caller's writes. */
  folder(): Promise<string>;
  /** The write is on disk, and must be finished. */
  onStored(entry: Entry): void;
  /** Called before its file goes. */
  onEnded(entry: Entry, answer: Answer, isHeard: boolean): Promise<void>;
}

const REPLAY_LIMIT_MS = 10_000;

export class Entry implements CallJournal {
  hasBegun: boolean;
  readonly isResumed: boolean;
  /** Whether an earlier run is known to have changed something. */
  readonly hasChanged: boolean;
  file?: EntryFile;
  /** Whether another run is to follow. */
  isSuspended = false;
  private readonly earlier: Map<string, Recorded[]>;
  private readonly unreplayedChanges: Set<Recorded>;
  private unwritten: Recorded[] = [];
  private storing?: Promise<void>;
  private stopped?: ToolError;
  /** It goes on without a journal, or has ended. */
  private isDetached = false;

  constructor(
    private readonly keeper: Keeper,
    readonly id: string,
    readonly tool: string,
    readonly header: Header,
    resumed?: { readonly file: EntryFile; readonly records: readonly Recorded[] },
  ) {
    const records = resumed?.records ?? [];
    this.file = resumed?.file;
    this.hasBegun = this.isResumed = resumed !== undefined;
    this.hasChanged = records.some(({ change }) => change === 'made');
    this.earlier = groupBy(records.toReversed(), ({ key }) => key);
    this.unreplayedChanges = new Set(records.filter(({ change }) => change === 'intended'));
  }

  recall(key: string): Recorded | undefined {
    const found = this.earlier.get(key)?.pop();
    if (found) this.unreplayedChanges.delete(found);
    return found;
  }

  record(recorded: Recorded): void {
    if (this.stopped || this.isDetached) return;
    // A change that is only intended waits for `beforeChange`, which may yet turn it down.
    this.unwritten.push(recorded);
    if (this.file && recorded.change !== 'intended' && currentCall().committed) this.flushOrDetach();
  }

  async beforeChange(): Promise<void> {
    const call = currentCall();
    if (this.isResumed && !isLooking()) await this.awaitReplay();
    this.assertActive();
    if (this.file?.isTakenOver())
      this.stop('Another server has taken this write over.', `See its outcome with changes id=${this.id}.`);
    try {
      await this.store();
    } catch (error) {
      if (error instanceof ToolError) throw error;
      if (call.mayWrite && !call.committed) throw unwritable(this.keeper.config, error);
      this.detach(error);
    }
    this.hasBegun = true;
  }

  /** Nothing new is sent until all that was sent before has been passed again. */
  private async awaitReplay(): Promise<void> {
    // Steps that ran side by side may reach their ends one after the other.
    const { part } = currentCall();
    // Another part stands alone, and may be waiting for a lock.
    const isBehind = async (): Promise<boolean> =>
      [...this.unreplayedChanges].some((each) => each.part === undefined || each.part === part);
    const hasStrayed = await onTape(undefined, () => poll(isBehind, (behind) => !behind, REPLAY_LIMIT_MS));
    this.assertActive();
    if (hasStrayed) this.conclude();
    if (currentCall().committed) return;
    // They tell of what was about to be done.
    currentCall().notes.clear();
    this.stop(
      'It was cut off before its first change, so nothing was changed.',
      'Call it again if it is still wanted.',
    );
  }

  async store(): Promise<void> {
    if (this.isDetached) return;
    if (!this.file) {
      this.storing ??= this.create().finally(() => {
        this.storing = undefined;
      });
      await this.storing;
    }
    this.flush();
    await this.file?.sync();
  }

  private async create(): Promise<void> {
    const folder = await this.keeper.folder();
    if (this.isDetached) return;
    this.header.resource = currentCall().resource;
    this.file = new EntryFile(folder, `${this.id}.${this.tool}`);
    this.file.append([this.header]);
    this.keeper.onStored(this);
  }

  suspend(cause: ToolError): never {
    this.isSuspended ||= !this.stopped;
    return this.stop(
      `The write is unfinished, and its state is unknown: the link has been down for minutes. ${cause.problem}`,
      `Do not repeat it. It goes on when Portainer can be reached again; see its outcome with changes id=${this.id}.`,
    );
  }

  assertActive(): void {
    if (this.stopped) throw this.stopped;
  }

  conclude(): void {
    this.assertActive();
    if (this.unreplayedChanges.size > 0)
      this.stop(
        'It was cut off half-way, and could not be taken up again: this version or these settings take other steps.',
        `Look at what it left with diagnose and ${currentCall().check ?? 'a read of the same target'}.`,
      );
  }

  async end(answer: Answer, isHeard: boolean): Promise<void> {
    if (this.isSuspended) this.flushOrDetach();
    this.isDetached = true;
    await this.keeper.onEnded(this, answer, isHeard).finally(() => this.close(this.isSuspended ? 'leave' : 'remove'));
  }

  private stop(problem: string, next: string): never {
    this.stopped ??= new ToolError(problem, next);
    throw this.stopped;
  }

  private flush(): void {
    if (this.unwritten.length > 0) this.file?.append(this.unwritten.splice(0));
  }

  private flushOrDetach(): void {
    try {
      this.flush();
    } catch (error) {
      this.detach(error);
    }
  }

  /** Half of a journal is worse than none, and so is stopping half-way. */
  private detach(error: unknown): void {
    const call = currentCall();
    this.isDetached = true;
    this.close('remove');
    if (call.mayWrite) call.notes.add(`Its progress could not be stored (${messageOf(error)}), so it went on without.`);
  }

  private close(fate: 'leave' | 'remove'): void {
    const { file } = this;
    this.file = undefined;
    try {
      file?.close(fate);
    } catch {
      // Whoever finds it replays it, and finds nothing left to do.
    }
  }
}
