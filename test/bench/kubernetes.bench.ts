// k8s_list of pods, made from pods recorded on Kubernetes 1.34 (5 KB each) and served page by page over loopback. One
// pod in 50 is crash-looping. Tokens are o200k, for both blocks of the answer. Memory is the server's peak resident
// size after three lists.
import assert from 'node:assert/strict';
import { startBundle } from '../support/client.ts';
import { clusterRoutes, K8S, page, recordedPod, replica } from '../support/fake-cluster.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { median, memory, report, timed, tokens } from './measure.ts';

const [WEB, CRASH] = ['web', 'crash'].map(recordedPod);
const NAMES = [
  'api',
  'checkout',
  'catalogue',
  'payments',
  'search',
  'frontend',
  'mailer',
  'reports',
  'gateway',
  'worker',
];

async function withPods(count, measure) {
  const podAt = (index) => {
    const group = Math.floor(index / 10);
    return replica(index % 50 === 49 ? CRASH : WEB, NAMES[group % 10], index, `team-${Math.floor(group / 10)}`);
  };
  const routes = { ...clusterRoutes(), [`GET ${K8S}/api/v1/pods`]: ({ query }) => page(query, count, podAt) };
  const portainer = await fakePortainer(routes, { record: false });
  const mcp = await startBundle({ PORTAINER_URL: portainer.url });
  await measure(mcp.pid, async () => {
    const answer = await mcp.ok('k8s_list', { kind: 'pods' });
    assert.equal(answer.rows[0].status, 'CrashLoopBackOff');
    assert.ok(answer.notes.includes(`${count} pods: ${count / 50} CrashLoopBackOff`));
    return answer;
  });
  await mcp.close();
  portainer.close();
}

await withPods(100, async (_, list) =>
  report('100 pods of 10 workloads', tokens((await list()).all), 'tokens', { most: 900 }),
);

await withPods(20_000, async (pid, list) => {
  const times = [await timed(list), await timed(list), await timed(list)];
  report('20,000 pods, problems first', median(times), 'ms');
  report('20,000 pods, peak memory', memory(pid).peak, 'MiB', { most: 250 });
});
