// The top of dist/main.js. Compiling the program is nearly half of a start, and Node 20 cannot cache that for an entry
// file. So the program stands in a comment on the last line, and is compiled here with the cache that the build made.
// Without that file, or under another version of Node, it is simply compiled.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Script } from 'node:vm';

declare const CACHE_NAME: string;

const file = readFileSync(__filename);
const program = file.toString('latin1', file.lastIndexOf('\n//') + '\n//'.length);
const cache = join(__dirname, CACHE_NAME);

export const script = new Script(program, {
  filename: __filename,
  cachedData: existsSync(cache) ? readFileSync(cache) : undefined,
});
script.runInThisContext()(require, __filename);
