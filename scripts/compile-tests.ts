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

// It takes as long as any of the others, so it gets a bundle to itself.
const SWEEP = 'test/sweep.test.ts';

/** Returns the path of each bundle. */
export async function compileTests(files: readonly string[], count: number): Promise<string[]> {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER);
  const others = files.filter((file) => file !== SWEEP);
  const hands = Array.from({ length: count }, (_, hand) => others.filter((_file, index) => index % count === hand));
  const entryPoints = [files.filter((file) => file === SWEEP), ...hands]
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
