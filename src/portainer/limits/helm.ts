// What a request to Portainer's Helm routes touches: the release, and the objects of its old and its new revision.

import { compareVersions } from '../../base/versions.ts';
import type { Context } from '../../context.ts';
import type { Release } from '../../model/helm.ts';
import { orMissing } from '../failure.ts';
import { helm, objectsOf } from '../helm/releases.ts';
import { route } from '../route.ts';
import { clusterOf, objectTouches } from './kubernetes.ts';
import { type Sent, textsAt } from './sent.ts';
import { anythingOn, looksIntoClusters, named, type Touch } from './touch.ts';

export async function helmTouches(ctx: Context, place: number, sent: Sent, release?: string): Promise<Touch[]> {
  if (!looksIntoClusters(ctx.config)) return [{ place }];
  const { method, query, body } = sent;
  const names = release ? [release] : textsAt(body, 'name');
  const namespaces = release ? query.getAll('namespace') : textsAt(body, 'namespace');
  const [name, namespace] = [names[0], namespaces[0] || 'default'];
  if (sent.isAmbiguous || !name || names.length > 1 || namespaces.length > 1) return [anythingOn(place)];
  const own: Touch = { place, namespace, things: [...named('namespace', namespace), ...named('release', name)] };
  // Before 2.33 Portainer shows no release's objects, and installs for real when asked for a dry run.
  const { Version } = await ctx.portainer.get<{ Version: string }>('/system/status');
  if (compareVersions(Version, '2.33') < 0) return [own, anythingOn(place)];
  const cluster = clusterOf(ctx, place);
  const api = helm(ctx, cluster.environment);
  const stored = (revision?: string | number): Promise<Release | undefined> =>
    orMissing(api.get<Release>(route`/${name}`, { query: { namespace, revision } }), 404, 500);
  const current = await stored();
  const next =
    method === 'DELETE'
      ? current
      : await (release
          ? stored(Number(query.get('revision')) || (current?.version ?? 1) - 1)
          : api.post<Release>('', body, { query: { dryRun: true } }));
  const [before = [], after = []] = [current, next].map((each) => each && objectsOf(each));
  return [own, ...(await objectTouches(cluster, [...new Set([...before, ...after])], namespace, method === 'DELETE'))];
}
