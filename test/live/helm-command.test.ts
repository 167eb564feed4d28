import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { startChartServer } from '../support/chart-server.ts';
import { runIn, withCommands } from '../support/cluster-commands.ts';
import { atLeast, uniqueName } from '../support/live.ts';
import { isGone, k8s, mergePatch, useNamespace } from '../support/live-cluster.ts';
import { manifest, object } from '../support/manifests.ts';

const GROUP = `${uniqueName('chart')}.example.com`;
const DEFINITIONS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

function definition(kind) {
  const plural = `${kind.toLowerCase()}s`;
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
  const spec = { group: GROUP, scope: 'Namespaced', names: { kind, plural }, versions };
  return manifest(object('CustomResourceDefinition', `${plural}.${GROUP}`, { spec }, 'apiextensions.k8s.io/v1'));
}

const hook = (name, events) =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n  annotations:\n    "helm.sh/hook": ${events}\n`;

const filesOf = (version) => ({
  'templates/hooks.yaml': `${hook('{{ .Release.Name }}-migrate', 'pre-install,pre-upgrade,pre-rollback')}---\n${hook('{{ .Release.Name }}-farewell', 'pre-delete')}`,
  'templates/old.yaml': `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-more\nimmutable: {{ .Values.frozen | default false }}\ndata:\n  "since-${version}": {{ .Values.stamp | default "a" }}\n`,
});

describe('Helm beside the helm command', { ...withCommands, skip: withCommands.skip || !atLeast('2.33') }, () => {
  const space = useNamespace('helmcli');
  let charts;
  before(async () => {
    charts = await startChartServer(filesOf);
  });
  after(() => charts.close());
  const helm = (verb, name, ...more) =>
    runIn(space, 'helm', [verb, name, `${charts.url}/shop-1.0.0.tgz`, '--set', 'replicas=0', ...more]);
  const deploy = (args) => space.ok('helm_deploy', { timeout_seconds: 1, ...args });
  const data = async (name) => (await space.get('configmaps', name)).data;
  const revisions = async (name) => JSON.parse(await runIn(space, 'helm', ['history', name, '-o', 'json'])).length;

  it("upgrades and rolls back the command's release, which the command can then upgrade too", async () => {
    await helm('install', 'cli', '--set', 'colour=red');
    const upgrade = {
      name: 'cli',
      action: 'upgrade',
      repository: charts.url,
      version: '1.1.0',
      values: 'colour: blue',
    };
    assert.match((await deploy({ ...upgrade, dry_run: true })).text, /hooks.*configmap\/cli-migrate \(pre-upgrade\)/);
    await deploy(upgrade);
    assert.deepEqual([(await data('cli')).colour, await data('cli-more')], ['blue', { 'since-1.1.0': 'a' }]);
    const rollback = { name: 'cli', action: 'rollback' };
    assert.match((await deploy({ ...rollback, dry_run: true })).text, /configmap\/cli-migrate \(pre-rollback\)/);
    await deploy(rollback);
    assert.deepEqual([(await data('cli')).colour, await data('cli-more')], ['red', { 'since-1.0.0': 'a' }]);
    await deploy({ name: 'cli', values: 'colour: pink' });
    await helm('upgrade', 'cli', '--set', 'colour=green');
    assert.equal((await data('cli')).colour, 'green');
  });

  it('refuses beforehand what a change by hand would make fail', { skip: !atLeast('2.43') }, async () => {
    await helm('install', 'edited');
    await helm('upgrade', 'edited', '--set', 'mode=1');
    await mergePatch(`${space.path('configmaps', 'edited')}?fieldManager=kubectl-edit`, { data: { colour: 'pink' } });
    for (const change of [{ repository: charts.url, values: 'mode: 2' }, { action: 'rollback' }]) {
      for (const dry_run of [true, false]) {
        const reason = /configmap\/edited: \.data\.colour is in conflict with "kubectl-edit"/;
        await space.fails('helm_deploy', { name: 'edited', ...change, dry_run }, reason);
      }
    }
    assert.equal(await revisions('edited'), 2);
  });

  it('gives the reason for a failed rollback, and never advises a revision that failed', async () => {
    await helm('install', 'stuck');
    await deploy({ name: 'stuck', repository: charts.url, values: { frozen: true, stamp: 'b' } });
    const change = { name: 'stuck', values: { stamp: 'c' } };
    if (atLeast('2.43')) await space.fails('helm_deploy', { ...change, dry_run: true }, /would fail.*immutable/);
    await space.fails('helm_deploy', change, /Revision 3 is failed.*revision: 2\./s);
    await space.fails('helm_deploy', { name: 'stuck', revision: 1 }, /immutable.*Revision 4 is failed.*revision: 2\./s);
    const { history } = (await space.ok('helm_list', { name: 'stuck' })).json;
    assert.match(history.join('\n'), /^4: failed.*\n3: failed/);
    assert.match((await deploy({ name: 'stuck', action: 'rollback' })).text, /to revision 2/);
    await helm('upgrade', 'stuck', '--set', 'frozen=true,stamp=b,colour=red');
  });

  it('names hooks and CRDs in a preview and an uninstall', async (t) => {
    const served = await startChartServer((version) => ({
      ...filesOf(version),
      'crds/gizmo.yaml': definition('Gizmo'),
      'templates/widget.yaml': definition('Widget'),
      ...(version === '1.1.0' && { 'crds/gadget.yaml': definition('Gadget') }),
    }));
    t.after(() => served.close());
    for (const plural of ['gizmos', 'widgets']) space.removeLater(`${DEFINITIONS}/${plural}.${GROUP}`);
    const install = { name: 'rich', chart: 'shop', repository: served.url, version: '1.0.0', values: { replicas: 0 } };
    assert.match(
      (await deploy({ ...install, dry_run: true })).text,
      /hooks.*: configmap\/rich-migrate \(pre-install\)\.\nInstalls the CRDs: gizmos\./,
    );
    await isGone(k8s('GET', `${DEFINITIONS}/gizmos.${GROUP}`));
    await deploy(install);
    assert.match(
      (await deploy({ name: 'rich', version: '1.1.0', dry_run: true })).text,
      /Does not install the CRDs.*: gadgets\..*\nLeaves the CRDs.*: gizmos\./,
    );
    await space.create(object('Widget', 'precious', {}, `${GROUP}/v1`));
    for (const dry_run of [true, false]) {
      assert.match(
        (await space.ok('helm_uninstall', { name: 'rich', dry_run })).text,
        /Goes: every Widget.*precious.*\nRuns the hooks: configmap\/rich-farewell \(pre-delete\)\.\nStays.*rich-migrate.*\nStays.*CRD.*gizmos/,
      );
    }
    await Promise.all([k8s('GET', `${DEFINITIONS}/gizmos.${GROUP}`), data('rich-migrate'), data('rich-farewell')]);
  });
});
