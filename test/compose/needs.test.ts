import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withNeeded } from '../../src/compose/needs.ts';

const needed = (services, ...names) =>
  [...withNeeded({ type: 'compose', file: JSON.stringify({ services }), variables: [] }, names)].sort();
const [app, postgres] = [{ image: 'app:1' }, { image: 'postgres:15' }];

test('a service needs what it names, and any database that none names', () => {
  const services = {
    server: { ...app, environment: { QUEUE: 'amqp://mq:5672' } },
    mq: app,
    store: postgres,
    other: app,
  };
  assert.deepEqual(needed(services, 'server'), ['mq', 'server', 'store']);
});

test("another service's database is not its own, unless its variables cannot be seen", () => {
  const services = { wiki: { ...app, depends_on: ['pages'] }, pages: postgres, shop: app };
  assert.deepEqual(needed(services, 'shop'), ['shop']);
  assert.deepEqual(needed({ ...services, shop: { ...app, env_file: 'stack.env' } }, 'shop'), ['pages', 'shop']);
});

test('a database does not need the one beside it', () => {
  assert.deepEqual(needed({ one: postgres, two: postgres }, 'one'), ['one']);
});
