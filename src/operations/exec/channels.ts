// Kubernetes' own exec protocol: each message starts with its channel, which is 0 stdin, 1 stdout, 2 stderr or 3 the status.

import { toolError } from '../../base/errors.ts';
import { tryParseJson } from '../../base/json.ts';
import type { Pod } from '../../model/kubernetes.ts';
import { PODS } from '../../model/kubernetes-kinds.ts';
import type { Frame } from '../../portainer/docker/frames.ts';
import { orMissing } from '../../portainer/failure.ts';
import { type Cluster, UNROUTABLE } from '../../portainer/kubernetes/cluster.ts';
import { isAtLeast } from '../../portainer/version.ts';
import { type Ending, listen } from '../../portainer/websocket.ts';

export interface PodCommand {
  readonly cluster: Cluster;
  readonly pod: Pod;
  readonly container: string;
  readonly argv: readonly string[];
  /** The protocol cannot close it, so the command must know its length. */
  readonly stdin?: Buffer;
  readonly timeoutMs: number;
}

export interface ExitStatus {
  status?: string;
  message?: string;
  details?: { causes?: { reason: string; message: string }[] };
}

const MESSAGE_BYTES = 16 * 1024;

export async function hasChannels({ ctx }: Cluster, { metadata }: Pod): Promise<boolean> {
  return metadata.name !== UNROUTABLE && metadata.namespace !== UNROUTABLE && isAtLeast(ctx, '2.39');
}

/** Passes on the output until `onFrame` returns false. */
export async function execOverChannels(
  { cluster, pod, container, argv, stdin, timeoutMs }: PodCommand,
  onFrame: (frame: Frame) => boolean,
): Promise<{ ending: Ending; status?: ExitStatus }> {
  const { ctx, api } = cluster;
  const path = cluster.path(PODS, pod.metadata, 'exec');
  const query = { container, stdin: stdin && true, stdout: true, stderr: true, command: argv };
  const messages: Buffer[] = [];
  for (let at = 0; stdin && at < stdin.length; at += MESSAGE_BYTES)
    messages.push(Buffer.concat([Buffer.of(0), stdin.subarray(at, at + MESSAGE_BYTES)]));
  let exit = '';
  const socket = { path: api.prefix + path, query, protocol: 'v4.channel.k8s.io', timeoutMs, messages };
  const ending = await listen(ctx, socket, (message) => {
    const [channel, payload] = [message[0], message.subarray(1)];
    if (channel === 3) exit += payload;
    return (channel === 1 || channel === 2) && !onFrame({ isStderr: channel === 2, payload });
  });
  // A websocket hides why its handshake failed. Without the upgrade, the same request runs nothing and says why.
  if (ending === 'refused') await orMissing(api.request('GET', path, { query }), 400).then(handshakeFailed);
  return { ending, status: tryParseJson(exit) as ExitStatus | undefined };
}

export function handshakeFailed(): never {
  return toolError(
    'The websocket to the pod could not be opened, so nothing ran.',
    'Check that any reverse proxy in front of Portainer passes websockets, and that this key may run commands there.',
  );
}
