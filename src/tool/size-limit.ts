import { Transform } from 'node:stream';

const NEWLINE = 10;
// A request's id comes before its parameters or after them.
const EDGE_BYTES = 200;
const ID = /^\s*\{(?:[^{]*?)"id"\s*:\s*(\d+|"[^"\\]*")|"id"\s*:\s*(\d+|"[^"\\]*")(?:[^{}]*)\}\s*$/;

/** Passes on each line of at most `limit` bytes. Of a longer one it keeps nothing, and reports the id if it has one. */
export function limitLines(limit: number, onTooLong: (id: string | number | undefined) => void): Transform {
  let pieces: Buffer[] = [];
  let size = 0;
  const edges = (): Buffer[] => {
    const all = Buffer.concat(pieces);
    return [Buffer.from(all.subarray(0, EDGE_BYTES)), Buffer.from(all.subarray(-EDGE_BYTES))];
  };
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      for (let start = 0; start < chunk.length; ) {
        const end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length;
        pieces.push(chunk.subarray(start, end));
        size += end - start;
        start = end;
        if (size > limit) pieces = edges();
        if (chunk[end - 1] !== NEWLINE) continue;
        const line = Buffer.concat(pieces);
        if (size <= limit) this.push(line);
        else onTooLong(idIn(line.toString()));
        [pieces, size] = [[], 0];
      }
      done();
    },
  });
}

function idIn(edges: string): string | number | undefined {
  const [, first, id = first] = ID.exec(edges) ?? [];
  return id === undefined ? undefined : JSON.parse(id);
}
