// Whether a file still describes the containers that were made from it.

import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { canonicalImage, isImageId } from '../../../base/image-reference.ts';
import type { DeclaredMount } from '../../../compose/mounts.ts';
import { declaredMounts } from '../../../compose/mounts.ts';
import type { Mapping, Plain } from '../../../compose/plain.ts';
import { isOn, listOf, mappingOf, textAt } from '../../../compose/plain.ts';
import { engineName, projectOf } from '../../../compose/project.ts';
import { servicesOf } from '../../../compose/services.ts';
import { variableValues } from '../../../compose/variables.ts';
import { hostAddress } from '../../../model/ports.ts';
import type { ServiceMount } from '../../../model/storage.ts';
import { isAnonymous, storageMounts } from '../../../model/storage.ts';
import { plural } from '../../../output/format.ts';
import { hasOwnNetwork } from '../../containers/blueprint.ts';
import type { StackVersion } from '../../data/continuity.ts';
import { imageOf } from './generate.ts';
import type { Original, Scene } from './original.ts';
import { byService, ownLabels, variablesOf } from './original.ts';
import { restartOf } from './service-settings.ts';

type Test = (service: Mapping, original: Original, file: StackVersion, scene: Scene) => boolean;

const differ = (a: Iterable<string>, b: Iterable<string>): boolean => !isDeepStrictEqual(new Set(a), new Set(b));

/** Sizes as Compose writes them: 512m, 1.5GB. */
function bytesIn(size = '0'): number {
  const [, amount, unit = ''] = /^([\d.]+) ?([kmgt]?)/i.exec(size) ?? [];
  return Math.floor(Number(amount) * 1024 ** (unit ? 'kmgt'.indexOf(unit.toLowerCase()) + 1 : 0));
}

/** A line and the arguments that it was split into differ only in blanks and quoting. */
const bare = (words: readonly Plain[]): string => words.join('').replace(/[\s"'\\]/g, '');

/** Each tells whether the container has this otherwise than the file. */
const TESTS: Readonly<Record<string, Test>> = {
  image(service, original, _, scene) {
    const image = textAt(service, 'image') ?? '';
    const runs = imageOf(original, scene);
    return canonicalImage(image) !== canonicalImage(runs) && !(isImageId(image) && runs.includes(image));
  },
  variables(service, { container, blueprint }, { source }) {
    const [has, values] = [variablesOf(container.Config.Env), variableValues(source)];
    const declared = mappingOf(service.environment);
    const isOther = ([name, text]: [string, Plain | undefined]): boolean => {
      const value = text ?? values.get(name);
      return value !== undefined && value !== has.get(name);
    };
    const own = [...variablesOf(blueprint.config.Env).keys()];
    return Object.entries(declared).some(isOther) || own.some((name) => !Object.hasOwn(declared, name));
  },
  storage(_, { service, container }, file) {
    const { secrets, configs } = projectOf(file.source);
    const files = [...secrets.values(), ...configs.values()].map((each) => textAt(each, 'file'));
    const declared = declaredMounts(file.source, file.stack, service).filter(({ kind }) => kind !== 'none');
    const has = storageMounts(container.Mounts);
    const isMounted = ({ path, kind, name, isReadOnly, lender }: DeclaredMount): boolean =>
      has.some(
        (mount) =>
          mount.path === path &&
          (Boolean(lender) || isReadOnly === Boolean(mount.isReadOnly)) &&
          (kind === 'anonymous' ? isAnonymous(mount) : mount.kind === kind && posix.join(mount.name, '.') === name),
      );
    const isDeclared = (mount: ServiceMount): boolean =>
      isAnonymous(mount) || files.includes(mount.name) || declared.some(({ path }) => path === mount.path);
    return !declared.every(isMounted) || !has.every(isDeclared);
  },
  ports(_, { service, container }, { source }) {
    const declared = servicesOf(source).find(({ name }) => name === service)?.ports ?? [];
    const bound = Object.entries(container.HostConfig.PortBindings ?? {}).flatMap(([port, bindings]) =>
      (bindings ?? []).flatMap(({ HostIp, HostPort }) =>
        Number(HostPort) ? `${hostAddress(HostIp)} ${HostPort}/${port.split('/')[1]}` : [],
      ),
    );
    const wanted = declared.flatMap(({ address, from, to, protocol }) =>
      Array.from({ length: to - from + 1 }, (_each, index) => `${address} ${from + index}/${protocol}`),
    );
    return hasOwnNetwork(container.HostConfig) && differ(wanted, bound);
  },
  networks(service, { blueprint, container }, { source, stack }) {
    const mode = textAt(service, 'network_mode');
    const has = Object.keys(blueprint.networks);
    if (mode)
      return /^(service|container):/.test(mode)
        ? has.length > 0
        : mode !== container.HostConfig.NetworkMode || has.length > 1;
    const keys = Object.keys(mappingOf(service.networks ?? { default: null }));
    return differ(
      has,
      keys.map((key) => engineName(stack, key, projectOf(source).networks.get(key))),
    );
  },
  command: (service, { container, blueprint }) =>
    (['command', 'entrypoint'] as const).some((key) => {
      const field = key === 'command' ? 'Cmd' : 'Entrypoint';
      const has = (service[key] ? container.Config : blueprint.config)[field] ?? [];
      return bare(listOf(service[key])) !== bare(has);
    }),
  labels(service, { container, blueprint }) {
    const declared = mappingOf(service.labels);
    return (
      Object.entries(declared).some(([key, value]) => (value ?? '') !== container.Config.Labels?.[key]) ||
      Object.keys(ownLabels(blueprint.config.Labels)).some((key) => !(key in declared) && !key.startsWith('desktop.'))
    );
  },
  user: (service, { container, blueprint }) =>
    textAt(service, 'user') !== ((service.user ? container.Config : blueprint.config).User || undefined),
  name: (service, { name }) => (textAt(service, 'container_name') ?? name) !== name,
  privileges: (service, { container: { HostConfig } }) =>
    isOn(service, 'privileged') !== Boolean(HostConfig.Privileged),
  // These can be changed in a running container.
  'restart policy': (service, { container }) =>
    !mappingOf(service.deploy).restart_policy &&
    (textAt(service, 'restart') ?? 'no') !== (restartOf(container.HostConfig) ?? 'no'),
  limits(service, { container: { HostConfig } }) {
    const limit = (key: string, short: string): string | undefined =>
      textAt(service, 'deploy', 'resources', 'limits', key) ?? textAt(service, short);
    const cpus = Number(limit('cpus', 'cpus') ?? 0) - (HostConfig.NanoCpus ?? 0) / 1e9;
    return bytesIn(limit('memory', 'mem_limit')) !== (HostConfig.Memory ?? 0) || Math.abs(cpus) > 0.001;
  },
};

/** The first difference, in words that hold no value. */
export function mismatch(file: StackVersion, scene: Scene): string | undefined {
  const [running, { services }] = [byService(scene), projectOf(file.source)];
  const wanted = new Map(servicesOf(file.source).map(({ name, replicas }) => [name, replicas]));
  for (const name of new Set([...wanted.keys(), ...running.keys()])) {
    const [count, replicas] = [wanted.get(name) ?? 0, running.get(name) ?? []];
    if (count !== replicas.length)
      return `${name} has ${plural(replicas.length, 'container')}, and ${count} in the file`;
    for (const [what, test] of Object.entries(TESTS))
      if (replicas.some((each) => test(services.get(name) ?? {}, each, file, scene)))
        return `${name} differs from it in its ${what}`;
  }
  return undefined;
}
