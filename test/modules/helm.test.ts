import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { K8S, serveCluster } from '../support/fake-cluster.ts';
import { reply } from '../support/fake-portainer.ts';
import { manifest, object, workload } from '../support/manifests.ts';

const HELM = `${K8S}/helm`;
const REPOSITORY = 'https://charts.example.com';
const VALUES = {
  image: { tag: '1' },
  auth: { password: 'CANARY-stored', existingSecret: 'shop-database' },
  hosts: ['a'],
};
const SUMMARY = {
  name: 'shop',
  namespace: 'prod',
  revision: '1',
  status: 'deployed',
  chart: 'shop-1.0.0',
  updated: '2026-05-01 12:00:00.5 +0200 CEST',
};
const secretWith = (password) => manifest(object('Secret', 'shop', { stringData: { password } }));
const RELEASE = {
  name: 'shop',
  namespace: 'prod',
  version: 1,
  info: { status: 'deployed' },
  chart: { metadata: { name: 'shop', version: '1.0.0' } },
  chartReference: { chartPath: 'shop', repoURL: REPOSITORY },
  values: { userSuppliedValues: JSON.stringify(VALUES) },
  manifest: secretWith('CANARY-stored'),
};

function serveHelm(t, { release, routes, settings } = {}) {
  const labels = { owner: 'helm', name: 'shop', status: 'deployed', version: '1' };
  const objects = [
    object('Namespace', 'prod'),
    object('Secret', 'release', { metadata: { namespace: 'prod', labels } }),
  ];
  const stored = { ...RELEASE, ...release };
  const helm = {
    [`GET ${HELM}`]: ({ query }) => (query.get('namespace') === 'prod' ? [SUMMARY] : []),
    [`GET ${HELM}/shop`]: stored,
    [`GET ${HELM}/shop/history`]: [stored],
    [`POST ${HELM}`]: ({ body }) => ({ ...stored, manifest: secretWith(JSON.parse(body.values).auth?.password) }),
  };
  return serveCluster(t, objects, { ...helm, ...routes }, settings);
}

describe('helm_list', () => {
  it('finds releases outside the default namespace, and masks their secrets but not their references', async (t) => {
    const { mcp } = await serveHelm(t);
    const [row] = (await mcp.ok('helm_list')).rows;
    assert.match(`${row.namespace} ${row.updated}`, /^prod \d+d$/);
    assert.deepEqual((await mcp.ok('helm_list', { name: 'shop' })).json.values.auth, {
      password: '[REDACTED]',
      existingSecret: 'shop-database',
    });
  });

  const repositories = (broken) => ({
    'GET /users/1/helm/repositories': {
      GlobalRepository: 'https://global.example.com',
      UserRepositories: [{ Id: 1, URL: REPOSITORY }],
    },
    'GET /templates/helm': ({ query }) =>
      query.get('repo') === REPOSITORY
        ? { entries: { cache: [{ version: '2.0.0' }] } }
        : broken
          ? reply(500, { message: 'Search failed' })
          : { entries: {} },
  });

  it('searches every known repository, and an install takes the only one that has the chart', async (t) => {
    const { mcp, portainer } = await serveHelm(t, { routes: repositories(false) });
    assert.deepEqual((await mcp.ok('helm_list', { chart: 'cach' })).rows, [
      { chart: 'cache', version: '2.0.0', repository: REPOSITORY },
    ]);
    await mcp.ok('helm_deploy', { name: 'c', namespace: 'prod', chart: 'cache', dry_run: true });
    assert.equal(portainer.writes()[0].body.repo, REPOSITORY);
    await mcp.fails('helm_repo_delete', { name: 'https://global.example.com' }, /settings_save/);
  });

  it('names a repository that gave no answer, and an install does not guess past it', async (t) => {
    const { mcp } = await serveHelm(t, { routes: repositories(true) });
    assert.match((await mcp.ok('helm_list', { chart: 'cache' })).notes, /Not searched.*global\.example\.com/);
    await mcp.fails('helm_deploy', { name: 'c', chart: 'cache' }, /could not be searched.*Pass repository/);
  });

  it("upgrades a release of the helm command's from the repository that has its very chart", async (t) => {
    const offers = {
      [REPOSITORY]: { version: '1.0.0' },
      'https://global.example.com': { version: '1.0.0', appVersion: '9' },
    };
    const routes = {
      ...repositories(false),
      'GET /templates/helm': ({ query }) => ({ entries: { shop: [offers[query.get('repo')]] } }),
    };
    const { mcp, portainer } = await serveHelm(t, { routes, release: { chartReference: {} } });
    const upgrade = { name: 'shop', version: 'latest', dry_run: true };
    assert.match((await mcp.ok('helm_deploy', upgrade)).notes, /uses https:\/\/charts\.example\.com/);
    assert.equal(portainer.writes()[0].body.repo, REPOSITORY);
    offers['https://global.example.com'] = offers[REPOSITORY];
    await mcp.fails('helm_deploy', upgrade, /found in .*, .*Pass repository/);
    for (const url of Object.keys(offers)) offers[url] = { version: '2.0.0' };
    await mcp.fails('helm_deploy', upgrade, /found in no known one.*Pass repository/);
  });

  it('fetches only known repositories when read-only', async (t) => {
    const { mcp } = await serveHelm(t, { routes: repositories(false), settings: { PORTAINER_READ_ONLY: '1' } });
    await mcp.ok('helm_list', { repository: `${REPOSITORY}/` });
    await mcp.fails('helm_list', { repository: 'https://other.example.com' }, /read-only/);
  });
});

describe('helm_deploy', () => {
  it('resends the chart, repository, version and every stored value', async (t) => {
    const { mcp, portainer } = await serveHelm(t);
    await mcp.ok('helm_deploy', { name: 'shop', values: { image: { tag: '2' }, auth: { password: '[REDACTED]' } } });
    const { values, ...rest } = portainer.writes()[0].body;
    assert.deepEqual(rest, { name: 'shop', namespace: 'prod', chart: 'shop', repo: REPOSITORY, version: '1.0.0' });
    assert.deepEqual(JSON.parse(values), { ...VALUES, image: { tag: '2' } });
  });

  it('answers a dry run the same for a right and a wrong guess', async (t) => {
    const { mcp } = await serveHelm(t);
    const guess = async (password) =>
      (await mcp.ok('helm_deploy', { name: 'shop', values: { auth: { password } }, dry_run: true })).all;
    assert.equal(await guess('CANARY-stored'), await guess('CANARY-wrong'));
  });

  it('refuses what would overwrite, guess or store a mask', async (t) => {
    const { mcp, portainer } = await serveHelm(t, {
      release: { chartReference: undefined },
      routes: { 'GET /users/1/helm/repositories': {} },
    });
    for (const [args, pattern] of [
      [{ chart: 'shop', repository: REPOSITORY, namespace: 'prod' }, /already exists/],
      [{ version: '2.0.0' }, /does not record its chart's repository/],
      [{ repository: REPOSITORY, values: { token: '[REDACTED]' } }, /matches no stored value/],
      [{ repository: 'oci://registry.example.com' }, /OCI/],
      [{ action: 'rollback' }, /no earlier revision/],
      [{ action: 'rollback', values: 'a: 1' }, /takes only revision/],
      [{ name: 'sho', action: 'upgrade' }, /Nearest: shop/],
    ]) {
      await mcp.fails('helm_deploy', { name: 'shop', ...args }, pattern);
    }
    assert.deepEqual(portainer.writes(), []);
  });

  it("leaves Portainer's own release alone", async (t) => {
    const { mcp, portainer } = await serveHelm(t, {
      release: { manifest: manifest(workload('portainer', 'portainer/portainer-ce:lts')) },
    });
    await mcp.fails('helm_deploy', { name: 'shop', version: 'latest' }, /runs Portainer.*helm -n prod upgrade shop/);
    await mcp.fails('helm_uninstall', { name: 'shop' }, /runs Portainer.*helm -n prod uninstall shop/);
    assert.deepEqual(portainer.writes(), []);
  });

  it('on 2.27, sends no dry run, which would install, and says what that version lacks', async (t) => {
    const { mcp, portainer } = await serveHelm(t, { routes: { 'GET /system/status': { Version: '2.27.9' } } });
    const install = { name: 'new', namespace: 'prod', chart: 'shop', repository: REPOSITORY };
    assert.match((await mcp.ok('helm_deploy', { ...install, dry_run: true })).notes, /not rendered/);
    await mcp.fails('helm_deploy', { ...install, version: '1.0.0' }, /always installs the newest/);
    await mcp.fails('helm_deploy', { name: 'shop', values: 'a: 1' }, /no Helm upgrade/);
    assert.equal((await mcp.ok('helm_list', { name: 'shop' })).rows[0].chart, 'shop-1.0.0');
    assert.deepEqual(portainer.writes(), []);
  });
});
