import {
  appendFileSync,
  closeSync,
  existsSync,
  fdatasync,
  futimes,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
} from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { HEARTBEAT_MS, NO_OWNER, thisOwner } from './files.ts';

/** The file of one write, while this process owns it. Appending is synchronous, so that lines keep their order. */
export class EntryFile {
  private readonly descriptor: number;
  private readonly heartbeat: NodeJS.Timeout;
  readonly path: string;

  /** `name` is the id and the tool. With `from`, it takes that file over, which only one process can. */
  constructor(
    readonly folder: string,
    private readonly name: string,
    from?: string,
  ) {
    this.path = this.pathFor(thisOwner());
    if (from) renameSync(from, this.path);
    else mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.descriptor = openSync(this.path, 'a', 0o600);
    const beat = (): void => futimes(this.descriptor, new Date(), new Date(), () => {});
    this.heartbeat = setInterval(beat, HEARTBEAT_MS).unref();
    beat();
  }

  append(lines: readonly object[]): void {
    appendFileSync(this.descriptor, lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  }

  sync(): Promise<void> {
    return promisify(fdatasync)(this.descriptor);
  }

  /** Another process takes it over when this one has been silent, as after a sleep. */
  isTakenOver(): boolean {
    return !existsSync(this.path) && existsSync(this.folder);
  }

  /** `leave` keeps it for whoever comes next. */
  close(fate: 'leave' | 'remove'): void {
    clearInterval(this.heartbeat);
    closeSync(this.descriptor);
    if (fate === 'remove') rmSync(this.path, { force: true });
    else renameSync(this.path, this.pathFor(NO_OWNER));
  }

  private pathFor(owner: string): string {
    return join(this.folder, `${this.name}.${owner}.jsonl`);
  }
}
