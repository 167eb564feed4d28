// Which of a subject's mounts belong in a backup. Nothing here does I/O.

import { posix } from 'node:path';
import { groupBy } from '../../../base/collections.ts';
import type { Backup, Part } from '../../../model/backups.ts';
import type { ContainerSummary, Volume } from '../../../model/docker.ts';
import { nodeOf, owningStack } from '../../../model/docker-labels.ts';
import type { ServiceMount, Storage } from '../../../model/storage.ts';
import { describeStorage, isSystemPath, isWithin, storageMounts } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import { containerName, isUp } from '../../../portainer/docker/containers.ts';
import { HELPER_LABEL } from '../../../toolkit/helper.ts';
import type { Holdings } from './subject.ts';
import { isOwn } from './subject.ts';

/** Storage, once, with every place where the subject has it. */
export interface Candidate extends Storage {
  readonly uses: Part['uses'];
}

export interface Skipped {
  readonly candidate: Candidate;
  readonly reason: string;
  /** It holds nothing that an update could damage. */
  readonly isNoData?: boolean;
}

export interface Host {
  readonly containers: readonly ContainerSummary[];
  readonly volumes: readonly Volume[];
}

/** Folders of the host's system, which tools mount to look at them. */
const SYSTEM_FOLDER =
  /^\/(etc|usr|boot|s?bin|lib|tmp|var(\/log|\/lib)?|var\/lib\/(docker|containers)(\/storage)?(\/(containers|volumes|overlay2?))?)$/;

export const isNoServiceData = (storage: Storage): boolean =>
  isSystemPath(storage) || (storage.kind === 'folder' && SYSTEM_FOLDER.test(storage.name));

export function describeCandidate({ uses: [use], kind, name, isFile }: Omit<Part, 'bytes'>): string {
  const storage = isFile ? `file ${name}` : describeStorage({ kind, name });
  return use?.path ? `${use.path} of ${use.service} (${storage})` : `the ${storage}`;
}

export const describeSkipped = ({ candidate, reason }: Skipped): string => `${describeCandidate(candidate)}: ${reason}`;

/** `services` narrows it to what those can write to. */
export function chooseStorage(
  { subject, mounts }: Pick<Holdings, 'subject' | 'mounts'>,
  host: Host,
  services?: readonly string[],
): { candidates: Candidate[]; skipped: Skipped[] } {
  const uses = [...mounts].flatMap(([service, own]) =>
    own.flatMap((mount) => placed(mount, host.volumes)).map((mount) => ({ service, mount })),
  );
  const isWanted = ({ service, mount }: (typeof uses)[number]): boolean =>
    !services || (services.includes(service) && !mount.isReadOnly);
  const others = host.containers.filter(
    (each) => !isOwn(subject, each) && !each.Labels?.[HELPER_LABEL] && (isUp(each) || owningStack(each.Labels)),
  );
  const [candidates, skipped]: [Candidate[], Skipped[]] = [[], []];
  for (const group of groupBy(uses, ({ mount }) => `${mount.node} ${mount.name}`).values()) {
    const { kind, name, node } = group.find(isWanted)?.mount ?? {};
    if (!kind || !name) continue;
    const places = group.map(({ service, mount: { path, replica } }) => ({ service, path, replica }));
    const candidate = { kind, name, node, uses: places };
    const sharers = others.filter((each) => isUserOf(each, candidate) && !isSibling(subject, each, host));
    const owners = [...new Set(sharers.map((each) => owningStack(each.Labels) ?? containerName(each)))];
    if (isNoServiceData(candidate)) skipped.push({ candidate, reason: 'a socket or system path', isNoData: true });
    else if (kind === 'folder' && group.every(({ mount }) => mount.isReadOnly))
      skipped.push({ candidate, reason: 'mounted read-only', isNoData: true });
    else if (
      kind === 'folder' &&
      host.volumes.some(({ Mountpoint }) => Mountpoint && isWithin(posix.join(Mountpoint, '../..'), name))
    )
      skipped.push({ candidate, reason: "it holds Docker's volumes, and so the backups too" });
    else if (kind === 'volume' && !host.volumes.some(({ Name }) => Name === name))
      skipped.push({ candidate, reason: 'not on this host, or not shown to this key' });
    else if (owners.length > 0) skipped.push({ candidate, reason: `also used by ${some(owners, 3)}` });
    else candidates.push(candidate);
  }
  return { candidates, skipped };
}

/** A stopped Swarm service does not tell which nodes hold its volume. */
function placed(mount: ServiceMount, volumes: readonly Volume[]): ServiceMount[] {
  const found = mount.node || mount.kind !== 'volume' ? [] : volumes.filter(({ Name }) => Name === mount.name);
  return found.length > 0 ? found.map((volume) => ({ ...mount, node: nodeOf(volume) })) : [mount];
}

/** One that mounts a folder above it, as a file browser does, is not counted. */
export const isUserOf = (container: ContainerSummary, storage: Storage): boolean =>
  storageMounts(container.Mounts, nodeOf(container)).some(
    ({ kind, name, node }) => kind === storage.kind && node === storage.node && isWithin(name, storage.name),
  );

/** Another container of the stack that the subject, a container or a service, is in. */
function isSibling(subject: Backup['subject'], other: ContainerSummary, { containers }: Host): boolean {
  const stack = ['container', 'service'].includes(subject.kind) && owningStack(other.Labels);
  return Boolean(stack) && containers.some((each) => isOwn(subject, each) && owningStack(each.Labels) === stack);
}

/** A folder within another is copied with that one. */
export const outermost = <T extends Storage>(all: readonly T[]): T[] =>
  all.filter(
    (inner) =>
      !all.some(
        (outer) =>
          outer !== inner &&
          outer.node === inner.node &&
          outer.kind === 'folder' &&
          inner.kind === 'folder' &&
          isWithin(inner.name, outer.name),
      ),
  );
