// A failing probe, set against the ports and timing in the pod's own spec.
import type { Container, PodSpec, Probe } from '../../model/kubernetes.ts';
import { containersOf } from '../kubernetes.ts';
import type { EventFacts } from './kubernetes-facts.ts';

export interface ProbeReading {
  /** Such as "liveness probe GET /healthz on port 8080". */
  readonly probe: string;
  /** Where the spec and the failure together settle it. */
  readonly cause?: string;
  readonly guess: string;
}

export const portOfProbe = (probe: Probe | undefined): number | string | undefined =>
  (probe?.httpGet ?? probe?.tcpSocket ?? probe?.grpc)?.port;

function describe(probe: Probe): string {
  if (probe.exec) return `\`${probe.exec.command?.join(' ')}\``;
  return `${probe.httpGet ? `GET ${probe.httpGet.path ?? '/'} ` : ''}on port ${portOfProbe(probe)}`;
}

function wrongPort({ ports = [] }: Container, probe: Probe): string | undefined {
  const port = portOfProbe(probe);
  if (port === undefined || ports.some(({ name, containerPort }) => name === port || containerPort === port))
    return undefined;
  if (ports.length === 0 && typeof port === 'number') return undefined;
  return `asks port ${port}, and the container declares ${ports.map(({ name, containerPort }) => (typeof port === 'string' && name) || containerPort).join(', ') || 'none'}`;
}

export function probeCause(
  spec: PodSpec,
  { message, container: name }: Pick<EventFacts, 'message' | 'container'>,
): ProbeReading | undefined {
  const kind = (['liveness', 'startup'] as const).find((each) => message.toLowerCase().startsWith(each)) ?? 'readiness';
  const container = containersOf(spec).find((each) => each[`${kind}Probe`] && (!name || each.name === name));
  const probe = container?.[`${kind}Probe`];
  if (!container || !probe) return undefined;
  const its = `its ${kind} probe`;
  const reading = { probe: `${kind} probe ${describe(probe)}` };
  const { initialDelaySeconds = 0, periodSeconds = 10, failureThreshold = 3, timeoutSeconds = 1 } = probe;
  const status = /statuscode: (\d+)/.exec(message)?.[1];
  const settled = (cause: string): ProbeReading => ({ ...reading, cause, guess: cause });
  const port = status ? undefined : wrongPort(container, probe);
  if (port) return settled(`${its} ${port}`);
  if (status === '404') return settled(`${its} asks for ${probe.httpGet?.path}, which the program does not have (404)`);
  if (status) return { ...reading, guess: `the program answers ${its} with ${status}` };
  if (/timeout|timed out|deadline exceeded/i.test(message))
    return { ...reading, guess: `the program does not answer ${its} within ${timeoutSeconds} s` };
  if (probe.exec) return { ...reading, guess: `the command of ${its} fails` };
  const grace =
    kind === 'readiness'
      ? ''
      : `, or it needs more than about ${initialDelaySeconds + periodSeconds * failureThreshold} s to start`;
  return {
    ...reading,
    guess: `nothing answers ${its} on port ${portOfProbe(probe)}: the program listens elsewhere${grace}`,
  };
}
