import assert from 'node:assert/strict';
import { test } from 'node:test';
import { loadConfig } from '../src/config.ts';
import { runCommand } from './support/command.ts';
import { serve } from './support/fake-portainer.ts';

const needed = { PORTAINER_URL: 'https://p.example', PORTAINER_API_KEY: 'ptr_CANARY' };

test('an address works however it was pasted', () => {
  for (const ending of ['', '/', '/api', '/api/', '/#!/home', '/#!/2/docker/containers?x=1', ' \r\n']) {
    for (const prefix of ['', '/tools/portainer']) {
      const { url } = loadConfig({ ...needed, PORTAINER_URL: `https://p.example:9443${prefix}${ending}` });
      assert.deepEqual(url, { origin: 'https://p.example:9443', prefix });
    }
  }
});

test('switches take any spelling and case, and a blank one is unset', () => {
  const readOnly = (PORTAINER_READ_ONLY) => loadConfig({ ...needed, PORTAINER_READ_ONLY }).readOnly;
  assert.deepEqual(['1', 'TRUE', ' Yes '].map(readOnly), [true, true, true]);
  assert.deepEqual(['0', 'False', 'no', ''].map(readOnly), [false, false, false, false]);
});

test('helpers are switched off by any word for it', () => {
  const image = (PORTAINER_MCP_HELPER_IMAGE) => loadConfig({ ...needed, PORTAINER_MCP_HELPER_IMAGE }).helperImage;
  for (const word of ['off', ' OFF ', 'none', '0', 'False', 'no']) assert.equal(image(word), undefined);
  assert.deepEqual(['', 'office/tools:1'].map(image), ['curlimages/curl:8.16.0', 'office/tools:1']);
});

test('ALL is every profile but RAW, and BASE is always on', () => {
  const profiles = (PORTAINER_PROFILES) => loadConfig({ ...needed, PORTAINER_PROFILES }).profiles;
  assert.deepEqual([...profiles('docker, admin')], ['BASE', 'DOCKER', 'ADMIN']);
  assert.ok(profiles('ALL').has('EDGE') && !profiles('ALL').has('RAW'));
});

for (const [name, value] of [
  ['PORTAINER_URL', ''],
  ['PORTAINER_URL', 'portainer.local:9443'],
  ['PORTAINER_URL', 'https://me:CANARY@p.example'],
  ['PORTAINER_API_KEY', ''],
  ['PORTAINER_PROFILES', 'DOCKER,DOKER'],
  ['PORTAINER_READ_ONLY', 'maybe'],
  ['PORTAINER_EXPOSE_ENV_VALUES', 'some'],
  ['PORTAINER_HEADERS', '{"a": CANARY}'],
  ['PORTAINER_HEADERS', '{"a": "CANARY\\r\\nb: c"}'],
  ['PORTAINER_CA_FILE', 'missing.pem'],
  ['PORTAINER_TIMEOUT', '-1'],
]) {
  test(`${name}=${value} stops the start with one line`, async () => {
    const { code, stdout, stderr } = await runCommand([], { ...needed, [name]: value });
    assert.equal(code, 2);
    assert.equal(stdout, '');
    assert.match(stderr, new RegExp(`^portainer-mcp: ${name} is not (set|valid)\\. Set it to .+\\n$`));
    assert.doesNotMatch(stderr, /CANARY/);
  });
}

test('starting and listing tools send no request', async (t) => {
  const { portainer, mcp } = await serve(t);
  assert.ok((await mcp.client.listTools()).tools.length > 0);
  assert.deepEqual(portainer.requests, []);
});
