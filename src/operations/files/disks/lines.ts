const LINE_FEED = 10;

/** Of a longer line in a large file, only this much is read. */
export const LONGEST_LINE = 32 * 1024;

export function holdsAny(text: string, words: readonly string[]): boolean {
  const folded = text.toLowerCase();
  return words.some((word) => folded.includes(word));
}

export interface Splitter {
  /** False once `onPiece` has returned that. */
  add(chunk: Buffer): boolean;
  end(): void;
}

/** Cuts a stream at each `separator`. The first `skipped` pieces are only counted. */
export function splitter(
  onPiece: (text: string, number: number) => boolean,
  { separator = LINE_FEED, skipped = 0 } = {},
): Splitter {
  let [pending, pendingBytes, number, isOpen] = [[] as Buffer[], 0, 0, true];
  const flush = (): void => {
    const text = String(pending.length === 1 ? pending[0] : Buffer.concat(pending));
    [pending, pendingBytes] = [[], 0];
    isOpen = onPiece(text, number);
  };
  return {
    add(chunk) {
      for (let at = 0; isOpen && at < chunk.length; ) {
        const found = chunk.indexOf(separator, at);
        const end = found < 0 ? chunk.length : found;
        if (number >= skipped && pendingBytes < LONGEST_LINE) {
          const kept = chunk.subarray(at, Math.min(end, at + LONGEST_LINE - pendingBytes));
          pending.push(kept);
          pendingBytes += kept.length;
        }
        if (found >= 0 && ++number > skipped) flush();
        at = end + 1;
      }
      return isOpen;
    },
    end() {
      number++;
      if (isOpen && pendingBytes > 0) flush();
    },
  };
}
