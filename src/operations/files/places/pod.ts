import { posix } from 'node:path';
import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { containersOf } from '../../../health/kubernetes.ts';
import type { Pod, Volume, VolumeMount } from '../../../model/kubernetes.ts';
import { refOf } from '../../../model/kubernetes-objects.ts';
import { isSystemPath } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import { objectLock } from '../../../toolkit/locks.ts';
import { describeContainer, isRunningIn } from '../../exec/choose-pod.ts';
import { findPod } from '../../exec/pod.ts';
import type { PodTarget } from '../../kubernetes/locate.ts';
import { type Disk, type Entry, onFirst } from '../disks/disk.ts';
import { ephemeralShell, podShell } from '../disks/pod-shells.ts';
import { shellDisk } from '../disks/shell.ts';
import type { Visit } from '../disks/visit.ts';
import { isSecretPath, secretsNamedBy } from '../withheld.ts';
import { followMounts, identityAt, type Mounted, mountAt, type Place } from './place.ts';

type PodMount = Mounted & { readonly from?: VolumeMount };

export async function podPlace(ctx: Context, visit: Visit, target: PodTarget): Promise<Place> {
  const { cluster, pod, container: name } = await findPod(ctx, target);
  const label = describeContainer(cluster, pod, name);
  const container = containersOf(pod.spec).find((each) => each.name === name);
  const volumes = (container?.volumeMounts ?? []).map((each) => mountOf(pod, each));
  const named = secretsNamedBy((container?.env ?? []).map(({ name, value = '' }) => [name, value]));
  const access = { visit, cluster, pod };
  const isRunning = isRunningIn(pod, name);
  const hasOwnProcesses = !pod.spec.hostPID && !pod.spec.shareProcessNamespace;

  const throughVolume = ({ path, from }: PodMount, isWritable: boolean): Disk[] => {
    if (!from || from.subPathExpr) return [];
    const mounts = [{ name: from.name, mountPath: '/storage', readOnly: !isWritable }];
    const tree = { root: posix.join('/storage', from.subPath ?? ''), base: path, isFenced: true };
    return [shellDisk(ctx, ephemeralShell(access, { like: name, mounts }), tree)];
  };
  const disksFor = (path: string, isWritable: boolean): Disk[] => {
    const mount = mountAt(volumes, path);
    const ofVolume = mount ? throughVolume(mount, isWritable) : [];
    if (!isRunning && ofVolume.length === 0)
      refuse(
        `${label} is not running, and Kubernetes then keeps only its volumes: ${some(volumes.map((each) => each.path)) || 'none'}.`,
        'Name a path in one of those, or see why it is down with k8s_inspect.',
      );
    if (!isRunning || (isWritable && mount?.isReadOnly)) return ofVolume;
    const beside = ephemeralShell(access, { like: name, mounts: [], seesProcesses: true });
    const ofProcess = hasOwnProcesses ? [shellDisk(ctx, beside, { root: '/proc/1/root' })] : [];
    return [shellDisk(ctx, podShell(access, name, label), { root: '' }), ...ofProcess, ...ofVolume];
  };
  const find = (path: string): Promise<Entry> => onFirst(disksFor(path, false), (disk) => disk.find(path));

  return {
    label,
    environment: cluster.environment,
    locks: [objectLock(cluster.environment, refOf(pod))],
    home: container?.workingDir ?? '/',
    reload: 'The program may need a restart to read it: use k8s_control.',
    async locate(path) {
      const entry = await find(path);
      const declared = [...volumes, ...named].filter((each) => !isSecretPath(each.path));
      const mounts = isRunning ? await followMounts(declared, entry.path, find) : declared;
      const identity = identityAt(mounts, entry.path) ?? `pod:${pod.metadata.uid}/${name}${entry.path}`;
      const secrets = mounts.filter(({ kind }) => kind === 'secret');
      return {
        entry,
        mount: mountAt(mounts, entry.path),
        identity,
        isSecret: mountAt(secrets, entry.path) !== undefined,
      };
    },
    disks: ({ entry }, purpose) => disksFor(entry.path, purpose === 'write'),
    async forWriting(spot) {
      const { mount, entry } = spot;
      const host = pod.spec.volumes?.find((each) => each.name === mountAt(volumes, entry.path)?.from?.name)?.hostPath;
      if (mount?.isReadOnly && host && isSystemPath({ kind: 'folder', name: host.path }))
        refuse(
          `${entry.path} belongs to the node's own system, which the pod may only read.`,
          'Change it on the node.',
        );
      return spot;
    },
  };
}

function mountOf(pod: Pod, from: VolumeMount): PodMount {
  const volume = pod.spec.volumes?.find(({ name }) => name === from.name) ?? { name: from.name };
  const { identity, ...origin } = originOf(pod, volume);
  const part = identity && !from.subPathExpr ? posix.join(identity, from.subPath ?? '') : undefined;
  return { ...origin, identity: part, path: posix.resolve('/', from.mountPath), isReadOnly: from.readOnly, from };
}

function originOf({ metadata, spec }: Pod, volume: Volume): Omit<Mounted, 'path'> {
  const { name, secret, configMap, projected, csi, persistentVolumeClaim: claim, hostPath } = volume;
  const sources = projected?.sources ?? [];
  if (secret || csi?.driver.includes('secret') || sources.some((each) => each.secret || each.serviceAccountToken))
    return { kind: 'secret', source: `the Secret ${secret?.secretName ?? name}` };
  if (configMap || projected || volume.downwardAPI) {
    const maps = [configMap, ...sources.map((each) => each.configMap)].flatMap((each) => each?.name ?? []);
    const instead = 'Change it with k8s_apply, or with stack_update or helm_deploy where they deployed it.';
    return {
      kind: 'config',
      source: maps.length > 0 ? `ConfigMap ${maps.join(' or ')}` : "pod's own definition",
      instead,
    };
  }
  if (claim)
    return {
      kind: 'storage',
      source: `claim ${claim.claimName}`,
      identity: `claim:${metadata.namespace}/${claim.claimName}`,
    };
  if (hostPath)
    return { kind: 'storage', source: `node's ${hostPath.path}`, identity: `node:${spec.nodeName}${hostPath.path}` };
  return {
    kind: volume.emptyDir ? 'memory' : 'storage',
    source: `volume ${name}`,
    identity: `pod:${metadata.uid}:${name}`,
  };
}
