import assert from 'node:assert/strict';
import { test } from 'node:test';
import { removeFingerprinted } from '../../src/secrets/known-values.ts';
import { fixtureBytes } from '../support/fake-portainer.ts';

test('fingerprints in format 1 still find their value', () => {
  const stored = fixtureBytes('fingerprints.v1').toString().split('\n');
  assert.equal(removeFingerprinted('got CANARY-remembered here', stored), 'got [REDACTED] here');
});
