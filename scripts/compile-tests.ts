// A process for each test file spends most of its time loading and warming up the same source. So the files are dealt
// out to a few bundles, which run side by side.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { COMMON_JS } from './common-js.ts';

const FOLDER = '.compiled';

/** Tests find their fixtures from where their source is. */
const ownAddress: Plugin = {
  name: 'own-address',
  setup(bundler) {
    bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path).href)),
      loader: 'ts',
    }));
  },
};

/** The runner ends a process once the tests that it knows are done, so the files after such a one would never run. */
const awaitsWhileLoading = (file: string): boolean => /^((const|let) [^=]+= )?await /m.test(readFileSync(file, 'utf8'));

/** Returns the path of each bundle. */
export async function compileTests(files: readonly string[], count: number): Promise<string[]> {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER);
  const alone = files.filter(awaitsWhileLoading);
  const others = files.filter((file) => !alone.includes(file));
  const hands = Array.from({ length: count }, (_, hand) => others.filter((_file, index) => index % count === hand));
  const entryPoints = [...alone.map((file) => [file]), ...hands]
    .filter((hand) => hand.length > 0)
    .map((hand, index) => {
      const entry = `${FOLDER}/tests-${index}.ts`;
      writeFileSync(entry, hand.map((file) => `import '../${file}';\n`).join(''));
      return entry;
    });
  await build({
    entryPoints,
    outdir: FOLDER,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    external: ['esbuild', '@anthropic-ai/mcpb', 'gpt-tokenizer'],
    sourcemap: true,
    sourcesContent: false,
    banner: { js: COMMON_JS },
    logLevel: 'warning',
    plugins: [ownAddress],
  });
  return entryPoints.map((entry) => entry.replace(/\.ts$/, '.js'));
}
