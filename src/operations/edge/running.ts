// An agent reports "running" once Compose has returned, also of containers that crash a moment later.
import { waitLimit, within } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import type { Context } from '../../context.ts';
import { containerVerdict } from '../../health/container.ts';
import { platformOf } from '../../health/environment.ts';
import { COMPOSE_PROJECT } from '../../model/docker-labels.ts';
import type { EdgeStack } from '../../model/edge.ts';
import type { Environment } from '../../model/portainer.ts';
import { listContainers } from '../../portainer/docker/containers.ts';
import { whyUnreachable } from '../../toolkit/environments.ts';
import { shortReason } from '../../toolkit/fan-out.ts';
import { describeSettled, settleContainers } from '../../toolkit/waiting/containers.ts';
import { makerOf } from '../stacks/takeover/original.ts';
import { devicesIn, type Progress } from './rollout.ts';

/** Each look opens a device's tunnel. */
const MOST_DEVICES = 10;
const LOOK_LIMIT_MS = 25_000;
const TIME_FOR_EVIDENCE_MS = 3000;

type Seen = Pick<Progress, 'state' | 'detail' | 'whyUnseen'>;

const unseen = (whyUnseen: string): Seen => ({ state: 'running', whyUnseen });

/** Looks at the containers on the devices that report running, those in `first` first. The rest say why they were not looked at. */
export async function withWhatRuns(
  ctx: Context,
  stack: EdgeStack,
  rollout: readonly Progress[],
  { first = [], timeout_seconds }: { readonly first?: readonly Environment[]; readonly timeout_seconds?: number },
): Promise<Progress[]> {
  const ids = new Set(first.map(({ Id }) => Id));
  const candidates = devicesIn(rollout, 'running').filter((device) => !whyUnseeable(device));
  const chosen = candidates.sort((a, b) => Number(ids.has(b.Id)) - Number(ids.has(a.Id))).slice(0, MOST_DEVICES);
  const limitMs = Math.min(LOOK_LIMIT_MS, waitLimit(timeout_seconds));
  async function see(device: Environment): Promise<Seen> {
    if (!chosen.includes(device)) return unseen(whyUnseeable(device) ?? `only ${MOST_DEVICES} are looked at`);
    return durableStep(`look at ${device.Id}`, async () =>
      limitMs > 0 ? lookAt(ctx, stack, device, limitMs) : unseen('no time was left'),
    );
  }
  return Promise.all(
    rollout.map(async (each) => (each.state === 'running' ? { ...each, ...(await see(each.device)) } : each)),
  );
}

function whyUnseeable(device: Environment): string | undefined {
  if (platformOf(device) !== 'docker') return 'on Kubernetes';
  return whyUnreachable(device) && 'offline or async';
}

async function lookAt(ctx: Context, { Name }: EdgeStack, device: Environment, limitMs: number): Promise<Seen> {
  const endsAt = Date.now() + limitMs - TIME_FOR_EVIDENCE_MS;
  async function look(): Promise<Seen> {
    const listed = await listContainers(ctx, device, { label: [`${COMPOSE_PROJECT}=edge_${Name}`] });
    const containers = listed.filter(({ Labels }) => makerOf(Labels));
    if (containers.length === 0) return unseen('no Compose container of it is there');
    const settled = await settleContainers(ctx, device, containers, Math.max(0, endsAt - Date.now()));
    const failed = settled.filter(({ outcome }) => outcome === 'failed');
    if (failed.length > 0) return { state: 'failed', detail: failed.map(describeSettled).join('; ') };
    const restless = settled.find(({ container }) => container && containerVerdict(container).level === 'fault');
    if (restless) return unseen(`${restless.name} has restarted several times`);
    return settled.some(({ outcome }) => outcome === 'pending')
      ? unseen('its containers were still starting')
      : { state: 'running' };
  }
  return within(limitMs, look).catch((error: unknown) => unseen(shortReason(error)));
}
