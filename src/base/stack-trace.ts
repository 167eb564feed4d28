import { existsSync, readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';

const FRAME = /(file:\/\/\/\S+\.js):(\d+):(\d+)/g;

/**
 * An error's stack, with each place in the bundle given as one in our source. Node could do that, but it would read
 * the maps at every start, and unpack them for the first socket that closes.
 */
export function stackTrace({ stack = '', message }: Error): string {
  const maps = new Map<string, SourceMap>();
  // The message may quote upstream text, which must name no file to read.
  const framesAt = stack.indexOf(message) + message.length;
  const frames = stack.slice(framesAt).replace(FRAME, (place, file: string, line: string, column: string) => {
    const url = new URL(`${file}.map`);
    if (!existsSync(url)) return place;
    const map = maps.get(file) ?? new SourceMap(JSON.parse(readFileSync(url, 'utf8')));
    maps.set(file, map);
    const origin = map.findOrigin(Number(line), Number(column));
    return 'fileName' in origin ? `${origin.fileName.replace(/^(\.\.\/)+/, '')}:${origin.lineNumber}` : place;
  });
  return stack.slice(0, framesAt) + frames;
}
