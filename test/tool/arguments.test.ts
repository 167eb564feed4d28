import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as z from 'zod';
import { argumentParser } from '../../src/tool/arguments.ts';
import {
  assignments,
  count,
  detail,
  documentText,
  flag,
  names,
  optional,
  parseSince,
  queryParams,
} from '../../src/tool/inputs.ts';

const edits = z.array(z.strictObject({ find: z.string(), replace: z.string() })).optional();
const parse = argumentParser(
  'demo',
  {
    environment: optional,
    tail: count,
    dry_run: flag,
    services: names,
    detail,
    set_env: assignments,
    body: documentText,
    query_params: queryParams,
    edits,
  },
  {},
);

test('values are taken as meant', () => {
  const args = parse({
    environment: 3,
    tail: '50',
    dry_run: 'False',
    services: '["a","b"]',
    detail: 'FULL',
    body: null,
    edits: '{"find":1,"replace":""}',
  });
  assert.deepEqual(JSON.parse(JSON.stringify(args)), {
    environment: '3',
    tail: 50,
    dry_run: false,
    services: ['a', 'b'],
    detail: 'full',
    edits: [{ find: '1', replace: '' }],
  });
  assert.deepEqual(parse({ services: 'web' }).services, ['web']);
  assert.equal(parse({ tail: '', environment: '' }).environment, undefined);
});

test('both forms of an argument mean the same', () => {
  const expected = new Map([
    ['A', 'b=c'],
    ['PORT', '80'],
  ]);
  for (const set_env of [
    ['A=b=c', 'PORT=80'],
    { A: 'b=c', PORT: 80 },
    '{"A":"b=c","PORT":80}',
    '["A=b=c","PORT=80"]',
  ]) {
    assert.deepEqual(parse({ set_env }).set_env, expected);
  }
  for (const query_params of [
    'all=true&filters={"label":["a"]}',
    { all: true, filters: { label: ['a'] } },
    '{"all":true,"filters":{"label":["a"]}}',
  ]) {
    assert.deepEqual(
      [...parse({ query_params }).query_params],
      [
        ['all', 'true'],
        ['filters', '{"label":["a"]}'],
      ],
    );
  }
  assert.equal(parse({ body: { a: 1 } }).body, '{"a":1}');
});

test('an unknown argument is refused with the valid names', () => {
  assert.throws(() => parse({ dryRun: true }), /Unknown argument "dryRun"; nothing was done.*dry_run/);
  assert.throws(() => parse({ constructor: 1 }), /Unknown argument/);
});

test('what cannot be read is refused, never guessed', () => {
  assert.throws(() => parse({ dry_run: 'perhaps' }), /dry_run: .*expected boolean/);
  assert.throws(() => parse({ tail: '5x' }), /tail: .*expected number/);
  assert.throws(() => parse({ set_env: ['CANARY'] }), /set_env: entry 1 is not "name=value"/);
});

test('arguments past the limits are refused', () => {
  assert.throws(() => parse({ body: 'x'.repeat(4_000_001) }), /exceed 4000000 characters/);
  assert.throws(() => parse({ body: JSON.parse(`${'['.repeat(5000)}${']'.repeat(5000)}`) }), /nest deeper than 64/);
});

test('since is an age or a time', (t) => {
  t.mock.timers.enable({ apis: ['Date'], now: Date.parse('2026-05-01T12:00Z') });
  for (const since of ['90m', '1h30m', '1.5 hours', '2026-05-01T10:30', '2026-05-01T12:30+02:00', '1777631400']) {
    assert.equal(new Date(parseSince(since)).toISOString(), '2026-05-01T10:30:00.000Z', since);
  }
  for (const since of ['yesterday', '5', '3 bananas']) assert.throws(() => parseSince(since), /not an age or a time/);
});
