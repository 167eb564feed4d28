export const HEADER_BYTES = 8;
const STDERR = 2;

const isHeader = (bytes: Buffer, at: number): boolean =>
  bytes.length - at >= HEADER_BYTES && (bytes[at] as number) <= 3 && bytes.readUIntBE(at + 1, 3) === 0;

export const isFramed = (start: Buffer): boolean => isHeader(start, 0);

export interface Frame {
  readonly isStderr: boolean;
  readonly payload: Buffer;
}

/**
 * Splits a log or exec stream into frames. A stream from a TTY has none and comes back as one. Content-Type does not
 * tell the two apart before Docker 23, so the first bytes do.
 */
export function splitFrames(bytes: Buffer): Frame[] {
  const frames: Frame[] = [];
  let at = 0;
  while (isHeader(bytes, at)) {
    const end = at + HEADER_BYTES + bytes.readUInt32BE(at + 4);
    frames.push({ isStderr: (bytes[at] as number) >= STDERR, payload: bytes.subarray(at + HEADER_BYTES, end) });
    at = end;
  }
  const isCutHeader = frames.length > 0 && bytes.length - at < HEADER_BYTES;
  if (at < bytes.length && !isCutHeader) frames.push({ isStderr: false, payload: bytes.subarray(at) });
  return frames;
}

/** The same for a stream that is known to have frames, a chunk at a time. A frame may come in several pieces. */
export function frameReader(): (chunk: Buffer) => Frame[] {
  const header = Buffer.alloc(HEADER_BYTES);
  let [headerBytes, payloadLeft] = [0, 0];
  return (chunk) => {
    const frames: Frame[] = [];
    for (let at = 0; at < chunk.length; ) {
      if (payloadLeft > 0) {
        const payload = chunk.subarray(at, at + payloadLeft);
        frames.push({ isStderr: (header[0] as number) >= STDERR, payload });
        [at, payloadLeft] = [at + payload.length, payloadLeft - payload.length];
        continue;
      }
      const taken = chunk.copy(header, headerBytes, at);
      [at, headerBytes] = [at + taken, (headerBytes + taken) % HEADER_BYTES];
      if (headerBytes === 0) payloadLeft = header.readUInt32BE(4);
    }
    return frames;
  };
}

/** Bytes are joined before decoding, since a frame may end inside a character. */
export const framesText = (frames: readonly Frame[]): string =>
  Buffer.concat(frames.map(({ payload }) => payload)).toString();

export function demultiplex(bytes: Buffer): { stdout: string; stderr: string } {
  const frames = splitFrames(bytes);
  return {
    stdout: framesText(frames.filter(({ isStderr }) => !isStderr)),
    stderr: framesText(frames.filter(({ isStderr }) => isStderr)),
  };
}
