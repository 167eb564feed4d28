// An upgrade applies the whole chart again, and so takes back what was changed outside Helm.

import { refuse } from '../../base/errors.ts';
import { parseImage } from '../../base/image-reference.ts';
import { containersOf, isWorkload, podTemplateOf } from '../../health/kubernetes.ts';
import type { Release } from '../../model/helm.ts';
import type { KubeObject } from '../../model/kubernetes.ts';
import { kindAndName, refOf } from '../../model/kubernetes-objects.ts';
import { some } from '../../output/format.ts';
import { objectsOf } from '../../portainer/helm/releases.ts';

/** By workload and container. Tags alone, since an admission webhook may rewrite the registry or add a digest. */
function tagsIn(objects: readonly KubeObject[]): Map<string, string | undefined> {
  return new Map(
    objects.filter(isWorkload).flatMap((workload) => {
      const spec = podTemplateOf(workload)?.spec;
      return (spec ? containersOf(spec) : []).map(
        ({ name, image }) => [`${name} of ${kindAndName(refOf(workload))}`, parseImage(image)?.tag] as const,
      );
    }),
  );
}

/** Refuses an upgrade that would change an image only because someone has set another by hand, as a rollback does. */
export async function refuseRevertedImages(
  from: Release,
  live: readonly KubeObject[],
  next: () => Promise<Release | undefined>,
): Promise<void> {
  const [had, runs] = [tagsIn(objectsOf(from)), tagsIn(live)];
  const moved = [...had].filter(([key, tag]) => tag && runs.get(key) && runs.get(key) !== tag);
  const release = moved.length > 0 && (await next());
  if (!release) return;
  const gets = tagsIn(objectsOf(release));
  const reverted = moved.flatMap(([key, tag]) =>
    gets.get(key) === tag ? `${key} runs ${runs.get(key)}, and would go back to ${tag}` : [],
  );
  if (reverted.length > 0)
    refuse(
      `An image was set outside Helm, so nothing was changed: ${some(reverted)}.`,
      "To keep it, put its tag in values too. To take the release's, pass force: true.",
    );
}
