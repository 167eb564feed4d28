// What a workload's log means, given what surrounds it in the cluster.
import { ROLE_BINDINGS, ROLES, SECRETS } from '../../model/kubernetes-kinds.ts';
import type { Role, RoleBinding } from '../../model/kubernetes-policies.ts';
import { sourcesOf } from '../../model/kubernetes-sources.ts';
import { plural, some } from '../../output/format.ts';
import { containersOf } from '../kubernetes.ts';
import { addressesIn, addressText, isLoopback } from './addresses.ts';
import { CANNOT_CONNECT, LOGIN_REJECTED, NO_INTERPRETER, programCause } from './causes.ts';
import { complaintsIn } from './complaints.ts';
import { ago, type Check, labelOf } from './finding.ts';
import { addressesInLog, addressesOf, NAMES_ITSELF } from './kubernetes-addresses.ts';
import { type ClusterFacts, type WorkloadFacts, workloadState } from './kubernetes-facts.ts';
import { brokenLinks, serviceAt } from './kubernetes-links.ts';
import { whyNoDns } from './kubernetes-network-policies.ts';

type Reading = (lines: readonly string[], workload: WorkloadFacts, cluster: ClusterFacts) => string | undefined;

const DENIAL =
  /User \\?"system:serviceaccount:([\w-]+):([\w.-]+)\\?" cannot (\w+) resource \\?"([\w/.-]+)\\?"(?: in API group \\?"[\w.-]*\\?" (in the namespace \\?"[\w-]+|at the cluster scope))?/;
const NO_ANSWER = /timed? ?out|no response|connection\b.{0,60}fail|waiting for|can't find|NXDOMAIN|upstream/i;
const ATTEMPT = /\b(connecting|connection|connect|dialing) (to|at)\b|\bhost: \S+ port: \d/i;
const MISSING_PATH = /no such file|ENOENT|(file|directory).{0,200}(not found|does not exist)|can(no|')t open/i;
const NO_PERMISSION = /permission denied|EACCES|operation not permitted/i;
const ANY_PATH = /(?<![\w:/.])\/[\w.-]+(?:\/[\w.-]+)*/g;

const isNoAnswer = (line: string): boolean => CANNOT_CONNECT.test(line) || NO_ANSWER.test(line);

function grantsOf(account: string, namespace: string, { inventory }: ClusterFacts): string | undefined {
  if (!inventory.isRead(ROLE_BINDINGS)) return undefined;
  const bindings = inventory.within<RoleBinding>(ROLE_BINDINGS, namespace);
  const grants = bindings
    .filter(({ subjects }) =>
      subjects?.some(
        ({ kind, name, namespace: home = namespace }) =>
          kind === 'ServiceAccount' && name === account && home === namespace,
      ),
    )
    .map(({ roleRef: { kind, name } }) => {
      if (kind === ROLES.kind && inventory.lacks(ROLES, name, namespace)) return `the missing Role ${name}`;
      const rules = kind === ROLES.kind ? inventory.find<Role>(ROLES, name, namespace)?.rules : undefined;
      const allowed = rules?.map(({ verbs, resources }) => `${verbs} on ${resources}`);
      return `the ${kind} ${name}${allowed ? ` (${some(allowed, 4)})` : ''}`;
    });
  return grants.length > 0
    ? `in ${namespace} it has only ${some(grants, 3)}`
    : `no RoleBinding in ${namespace} names it`;
}

const deniedByRbac: Reading = (lines, _, cluster) => {
  const [, namespace = '', account, verb, resource, where] = lines.map((line) => DENIAL.exec(line)).find(Boolean) ?? [];
  if (!account) return undefined;
  const denial = `RBAC does not let its service account ${account} ${verb} ${resource} ${where?.replace(/\\?"/, '') ?? ''}`;
  return [denial.trim(), grantsOf(account, namespace, cluster)].filter(Boolean).join('; ');
};

const unreachablePeer: Reading = (lines, workload, cluster) => {
  const complaints = lines.filter(isNoAnswer);
  if (complaints.length === 0) return undefined;
  const named = addressesInLog(complaints);
  // Many a program names its target only as it sets out.
  const logged = named.length > 0 ? named : addressesInLog(lines.filter((line) => ATTEMPT.test(line))).slice(0, 1);
  const words = new Set(complaints.flatMap((line) => line.toLowerCase().split(/[^\w.-]+/)));
  const written = addressesOf(workload, cluster);
  // The log has shown such a host, so it is hidden no longer.
  const confirmed = written
    .filter(({ host }) => words.has(host))
    .map((each) => ({ ...each, isHidden: each.isHidden && each.port !== undefined && !words.has(String(each.port)) }));
  const suspects = logged.length + confirmed.length > 0 ? [...confirmed, ...logged] : written;
  const [broken] = brokenLinks(workload, cluster, suspects).filter(
    ({ isDoubtful }) => suspects !== written || !isDoubtful,
  );
  if (broken) return broken.cause;
  const empty = suspects
    .map((each) => serviceAt(each, workload, cluster))
    .find((each) => each?.readyEndpoints === 0 && !each.selected.includes(workload));
  const [behind] = empty?.selected ?? [];
  if (behind) return `it depends on ${labelOf(behind.subject)}: ${workloadState(behind)}`;
  if (empty) return `it depends on ${labelOf(empty.subject)}: no endpoints`;
  return (
    whyNoDns(workload, cluster) ??
    (named.length === 0 && logged[0] ? `it cannot reach ${addressText(logged[0])}` : undefined)
  );
};

const callsItself: Reading = (lines, { spec, running, variables }) => {
  const isRefused = lines.some((line) => CANNOT_CONNECT.test(line) && /127\.0\.0\.1|localhost|::1\b/.test(line));
  const own = addressesIn(variables).find(({ host, variable }) => isLoopback(host) && !NAMES_ITSELF.test(variable));
  if (!isRefused || !own || (running?.spec ?? spec).containers.length > 1) return undefined;
  return `its variable ${own.variable} names the pod itself, where nothing else runs; another pod is reached by its Service's name`;
};

const strayLineBreak: Reading = (lines, { spec, subject }, { keysWithLineBreak }) => {
  if (!lines.some((line) => LOGIN_REJECTED.test(line) || /unauthorized|invalid (header|token|api.key)/i.test(line)))
    return undefined;
  for (const { resource, name, key, way } of sourcesOf(spec)) {
    const keys =
      resource === SECRETS && way === 'variables' ? keysWithLineBreak.get(`${subject.namespace}/${name}`) : undefined;
    const stray = keys?.find((each) => each === (key ?? each));
    if (stray)
      return `its credentials are rejected, and ${stray} in the Secret ${name} ends with a line break, as echo without -n leaves`;
  }
  return undefined;
};

const wrongMount: Reading = (lines, { spec, running }) => {
  const containers = containersOf(running?.spec ?? spec);
  const mounts = containersOf(spec)
    .flatMap(({ volumeMounts = [] }) => volumeMounts)
    .filter(({ name }) => !name.startsWith('kube-api-access-'));
  const pathIn = (sign: RegExp): string | undefined =>
    lines.filter((line) => sign.test(line)).flatMap((line) => line.match(ANY_PATH)?.at(-1) ?? [])[0];
  const mountOf = (path: string) =>
    mounts.find(({ mountPath }) => `${path}/`.startsWith(mountPath.replace(/\/?$/, '/')));
  const readOnly = pathIn(/read-only file system|EROFS/i);
  if (readOnly) {
    const mount = mountOf(readOnly);
    if (mount) return `it writes to ${readOnly}, and the volume ${mount.name} is read-only there`;
    if (containers.some(({ securityContext }) => securityContext?.readOnlyRootFilesystem))
      return `it writes to ${readOnly}, which is on no volume, and readOnlyRootFilesystem is set`;
  }
  const denied = pathIn(NO_PERMISSION);
  const user = [...containers, spec].map(({ securityContext }) => securityContext?.runAsUser).find(Boolean);
  if (denied && user) {
    const mount = mountOf(denied);
    const group = spec.securityContext?.fsGroup;
    return `it runs as user ${user}, who may not use ${denied}${mount ? ` on the volume ${mount.name}; fsGroup is ${group ?? 'not set'}` : ''}`;
  }
  const missing = pathIn(MISSING_PATH);
  if (!missing || lines.some((line) => NO_INTERPRETER.test(line)) || mounts.length === 0 || /\/s?bin\//.test(missing))
    return undefined;
  const mount = mountOf(missing);
  const paths = some([...new Set(mounts.map(({ mountPath }) => mountPath))], 4);
  return mount
    ? `the volume ${mount.name} at ${mount.mountPath} does not hold ${missing}`
    : `${missing} is missing, and its volumes are mounted elsewhere: at ${paths}`;
};

/** The cause, where the log and the cluster together say more than the log alone. */
export const causeInLog: Reading = (lines, workload, cluster) => {
  const newestFirst = lines.toReversed();
  // What came before the last line with a known meaning may be long over.
  const latest = newestFirst.slice(0, newestFirst.findIndex(programCause) + 1 || undefined);
  return (
    deniedByRbac(newestFirst, workload, cluster) ??
    strayLineBreak(latest, workload, cluster) ??
    callsItself(latest, workload, cluster) ??
    unreachablePeer(latest.some(isNoAnswer) ? newestFirst : [], workload, cluster) ??
    wrongMount(latest, workload, cluster)
  );
};

const REPEATED = 3;

/** It runs and is ready, yet keeps logging a failure whose meaning is known. Other errors are everyday noise. */
export const failingInLog: Check<WorkloadFacts, ClusterFacts> = (workload, cluster) => {
  const { subject, running } = workload;
  const log = cluster.logOf(workload) ?? [];
  const denials = log.filter(({ text }) => DENIAL.exec(text)?.[2] === (running?.spec.serviceAccountName ?? 'default'));
  const isDenied = denials.length > 0 && log.slice(-REPEATED).some((line) => denials.includes(line));
  const complaint = isDenied
    ? { text: denials.at(-1)?.text ?? '', count: denials.length, at: Date.parse(denials.at(-1)?.time ?? '') }
    : complaintsIn(log, { isUp: true }).find(({ isRecurring }) => isRecurring);
  if (!complaint) return undefined;
  const { text, count, at } = complaint;
  return {
    severity: 'warning',
    subject,
    problem: 'runs, but keeps logging errors',
    evidence: [`${plural(count, 'time')}, the last ${ago(at / 1000)}`, `log: ${text}`],
    cause: causeInLog([text], workload, cluster) ?? programCause(text) ?? 'it cannot reach something that it needs',
    next: ['logs', { pod: running?.metadata.name, namespace: subject.namespace }],
  };
};
