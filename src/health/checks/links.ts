// Who calls whom, as labels, variables and logs tell, and which of those calls fail.
import { groupBy } from '../../base/collections.ts';
import { type Address, addressesIn, type ConfiguredAddress, isLoopback } from './addresses.ts';
import { type Complaint, complaintsIn } from './complaints.ts';
import { remembered } from './finding.ts';
import { answering, loginObstacle, type Neighbourhood, type Obstacle, obstacleAt, obstacleTo } from './obstacles.ts';
import { hasConfigFiles, type Party, sharedNetworks, unitOf } from './parties.ts';
import { PROXY_KINDS, type ProxyKind, type Route } from './routes.ts';

/** The proxy may take the address on a network that it is not on. */
interface WrongNetwork {
  readonly kind: 'wrong network';
  readonly target: Party;
}

export interface BrokenLink {
  readonly client: Party;
  readonly obstacle: Obstacle | WrongNetwork;
  /** Where the address comes from, if not only from the log. */
  readonly route?: Route;
  readonly configured?: ConfiguredAddress;
  /** What a log says that bears it out. */
  readonly complaint?: Complaint;
}

export const complaintsOf = remembered(
  ({ logs }: Neighbourhood) => new Map(Array.from(logs, ([party, log]) => [party, complaintsIn(log, party)])),
);

/** Each call once: what a setting explains is not told again from the log. */
export function brokenLinks(around: Neighbourhood): BrokenLink[] {
  const clients = around.parties.filter(({ isUp, isFaulty }) => isUp || isFaulty);
  const links = [
    ...PROXY_KINDS.flatMap((kind) => brokenRoutes(kind, around)),
    ...clients.flatMap((client) => brokenSettings(client, around)),
    ...clients.flatMap((client) => brokenInLog(client, around)),
  ];
  const alike = groupBy(links, ({ client, obstacle: { kind, target }, complaint }) =>
    [unitOf(client), target ? unitOf(target) : `${kind} ${complaint?.address?.host}`].join(' '),
  );
  return [...alike.values()].flatMap((group) => group.find(({ complaint }) => complaint) ?? group[0] ?? []);
}

const failedCalls = (client: Party, around: Neighbourhood): Complaint[] =>
  complaintsOf(around)
    .get(client)
    ?.filter(({ kind }) => kind === 'gateway' || kind === 'connection') ?? [];

/** A complaint from before the target's start is about an earlier run of it. */
const isCurrent = ({ at }: Complaint, { target }: BrokenLink['obstacle']): boolean =>
  !target?.isUp || at >= (target.startedAt ?? 0);

/** `isAbout` is asked of those that name an address. One that names none bears out any obstacle. */
function complaintAbout(
  client: Party,
  obstacle: BrokenLink['obstacle'],
  around: Neighbourhood,
  isAbout: (logged: Address) => boolean,
): Complaint | undefined {
  const current = failedCalls(client, around).filter((each) => isCurrent(each, obstacle));
  return current.find(({ address }) => address && isAbout(address)) ?? current.find(({ address }) => !address);
}

const leadsTo = (client: Party, { host }: Address, target: Party | undefined, around: Neighbourhood): boolean =>
  target !== undefined && answering(client, host, around).some((each) => unitOf(each) === unitOf(target));

function brokenRoutes(kind: ProxyKind, around: Neighbourhood): BrokenLink[] {
  const up = around.parties.filter(({ isUp }) => isUp);
  const known = up.filter(kind.isProxy);
  const proxies =
    known.length > 0 ? known : up.filter((each) => failedCalls(each, around).some(({ kind }) => kind === 'gateway'));
  const routes = up.filter((each) => !proxies.includes(each) && !each.isOnHost).flatMap(kind.routesTo);
  return routes.flatMap((route) => {
    const { target } = route;
    const near = proxies.find((proxy) => proxy.isOnHost || sharedNetworks(proxy, target).length > 0);
    const client = near ?? proxies[0];
    if (!client) return [];
    const obstacle: BrokenLink['obstacle'] | undefined = near
      ? (obstacleAt(target, route.port, around) ?? (kind.picksBlindly ? wrongNetwork(near, route) : undefined))
      : { kind: 'no network', target };
    if (!obstacle) return [];
    const complaint = complaintAbout(client, obstacle, around, (logged) => leadsTo(client, logged, target, around));
    const isPlain =
      obstacle.kind === 'wrong network'
        ? !hasConfigFiles(client)
        : obstacle.kind === 'no network' || isEvident(obstacle);
    return complaint?.address || isPlain || (complaint && obstacle.kind === 'wrong port')
      ? { client, obstacle, route, complaint }
      : [];
  });
}

function wrongNetwork(proxy: Party, { target, network }: Route): WrongNetwork | undefined {
  const settings = [...proxy.command, ...proxy.variables.map((pair) => pair.join('='))].join(' ');
  const chosen = network ?? /providers[._](?:docker|swarm)[._]network[= ](\S+)/i.exec(settings)?.[1];
  // Traefik also tries the name with the stack's before it.
  const used = [chosen, `${target.subject.stack}_${chosen}`].find((name) => name && target.networks.has(name));
  const mayUse = used ? [used] : [...target.networks.keys()];
  const isAstray = proxy.isKnown && !proxy.isOnHost && mayUse.some((name) => !proxy.networks.has(name));
  return isAstray ? { kind: 'wrong network', target } : undefined;
}

/** Whether the settings alone show it, with no log to bear it out. */
function isEvident(obstacle: Obstacle): boolean {
  const { kind, target } = obstacle;
  if (kind === 'wrong port') return target.isKnown && (obstacle.isPublished || !hasConfigFiles(target));
  return kind === 'only local' ? !hasConfigFiles(target) : kind === 'two answer' || kind === 'wrong password';
}

/** Addresses for browsers and for listening on, which the container itself never calls. */
const NOT_CALLED =
  /^(HOST(NAME)?|VIRTUAL_.*|LETSENCRYPT_.*|VITE_.*|REACT_APP_.*|NO_PROXY)$|PUBLIC|EXTERNAL|LISTEN|BIND|ALLOW|TRUSTED|CORS|ORIGIN|SERVER_?NAME/i;

const holdersOf = remembered(({ parties }: Neighbourhood) =>
  groupBy(
    parties.flatMap((party) =>
      party.variables.map((pair) => ({ party, key: `${party.subject.stack} ${pair.join('=')}` })),
    ),
    ({ key }) => key,
  ),
);

/** A variable that other services have too comes from a shared file, and this one may never read it. */
function isShared(client: Party, variable: string, around: Neighbourhood): boolean {
  const pair = client.variables.find(([name]) => name === variable) ?? [];
  const holders = holdersOf(around).get(`${client.subject.stack} ${pair.join('=')}`) ?? [];
  return holders.some(({ party }) => unitOf(party) !== unitOf(client));
}

function brokenSettings(client: Party, around: Neighbourhood): BrokenLink[] {
  const addresses = addressesIn(client.variables).filter(({ variable }) => !NOT_CALLED.test(variable));
  return addresses.flatMap((configured) => {
    const obstacle = obstacleTo(client, configured, around);
    if (!obstacle) return brokenLogin(client, configured, around);
    const isAbout = (logged: Address): boolean =>
      (logged.host === configured.host ||
        (isLoopback(configured.host) ? isLoopback(logged.host) : leadsTo(client, logged, obstacle.target, around))) &&
      (logged.port ?? configured.port) === (configured.port ?? logged.port);
    const found = complaintAbout(client, obstacle, around, isAbout);
    const isNeededAndDown = obstacle.kind === 'down' && !isShared(client, configured.variable, around);
    const isSuspect = isEvident(obstacle) || isNeededAndDown || isMisnamed(client, configured, obstacle, around);
    // A vague complaint does not convict every word that might be a host.
    const isLikely = isSuspect || (obstacle.target !== undefined && (found?.isRecurring || client.isFaulty));
    const complaint = found?.address || isLikely ? found : undefined;
    return complaint || isSuspect ? { client, obstacle, configured, complaint } : [];
  });
}

/** It plainly means another service, and cannot find it under that name. */
function isMisnamed(
  client: Party,
  { variable, host }: ConfiguredAddress,
  { kind, target }: Obstacle,
  around: Neighbourhood,
): boolean {
  if (!target?.isUp || !/HOST|ADDR|SERVER|UR[LI]|ENDPOINT|DSN/i.test(variable) || isShared(client, variable, around))
    return false;
  const isOwn = client.subject.stack !== undefined && target.subject.stack === client.subject.stack;
  if (kind === 'unknown name')
    return isOwn && target.isKnown && /(HOST|UR[LI])$/i.test(variable) && !hasConfigFiles(client) && host.length > 2;
  return (
    ['no network', 'default network', 'carried'].includes(kind) &&
    !client.isOnHost &&
    (isOwn || target.subject.name === host)
  );
}

function brokenLogin(client: Party, configured: ConfiguredAddress, around: Neighbourhood): BrokenLink | [] {
  const [target] = answering(client, configured.host, around);
  const obstacle = target && unitOf(target) !== unitOf(client) && loginObstacle(target, configured);
  if (!target || !obstacle) return [];
  const rejections = (party: Party): Complaint[] =>
    complaintsOf(around)
      .get(party)
      ?.filter(({ kind, at }) => kind === 'login' && (!client.isUp || at >= (client.startedAt ?? 0))) ?? [];
  const own = rejections(client).find(({ address }) => !address || leadsTo(client, address, target, around));
  // The server's log does not say who it turned away.
  const complaint = own ?? (isEvident(obstacle) ? rejections(target)[0] : undefined);
  return complaint || isEvident(obstacle) ? { client, obstacle, configured, complaint } : [];
}

function brokenInLog(client: Party, around: Neighbourhood): BrokenLink[] {
  return failedCalls(client, around).flatMap((complaint) => {
    const obstacle = complaint.address && obstacleTo(client, complaint.address, around);
    return obstacle && isCurrent(complaint, obstacle) ? { client, obstacle, complaint } : [];
  });
}
