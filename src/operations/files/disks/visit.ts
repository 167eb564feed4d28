import { lookingAtFiles, uncancelled } from '../../../base/call.ts';
import type { Context } from '../../../context.ts';
import { OverLimit } from '../../../portainer/limits/enforce.ts';
import { Unserved } from './disk.ts';

/** A helper ends by itself after this, should we die before we remove it. */
export const VISIT_SECONDS = 900;

/** The commands and helpers of one look at files, or of one change. */
export class Visit {
  private readonly opened = new Map<string, Promise<unknown>>();
  private readonly endings: (() => Promise<unknown>)[] = [];

  constructor(private readonly ctx: Context) {}

  /** Lets `work` run a fixed command, which takes requests that a read may not otherwise send. */
  async running<T>(isChange: boolean, work: () => Promise<T>): Promise<T> {
    if (this.ctx.config.readOnly)
      throw new Unserved(
        'This needs a command or a helper on the host, and a read-only server runs neither.',
        'Read a file of a Docker container, or a ConfigMap with k8s_inspect.',
      );
    if (isChange) return work();
    // Outside the write scope the server is read-only too, and the archive route may still serve.
    return lookingAtFiles(work).catch((error: unknown) => {
      if (!(error instanceof OverLimit)) throw error;
      throw new Unserved(
        `This needs a command or a helper there. ${error.problem}`,
        'Read a file of a Docker container, or a ConfigMap with k8s_inspect.',
      );
    });
  }

  once<T>(key: string, open: () => Promise<T>): Promise<T> {
    if (!this.opened.has(key)) this.opened.set(key, open());
    return this.opened.get(key) as Promise<T>;
  }

  atEnd(ending: () => Promise<unknown>): void {
    this.endings.push(ending);
  }

  /** Runs `work`, and then removes what it opened. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } finally {
      await Promise.allSettled(this.opened.values());
      this.opened.clear();
      await uncancelled(() => lookingAtFiles(() => Promise.all(this.endings.splice(0).map((end) => end()))));
    }
  }
}
