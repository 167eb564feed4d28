import { refuse } from '../../base/errors.ts';
import { withRepository } from '../../compose/images.ts';
import type { Context } from '../../context.ts';
import type { Service, ServiceSpec } from '../../model/docker.ts';
import { SWARM_STACK } from '../../model/docker-labels.ts';
import { type Result, text } from '../../output/result.ts';
import { refreshSnapshot } from '../../portainer/environments.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import { AGENT, portainerRole } from '../../toolkit/lifeline/docker.ts';
import { locateService } from '../../toolkit/locate.ts';
import { serviceLocks } from '../../toolkit/locks.ts';
import { describeService } from '../../toolkit/waiting/services.ts';
import { write } from '../../toolkit/write.ts';
import { type Precaution, previewPrecaution } from '../data/backups/automatic.ts';
import { describeBackup } from '../data/backups/store.ts';
import type { DataChoice } from '../data/decide.ts';
import { backUpFirst, planDataBack, precautionFor, rollOutOnRestored } from './backup.ts';
import { changesTasks, planRollOut, readService, rollOut } from './roll-out.ts';
import { changesFiles, fileEdit } from './service-files.ts';
import type { ServiceUpdate } from './service-spec.ts';
import { describeSpec, imageOf, mergeSpec, pinImage } from './service-spec.ts';

const ENDINGS = { ok: 'is done', finished: 'is done', failed: 'failed', pending: 'is under way' };

interface Request extends Omit<ServiceUpdate, 'data'> {
  readonly data?: DataChoice | 'restore';
  readonly backup?: boolean;
}

export async function updateService(ctx: Context, { data: choice, backup, ...rest }: Request): Promise<Result> {
  const restores = choice === 'restore';
  const asked: ServiceUpdate = { ...rest, data: restores ? undefined : choice };
  const isEdit = changesTasks(asked) || asked.replicas !== undefined;
  if (!isEdit && !asked.action)
    refuse('No change was asked for.', 'Pass replicas, image, pull, set_env, memory, add_secrets, action or the like.');
  if (isEdit && asked.action === 'rollback') refuse('A rollback takes no other change.', 'Make two calls.');
  const { environment, value } = await locateService(ctx, asked.environment, asked.service);
  const request = { ...asked, image: asked.image && withRepository(asked.image, imageOf(value.Spec)) };
  const {
    ID,
    Spec: { Name },
  } = value;
  const changes = (from: ServiceSpec, to: ServiceSpec): string[] =>
    maskedChanges(describeSpec(from), describeSpec(to), ctx.policy(), [...(request.set_env?.keys() ?? [])]);
  const stack = value.Spec.Labels?.[SWARM_STACK];
  const drift =
    stack &&
    isEdit &&
    `The file of the stack ${stack} is unchanged, so ${changesTasks(asked) ? 'its next deploy undoes this. To keep it, use stack_update' : "a deploy from Portainer's own interface resets the count, and stack_update does for a moment. To make it last, edit deploy.replicas there"}.`;
  const verb = request.action ?? 'update';
  const precautionBefore = async (service: Service, image: string): Promise<Precaution | undefined> =>
    !restores && (backup ?? image !== imageOf(service.Spec))
      ? precautionFor(ctx, environment, service, backup)
      : undefined;
  return write(ctx, {
    locks: serviceLocks(environment, value),
    check: 'docker_list with kind "services"',
    read: () => readService(ctx, environment, ID),
    async plan(service) {
      const change = {
        ...request,
        edit: changesFiles(request) ? await fileEdit(ctx, environment, request) : undefined,
      };
      const plan = await planRollOut(ctx, environment, service, change);
      const restore = restores ? await planDataBack(ctx, environment, service, imageOf(plan.spec)) : undefined;
      return { ...plan, change, restore };
    },
    async preview({ spec, data, change, restore }, service) {
      const pinned = await pinImage(ctx, environment, service, request, false);
      const lines = changes(service.Spec, pinned ? mergeSpec(service, change, pinned) : spec);
      const precaution = await precautionBefore(service, pinned ?? imageOf(spec));
      return text(
        [`Would ${verb.replace('rollback', 'roll back')} ${Name} on ${environment.Name}.`, ...lines].join('\n'),
        {
          notes: [
            ...data.notes.map((note) => `Once applied: ${note}`),
            restore && `Its data goes back to ${describeBackup(restore.origin.backup)}.`,
            precaution && (await previewPrecaution(ctx, precaution)),
            drift,
          ],
        },
      );
    },
    async apply({ change, restore, ...plan }, service) {
      const pinned = await pinImage(ctx, environment, service, request, true);
      const precaution = await precautionBefore(service, pinned ?? imageOf(plan.spec));
      if (precaution) await backUpFirst(ctx, precaution);
      const { now, isSame, isPutBack, isOvertaken } = await (restore
        ? rollOutOnRestored(ctx, restore, service, change, { ...plan, pinned })
        : rollOut(ctx, environment, service, change, { ...plan, pinned }));
      if (isPutBack || isOvertaken) {
        const why = isPutBack
          ? 'failed: our connection did not come back through its new tasks, so a helper on the host put the old spec back.'
          : 'was sent, and someone else has changed the service since. What runs is theirs:';
        return text(
          [
            `The ${verb} of ${Name} on ${environment.Name} ${why}`,
            ...changes(service.Spec, now.service.Spec),
            describeService(now),
          ].join('\n'),
          {
            failed: true,
            notes: [`See logs with service ${Name}, and call again if the change is still wanted.`],
          },
        );
      }
      const failed = now.outcome === 'failed';
      if (pinned && portainerRole(pinned) === AGENT) await refreshSnapshot(ctx, environment);
      const head = isSame
        ? `Nothing to change on ${Name}.`
        : `The ${verb} of ${Name} on ${environment.Name} ${ENDINGS[now.outcome]}.`;
      const canUndo = !isSame && !request.action && !/^roll(ed|ing)_back/.test(now.verdict.state);
      return text([head, ...changes(service.Spec, now.service.Spec), describeService(now)].join('\n'), {
        failed,
        notes: [
          ...(isSame ? [] : plan.data.notes),
          !isSame && !failed && drift,
          now.outcome === 'pending' && 'Swarm is still at it: see docker_list with kind "services".',
          failed &&
            `See logs with service ${Name}${canUndo ? ', or go back with service_update and action rollback' : ''}.`,
        ],
      });
    },
  });
}
