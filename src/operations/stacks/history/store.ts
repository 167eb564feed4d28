import { createHash } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { durableStep } from '../../../base/durable.ts';
import { messageOf, refuse } from '../../../base/errors.ts';
import { tryParseJson } from '../../../base/json.ts';
import type { Context } from '../../../context.ts';
import { FORMAT_VERSION, type Revision, type RevisionEvent, revisionFile, type Snapshot } from './format.ts';

export const DAYS_DELETED_STACKS_ARE_KEPT = 30;
const DAY_MS = 86_400_000;

export interface HistorySettings {
  stateDir: string;
  /** Earlier revisions kept for each stack, besides the current one. 0 stores nothing. */
  revisions: number;
  portainerUrl: string;
}

/** Taken from a stack that Portainer returned to the caller: having it is the permission to see its history. */
export interface StackIdentity {
  Id: number;
  CreationDate: number;
}

export interface Viewer {
  userId: number;
  isAdministrator: boolean;
}

export interface DeletedStack {
  identity: StackIdentity;
  /** Oldest first. */
  revisions: Revision[];
  last: Revision;
}

export function stackHistory({ config }: Context): History {
  const portainerUrl = config.url.origin + config.url.prefix;
  return new History({ stateDir: config.stateDir, revisions: config.historySize, portainerUrl });
}

/** Earlier states of stacks, one file for each revision. The files hold secrets, so only their owner may read them. */
export class History {
  readonly isEnabled: boolean;
  private readonly root: string;
  /** One write asks for the latest several times. */
  private lastRead?: { file: string; revision?: Revision };

  constructor(private readonly settings: HistorySettings) {
    const instance = createHash('sha256').update(settings.portainerUrl).digest('hex').slice(0, 16);
    this.root = join(settings.stateDir, 'stacks', instance);
    this.isEnabled = settings.revisions > 0;
  }

  /** Oldest first. A file that is damaged, or in a format we do not know, is left out. */
  revisions(stack: StackIdentity): Promise<Revision[]> {
    return durableStep(`revisions ${keyOf(stack)}`, () => this.readAll(stack));
  }

  private async readAll(stack: StackIdentity): Promise<Revision[]> {
    const revisions = await Promise.all((await this.numbers(stack)).map((number) => this.read(stack, number)));
    return revisions.filter((revision) => revision !== undefined);
  }

  /** Undefined when there is none, or its file is damaged. */
  latest(stack: StackIdentity): Promise<Revision | undefined> {
    return durableStep(`latest revision ${keyOf(stack)}`, () => this.readLatest(stack));
  }

  private async readLatest(stack: StackIdentity): Promise<Revision | undefined> {
    const number = (await this.numbers(stack)).at(-1);
    if (number === undefined) return undefined;
    const file = this.file(stack, number);
    if (this.lastRead?.file !== file) this.lastRead = { file, revision: await this.read(stack, number) };
    return this.lastRead.revision;
  }

  /** Adds a revision and returns its number. Call it while holding the stack's lock. */
  async record(stack: StackIdentity, snapshot: Snapshot, event: RevisionEvent): Promise<number | undefined> {
    if (!this.isEnabled) return undefined;

    const numbers = await this.numbers(stack);
    const number = (numbers.at(-1) ?? 0) + 1;
    await this.save(stack, {
      ...snapshot,
      ...event,
      number,
      format: FORMAT_VERSION,
      savedAt: new Date().toISOString(),
    });
    for (const old of numbers.slice(0, -this.settings.revisions)) await rm(this.file(stack, old), { force: true });
    return number;
  }

  /** Writes a revision under its number, in today's format. */
  async save(stack: StackIdentity, { number, ...revision }: Revision): Promise<void> {
    const { default: writeFileAtomic } = await import('write-file-atomic');
    const text = JSON.stringify({ ...revision, format: FORMAT_VERSION });
    this.lastRead = undefined;
    await this.writing(async () => {
      await this.makeFolder(stack);
      await writeFileAtomic(this.file(stack, number), text, { mode: 0o600 });
    });
  }

  /**
   * Stacks that `viewer` may bring back, newest first. `living` is Portainer's list of stacks for that viewer. Only an
   * administrator's list is complete, so only they are offered stacks that were deleted in Portainer itself.
   */
  async deleted(viewer: Viewer, living: readonly StackIdentity[]): Promise<DeletedStack[]> {
    const alive = new Set(living.map(keyOf));
    const found: DeletedStack[] = [];
    for await (const stack of this.stacks((identity) => !alive.has(keyOf(identity)))) {
      const isGone = viewer.isAdministrator || stack.last.event === 'delete';
      if (isGone && isExpired(stack.last)) await this.forget(stack.identity);
      else if (viewer.isAdministrator || stack.last.deletedBy === viewer.userId) found.push(stack);
    }
    return found.sort((a, b) => b.last.savedAt.localeCompare(a.last.savedAt));
  }

  /** Hands a deleted stack's revisions, less the record of its deletion, to the stack that replaces it. */
  async inherit({ identity, revisions }: DeletedStack, heir: StackIdentity): Promise<void> {
    await this.makeFolder(heir);
    // An earlier run may have moved some already.
    for (const number of await this.numbers(identity))
      if (revisions.some((each) => each.number === number && each.event !== 'delete'))
        await rename(this.file(identity, number), this.file(heir, number));
    await this.forget(identity);
  }

  private async makeFolder(stack: StackIdentity): Promise<void> {
    await mkdir(this.folder(stack), { recursive: true, mode: 0o700 });
  }

  private async forget(stack: StackIdentity): Promise<void> {
    await rm(this.folder(stack), { recursive: true, force: true });
  }

  /** The stacks with revisions on this environment, whose images and volumes a cleanup must keep. */
  async keptOn(environmentId: number): Promise<DeletedStack[]> {
    const kept: DeletedStack[] = [];
    for await (const stack of this.stacks(() => true)) {
      const revisions = stack.revisions.filter((revision) => revision.environmentId === environmentId);
      if (revisions.length > 0 && !(stack.last.event === 'delete' && isExpired(stack.last)))
        kept.push({ ...stack, revisions });
    }
    return kept;
  }

  private async *stacks(isWanted: (identity: StackIdentity) => boolean): AsyncGenerator<DeletedStack> {
    for (const name of await this.entries(this.root)) {
      const [, id, created] = /^(\d+)-(\d+)$/.exec(name) ?? [];
      const identity = { Id: Number(id), CreationDate: Number(created) };
      if (!id || !isWanted(identity)) continue;
      const revisions = await this.readAll(identity);
      const last = revisions.at(-1);
      if (last) yield { identity, revisions, last };
    }
  }

  private async read(stack: StackIdentity, number: number): Promise<Revision | undefined> {
    const text = await readFile(this.file(stack, number), 'utf8').catch(() => '');
    const { data } = revisionFile.safeParse(tryParseJson(text));
    return data && { ...data, number };
  }

  private async numbers(stack: StackIdentity): Promise<number[]> {
    const names = (await this.entries(this.folder(stack))).filter((name) => /^\d+\.json$/.test(name));
    return names.map((name) => Number.parseInt(name, 10)).sort((a, b) => a - b);
  }

  private async entries(folder: string): Promise<string[]> {
    return this.isEnabled ? readdir(folder).catch(() => []) : [];
  }

  private async writing<T>(write: () => Promise<T>): Promise<T> {
    try {
      return await write();
    } catch (error) {
      refuse(
        `Cannot keep the stack's history in ${this.settings.stateDir}: ${messageOf(error)}.`,
        'Set PORTAINER_MCP_STATE_DIR to a writable folder, or PORTAINER_MCP_HISTORY=0 to work without undo.',
      );
    }
  }

  private folder(stack: StackIdentity): string {
    return join(this.root, keyOf(stack));
  }

  private file(stack: StackIdentity, number: number): string {
    return join(this.folder(stack), `${number}.json`);
  }
}

/** Portainer gives an id out again after a restore or a reinstall; the creation time tells the two stacks apart. */
function keyOf({ Id, CreationDate }: StackIdentity): string {
  return `${Number(Id)}-${Number(CreationDate)}`;
}

function isExpired(revision: Revision): boolean {
  return Date.now() - Date.parse(revision.savedAt) > DAYS_DELETED_STACKS_ARE_KEPT * DAY_MS;
}
