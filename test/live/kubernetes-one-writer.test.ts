import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { startChartServer } from '../support/chart-server.ts';
import { atLeast, cluster, eventually, IMAGE } from '../support/live.ts';
import { inCluster, useNamespace } from '../support/live-cluster.ts';
import { manifest, workload } from '../support/manifests.ts';
import { testStack } from '../support/stacks.ts';

// It takes two seconds to stop, and logs both ends of its life on the claim.
const SCRIPT = `echo "start $MODE" >> /data/log; trap 'sleep 2; echo "end $MODE" >> /data/log; exit' TERM; sleep 3600 & wait`;
const STRATEGY = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };

const writer = (name, mode) =>
  workload(name, IMAGE, {
    container: {
      command: ['sh', '-c', SCRIPT],
      env: [{ name: 'MODE', value: mode }],
      volumeMounts: [{ name: 'data', mountPath: '/data' }],
    },
    pod: { terminationGracePeriodSeconds: 20, volumes: [{ name: 'data', persistentVolumeClaim: { claimName: name } }] },
    spec: { strategy: STRATEGY },
  });

describe('a Deployment on a claim that takes one writer', inCluster, () => {
  const space = useNamespace('writer');

  async function assertTookTurns(name, modes) {
    const turns = modes.flatMap((mode) => [`start ${mode}`, `end ${mode}`]).slice(0, -1);
    const { text } = await eventually(() => space.ok('exec', { workload: name, command: 'cat /data/log' }));
    assert.deepEqual(text.match(/^(start|end) .*/gm), turns);
    const { spec } = await space.get('deployments', name);
    assert.deepEqual([spec.strategy, spec.paused], [STRATEGY, undefined]);
  }

  it('never runs twice through k8s_control, k8s_apply and undo', async () => {
    await space.claim('plain');
    await space.run(writer('plain', 'a'));
    const { notes } = await space.ok('k8s_control', { action: 'restart', workload: 'plain' });
    assert.match(notes, /The claim plain takes one writer/);
    const { text } = await space.ok('k8s_apply', { content: manifest(writer('plain', 'b')), prune: true });
    assert.doesNotMatch(text, /paused|strategy/);
    await space.mcp.ok('undo', { name: 'plain' });
    await assertTookTurns('plain', ['a', 'a', 'b', 'a']);
  });

  it('nor through Helm', { skip: !atLeast('2.33') && 'Helm upgrades need 2.33' }, async (t) => {
    const charts = await startChartServer(() => ({
      'templates/all.yaml': manifest(writer('helm', '{{.Values.mode}}')),
    }));
    t.after(charts.close);
    await space.claim('helm');
    await space.ok('helm_deploy', { name: 'helm', chart: 'shop', repository: charts.url, values: { mode: 'a' } });
    assert.match((await space.ok('helm_deploy', { name: 'helm', values: { mode: 'b' } })).notes, /takes one writer/);
    const { notes } = await space.ok('helm_deploy', { name: 'helm', values: { colour: 'red' } });
    assert.doesNotMatch(notes, /takes one writer/);
    await space.ok('helm_deploy', { name: 'helm', revision: 1 });
    await assertTookTurns('helm', ['a', 'b', 'a']);
  });

  it('nor through a stack', async (t) => {
    const { target } = testStack(t, cluster, 'writer');
    await space.claim('stack');
    await space.ok('stack_deploy', { ...target, content: manifest(writer('stack', 'a')) });
    const { base_revision } = (await space.mcp.ok('stack_inspect', target)).json;
    await space.mcp.ok('stack_update', { ...target, base_revision, content: manifest(writer('stack', 'b')) });
    await space.mcp.ok('stack_rollback', target);
    await assertTookTurns('stack', ['a', 'b', 'a']);
  });
});
