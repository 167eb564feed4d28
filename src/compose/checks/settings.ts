// Settings that are each well formed, and that Compose or the engine still rejects.

import { groupBy } from '../../base/collections.ts';
import { isAbsolute } from '../merge.ts';
import { isMapping, isOn, listOf, type Mapping, mappingOf, textAt } from '../plain.ts';
import { isExternal } from '../project.ts';
import { keysUsed } from '../readers.ts';
import { portsOverlap, servicesOf } from '../services.ts';
import type { Problem } from '../tree.ts';
import { CONTAINER_NAME, type Format, IMAGE, RESTART } from './formats.ts';
import { isKnown, type Subject } from './subject.ts';

/** Gives the key at fault and what is wrong, or nothing. */
type Rule = (service: Mapping, subject: Subject) => readonly [key: string, text: string] | false;

const UNITS = 'bkmgtp';
const replicasOf = (service: Mapping): number =>
  Number(textAt(service, 'scale') ?? textAt(service, 'deploy', 'replicas') ?? 1);

/** A number, or a size in bytes. NaN for anything else. */
function amount(text = '0'): number {
  const [, digits, unit = 'b'] = /^([-\d.]+) ?(?:([bkmgtp])i?b?)?$/i.exec(text) ?? [];
  return Number(digits) * 1024 ** UNITS.indexOf(unit.toLowerCase());
}

const agreesWithDeploy =
  (key: string, group: string, other: string): Rule =>
  (service) => {
    const resources = mappingOf(mappingOf(service.deploy).resources)[group];
    const [own, deployed] = [amount(textAt(service, key)), amount(textAt(resources, other))];
    const differs = isMapping(resources) && own !== 0 && Math.abs(own - deployed) > 0;
    return differs && [key, `has ${key}, which deploy.resources.${group}.${other} must then equal (set it only there)`];
  };

const bindsNothing: Rule = (service) =>
  listOf(service.volumes).some(
    (mount) => textAt(mount, 'type') === 'bind' && mappingOf(mount).source === undefined,
  ) && ['volumes', 'has a bind mount without a source'];

const LOADER_RULES: readonly Rule[] = [
  bindsNothing,
  (service) =>
    !service.image && !service.build && service.build !== '' && !service.provider && ['image', 'has no image'],
  (service) =>
    Boolean(textAt(service, 'network_mode')) &&
    Object.keys(mappingOf(service.networks)).length > 0 && [
      'network_mode',
      'has both network_mode and networks (keep one)',
    ],
  (service) =>
    Boolean(service.container_name) &&
    replicasOf(service) > 1 && ['container_name', 'has a container_name and several replicas (remove one of the two)'],
  (service) =>
    Math.abs(replicasOf(service) - Number(textAt(service, 'deploy', 'replicas'))) > 0 && [
      'scale',
      'has a scale that differs from deploy.replicas (keep one)',
    ],
  (service) => replicasOf(service) < 0 && ['deploy', 'has a negative number of replicas'],
  (service) =>
    Boolean(textAt(service, 'build', 'dockerfile') && textAt(service, 'build', 'dockerfile_inline')) && [
      'build',
      'has both dockerfile and dockerfile_inline (keep one)',
    ],
  (service) => {
    const { test } = mappingOf(service.healthcheck);
    const first = Array.isArray(test) && test.length > 0 ? String(test[0]) : 'CMD';
    const isWrong = isKnown(first) && !['CMD', 'CMD-SHELL', 'NONE'].includes(first);
    return isWrong && ['healthcheck', 'has a healthcheck.test list that does not start with CMD, CMD-SHELL or NONE'];
  },
  (service) => {
    const reserved = mappingOf(mappingOf(mappingOf(service.deploy).resources).reservations);
    const requests = [...listOf(reserved.devices), ...listOf(service.gpus)].map(mappingOf);
    return (
      requests.some((each) => each.count && each.device_ids) && [
        'deploy',
        'asks for devices by both count and device_ids (keep one)',
      ]
    );
  },
  (service) => {
    const targets = new Set(listOf(service.volumes).map((mount) => textAt(mount, 'target')));
    const paths = listOf(service.tmpfs).map((each) => String(each).split(':')[0] ?? '');
    return (
      paths.some((path) => isKnown(path) && targets.has(path)) && [
        'tmpfs',
        'has the same path in tmpfs and volumes (keep one)',
      ]
    );
  },
  (service) => {
    const [platform, built] = [textAt(service, 'platform'), listOf(mappingOf(service.build).platforms)];
    const isLeftOut = platform !== undefined && built.length > 0 && !built.includes(platform);
    return (
      isLeftOut && isKnown(platform + built.join()) && ['platform', 'has a platform that is not in build.platforms']
    );
  },
  agreesWithDeploy('cpus', 'limits', 'cpus'),
  agreesWithDeploy('mem_limit', 'limits', 'memory'),
  agreesWithDeploy('mem_reservation', 'reservations', 'memory'),
  agreesWithDeploy('pids_limit', 'limits', 'pids'),
];

const wellFormed =
  (key: string, format: Format): Rule =>
  (service) => {
    const text = textAt(service, key);
    return (
      text !== undefined &&
      isKnown(text) &&
      !format.test(text) && [key, `has an invalid ${key} (write ${format.wanted})`]
    );
  };

/** These fail only when a container is made. */
const ENGINE_RULES: readonly Rule[] = [
  wellFormed('image', IMAGE),
  wellFormed('container_name', CONTAINER_NAME),
  (service, subject) => !mappingOf(service.deploy).restart_policy && wellFormed('restart', RESTART)(service, subject),
  (service) =>
    /^(service|container):/.test(textAt(service, 'network_mode') ?? '') &&
    listOf(service.ports).length > 0 && [
      'ports',
      "has ports, and uses another container's network (publish them on that one)",
    ],
  (service, { project }) => {
    const targets = listOf(service.volumes).map((mount) => textAt(mount, 'target') ?? '/');
    if (targets.some((target) => /^.:\//.test(target) && project.volumes.has(target.charAt(0))))
      return ['volumes', 'mounts a volume with a one-letter name, which Compose takes for a Windows drive (rename it)'];
    const isRelative = (target: string): boolean => isKnown(target) && !isAbsolute(target) && !/^[a-z]:/i.test(target);
    return (
      targets.some(isRelative) && [
        'volumes',
        'mounts something at a path that does not start with / (write source:/target)',
      ]
    );
  },
  ...(['secrets', 'configs'] as const).map(
    (section): Rule =>
      (service, subject) => {
        const [text] = keysUsed(service, section).flatMap((key) => unmountable(subject, service, section, key) || []);
        return text !== undefined && [section, text];
      },
  ),
];

function unmountable(subject: Subject, service: Mapping, section: 'secrets' | 'configs', key: string): string | false {
  const declared = subject.project[section].get(key);
  const uses = `uses the ${section.slice(0, -1)} ${subject.shown(key)}`;
  if (isExternal(declared))
    return `${uses}, which is external, and only Swarm has those (give it environment or file, or deploy with type swarm)`;
  const variable = textAt(declared, 'environment');
  const isUnset = variable && isKnown(variable) && !subject.values.has(variable) && !variable.startsWith('PORTAINER_');
  if (isUnset && !subject.mayHaveMoreVariables && !subject.options.isOlderCompose)
    return `${uses}, whose variable ${subject.shown(variable)} is not set (give it with set_env)`;
  const content = variable ? subject.values.get(variable) : textAt(declared, 'content');
  const isCopied = Boolean(content) && isOn(service, 'read_only') && !subject.options.isNewerCompose;
  return isCopied && `${uses}, which Compose cannot copy into a read_only container (use file, or remove read_only)`;
}

const SWARM_RULES: readonly Rule[] = [
  bindsNothing,
  (service) => !service.image && ['image', 'has no image, and Swarm builds none'],
  (service) =>
    /^global/.test(textAt(service, 'deploy', 'mode') ?? '') &&
    Boolean(textAt(service, 'deploy', 'replicas')) && ['deploy', 'is global and has replicas (keep one)'],
  (service) =>
    isOn(service, 'healthcheck', 'disable') &&
    listOf(mappingOf(service.healthcheck).test).length > 0 && [
      'healthcheck',
      'has both test and disable in its healthcheck (keep one)',
    ],
];

export function settingProblems(subject: Subject): Problem[] {
  const ofServices = [...subject.services].flatMap(([name, service]) => {
    const rules = subject.isSwarm
      ? SWARM_RULES
      : [...LOADER_RULES, ...(replicasOf(service) > 0 && !service.provider ? ENGINE_RULES : [])];
    return rules.flatMap((rule) => {
      const found = rule(service, subject);
      return found ? subject.ofService(name, ...found) : [];
    });
  });
  // Swarm ignores container names, and may place two services on different nodes.
  const clashes = subject.isSwarm ? [] : [...namesUsedTwice(subject), ...portsUsedTwice(subject)];
  return [...ofServices, ...clashes, ...(subject.project.mayHaveMore ? [] : declarationProblems(subject))];
}

function declarationProblems(subject: Subject): Problem[] {
  const { project } = subject;
  const volumes = [...project.volumes].flatMap(([name, volume]) => {
    const key = isExternal(volume) && ['driver', 'driver_opts', 'labels'].find((each) => volume[each]);
    return key ? subject.ofDeclared('volumes', name, `is external, so it takes no ${key}`) : [];
  });
  const files = (['secrets', 'configs'] as const).flatMap((section) =>
    [...project[section]].flatMap(([name, declared]) => {
      const kinds = subject.isSwarm ? ['file'] : ['file', 'environment', ...(section === 'configs' ? ['content'] : [])];
      const count = kinds.filter((kind) => typeof declared[kind] === 'string').length;
      const isWrong = count > 1 || (count === 0 && !declared.external && !declared.driver);
      return isWrong
        ? subject.ofDeclared(section, name, `needs exactly one of ${[...kinds, 'external'].join(', ')}`)
        : [];
    }),
  );
  const renamed = (['volumes', 'networks', 'secrets', 'configs'] as const).flatMap((section) =>
    [...project[section]].flatMap(([key, declared]) => {
      const [name, old] = [textAt(declared, 'name'), textAt(declared, 'external', 'name')];
      const isWrong = name && old && name !== old && isKnown(name + old);
      return isWrong
        ? subject.ofDeclared(section, key, 'has both name and external.name (keep name, with external: true)')
        : [];
    }),
  );
  return [...volumes, ...files, ...renamed];
}

function namesUsedTwice(subject: Subject): Problem[] {
  const byName = groupBy(subject.services, ([, service]) => textAt(service, 'container_name'));
  return [...byName].flatMap(([name, [first, second]]) =>
    name && isKnown(name) && first && second
      ? subject.ofService(second[0], 'container_name', `has the same container_name as ${first[0]} (change one)`)
      : [],
  );
}

function portsUsedTwice(subject: Subject): Problem[] {
  const ports = servicesOf(subject.source)
    .filter(({ name, replicas }) => replicas > 0 && subject.services.has(name))
    .flatMap(({ name, ports }) => ports.map((port) => ({ ...port, name })))
    .filter(({ address, protocol }) => isKnown(address + protocol))
    .sort((a, b) => a.protocol.localeCompare(b.protocol) || a.from - b.from);
  return ports.flatMap((port, index) => {
    const next = ports[index + 1];
    if (!next || next.name === port.name || !portsOverlap(port, next)) return [];
    return {
      ...subject.ofService(next.name, 'ports', ''),
      text: `${port.name} and ${next.name} both publish port ${next.from}`,
    };
  });
}
