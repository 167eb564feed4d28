// Running one command in a pod, over a websocket.

import { randomUUID } from 'node:crypto';
import { refuse, toolError } from '../../base/errors.ts';
import { tryParseJson } from '../../base/json.ts';
import type { Context } from '../../context.ts';
import { podVerdict, statusesOf } from '../../health/kubernetes.ts';
import type { Pod } from '../../model/kubernetes.ts';
import { PODS } from '../../model/kubernetes-kinds.ts';
import { orMissing } from '../../portainer/failure.ts';
import { type Cluster, UNROUTABLE } from '../../portainer/kubernetes/cluster.ts';
import { concealPodSecrets } from '../../portainer/kubernetes/pods.ts';
import { isAtLeast } from '../../portainer/version.ts';
import type { Ending } from '../../portainer/websocket.ts';
import { listen } from '../../portainer/websocket.ts';
import { chooseContainer } from '../../toolkit/pod-containers.ts';
import { locatePods, type PodTarget } from '../kubernetes/locate.ts';
import type { Executed } from './output.ts';
import { Output } from './output.ts';

interface Command {
  readonly cluster: Cluster;
  readonly pod: Pod;
  readonly container: string;
  readonly argv: readonly string[];
  readonly timeoutMs: number;
}

type Outcome = Omit<Executed, 'target'>;

const CANNOT_EXECUTE = 126;

export async function execInPod(
  ctx: Context,
  target: PodTarget,
  argv: readonly string[],
  timeoutMs: number,
): Promise<Executed> {
  const { cluster, pods } = await locatePods(ctx, target);
  const container = chooseContainer(pods, target.container);
  const pod = runningPod(pods, container);
  const { name, namespace } = pod.metadata;
  const [hasChannels] = await Promise.all([isAtLeast(ctx, '2.39'), concealPodSecrets(ctx, cluster.environment, pod)]);
  const run = hasChannels && name !== UNROUTABLE && namespace !== UNROUTABLE ? overChannels : overTerminal;
  const outcome = await run({ cluster, pod, container, argv, timeoutMs });
  return { target: `${container} of pod ${name} in ${namespace} on ${cluster.environment.Name}`, ...outcome };
}

function runningPod(pods: readonly Pod[], container: string): Pod {
  const running = pods.filter((pod) => statusesOf(pod).some(({ name, state }) => name === container && state?.running));
  const chosen = running.find((pod) => podVerdict(pod).level === 'ok') ?? running[0];
  if (chosen) return chosen;
  const [pod] = pods as [Pod];
  return refuse(
    `The container ${container} of ${pod.metadata.name} is not running: the pod is ${podVerdict(pod).state}.`,
    'See why with k8s_inspect or logs.',
  );
}

interface ExitStatus {
  status?: string;
  message?: string;
  details?: { causes?: { reason: string; message: string }[] };
}

/** Kubernetes' own protocol: each message starts with its channel, which is 1 stdout, 2 stderr or 3 the exit status. */
async function overChannels({ cluster, pod, container, argv, timeoutMs }: Command): Promise<Outcome> {
  const { ctx, api } = cluster;
  const path = cluster.path(PODS, pod.metadata, 'exec');
  const query = { container, stdout: true, stderr: true, command: argv };
  const [stdout, stderr, exit] = [new Output(ctx), new Output(ctx), new Output(ctx)];
  const ending = await listen(
    ctx,
    { path: api.prefix + path, query, protocol: 'v4.channel.k8s.io', timeoutMs },
    (message) => {
      [stdout, stderr, exit][(message[0] ?? 0) - 1]?.add(message.subarray(1));
      return false;
    },
  );
  // A websocket hides why its handshake failed. Without the upgrade, the same request runs nothing and says why.
  if (ending === 'refused') await orMissing(api.request('GET', path, { query }), 400).then(handshakeFailed);
  const status = tryParseJson(exit.text()) as ExitStatus | undefined;
  const code =
    status?.status === 'Success' ? 0 : status?.details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message;
  if (status && code === undefined) {
    // A program that the image lacks is reported in the words and with the code that Docker uses.
    const refusal = /OCI runtime exec failed.*/.exec(status.message ?? '')?.[0];
    if (refusal) return finish(ending, '', refusal, CANNOT_EXECUTE);
    toolError(`The command failed: ${status.message}.`, 'See the state of the pod with k8s_inspect.');
  }
  return finish(ending, stdout.text(), stderr.text(), code);
}

/**
 * Portainer's console, for versions whose proxy cannot upgrade. It is a terminal, splits the command at spaces and
 * reports no exit code, so a shell script without a space runs the command and prints the code after a marker.
 */
async function overTerminal({ cluster, pod, container, argv, timeoutMs }: Command): Promise<Outcome> {
  const { ctx, environment } = cluster;
  const marker = randomUUID();
  const quote = (word: string): string => `'${word.replaceAll("'", `'\\''`).replaceAll(' ', `'"$s"'`)}'`;
  const script = `s=$(printf '\\040');{ (exec ${argv.map(quote).join(' ')}) </dev/null 2>&1;echo ${marker}$?.;}|cat`;
  const { name: podName, namespace } = pod.metadata;
  const command = `sh -c ${script.replaceAll(' ', '\t')}`;
  const query = { endpointId: environment.Id, namespace, podName, containerName: container, command };
  const output = new Output(ctx);
  const last = new RegExp(`${marker}(\\d+)\\.\\s*$`);
  let tail = '';
  const ending = await listen(ctx, { path: '/websocket/pod', query, timeoutMs }, (message) => {
    output.add(message);
    tail = (tail + message.toString('latin1')).slice(-100);
    return last.test(tail);
  });
  if (ending === 'refused') handshakeFailed();
  ctx.note("It ran through Portainer's console, which needs sh in the container and merges stderr into stdout.");
  return finish(ending, output.text().replace(last, '').replaceAll('\r\n', '\n'), '', last.exec(tail)?.[1]);
}

function finish(ending: Ending, stdout: string, stderr: string, code: string | number | undefined): Outcome {
  if (code === undefined && ending !== 'timeout') {
    toolError(
      `The connection closed without an exit code, so the command's outcome is unknown. Its output ended: ${(stdout + stderr).slice(-2000) || '(none)'}`,
      'Check its effect before repeating it.',
    );
  }
  return { stdout, stderr, exitCode: code === undefined ? undefined : Number(code), timedOut: code === undefined };
}

function handshakeFailed(): never {
  return toolError(
    'The websocket to the pod could not be opened, so nothing ran.',
    'Check that any reverse proxy in front of Portainer passes websockets, and that this key may run commands there.',
  );
}
