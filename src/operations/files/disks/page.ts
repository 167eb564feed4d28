import type { Policy } from '../../../secrets/mask.ts';
import { maskText } from '../../../secrets/text.ts';
import type { Entry, Listing, Window } from './disk.ts';
import { holdsAny } from './lines.ts';

const SPARE_ROOM = 2000;

/** Keeps one page, in the order of their names, of entries that arrive in any order. */
export class Page {
  private kept: Entry[] = [];
  private total = 0;

  constructor(
    private readonly window: Window,
    private readonly policy: Policy,
  ) {}

  add(entry: Entry): void {
    const { words, offset, limit } = this.window;
    if (words && !(holdsAny(entry.path, words) && holdsAny(maskText(entry.path, this.policy), words))) return;
    this.total++;
    if (this.kept.push(entry) > 2 * (offset + limit) + SPARE_ROOM) this.prune();
  }

  listing(): Listing {
    this.prune();
    const entries = this.kept.slice(this.window.offset);
    return { entries: this.window.isFromEnd ? entries.reverse() : entries, total: this.total };
  }

  private prune(): void {
    const { offset, limit, isFromEnd } = this.window;
    this.kept = this.kept.sort((a, b) => (a.path < b.path === isFromEnd ? 1 : -1)).slice(0, offset + limit);
  }
}
