// What works today on a Docker host, and will hurt later.
import type { Remedy } from '../../compose/remedy-edits.ts';
import { databaseOf, openingVariable, programOf } from '../../model/databases.ts';
import { portText } from '../../model/ports.ts';
import { isAnonymous, type ServiceMount, shortVolumeName } from '../../model/storage.ts';
import { bytes, some } from '../../output/format.ts';
import { isLoopback } from './addresses.ts';
import { type Certificate, endingSoon } from './certificates.ts';
import type { Party } from './parties.ts';
import { guessablePasswords } from './passwords.ts';
import { ENGINE_SOCKET, HOST_SYSTEM, MIGHTY_CAPABILITY, RISK, type Risk } from './risk.ts';

/** A container or Swarm service, with the settings that bear on its risks. */
export interface Exposure extends Party {
  readonly mounts: readonly ServiceMount[];
  readonly isPrivileged: boolean;
  readonly capabilities: readonly string[];
  readonly sharesProcesses: boolean;
  readonly staysDown: boolean;
  readonly hasEndlessLog: boolean;
  /** Portainer or its agent, which cannot be recreated through Portainer. */
  readonly isPortainer?: boolean;
  readonly logBytes?: number;
  /** The paths that it has added to its own layer. */
  readonly written?: readonly string[];
  readonly certificates?: readonly Certificate[];
}

export type Fix =
  | Remedy
  | { readonly kind: 'new password'; readonly variables: readonly string[] }
  | { readonly kind: 'restart' }
  | { readonly kind: 'by hand' };

export interface DockerRisk extends Omit<Risk, 'next' | 'subject'> {
  readonly of: Exposure;
  readonly fix: Fix;
}

type RiskCheck = (each: Exposure) => Omit<DockerRisk, 'of'> | Omit<DockerRisk, 'of'>[] | undefined;

const TAKEOVER = 'whoever breaks into it is root on the host';
const NEEDS_SOCKET =
  /^(traefik|caddy-docker-proxy|nginx-proxy|acme-companion|docker-gen|watchtower|dozzle|diun|autoheal|ofelia|cadvisor)$/;

const engineSocket: RiskCheck = ({ mounts, image }) => {
  const socket = mounts.find(({ kind, name }) => kind === 'folder' && ENGINE_SOCKET.test(name));
  if (!socket || /socket-proxy/.test(image)) return undefined;
  const isNeeded = NEEDS_SOCKET.test(programOf(image));
  return {
    severity: RISK.high,
    problem: 'mounts the Docker socket',
    evidence: [`${socket.name} at ${socket.path}`, socket.isReadOnly && 'read-only does not limit the API'],
    cause: TAKEOVER,
    first: isNeeded
      ? 'It needs the API: give it a socket proxy that allows only its calls. See'
      : 'Unless it needs the API:',
    fix: isNeeded ? { kind: 'by hand' } : { kind: 'unmount', path: socket.path },
  };
};

const hostFiles: RiskCheck = ({ mounts }) =>
  mounts
    .filter(({ kind, name, isReadOnly }) => kind === 'folder' && !isReadOnly && HOST_SYSTEM.test(name))
    .map(({ name, path }) => ({
      severity: RISK.high,
      problem: `can write to the host's ${name}`,
      evidence: [`mounted at ${path}`],
      cause: TAKEOVER,
      first: 'Unless it needs that:',
      fix: { kind: 'unmount', path },
    }));

const privileges: RiskCheck = ({ isPrivileged, capabilities, sharesProcesses }) => {
  const mighty = capabilities.filter((name) => MIGHTY_CAPABILITY.test(name));
  const risk = (severity: Risk['severity'], problem: string, fix: Fix): Omit<DockerRisk, 'of'> => ({
    ...{ severity, problem, fix, evidence: [], first: 'Unless it needs that:' },
    cause: severity === RISK.high ? TAKEOVER : 'it is easier to break out of',
  });
  if (isPrivileged) return risk(RISK.high, 'privileged', { kind: 'drop', key: 'privileged' });
  const others = capabilities.filter((name) => !mighty.includes(name));
  const lessened: Fix =
    others.length > 0
      ? { kind: 'set', key: 'cap_add', value: `[${others.join(', ')}]` }
      : { kind: 'drop', key: 'cap_add' };
  if (mighty.length > 0) return risk(RISK.medium, `has the capability ${mighty.join(', ')}`, lessened);
  return sharesProcesses ? risk(RISK.medium, "sees the host's processes", { kind: 'drop', key: 'pid' }) : undefined;
};

const ENGINE_PORT = 2375;

const publishedDatabase: RiskCheck = ({ image, ports, published, subject, isOnHost, variables, command }) => {
  const database = databaseOf(image, ports);
  const isOpen =
    database?.isCache &&
    !/requirepass|\.conf|REDIS_PASSWORD/.test([...command, ...variables.map(([name]) => name)].join());
  const cause = `whoever reaches the host can ${isOpen ? 'use it: it has no password' : 'try to log in'}`;
  if (database && isOnHost)
    return {
      severity: RISK.medium,
      problem: `${database.name} on the host's network`,
      evidence: [`port ${database.port}`],
      cause,
      first: 'Have it listen only on 127.0.0.1. See',
      fix: { kind: 'by hand' },
    };
  return published
    .filter(({ target, address }) => [database?.port, ENGINE_PORT].includes(target) && !isLoopback(address))
    .map((each) => ({
      severity: each.address ? RISK.medium : RISK.high,
      problem: `${each.target === ENGINE_PORT ? "Docker's API" : database?.name} is published`,
      evidence: [`${portText(each)} on ${each.address || 'every address'}`],
      cause: `${cause}; Docker's rules come before those of a firewall such as ufw`,
      // Swarm cannot publish on one address.
      fix: { kind: subject.kind === 'service' ? 'unpublish' : 'publish locally', port: each.port, target: each.target },
    }));
};

const weakPassword: RiskCheck = ({ image, ports, variables, command, subject, published }) => {
  const database = databaseOf(image, ports);
  const severity = published.some(({ address }) => !isLoopback(address)) ? RISK.high : RISK.medium;
  const first = database?.keepsPasswords ? 'Change it in the database with exec, and in its clients.' : undefined;
  const opening = database && openingVariable(database, variables);
  const cause = 'whoever reaches it can log in';
  if (opening)
    return {
      ...{ severity, cause, problem: 'needs no password', evidence: [`${opening} allows that`] },
      first: `Set a password and require it in the database with exec, then unset ${opening}. See`,
      fix: { kind: 'by hand' },
    };
  const weak = guessablePasswords({ image, ports, variables, command }, [subject.service, subject.stack]);
  if (weak.length === 0) return undefined;
  return {
    severity,
    cause,
    first,
    problem: 'default or empty password',
    evidence: [`in ${some(weak)}`],
    fix: { kind: 'new password', variables: weak },
  };
};

const PASSING =
  /cache|te?mp\b|node_modules|\/logs?(\/|$)|^(\/var)?\/run(\/|$)|\/configdb$|\.next|\/(vendor|venv|build|dist)$/;

const anonymousVolume: RiskCheck = ({ mounts, image, ports, subject }) =>
  mounts
    .filter((mount) => (isAnonymous(mount) || mount.name === '') && !PASSING.test(mount.path))
    .map(({ name, path }) => ({
      severity: databaseOf(image, ports)?.isCache ? RISK.low : RISK.medium,
      problem: 'data on an anonymous volume',
      evidence: [`${path}${name && ` on ${shortVolumeName(name)}`}`],
      cause:
        subject.kind === 'service'
          ? 'each new task starts with an empty one'
          : 'removing the container leaves it behind, for the next prune to delete',
      fix: { kind: 'name volume', path },
    }));

const DATA_FILE =
  /\.(db|sqlite3?|rdb|aof|mdb|ibd|wt|duckdb)$|\/(PG_VERSION|ibdata1)$|^\/(data|srv|storage)\/.|\/uploads\/./;

const dataInLayer: RiskCheck = ({ written = [], mounts }) => {
  const isMountPoint = (path: string): boolean => mounts.some((mount) => `${mount.path}/`.startsWith(`${path}/`));
  const files = written.filter(
    (path) => DATA_FILE.test(path) && !PASSING.test(path) && !/^\/(usr|etc|lib)\//.test(path) && !isMountPoint(path),
  );
  if (files.length === 0) return undefined;
  return {
    severity: RISK.medium,
    problem: 'data outside any volume',
    evidence: [some(files, 3)],
    cause: 'it is lost when the container is next recreated, by any of these fixes too',
    first: 'Copy it out, mount a volume there, and copy it back. See',
    fix: { kind: 'by hand' },
  };
};

const endingCertificate: RiskCheck = ({ certificates = [] }) => {
  // Those that were renewed often stay beside the new one.
  const newest = new Map(certificates.toSorted((a, b) => a.endsAt - b.endsAt).map((each) => [each.subject, each]));
  return [...newest.values()].flatMap((certificate) => {
    const risk = endingSoon(certificate);
    return risk ? { ...risk, first: 'Renew the file, then', fix: { kind: 'restart' } } : [];
  });
};

export const RESTARTS = { kind: 'set', key: 'restart', value: 'unless-stopped' } as const;

const noRestart: RiskCheck = ({ staysDown }) =>
  staysDown
    ? {
        severity: RISK.low,
        problem: 'no restart policy',
        evidence: [],
        cause: 'it stays down after a crash or a reboot',
        fix: RESTARTS,
      }
    : undefined;

export const LIMITS_LOG = {
  kind: 'set',
  key: 'logging',
  value: '{ driver: json-file, options: { max-size: 10m, max-file: "3" } }',
} as const;
export const NOTABLE_LOG = 2 ** 20;
const LARGE_LOG = 100 * NOTABLE_LOG;

const endlessLog: RiskCheck = ({ hasEndlessLog, logBytes = 0 }) =>
  hasEndlessLog
    ? {
        severity: logBytes >= LARGE_LOG ? RISK.medium : RISK.low,
        problem: logBytes >= NOTABLE_LOG ? `log of about ${bytes(logBytes)}, without a limit` : 'log without a limit',
        evidence: [],
        cause: 'it grows until the disk is full; the fix also empties it',
        fix: LIMITS_LOG,
      }
    : undefined;

const CHECKS = [
  engineSocket,
  privileges,
  hostFiles,
  publishedDatabase,
  weakPassword,
  endingCertificate,
  dataInLayer,
  anonymousVolume,
  noRestart,
  endlessLog,
];

/** In the order of the checks, and within one the largest log first. */
export function dockerRisks(exposures: readonly Exposure[]): DockerRisk[] {
  const sorted = exposures.toSorted((a, b) => (b.logBytes ?? 0) - (a.logBytes ?? 0));
  return CHECKS.flatMap((check) => sorted.flatMap((of) => [check(of) ?? []].flat().map((risk) => ({ ...risk, of }))));
}
