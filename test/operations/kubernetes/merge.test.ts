import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { mergeObject, toCreate } from '../../../src/operations/kubernetes/apply/merge.ts';
import { unmetPaths } from '../../../src/operations/kubernetes/apply/unmet.ts';
import { object } from '../../support/manifests.ts';

const merged = (kind, stored, sent, { prune, apiVersion, setters = {} } = {}) => {
  const managedFields = Object.entries(setters).map(([manager, spec]) => ({ manager, fieldsV1: { 'f:spec': spec } }));
  const live = object(kind, 'a', { spec: stored, metadata: { managedFields } }, apiVersion);
  const { object: result, ...lists } = mergeObject(object(kind, 'a', { spec: sent }, apiVersion), live, prune);
  return { spec: JSON.parse(JSON.stringify(result.spec)), ...lists };
};
const variable = (name, value) => ({ name, value });

describe('merging a manifest into a stored object', () => {
  it('keeps the stored order of a partial list, and names the items that it omits', () => {
    const [a, b, c] = [variable('A', '1'), variable('B', '2'), variable('C', '3')];
    const { spec, kept } = merged('Pod', { env: [a, b, b] }, { env: [c, variable('B', '5')] });
    assert.deepEqual([spec.env, kept], [[a, variable('B', '5'), c], ['spec.env.A']]);
    assert.deepEqual(merged('Pod', { env: [a, b] }, { env: [b, a] }).spec.env, [b, a]);
    assert.deepEqual(merged('Pod', { env: [a] }, { env: [] }).spec.env, []);
  });

  it('drops a field whose alternative is given, but no entry of a map of texts', () => {
    const valueFrom = { secretKeyRef: { name: 's', key: 'k' } };
    const sent = { env: [{ name: 'A', valueFrom }], volumes: [{ name: 'v', nfs: {} }], strategy: { type: 'Recreate' } };
    const stored = {
      env: [variable('A', '1')],
      volumes: [{ name: 'v', emptyDir: {} }],
      strategy: { rollingUpdate: {} },
    };
    assert.deepEqual(merged('Pod', stored, sent).spec, sent);
    assert.deepEqual(merged('Pod', { data: { exec: '1' } }, { data: { grpc: '2' } }).spec.data, {
      exec: '1',
      grpc: '2',
    });
  });

  it('replaces a selector, unless a null takes one key out of it', () => {
    const selector = (sent) => merged('Service', { selector: { a: '1', b: '2' } }, { selector: sent }).spec.selector;
    assert.deepEqual([selector({ c: '3' }), selector({ a: null })], [{ c: '3' }, { b: '2' }]);
  });

  it('renumbers a port of the same name, and adds another', () => {
    const [http, dns] = [
      { name: 'http', port: 80, targetPort: 80, nodePort: 30080 },
      { name: 'dns', port: 53, protocol: 'UDP' },
    ];
    const ports = (port) => merged('Service', { ports: [http, dns] }, { ports: [port] }).spec.ports;
    assert.deepEqual(ports({ name: 'http', port: 81 }), [{ ...http, port: 81 }, dns]);
    const whole = { selector: { app: 'a' }, ports: [{ name: 'web', port: 90 }] };
    assert.deepEqual(merged('Service', { ports: [http] }, whole).spec.ports, [{ ...whole.ports[0], nodePort: 30080 }]);
    assert.deepEqual(ports({ name: 'tcp', port: 53 }), [http, dns, { name: 'tcp', port: 53 }]);
  });

  it("takes the keys of a custom kind's lists from the record of who set them", () => {
    const setters = { kubectl: { 'f:rules': { 'k:{"id":1}': {} }, 'f:env': {} } };
    const stored = { rules: [{ id: 1 }], env: [variable('A', '1')] };
    const sent = { rules: [{ id: 2 }], env: [variable('B', '2')] };
    assert.deepEqual(merged('Gate', stored, sent, { setters, apiVersion: 'example.com/v1' }).spec, {
      rules: [{ id: 1 }, { id: 2 }],
      env: sent.env,
    });
  });

  it("prunes what any client set, but not a controller's or the server's", () => {
    const setters = { 'Go-http-client': { 'f:a': {}, 'f:b': {} }, 'tuning-operator': { 'f:c': {} } };
    const { spec, spared } = merged('Pod', { a: 1, b: 2, c: 3, d: 4 }, { a: 1 }, { setters, prune: true });
    assert.deepEqual([spec, spared], [{ a: 1, c: 3, d: 4 }, ['spec.c (tuning-operator)']]);
    const unrecorded = merged('Service', { clusterIP: '10.0.0.1', externalIPs: ['x'] }, {}, { prune: true });
    assert.deepEqual(unrecorded.spec, { clusterIP: '10.0.0.1' });
  });

  it('stores no blank for a null in a new object', () => {
    assert.deepEqual(toCreate(object('ConfigMap', 'a', { data: { a: null, b: '' } })).data, { b: '' });
  });
});

it('finds what the cluster left as it was against the request', () => {
  const stored = { policy: 'Always', size: 1, limits: { cpu: '500m' }, resources: {}, same: 1 };
  const sent = { policy: null, size: 2, limits: { cpu: 0.5 }, resources: null, same: 1, absent: null };
  assert.deepEqual(unmetPaths(sent, stored, stored), ['policy', 'size']);
});
