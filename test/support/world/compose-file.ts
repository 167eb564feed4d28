// Reading a Compose file, for Compose and for Swarm. It shares no code with the product, which it is a check on.
import { posix } from 'node:path';
import { parse } from 'yaml';
import { fail, isMap, mapValues, splitPair } from './core.ts';

function interpolate(value, variables) {
  if (Array.isArray(value)) return value.map((each) => interpolate(each, variables));
  if (isMap(value)) return mapValues(value, (each) => interpolate(each, variables));
  if (typeof value !== 'string') return value;
  return value.replace(/\$(?:\$|(\w+)|\{(\w+)(?:(:?)([-?+])([^}]*))?\})/g, (all, bare, braced, colon, sign, other) => {
    if (all === '$$') return '$';
    const found = variables[bare ?? braced];
    const isSet = colon ? Boolean(found) : found !== undefined;
    if (sign === '?' && !isSet) fail(500, `required variable ${braced} is missing a value: ${other}`);
    if (sign === '+') return isSet ? other : '';
    return sign === '-' && !isSet ? other : (found ?? '');
  });
}

function dotenv(text) {
  const pairs = text.split('\n').filter((line) => /^\w+=/.test(line));
  return Object.fromEntries(pairs.map(splitPair).map(([name, value]) => [name, unquoted(value)]));
}

/** Portainer writes variables to an env file as they are, so Compose reads their quotes and comments. */
const unquoted = (value) => /^(['"])(.*)\1$/s.exec(value)?.[2] ?? value.replace(/\s+#.*/, '').trim();

/** Compose takes both `a: b` and `- a=b`. */
const asMap = (given) => (Array.isArray(given) ? Object.fromEntries(given.map(splitPair)) : (given ?? {}));
export const asLabels = (given) => mapValues(asMap(given), (value) => String(value ?? ''));

function portOf(entry) {
  if (isMap(entry))
    return { ip: entry.host_ip, published: entry.published, target: entry.target, protocol: entry.protocol ?? 'tcp' };
  const [numbers, protocol = 'tcp'] = String(entry).split('/');
  const [target, published, ip] = numbers.split(':').reverse();
  return { ip, published, target, protocol };
}

function mountOf(entry, folder, volumes) {
  const [source, target, mode] = isMap(entry)
    ? [entry.source, entry.target, entry.read_only && 'ro']
    : [...(entry.includes(':') ? [] : ['']), ...entry.split(':')];
  const mount = { Type: 'volume', Target: target, ...(/\bro\b/.test(mode) && { ReadOnly: true }) };
  if (!source) return { ...mount, Type: entry.type ?? 'volume' };
  if (/^[./]/.test(source)) return { ...mount, Type: 'bind', Source: posix.resolve(folder, source) };
  return { ...mount, Source: (volumes[source] ?? fail(500, `a service refers to undefined volume ${source}`)).name };
}

/** The file with its variables filled in, and each short form in its long one. */
export function loadProject({ Name: name, Type, Env, EntryPoint, ProjectPath, files }) {
  const text = files[EntryPoint] ?? fail(500, `open ${EntryPoint}: no such file or directory`);
  const beside = (path) => files[posix.join(posix.dirname(EntryPoint), path)];
  const isSwarm = Type === 1;
  const own = Object.fromEntries((Env ?? []).map(({ name, value }) => [name, isSwarm ? value : unquoted(value)]));
  const variables = { ...(!isSwarm && dotenv(beside('.env') ?? '')), ...own };
  let parsed;
  try {
    parsed = parse(text, { merge: true });
  } catch (error) {
    fail(500, `yaml: ${error.code}`);
  }
  const file = interpolate(parsed, variables);
  if (!isMap(file?.services)) fail(500, 'the file has no services');
  const named = (section) =>
    mapValues(section, (each, key) => ({
      ...each,
      key,
      name: each?.name ?? (each?.external ? key : `${name}_${key}`),
    }));
  const [volumes, networks] = [named(file.volumes), named({ default: null, ...file.networks })];
  const envFile = (path) =>
    path === 'stack.env' ? variables : dotenv(beside(path) ?? fail(500, `env file ${path} not found`));

  const services = mapValues(file.services, (service, key) => {
    if (!service?.image) fail(500, `service "${key}" has no image`);
    const environment = Object.assign({}, ...[service.env_file ?? []].flat().map(envFile), asMap(service.environment));
    const joined = service.network_mode ? {} : asMap(service.networks ?? ['default']);
    return {
      ...service,
      key,
      environment: Object.entries(environment)
        .flatMap(([variable, value]) =>
          (value ?? variables[variable]) === undefined ? [] : `${variable}=${value ?? variables[variable]}`,
        )
        .sort(),
      command: typeof service.command === 'string' ? service.command.split(' ') : service.command,
      labels: asLabels(service.labels),
      ports: (service.ports ?? []).map(portOf),
      volumes: (service.volumes ?? []).map((each) => mountOf(each, posix.join(ProjectPath, EntryPoint, '..'), volumes)),
      networks: Object.keys(joined).map(
        (each) => networks[each] ?? fail(500, `a service refers to undefined network ${each}`),
      ),
      depends_on: mapValues(asMap(service.depends_on), (each) => each?.condition ?? 'service_started'),
      replicas: Number(service.deploy?.replicas ?? 1),
    };
  });
  return { name, services, volumes, secrets: named(file.secrets), configs: named(file.configs), beside };
}
