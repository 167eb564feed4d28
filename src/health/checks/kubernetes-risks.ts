// What works today in a cluster, and will hurt later.

import { databaseOf, openingVariable } from '../../model/databases.ts';
import type { Container, Volume } from '../../model/kubernetes.ts';
import { containersOf, isPod } from '../kubernetes.ts';
import { type Certificate, endingSoon } from './certificates.ts';
import { labelOf, type NextCall, type Subject } from './finding.ts';
import { inspectCall, type Running, servicesOf, type WorkloadFacts } from './kubernetes-facts.ts';
import { guessablePasswords } from './passwords.ts';
import { ENGINE_SOCKET, HOST_SYSTEM, MIGHTY_CAPABILITY, RISK, type Risk } from './risk.ts';
import type { Variables } from './variables.ts';

export interface RiskFacts extends Running {
  /** A container's variables, with those from Secrets filled in. */
  variablesOf(workload: WorkloadFacts, container: Container): Variables;
  readonly certificates: readonly { readonly subject: Subject; readonly certificate: Certificate }[];
}

type Told = Omit<Risk, 'subject' | 'next'> & { readonly next?: NextCall };
type RiskCheck = (container: Container, workload: WorkloadFacts, cluster: RiskFacts) => Told | Told[] | undefined;

const TAKEOVER = 'whoever breaks into it is root on its node';

/** The k8s_apply that merges `spec` into its pods' template. A pod or Job has to be made again. */
function applying({ object }: WorkloadFacts, spec: object): NextCall | undefined {
  if (isPod(object) || object.kind === 'Job') return undefined;
  const {
    apiVersion,
    kind,
    metadata: { name, namespace },
  } = object;
  const own = { template: { spec } };
  const manifest = {
    apiVersion,
    kind,
    metadata: { name, namespace },
    spec: kind === 'CronJob' ? { jobTemplate: { spec: own } } : own,
  };
  return ['k8s_apply', { content: manifest }];
}

const mountsOf = (
  { volumeMounts = [] }: Container,
  { spec }: WorkloadFacts,
): { path: string; isReadOnly?: boolean; volume?: Volume }[] =>
  volumeMounts.map(({ name, mountPath, readOnly }) => ({
    path: mountPath,
    isReadOnly: readOnly,
    volume: spec.volumes?.find((each) => each.name === name),
  }));

const hostPaths: RiskCheck = (container, workload) =>
  mountsOf(container, workload).flatMap(({ path, isReadOnly, volume }) => {
    const source = volume?.hostPath?.path ?? '';
    const isSocket = ENGINE_SOCKET.test(source);
    if (!isSocket && (isReadOnly || !HOST_SYSTEM.test(source))) return [];
    return {
      severity: RISK.high,
      problem: isSocket ? "mounts the container runtime's socket" : `can write to its node's ${source}`,
      evidence: [`${source} at ${path}`],
      cause: TAKEOVER,
      first: `Unless it needs that, remove the volume ${volume?.name} with k8s_apply. See`,
    };
  });

const privileges: RiskCheck = ({ name, securityContext = {} }, workload) => {
  const list = workload.spec.containers.some((each) => each.name === name) ? 'containers' : 'initContainers';
  const risk = (severity: Risk['severity'], problem: string, fix: object): Told => {
    const next = applying(workload, fix);
    return {
      severity,
      problem,
      evidence: [`container ${name}`],
      cause: severity === RISK.high ? TAKEOVER : 'it is easier to break out of',
      first: next ? 'Unless it needs that:' : 'Unless it needs that, make it again without. See',
      next,
    };
  };
  const within = (context: object): object => ({ [list]: [{ name, securityContext: context }] });
  if (securityContext.privileged) return risk(RISK.high, 'privileged', within({ privileged: false }));
  const added = securityContext.capabilities?.add ?? [];
  const mighty = added.filter((each) => MIGHTY_CAPABILITY.test(each));
  if (mighty.length > 0)
    return risk(
      RISK.medium,
      `has the capability ${mighty.join(', ')}`,
      within({ capabilities: { add: added.filter((each) => !mighty.includes(each)) } }),
    );
  return workload.spec.hostPID ? risk(RISK.medium, "sees its node's processes", { hostPID: false }) : undefined;
};

const numbersOf = ({ ports = [] }: Container): number[] => ports.map(({ containerPort }) => containerPort);

const openServices = (workload: WorkloadFacts, cluster: RiskFacts): ReturnType<typeof servicesOf> =>
  servicesOf(cluster, workload).filter(({ object }) => ['NodePort', 'LoadBalancer'].includes(object.spec.type ?? ''));

/** A client often runs the same image, with a command of its own. */
function servedDatabase(container: Container): ReturnType<typeof databaseOf> {
  const { image, command } = container;
  const database = databaseOf(image, numbersOf(container));
  const isClient = command !== undefined && database !== undefined && !numbersOf(container).includes(database.port);
  return isClient || /bouncer|proxy|pool/i.test(image) ? undefined : database;
}

const publishedDatabase: RiskCheck = (container, workload, cluster) => {
  const database = servedDatabase(container);
  if (!database) return undefined;
  const names = [database.port, container.ports?.find(({ containerPort }) => containerPort === database.port)?.name];
  return openServices(workload, cluster)
    .filter(({ object }) => object.spec.ports?.some(({ port, targetPort = port }) => names.includes(targetPort)))
    .map(({ subject, object: { apiVersion, kind, spec } }) => ({
      severity: RISK.high,
      problem: `${database.name} is published`,
      evidence: [`${labelOf(subject)} is a ${spec.type}`],
      cause: 'whoever reaches that address can try to log in',
      next: [
        'k8s_apply',
        {
          content: {
            apiVersion,
            kind,
            metadata: { name: subject.name, namespace: subject.namespace },
            spec: { type: 'ClusterIP' },
          },
        },
      ],
    }));
};

const weakPassword: RiskCheck = (container, workload, cluster) => {
  const { image, command = [], args = [] } = container;
  const variables = cluster.variablesOf(workload, container);
  const database = servedDatabase(container);
  const opening = database && openingVariable(database, variables);
  const weak = guessablePasswords({ image, ports: numbersOf(container), variables, command: [...command, ...args] }, [
    workload.subject.name,
    workload.subject.namespace,
  ]);
  if (!opening && weak.length === 0) return undefined;
  return {
    severity: openServices(workload, cluster).length > 0 ? RISK.high : RISK.medium,
    problem: opening ? 'needs no password' : 'default or empty password',
    evidence: [opening ? `${opening} allows that` : `in ${weak.join(', ')}`],
    cause: 'whoever reaches it can log in',
    first: `${database?.keepsPasswords ? 'Change it in the database with exec, then set' : 'Set'} a new one where the variable gets it, and in its clients. See`,
  };
};

const passingData: RiskCheck = (container, workload) => {
  const database = servedDatabase(container);
  const { object, spec, jobs } = workload;
  if (
    !database ||
    database.isCache ||
    jobs.length > 0 ||
    object.kind === 'CronJob' ||
    !spec.containers.includes(container)
  )
    return undefined;
  const mounts = mountsOf(container, workload).filter(
    ({ volume }) => !(volume?.secret ?? volume?.configMap ?? volume?.projected),
  );
  // A StatefulSet's claim templates are mounted without a volume.
  const isLasting = ({ volume }: (typeof mounts)[number]): boolean => !volume?.emptyDir;
  if (mounts.some(isLasting)) return undefined;
  const passing = mounts.find(({ path }) => /data|\/var\/lib\//.test(path));
  return {
    severity: RISK.medium,
    problem: `${database.name} keeps its data on ${passing ? 'an emptyDir' : 'no volume'}`,
    evidence: [passing?.path],
    cause: `it is lost when ${passing ? 'the pod is replaced' : 'the container restarts'}, by any of these fixes too`,
    first: 'Dump it with exec, mount a PersistentVolumeClaim there with k8s_apply, and load it again. See',
  };
};

const CHECKS = [hostPaths, privileges, publishedDatabase, weakPassword, passingData];

export function clusterRisks(cluster: RiskFacts): Risk[] {
  const workloads = cluster.workloads.filter(
    ({ verdict }) => !['Complete', 'Completed', 'Failed'].includes(verdict.state),
  );
  const ofWorkloads = CHECKS.flatMap((check) =>
    workloads.flatMap((workload) => {
      const { subject, spec } = workload;
      const told = containersOf(spec).flatMap((container) => check(container, workload, cluster) ?? []);
      const once = new Map(told.toReversed().map((each) => [each.problem, each]));
      return Array.from(once.values(), (each) => ({ ...each, subject, next: each.next ?? inspectCall(subject) }));
    }),
  );
  const ofCertificates = cluster.certificates.flatMap(({ subject, certificate }) => {
    const risk = endingSoon(certificate);
    return risk
      ? {
          ...risk,
          subject,
          first: 'Renew it, and store it with k8s_apply. See its users with',
          next: inspectCall(subject),
        }
      : [];
  });
  return [...ofWorkloads, ...ofCertificates];
}
