// The manual against the product: its links, its example calls and its settings.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { Registry } from '../src/tool/registry.ts';
import { registryOf } from './support/in-process.ts';

const read = (path) => readFileSync(path, 'utf8');
const pages = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...readdirSync('docs').map((name) => `docs/${name}`)];
const prose = (page) => read(page).replace(/```.*?```/gs, '');
const anchorsOf = (page) =>
  [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('every link leads to a page and a heading', () => {
  const broken = pages.flatMap((page) =>
    [...prose(page).matchAll(/\]\((?!http)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page}: ${link}`;
    }),
  );
  assert.deepEqual(broken, []);
});

test('the README links to every page', () => {
  const readme = read('README.md');
  assert.deepEqual(
    pages.filter((page) => page.startsWith('docs/') && !readme.includes(`(${page})`)),
    [],
  );
});

test('every example call has arguments that its tool accepts', (t) => {
  const { registerTool } = Registry.prototype;
  // Only the arguments are tried, so no tool does its work.
  t.mock.method(Registry.prototype, 'registerTool', function (name, definition) {
    registerTool.call(this, name, definition, () => {});
  });
  const registry = registryOf({ PORTAINER_PROFILES: 'ALL,RAW' });
  const examples = pages.flatMap((page) =>
    [...read(page).matchAll(/(?:`|^|^> )([a-z][a-z\d_]+) +(\{".*?\}|\{\})(?=`|$)/gm)].map((match) => [page, ...match]),
  );
  assert.ok(examples.length > 50);
  for (const [page, example, tool, args] of examples)
    assert.doesNotThrow(() => registry.invoke(tool, JSON.parse(args)), `${page}: ${example}`);
});

test('every setting is documented', () => {
  const namesIn = (path) => [...read(path).matchAll(/^ {2}(PORTAINER_\w+):/gm)].map(([, name]) => name);
  for (const [source, page, prefix] of [
    ['src/config.ts', 'docs/settings.md', ''],
    ['src/team-server/settings.ts', 'docs/team-server.md', 'PORTAINER_MCP_'],
  ]) {
    assert.ok(namesIn(source).length > 10);
    for (const name of namesIn(source)) assert.ok(read(page).includes(`\`${name.slice(prefix.length)}\``), name);
  }
});
