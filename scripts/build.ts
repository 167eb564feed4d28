import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { build, type Plugin } from 'esbuild';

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
    for (const [filter, contents] of UNUSED) bundler.onLoad({ filter }, () => ({ contents }));
  },
};

const outfile = 'dist/main.js';
const { metafile } = await build({
  metafile: true,
  entryPoints: ['src/main.ts'],
  outfile,
  bundle: true,
  minify: true,
  platform: 'node',
  target: 'node20',
  format: 'esm',
  banner: {
    js: "#!/usr/bin/env node\nimport{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);",
  },
  // write-file-atomic mixes this into the names of its temporary files.
  define: { __filename: 'import.meta.url' },
  plugins: [withoutUnused],
  logLevel: 'warning',
});
chmodSync(outfile, 0o755);

// The bundle holds other people's code, so their licences travel with it.
const bundled = Object.entries(metafile.outputs[outfile]?.inputs ?? {}).filter(([, input]) => input.bytesInOutput > 0);
const folders = new Set(bundled.flatMap(([path]) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
const notices = [...folders].sort().map((folder) => {
  const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  const { name, license } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
  return `${name}\n\n${licence ? readFileSync(`${folder}/${licence}`, 'utf8') : license}`;
});
writeFileSync('dist/THIRD_PARTY_LICENSES.txt', notices.join(`\n${'-'.repeat(80)}\n`));
