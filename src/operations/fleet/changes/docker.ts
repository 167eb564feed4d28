// What a Docker host's own times tell. Its events reach back only minutes, so they merely add to that.
import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import type { Subject } from '../../../health/checks/finding.ts';
import { BACKUP_LABEL } from '../../../model/backups.ts';
import type { Container, ContainerSummary, Service } from '../../../model/docker.ts';
import { SWARM_SERVICE, serviceOf, stackOf } from '../../../model/docker-labels.ts';
import { isAnonymous } from '../../../model/storage.ts';
import { concealStackVariables } from '../../../portainer/docker/conceal.ts';
import { concealEnv, containerName, inspectContainer, listContainers } from '../../../portainer/docker/containers.ts';
import { digestsOf, listImages, listSwarmFiles, listVolumes, tagsOf } from '../../../portainer/docker/objects.ts';
import { listServices, nameInStack } from '../../../portainer/docker/services.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { maskedChanges } from '../../../secrets/diff.ts';
import { HELPER_LABEL } from '../../../toolkit/helper.ts';
import { type DockerEvent, eventSubject, recentEvents } from '../../docker/events.ts';
import type { SnapshotReader } from '../snapshot.ts';
import type { Visit } from '../sweep.ts';
import { type Change, momentOf, type Period, type Seen } from './change.ts';

const MOST_INSPECTED = 300;
/** A start this soon after the creation belongs to it. */
const FIRST_START_MS = 60_000;

export async function dockerChanges(visit: Visit, period: Period, readSnapshot: SnapshotReader): Promise<Seen> {
  const { ctx, environment, isLive } = visit;
  const isClose = period.isClose && isLive;
  const [all = [], services = [], others, events = []] = await Promise.all([
    isLive ? listContainers(ctx, environment) : readSnapshot(visit),
    isLive ? visit.optional('Swarm services', listServices(ctx, environment)) : [],
    isClose ? otherObjects(visit) : [],
    isClose ? visit.optional('events', recentEvents(ctx, environment, period.since)) : [],
  ]);
  // A task's container comes and goes with its service.
  const containers = all.filter(({ Labels }) => !Labels?.[HELPER_LABEL] && !Labels?.[SWARM_SERVICE]);
  const inspected = isClose ? await inspectAll(visit, containers) : [];
  await concealStackVariables(
    ctx,
    environment,
    services.filter(({ PreviousSpec }) => PreviousSpec),
  );
  const changed = services.filter(({ UpdatedAt }) => momentOf(UpdatedAt) >= period.since);
  // All before the first diff, since masking indexes the secrets anew whenever there are more.
  for (const { Spec, PreviousSpec } of changed)
    for (const each of PreviousSpec ? [PreviousSpec, Spec] : [])
      concealEnv(ctx, Spec.Name, each.TaskTemplate.ContainerSpec);
  return {
    subjects: [...containers.map(containerSubject), ...services.map(serviceSubject)],
    changes: [
      ...containers.flatMap((each, index) => containerChanges(each, inspected[index])),
      ...changed.flatMap((each) => serviceChanges(visit, each)),
      ...others,
      ...events
        .flatMap(eventChange)
        .filter(({ what, subject }) => what !== 'removed' || !all.some((each) => isNamed(each, subject))),
      ...networkChanges(events, containers),
    ],
  };
}

/** Compose sets the container that it replaces aside under a name with an id before it. */
const isNamed = (container: ContainerSummary, { name }: Subject): boolean =>
  containerName(container) === name.replace(/^[\da-f]{12}_/, '');

const containerSubject = (container: ContainerSummary): Subject => ({
  kind: 'container',
  name: containerName(container),
  stack: stackOf(container.Labels),
  service: serviceOf(container.Labels),
});

const serviceSubject = (service: Service): Subject => ({
  kind: 'service',
  name: service.Spec.Name,
  stack: stackOf(service.Spec.Labels),
  service: nameInStack(service),
});

function inspectAll(visit: Visit, containers: readonly ContainerSummary[]): Promise<(Container | undefined)[]> {
  if (containers.length > MOST_INSPECTED) visit.gaps.add(`starts and stops: read of ${MOST_INSPECTED} containers`);
  return pLimit(REQUESTS_AT_ONCE).map(containers.slice(0, MOST_INSPECTED), (each) =>
    visit.optional('starts and stops', orMissing(inspectContainer(visit.ctx, visit.environment, each))),
  );
}

function containerChanges(summary: ContainerSummary, inspected?: Container): Change[] {
  const subject = containerSubject(summary);
  const at = momentOf(inspected?.Created ?? summary.Created);
  const isReplacement = summary.Labels?.['com.docker.compose.replace'] !== undefined;
  const details = [
    inspected?.Config.Image ?? summary.Image.slice(0, summary.Image.startsWith('sha256:') ? 19 : undefined),
  ];
  const made: Change = isReplacement
    ? { at, subject, nature: 'altered', what: 'recreated', details }
    : { at, subject, nature: 'first', what: 'created', details };
  if (!inspected) return [made];
  const { State, RestartCount } = inspected;
  const startedAt = momentOf(State.StartedAt);
  const state = (time: number, what: string): Change[] => [made, { at: time, subject, nature: 'state', what }];
  if (!State.Running) return state(momentOf(State.FinishedAt), `stopped with exit code ${State.ExitCode}`);
  if (startedAt - at < FIRST_START_MS && !(momentOf(State.FinishedAt) > at)) return [made];
  return state(startedAt, RestartCount > 0 ? 'restarted by its policy' : 'started');
}

function serviceChanges({ ctx }: Visit, service: Service): Change[] {
  const { Spec, PreviousSpec, CreatedAt, UpdatedAt, UpdateStatus } = service;
  const subject = serviceSubject(service);
  const details = [Spec.TaskTemplate.ContainerSpec?.Image.split('@')[0] ?? ''];
  const created: Change = { at: momentOf(CreatedAt), subject, nature: 'first', what: 'created' };
  if (!PreviousSpec) return [{ ...created, details }];
  const differences = maskedChanges(PreviousSpec, Spec, ctx.policy());
  return [
    created,
    {
      // The record's own time also moves with the progress of a rollout.
      ...{ at: momentOf(UpdateStatus?.StartedAt ?? UpdatedAt), subject, nature: 'altered', what: 'updated' },
      details: differences.map((line) => line.replace(/^TaskTemplate\.(ContainerSpec\.)?/, '')),
    },
  ];
}

async function otherObjects(visit: Visit): Promise<Change[]> {
  const { ctx, environment } = visit;
  const [images = [], volumes = [], secrets = [], configs = []] = await Promise.all([
    visit.optional('images', listImages(ctx, environment)),
    visit.optional('volumes', listVolumes(ctx, environment)),

    visit.optional('secrets', listSwarmFiles(ctx, environment, 'secret')),
    visit.optional('configs', listSwarmFiles(ctx, environment, 'config')),
  ]);
  const made = (time: string | number | undefined, subject: Subject, what = 'created'): Change => ({
    ...{ at: momentOf(time), subject, nature: 'first', what },
  });
  return [
    ...images.flatMap((each) => {
      // A pull leaves no time of its own.
      const what = digestsOf(each).length > 0 ? 'built, here or by its publisher' : 'built';
      return tagsOf(each).map((name) => made(each.Created, { kind: 'image', name }, what));
    }),
    ...volumes
      .filter(({ Name, Labels }) => !isAnonymous({ kind: 'volume', name: Name }) && !Labels?.[BACKUP_LABEL])
      .map(({ CreatedAt, Name, Labels }) => made(CreatedAt, { kind: 'volume', name: Name, stack: stackOf(Labels) })),
    ...Object.entries({ secret: secrets, config: configs }).flatMap(([kind, files]) =>
      files.map(({ CreatedAt, Spec }) => made(CreatedAt, { kind, name: Spec.Name, stack: stackOf(Spec.Labels) })),
    ),
  ];
}

/** The events that leave no other trace. */
const EVENT_WORDS = new Map([
  ['container destroy', 'removed'],
  ['container update', 'had its limits or restart policy changed'],
  ['container pause', 'paused'],
  ['service remove', 'removed'],
  ['image pull', 'pulled'],
]);

function eventChange(event: DockerEvent): Change[] {
  const labels = event.Actor?.Attributes;
  const what = EVENT_WORDS.get(`${event.Type} ${event.Action}`);
  if (!what || !event.Type || labels?.[HELPER_LABEL] || labels?.[SWARM_SERVICE]) return [];
  const name = event.Type === 'image' ? (event.Actor?.ID ?? '') : eventSubject(event);
  const subject = { kind: event.Type, name, stack: stackOf(labels), service: serviceOf(labels) };
  return [{ at: momentOf(event.time), subject, nature: 'altered', what }];
}

const NETWORK_WORDS = new Map([
  ['network connect', 'connected to'],
  ['network disconnect', 'disconnected from'],
]);

/** Every start and stop makes such events too, so only those since the start of what still runs count. `events` are newest first. */
function networkChanges(events: readonly DockerEvent[], containers: readonly ContainerSummary[]): Change[] {
  const running = new Map(containers.filter(({ State }) => State === 'running').map((each) => [each.Id, each]));
  return events.flatMap(({ Type, Action, Actor: { ID = '', Attributes } = {}, time }): Change | [] => {
    if (Type === 'container' && Action === 'start') running.delete(ID);
    const [container, verb] = [running.get(Attributes?.container ?? ''), NETWORK_WORDS.get(`${Type} ${Action}`)];
    if (!container || !verb) return [];
    return {
      at: momentOf(time),
      subject: containerSubject(container),
      nature: 'altered',
      what: `${verb} the network ${Attributes?.name ?? ID.slice(0, 12)}`,
    };
  });
}
