// Loading the source through tsx costs each test file two seconds. Bundled once for all, it costs a fifth of that.
import { readFileSync, rmSync } from 'node:fs';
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

/** Returns the path of each compiled file. */
export async function compileTests(files: readonly string[]): Promise<string[]> {
  rmSync(FOLDER, { recursive: true, force: true });
  await build({
    entryPoints: [...files],
    outbase: '.',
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
  return files.map((file) => `${FOLDER}/${file.replace(/\.ts$/, '.js')}`);
}
