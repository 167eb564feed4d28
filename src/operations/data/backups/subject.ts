// What a backup is of: a stack, a container, a Swarm service or a volume.

import { refuse } from '../../../base/errors.ts';
import type { Backup } from '../../../model/backups.ts';
import type { Container, ContainerSummary } from '../../../model/docker.ts';
import { nodeOf, SWARM_SERVICE, stackOf } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { RunningImage } from '../../../model/stacks.ts';
import type { Mounts } from '../../../model/storage.ts';
import { shortVolumeName, storageMounts } from '../../../model/storage.ts';
import { containerName } from '../../../portainer/docker/containers.ts';
import type { Lock } from '../../../toolkit/locks.ts';

export interface SubjectName {
  readonly stack?: string;
  readonly container?: string;
  readonly service?: string;
  readonly volume?: string;
  readonly environment?: string;
}

/** A subject as it is now. */
export interface Holdings {
  readonly environment: Environment;
  readonly subject: Backup['subject'];
  readonly mounts: Mounts;
  readonly images: Backup['images'];
  /** Records a stack's state, and returns the mark of that revision. */
  revision?(): Promise<string | undefined>;
}

export interface Subject {
  readonly environment: Environment;
  readonly locks: readonly Lock[];
  read(): Promise<Holdings>;
}

export const labelOf = ({ subject, environment }: Pick<Holdings, 'subject' | 'environment'>): string =>
  `${subject.kind} ${shortVolumeName(subject.name)} on ${environment.Name}`;

/** A volume is whoever's that uses it. */
export function isOwn({ kind, name }: Backup['subject'], container: ContainerSummary): boolean {
  if (kind === 'stack') return stackOf(container.Labels) === name;
  if (kind === 'service') return container.Labels?.[SWARM_SERVICE] === name;
  return kind === 'volume' || containerName(container) === name;
}

export function stackHoldings(
  environment: Environment,
  name: string,
  states: readonly { readonly name: string; readonly image?: RunningImage }[],
  mounts: Mounts,
): Holdings {
  const images = states.flatMap(({ name: service, image }) =>
    image ? [[service, { reference: image.reference, id: image.id }]] : [],
  );
  return { environment, subject: { kind: 'stack', name }, mounts, images: Object.fromEntries(images) };
}

export function containerHoldings(environment: Environment, container: Container): Holdings {
  const name = container.Name.slice(1);
  return {
    environment,
    subject: { kind: 'container', name },
    mounts: new Map([[name, storageMounts(container.Mounts, nodeOf(container))]]),
    images: { [name]: { reference: container.Config.Image, id: container.Image } },
  };
}

export function refuseClaims(): never {
  return refuse(
    'Kubernetes claims are not covered: backups work on the volumes and folders of Docker and Podman hosts.',
    "Use the cluster's volume snapshots, or a dump through exec.",
  );
}
