import assert from 'node:assert/strict';
import { test } from 'node:test';
import { deployment, pod, serveCluster } from './builders.ts';

test('an error far back in a long log is named, masked, and raises no alarm', async (t) => {
  const start = Date.now() - 600_000;
  const lines = Array.from({ length: 20_000 }, (_, index) => {
    const said = index === 5000 ? 'ERROR pool exhausted at postgres://app:CANARY-pw@db/app' : 'GET /orders 200';
    return `${new Date(start + index * 10).toISOString().replace('Z', '000000Z')} ${said}\n`;
  });
  const { mcp } = await serveCluster(
    t,
    { deployments: [deployment('shop')], pods: [pod('shop-1', 'Deployment/shop')] },
    {
      'GET /endpoints/:id/kubernetes/api/v1/namespaces/:namespace/pods/:pod/log': ({ query }) =>
        lines.slice(-query.get('tailLines')).join(''),
    },
  );
  for (const question of [{ namespace: 'prod' }, { name: 'shop' }]) {
    const { text, all } = await mcp.ok('diagnose', question);
    assert.match(text, /^No fault found/);
    assert.match(all, /ERROR pool exhausted at postgres:\/\/app:\[REDACTED\]@db/);
  }
});
