import assert from 'node:assert/strict';
import { test } from 'node:test';
import { canonicalImage, parseImage } from '../../src/base/image-reference.ts';
import { isVersionTag, newerTags } from '../../src/operations/images/newer-tags.ts';

const digest = `sha256:${'a'.repeat(64)}`;

test('a reference splits into registry, repository and tag', () => {
  for (const [text, registry, repository, tag] of [
    ['nginx', 'docker.io', 'library/nginx', 'latest'],
    ['index.docker.io/pihole/pihole:2024.07.0', 'docker.io', 'pihole/pihole', '2024.07.0'],
    ['localhost/app', 'localhost', 'app', 'latest'],
    ['registry:5000/a/b_c:1', 'registry:5000', 'a/b_c', '1'],
    ['registry:5000/app', 'registry:5000', 'app', 'latest'],
    ['[::1]:5000/app:1', '[::1]:5000', 'app', '1'],
    [`ghcr.io/org/app:v1@${digest}`, 'ghcr.io', 'org/app', 'v1'],
    [`redis@${digest}`, 'docker.io', 'library/redis', undefined],
  ]) {
    const parsed = parseImage(text);
    assert.deepEqual([parsed.registry, parsed.repository, parsed.tag], [registry, repository, tag], text);
  }
});

test('ids and other text are no references', () => {
  for (const text of [
    '',
    digest,
    'a'.repeat(12),
    'Nginx',
    'a b',
    'a/../b',
    'a:1?x=y',
    'user@host/app',
    'a//b',
    'x'.repeat(600),
  ])
    assert.equal(parseImage(text), undefined, text);
});

test('each image has one spelling', () => {
  assert.equal(canonicalImage('docker.io/library/nginx'), 'nginx:latest');
  assert.equal(canonicalImage(`nginx:1@${digest}`), `nginx@${digest}`);
});

test('newer tags are the newest patch, minor and major of the same form', () => {
  const tags =
    '1.9.1 1.9.2 1.9.10 1.10.0 1.12.1 2.0.0 3.1.0 3.2.0-rc1 1.9.11-alpine 1.10 latest 1.8.99 20240101.1.1'.split(' ');
  assert.deepEqual(newerTags('1.9.1', tags).sure, ['1.9.10', '1.12.1', '3.1.0']);
  assert.deepEqual(newerTags('1.9.1-alpine', tags).sure, ['1.9.11-alpine']);
  assert.deepEqual(newerTags('3.1.0', tags).sure, []);
  assert.deepEqual(newerTags('16', ['9', '17', '18', '20240101', '17.1']).sure, ['18']);
  assert.deepEqual(['v2.1.0', '16-alpine', 'pg16', 'latest', 'sha-3fa9c1d'].filter(isVersionTag), [
    'v2.1.0',
    '16-alpine',
  ]);
});
