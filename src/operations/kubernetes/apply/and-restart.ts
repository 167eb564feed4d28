// k8s_apply with restart: what runs on its Secrets and ConfigMaps gets the new data.
import { ToolError } from '../../../base/errors.ts';
import { refOf } from '../../../model/kubernetes-objects.ts';
import { joinResults } from '../../../output/join.ts';
import { type Result, text } from '../../../output/result.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { addressesOf, getAt, parseManifest } from '../../../portainer/kubernetes/manifest.ts';
import { restartUsers } from '../control/restart-users.ts';
import { holdsData, readsAtStart, usersOf } from '../users.ts';
import { type ApplyRequest, applyManifest } from './apply.ts';

export async function applyAndRestart(cluster: Cluster, request: ApplyRequest): Promise<Result> {
  const applied = await applyManifest(cluster, request);
  if (applied.failed) return joinResults(cluster.ctx.policy(), [applied, text('Nothing was restarted.')]);
  const refs = parseManifest(request.content, 'content').filter(holdsData).map(refOf);
  const restarted: Result[] = [];
  try {
    for (const address of await addressesOf(cluster, refs, request.namespace)) {
      const [{ resource }, object] = [address, await getAt(cluster, address)];
      if (resource && object && (await usersOf(cluster, object)).some(readsAtStart))
        restarted.push(await restartUsers({ cluster, resource, object }, request.timeout_seconds));
    }
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    restarted.push(text(`Its users were not restarted. ${error.message}`, { failed: true }));
  }
  const none = text('No pod runs on a Secret or ConfigMap of content, so none is restarted.');
  return joinResults(cluster.ctx.policy(), [applied, ...(restarted.length > 0 ? restarted : [none])]);
}
