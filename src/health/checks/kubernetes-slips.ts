// Slips in a pod's settings that the cluster accepts, and takes for something else than was meant.
import type { Container } from '../../model/kubernetes.ts';
import { CONFIG_MAPS, SECRETS } from '../../model/kubernetes-kinds.ts';
import type { DataOutline } from '../../model/kubernetes-sources.ts';
import { containersOf } from '../kubernetes.ts';
import type { Finding } from './finding.ts';
import { type ClusterFacts, inspectCall, type WorkloadFacts } from './kubernetes-facts.ts';
import { keyAbsence } from './kubernetes-references.ts';

type Slip = (container: Container, workload: WorkloadFacts, cluster: ClusterFacts) => string | undefined;

const millibytes: Slip = ({ resources }) => {
  const limit = resources?.limits?.memory ?? '';
  // Arithmetic on large amounts also leaves an m, after many digits.
  return /^\d{1,6}m$/.test(limit)
    ? `its memory limit ${limit} is in thousandths of a byte; ${limit.slice(0, -1)}Mi was likely meant`
    : undefined;
};

const usedBeforeSet: Slip = ({ env = [], envFrom = [] }) => {
  const names = env.map(({ name }) => name);
  for (const [at, { name, value = '' }] of envFrom.length > 0 ? [] : env.entries()) {
    const later = Array.from(value.matchAll(/(?<!\$)\$\((\w+)\)/g), ([, used = '']) => used).find(
      (used) => names.indexOf(used) > at,
    );
    if (later) return `its variable ${name} uses $(${later}), which is set after it, and so stays as written`;
  }
  return undefined;
};

const subPathOfNothing: Slip = ({ volumeMounts = [] }, { spec, subject }, { inventory }) => {
  for (const { name, subPath, mountPath } of volumeMounts) {
    const { configMap, secret } = spec.volumes?.find((each) => each.name === name) ?? {};
    const [resource, holder] = secret ? [SECRETS, secret.secretName] : [CONFIG_MAPS, configMap?.name];
    if (!subPath || !holder || (secret ?? configMap)?.items || (secret ?? configMap)?.optional) continue;
    const keys = inventory.find<DataOutline>(resource, holder, subject.namespace)?.keys ?? [];
    if (keys.length > 0 && !keys.includes(subPath.replace(/^\.\//, '')))
      return `its subPath makes ${mountPath} an empty folder: ${keyAbsence(resource, holder, subPath, keys)}`;
  }
  return undefined;
};

const SLIPS = [millibytes, usedBeforeSet, subPathOfNothing];

export function slipsIn(workload: WorkloadFacts, cluster: ClusterFacts): Finding[] {
  const { subject, spec, verdict } = workload;
  const causes =
    verdict.level === 'idle'
      ? []
      : containersOf(spec).flatMap((each) => SLIPS.flatMap((slip) => slip(each, workload, cluster) ?? []));
  return [...new Set(causes)].map((cause) => ({
    severity: verdict.level === 'fault' ? 'error' : 'warning',
    subject,
    problem: 'a setting is misread',
    evidence: [],
    cause,
    next: inspectCall(subject),
  }));
}
