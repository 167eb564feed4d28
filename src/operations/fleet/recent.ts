// What containers and services have lately written, and what has lately happened to them.
import pLimit from 'p-limit';
import { groupBy } from '../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { addressesIn } from '../../health/checks/addresses.ts';
import type { ContainerFacts } from '../../health/checks/docker-facts.ts';
import { ago, type Evidence, type Subject } from '../../health/checks/finding.ts';
import type { LogStudy } from '../../health/checks/log-leads.ts';
import type { Neighbourhood } from '../../health/checks/obstacles.ts';
import type { Party } from '../../health/checks/parties.ts';
import type { Container } from '../../model/docker.ts';
import { plural, some } from '../../output/format.ts';
import { portainerRole } from '../../toolkit/lifeline/docker.ts';
import { type LogLine, maskLog, parseLog } from '../../toolkit/logs/lines.ts';
import { type DockerEvent, eventSubject, recentEvents } from '../docker/events.ts';
import type { Engine } from './docker.ts';
import { studyLogs } from './log-study.ts';
import { logSource } from './report.ts';
import type { Visit } from './sweep.ts';

const MOST_LOGS = 80;
const LINES_READ = 120;
const LOGS_WITHIN_MS = 8000;
const EVENTS_WITHIN_MS = 3000;
const DAY_MS = 86_400_000;

const MOST_EVENTS = 6;

/** Its log is about the environments that are down, which have findings of their own. */
const isPortainer = ({ image, labels }: Party): boolean => portainerRole(image, labels) !== undefined;

/** Where there are too many, those asked about come first, then those that fail, take requests or call others. */
export async function readNeighbourhood(
  visit: Visit,
  parties: readonly Party[],
  isAsked: (subject: Subject) => boolean,
): Promise<Neighbourhood> {
  const { ctx, environment } = visit;
  const rank = (party: Party): number =>
    [
      isAsked(party.subject),
      party.isFaulty,
      party.published.length > 0,
      addressesIn(party.variables).length > 0,
      true,
    ].indexOf(true);
  const ranked = parties
    .filter((party) => party.isFaulty || isAsked(party.subject) || (party.isUp && !isPortainer(party)))
    .map((party) => ({ party, rank: rank(party) }));
  const wanted = ranked.sort((a, b) => a.rank - b.rank).map(({ party }) => party);
  const read = new Map<Party, LogLine[]>();
  await visit.inSpareTime(LOGS_WITHIN_MS, () =>
    pLimit(REQUESTS_AT_ONCE).map(wanted.slice(0, MOST_LOGS), async (party) => {
      const log = await logSource(ctx, environment, party.log)
        .read({ tail: LINES_READ })
        .catch(() => undefined);
      if (log) read.set(party, parseLog(log, party.subject.name));
    }),
  );
  const unread = wanted.filter((party) => party.isUp && !read.has(party)).map(({ subject }) => subject.name);
  if (unread.length > 0) visit.unchecked.add(`the log of ${some(unread, 3)}`);
  const policy = ctx.policy();
  const isRecent = ({ time }: LogLine): boolean => Date.now() - Date.parse(time) < DAY_MS;
  const logs = Array.from(
    read,
    ([party, log]) => [party, log.some(isRecent) ? maskLog(log, policy).filter(isRecent) : []] as const,
  );
  return { parties, logs: new Map(logs) };
}

/** Docker forgets an exit code when it starts the container again, so between two crashes only its events have it. */
export async function withLastExits(visit: Visit, engine: Engine): Promise<Engine> {
  const lacksCode = ({ verdict }: ContainerFacts): boolean =>
    verdict.state === 'restarting' && verdict.exitCode === undefined;
  if (!engine.containers.some(lacksCode)) return engine;
  const deaths = (await eventsOn(visit))?.filter(({ Action }) => Action === 'die') ?? [];
  const byId = groupBy(deaths, ({ Actor }) => Actor?.ID);
  const containers = engine.containers.map((each) => {
    const code = lacksCode(each) && byId.get(each.summary.Id)?.[0]?.Actor?.Attributes?.exitCode;
    return code ? { ...each, verdict: { ...each.verdict, exitCode: Number(code) } } : each;
  });
  return { ...engine, containers };
}

const eventsOn = (visit: Visit): Promise<DockerEvent[] | undefined> =>
  visit
    .inSpareTime(EVENTS_WITHIN_MS, () => recentEvents(visit.ctx, visit.environment, Date.now() - DAY_MS, false))
    .catch(() => undefined);

/** For each subject that is asked about: its last change and events. */
export async function recentHistory(
  visit: Visit,
  { containers, services = [] }: Engine,
  { parties }: Neighbourhood,
  isAsked: (subject: Subject) => boolean,
): Promise<Map<Subject, Evidence>> {
  const asked = parties.filter(({ subject }) => isAsked(subject));
  if (asked.length === 0) return new Map();
  const events = await eventsOn(visit);
  if (!events) visit.unchecked.add("Docker's events");
  const eventsOf = groupBy(events ?? [], eventSubject);
  const changes = new Map([
    ...containers.map(({ subject, summary, whole }) => {
      const started = ago(whole?.State.StartedAt);
      const restarts = whole?.RestartCount ? plural(whole.RestartCount, 'restart') : undefined;
      return [
        subject,
        [
          `created ${ago(summary.Created)}`,
          started && `started ${started}`,
          restarts,
          ...(whole ? confinesOf(whole, services.length > 0) : []),
        ],
      ] as const;
    }),
    ...services.map(
      ({ subject, service }) =>
        [subject, [`updated ${ago(service.UpdatedAt)}`, service.UpdateStatus?.Message]] as const,
    ),
  ] as (readonly [Subject, Evidence])[]);
  return new Map(
    asked.map(({ subject }) => [subject, [...(changes.get(subject) ?? []), eventsText(eventsOf.get(subject.name))]]),
  );
}

/** What may hold a container back without stopping it. */
function confinesOf(
  { State, HostConfig: { PidsLimit, NanoCpus }, NetworkSettings }: Container,
  isInSwarm: boolean,
): Evidence {
  const networks = Object.values(NetworkSettings?.Networks ?? {});
  // An overlay network shows no gateway, and has one.
  const isShutIn =
    !isInSwarm && networks.length > 0 && networks.every(({ IPAddress, Gateway }) => IPAddress && Gateway === '');
  return [
    State.Status === 'paused' && 'it is paused, so it answers nothing',
    (PidsLimit ?? 0) > 0 && `limited to ${PidsLimit} processes`,
    Boolean(NanoCpus) && `limited to ${Number(NanoCpus) / 1e9} CPUs`,
    isShutIn && 'none of its networks gives it a way out, as with internal ones',
  ];
}

function eventsText(events: readonly DockerEvent[] = []): string | false {
  const words = events.slice(0, MOST_EVENTS).map(({ Action, time, Actor }) => {
    const code = Actor?.Attributes?.exitCode;
    return `${Action}${code ? ` (exit ${code})` : ''} ${ago(time)}`;
  });
  return words.length > 0 && `events: ${words.join(', ')}`;
}

/** What stands out in the logs of those that are asked about and have not failed. */
export function studyAsked(
  visit: Visit,
  { logs }: Neighbourhood,
  isAsked: (subject: Subject) => boolean,
): Promise<Map<Subject, LogStudy[]>> {
  const asked = [...logs].filter(([{ subject, isFaulty }]) => !isFaulty && isAsked(subject));
  const read = asked.map(([{ subject, log }, end]) => {
    const source = { ...logSource(visit.ctx, visit.environment, log), label: subject.name };
    return [subject, [{ source, end, isCut: end.length >= LINES_READ }]] as const;
  });
  return studyLogs(visit, new Map(read), Date.now() - DAY_MS);
}
