// Running a command beside a container, in a helper that has its network and volumes, and the tools that it lacks.

import { currentCall, poll } from '../../base/call.ts';
import { toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { containersOf } from '../../health/kubernetes.ts';
import type { Container } from '../../model/docker.ts';
import { SWARM_SERVICE } from '../../model/docker-labels.ts';
import type { VolumeMount } from '../../model/kubernetes.ts';
import { some } from '../../output/format.ts';
import { inspectForShowing } from '../../portainer/docker/conceal.ts';
import { containerName, inspectContainer, listContainers, networkOwner } from '../../portainer/docker/containers.ts';
import { hasStatus, orMissing } from '../../portainer/failure.ts';
import { route } from '../../portainer/route.ts';
import { waiting, withHelper } from '../../toolkit/helper.ts';
import { checkLimits } from '../../toolkit/limits.ts';
import { locateContainer } from '../../toolkit/locate.ts';
import { containerLocks } from '../../toolkit/locks.ts';
import { recordTouched } from '../../toolkit/write.ts';
import type { PodTarget } from '../kubernetes/locate.ts';
import { describeContainer } from './choose-pod.ts';
import { type ContainerTarget, runInContainer } from './container.ts';
import { openEphemeral } from './ephemeral.ts';
import type { Executed, Run } from './output.ts';
import { findPod, recordPod, runInPod } from './pod.ts';

type Work = (run: Run) => Promise<Executed>;

/** Should we die, a helper ends this long after its command would have. */
const SPARE_SECONDS = 120;

export async function besideContainer(
  ctx: Context,
  wanted: ContainerTarget,
  seconds: number,
  work: Work,
): Promise<Executed> {
  const { environment, value: summary } = await locateContainer(ctx, wanted.environment, wanted.container);
  const touched = containerLocks(environment, summary);
  await checkLimits(ctx, touched);
  recordTouched(touched);
  const [container, all] = await Promise.all([
    inspectForShowing(ctx, environment, summary),
    listContainers(ctx, environment),
  ]);
  const name = containerName(summary);
  const owner = networkOwner(summary, all);
  const holder = owner ? await inspectContainer(ctx, environment, owner) : container;
  const [network, ...further] = networksOf(holder);
  const { Dns, DnsSearch, ExtraHosts } = holder.HostConfig;
  const hostConfig = { NetworkMode: network, ...(!isShareable(holder) && { Dns, DnsSearch, ExtraHosts }) };
  const beside = { container: summary, shares: 'volumes', hostConfig } as const;
  return withHelper(
    ctx,
    environment,
    { name: 'toolbox', ...waiting(seconds + SPARE_SECONDS), mounts: [], beside },
    async (helper) => {
      const { engine, id } = helper;
      for (const each of further)
        await engine.post(route`/networks/${each}/connect`, { Container: id }).catch((error: unknown) => {
          if (!hasStatus(error, 403, 404)) throw error;
          ctx.note(`The toolbox could not join the network ${each}: ${error.reason}.`);
        });
      await helper.start();
      ctx.note(whereItIs(name, holder));
      const target = `a toolbox beside ${name} on ${environment.Name}`;
      const outcome = await work((argv) =>
        runInContainer(ctx, { engine, id, target, user: wanted.user }, argv, seconds * 1000),
      ).catch(async (error: unknown) => {
        if (!currentCall().journal?.isResumed) throw error;
        if (hasStatus(error, 404))
          toolError(
            'The server ended before the command began, and its toolbox is gone. It did not run.',
            'Call again.',
          );
        // The command of the server that ended may still run, and would end with its toolbox.
        const read = (): Promise<{ ExecIDs?: string[] | null } | undefined> =>
          orMissing(helper.api.get('/json'), 403, 404);
        await poll(read, (now) => !now?.ExecIDs?.length, seconds * 1000);
        throw error;
      });
      return { ...outcome, wasEnded: true };
    },
  );
}

/** A container that is down has no network to share, and one that keeps crashing loses it at once. */
function isShareable({ State, RestartCount }: Container): boolean {
  const hasJustRestarted = RestartCount > 0 && Date.now() - Date.parse(State.StartedAt) < 2000;
  return State.Status === 'paused' || (State.Status === 'running' && !hasJustRestarted);
}

function networksOf(container: Container): string[] {
  const { NetworkMode = 'none' } = container.HostConfig;
  if (NetworkMode === 'host') return [NetworkMode];
  if (isShareable(container)) return [`container:${container.Id}`];
  const names = Object.keys(container.NetworkSettings?.Networks ?? {}).filter((name) => name !== 'ingress');
  // Swarm lets only a task join most of its networks.
  if (container.Config.Labels?.[SWARM_SERVICE]) return ['bridge', ...names];
  return names.length > 0 ? names : [NetworkMode.startsWith('container:') ? 'none' : NetworkMode];
}

function whereItIs(name: string, holder: Container): string {
  if (holder.HostConfig.NetworkMode === 'host') return `${name} uses the host's network, and so does the toolbox.`;
  if (!isShareable(holder))
    return `${holder.Name.slice(1)} is ${holder.State.Running ? 'restarting' : 'down'}, so the toolbox joined its networks: localhost is not ${name}.`;
  const { Networks, Ports } = holder.NetworkSettings ?? {};
  const addresses = Object.entries(Networks ?? {}).flatMap(([network, { IPAddress }]) =>
    IPAddress ? `${IPAddress} on ${network}` : [],
  );
  const ports = Object.entries(Ports ?? {}).map(([port, bound]) =>
    bound?.[0] ? `${port} published on ${bound[0].HostIp || '0.0.0.0'}:${bound[0].HostPort}` : `${port} exposed`,
  );
  const facts = [...addresses, ...ports];
  return `In the toolbox, localhost is ${name}${facts.length > 0 ? ` (${some(facts)})` : ''}.`;
}

export async function besidePod(ctx: Context, wanted: PodTarget, seconds: number, work: Work): Promise<Executed> {
  const { cluster, pod, container } = await findPod(ctx, wanted);
  recordPod({ cluster, pod });
  const own = containersOf(pod.spec).find(({ name }) => name === container)?.volumeMounts ?? [];
  const mounts = new Map(own.map((each) => withoutSubPath(ctx, each)).map((each) => [each.mountPath, each]));
  const helper = await openEphemeral(
    cluster,
    pod,
    { like: container, mounts: [...mounts.values()] },
    seconds + SPARE_SECONDS,
  );
  const target = `a toolbox beside ${describeContainer(cluster, pod, container)}`;
  if (pod.status?.podIP) ctx.note(`In the toolbox, localhost is the pod (${pod.status.podIP}).`);
  try {
    const command = { cluster, pod, container: helper.name, timeoutMs: seconds * 1000 };
    return { ...(await work(async (argv) => ({ target, ...(await runInPod({ ...command, argv })) }))), wasEnded: true };
  } finally {
    await helper.end();
  }
}

/** An ephemeral container can mount only a whole volume. */
function withoutSubPath(ctx: Context, { name, mountPath, readOnly, subPath, subPathExpr }: VolumeMount): VolumeMount {
  const part = subPath ?? subPathExpr;
  if (!part) return { name, mountPath, readOnly };
  ctx.note(`In the toolbox, ${mountPath} is at /volumes/${name}/${part}.`);
  return { name, mountPath: `/volumes/${name}`, readOnly };
}
