// Settings that are no fault by themselves, and explain a complaint about something that looks well.

import { groupBy } from '../../base/collections.ts';
import { databaseOf } from '../../model/databases.ts';
import type { Ingress, Workload } from '../../model/kubernetes.ts';
import { INGRESSES } from '../../model/kubernetes-kinds.ts';
import { selectorText } from '../../model/kubernetes-objects.ts';
import { quantity } from '../../model/kubernetes-quantity.ts';
import { plural, some } from '../../output/format.ts';
import { isPod, workloadVerdict } from '../kubernetes.ts';
import { ago, labelOf, remembered } from './finding.ts';
import { type ClusterFacts, type ServiceFacts, servicesOf, type WorkloadFacts } from './kubernetes-facts.ts';

type Remark = (workload: WorkloadFacts, cluster: ClusterFacts) => string | false | undefined;

const DATA_PATH = /data|storage|uploads?|\/db\b|^\/var\/lib\//i;

const LITTLE_CPU = 0.1;

const specOf = ({ object }: WorkloadFacts): Workload['spec'] => (isPod(object) ? {} : object.spec);

const allDownAtOnce: Remark = (workload) => {
  const { replicas = 1, strategy } = specOf(workload);
  const most = strategy?.rollingUpdate?.maxUnavailable ?? 0;
  const setting = strategy?.type === 'Recreate' ? 'strategy Recreate' : `maxUnavailable ${most}`;
  const isAll = strategy?.type === 'Recreate' || most === '100%' || Number(most) >= replicas;
  return replicas > 1 && isAll && `with ${setting}, a rollout takes all its pods down at once`;
};

const readyTooSoon: Remark = (workload, cluster) =>
  servicesOf(cluster, workload).some(({ object }) => object.spec.clusterIP !== 'None') &&
  !workload.spec.containers.some(({ readinessProbe, startupProbe }) => readinessProbe ?? startupProbe) &&
  'no readiness probe, so traffic comes before the program can answer';

const noRollouts: Remark = ({ subject }) =>
  subject.kind === 'replicaset' && 'no Deployment owns it, so a change to its template replaces no pod';

const dataWithThePod: Remark = ({ spec, jobs }) => {
  const passing = new Set(spec.volumes?.flatMap(({ name, emptyDir }) => (emptyDir ? name : [])));
  const mount = spec.containers
    .flatMap(({ volumeMounts = [] }) => volumeMounts)
    .find(({ name, mountPath }) => passing.has(name) && DATA_PATH.test(mountPath));
  return jobs.length === 0 && mount && `${mount.mountPath} is an emptyDir, so its data goes with the pod`;
};

const oneClaimForAll: Remark = (workload) => {
  const { replicas = 1 } = specOf(workload);
  const claim = workload.spec.volumes?.find(
    (each) => each.persistentVolumeClaim && !each.persistentVolumeClaim.readOnly,
  );
  const needsOwn = workload.subject.kind === 'statefulset' || workload.images.some((image) => databaseOf(image));
  return (
    replicas > 1 &&
    claim &&
    `its ${replicas} replicas share the claim ${claim.persistentVolumeClaim?.claimName}${needsOwn ? "; a StatefulSet's volumeClaimTemplates give each its own" : ''}`
  );
};

const runHoldsOthersBack: Remark = (workload) => {
  const run = workload.jobs.find((job) => workloadVerdict(job).state === 'Running');
  return (
    specOf(workload).concurrencyPolicy === 'Forbid' &&
    run &&
    `its run ${run.metadata.name} began ${ago(run.metadata.creationTimestamp)}, and under concurrencyPolicy Forbid no other starts until it ends`
  );
};

const setTwice: Remark = ({ spec }) => {
  const twice = spec.containers.flatMap(({ env = [] }) =>
    [...groupBy(env, ({ name }) => name)].flatMap(([name, all]) =>
      new Set(all.map(({ value }) => value)).size > 1 ? name : [],
    ),
  );
  return twice.length > 0 && `${some(twice, 3)} is set twice, and the later value counts`;
};

const littleCpu: Remark = ({
  spec: {
    containers: [main],
  },
}) => {
  const limit = main?.resources?.limits?.cpu;
  return limit !== undefined && quantity(limit) < LITTLE_CPU && `its CPU limit of ${limit} may make it slow`;
};

/** Each was replaced, so the workload looks well. */
const evictions: Remark = ({ pods }) => {
  const evicted = pods.filter(({ verdict }) => verdict.state === 'Evicted');
  const [last] = evicted;
  return (
    last &&
    `${plural(evicted.length, 'pod')} evicted, the last created ${ago(last.pod.metadata.creationTimestamp)}: ${last.verdict.reason}`
  );
};

const VERSION_LABEL = /(^|\/)(version|track|colou?r|slot|variant)$/;

/** By namespace: the Services that choose one version of a program. */
const switchesIn = remembered(({ services = [] }: ClusterFacts) =>
  groupBy(
    services.filter(({ object }) => Object.keys(object.spec.selector ?? {}).some((key) => VERSION_LABEL.test(key))),
    ({ subject }) => subject.namespace,
  ),
);

const otherVersionServes: Remark = (workload, cluster) => {
  if (servicesOf(cluster, workload).length > 0) return false;
  for (const { subject, object } of switchesIn(cluster).get(workload.subject.namespace) ?? []) {
    const selector = Object.entries(object.spec.selector ?? {});
    const [[key, wanted] = [], ...others] = selector.filter(([name, value]) => workload.podLabels[name] !== value);
    const own = key && VERSION_LABEL.test(key) && workload.podLabels[key];
    if (own && others.length === 0 && selector.length > 1)
      return `it gets no traffic: it has ${key}=${own}, and ${labelOf(subject)} selects ${key}=${wanted}`;
  }
  return false;
};

const REMARKS = [
  evictions,
  otherVersionServes,
  setTwice,
  littleCpu,
  allDownAtOnce,
  noRollouts,
  dataWithThePod,
  oneClaimForAll,
  runHoldsOthersBack,
  readyTooSoon,
];

export const remarksOn = (workload: WorkloadFacts, cluster: ClusterFacts): string[] =>
  workload.verdict.level === 'idle' ? [] : REMARKS.flatMap((remark) => remark(workload, cluster) || []);

/** Which requests reach a Service, and who shares them. Undefined where no Ingress leads to it and one workload has all. */
export function trafficOf({ subject, object, selected }: ServiceFacts, cluster: ClusterFacts): string | undefined {
  const routes = cluster.inventory
    .within<Ingress>(INGRESSES, subject.namespace)
    .flatMap(({ spec }) => spec?.rules ?? [])
    .flatMap(({ host = '*', http }) =>
      (http?.paths ?? []).flatMap(({ path = '/', backend }) =>
        backend.service?.name === subject.name ? host + path : [],
      ),
    );
  const servers = selected.filter(({ readyPods }) => readyPods.length > 0);
  if (routes.length === 0 && servers.length < 2) return undefined;
  const shares = servers.map((each) => `${labelOf(each.subject)} (${plural(each.readyPods.length, 'pod')})`);
  const from = routes.length > 0 ? `gets only ${some(routes, 4)} from Ingresses, and ` : '';
  return `${labelOf(subject)} ${from}sends to ${some(shares, 4) || 'no pod'} by ${selectorText({ matchLabels: object.spec.selector }) || 'its endpoints'}`;
}
