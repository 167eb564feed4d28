// The Kubernetes API behind Portainer's proxy. Every Kubernetes environment is the one cluster.
import { parse } from 'yaml';
import { reply } from '../fake-portainer.ts';
import { isReady, reconcile } from './controllers.ts';
import { byId, drop, Failure, fail, mapValues } from './core.ts';
import { isKubernetes, isMisrouted, NO_ROUTE } from './hosts.ts';
import { checkPreconditions, destroy, findObject, hasLabels, objectsOf, resourcesOf, store } from './objects.ts';
import { applied, mergePatch, updatedBy } from './patches.ts';

export function initCluster(state) {
  for (const name of ['default', 'kube-system', 'portainer'])
    store(state, { apiVersion: 'v1', kind: 'Namespace', metadata: { name } }).status = { phase: 'Active' };
  for (const name of ['kube-1', 'kube-2', 'kube-3']) {
    const node = store(state, { apiVersion: 'v1', kind: 'Node', metadata: { name }, spec: {} });
    node.status = { conditions: [{ type: 'Ready', status: 'True' }] };
  }
}

function selected(objects, query) {
  const meets = (selector, valueAt) =>
    (selector?.match(/[^,(]+(\([^)]*\))?/g) ?? []).every((term) => {
      const [, not, key, operator, values] = /^(!?)([^\s!=]+)\s*(!=|==?|notin|in)?\s*\(?([^)]*)/.exec(term.trim());
      if (!operator) return (valueAt(key) === undefined) === Boolean(not);
      return values.split(/,\s*/).includes(valueAt(key) ?? '') !== ['!=', 'notin'].includes(operator);
    });
  return objects.filter(
    (object) =>
      meets(query.get('labelSelector'), (key) => object.metadata.labels?.[key]) &&
      meets(query.get('fieldSelector'), (path) => path.split('.').reduce((value, key) => value?.[key], object)),
  );
}

function discover(state, root, apiVersion) {
  const all = resourcesOf(state);
  if (apiVersion) {
    const resources = all.filter((each) => each.apiVersion === apiVersion);
    return resources.length > 0 ? { resources } : fail(404, 'the server could not find the requested resource');
  }
  const groups = [...new Set(all.map((each) => each.apiVersion))].filter((each) => each !== 'v1');
  return root === 'api'
    ? { versions: ['v1'] }
    : { groups: groups.map((groupVersion) => ({ preferredVersion: { groupVersion } })) };
}

function patched({ headers, body, query }, live, manager) {
  const type = headers['content-type'] ?? '';
  if (type.includes('apply-patch')) {
    if (!query.has('fieldManager')) fail(400, 'fieldManager is required for apply requests');
    return applied(manager, live, typeof body === 'string' ? parse(body) : body, query.get('force') === 'true');
  }
  if (!type.includes('/merge-patch')) fail(415, `the patch type ${type} is not simulated`);
  return updatedBy(manager, live, mergePatch(live, body));
}

function refuseDisruption(state, pod) {
  const { namespace } = pod.metadata;
  for (const { spec } of objectsOf(state, 'PodDisruptionBudget', namespace)) {
    const covered = objectsOf(state, 'Pod', namespace).filter((each) => hasLabels(each, spec.selector.matchLabels));
    if (covered.includes(pod) && (spec.maxUnavailable === 0 || covered.filter(isReady).length <= spec.minAvailable))
      fail(429, "Cannot evict pod as it would violate the pod's disruption budget.");
  }
}

function serve(request) {
  const { state, method, query, body } = request;
  const [root, ...steps] = request.params.rest.split('/');
  if (root === 'version') return { gitVersion: 'v1.34.0' };
  const apiVersion = steps.splice(0, root === 'api' ? 1 : 2).join('/');
  if (steps.length === 0) return discover(state, root, apiVersion);
  if (steps[0] === 'selfsubjectaccessreviews') return reply(201, { status: { allowed: true } });
  const [, namespace] = steps[0] === 'namespaces' && steps.length > 2 ? steps.splice(0, 2) : [];
  const [plural, name = body?.metadata?.name, subresource] = steps;
  const { kind } =
    resourcesOf(state).find((each) => each.apiVersion === apiVersion && each.name === plural) ??
    fail(404, 'the server could not find the requested resource');
  if (method === 'GET' && !name) return { metadata: {}, items: selected(objectsOf(state, kind, namespace), query) };

  const [isDryRun, manager] = [query.get('dryRun') === 'All', query.get('fieldManager') ?? 'unknown'];
  const live = findObject(state, kind, name, namespace);
  const save = (next) => {
    const stored = store(
      state,
      { ...next, apiVersion, kind, metadata: { ...next.metadata, namespace } },
      live,
      isDryRun,
    );
    return reply(live ? 200 : 201, structuredClone(stored));
  };
  const remove = (options) => {
    checkPreconditions(live, options?.preconditions);
    if (!isDryRun) destroy(state, live);
    return reply(subresource ? 201 : 200, { kind: 'Status', status: 'Success' });
  };
  // Portainer forgets a namespace's stacks before it asks the cluster, even for a dry run.
  if (method === 'DELETE' && kind === 'Namespace')
    drop(state.stacks, (each) => each.EndpointId === Number(request.params.environment) && each.Namespace === name);
  if (method === 'POST' && !subresource)
    return live ? fail(409, `${plural} "${name}" already exists`) : save(updatedBy(manager, live, body));
  if (!live && !request.headers['content-type']?.includes('apply-patch')) fail(404, `${plural} "${name}" not found`);
  if (subresource === 'log') return `${new Date().toISOString()} starting\n`;
  if (subresource === 'eviction') refuseDisruption(state, live);
  if (subresource === 'eviction') return remove(body.deleteOptions);
  if (subresource === 'scale') {
    const spec = { replicas: body?.spec?.replicas ?? live.spec.replicas };
    if (method !== 'GET') save(updatedBy(manager, live, mergePatch(live, { spec })));
    return { kind: 'Scale', metadata: { name, namespace }, spec };
  }
  if (subresource) fail(404, `the subresource ${subresource} is not simulated`);
  if (method === 'GET') return live;
  if (method === 'DELETE') return remove(body);
  return save(method === 'PUT' ? updatedBy(manager, live, body) : patched(request, live, manager));
}

/** Puts routes below a Kubernetes environment. */
export function clusterRoutes(routes) {
  const guarded = mapValues(routes, (handle) => (request) => {
    if (!isKubernetes(byId(request.state.environments, request.params.environment, 'environment')))
      fail(400, 'The environment is not a Kubernetes one');
    return isMisrouted(request) ? NO_ROUTE : handle(request);
  });
  return Object.fromEntries(
    Object.entries(guarded).map(([line, handle]) => [line.replace(' ', ' /endpoints/:environment/kubernetes'), handle]),
  );
}

function proxy(request) {
  try {
    const answer = serve(request);
    if (request.method !== 'GET') reconcile(request.state);
    return answer;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return reply(error.status, { kind: 'Status', status: 'Failure', code: error.status, message: error.message });
  }
}

export const routes = clusterRoutes(
  Object.fromEntries(['GET', 'POST', 'PUT', 'PATCH', 'DELETE'].map((method) => [`${method} /*`, proxy])),
);
