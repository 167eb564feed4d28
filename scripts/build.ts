import { chmodSync } from 'node:fs';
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
await build({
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
  plugins: [withoutUnused],
  logLevel: 'warning',
});
chmodSync(outfile, 0o755);
