// Helm, which keeps each revision in a Secret, and the chart repositories. Every chart is a Deployment and a ConfigMap.
import { gunzipSync, gzipSync } from 'node:zlib';
import { parse, stringify } from 'yaml';
import { reply } from '../fake-portainer.ts';
import { clusterRoutes } from './cluster.ts';
import { drop, fail, failureOf, insert, mapValues, need } from './core.ts';
import { applyManifest, deleteManifest } from './manifests.ts';
import { destroy, findObject, objectsOf, store } from './objects.ts';
import { mergePatch } from './patches.ts';

const DEFAULTS = { replicas: 1, image: 'registry.test/site:1', greeting: 'hello' };

/** Any address without `missing` in it has an index, which may be empty. */
function indexAt(state, url, status = 500) {
  if (url.includes('missing')) fail(status, `${url} is not a chart repository`);
  return state.charts[url.replace(/\/$/, '')] ?? {};
}

function render(name, version, { replicas, image, greeting }) {
  const labels = { app: name };
  const metadata = { name, labels: { 'helm.sh/chart': version } };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image }] } };
  return [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { greeting } },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { replicas, selector: { matchLabels: labels }, template },
    },
  ]
    .map((object) => stringify(object, { aliasDuplicateObjects: false }))
    .join('---\n');
}

export const isRevision = ({ kind, metadata }) => kind === 'Secret' && metadata.labels?.owner === 'helm';

const secretsOf = (state, namespace, name) =>
  objectsOf(state, 'Secret', namespace).filter(
    (each) => isRevision(each) && (!name || each.metadata.labels.name === name),
  );

/** The world in the journal's fixture holds plain JSON. */
function releaseIn({ metadata, data }) {
  const stored = atob(data.release);
  const release = JSON.parse(stored.startsWith('{') ? stored : gunzipSync(Buffer.from(stored, 'base64')));
  return { ...release, info: { status: metadata.labels.status, last_deployed: metadata.creationTimestamp } };
}

/** Newest first. */
const historyOf = (state, namespace, name) => secretsOf(state, namespace, name).map(releaseIn).reverse();

/** The newest revision of each release. */
export const releasesIn = (state, namespace = undefined) => [
  ...new Map(
    secretsOf(state, namespace)
      .map(releaseIn)
      .map((each) => [`${each.namespace}/${each.name}`, each]),
  ).values(),
];

/** Every deploy adds a revision, also one that fails or changes nothing. */
function deploy(state, release) {
  const { name, namespace, manifest } = release;
  if (!findObject(state, 'Namespace', namespace)) fail(500, `namespaces "${namespace}" not found`);
  const earlier = secretsOf(state, namespace, name);
  const annotations = { 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': namespace };
  const failure = failureOf(() => applyManifest(state, manifest, namespace, 'helm', { annotations }));
  for (const { metadata } of failure ? [] : earlier)
    if (metadata.labels.status === 'deployed') metadata.labels.status = 'superseded';
  const version = earlier.length + 1;
  const labels = { owner: 'helm', name, version: String(version), status: failure ? 'failed' : 'deployed' };
  const metadata = { name: `sh.helm.release.v1.${name}.v${version}`, namespace, labels };
  const stringData = { release: gzipSync(JSON.stringify({ ...release, version })).toString('base64') };
  const secret = store(state, { apiVersion: 'v1', kind: 'Secret', type: 'helm.sh/release.v1', metadata, stringData });
  return failure ? fail(500, failure) : releaseIn(secret);
}

/** It upgrades a release of the same name without saying so. Any values replace all earlier ones. */
function install({ state, body, query }) {
  need(body, 'name', 'namespace', 'repo', 'chart');
  const { name, namespace, repo, chart } = body;
  const versions = indexAt(state, repo)[chart] ?? fail(500, `chart "${chart}" not found`);
  const version = body.version ?? versions[0];
  if (!versions.includes(version)) fail(500, `chart "${chart}" version "${version}" not found`);
  const given = parse(body.values ?? '') ?? {};
  const values =
    Object.keys(given).length > 0
      ? given
      : (parse(historyOf(state, namespace, name)[0]?.values.userSuppliedValues ?? '') ?? {});
  const computed = mergePatch(DEFAULTS, values);
  const release = {
    ...{ name, namespace, manifest: render(name, version, computed) },
    chart: { metadata: { name: chart, version } },
    chartReference: { chartPath: chart, repoURL: repo },
    values: { userSuppliedValues: stringify(values), computedValues: stringify(computed) },
  };
  return reply(201, query.get('dryRun') === 'true' ? release : deploy(state, release));
}

/** Portainer answers 500 for a release that it does not find, and looks only in `default` unless told. */
const on = (handle) => (request) => {
  const history = historyOf(request.state, request.query.get('namespace') ?? 'default', request.params.name);
  return history.length > 0 ? handle(request, history) : fail(500, 'release: not found');
};

const revisionIn = (history, wanted) =>
  history.find(({ version }) => version === Number(wanted)) ?? fail(500, `release has no ${wanted} version`);

export const routes = {
  ...clusterRoutes({
    'GET /helm': ({ state, query }) =>
      releasesIn(state, query.get('namespace') ?? 'default').map(({ name, namespace, version, info, chart }) => ({
        ...{ name, namespace, revision: String(version), status: info.status, updated: info.last_deployed },
        chart: `${chart.metadata.name}-${chart.metadata.version}`,
      })),
    'GET /helm/:name': on(({ query }, history) => revisionIn(history, query.get('revision') ?? history.length)),
    'GET /helm/:name/history': on((_, history) => history),
    'POST /helm': install,
    'POST /helm/:name/rollback': on(({ state, query }, history) =>
      deploy(state, revisionIn(history, query.get('revision') ?? history.length - 1)),
    ),
    'DELETE /helm/:name': on(({ state }, [{ name, namespace, manifest }]) => {
      deleteManifest(state, manifest, namespace);
      for (const secret of secretsOf(state, namespace, name)) destroy(state, secret);
    }),
  }),
  'GET /templates/helm': ({ state, query }) => ({
    entries: mapValues(indexAt(state, query.get('repo')), (versions, name) =>
      versions.map((version) => ({ name, version })),
    ),
  }),
  'GET /templates/helm/values': () => stringify(DEFAULTS),
  'GET /users/:id/helm/repositories': ({ state }) => ({
    GlobalRepository: state.settings.HelmRepositoryURL,
    UserRepositories: state.helmRepositories,
  }),
  'POST /users/:id/helm/repositories'({ state, body }) {
    const URL = body.url.toLowerCase().replace(/\/$/, '');
    indexAt(state, URL, 400);
    if (state.helmRepositories.some((each) => each.URL === URL)) fail(400, 'The repository is already registered');
    return insert(state, 'helmRepositories', { URL });
  },
  // An unknown id is no error here.
  'DELETE /users/:id/helm/repositories/:repository': ({ state, params }) =>
    drop(state.helmRepositories, ({ Id }) => Id === Number(params.repository)),
};
