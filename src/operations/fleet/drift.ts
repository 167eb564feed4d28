// Compares what runs with the files of its stacks.
import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Running } from '../../compose/drift.ts';
import { checkDrift, type Member } from '../../health/checks/drift.ts';
import type { Finding } from '../../health/checks/finding.ts';
import type { StackFacts } from '../../health/checks/stacks.ts';
import type { Image } from '../../model/docker.ts';
import { listNetworks } from '../../portainer/docker/objects.ts';
import { inspectImage } from '../../portainer/docker/pull.ts';
import { blueprintOf } from '../containers/blueprint.ts';
import { containerSettings, serviceSettings } from '../stacks/running.ts';
import { makerOf } from '../stacks/takeover/original.ts';
import type { Visit } from './sweep.ts';

const IMAGES_WITHIN_MS = 8000;

type Facts = NonNullable<StackFacts['members']>[number];

/** `isClose` is whether containers that look well were inspected. Swarm's list holds all that is needed of a service. */
export async function driftOn(visit: Visit, stacks: readonly StackFacts[], isClose: boolean): Promise<Finding[]> {
  const { ctx, environment } = visit;
  const comparable = stacks.filter(
    ({ source, verdict }) => verdict.level === 'ok' && (isClose ? source : source?.type === 'swarm'),
  );
  const hasServices = isClose && comparable.some(({ source }) => source?.type === 'swarm');
  const networks = (hasServices && (await visit.optional('networks', listNetworks(ctx, environment)))) || [];
  const networkNames = new Map(networks.map(({ Id, Name }) => [Id, Name]));
  const images = new Map<string, Promise<Image | undefined>>();
  const limit = pLimit(REQUESTS_AT_ONCE);

  async function settingsOf(facts: Facts): Promise<Running | undefined> {
    if ('service' in facts) return serviceSettings(facts.service, networkNames);
    const { whole, subject } = facts;
    if (!whole?.Image) return undefined;
    if (!images.has(whole.Image))
      images.set(
        whole.Image,
        visit
          .inSpareTime(IMAGES_WITHIN_MS, () => limit(() => inspectImage(ctx, environment, whole.Image, whole)))
          .catch(() => undefined),
      );
    const image = await images.get(whole.Image);
    // Without the image, what a container has from it would pass for a change.
    if (!image) visit.unchecked.add('drift, where the image cannot be read');
    return image && containerSettings(subject.service ?? '', whole, blueprintOf(whole, image));
  }

  const findings = comparable.map(async (stack) => {
    const own = stack.members?.filter((each) => 'service' in each || makerOf(each.summary.Labels)) ?? [];
    const members = own.map(async (facts): Promise<Member> => ({ facts, settings: await settingsOf(facts) }));
    return checkDrift(stack, await Promise.all(members));
  });
  return (await Promise.all(findings)).flat();
}
