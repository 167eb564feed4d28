import assert from 'node:assert/strict';
import { test } from 'node:test';
import { reply } from '../../support/fake-portainer.ts';
import { serveWorld } from '../../support/world/index.ts';

test('a checkout that Portainer does not serve after a deploy is not taken for a file without services', async (t) => {
  for (const prune of [false, true]) {
    const { mcp, portainer, world } = await serveWorld(t, { version: '2.43' });
    const served = portainer.routes['GET /stacks/:id/file'];
    portainer.routes['GET /stacks/:id/file'] = (request) =>
      portainer.writes().some(({ path }) => path.endsWith('/redeploy'))
        ? reply(409, { message: 'Stack git settings have changed.' })
        : served(request);
    const { all } = await mcp.ok('stack_update', { stack: 'blog', prune });
    assert.doesNotMatch(all, /No longer in the file/);
    assert.equal(world.send('GET', '/endpoints/1/docker/containers/blog-web-1/json').State.Status, 'running');
  }
});

test('a git server that fails is not blamed on its address', async (t) => {
  const { mcp, portainer } = await serveWorld(t, { version: '2.43' });
  portainer.routes['POST /gitops/repo/file/preview'] = reply(500, {
    message: 'Unable to clone git repository',
    details: 'unexpected requesting "https://git.test/blog/info/refs?service=git-upload-pack" status code: 502',
  });
  await mcp.fails('stack_update', { stack: 'blog' }, /The git server itself fails/);
});
