import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build, type Metafile, type Plugin } from 'esbuild';
import { COMMON_JS } from './common-js.ts';

// Code that the SDK and zod load at start and that we never reach: validation of elicited input, JSON Schema for
// zod 3, and error messages in other languages.
const UNUSED: readonly (readonly [RegExp, string])[] = [
  [/validation[\\/]ajv-provider\.js$/, 'export class AjvJsonSchemaValidator {}'],
  [/zod-to-json-schema[\\/]dist[\\/]esm[\\/]index\.js$/, 'export const zodToJsonSchema = undefined;'],
  [/zod[\\/]v4[\\/]locales[\\/]index\.js$/, 'export {};'],
];

const withoutUnused: Plugin = {
  name: 'without-unused',
  setup(bundler) {
    const unmatched = new Set(UNUSED.map(([filter]) => filter));
    for (const [filter, contents] of UNUSED) {
      bundler.onLoad({ filter }, () => {
        unmatched.delete(filter);
        return { contents };
      });
    }
    bundler.onEnd(() => ({ errors: [...unmatched].map((filter) => ({ text: `The stub ${filter} matches no file` })) }));
  },
};

rmSync('dist', { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: { main: 'src/launch.ts' },
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  sourcemap: true,
  sourcesContent: false,
  banner: { js: COMMON_JS },
  metafile: true,
  logLevel: 'warning',
  plugins: [withoutUnused],
});
// esbuild escapes all but regular expressions and comments, and one wide character doubles a chunk's size in memory.
for (const path of Object.keys(metafile.outputs).filter((each) => each.endsWith('.js'))) {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  writeFileSync(path, readFileSync(path, 'utf8').replace(/[\u0080-\uffff]/g, escaped));
}
chmodSync('dist/main.js', 0o755);
writeFileSync('dist/package.json', '{ "type": "module" }\n');
writeFileSync('dist/THIRD_PARTY_LICENSES.txt', licences(metafile));

/** The bundle holds other people's code, so their licences travel with it. */
function licences({ outputs }: Metafile): string {
  const bundled = Object.values(outputs).flatMap(({ inputs }) =>
    Object.entries(inputs).filter(([, input]) => input.bytesInOutput > 0),
  );
  const folders = new Set(bundled.flatMap(([path]) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...folders].sort().map((folder) => {
    const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
    const { name, license } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
    return `${name}\n\n${licence ? readFileSync(`${folder}/${licence}`, 'utf8') : license}`;
  });
  return notices.join(`\n${'-'.repeat(80)}\n`);
}
