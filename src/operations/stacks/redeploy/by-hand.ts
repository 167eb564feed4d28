// What someone changed in a stack's running containers, which Compose does not give to a new container.
import { isDeepStrictEqual } from 'node:util';
import { durableStep } from '../../../base/durable.ts';
import { ToolError } from '../../../base/errors.ts';
import { differences, withUnseenVariables } from '../../../compose/drift.ts';
import { mappingOf } from '../../../compose/plain.ts';
import { engineName, projectOf } from '../../../compose/project.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Container } from '../../../model/docker.ts';
import { some } from '../../../output/format.ts';
import { blueprintOf, hasOwnNetwork } from '../../containers/blueprint.ts';
import { applyInPlace } from '../../containers/in-place.ts';
import { containerSettings } from '../running.ts';
import { ComposeProject, composeService } from '../runtime/compose-project.ts';
import type { Session } from '../session.ts';

/** By service. */
export type ByHand = Readonly<Record<string, readonly string[]>>;

/** All that Docker can change without a new container. */
const IN_PLACE = ['networks', 'restart policy', 'limits'];

export function changedByHand({ ctx, environment, stack, source: stored }: Session, key = 'changed'): Promise<ByHand> {
  return durableStep(`${key} by hand ${environment.Id} ${stack.Name}`, async () => {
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

/** Where a service's file gives these. */
const IN_FILE = {
  limits: ['mem_limit', 'memswap_limit', 'cpus', 'cpu_quota', 'cpu_period', 'resources'],
  restart: ['restart', 'restart_policy'],
};

/**
 * Gives the new containers of `services` what the `old` ones had been given by hand, unless the file `to` changes that
 * very setting. Networks are only added.
 */
export async function keepByHand(
  project: ComposeProject,
  [from, to]: readonly [StackSource, StackSource],
  old: readonly Container[],
  services: readonly string[],
): Promise<void> {
  if (services.length === 0) return;
  const { ctx, environment } = project;
  const fresh = (await project.containers()).filter(
    ({ Id, Labels }) => services.includes(composeService(Labels)) && !old.some((each) => each.Id === Id),
  );
  for (const container of await project.inspect(fresh)) {
    const service = composeService(container.Config.Labels);
    const earlier = old.filter(({ Config }) => composeService(Config.Labels) === service);
    const model = earlier.find(({ Name }) => Name === container.Name) ?? earlier[0];
    if (!model) continue;
    const [had, has] = [from, to].map((source) => {
      const definition = projectOf(source).services.get(service);
      return { ...mappingOf(definition?.deploy), ...definition };
    });
    const stands = (keys: readonly string[]): boolean => keys.every((key) => isDeepStrictEqual(had?.[key], has?.[key]));
    const [was, now] = [blueprintOf(model, undefined), blueprintOf(container, undefined)];
    const { Memory, MemorySwap, NanoCpus, CpuQuota, RestartPolicy } = was.host;
    const host = {
      ...now.host,
      ...(stands(IN_FILE.limits) && { Memory, MemorySwap, NanoCpus, CpuQuota }),
      ...(stands(IN_FILE.restart) && { RestartPolicy }),
    };
    const declared = new Set(
      Object.keys(mappingOf(had?.networks ?? { default: null })).map((key) =>
        engineName(project.name, key, projectOf(from).networks.get(key)),
      ),
    );
    const added = hasOwnNetwork(now.host) ? Object.entries(was.networks).filter(([name]) => !declared.has(name)) : [];
    const next = { ...now, host, networks: { ...Object.fromEntries(added), ...now.networks } };
    // What did not take is named with what went.
    await applyInPlace(ctx, environment, container, now, next).catch((error: unknown) => {
      if (!(error instanceof ToolError)) throw error;
    });
  }
}

function listed(byHand: ByHand, isMeant: (service: string, line: string) => boolean): string {
  return some(
    Object.entries(byHand).flatMap(([service, all]) => {
      const lines = all.filter((line) => isMeant(service, line));
      return lines.length > 0 ? `${service} (${lines.join('; ')})` : [];
    }),
  );
}

const lossNote = (lost: string, verb: string): string | false =>
  lost !== '' &&
  `What was set outside the file ${verb} with the old container of ${lost}. To have it, write it into the file.`;

/** For a write that replaces every container, and keeps none of it. */
export async function allLostByHand(session: Session): Promise<string | false> {
  return (
    session.source.type === 'compose' &&
    lossNote(
      listed(await changedByHand(session), () => true),
      'goes',
    )
  );
}

export function byHandPreview(byHand: ByHand = {}, recreated: readonly string[] = []): (string | false)[] {
  const kept = listed(byHand, (service) => !recreated.includes(service));
  return [
    lossNote(
      listed(byHand, (service) => recreated.includes(service)),
      'would go',
    ),
    kept !== '' && `Set outside the file, and kept unless this changes that setting: ${kept}.`,
  ];
}

/** What has become of it in the services that have new containers. `now` is the session after the deploy. */
export async function byHandOutcome(
  now: Session,
  byHand: ByHand,
  isRecreated: (service: string) => boolean,
): Promise<(string | false)[]> {
  if (!Object.keys(byHand).some(isRecreated)) return [];
  const still = await changedByHand(now, 'still changed');
  const among = (isThere: boolean): string =>
    listed(byHand, (service, line) => isRecreated(service) && (still[service]?.includes(line) ?? false) === isThere);
  const kept = among(true);
  return [
    lossNote(among(false), 'went'),
    kept !== '' && `Set outside the file, and given to the new container too: ${kept}.`,
  ];
}
