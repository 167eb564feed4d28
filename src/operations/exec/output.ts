import type { Context } from '../../context.ts';

export interface Executed {
  /** Where it ran, in words. */
  readonly target: string;
  readonly stdout: string;
  readonly stderr: string;
  /** Undefined where the command had not ended. */
  readonly exitCode: number | undefined;
  readonly timedOut: boolean;
  /** After a timeout: whether the command is known to have been ended. */
  readonly wasEnded?: boolean;
}

export type Run = (argv: readonly string[]) => Promise<Executed>;

const MOST_OUTPUT_MIB = 1;
const LONGEST_SECRET = 4096;

/** Keeps the first bytes of a stream, and says so once more arrive. */
export class Output {
  private readonly chunks: Buffer[] = [];
  private room = MOST_OUTPUT_MIB * 2 ** 20;

  constructor(private readonly ctx: Context) {}

  add(chunk: Buffer): undefined {
    if (this.room >= 0) this.chunks.push(chunk);
    this.room -= chunk.length;
  }

  bytes(): Buffer {
    return Buffer.concat(this.chunks);
  }

  /** `decoded` is the text of some or all of `bytes()`. */
  text(decoded = this.bytes().toString()): string {
    // /proc/1/environ ends each variable with a NUL. As lines, they can be read and masked.
    const text = decoded.replace(/\0(?=[\w.-]{1,200}=)/g, '\n');
    if (this.room >= 0) return text;
    this.ctx.note(`Only the first ${MOST_OUTPUT_MIB} MiB of output was kept. Filter it in the command.`);
    // The cut may fall inside a secret, which could then not be recognised.
    return text.slice(0, text.lastIndexOf('\n') + 1 || -LONGEST_SECRET);
  }
}
