// Applying and deleting whole manifests, as stacks and Helm do from inside the cluster.
import { parseAllDocuments } from 'yaml';
import { reconcile } from './controllers.ts';
import { fail, failureOf } from './core.ts';
import { destroy, findObject, resourcesOf, store } from './objects.ts';
import { applied } from './patches.ts';

function objectsIn(text) {
  const documents = parseAllDocuments(text);
  if (documents.some(({ errors }) => errors.length > 0)) fail(500, 'the manifest is not valid YAML');
  return documents.flatMap((document) => document.toJS() ?? []);
}

function namespaceOf(state, { apiVersion, kind, metadata }, fallback) {
  const resource = resourcesOf(state).find((each) => each.apiVersion === apiVersion && each.kind === kind);
  if (!resource) fail(500, `no matches for kind "${kind}" in version "${apiVersion}"`);
  return resource.namespaced ? metadata.namespace || fallback || 'default' : undefined;
}

/** The valid objects are applied even where others are not. `marks` are labels and annotations for each. */
export function applyManifest(state, text, stackNamespace, manager, marks = {}) {
  const apply = (object) => {
    const namespace = namespaceOf(state, object, stackNamespace);
    if (namespace && stackNamespace && namespace !== stackNamespace) fail(500, `namespace conflict for ${object.kind}`);
    const metadata = { ...object.metadata, namespace };
    for (const [key, values] of Object.entries(marks)) metadata[key] = { ...metadata[key], ...values };
    const live = findObject(state, object.kind, metadata.name, namespace);
    store(state, applied(manager, live, { ...object, metadata }), live);
  };
  const failures = objectsIn(text).flatMap((object) => failureOf(() => apply(object)) ?? []);
  reconcile(state);
  if (failures.length > 0) fail(500, `failed to apply: ${failures.join('; ')}`);
}

/** By name, without looking at whose an object is. */
function deleteObjects(state, objects, namespace) {
  for (const object of objects) {
    const live = findObject(state, object.kind, object.metadata.name, namespaceOf(state, object, namespace));
    if (live) destroy(state, live);
  }
}

export const deleteManifest = (state, text, namespace) => deleteObjects(state, objectsIn(text), namespace);
