// Kubernetes objects for tests, offline and live.

export const SLEEP = ['sleep', '3600'];

/** A workload of one container. `container`, `pod` and `spec` add to it at their levels. */
export function workload(name, image, { kind = 'Deployment', container, pod, spec, metadata } = {}) {
  const labels = { app: name };
  const containers = [{ name: 'app', image, command: SLEEP, ...container }];
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, ...metadata },
    spec: {
      ...(kind !== 'DaemonSet' && { replicas: 1 }),
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { terminationGracePeriodSeconds: 1, containers, ...pod } },
      ...spec,
    },
  };
}

export const object = (kind, name, fields = {}, apiVersion = 'v1') => ({
  apiVersion,
  kind,
  ...fields,
  metadata: { name, ...fields.metadata },
});

export const manifest = (...objects) => objects.map((each) => JSON.stringify(each)).join('\n---\n');
