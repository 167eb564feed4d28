import assert from 'node:assert/strict';
import { it } from 'node:test';
import { container, serveHost } from '../fleet/builders.ts';

it('container_inspect shows exposed ports, labels, capabilities and log settings, and names the owner of its network', async (t) => {
  const vpn = container('vpn');
  const guest = container('torrent', {
    ...{ of: 'media/torrent', exit: 0, exposed: [8080], networkMode: `container:${vpn.summary.Id}` },
    labels: { team: 'media', 'api.token': 'CANARY-in-a-label' },
    host: { CapAdd: ['NET_ADMIN'], LogConfig: { Type: 'splunk', Config: { 'splunk-token': 'CANARY-of-the-driver' } } },
  });
  const { mcp } = await serveHost(t, { containers: [vpn, guest] });
  const { json } = await mcp.ok('container_inspect', { container: 'torrent' });
  assert.deepEqual(
    [json.exposed_ports, Object.keys(json.labels), json.cap_add, json.logging.driver, json.networks],
    [['8080'], ['team', 'api.token'], ['NET_ADMIN'], 'splunk', ['container:vpn']],
  );
});
