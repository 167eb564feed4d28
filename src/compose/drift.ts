// How what runs differs from its service in a file, setting by setting.
import { posix } from 'node:path';
import { canonicalImage, isImageId, shortImage } from '../base/image-reference.ts';
import { parseSize } from '../base/sizes.ts';
import type { Labels } from '../model/docker.ts';
import { isAnonymous, type ServiceMount } from '../model/storage.ts';
import { bytes, some } from '../output/format.ts';
import { referencedNames, UNKNOWN, type Values } from './interpolation.ts';
import { type DeclaredMount, declaredMounts, isRelative } from './mounts.ts';
import { isOn, listOf, type Mapping, mappingOf, type Plain, textAt } from './plain.ts';
import { engineName, projectOf } from './project.ts';
import { servicesOf } from './services.ts';
import { type StackSource, variableValues } from './variables.ts';

/** A setting as it is in force, and the part of it that does not come from the image. */
export interface Layered<T> {
  readonly all: T;
  readonly own: T;
}

/** A container's or a Swarm service's settings. One that is left out is not compared. */
export interface Running {
  readonly service: string;
  readonly name?: string;
  readonly image: string;
  readonly variables: Layered<Values>;
  readonly labels: Layered<Labels>;
  readonly serviceLabels?: Labels;
  readonly command: Layered<readonly string[]>;
  readonly entrypoint: Layered<readonly string[]>;
  readonly user: Layered<string>;
  readonly mounts: readonly ServiceMount[];
  /** As "8080/tcp" or "127.0.0.1:53/udp". */
  readonly ports?: readonly string[];
  readonly networks?: readonly string[];
  readonly networkMode?: string;
  readonly isPrivileged?: boolean;
  readonly capabilities: readonly string[];
  readonly isReadOnly: boolean;
  readonly restart: string;
  readonly constraints?: readonly string[];
  /** 0 for none. */
  readonly limits: Readonly<Partial<Record<Limit, number>>>;
}

export interface Difference {
  readonly setting: string;
  /** It holds no value of a variable, a label or a command. */
  readonly how: string;
}

export interface StackFile {
  readonly stack: string;
  readonly source: StackSource;
}

/** Says how they differ, or nothing. */
type Comparison = (service: Mapping, running: Running, file: StackFile) => string | false | undefined;

const isKnown = (value: unknown): boolean => !JSON.stringify(value ?? '').includes(UNKNOWN);
const either = (runs: string, written: string): string | false =>
  runs !== written && isKnown(written) && `${runs}, but ${written} in the file`;

function changes(added: readonly string[], lacking: readonly string[], changed: readonly string[] = []): string {
  const part = (names: readonly string[], word: string): string[] =>
    names.length > 0 ? [`${some(names)} ${word}`] : [];
  return [...part(changed, 'changed'), ...part(added, 'added'), ...part(lacking, 'missing')].join(', ');
}

function members(has: readonly string[], written: readonly string[]): string | false {
  const beyond = (a: readonly string[], b: readonly string[]): string[] => {
    const others = new Set(b);
    return [...new Set(a)].filter((each) => !others.has(each));
  };
  return isKnown(written) && changes(beyond(has, written), beyond(written, has));
}

function entries(has: Values, own: Iterable<string>, written: ReadonlyMap<string, Plain | undefined>): string {
  const others = [...written].flatMap(([name, value]) =>
    value !== undefined && isKnown(value) && value !== has.get(name) ? name : [],
  );
  return changes(
    isKnown([...written.keys()]) ? [...own].filter((name) => !written.has(name)) : [],
    others.filter((name) => isKnown(name) && !has.has(name)),
    others.filter((name) => has.has(name)),
  );
}

const TOOLS_LABEL =
  /^(com\.docker\.|desktop\.|io\.(portainer|podman|container)\.|org\.opencontainers\.|portainer-mcp\.)/;

function labels(written: Plain | undefined, { all, own }: Layered<Labels>): string {
  const pairs = Array.isArray(written)
    ? written.map((entry) => /^([^=]*)=?(.*)$/s.exec(textAt(entry) ?? '')?.slice(1) ?? [])
    : Object.entries(mappingOf(written));
  return entries(
    new Map(Object.entries(all)),
    Object.keys(own).filter((key) => !TOOLS_LABEL.test(key)),
    new Map(pairs.map(([key = '', value]) => [key, value ?? ''])),
  );
}

/** A line and the arguments that it was split into differ only in blanks and quoting. */
const bare = (words: readonly Plain[]): string => words.join('').replace(/[\s"'\\]/g, '');

/** The paths in a service at which each may be written. The first is Swarm's too. */
const LIMITS = {
  memory: ['limits.memory', 'mem_limit'],
  cpus: ['limits.cpus', 'cpus'],
  'reserved memory': ['reservations.memory', 'mem_reservation'],
  pids: ['limits.pids', 'pids_limit'],
  cpu_shares: ['', 'cpu_shares'],
  cpu_quota: ['', 'cpu_quota'],
} as const;
type Limit = keyof typeof LIMITS;

function limitDifference(limit: Limit, service: Mapping, has: number | undefined): string[] {
  const [nested, short] = LIMITS[limit];
  const text = textAt(service, 'deploy', 'resources', ...nested.split('.')) ?? textAt(service, short) ?? '0';
  const isSize = limit.endsWith('memory');
  const written = Math.max(0, (isSize ? parseSize(text) : Number(text)) ?? Number.NaN);
  if (has === undefined || !(Math.abs(has - written) > (isSize ? 1 : 0.001))) return [];
  const say = (amount: number): string => (amount === 0 ? 'none' : isSize ? bytes(amount) : String(amount));
  return [`${limit} ${say(has)}, but ${say(written)} in the file`];
}

/** Portainer's Compose and Swarm each read both forms of it. */
function writtenRestart(service: Mapping, { type }: StackSource): string {
  const [policy, restart = 'no'] = [mappingOf(service.deploy).restart_policy, textAt(service, 'restart')];
  const condition = textAt(policy, 'condition');
  if (type === 'swarm') return condition ?? (!policy && restart.startsWith('on-failure') ? 'on-failure' : 'any');
  if (!policy) return restart === 'false' ? 'no' : restart;
  const attempts = Number(textAt(policy, 'max_attempts'));
  const name = condition === 'any' ? 'always' : condition === 'none' ? 'no' : (condition ?? UNKNOWN);
  return attempts ? `${name}:${attempts}` : name;
}

const capability = (name: Plain): string => String(name).toUpperCase().replace(/^CAP_/, '');
const unspaced = (text: Plain): string => String(text).replaceAll(' ', '');

const COMPARISONS: Readonly<Record<string, Comparison>> = {
  image(service, { image: runs }, { source }) {
    const image = textAt(service, 'image');
    if (!image || (isImageId(image) && runs.includes(image))) return false;
    // Swarm adds the digest that the tag stood for.
    const named = source.type === 'swarm' && !image.includes('@') ? runs.replace(/@.*/, '') : runs;
    if (canonicalImage(image) === canonicalImage(named)) return false;
    return either(shortImage(named), shortImage(image)) || (isKnown(image) && 'another digest');
  },
  variables(service, { variables: { all, own } }, { source }) {
    const values = variableValues(source);
    const written = Object.entries(mappingOf(service.environment)).map(
      ([name, text]) => [name, text ?? values.get(name)] as const,
    );
    // Portainer writes the stack's variables to stack.env. What another such file holds is not known.
    const files = listOf(service.env_file).map((each) => textAt(each, 'path'));
    const isOwnFile = files.join() === './stack.env' && !source.isFileFixed;
    const filed = isOwnFile ? [...values.keys()].map((name) => [name, undefined] as const) : [];
    return entries(all, files.length === 0 || isOwnFile ? own.keys() : [], new Map([...filed, ...written]));
  },
  storage(service, { service: name, mounts: has }, { stack, source }) {
    const project = projectOf(source);
    const written = declaredMounts(source, stack, name).filter(({ kind }) => kind !== 'none');
    const isMounted = (wanted: DeclaredMount): boolean =>
      has.some((mount) => {
        if (mount.path !== wanted.path || (!wanted.lender && wanted.isReadOnly !== Boolean(mount.isReadOnly)))
          return false;
        if (wanted.kind === 'anonymous') return isAnonymous(mount) || mount.name === '';
        const isResolved = !isRelative(wanted) && !wanted.name.startsWith('~') && isKnown(wanted.name);
        return mount.kind === wanted.kind && (!isResolved || posix.join(mount.name, '.') === wanted.name);
      });
    const filePaths = (['configs', 'secrets'] as const).flatMap((section) =>
      listOf(service[section]).map((each) =>
        posix.resolve(
          section === 'secrets' ? '/run/secrets' : '/',
          textAt(each, 'target') ?? textAt(each, 'source') ?? '',
        ),
      ),
    );
    const paths = new Set([...written.map(({ path }) => path), ...filePaths]);
    const mayHaveMore = listOf(service.volumes_from).length > 0 || service.use_api_socket || project.mayHaveMore;
    const others = written.filter((each) => !isMounted(each)).map(({ path }) => path);
    const isThere = (path: string): boolean => has.some((mount) => mount.path === path);
    return (
      isKnown([...paths]) &&
      changes(
        mayHaveMore ? [] : has.flatMap((mount) => (isAnonymous(mount) || paths.has(mount.path) ? [] : mount.path)),
        others.filter((path) => !isThere(path)),
        others.filter(isThere),
      )
    );
  },
  ports(service, { service: name, ports: has }, { source }) {
    const written = (servicesOf(source).find((each) => each.name === name)?.ports ?? []).flatMap(
      ({ address, from, to, protocol }) =>
        Array.from(
          { length: to - from + 1 },
          (_, index) => `${source.type === 'swarm' || !address ? '' : `${address}:`}${from + index}/${protocol}`,
        ),
    );
    // None is written for a network on which Docker publishes none, but the container keeps the wish.
    const isMoot = written.length === 0 && listOf(service.ports).length > 0;
    return has && !isMoot && isKnown(service.ports) && members(has, written);
  },
  networks(service, { networks: has, networkMode }, { stack, source }) {
    const mode = source.type === 'swarm' ? undefined : textAt(service, 'network_mode');
    if (!has) return false;
    if (mode && /^(service|container):/.test(mode)) return members(has, []);
    if (mode)
      return (
        either(networkMode ?? mode, mode) ||
        (isKnown(mode) &&
          members(
            has.filter((name) => name !== mode.replace(/^default$/, 'bridge')),
            [],
          ))
      );
    const keys = Object.keys(mappingOf(service.networks));
    const written = (keys.length > 0 ? keys : ['default']).map((key) =>
      engineName(stack, key, projectOf(source).networks.get(key)),
    );
    return members(has, written);
  },
  command: (service, running) =>
    (['command', 'entrypoint'] as const).some(
      (key) =>
        isKnown(service[key]) &&
        bare(listOf(service[key])) !== bare(running[key][bare(listOf(service[key])) ? 'all' : 'own']),
    ) && 'changed',
  labels: (service, running) =>
    labels(service.labels, service.label_file ? { ...running.labels, own: {} } : running.labels),
  'service labels': (service, { serviceLabels: all }) =>
    all && labels(mappingOf(service.deploy).labels, { all, own: all }),
  user: (service, { user }) => either(user[service.user ? 'all' : 'own'] || 'none', textAt(service, 'user') ?? 'none'),
  name: (service, { name }) => name && either(name, textAt(service, 'container_name') ?? name),
  privileges: (service, { isPrivileged }) =>
    isPrivileged !== undefined &&
    isKnown(service.privileged) &&
    either(
      isPrivileged ? 'privileged' : 'not privileged',
      isOn(service, 'privileged') ? 'privileged' : 'not privileged',
    ),
  capabilities: (service, { capabilities }) =>
    members(capabilities.map(capability), listOf(service.cap_add).map(capability)),
  read_only: (service, { isReadOnly }) =>
    isKnown(service.read_only) && either(String(isReadOnly), String(isOn(service, 'read_only'))),
  'restart policy': (service, { restart }, { source }) => either(restart, writtenRestart(service, source)),
  placement: (service, { constraints }) =>
    constraints &&
    members(
      constraints.map(unspaced),
      listOf(mappingOf(mappingOf(service.deploy).placement).constraints).map(unspaced),
    ),
  limits: (service, { limits }) =>
    (Object.keys(LIMITS) as Limit[]).flatMap((limit) => limitDifference(limit, service, limits[limit])).join('; '),
};

export function differences(running: Running, file: StackFile): Difference[] {
  const service = projectOf(file.source).services.get(running.service) ?? {};
  return Object.entries(COMPARISONS).flatMap(([setting, compare]) => {
    const how = compare(service, running, file);
    return how ? { setting, how } : [];
  });
}

const FROM_PORTAINER = /^(PWD|HOME|PATH|HOSTNAME|COMPOSE_PROJECT_NAME|PORTAINER_\w+)$/;

/** Marks the variables that may have had a value which we cannot see: from Portainer's process, or a repository's .env. */
export function withUnseenVariables(source: StackSource): StackSource {
  const values = variableValues(source);
  const names = new Set(source.file.split('\n').flatMap(referencedNames));
  const unseen = [...names].filter((name) => !values.has(name) && (source.isFileFixed || FROM_PORTAINER.test(name)));
  return { ...source, variables: [...unseen.map((name) => ({ name, value: UNKNOWN })), ...(source.variables ?? [])] };
}
