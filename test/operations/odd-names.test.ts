import assert from 'node:assert/strict';
import { it } from 'node:test';
import { serveWorld } from '../support/world/index.ts';

it("an environment named like another's id does not get in its way", async (t) => {
  const { world, mcp, portainer } = await serveWorld(t, {}, { PORTAINER_PROFILES: 'ALL' });
  world.send('PUT', '/endpoints/2', { Name: '1' });
  const environment = 'local';
  await mcp.ok('container_stats', { environment, container: 'web' });
  assert.match(portainer.requests.at(-1).path, /^\/endpoints\/1\/docker\/containers\/\w+\/stats$/);
  await mcp.ok('access_save', { environments: [environment], stack: 'shop', add_teams: ['dev'] });
  await mcp.ok('stack_deploy', { from: 'local/blog', stack: 'copied', dry_run: true });
  await mcp.ok('stack_delete', { environment, stack: 'blog' });
  assert.match((await mcp.ok('stack_rollback', { environment, stack: 'blog' })).text, /blog on local/);
});

it('a stack file with an escape byte is still shown as text, and masked', async (t) => {
  const { world, mcp } = await serveWorld(t);
  const StackFileContent = `# \x1b[31mred\x1b[0m pass\x1b[0mword=CANARY-in-comment\nservices:\n  web:\n    image: registry.test/app:1\n    environment:\n      KEY: CANARY-value\n`;
  const { Id } = world.send('POST', '/stacks/create/standalone/string?endpointId=1', {
    Name: 'coloured',
    StackFileContent: 'services: { web: { image: "registry.test/app:1" } }',
  });
  const { files, EntryPoint } = world.state.stacks.find((each) => each.Id === Id);
  files[EntryPoint] = StackFileContent;
  const { content } = (await mcp.ok('stack_inspect', { stack: 'coloured' })).json;
  assert.match(content, /^# red password=\[REDACTED\]\nservices:\n.*KEY: "?\[REDACTED\]"?\n$/s);
});
