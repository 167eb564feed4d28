// Whether a workload listens where a Service sends its traffic. A pod need not declare its ports, so that takes evidence.

import { programOf } from '../../model/databases.ts';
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

const PORT_ARGUMENT =
  /(?:^| )--?(?:http-)?(?:listen(?:-address)?|addr|bind)[ =][\w.]*:(\d{2,5})\b|\b(?:httpd|nc -l\w*|flask|uvicorn|rails|serve|server)\b[^;|&]{0,80}? (?:-p|--port)[ =](\d{2,5})\b|http\.server (\d{2,5})\b/;
const LOCAL_ARGUMENT =
  /(?:-p|-b|-bind|-listen|-addr|runserver|(?:uvicorn|flask run)[^;|&]{0,80} --host)[ =]127\.0\.0\.1(?::| --port[ =])(\d{2,5})\b/;
const ONLY_PORTS = new Map(
  Object.entries({ nginx: 80, httpd: 80, postgres: 5432, mariadb: 3306, redis: 6379, mongo: 27017, memcached: 11211 }),
);
/** An official image, or a copy of one under its version. Any other may have its own settings built in. */
const STOCK_IMAGE = /^(docker\.io\/|.*\blibrary\/)?[a-z]+([:@]|$)|:\d+(\.\d+){0,2}(-alpine)?$/;
/** These makers build the same programs for other ports. */
const ROOTLESS_BUILD = /bitnami|chainguard|cgr\.dev|redhat|dhi\.io/;

const commandOf = ({ command = [], args = [] }: Container): string => [...command, ...args].join(' ');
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

/** Where a container that declares no port listens, by its command, its PORT or an image that runs as it came. */
function impliedPort(container: Container): { port: number; how: string } | undefined {
  const { image, env = [], envFrom = [], volumeMounts = [] } = container;
  const line = commandOf(container);
  const given = Number(PORT_ARGUMENT.exec(line)?.slice(1).find(Boolean));
  if (given) return { port: given, how: `is started on port ${given}` };
  const set = Number(env.find(({ name }) => name === 'PORT')?.value);
  if (set) return { port: set, how: `has PORT ${set}` };
  const mayBeConfigured =
    line !== '' ||
    envFrom.length > 0 ||
    env.some(({ name }) => /PORT|CONF|LISTEN|ADDR|OPTS|ARGS|FLAGS/.test(name)) ||
    volumeMounts.some(({ mountPath }) => /\/etc\b|conf|entrypoint/.test(mountPath));
  const usual = STOCK_IMAGE.test(image) && !ROOTLESS_BUILD.test(image) && ONLY_PORTS.get(programOf(image));
  return usual && !mayBeConfigured
    ? { port: usual, how: `runs ${programOf(image)}, whose usual port is ${usual}` }
    : undefined;
}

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
  const [only, ...others] = spec.containers;
  const [, local] = (only && others.length === 0 && LOCAL_ARGUMENT.exec(commandOf(only))) || [];
  if (Number(local) === number) return `${named} is started on 127.0.0.1:${local}, where no other pod reaches it`;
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
  if (!meant && declared.some((each) => each.containerPort === number && isSpare(each))) return declares;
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
  if (answering) return `${named} answers its probe on ${answering}`;
  const isPlain = declared.length === 0 && others.length === 0 && !SIDE_PORT.test(servicePort.name ?? '');
  const implied = only && isPlain ? impliedPort(only) : undefined;
  return implied && implied.port !== number && isSpare({ containerPort: implied.port })
    ? `${named} ${implied.how}`
    : undefined;
}
