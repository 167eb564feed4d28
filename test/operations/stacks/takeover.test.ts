import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { checkSource } from '../../../src/compose/check.ts';
import { projectOf } from '../../../src/compose/project.ts';
import { blueprintOf } from '../../../src/operations/containers/blueprint.ts';
import { inCommon, withOwnNames } from '../../../src/operations/stacks/takeover/copy-storage.ts';
import { generateSource } from '../../../src/operations/stacks/takeover/generate.ts';
import { mismatch } from '../../../src/operations/stacks/takeover/mismatch.ts';

const fixture = (version, name) => JSON.parse(readFileSync(`test/fixtures/docker-${version}/${name}.json`, 'utf8'));

/** A recorded container, with these settings on top. */
function sceneOf({ Config, HostConfig, ...rest } = {}, version = '26.1') {
  const recorded = fixture(version, 'inspect-healthy');
  const container = {
    ...recorded,
    ...rest,
    Config: { ...recorded.Config, ...Config },
    HostConfig: { ...recorded.HostConfig, ...HostConfig },
  };
  const blueprint = blueprintOf(container, fixture(version, 'image-inspect'));
  const summary = { Id: container.Id, Names: [container.Name], Labels: container.Config.Labels };
  const originals = [{ name: 'healthy', service: 'healthy', summary, container, blueprint }];
  return { originals, all: [summary], networks: [], defaults: fixture(version, 'info') };
}

function serviceOf(settings) {
  const source = generateSource(sceneOf(settings));
  checkSource(source);
  assert.doesNotMatch(source.file, /CANARY/);
  return projectOf(source).services.get('healthy');
}

for (const version of ['20.10', '26.1'])
  test(`the file of a container on Docker ${version} holds only what was set`, () => {
    const scene = sceneOf({}, version);
    const source = generateSource(scene);
    assert.deepEqual(
      Object.keys(projectOf(source).services.get('healthy')).filter((key) => key !== 'command'),
      ['image', 'container_name', 'environment', 'healthcheck', 'ports', 'volumes', 'networks', 'init'],
    );
    assert.deepEqual(source.variables, [{ name: 'DB_PASSWORD', value: 'CANARY-env-pw' }]);
    assert.equal(mismatch({ stack: 'any', source }, scene), undefined);
  });

test('text stays text, and secrets become variables', () => {
  const env = { A: '$B ${C}', 'x: y': 'no', URL: 'db://u:CANARY-url@h', COMPOSE_TOKEN: 'CANARY\n"$x" #', N: '010' };
  const Cmd = ['run', '--token', 'CANARY-flag', '', '$1', '#, ]'];
  const service = serviceOf({ Config: { Env: Object.entries(env).map((pair) => pair.join('=')), Cmd } });
  assert.deepEqual([service.environment, service.command], [env, Cmd]);
});

test('devices, privileges and addresses that a test host lacks', () => {
  const service = serviceOf({
    HostConfig: {
      DeviceRequests: [
        { Driver: '', Count: -1, Capabilities: [['gpu']] },
        { Driver: 'cdi', DeviceIDs: ['nvidia.com/gpu=all'] },
      ],
      PortBindings: {
        '80/tcp': [
          { HostIp: '::1', HostPort: '81' },
          { HostIp: '127.0.0.1', HostPort: '' },
        ],
      },
      ...{ Privileged: true, SecurityOpt: ['label=disable'], MaskedPaths: null, MemorySwap: -1, Memory: 2 ** 30 },
    },
  });
  assert.deepEqual(service.deploy.resources.reservations.devices, [{ count: 'all', capabilities: ['gpu'] }]);
  assert.deepEqual([service.devices, service.ports], [['nvidia.com/gpu=all'], ['[::1]:81:80', '127.0.0.1::80']]);
  assert.deepEqual(
    [service.privileged, service.security_opt, service.mem_limit, service.memswap_limit],
    ['true', undefined, '1g', '-1'],
  );
});

test('a setting that the file cannot hold is refused by name, also an unknown one', () => {
  const cases = [
    [{ FutureKnob: 3, FutureDefault: 0 }, /hold: HostConfig\.FutureKnob\. /],
    [{ SecurityOpt: ['seccomp={"defaultAction":"x"}'] }, /seccomp profile/],
    [{ MaskedPaths: ['/secret'] }, /MaskedPaths/],
    [{ Mounts: [{ Type: 'bind', Source: '/a', Target: '/a', BindOptions: { Odd: true } }] }, /BindOptions\.Odd/],
  ];
  for (const [HostConfig, reason] of cases) assert.throws(() => serviceOf({ HostConfig }), reason);
  assert.throws(() => serviceOf({ NetworkSettings: { Networks: { bridge: {}, other: {} } } }), /remove_networks/);
});

test('a file that is not what runs is noticed', () => {
  const source = generateSource(sceneOf());
  const cases = {
    image: { Config: { Image: 'other:2' } },
    variables: { Config: { Env: ['DB_PASSWORD=other'] } },
    storage: { Mounts: [{ Type: 'volume', Name: 'other', Destination: '/data', RW: true }] },
    ports: { HostConfig: { PortBindings: {} } },
    command: { Config: { Cmd: ['other'] } },
    limits: { HostConfig: { Memory: 2 ** 28 } },
    'restart policy': { HostConfig: { RestartPolicy: { Name: 'always' } } },
  };
  for (const [what, settings] of Object.entries(cases))
    assert.equal(mismatch({ stack: 'any', source }, sceneOf(settings)), `healthy differs from it in its ${what}`);
});

function sharedBy(service, rest = '', isSameHost = true) {
  const source = {
    type: 'compose',
    file: `services:\n  a: {image: a, ${service}}\n  db: {image: db, ${service}}\n${rest}`,
  };
  const model = { original: { stack: 'old', source, folder: '/data/compose/1' }, mounts: new Map(), isSameHost };
  const copy = { stack: 'new', source, folder: '/data/compose/2' };
  return inCommon({ ...copy, source: withOwnNames(copy, model) }, model).join();
}

test('a copy is told what it would have in common with its original', () => {
  const share = 'volumes: {v: {driver_opts: {type: nfs, o: "addr=nas", device: ":/x"}}}';
  assert.equal(
    sharedBy('volumes: ["vol:/a", "./b:/b", "/c:/c:ro", "/var/run/docker.sock:/s"]', 'volumes: {vol: {name: fixed}}'),
    '',
  );
  assert.equal(sharedBy('networks: [net]', 'networks: {net: {name: fixed}}'), '');
  assert.equal(sharedBy('volumes: ["/srv/a:/a"]', '', false), '');
  assert.equal(sharedBy('volumes: ["vol:/a"]', 'volumes: {vol: {external: true}}'), 'the volume vol');
  assert.equal(sharedBy('volumes: ["../b:/b"]'), 'the folder /data/compose/b');
  assert.match(
    sharedBy('volumes: [{type: volume, source: v, target: /a}]', share, false),
    /device behind the volume v/,
  );
  assert.match(sharedBy('networks: [net]', 'networks: {net: {external: true}}'), /network net, where the names a, db/);
});
