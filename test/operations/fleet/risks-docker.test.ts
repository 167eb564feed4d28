import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { archiveOf } from '../../../src/portainer/docker/archive.ts';
import { environment, serve } from '../../support/fake-portainer.ts';
import { container, dockerRoutes, NO_STACKS, serveHost } from './builders.ts';

const CERTIFICATE = `-----BEGIN CERTIFICATE-----
MIIBHjCBxAIBATAKBggqhkjOPQQDAjAbMRkwFwYDVQQDDBBzaG9wLmV4YW1wbGUu
Y29tMB4XDTIwMDEwMTAwMDAwMFoXDTIxMDEwMTAwMDAwMFowGzEZMBcGA1UEAwwQ
c2hvcC5leGFtcGxlLmNvbTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABNdroGDk
As6J+IAVBQUmWg7VJKNdQv3AxA0idYxl0YSWSEr8nilV4AM4h8ofu9DQXUbZ6er+
6nfuyu/iOAYnoDMwCgYIKoZIzj0EAwIDSQAwRgIhAL40wtL05CdsSGSehuO7lhzQ
fap1nLndGn6YxL+azUkPAiEAgBaVXZ9IhlKcu9YqP8yclaSM1bErK9Vloh5gmoCn
gvM=
-----END CERTIFICATE-----`;
const at = 'GET /endpoints/:id/docker/containers/:container';
const careful = (name, more) => container(name, { policy: 'always', ...more });

async function risks(t, containers, routes = {}) {
  const { mcp, portainer } = await serveHost(t, { containers }, { [`${at}/changes`]: [], ...routes });
  const answer = await mcp.ok('diagnose', { risks: true });
  assert.deepEqual(portainer.writes(), []);
  return answer;
}

describe('the risks of a Docker host', () => {
  it('are none where all is set with care, and Portainer may have the socket', async (t) => {
    const { text } = await risks(t, [
      careful('portainer', { image: 'portainer/portainer-ce:lts', mounts: ['/var/run/docker.sock'] }),
      careful('db', { image: 'postgres:16', volumes: ['data'], env: ['POSTGRES_PASSWORD=CANARY-long-one'] }),
      careful('app', { ports: [8080], env: ['SMTP_PASSWORD=', 'PASSWORD_MIN_LENGTH=1', 'REQUIRE_PASSWORD=1'] }),
      container('finished', { exit: 0, host: { Privileged: true } }),
    ]);
    assert.match(text, /^No risk found/);
  });

  it('get the fix that suits whoever made the container', async (t) => {
    const stack = { Id: 1, Name: 'git', Type: 2, EndpointId: 1, Status: 1, GitConfig: { URL: 'https://git.test/a' } };
    const { rows } = await risks(
      t,
      [
        container('alone'),
        careful('git-a-1', { of: 'git/a', host: { Privileged: true } }),
        careful('cli-a-1', { of: 'cli/a', host: { CapAdd: ['SYS_ADMIN'] } }),
        careful('panel', { env: ['ADMIN_PASSWORD=changeme'] }),
      ],
      {
        'GET /stacks': [stack],
        'GET /stacks/1/file': { StackFileContent: 'services: { a: { image: app:1, privileged: true } }' },
      },
    );
    assert.deepEqual(
      rows.map(({ severity, fix }) => `${severity}: ${fix.replace(/ environment=.*/, '')}`),
      [
        'high: Unless it needs that: In git, drop privileged for a; then stack_update stack=git',
        'medium: Unless it needs that: Its file is not in Portainer. Change it there, or take it over and ask again: stack_deploy stack=cli from=cli',
        'medium: With a new password in place of the mask: container_update container=panel set_env=["ADMIN_PASSWORD=[REDACTED]"]',
        'low: container_update container=alone restart_policy=unless-stopped',
      ],
    );
  });

  it('lead back to the file where only the container is wrong', async (t) => {
    const { rows } = await risks(t, [container('s-a-1', { of: 's/a' })], {
      'GET /stacks': [{ Id: 1, Name: 's', Type: 2, EndpointId: 1, Status: 1 }],
      'GET /stacks/1/file': { StackFileContent: 'services: { a: { image: app:1, restart: unless-stopped } }' },
    });
    assert.match(rows[0].fix, /^Its file is right.*stack_update stack=s recreate=true services=\["a"\]/);
  });

  it('include a mounted certificate that is at its end', async (t) => {
    const archive = await archiveOf([{ path: '/certs/site.pem', content: Buffer.from(CERTIFICATE) }]);
    const { rows } = await risks(t, [careful('proxy', { mounts: ['/etc/certs'] })], {
      [`${at}/archive`]: Buffer.from(archive),
    });
    assert.match(rows[0].problem, /^certificate of shop\.example\.com ended \w+ ago$/);
    assert.equal(rows[0].evidence, '/etc/certs/site.pem');
  });

  it('cost no request for each container in a large fleet, as little as faults do, and say so', async (t) => {
    const ids = Array.from({ length: 11 }, (_, index) => index + 1);
    const containers = [container('app', { mounts: ['/var/run/docker.sock'], of: 'a/app' })];
    const { mcp, portainer } = await serve(t, {
      ...NO_STACKS,
      'GET /endpoints': ids.map((id) => environment(id, `site-${id}`)),
      ...dockerRoutes(Object.fromEntries(ids.map((id) => [id, { containers }]))),
    });
    for (const args of [{}, { risks: true }]) {
      const { rows, notes } = await mcp.ok('diagnose', args);
      assert.deepEqual(
        rows.map(({ problem }) => problem),
        args.risks ? ['mounts the Docker socket'] : [],
      );
      assert.match(notes, /Not checked, with so many hosts/);
    }
    assert.deepEqual(
      portainer.requests.filter(({ path }) => /containers\/\w{64}/.test(path)),
      [],
    );
  });
});
