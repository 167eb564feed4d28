// Findings about what runs and yet does not work: calls that fail, and logs that keep complaining.

import { databaseOf } from '../../model/databases.ts';
import { some } from '../../output/format.ts';
import { addressText } from './addresses.ts';
import { isSurvived, programCause } from './causes.ts';
import type { Complaint } from './complaints.ts';
import { checkEntrances } from './entrances.ts';
import { ago, type Finding, labelOf, type NextCall } from './finding.ts';
import { type BrokenLink, brokenLinks, complaintsOf } from './links.ts';
import { answering, type Neighbourhood } from './obstacles.ts';
import { type Party, settingsCall, sharedNetworks, startCall, unitOf } from './parties.ts';

const nameOf = ({ subject }: Party): string => subject.name;
const networksOf = (party: Party): string =>
  `${nameOf(party)} is on ${party.isOnHost ? "the host's network" : some([...party.networks.keys()]) || 'no network'}`;
const logsCall = ({ subject }: Party): NextCall => ['logs', { [subject.kind]: subject.name }];
const quote = ({ text, count, at }: Complaint): string =>
  `log, ${ago(at / 1000)}: ${text}${count > 1 ? ` (×${count})` : ''}`;

/** A value from a variable is named only by that variable, unless a log or a label shows it anyway. */
function causeOf({ client, obstacle, route, configured, complaint }: BrokenLink): string {
  const host = complaint?.address?.host ?? `in ${configured?.variable}`;
  if (obstacle.kind === 'old address') {
    const stopped = some(
      obstacle.stopped.map((each) => `${nameOf(each)} (${each.state})`),
      3,
    );
    const moved = `its upstream has a new one, which ${nameOf(client)} looks up only when restarted`;
    return `no running container has the address ${host}: ${stopped ? `its upstream is down, as ${stopped}; or ` : ''}${moved}`;
  }
  if (obstacle.kind === 'unknown name')
    return `nothing on its networks is called ${complaint?.address ? host : `as ${configured?.variable} says`}${obstacle.near ? `; the nearest name is ${obstacle.near}` : ''}`;
  const { target } = obstacle;
  const name = nameOf(target);
  switch (obstacle.kind) {
    case 'itself':
      return `${complaint?.address ? host : `the host ${host}`} is the container itself; it should call ${target.subject.service ?? name}`;
    case 'no network':
      return `they share no network: ${networksOf(client)}, and ${networksOf(target)}`;
    case 'default network':
      return `${nameOf(client)} and ${name} share only the default bridge network, where names do not resolve`;
    case 'wrong network':
      return `${networksOf(target)}, and the proxy may pick one that it is not on: set the label traefik.docker.network to ${sharedNetworks(client, target)[0]}`;
    case 'carried':
      return `${name} uses the network of ${target.carrier?.name}, and is reached only under that name`;
    case 'down':
      return `it depends on ${labelOf(target.subject)}: ${target.state}`;
    case 'only local':
      return `${name} listens only on 127.0.0.1, where no other container reaches it`;
    case 'two answer':
      return `${name} and ${nameOf(obstacle.other)} both answer to the name ${target.subject.service}, so some calls go to the wrong one`;
    case 'wrong port': {
      const port = complaint?.address?.port ?? (route?.setting === 'VIRTUAL_PORT' ? undefined : route?.port);
      const source = route?.setting ?? configured?.portVariable;
      const asked = port ? `port ${port}${source ? ` of ${source}` : ''}` : `the port in ${source}`;
      return `wrong port: ${name} has ${some(obstacle.ports.map(String), 5)}, not ${asked}${obstacle.isPublished ? ', which is published on the host only' : ''}`;
    }
    case 'wrong password':
      return `its password in ${configured?.passwordVariable} differs from ${obstacle.login.variable} of ${name}`;
    case 'unknown user':
      return `its credentials are rejected, and its user is not one that the variables of ${name} set up`;
    case 'kept password':
      return `its password matches ${obstacle.login.variable} of ${name}, but that is read only when the volume is first filled: the database still has an earlier one`;
  }
}

/** An address that no variable or label holds is in a file. */
function searchCall({ client, obstacle, route, configured, complaint }: BrokenLink): NextCall | undefined {
  const { host, port } = (!route && !configured && complaint?.address) || {};
  const search =
    obstacle.kind === 'wrong port' ? port && `:${port}` : ['unknown name', 'itself'].includes(obstacle.kind) && host;
  const paths = client.configPaths.filter((each) => !/ssl|tls|cert|letsencrypt/i.test(each));
  const path = paths.find((each) => /conf\.d|sites|Caddyfile/.test(each)) ?? paths[0];
  return search && path ? ['file_read', { container: nameOf(client), path, search }] : undefined;
}

function nextCall(link: BrokenLink): NextCall {
  const { client, obstacle, route } = link;
  if (obstacle.kind === 'down') return startCall(obstacle.target);
  if (obstacle.kind !== 'old address')
    return (
      searchCall(link) ?? settingsCall(obstacle.kind === 'only local' ? obstacle.target : (route?.target ?? client))
    );
  if (obstacle.stopped[0]) return ['diagnose', { name: nameOf(obstacle.stopped[0]) }];
  return client.subject.kind === 'service'
    ? ['service_update', { service: nameOf(client), action: 'restart' }]
    : ['container_control', { container: [nameOf(client)], action: 'restart' }];
}

function linkFinding(link: BrokenLink): Finding {
  const { client, obstacle, route, configured, complaint } = link;
  const { target, kind } = obstacle;
  // A route is set on its target, which is where it must be mended.
  const owner = route?.target ?? client;
  const isLogin = 'login' in obstacle;
  const isCertain = complaint ? !complaint.mayBeOver : route !== undefined && kind === 'no network';
  const whom =
    target && kind !== 'unknown name' ? nameOf(target) : complaint?.address ? addressText(complaint.address) : 'a host';
  const verb = `${isCertain ? 'cannot' : 'may not'} ${isLogin ? 'log in to' : 'reach'}`;
  return {
    severity: isCertain ? 'error' : 'warning',
    subject: owner.subject,
    problem: route
      ? `the proxy ${nameOf(client)} ${verb} it`
      : `${complaint?.kind === 'gateway' ? 'bad gateway: ' : ''}${verb} ${whom}`,
    evidence: [
      configured && `set in ${configured.variable}`,
      complaint ? quote(complaint) : 'by its settings; no log bears it out',
    ],
    cause: causeOf(link),
    involves: [client, target ?? [], 'stopped' in obstacle ? obstacle.stopped : []]
      .flat()
      .map(({ subject }) => subject),
    next: nextCall(link),
    replicaOf: unitOf(owner),
    isEffect: kind === 'down',
  };
}

const STARTING_MS = 30_000;

/** A complaint that no setting explains counts only while it goes on, or where it is the last thing that was said. */
function complaintFinding(party: Party, complaint: Complaint, around: Neighbourhood): Finding | undefined {
  const { kind, address, text, at, isRecurring, isLastWord, mayBeOver } = complaint;
  const [target] = address ? answering(party, address.host, around) : [];
  const wasStarting = at < Math.max(party.startedAt ?? 0, target?.startedAt ?? 0) + STARTING_MS;
  // A database logs its clients' mistakes.
  const isServer = databaseOf(party.image, party.ports) !== undefined;
  const isStuck =
    isLastWord &&
    /fatal|panic|error/i.test(text) &&
    !(kind === 'connection' ? wasStarting : isServer && kind === 'login');
  const isUnserved = kind === 'gateway' && !mayBeOver && at >= (target?.startedAt ?? 0);
  if (!isRecurring && !isStuck && !isUnserved) return undefined;
  const whom = target
    ? `${nameOf(target)}${address?.port ? ` on port ${address.port}` : ''}`
    : address && addressText(address);
  const unanswered = target ? `${whom} runs, but does not answer there` : `${whom ?? 'its upstream'} does not answer`;
  const causes = {
    gateway: unanswered,
    connection: whom ? unanswered : programCause(text),
    login: isServer ? 'a client logs in with wrong credentials' : programCause(text),
    other: programCause(text),
  };
  return {
    severity: isUnserved ? 'error' : 'warning',
    subject: party.subject,
    problem: kind === 'gateway' ? 'bad gateway' : 'runs, but logs errors',
    evidence: [quote(complaint)],
    cause: causes[kind],
    involves: target && [target.subject],
    next: logsCall(target ?? party),
    replicaOf: unitOf(party),
  };
}

/** Adds to `known`. Where one of those lacks its cause and a broken link gives it, the two become one finding. */
export function withReach(known: readonly Finding[], around: Neighbourhood): Finding[] {
  const links = brokenLinks(around);
  const unexplained = new Set(known.flatMap(({ subject, cause }) => (cause ? [] : subject)));
  const isOfFault = ({ client, route }: BrokenLink): boolean => !route && unexplained.has(client.subject);
  const explaining = links.filter(
    (link) =>
      isOfFault(link) && link.obstacle.kind !== 'down' && (link.client.isUp || !isSurvived(link.complaint?.text ?? '')),
  );
  const explained = known.map((finding) => {
    const own = finding.cause ? [] : explaining.filter(({ client }) => client.subject === finding.subject);
    const link = own.find(({ complaint }) => complaint) ?? own[0];
    if (!link) return finding;
    const { cause, next, involves } = linkFinding(link);
    return link.complaint
      ? { ...finding, cause, next, involves }
      : { ...finding, evidence: [...finding.evidence, cause] };
  });
  const told = new Set(links.map(({ complaint }) => complaint));
  const linked = new Set(
    links.flatMap(({ client, obstacle }) => [client, 'login' in obstacle ? obstacle.target : []].flat()).map(unitOf),
  );
  const complaining = [...complaintsOf(around)].flatMap(([party, complaints]) => {
    const isTold = (each: Complaint): boolean =>
      told.has(each) ||
      (linked.has(unitOf(party)) &&
        each.kind !== 'other' &&
        (each.kind !== 'gateway' || !each.address || linksTo(party, each)));
    const open = party.isUp && !party.isFaulty ? complaints.filter((each) => !isTold(each)) : [];
    return open.flatMap((each) => complaintFinding(party, each, around) ?? []).slice(0, 1);
  });
  function linksTo(party: Party, { address }: Complaint): boolean {
    const targets = answering(party, address?.host ?? '', around).map(unitOf);
    return links.some(({ obstacle: { target } }) => target && targets.includes(unitOf(target)));
  }
  return [
    ...explained,
    ...links.filter((link) => link.client.isUp && !isOfFault(link)).map(linkFinding),
    ...complaining,
    ...checkEntrances(around),
  ];
}
