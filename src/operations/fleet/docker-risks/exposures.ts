// Reads what bears on the risks of a host's containers and services.
import pLimit from 'p-limit';
import { groupBy } from '../../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import type { Certificate } from '../../../health/checks/certificates.ts';
import type { ContainerFacts } from '../../../health/checks/docker-facts.ts';
import type { Exposure } from '../../../health/checks/docker-risks.ts';
import type { Subject } from '../../../health/checks/finding.ts';
import { type Party, partiesOf } from '../../../health/checks/parties.ts';
import type { ServiceFacts } from '../../../health/checks/swarm.ts';
import type { Container } from '../../../model/docker.ts';
import { isAnonymous, storageMounts } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { route } from '../../../portainer/route.ts';
import { HELPER_LABEL } from '../../../toolkit/helper.ts';
import { portainerRole } from '../../../toolkit/lifeline/docker.ts';
import { logsToDisk, measureLog } from '../../../toolkit/logs/size.ts';
import { serviceSettings } from '../../stacks/running.ts';
import type { Engine } from '../docker.ts';
import type { Visit } from '../sweep.ts';
import { certificatesAt, mayHoldCertificates } from './certificates.ts';

const INSIDE_WITHIN_MS = 15_000;
const ADDED = 1;

const isEndless = (log: Container['HostConfig']['LogConfig']): boolean =>
  log?.Type === 'json-file' && !/^\d/.test(log.Config?.['max-size'] ?? '');

function containerExposure(party: Party, { summary, whole }: ContainerFacts): Exposure {
  const host = whole?.HostConfig;
  return {
    ...party,
    mounts: storageMounts(summary.Mounts),
    isPrivileged: Boolean(host?.Privileged),
    capabilities: host?.CapAdd ?? [],
    sharesProcesses: host?.PidMode === 'host',
    staysDown: host !== undefined && !host.AutoRemove && (host.RestartPolicy?.Name || 'no') === 'no',
    hasEndlessLog: isEndless(host?.LogConfig),
  };
}

/** Only a task's container shows the volumes that its image asks for, and the engine's default for logs. */
function serviceExposure(party: Party, { service }: ServiceFacts, task: ContainerFacts | undefined): Exposure {
  const { mounts, capabilities } = serviceSettings(service, new Map());
  const { LogDriver } = service.Spec.TaskTemplate;
  const unnamed = storageMounts(task?.summary.Mounts).filter(
    (each) => isAnonymous(each) && !mounts.some(({ path }) => path === each.path),
  );
  return {
    ...party,
    mounts: [...mounts, ...unnamed],
    capabilities,
    ...{ isPrivileged: false, sharesProcesses: false, staysDown: false },
    hasEndlessLog: isEndless(
      task?.whole?.HostConfig.LogConfig ?? { Type: LogDriver?.Name ?? '', Config: LogDriver?.Options },
    ),
  };
}

/** Portainer and its agent cannot work without the host's socket and files. */
function excusingPortainer(exposure: Exposure): Exposure {
  const { image, labels, command, mounts } = exposure;
  if (!portainerRole(image, labels, command.join(' '))) return exposure;
  return {
    ...exposure,
    isPortainer: true,
    isPrivileged: false,
    mounts: mounts.filter(({ kind }) => kind === 'volume'),
  };
}

/** `looksInside` picks those whose logs, layers and certificates are read too. */
export async function readExposures(
  visit: Visit,
  engine: Engine,
  looksInside: (subject: Subject) => boolean,
): Promise<Exposure[]> {
  const containers = new Map(engine.containers.map((each) => [each.subject, each]));
  const services = new Map(engine.services?.map((each) => [each.subject, each]));
  const tasks = groupBy(
    engine.taskContainers.filter(({ whole }) => whole?.State.Running),
    ({ subject }) => subject.service,
  );
  const parties = partiesOf(engine);
  const running = new Set(parties.flatMap(({ subject, isUp }) => (isUp && subject.stack) || []));
  // One that crashed, or was killed in a stack that runs, is meant to run too.
  const isMissed = ({ subject, isFaulty }: Party): boolean =>
    isFaulty || (running.has(subject.stack ?? '') && Boolean(containers.get(subject)?.verdict.exitCode));
  const active = parties.filter((party) => (party.isUp || isMissed(party)) && !party.labels[HELPER_LABEL]);
  const listed = active.flatMap((party) => {
    const [own, service, task] = [
      containers.get(party.subject),
      services.get(party.subject),
      tasks.get(party.subject.name)?.[0],
    ];
    const exposure = service ? serviceExposure(party, service, task) : own && containerExposure(party, own);
    return exposure ? { exposure: excusingPortainer(exposure), container: service ? task : own } : [];
  });
  const limit = pLimit(REQUESTS_AT_ONCE);
  const unread = new Set<string>();
  const exposures = await visit.inSpareTime(INSIDE_WITHIN_MS, () =>
    limit.map(listed, async ({ exposure, container }) =>
      container && looksInside(exposure.subject)
        ? { ...exposure, ...(await inside(visit, exposure, container, unread)) }
        : exposure,
    ),
  );
  if (unread.size > 0) visit.unchecked.add(`the log's size, files or certificates of ${some([...unread], 3)}`);
  return exposures;
}

async function inside(
  { ctx, environment }: Visit,
  { subject, mounts, hasEndlessLog }: Exposure,
  { summary, whole }: ContainerFacts,
  unread: Set<string>,
): Promise<Partial<Exposure>> {
  const api = docker(ctx, environment, summary).at(route`/containers/${summary.Id}`);
  const missed = (): undefined => void unread.add(subject.name);
  const certificates: Certificate[] = [];
  let logBytes: number | undefined;
  const isOnDisk = hasEndlessLog || logsToDisk(whole);
  const [changes] = await Promise.all([
    api.get<{ Path: string; Kind: number }[] | null>('/changes').catch(missed),
    isOnDisk &&
      measureLog(api, (bytes) => {
        logBytes = bytes;
      }).catch(missed),
    ...mounts
      .filter(({ path }) => mayHoldCertificates(path))
      .map(async ({ path }) =>
        certificates.push(...((await certificatesAt(api, path).catch(missed)) ?? missed() ?? [])),
      ),
  ]);
  return { logBytes, certificates, written: changes?.flatMap(({ Path, Kind }) => (Kind === ADDED ? Path : [])) };
}
