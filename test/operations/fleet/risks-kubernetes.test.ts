import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { describe, it } from 'node:test';
import { TLS } from '../../support/tls.ts';
import { deployment, endpoints, object, serveCluster, service } from './builders.ts';

function app(name, main, volume) {
  const workload = deployment(name, { volumes: volume && [{ name: 'v', ...volume }] });
  Object.assign(workload.spec.template.spec.containers[0], main);
  return workload;
}

const at = (mountPath, readOnly) => ({ volumeMounts: [{ name: 'v', mountPath, readOnly }] });
const secret = (name, key, value) => object(name, { data: { [key]: btoa(value) } });
const postgres = (name, more) => ({
  image: 'postgres:16',
  env: [{ name: 'POSTGRES_PASSWORD', valueFrom: { secretKeyRef: { name, key: 'password' } } }],
  ...more,
});
const risks = async (mcp) =>
  (await mcp.ok('diagnose', { risks: true })).rows.map((row) => `${row.severity} ${row.name}: ${row.problem}`);

describe('diagnose with risks, on Kubernetes', () => {
  it('lists what gives a node away or loses data, worst first, and none of it among the faults', async (t) => {
    const system = app('cni', { securityContext: { privileged: true } });
    system.metadata.namespace = 'kube-system';
    const { mcp } = await serveCluster(t, {
      deployments: [
        app('bare', postgres('weak')),
        app('passing', postgres('strong', at('/var/lib/postgresql/data')), { emptyDir: {} }),
        app('kept', postgres('strong', at('/var/lib/postgresql/data')), { hostPath: { path: '/srv/pg' } }),
        app('client', postgres('strong', { command: ['psql'] })),
        app('cache', { image: 'redis:7' }),
        app('mighty', { securityContext: { privileged: true } }),
        app('builder', at('/run/c.sock', true), { hostPath: { path: '/run/containerd/containerd.sock' } }),
        app('exporter', at('/host', true), { hostPath: { path: '/' } }),
        system,
      ],
      services: [service('kept', 'kept', { type: 'NodePort', ports: [{ port: 5432 }] })],
      endpointslices: [endpoints('kept')],
      secrets: [secret('weak', 'password', 'changeme'), secret('strong', 'password', 'CANARY-strong')],
    });
    assert.deepEqual(await risks(mcp), [
      "high deployment/builder: mounts the container runtime's socket",
      'high deployment/mighty: privileged',
      'high deployment/kept: PostgreSQL is published',
      'medium deployment/bare: default or empty password',
      'medium deployment/bare: PostgreSQL keeps its data on no volume',
      'medium deployment/passing: PostgreSQL keeps its data on an emptyDir',
    ]);
    const { all } = await mcp.ok('diagnose', { risks: true });
    assert.match(all, /Not checked:.*kube-system/);
    assert.doesNotMatch(all, /changeme/);
    assert.match((await mcp.ok('diagnose')).text, /^No fault found/);
  });

  it('names a TLS Secret only near its end', async (t) => {
    const { mcp } = await serveCluster(t, { secrets: [secret('site', 'tls.crt', TLS.cert.toString())] });
    assert.deepEqual(await risks(mcp), []);
    const now = Date.now;
    const shift = Date.parse(new X509Certificate(TLS.cert).validTo) - 3.5 * 86_400_000 - now();
    t.mock.method(Date, 'now', () => now() + shift);
    assert.match((await risks(mcp)).join(), /^high secret\/site: certificate of \S+ ends in 3d$/);
  });
});
