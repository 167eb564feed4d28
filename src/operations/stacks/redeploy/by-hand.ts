// What someone changed in a stack's running containers, which a new container will not have.
import { durableStep } from '../../../base/durable.ts';
import { differences, withUnseenVariables } from '../../../compose/drift.ts';
import { projectOf } from '../../../compose/project.ts';
import { some } from '../../../output/format.ts';
import { blueprintOf } from '../../containers/blueprint.ts';
import { containerSettings } from '../running.ts';
import { ComposeProject, composeService } from '../runtime/compose-project.ts';
import type { Session } from '../session.ts';

/** By service. */
export type ByHand = Readonly<Record<string, readonly string[]>>;

/** All that Docker can change without a new container. */
const IN_PLACE = ['networks', 'restart policy', 'limits'];

export function changedByHand({ ctx, environment, stack, source: stored }: Session): Promise<ByHand> {
  return durableStep(`changed by hand ${environment.Id} ${stack.Name}`, async () => {
    const source = withUnseenVariables(stored);
    const { services, partial } = projectOf(source);
    if (source.overrides?.length) return {};
    const project = new ComposeProject(ctx, environment, stack.Name);
    const found = (await project.inspect(await project.containers())).flatMap((container) => {
      const service = composeService(container.Config.Labels);
      if (!services.has(service) || partial.has(service)) return [];
      const settings = containerSettings(service, container, blueprintOf(container, undefined));
      const lines = differences(settings, { stack: stack.Name, source })
        .filter(({ setting }) => IN_PLACE.includes(setting))
        .map(({ setting, how }) => `${setting}: ${how}`);
      return lines.length > 0 ? [[service, lines] as const] : [];
    });
    return Object.fromEntries(found);
  });
}

/** For a write that replaces every container. */
export async function allLostByHand(session: Session): Promise<string | false> {
  return session.source.type === 'compose' && byHandNote(await changedByHand(session), () => true, 'goes');
}

export function byHandNote(
  byHand: ByHand = {},
  isRecreated: (service: string) => boolean,
  verb: 'would go' | 'goes' | 'went',
): string | false {
  const lost = Object.entries(byHand).flatMap(([service, lines]) =>
    isRecreated(service) ? `${service} (${lines.join('; ')})` : [],
  );
  return (
    lost.length > 0 &&
    `What was set outside the file ${verb} with the old container of ${some(lost)}. To have it, write it into the file.`
  );
}
