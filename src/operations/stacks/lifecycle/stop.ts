// Stopping a stack. Portainer removes its containers for that, and with them all that ties it to its anonymous volumes.

import { toolError } from '../../../base/errors.ts';
import type { Attachment } from '../../../compose/keep-storage.ts';
import { editableIn } from '../../../compose/keep-storage.ts';
import { STATUS } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import { text } from '../../../output/result.ts';
import { containerName } from '../../../portainer/docker/containers.ts';
import { setRunning } from '../../../portainer/stacks/requests.ts';
import { guardStack } from '../../../toolkit/lifeline/docker.ts';
import { compareMounts } from '../../data/continuity.ts';
import type { DataChoice } from '../../data/decide.ts';
import { decideData } from '../../data/decide.ts';
import { keepingVolumes, sortForSwarm } from '../../data/swarm-volumes.ts';
import { AS_FOUND, keep } from '../history/revisions.ts';
import { allLostByHand } from '../redeploy/by-hand.ts';
import { knownMounts, versionOf } from '../redeploy/stack-data.ts';
import { ComposeProject } from '../runtime/compose-project.ts';
import { tiedGuests } from '../runtime/outside-guests.ts';
import { whatToWrite } from '../runtime/reattach.ts';
import { serviceLines } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session, Steps } from '../session.ts';
import { awaitRemoval } from './remains.ts';

interface Plan {
  readonly before: readonly ServiceState[];
  readonly anonymous: readonly Attachment[];
  /** No later start could name those volumes, or tell whose network a guest used, so the containers are only stopped. */
  readonly keepsContainers: boolean;
  readonly notes: readonly (string | false | undefined)[];
}

export function stopSteps(choice?: DataChoice): Steps<Plan> {
  return {
    plan: (session) => plan(session, choice),
    preview: ({ before, notes }, { label }) =>
      text([`Would stop ${label}, which runs:`, ...serviceLines(before)].join('\n'), { notes }),
    apply,
  };
}

async function plan(session: Session, choice?: DataChoice): Promise<Plan> {
  const { ctx, environment, stack, source, runtime, history } = session;
  await guardStack(ctx, environment, stack.Name, 'stop');
  const before = await runtime.observe(source);
  const version = versionOf(session, source);
  const { attachments } = compareMounts(await knownMounts(session, before), version, version);
  const isEditable = editableIn(source);
  const canName = (service: string): boolean => history.isEnabled && isEditable(service);
  const paths = (kept: readonly Attachment[]): string =>
    some(kept.map(({ service, mount }) => `${mount.path} of ${service}`));
  const restartsByItself =
    Boolean(stack.AutoUpdate?.Interval || stack.AutoUpdate?.Webhook) &&
    'Auto-update starts it again at the next commit.';
  if (
    source.type === 'compose' &&
    stack.Status !== STATUS.stopped &&
    attachments.some(({ service, mount }) => mount.replica || !canName(service))
  ) {
    const notes = [
      `Its containers are kept, since Portainer's own stop would part them from the anonymous volume at ${paths(attachments)}. So Portainer still shows the stack as active.`,
      restartsByItself,
      whatToWrite(source, attachments),
    ];
    return { before, anonymous: attachments, keepsContainers: true, notes };
  }
  const guests = source.type === 'compose' ? await tiedGuests(new ComposeProject(ctx, environment, stack.Name)) : [];
  if (guests.length > 0) {
    const notes = [
      `Without a network until it starts again: ${some(guests.map(containerName))}.`,
      'Its containers are kept, since those could not join new ones. So Portainer still shows the stack as active.',
      restartsByItself,
    ];
    return { before, anonymous: attachments, keepsContainers: true, notes };
  }
  const sorted =
    source.type === 'swarm' && stack.Status !== STATUS.stopped
      ? await sortForSwarm(ctx, environment, attachments, canName)
      : { attachments };
  const { attachments: anonymous, notes } = await decideData(ctx, { environment, choice, ...sorted });
  return {
    before,
    anonymous,
    keepsContainers: false,
    notes: [
      `Portainer removes a stopped stack's ${source.type === 'swarm' ? 'services' : 'containers'}, with any files outside volumes and mounts; its file, variables and volumes stay.`,
      anonymous.length > 0 &&
        `Start it with stack_control, which attaches the anonymous volume at ${paths(anonymous)} again. Portainer's own Start button would not.`,
      await allLostByHand(session),
      ...notes,
    ],
  };
}

async function apply({ before, anonymous, keepsContainers, notes }: Plan, session: Session): Promise<Result> {
  const { ctx, environment, stack, history, runtime, source, label } = session;
  if (stack.Status === STATUS.stopped) return text(`The ${label} is stopped already.`);
  await keep(history, session, before, AS_FOUND);
  if (keepsContainers) {
    await new ComposeProject(ctx, environment, stack.Name).control('stop', () => true);
    const after = await runtime.observe(source);
    const running = after.filter((each) => each.running > 0).map(({ name }) => name);
    if (running.length > 0) toolError(`In the ${label}, ${some(running)} did not stop.`, 'See stack_inspect.');
    return text([`Stopped ${label}.`, ...serviceLines(after)].join('\n'), { notes });
  }
  const volumes = source.type === 'swarm' ? anonymous.map(({ mount }) => mount) : [];
  const left = await keepingVolumes(ctx, environment, volumes, async () => {
    await setRunning(ctx, stack, 'stop');
    return awaitRemoval(session);
  });
  if (left.length > 0)
    toolError(`Portainer stopped the ${label}, but ${some(left)} still exist.`, 'See stack_inspect.');
  return text([`Stopped ${label}.`, ...serviceLines([], before)].join('\n'), { notes });
}
