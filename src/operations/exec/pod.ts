// Running one command in a pod, over a websocket.

import { randomUUID } from 'node:crypto';
import { refuse, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { podVerdict } from '../../health/kubernetes.ts';
import { concealPodSecrets } from '../../portainer/kubernetes/pods.ts';
import type { Ending } from '../../portainer/websocket.ts';
import { listen } from '../../portainer/websocket.ts';
import { objectLock } from '../../toolkit/locks.ts';
import { chooseContainer } from '../../toolkit/pod-containers.ts';
import { recordTouched } from '../../toolkit/write.ts';
import { locatePods, type PodTarget } from '../kubernetes/locate.ts';
import { execOverChannels, handshakeFailed, hasChannels, type PodCommand } from './channels.ts';
import { bestPod, describeContainer, isRunningIn } from './choose-pod.ts';
import type { Executed } from './output.ts';
import { Output } from './output.ts';

type Outcome = Omit<Executed, 'target'>;

const CANNOT_EXECUTE = 126;

/** From here on, the call's answer hides that pod's secrets. */
export async function findPod(
  ctx: Context,
  target: PodTarget,
): Promise<Pick<PodCommand, 'cluster' | 'pod' | 'container'>> {
  const { cluster, pods } = await locatePods(ctx, target);
  const container = chooseContainer(pods, target.container);
  const pod = bestPod(pods, container);
  await concealPodSecrets(ctx, cluster.environment, pod);
  return { cluster, pod, container };
}

export function recordPod({ cluster, pod }: Pick<PodCommand, 'cluster' | 'pod'>): void {
  const { name, namespace } = pod.metadata;
  recordTouched([objectLock(cluster.environment, { apiVersion: 'v1', kind: 'Pod', name, namespace })]);
}

export async function execInPod(
  ctx: Context,
  target: PodTarget,
  argv: readonly string[],
  timeoutMs: number,
): Promise<Executed> {
  const { cluster, pod, container } = await findPod(ctx, target);
  if (!isRunningIn(pod, container))
    refuse(
      `The container ${container} of ${pod.metadata.name} is not running: the pod is ${podVerdict(pod).state}.`,
      'See why with k8s_inspect or logs, or pass toolbox: true to run it beside the container.',
    );
  recordPod({ cluster, pod });
  const outcome = await runInPod({ cluster, pod, container, argv, timeoutMs });
  return { target: describeContainer(cluster, pod, container), ...outcome };
}

export async function runInPod(command: PodCommand): Promise<Outcome> {
  return ((await hasChannels(command.cluster, command.pod)) ? overChannels : overTerminal)(command);
}

async function overChannels(command: PodCommand): Promise<Outcome> {
  const [stdout, stderr] = [new Output(command.cluster.ctx), new Output(command.cluster.ctx)];
  const { ending, status } = await execOverChannels(command, ({ isStderr, payload }) => {
    (isStderr ? stderr : stdout).add(payload);
    return true;
  });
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
async function overTerminal({ cluster, pod, container, argv, timeoutMs }: PodCommand): Promise<Outcome> {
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
