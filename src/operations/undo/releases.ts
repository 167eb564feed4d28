import { refuse } from '../../base/errors.ts';
import type { ReleaseName } from '../../model/helm.ts';
import { CLAIMS, isKind } from '../../model/kubernetes-kinds.ts';
import type { Result } from '../../output/result.ts';
import { chartOf, getRelease, hasFullHelm, objectsOf } from '../../portainer/helm/releases.ts';
import { storedValues } from '../../portainer/helm/values.ts';
import { kubernetes } from '../../portainer/kubernetes/cluster.ts';
import type { Thing } from '../../toolkit/undo/record.ts';
import type { Present, Reversal, Undoing } from '../../toolkit/undo/reversal.ts';
import { findRelease } from '../helm/locate.ts';

function nameOf(thing: Thing): ReleaseName {
  const [namespace = '', name = ''] = thing.name.split('/');
  return { name, namespace };
}

export const releases: Reversal = {
  async read(ctx, environment, things) {
    const cluster = kubernetes(ctx, environment);
    return Promise.all(
      things.map(async (thing) => {
        const found = await findRelease(cluster, nameOf(thing));
        if (!found) return null;
        const release = (await hasFullHelm(ctx)) ? await getRelease(cluster, found) : undefined;
        return {
          settings: release ? { chart: chartOf(release), set: storedValues(release) } : { chart: found.chart },
          course: { revision: Number(found.revision) },
          source: { hasClaims: !release || objectsOf(release).some((each) => isKind(each, CLAIMS)) },
        };
      }),
    );
  },

  async putBack(undoing, changes) {
    const results: Result[] = [];
    for (const change of changes) results.push(await restore(undoing, change));
    return results;
  },
};

function restore({ invoke }: Undoing, { thing, before, now, environment }: Present): Promise<Result> {
  const target = { ...nameOf(thing), environment: environment.Name };
  if (before)
    return invoke({ tool: 'helm_deploy', args: { ...target, action: 'rollback', revision: before.course?.revision } });
  if ((now?.source as { hasClaims: boolean } | undefined)?.hasClaims)
    refuse(
      `Taking back the install of ${target.name} could delete volume claims, with what was written to them since.`,
      'See what would go with helm_uninstall and dry_run.',
    );
  return invoke({ tool: 'helm_uninstall', args: target });
}
