import assert from 'node:assert/strict';
import { test } from 'node:test';
import { scratchDirectory } from '../../support/client.ts';
import { seededWorld } from '../../support/world/index.ts';
import { wiredServer } from '../../support/world/wired.ts';

test('a preview for a service on an anonymous volume does not tell a right guess at its password', async () => {
  const server = await wiredServer(seededWorld(), scratchDirectory());
  const guess = async (value) =>
    (await server.call('stack_update', { stack: 'shop', set_env: [`DB_PASSWORD=${value}`], dry_run: true })).all;
  const wrong = await guess('CANARY-no-password');
  assert.match(wrong, /anonymous volume/);
  assert.equal(await guess('CANARY-db-password'), wrong);
});
