import assert from 'node:assert/strict';
import { eventually } from './eventually.ts';

/** Waits until diagnose finds just the subjects in `expected`, each fitting its pattern as "problem | evidence | cause". */
export function expectFindings(mcp, args, expected, seconds = 90) {
  return eventually(async () => {
    const { rows } = await mcp.ok('diagnose', args);
    assert.deepEqual([...new Set(rows.map(({ name }) => name))].sort(), Object.keys(expected).sort());
    for (const [subject, pattern] of Object.entries(expected)) {
      const own = rows.filter(({ name }) => name === subject);
      assert.match(
        own.map(({ problem, evidence, cause }) => `${problem} | ${evidence} | ${cause}`).join('\n'),
        pattern,
      );
    }
    return rows;
  }, seconds);
}

/** Makes the call that a finding suggests, as "tool name=value …". */
export function followNext(mcp, { next }) {
  const pairs = Array.from(next.matchAll(/ (\w+)=("[^"]*"|\S+)/g), ([, name, value]) => [
    name,
    value.replaceAll('"', ''),
  ]);
  return mcp.ok(next.split(' ')[0], Object.fromEntries(pairs));
}
