import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { parse } from 'yaml';
import { startChartServer } from '../support/chart-server.ts';
import { api, atLeast, cluster, IMAGE, live, REGISTRY, standardUser, startLive, uniqueName } from '../support/live.ts';
import { inCluster, isGone, k8s, mergePatch, useNamespace } from '../support/live-cluster.ts';
import { manifest, object } from '../support/manifests.ts';

const [, imageName, imageTag] = /^(.*):([^:]+)$/.exec(IMAGE);
const OTHER = REGISTRY ? { name: `${REGISTRY}/lab/web`, tags: ['1', '2'] } : { name: 'busybox', tags: ['1', 'stable'] };

describe('Helm', { ...inCluster, skip: inCluster.skip || (!atLeast('2.33') && 'Helm upgrades need 2.33') }, () => {
  const space = useNamespace('helm');
  let charts;
  before(async () => {
    charts = await startChartServer();
  });
  after(() => charts.close());

  const releases = `/endpoints/${cluster?.Id}/kubernetes/helm`;
  const stored = async (name) => {
    const { version, chart, values, info } = await api('GET', `${releases}/${name}?namespace=${space.name}`);
    return {
      revision: version,
      chart: chart.metadata.version,
      status: info.status,
      values: parse(values.userSuppliedValues ?? ''),
    };
  };
  const deploy = (args) => space.ok('helm_deploy', args);
  const source = (values) => ({
    chart: 'shop',
    repository: charts.url,
    version: '1.0.0',
    values: { image: { name: imageName, tag: imageTag }, ...values },
  });

  it('changes one of six overrides, keeps the rest and the version, and rolls back', async () => {
    const values = {
      image: { name: OTHER.name, tag: OTHER.tags[0] },
      auth: { password: 'CANARY-helm' },
      activation: 'CANARY-in-secret',
      colour: 'no',
      mode: 1_000_000,
    };
    const preview = await deploy({ name: 'six', ...source(values), dry_run: true });
    assert.match(preview.text, /creates: .*deployment\/six/);
    await assert.rejects(stored('six'));
    assert.match(
      (await deploy({ name: 'six', ...source(values) })).text,
      /revision 1 is deployed\ndeployment\/six: 1\/1 ready/,
    );
    await space.fails('helm_deploy', { name: 'six', ...source() }, /already exists/);
    await space.fails('helm_deploy', { name: 'six', values: 'image.tag: "2"' }, /Nest it/);

    const change = { name: 'six', values: `image:\r\n  tag: "${OTHER.tags[1]}"\r\n` };
    const diff = await deploy({ ...change, dry_run: true });
    assert.deepEqual(diff.text.match(/^values\..*/gm), [`values.image.tag: ${OTHER.tags.join(' → ')}`]);
    assert.match(diff.text, /\nchanges deployment\/six: [^,]*image: [^,]*$/);
    assert.equal((await stored('six')).revision, 1);
    assert.match((await deploy(change)).notes, /rollback with revision: 1/);
    const upgraded = { ...values, image: { name: OTHER.name, tag: OTHER.tags[1] } };
    assert.deepEqual(await stored('six'), { revision: 2, chart: '1.0.0', status: 'deployed', values: upgraded });

    const { json } = await space.ok('helm_list', { name: 'six' });
    assert.deepEqual(
      [json.repository, json.history.length, json.workloads],
      [charts.url, 2, ['deployment/six: Ready 1/1']],
    );
    assert.deepEqual(json.values, { ...upgraded, auth: { password: '[REDACTED]' }, activation: '[REDACTED]' });
    assert.match(
      (await deploy({ name: 'six', version: 'latest', values: json.values })).text,
      /shop 1\.0\.0 → shop 1\.1\.0/,
    );
    assert.deepEqual(await stored('six'), { revision: 3, chart: '1.1.0', status: 'deployed', values: upgraded });

    assert.match((await deploy({ name: 'six', action: 'rollback', revision: 1 })).text, /1\/1 ready/);
    assert.deepEqual(await stored('six'), { revision: 4, chart: '1.0.0', status: 'deployed', values });
    assert.equal(atob((await space.get('secrets', 'six')).data.password), 'CANARY-helm');
  });

  it('warns that Helm will overwrite a change made by hand, and it can', async () => {
    await deploy({ name: 'hand', ...source() });
    const { notes } = await space.ok('k8s_control', { action: 'scale', workload: 'hand', replicas: 3 });
    assert.match(notes, /belongs to the Helm release hand.*helm_deploy/);
    await deploy({ name: 'hand', values: { replicas: 2 } });
    assert.equal((await space.get('deployments', 'hand')).status.readyReplicas, 2);
  });

  it('does not take back an image that was set by hand, unless forced', async () => {
    await deploy({ name: 'pinned', ...source({ replicas: 0, image: { name: OTHER.name, tag: OTHER.tags[1] } }) });
    await space.ok('k8s_control', { action: 'set_image', workload: 'pinned', image: OTHER.tags[0] });
    const tag = async () =>
      (await space.get('deployments', 'pinned')).spec.template.spec.containers[0].image.split(':').at(-1);
    const upgrade = { name: 'pinned', values: { colour: 'blue' } };
    await space.fails('helm_deploy', upgrade, /app of deployment\/pinned runs \w+, and would go back to/);
    await deploy({ name: 'pinned', values: { image: { tag: OTHER.tags[0] } }, dry_run: true });
    assert.equal(await tag(), OTHER.tags[0]);
    await deploy({ ...upgrade, force: true });
    assert.equal(await tag(), OTHER.tags[1]);
  });

  it('upgrades a release that kubectl has changed, or says how to', async () => {
    await deploy({ name: 'drift', ...source({ replicas: 0 }) });
    await mergePatch(`${space.path('configmaps', 'drift')}?fieldManager=kubectl`, { data: { colour: 'pink' } });
    const upgrade = { name: 'drift', values: { colour: 'blue' } };
    if (atLeast('2.43')) {
      await space.fails('helm_deploy', upgrade, /conflict with "kubectl".*k8s_apply/);
      await space.ok('k8s_apply', { content: manifest(object('ConfigMap', 'drift', { data: { colour: 'blue' } })) });
    }
    await deploy(upgrade);
    assert.equal((await space.get('configmaps', 'drift')).data.colour, 'blue');
  });

  it("reports a failed upgrade, and does not build on that revision's values", async () => {
    await deploy({ name: 'flop', ...source({ replicas: 0, colour: 'red' }) });
    await space.fails('helm_deploy', { name: 'flop', values: { colour: '' } }, /colour is required.*was not changed/s);
    await space.fails('helm_deploy', { name: 'flop', version: '9.9.9' }, /9\.9\.9.*was not changed/s);
    await space.fails('helm_deploy', { name: 'flop', values: { replicas: -1 } }, /Revision 2 is failed.*revision: 1/s);
    assert.equal((await space.ok('helm_list', { name: 'flo' })).rows[0].status, 'failed');
    await deploy({ name: 'flop', values: { colour: null } });
    assert.deepEqual((await stored('flop')).values, { image: { name: imageName, tag: imageTag }, replicas: 0 });
    await space.fails(
      'helm_deploy',
      { name: 'flop', values: { replicas: 1, image: { tag: 'missing' } } },
      /cannot pull \S+:missing.*revision: 3/s,
    );
    await deploy({ name: 'flop', action: 'rollback' });
    assert.equal((await space.get('deployments', 'flop')).spec.replicas, 0);
  });

  it('installs into a new namespace, and uninstalls, saying what stays', async () => {
    const namespace = uniqueName('new');
    const inside = `/api/v1/namespaces/${namespace}`;
    space.removeLater(inside);
    await space.fails('helm_deploy', { name: namespace, namespace, ...source({ colour: '' }) }, /colour is required/);
    await isGone(k8s('GET', inside));
    assert.match(
      (await deploy({ name: namespace, namespace, ...source({ replicas: 0 }) })).notes,
      /Created the namespace/,
    );
    const args = { name: namespace, namespace: undefined };
    assert.equal((await space.ok('helm_list', args)).json.namespace, namespace);
    assert.match(
      (await space.ok('helm_uninstall', { ...args, dry_run: true })).text,
      /Goes: .*deployment.*\nStays, as the chart asks: configmap/,
    );
    await k8s('GET', `${inside}/secrets/${namespace}`);
    await space.ok('helm_uninstall', args);
    await isGone(k8s('GET', `${inside}/secrets/${namespace}`));
    await k8s('GET', `${inside}/configmaps/${namespace}`);
    assert.deepEqual(await api('GET', `${releases}?namespace=${namespace}`), []);
  });

  it('searches charts, their versions and their default values', async () => {
    const search = (args) => space.ok('helm_list', { repository: charts.url, ...args });
    assert.deepEqual((await search({ chart: 'store' })).rows, [
      { chart: 'shop', version: '1.1.0', description: 'A web store' },
    ]);
    assert.deepEqual((await search({ chart: 'shop', select: '[].version' })).json, ['1.1.0', '1.0.0']);
    assert.match((await search({ chart: 'shop', version: '1.0.0' })).text, /colour: grey/);
    await space.fails('helm_list', { repository: `${charts.url}/missing` }, /could not read a chart index/);
  });
});

describe('Helm repositories', live, () => {
  it("adds, moves and removes a standard user's own, and leaves the others", async (t) => {
    const [user, charts] = await Promise.all([standardUser(t), startChartServer()]);
    const mcp = await startLive({ PORTAINER_API_KEY: user.apiKey });
    t.after(() => Promise.all([mcp.close(), charts.close()]));
    const stored = async () => {
      const { UserRepositories } = await api('GET', `/users/${user.Id}/helm/repositories`, undefined, {
        'x-api-key': user.apiKey,
      });
      return (UserRepositories ?? []).map(({ URL }) => URL);
    };
    const [a, b, c] = ['a', 'b', 'c'].map((path) => `${charts.url}/${path}`);
    await mcp.fails('helm_repo_save', { name: a }, /create: true/);
    await mcp.ok('helm_repo_save', { name: a, create: true, dry_run: true });
    assert.deepEqual(await stored(), []);
    for (const name of [`${a}/`, b]) await mcp.ok('helm_repo_save', { name, create: true });
    await mcp.fails('helm_repo_save', { name: a, create: true }, /already exists/);
    await mcp.fails('helm_repo_save', { name: `${charts.url}/Upper`, create: true }, /lower case/);
    await mcp.fails('helm_repo_save', { name: a, new_name: `${charts.url}/missing` }, /not a valid chart repository/);
    await mcp.ok('helm_repo_save', { name: a, new_name: c });
    assert.deepEqual(await stored(), [b, c]);
    assert.deepEqual((await mcp.ok('helm_repo_list', { select: "[?scope=='this user'].name" })).json, [b, c]);
    await mcp.ok('helm_repo_delete', { name: b });
    assert.deepEqual(await stored(), [c]);
    await mcp.ok('helm_repo_delete', { name: c });
  });
});
