// Whether NetworkPolicies let one workload reach another. What cannot be known counts as allowed.
import type { Labels, ServicePort } from '../../model/kubernetes.ts';
import { NAMESPACES, NETWORK_POLICIES } from '../../model/kubernetes-kinds.ts';
import { selectorText, selects } from '../../model/kubernetes-objects.ts';
import type { NetworkPolicy, PolicyPeer, PolicyRule } from '../../model/kubernetes-policies.ts';
import { some } from '../../output/format.ts';
import { labelOf } from './finding.ts';
import { type ClusterFacts, portsOf, type WorkloadFacts } from './kubernetes-facts.ts';

type Direction = 'Ingress' | 'Egress';

/** A pod's port, under its number and its name. */
interface Port {
  readonly number?: number;
  readonly name?: string;
  readonly protocol: string;
}

const DNS: Port = { number: 53, name: 'dns', protocol: 'UDP' };

const labelsOf = ({ running, podLabels }: WorkloadFacts): Labels => running?.metadata.labels ?? podLabels;
const peersOf = ({ from, to }: PolicyRule): PolicyPeer[] => from ?? to ?? [];

/** The port of `server` to which a Service's port leads. */
export function podPort(server: WorkloadFacts, { port, targetPort = port, protocol = 'TCP' }: ServicePort): Port {
  const declared = portsOf(server.spec).find(({ name, containerPort }) => [name, containerPort].includes(targetPort));
  return {
    number: typeof targetPort === 'number' ? targetPort : declared?.containerPort,
    name: declared?.name,
    protocol,
  };
}

const admitsPort = ({ ports }: PolicyRule, { number, name, protocol }: Port): boolean =>
  !ports?.length ||
  ports.some(({ port, endPort, protocol: its = 'TCP' }) => {
    if (its !== protocol) return false;
    if (typeof port === 'string') return port === name;
    return port === undefined || number === undefined || (number >= port && number <= (endPort ?? port));
  });

function matches(
  peer: PolicyPeer,
  home: string | undefined,
  other: WorkloadFacts,
  { inventory }: ClusterFacts,
): boolean {
  if (peer.ipBlock) return true;
  const { namespace = '' } = other.subject;
  const labels = inventory.find(NAMESPACES, namespace)?.metadata.labels;
  const isThere = peer.namespaceSelector ? !labels || selects(peer.namespaceSelector, labels) : namespace === home;
  return isThere && selects(peer.podSelector ?? {}, labelsOf(other));
}

function describeRule(rule: PolicyRule): string {
  const peers = peersOf(rule).map(({ podSelector, namespaceSelector, ipBlock }) => {
    const pods = selectorText(podSelector ?? {});
    const namespaces = namespaceSelector && selectorText(namespaceSelector);
    const where =
      namespaces === undefined ? 'its namespace' : namespaces ? `namespaces with ${namespaces}` : 'any namespace';
    return ipBlock?.cidr ?? `pods ${pods && `with ${pods} `}in ${where}`;
  });
  const ports = rule.ports?.map(({ port = 'any', protocol = 'TCP' }) => `${port}/${protocol}`).join(', ');
  return `${peers.join(' or ') || 'anyone'}${ports ? ` on ${ports}` : ''}`;
}

/** In words, what the policies on `workload` allow, unless one of their rules `admits` the traffic. */
function refusal(
  workload: WorkloadFacts,
  direction: Direction,
  { inventory }: ClusterFacts,
  admits: (rule: PolicyRule) => boolean,
): string | undefined {
  if (workload.spec.hostNetwork) return undefined;
  const policies = inventory
    .within<NetworkPolicy>(NETWORK_POLICIES, workload.subject.namespace)
    .filter(
      ({ spec }) =>
        (spec.policyTypes ?? ['Ingress']).includes(direction) && selects(spec.podSelector ?? {}, labelsOf(workload)),
    );
  const rules = policies.flatMap(({ spec }) => (direction === 'Ingress' ? spec.ingress : spec.egress) ?? []);
  if (policies.length === 0 || rules.some(admits)) return undefined;
  const names = some(
    policies.map(({ metadata }) => metadata.name),
    3,
  );
  const allowed = rules.length > 0 ? `only ${some(rules.map(describeRule), 3)}` : 'nothing';
  return `the NetworkPolicy ${names} lets ${labelOf(workload.subject)} ${direction === 'Ingress' ? 'be reached by' : 'reach'} ${allowed}`;
}

/** Why `client` may not reach that port of `server`. */
export function whyShutOut(
  client: WorkloadFacts,
  server: WorkloadFacts,
  port: Port,
  cluster: ClusterFacts,
): string | undefined {
  const between = (own: WorkloadFacts, other: WorkloadFacts) => (rule: PolicyRule) =>
    admitsPort(rule, port) &&
    (peersOf(rule).length === 0 ||
      other.spec.hostNetwork === true ||
      peersOf(rule).some((peer) => matches(peer, own.subject.namespace, other, cluster)));
  return (
    refusal(server, 'Ingress', cluster, between(server, client)) ??
    refusal(client, 'Egress', cluster, between(client, server))
  );
}

export function whyNoDns(client: WorkloadFacts, cluster: ClusterFacts): string | undefined {
  const reachesOut = (rule: PolicyRule): boolean =>
    peersOf(rule).length === 0 || peersOf(rule).some((peer) => peer.ipBlock ?? peer.namespaceSelector);
  const why = refusal(client, 'Egress', cluster, (rule) => admitsPort(rule, DNS) && reachesOut(rule));
  return why && `${why}, which leaves out DNS on port 53`;
}

/** Why nothing at all may reach that port, though a policy has rules that are meant to let someone in. */
export function whyUnreachable(
  server: WorkloadFacts,
  ports: readonly Port[],
  neighbours: readonly WorkloadFacts[],
  cluster: ClusterFacts,
): string | undefined {
  const exists = (peer: PolicyPeer): boolean =>
    peer.namespaceSelector !== undefined ||
    neighbours.some((each) => matches(peer, server.subject.namespace, each, cluster));
  const isUsable = (rule: PolicyRule): boolean =>
    ports.some((port) => admitsPort(rule, port)) && (peersOf(rule).length === 0 || peersOf(rule).some(exists));
  const isClosedOnPurpose = refusal(server, 'Ingress', cluster, () => true) !== undefined;
  return isClosedOnPurpose ? undefined : refusal(server, 'Ingress', cluster, isUsable);
}
