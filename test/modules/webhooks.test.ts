import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { reply, serve } from '../support/fake-portainer.ts';

const service = (ID, Name, Image) => ({ ID, Spec: { Name, TaskTemplate: { ContainerSpec: { Image } } } });

async function serveWebhooks(t) {
  const webhook = (Id, ResourceId, Type = 1) => ({
    Id,
    ResourceId,
    Type,
    EndpointId: 1,
    RegistryId: 0,
    Token: `CANARY-${Id}`,
  });
  const stored = [webhook(1, 's1'), webhook(2, 'removed'), webhook(3, 'c1', 2)];
  const registries = [{ Id: 4, Name: 'Ours', URL: 'registry.example.com', Authentication: true }];
  const served = await serve(t, {
    'GET /webhooks': stored,
    'POST /webhooks'({ body }) {
      stored.push({ ...webhook(4, body.ResourceID), RegistryId: body.RegistryID, Token: 'new-token' });
      return stored.at(-1);
    },
    'DELETE /webhooks/2': () => stored.splice(1, 1) && reply(204),
    'GET /registries': registries,
    'GET /endpoints/1/registries': registries,
    'GET /endpoints/1/docker/services': [
      service('s1', 'web', 'nginx'),
      service('s2', 'api', 'registry.example.com/api:1'),
    ],
    'GET /endpoints/1/docker/containers/json': [{ Id: 'c1', Names: ['/single'] }],
    'GET /stacks': [
      { Id: 1, Name: 'from-git', EndpointId: 1, AutoUpdate: { Webhook: 'CANARY-git' } },
      { Id: 2, Name: 'business', EndpointId: 1, Webhook: 'CANARY-business' },
      { Id: 3, Name: 'plain', EndpointId: 1 },
    ],
  });
  return { ...served, stored };
}

describe('webhooks', () => {
  it('lists every kind by name and without tokens, and deletes one whose service is gone', async (t) => {
    const { mcp, stored } = await serveWebhooks(t);
    const { rows } = await mcp.ok('webhook_list');
    assert.deepEqual(
      rows.map(({ kind, name, problem }) => `${kind} ${name} ${problem}`.trim()),
      ['service web', 'service removed its target is gone', 'container single', 'stack from-git', 'stack business'],
    );
    await mcp.ok('webhook_delete', { id: rows[1].id });
    assert.deepEqual(
      stored.map(({ Id }) => Id),
      [1, 3],
    );
  });

  it("returns a new URL once, with the registry of the service's image, and keeps it out of the log", async (t) => {
    const { mcp, portainer } = await serveWebhooks(t);
    const { text } = await mcp.ok('webhook_save', { service: 'api', create: true });
    assert.ok(text.endsWith(`registry: Ours\nurl: ${portainer.url}/api/webhooks/new-token`), text);
    const again = await mcp.fails('webhook_save', { service: 'api', create: true }, /rotate/);
    assert.doesNotMatch(again.all + mcp.log(), /new-token/);
  });

  it('makes nothing without create, or for an unclear target', async (t) => {
    const { mcp, portainer } = await serveWebhooks(t);
    await mcp.fails('webhook_save', { service: 'api', rotate: true }, /create: true/);
    await mcp.fails('webhook_save', { service: 'api', stack: 'plain', create: true }, /either/);
    await mcp.ok('webhook_save', { service: 'web', rotate: true, dry_run: true });
    assert.deepEqual(portainer.writes(), []);
  });
});
