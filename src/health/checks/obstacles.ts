// What keeps one container or service from reaching an address.
import { distance } from 'fastest-levenshtein';
import { groupBy } from '../../base/collections.ts';
import { databaseOf, type Login, loginsOf, openingVariable } from '../../model/databases.ts';
import { type Address, type ConfiguredAddress, isIp, isLoopback } from './addresses.ts';
import { remembered } from './finding.ts';
import { DEFAULT_NETWORK, type Party, sharedNetworks, unitOf } from './parties.ts';

export interface LoggedLine {
  /** RFC 3339. */
  readonly time: string;
  readonly text: string;
}

export interface Neighbourhood {
  readonly parties: readonly Party[];
  /** The last lines of those whose logs were read, masked. */
  readonly logs: ReadonlyMap<Party, readonly LoggedLine[]>;
}

export type Obstacle =
  | { readonly kind: 'unknown name'; readonly target?: Party; readonly near?: string }
  | { readonly kind: 'old address'; readonly target?: undefined; readonly stopped: readonly Party[] }
  | { readonly kind: 'two answer'; readonly target: Party; readonly other: Party }
  | {
      readonly kind: 'wrong port';
      readonly target: Party;
      readonly ports: readonly number[];
      readonly isPublished: boolean;
    }
  | {
      readonly kind: 'wrong password' | 'unknown user' | 'kept password';
      readonly target: Party;
      readonly login: Login;
    }
  | {
      readonly kind: 'itself' | 'no network' | 'default network' | 'carried' | 'down' | 'only local';
      readonly target: Party;
    };

function indexBy(parties: readonly Party[], keysOf: (party: Party) => Iterable<string>): (key: string) => Party[] {
  const pairs = parties.flatMap((party) =>
    Array.from(new Set(keysOf(party)), (key) => ({ key: key.toLowerCase(), party })),
  );
  const groups = groupBy(pairs, ({ key }) => key);
  return (key) => groups.get(key.toLowerCase())?.map(({ party }) => party) ?? [];
}

const indexOf = remembered(({ parties }: Neighbourhood) => ({
  named: indexBy(parties, ({ subject, networks }) =>
    [subject.name, subject.service ?? [], ...networks.values()].flat(),
  ),
  at: indexBy(parties, ({ addresses }) => addresses),
  on: indexBy(parties, ({ networks }) => networks.keys()),
  guestsOf: indexBy(parties, ({ carrier }) => (carrier ? [carrier.name] : [])),
}));

const isSameStack = (a: Party, b: Party): boolean =>
  a.subject.stack !== undefined && a.subject.stack === b.subject.stack;
const upFirst = (parties: readonly Party[]): Party[] => parties.toSorted((a, b) => Number(b.isUp) - Number(a.isUp));
/** A server before the tools that run from its image, which have no logins set up. */
const likeliestFirst = (parties: readonly Party[]): Party[] => {
  const hasLogins = ({ image, ports, variables, command }: Party): number => {
    const database = databaseOf(image, ports);
    return Number(database !== undefined && loginsOf(database, variables, command).length > 0);
  };
  return upFirst(parties).sort((a, b) => hasLogins(b) - hasLogins(a));
};
const bareName = (host: string): string => host.replace(/^tasks\./, '').toLowerCase();

/** Those that answer when `client` asks for `host`, or would if they ran. */
export function answering(client: Party, host: string, around: Neighbourhood): Party[] {
  const { named, at } = indexOf(around);
  // Each node of a Swarm gives out the same addresses on its own networks.
  const isNear = (party: Party): number => Number(sharedNetworks(client, party).length > 0);
  if (isIp(host)) return at(host).sort((a, b) => isNear(b) - isNear(a));
  const name = bareName(host);
  const isFound = (party: Party): boolean =>
    sharedNetworks(client, party).some((network) =>
      party.networks.get(network)?.some((each) => each.toLowerCase() === name),
    );
  return upFirst(named(name).filter(isFound));
}

/** Those that share one network stack, and so their ports. */
export function housemates(party: Party, around: Neighbourhood): Party[] {
  const { named, guestsOf } = indexOf(around);
  const owner = party.carrier ? named(party.carrier.name).slice(0, 1) : [party];
  return [...owner, ...guestsOf(party.carrier?.name ?? party.subject.name)];
}

function neighbours(client: Party, around: Neighbourhood): Party[] {
  const networks = [...client.networks.keys()].filter((name) => name !== DEFAULT_NETWORK);
  return [...new Set(networks.flatMap(indexOf(around).on))].filter((each) => unitOf(each) !== unitOf(client));
}

export function obstacleTo(client: Party, address: Address, around: Neighbourhood): Obstacle | undefined {
  const { host, port } = address;
  if (isLoopback(host)) return ownAddress(client, port, around);
  const [target, ...others] = answering(client, host, around);
  if (!target) return isIp(host) ? unusedAddress(client, host, around) : unresolved(client, bareName(host), around);
  if (unitOf(target) === unitOf(client)) return undefined;
  if (!client.isOnHost && sharedNetworks(client, target).length === 0) return { kind: 'no network', target };
  const [own, other] = [true, false].map((isOwn) =>
    [target, ...others].find((each) => each.isUp && each.subject.stack && isSameStack(client, each) === isOwn),
  );
  // A name that they were both given on purpose is an alias, not their service's.
  if (own && other && own.subject.service === other.subject.service) return { kind: 'two answer', target: own, other };
  return obstacleAt(target, port, around);
}

/** What is wrong at the far end, given that the way there is open. */
export function obstacleAt(target: Party, port: number | undefined, around: Neighbourhood): Obstacle | undefined {
  if (!target.isUp) return { kind: 'down', target };
  if (!port) return undefined;
  const mates = housemates(target, around);
  const announced = mates.flatMap((each) => announcedBy(each, around));
  const own = announced.filter((each) => each.port === port);
  if (own.length > 0) return own.every(({ isLocal }) => isLocal) ? { kind: 'only local', target } : undefined;
  const declared = mates.flatMap(({ ports }) => ports);
  const isPublished = mates.some(({ published }) => published.some((each) => each.port === port));
  const ports = [...new Set([...announced.map((each) => each.port), ...declared])];
  if (ports.length === 0 || declared.includes(port) || mates.some((each) => mentions(each, port))) return undefined;
  return { kind: 'wrong port', target, ports, isPublished };
}

const LISTENS = /\b(listen(s|ing)?|(running|serving|started|available|bound) (on|at|to))\b/i;
const PORT_IN_LINE = /(?:port[ =:(s)]{1,5}|[\w\]*]:|\s:)(\d{2,5})\b(?![:.]\d)/i;
const PORT_IN_COMMAND =
  /(?:^|\s)(?:-p|-S|--?(?:port|listen|bind|addr)[\w.-]*|http\.server|runserver)[ =](?:\S{0,50}:)?(\d{2,5})\b/g;
const LOCAL = /127\.0\.0\.1|localhost|::1\b/;

/** The ports that its command or its log says that it listens on. */
export function announcedBy(party: Party, { logs }: Neighbourhood): { port: number; isLocal: boolean }[] {
  const command = party.command.join(' ');
  const isBoundLocally = /--(host|bind|listen)[\w-]*[ =](127\.0\.0\.1|localhost)/.test(command);
  const settings = [
    command,
    ...party.variables.map(([, value]) => value),
    ...(logs.get(party) ?? []).map(({ text }) => text),
  ];
  const isToldAll = settings.some((text) => text.includes('0.0.0.0'));
  const logged = (logs.get(party) ?? []).flatMap(({ text }) => {
    const rest = text.slice(text.search(LISTENS));
    const port = LISTENS.test(text) && PORT_IN_LINE.exec(rest)?.[1];
    // Many a program prints "localhost" as a courtesy, whatever it listens on.
    return port ? { port: Number(port), isLocal: rest.includes('127.0.0.1') && !isToldAll } : [];
  });
  const commanded = Array.from(command.matchAll(PORT_IN_COMMAND), ([flag, port]) => ({
    port: Number(port),
    isLocal: isBoundLocally || LOCAL.test(flag),
  }));
  return [...commanded, ...logged];
}

/** Whether its own settings hold the number, so that it may well listen there. */
export function mentions({ command, healthCheck, variables }: Party, port: number): boolean {
  const settings = variables.flatMap(([name, value]) => (name.startsWith('VIRTUAL_') ? [] : value));
  const own = settings.filter((value) => !/:\/\/(?!localhost|0\.0\.0\.0|[+*:[])/.test(value));
  return new RegExp(`(?<![\\w.])${port}(?![\\w.])`).test([...command, healthCheck, ...own].join(' '));
}

function ownAddress(client: Party, port: number | undefined, around: Neighbourhood): Obstacle | undefined {
  const hasPort = (party: Party): boolean => party.ports.some((each) => each === port);
  const isServed = (party: Party): boolean => announcedBy(party, around).some((each) => each.port === port);
  if (client.isOnHost || housemates(client, around).some(isServed)) return undefined;
  const isMeant = (party: Party): boolean => hasPort(party) || party.published.some((each) => each.port === port);
  const target = likeliestFirst(neighbours(client, around)).find(isMeant);
  // Its own image may serve the port, unless that is a database's, run as a tool.
  const isOwnPort = hasPort(client) && !databaseOf(client.image);
  return !target || isOwnPort ? undefined : { kind: 'itself', target };
}

function unusedAddress(client: Party, ip: string, around: Neighbourhood): Obstacle | undefined {
  const subnet = ip.replace(/\d+$/, '');
  const isGateway = ip.endsWith('.1');
  if (isGateway || !client.addresses.some((own) => own.startsWith(subnet))) return undefined;
  return { kind: 'old address', stopped: neighbours(client, around).filter(({ isUp }) => !isUp) };
}

function unresolved(client: Party, name: string, around: Neighbourhood): Obstacle | undefined {
  if (client.ownHosts.some((each) => each.toLowerCase() === name)) return undefined;
  const namesakes = upFirst(indexOf(around).named(name));
  if (namesakes.some((each) => unitOf(each) === unitOf(client))) return undefined;
  const unknown = unknownName(client, name, around);
  // Many stacks have a service called db or postgres, so one of its own that fits is likelier than another's.
  const hasOwn = unknown.target !== undefined && isSameStack(client, unknown.target);
  const target =
    namesakes.find((each) => isSameStack(client, each)) ??
    namesakes.find(({ subject }) => subject.name.toLowerCase() === name) ??
    (!hasOwn && new Set(namesakes.map(unitOf)).size === 1 ? namesakes[0] : undefined);
  if (!target) return name.includes('.') ? undefined : unknown;
  if (target.carrier) return { kind: 'carried', target };
  const shared = sharedNetworks(client, target);
  if (shared.length === 0) return { kind: 'no network', target };
  return shared.join() === DEFAULT_NETWORK ? { kind: 'default network', target } : unknown;
}

function unknownName(client: Party, name: string, around: Neighbourhood): Obstacle {
  const isNear = (other: string): boolean =>
    distance(name, other) <= Math.min(2, Math.max(name.length, other.length) / 3);
  const others = likeliestFirst(neighbours(client, around)).map((target) => ({
    target,
    near: target.subject.service ?? target.subject.name,
  }));
  const program = databaseOf(name);
  const meant =
    others.find(({ near }) => isNear(near.toLowerCase())) ??
    others.find(({ target, near }) => isSameStack(client, target) && (near.includes(name) || name.includes(near))) ??
    others.find(({ target }) => program && databaseOf(target.image, target.ports) === program);
  return { kind: 'unknown name', ...meant };
}

/** How a login compares with those that the target's variables set up. `kept password` is that they agree. */
export function loginObstacle(target: Party, { user, password }: ConfiguredAddress): Obstacle | undefined {
  const database = databaseOf(target.image, target.ports);
  if (!database || password === undefined || openingVariable(database, target.variables)) return undefined;
  const logins = loginsOf(database, target.variables, target.command);
  const [login, ...more] = logins.filter((each) => !user || !each.user || each.user === user);
  if (!login) return logins[0] && { kind: 'unknown user', target, login: logins[0] };
  const fitting = [login, ...more].find((each) => each.password === password);
  if (!fitting) return { kind: 'wrong password', target, login };
  return database.keepsPasswords ? { kind: 'kept password', target, login: fitting } : undefined;
}
