// Whether a workload listens where a Service sends its traffic. A pod need not declare its ports, so that takes evidence.
import type { Container, PodSpec, ServicePort } from '../../model/kubernetes.ts';
import { containersOf } from '../kubernetes.ts';
import { isLoopback } from './addresses.ts';
import { labelOf } from './finding.ts';
import { type ClusterFacts, portsOf, servicesOf, type WorkloadFacts } from './kubernetes-facts.ts';
import { portOfProbe } from './kubernetes-probes.ts';

type Declared = NonNullable<Container['ports']>[number];

const SIDE_PORT = /metric|prom|health|admin|debug|manage|monitor|telemetry/i;
const LISTENS =
  /\b(?:listening|serving|running|started)(?: \w+){0,2} (?:on|at):? (?:port:? |(?:\w+:\/\/)?([\w.]*|\[::1?\]):)(\d{2,5})\b/i;

const specOf = ({ running, spec }: WorkloadFacts): PodSpec => running?.spec ?? spec;

const leadsTo = ({ port, targetPort = port, protocol = 'TCP' }: ServicePort, declared: Declared): boolean =>
  [declared.name, declared.containerPort].includes(targetPort) && (declared.protocol ?? 'TCP') === protocol;

const describe = ({ name, containerPort, protocol = 'TCP' }: Declared): string =>
  `${containerPort}${protocol === 'TCP' ? '' : `/${protocol}`}${name ? ` (${name})` : ''}`;

const probedIn = (spec: PodSpec): (number | string)[] =>
  containersOf(spec).flatMap((each) =>
    [each.readinessProbe, each.livenessProbe, each.startupProbe].flatMap((probe) => portOfProbe(probe) ?? []),
  );

const loggedBy = (server: WorkloadFacts, cluster: ClusterFacts): { host: string; port: number }[] =>
  (cluster.logOf(server) ?? []).flatMap(({ text }) => {
    const [, host = '', port] = LISTENS.exec(text) ?? [];
    return port && !SIDE_PORT.test(text) ? { host, port: Number(port) } : [];
  });

/** In words, what `server` has in place of the port's target. `selected` are all the workloads behind the Service. */
export function whyPortMisses(
  server: WorkloadFacts,
  servicePort: ServicePort,
  selected: readonly WorkloadFacts[],
  cluster: ClusterFacts,
): string | undefined {
  const { port, targetPort = port } = servicePort;
  const spec = specOf(server);
  const [named, declared, probed] = [labelOf(server.subject), portsOf(spec), probedIn(spec)];
  const declares = `${named} declares ${declared.map(describe).join(', ') || 'no port'}`;
  const meant = declared.find((each) => leadsTo(servicePort, each));
  if (!meant && typeof targetPort === 'string') return declares;
  const number = meant?.containerPort ?? targetPort;
  if (probed.includes(number) || probed.includes(meant?.name ?? '')) return undefined;
  const served = servicesOf(cluster, server).flatMap(({ object }) => object.spec.ports ?? []);
  // The mistake leaves a port to which no Service leads.
  const isSpare = (each: Declared): boolean =>
    !served.some((other) => leadsTo(other, each)) && !SIDE_PORT.test(each.name ?? '');
  // With several containers, another may pass the traffic on. Many programs say "localhost" and listen everywhere.
  const logged = spec.containers.length === 1 ? loggedBy(server, cluster) : [];
  const there = logged.filter((each) => each.port === number);
  if (there.length > 0)
    return there.every(({ host }) => isLoopback(host) && host !== 'localhost') &&
      !logged.some(({ host }) => !isLoopback(host))
      ? `${named} logs that it listens only on ${there[0]?.host}`
      : undefined;
  const elsewhere = logged.find(
    (each) =>
      !isLoopback(each.host) &&
      isSpare({ containerPort: each.port }) &&
      !declared.some(({ containerPort }) => meant && containerPort === each.port),
  );
  if (elsewhere) return `${named} logs that it listens on ${elsewhere.port}`;
  const settings = containersOf(spec).flatMap(({ command = [], args = [], env = [] }) => [
    ...command,
    ...args,
    ...env.map(({ value }) => value),
  ]);
  if (meant || settings.join(' ').split(/\D+/).includes(String(number))) return undefined;
  const hasOtherServer = selected.some(
    (other) =>
      other.images[0] !== server.images[0] && portsOf(specOf(other)).some((each) => leadsTo(servicePort, each)),
  );
  if (declared.some(isSpare) || hasOtherServer) return declares;
  const answering =
    declared.length === 0 &&
    server.readyPods.length > 0 &&
    probed.find((each) => isSpare({ containerPort: Number(each) }));
  return answering ? `${named} answers its probe on ${answering}` : undefined;
}
