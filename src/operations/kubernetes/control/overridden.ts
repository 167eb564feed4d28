// A variable set on a container hides the same key of a ConfigMap or Secret that it reads whole.
import { containersOf } from '../../../health/kubernetes.ts';
import type { KubeObject, PodTemplate } from '../../../model/kubernetes.ts';
import { CONFIG_MAPS, SECRETS } from '../../../model/kubernetes-kinds.ts';
import { describeRef, refOf } from '../../../model/kubernetes-objects.ts';
import { some } from '../../../output/format.ts';
import { orMissing } from '../../../portainer/failure.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';

type Holder = KubeObject & { data?: Record<string, string> };

export async function noteOverridden(
  cluster: Cluster,
  namespace: string | undefined,
  before: PodTemplate,
  after: PodTemplate,
): Promise<void> {
  const earlier = new Map(containersOf(before.spec).map(({ name, env = [] }) => [name, env]));
  for (const { name, env = [], envFrom = [] } of containersOf(after.spec)) {
    const had = new Set(earlier.get(name)?.map((each) => each.name));
    const added = new Set(env.flatMap((each) => (had.has(each.name) ? [] : each.name)));
    for (const { prefix = '', secretRef, configMapRef } of added.size > 0 ? envFrom : []) {
      const place = { namespace, name: (secretRef ?? configMapRef)?.name ?? '' };
      const holder = await orMissing(cluster.get<Holder>(secretRef ? SECRETS : CONFIG_MAPS, place), 403);
      const hidden = Object.keys(holder?.data ?? {}).filter((key) => added.has(prefix + key));
      if (holder && hidden.length > 0)
        cluster.ctx.note(
          `This overrides ${some(hidden)} of ${describeRef(refOf(holder))}, which is unchanged. To change it there, use k8s_apply with restart, and unset_env here.`,
        );
    }
  }
}
