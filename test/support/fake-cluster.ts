// A Kubernetes environment for the fake Portainer: it lists, pages, selects and gets the objects that it is given.
import { BUILT_IN } from '../../src/model/kubernetes-kinds.ts';
import { environment, fixture, reply, serve } from './fake-portainer.ts';

export const K8S = '/endpoints/1/kubernetes';

export const failure = (code, message) => reply(code, { kind: 'Status', status: 'Failure', code, message });

/** The recorded pod whose name starts so: web, crash, oom, badimage, noconfig, pending or migrate. */
export const recordedPod = (name) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  ...fixture('k8s-1.34/pods.json').items.find(({ metadata }) => metadata.name.startsWith(name)),
});

/** A copy of `pod` as the `index`th replica of a Deployment. */
export function replica(pod, deployment, index, namespace = 'shop') {
  const hash = pod.metadata.labels['pod-template-hash'];
  const ownerReferences = [{ ...pod.metadata.ownerReferences[0], name: `${deployment}-${hash}` }];
  const name = `${deployment}-${hash}-${(index * 7919 + 36 ** 4).toString(36).slice(-5)}`;
  const labels = { ...pod.metadata.labels, app: deployment };
  return { ...pod, metadata: { ...pod.metadata, name, namespace, uid: name, labels, ownerReferences } };
}

/** One page of `count` items, which `at` makes on demand. */
export function page(query, count, at) {
  const start = Number(query.get('continue') ?? 0);
  const end = Math.min(count, start + Number(query.get('limit') ?? count));
  const items = Array.from({ length: end - start }, (_, index) => at(start + index));
  return { metadata: { continue: end < count ? String(end) : undefined }, items };
}

const terms = (selector) =>
  (selector ?? '').split(',').flatMap((term) => (/^[^!]+=/.test(term) ? [term.split('=')] : []));

function fits(object, { params, query }) {
  const field = (path) => path.split('.').reduce((value, key) => value?.[key], object);
  return (
    (!params.namespace || object.metadata.namespace === params.namespace) &&
    terms(query.get('fieldSelector')).every(([path, value]) => field(path) === value) &&
    terms(query.get('labelSelector')).every(([key, value]) => object.metadata.labels?.[key] === value)
  );
}

export function clusterRoutes(objects = []) {
  const routes = { 'GET /endpoints': [environment(1, 'k8s', { Type: 5 })], 'GET /stacks': [] };
  for (const { apiVersion, kind, plural, namespaced } of BUILT_IN) {
    const root = `GET ${K8S}/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;
    const home = namespaced ? `${root}/namespaces/:namespace/${plural}` : `${root}/${plural}`;
    const matching = (request) => objects.filter((each) => each.kind === kind && fits(each, request));
    routes[`${root}/${plural}`] = routes[home] = (request) => {
      const all = matching(request);
      return page(request.query, all.length, (index) => all[index]);
    };
    routes[`${home}/:name`] = (request) =>
      matching(request).find(({ metadata }) => metadata.name === request.params.name) ?? failure(404, 'not found');
  }
  return routes;
}

export const serveCluster = (t, objects, routes = {}, settings = {}) =>
  serve(t, { ...clusterRoutes(objects), ...routes }, settings);
