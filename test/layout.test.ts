import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { test } from 'node:test';

const files = readdirSync('src', { recursive: true })
  .map((file) => `src/${file.replaceAll('\\', '/')}`)
  .filter((file) => file.endsWith('.ts'));

// The linter finds cycles of files. Two folders can import each other without one.
test('no two folders import each other, however indirectly', () => {
  const imports = new Map();
  for (const file of files) {
    for (const [, path] of readFileSync(file, 'utf8').matchAll(/from '(\.[^']*)'/g)) {
      const [from, to] = [file, posix.join(posix.dirname(file), path)].map((each) => each.split('/').slice(0, -1));
      const depth = from.findIndex((part, index) => part !== to[index]);
      if (depth < 1 || depth >= to.length) continue;
      const [a, b] = [from, to].map((parts) => parts.slice(0, depth + 1).join('/'));
      imports.set(a, (imports.get(a) ?? new Set()).add(b));
    }
  }
  assert.ok(imports.size > 10);
  for (const [start, direct] of imports) {
    const reached = new Set(direct);
    for (const folder of reached) for (const next of imports.get(folder) ?? []) reached.add(next);
    assert.ok(!reached.has(start), `${start} imports itself through ${[...direct].join(', ')}`);
  }
});
