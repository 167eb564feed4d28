import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { quantity } from '../../../src/model/kubernetes-quantity.ts';
import { reply } from '../../support/fake-portainer.ts';
import { object, pod, serveCluster } from '../fleet/builders.ts';

const METRICS = 'GET /endpoints/1/kubernetes/apis/metrics.k8s.io/v1beta1/pods';

function placed(name, requests, phase = 'Running') {
  const each = pod(name, undefined, { status: { phase } });
  each.spec.nodeName = 'one';
  each.spec.containers[0].resources.requests = requests;
  return each;
}

const cluster = {
  pods: [placed('small', { cpu: '500m', memory: '32Mi' }), placed('large'), placed('done', { cpu: '1' }, 'Succeeded')],
  nodes: [object('one', { status: { allocatable: { cpu: '2', memory: '128Mi', pods: '110' } } })],
};

describe('container_stats on a cluster', () => {
  it('reads quantities', () => {
    assert.deepEqual(['250m', '2', '1.5Gi', '64M', '1e3', '3k', '500000000n'].map(quantity), [
      0.25,
      2,
      1.5 * 2 ** 30,
      64e6,
      1000,
      3000,
      0.5,
    ]);
  });

  it('sets use against requests, highest first, and requests against each node', async (t) => {
    const used = (name, cpu, memory) => object(name, { containers: [{ name: 'app', usage: { cpu, memory } }] });
    const { mcp } = await serveCluster(t, cluster, {
      [METRICS]: { items: [used('small', '750000000n', '16Mi'), used('large', '1m', '48Mi')] },
    });
    const { rows, notes } = await mcp.ok('container_stats');
    assert.deepEqual(
      rows.map((row) => [row.pod, row.cpu, row.cpu_percent_of_request, row.memory_percent_of_request]),
      [
        ['large', '1m', '', ''],
        ['small', '750m', '150', '50'],
      ],
    );
    assert.match(
      notes,
      /Node one: cpu 500m requested of 2 \(25%\), 751m used; memory .* \(25%\), 64.* used; 2 of 110 pods/,
    );
    assert.equal((await mcp.ok('container_stats', { sort: 'cpu' })).rows[0].pod, 'small');
    await mcp.fails('container_stats', { sort: 'disk' }, /no disk figures/);
  });

  it('still shows requests where nothing tells the use', async (t) => {
    const { mcp } = await serveCluster(t, cluster, { [METRICS]: reply(404, '404 page not found') });
    const { rows, notes } = await mcp.ok('container_stats', { container: 'small' });
    assert.deepEqual(
      rows.map((row) => [row.cpu, row.cpu_request]),
      [[undefined, '500m']],
    );
    assert.match(notes, /Use is unknown on one/);
  });
});
