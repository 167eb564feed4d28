// The answer to the dry run of a change to a stack.

import { byName } from '../../../base/collections.ts';

import { servicesOf } from '../../../compose/services.ts';

import { some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import { text } from '../../../output/result.ts';
import { maskedFileDiff } from '../../../secrets/diff.ts';
import { PROXY } from '../../../toolkit/lifeline/docker.ts';
import { withDiff } from '../../../toolkit/with-diff.ts';
import { refuseUnpullable } from '../runtime/host-images.ts';
import { whatToWrite } from '../runtime/reattach.ts';
import { keptReplicas, scaledSince } from '../runtime/replicas.ts';
import type { Session } from '../session.ts';
import { previewBackup } from './backup.ts';
import { byHandPreview } from './by-hand.ts';
import type { Redeploy } from './plan.ts';
import { seenOf } from './plan.ts';

export async function previewRedeploy(plan: Redeploy, session: Session): Promise<Result> {
  const { ctx, label, source } = session;
  const pushed = plan.git && (await maskedFileDiff(source.file, plan.git.file, ctx.policy()));
  const earlier = byName(servicesOf(source));
  const reimaged = servicesOf(plan.source).filter(({ name, image }) => earlier.get(name)?.image !== image);
  if (source.type !== 'kubernetes') await refuseUnpullable(ctx, session.environment, reimaged);
  const images = reimaged.map(({ name, image }) => {
    const was = earlier.get(name);
    return `${name}: ${was ? `${was.image} -> ${image}` : `${image}, new`}`;
  });
  const recreated = plan.recreate?.length ? [`recreate: ${some(plan.recreate)}`] : [];
  const kept = byName(servicesOf(seenOf(plan)));
  const fate = plan.removesDropped || session.stack.Option?.Prune ? 'removed' : 'left running, unless prune is true';
  const dropped = [...earlier.keys()].flatMap((name) => (kept.has(name) ? [] : `${name}: ${fate}`));
  const rest = [
    ...images,
    ...dropped,
    ...recreated,
    ...(plan.pull ? [`pull: ${plan.pull === 'all' ? 'every image' : some(plan.pull)}`] : []),
  ];
  const diff = [...(pushed ? [pushed] : []), ...plan.lines];
  return text(
    withDiff(ctx, `Would redeploy ${label}${diff.length + rest.length > 0 ? ':' : ' as it is.'}`, diff, rest),
    {
      notes: [
        ...plan.notes,
        ...plan.data.notes.map((note) => `Once applied: ${note}`),
        await previewBackup(plan, session),
        plan.restore?.undo && 'The data that it replaces is backed up first.',
        attachmentsPreview(plan),
        ...byHandPreview(plan.byHand, plan.recreate),
        plan.proxies &&
          `${some(plan.proxies)} is ${PROXY}: a helper on the host puts it back unless we get through again.`,
        ...keptReplicas(scaledSince(plan.before, source, plan.source)),
        plan.hooked?.length
          ? `The container webhook of ${some(plan.hooked)} is lost if its container is recreated.`
          : undefined,
      ],
    },
  );
}

/** It does not say which containers would be recreated, since that would tell a right guess at a value from a wrong one. */
function attachmentsPreview(plan: Redeploy): string | undefined {
  const [source, kept] = [seenOf(plan), plan.data.attachments];
  if (kept.length === 0) return undefined;
  const paths = some(kept.map(({ service, mount }) => `${mount.path} of ${service}`));
  return source.isFileFixed
    ? `Portainer starts ${paths} on an empty volume, and the old one is then swapped back in. ${whatToWrite(source, kept) ?? ''}`
    : `The anonymous volume at ${paths} stays attached, and is named in the file if its container is recreated.`;
}
