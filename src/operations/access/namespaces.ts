// Access to Kubernetes namespaces, which Portainer keeps in a ConfigMap in the cluster.
import type { Context } from '../../context.ts';
import type { DataObject } from '../../model/kubernetes.ts';
import { CONFIG_MAPS, NAMESPACES } from '../../model/kubernetes-kinds.ts';
import type { Environment, Policies } from '../../model/portainer.ts';
import { type Cluster, kubernetes } from '../../portainer/kubernetes/cluster.ts';
import { route } from '../../portainer/route.ts';
import { isBusiness } from '../../portainer/version.ts';
import { pick } from '../../toolkit/pick.ts';
import { type Entries, entriesOf, type Guarded, policiesOf, type Side } from './guarded.ts';

const PLACE = { name: 'portainer-config', namespace: 'portainer' };

const readConfig = (cluster: Cluster): Promise<DataObject | undefined> => cluster.get(CONFIG_MAPS, PLACE);

function policiesIn(config: DataObject | undefined): Map<string, Policies> {
  return new Map(Object.entries(JSON.parse(config?.data?.NamespaceAccessPolicies || '{}') ?? {}));
}

function guardedNamespace(ctx: Context, environment: Environment, name: string, policies?: Policies): Guarded {
  const cluster = kubernetes(ctx, environment);
  let config: DataObject | undefined;
  return {
    kind: 'namespace',
    name,
    environment,
    entries: entriesOf(policies),
    async read() {
      config = await readConfig(cluster);
      return entriesOf(policiesIn(config).get(name));
    },
    async send(next, current) {
      if (await isBusiness(ctx)) {
        return ctx.portainer.put(route`/endpoints/${environment.Id}/pools/${name}/access`, difference(next, current));
      }
      const all = policiesIn(config).set(name, policiesOf(next));
      const data = { ...config?.data, NamespaceAccessPolicies: JSON.stringify(Object.fromEntries(all)) };
      // Portainer renews its users' role bindings on a PUT or POST of this ConfigMap, and not on a PATCH.
      return config
        ? cluster.api.put(cluster.path(CONFIG_MAPS, PLACE), { ...config, data })
        : cluster.api.post(`/api/v1/namespaces/${PLACE.namespace}/configmaps`, { metadata: PLACE, data });
    },
  };
}

function difference(next: Entries, current: Entries): Record<string, number[]> {
  const only = (side: Side, a: Entries, b: Entries): number[] =>
    Object.keys(a[side])
      .filter((id) => !b[side][id])
      .map(Number);
  return {
    UsersToAdd: only('users', next, current),
    UsersToRemove: only('users', current, next),
    TeamsToAdd: only('teams', next, current),
    TeamsToRemove: only('teams', current, next),
  };
}

export async function grantedNamespaces(ctx: Context, environment: Environment): Promise<Guarded[]> {
  const all = policiesIn(await readConfig(kubernetes(ctx, environment)));
  return [...all].map(([name, policies]) => guardedNamespace(ctx, environment, name, policies));
}

/** The cluster's namespaces with these names. */
export async function findNamespaces(
  ctx: Context,
  environment: Environment,
  wanted: readonly string[],
): Promise<string[]> {
  const names = (await kubernetes(ctx, environment).list(NAMESPACES)).map(({ metadata }) => metadata.name);
  return wanted.map((name) => pick(names, name, { noun: 'namespace', listTool: 'k8s_list', name: String, id: String }));
}

export async function findGuardedNamespace(ctx: Context, environment: Environment, wanted: string): Promise<Guarded> {
  const [name = wanted] = await findNamespaces(ctx, environment, [wanted]);
  return guardedNamespace(ctx, environment, name);
}
