// Moving a stack by making it anew on the target, so that the original can stay until that is healthy.

import { messageOf, toolError } from '../../../../base/errors.ts';
import { declaredMounts, isRelative } from '../../../../compose/mounts.ts';
import { projectOf } from '../../../../compose/project.ts';
import { servicesOf } from '../../../../compose/services.ts';
import type { Stack } from '../../../../model/stacks.ts';
import { carriedFields, isFromGit } from '../../../../model/stacks.ts';
import type { Mounts } from '../../../../model/storage.ts';
import { isWithin } from '../../../../model/storage.ts';
import { some } from '../../../../output/format.ts';
import { deleteRecord } from '../../../../portainer/stacks/requests.ts';
import type { Pinned } from '../../history/pins.ts';
import { AS_FOUND, keep } from '../../history/revisions.ts';
import { withStorageInFile } from '../../redeploy/deployer.ts';
import type { ServiceState } from '../../runtime/runtime.ts';
import type { Session } from '../../session.ts';
import { stackLabel } from '../../session.ts';
import type { NewStack } from '../create.ts';
import { launch, recordLaunch, stackAt } from '../create.ts';
import { awaitRemoval } from '../remains.ts';
import { restoreAccess } from '../undelete.ts';
import type { Relocation } from './relocate.ts';
import { relocate } from './relocate.ts';

/** Whether a new record would lose nothing: no checkout or git login, webhook, prune setting or folder. */
export function isPlain({ stack, source }: Session, mounts: Mounts): boolean {
  const declared = servicesOf(source).flatMap(({ name }) => declaredMounts(source, stack.Name, name));
  const { ProjectPath: folder } = stack;
  const usesFolder =
    declared.some(isRelative) ||
    projectOf(source).unread.length > 0 ||
    [...mounts.values()].flat().some(({ kind, name }) => kind === 'folder' && folder && isWithin(name, folder));
  return !(isFromGit(stack) || carriedFields(stack).Webhook || stack.Option?.Prune || usesFolder);
}

/** `summary` is for the revision. Returns the services at the new site. */
export async function moveToNewRecord(
  session: Session,
  plan: Relocation,
  pinned: Pinned,
  summary: string,
): Promise<ServiceState[]> {
  const { ctx, environment, stack, history, label } = session;
  const { to, before, data } = plan;
  await keep(history, session, before, AS_FOUND);
  let made: { readonly plan: NewStack; readonly stack: Stack } | undefined;
  return relocate(session, plan, {
    async deploy() {
      const source = withStorageInFile(ctx, pinned.source, data.attachments);
      const fresh = { ...to, source, seen: source, attachments: data.attachments, settings: carriedFields(stack) };
      made = { plan: fresh, stack: (await launch(ctx, fresh)).stack };
    },
    async retreat() {
      const withdraw = async (): Promise<void> => {
        const record = await stackAt(ctx, to);
        if (record) await deleteRecord(ctx, record, to.environment.Id);
      };
      // A target that no longer answers must not keep the original down.
      await withdraw().catch((error) =>
        ctx.note(`Remove the ${stackLabel(to.name, to.environment)} with stack_delete: ${messageOf(error)}`),
      );
      return false;
    },
    async finish(after) {
      if (!made) return;
      const revisions = await history.revisions(stack);
      const last = revisions.at(-1);
      await restoreAccess(ctx, made.stack, stack.ResourceControl);
      await recordLaunch(
        ctx,
        made.plan,
        { stack: made.stack, after },
        { event: 'update', summary },
        { pins: { ...last?.pins, ...pinned.pins }, heirOf: last && { identity: stack, revisions, last } },
      );
      ctx.note(`Its id is now ${made.stack.Id}.`);
      const failure = await deleteRecord(ctx, stack, environment.Id).then(
        () => awaitRemoval(session).then((left) => left.length > 0 && `${some(left)} is not gone yet.`),
        messageOf,
      );
      if (failure)
        toolError(
          `The ${stackLabel(to.name, to.environment)} is up, but the ${label} could not be removed: ${failure}`,
          `Do not start it. Remove it with stack_delete, environment ${environment.Name}.`,
        );
    },
  });
}
