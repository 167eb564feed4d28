// Access to Kubernetes namespaces, which Portainer keeps in a ConfigMap in the cluster.
import type { Context } from '../../../context.ts';
import type { Api } from '../../api.ts';
import { orMissing } from '../../failure.ts';
import { pick } from '../../pick.ts';
import { route } from '../../route.ts';
import type { Environment } from '../../types.ts';
import { isBusiness } from '../../version.ts';
import { type Entries, entriesOf, type Guarded, type Policies, policiesOf, type Side } from './guarded.ts';

interface ConfigMap {
  metadata: { name: string };
  data?: { NamespaceAccessPolicies?: string };
}

const CONFIG_MAPS = '/namespaces/portainer/configmaps';
const NAME = 'portainer-config';

const coreApi = (ctx: Context, { Id, Name }: Environment): Api =>
  ctx.portainer.at(`/endpoints/${Id}/kubernetes/api/v1`, { environment: Name });

const readConfig = (api: Api): Promise<ConfigMap | undefined> => orMissing(api.get(`${CONFIG_MAPS}/${NAME}`));

function policiesIn(config: ConfigMap | undefined): Map<string, Policies> {
  return new Map(Object.entries(JSON.parse(config?.data?.NamespaceAccessPolicies || '{}') ?? {}));
}

function guardedNamespace(ctx: Context, environment: Environment, name: string, policies?: Policies): Guarded {
  const api = coreApi(ctx, environment);
  let config: ConfigMap | undefined;
  return {
    kind: 'namespace',
    name,
    environment,
    entries: entriesOf(policies),
    async read() {
      config = await readConfig(api);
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
        ? api.put(`${CONFIG_MAPS}/${NAME}`, { ...config, data })
        : api.post(CONFIG_MAPS, { metadata: { name: NAME }, data });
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
  const all = policiesIn(await readConfig(coreApi(ctx, environment)));
  return [...all].map(([name, policies]) => guardedNamespace(ctx, environment, name, policies));
}

/** The cluster's namespaces with these names. */
export async function findNamespaces(
  ctx: Context,
  environment: Environment,
  wanted: readonly string[],
): Promise<string[]> {
  const { items } = await coreApi(ctx, environment).get<{ items: { metadata: { name: string } }[] }>('/namespaces');
  const names = items.map(({ metadata }) => metadata.name);
  return wanted.map((name) => pick(names, name, { noun: 'namespace', listTool: 'k8s_list', name: String, id: String }));
}

export async function findGuardedNamespace(ctx: Context, environment: Environment, wanted: string): Promise<Guarded> {
  const [name = wanted] = await findNamespaces(ctx, environment, [wanted]);
  return guardedNamespace(ctx, environment, name);
}
