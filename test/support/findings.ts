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

/** The call in a finding, as "tool name=value …" with JSON for what is no plain word. */
export function callIn(text) {
  const [, tool, rest] = /\b([a-z\d_]+)((?: [a-z_]+=.*))$/.exec(text) ?? [undefined, text, ''];
  const pairs = Array.from(rest.matchAll(/ (\w+)=((?:"(?:[^"\\]|\\.)*"|[^\s"])+)/g), ([, name, value]) => [
    name,
    /^["[{]/.test(value) ? JSON.parse(value) : value,
  ]);
  return [tool, Object.fromEntries(pairs)];
}

/** Makes the call that a finding or a risk suggests. */
export const followNext = (mcp, { next, fix }) => mcp.ok(...callIn(next ?? fix));
