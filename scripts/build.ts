import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build, type Metafile, type Plugin } from 'esbuild';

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

const common = {
  bundle: true,
  minify: true,
  write: false,
  platform: 'node',
  target: 'node20',
  logLevel: 'warning',
} as const;

const { outputFiles, metafile } = await build({
  ...common,
  entryPoints: ['src/main.ts'],
  metafile: true,
  // As CommonJS, Node's own modules load only with the code that needs them.
  format: 'cjs',
  // The launcher needs one line, and no import() of its own.
  supported: { 'template-literal': false, 'dynamic-import': false },
  legalComments: 'none',
  plugins: [withoutUnused],
});
const program = outputFiles[0]?.text.trim() ?? '';
if (/[\r\n]|\P{ASCII}/u.test(program))
  throw new Error('The bundle must be one line of ASCII: escape the character in its regular expression');

// V8 tells one source from another only by length, so the cache's name must.
const cacheName = `main.${createHash('sha256').update(program).digest('hex').slice(0, 12)}.cache`;
const launcher = await build({
  ...common,
  entryPoints: ['scripts/launcher.ts'],
  format: 'cjs',
  define: { CACHE_NAME: JSON.stringify(cacheName) },
});

mkdirSync('dist', { recursive: true });
for (const file of readdirSync('dist')) rmSync(`dist/${file}`);
writeFileSync(
  'dist/main.js',
  `#!/usr/bin/env node\n${launcher.outputFiles[0]?.text}//(function(require,__filename){${program}})`,
  { mode: 0o755 },
);
writeFileSync('dist/package.json', '{ "type": "commonjs" }\n');
writeFileSync('dist/THIRD_PARTY_LICENSES.txt', licences(metafile));
writeCache();

/** Runs one start, so that the cache also holds the functions that are compiled on first use. */
function writeCache(): void {
  const initialize = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'build', version: '0' } };
  const messages = [
    { id: 1, method: 'initialize', params: initialize },
    { id: 2, method: 'tools/list' },
  ];
  const save = `const { script } = require('./dist/main.js');
    process.on('exit', () => fs.writeFileSync('dist/${cacheName}', script.createCachedData()));`;
  execFileSync(process.execPath, ['--input-type=commonjs', '-e', save], {
    env: { PORTAINER_URL: 'http://localhost', PORTAINER_API_KEY: 'none' },
    input: messages.map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`).join(''),
  });
}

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
