import assert from 'node:assert/strict';
import { test } from 'node:test';
import { blueprintOf } from '../../../src/operations/containers/blueprint.ts';
import { hostChanges } from '../../../src/operations/containers/settings.ts';
import { container, idOf } from '../../support/fake-engine.ts';

const plain = (value) => JSON.parse(JSON.stringify(value));
const defaults = {
  Entrypoint: ['/init'],
  Cmd: ['serve'],
  User: 'app',
  Env: ['V=1'],
  Healthcheck: { Test: ['CMD', 'ok'] },
};
const configOf = (Config, HostConfig) =>
  plain(blueprintOf(container('web', { Config: { ...defaults, ...Config }, HostConfig }), { Config: defaults }).config);

test("the image's defaults are left to the new image, and unknown fields go along", () => {
  const { Entrypoint, Cmd, User, Env, Healthcheck, Hostname, Future } = configOf({
    Env: ['V=1', 'MINE=2'],
    Hostname: idOf('web').slice(0, 12),
    Healthcheck: { Test: ['CMD', 'ok'], Interval: 5 },
    Future: 1,
  });
  assert.deepEqual([Entrypoint, Cmd, User, Hostname], [undefined, undefined, undefined, undefined]);
  assert.deepEqual([Env, Healthcheck, Future], [['MINE=2'], { Interval: 5 }, 1]);
});

test('an entrypoint of its own, or none, keeps its command', () => {
  assert.deepEqual(configOf({ Entrypoint: ['sh'] }).Cmd, ['serve']);
  const { Entrypoint, Cmd } = configOf({ Entrypoint: null });
  assert.deepEqual([Entrypoint, Cmd], [[''], ['serve']]);
});

test("a container in another's network does not take that one's hostname", () => {
  assert.equal(configOf({ Hostname: 'vpn' }, { NetworkMode: 'container:abc' }).Hostname, undefined);
});

test('each volume is mounted once, by name', () => {
  const Mounts = ['named', 'bare', 'declared', 'image'].map((name) => ({
    Type: 'volume',
    Name: name,
    Destination: `/${name}`,
    RW: true,
  }));
  const HostConfig = { Binds: ['named:/named/:ro', '/bare'], Mounts: [{ Type: 'volume', Target: '/declared/' }] };
  const { host } = blueprintOf(container('web', { Mounts, HostConfig }), undefined);
  assert.deepEqual(host.Binds, ['named:/named/:ro']);
  assert.deepEqual(
    host.Mounts.map(({ Source }) => Source),
    ['declared', 'bare', 'image'],
  );
});

test('a chosen MAC address stays, and one derived from the IP address does not', () => {
  const Networks = {
    lan: { IPAddress: '192.168.1.5', MacAddress: '02:42:00:00:00:01' },
    bridge: { IPAddress: '172.17.0.2', MacAddress: '02:42:ac:11:00:02' },
  };
  const { networks } = blueprintOf(container('web', { NetworkSettings: { Networks } }), undefined);
  assert.deepEqual(plain(networks), { lan: { MacAddress: '02:42:00:00:00:01' }, bridge: {} });
});

test('limits keep their swap allowance and their form', () => {
  const mib = 2 ** 20;
  const swap = (MemorySwap) => hostChanges({ Memory: 100 * mib, MemorySwap }, { memory: '0.5 GiB' }).MemorySwap;
  assert.deepEqual([swap(200 * mib), swap(100 * mib), swap(-1)], [1024 * mib, 512 * mib, -1]);
  assert.deepEqual(hostChanges({ CpuQuota: 1, CpuPeriod: 50_000 }, { cpus: 2 }), { CpuQuota: 100_000 });
  for (const memory of ['512', 'lots', '-1m']) assert.throws(() => hostChanges({}, { memory }), /not a size/);
});
