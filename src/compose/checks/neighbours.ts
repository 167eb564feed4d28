// Files that a stack expects beside its own. Unless it is from git, Portainer writes none there but stack.env.

import { isAbsolute, isRemote, relativeTo } from '../merge.ts';
import { listOf, type Mapping, mappingOf, textAt } from '../plain.ts';
import { isExternal, isFromRepository } from '../project.ts';
import { keysUsed } from '../readers.ts';
import type { Problem } from '../tree.ts';
import { isKnown, type Subject } from './subject.ts';

const STACK_ENV = './stack.env';
const ABSENT = 'which is not there, as only a stack from git has other files';
/** The folder of another stack, or one outside those of stacks: either may hold anything. */
const ELSEWHERE = /^\.\.\/(\.\.|\d+)(\/|$)/;

const isBeside = (path: string): boolean =>
  isKnown(path) && !isAbsolute(path) && !isRemote(path) && !ELSEWHERE.test(path);

export function neighbourProblems(subject: Subject): Problem[] {
  if (isFromRepository(subject.source) || subject.options.hasUnseenVariables) return [];
  const referred = subject.project.unread.filter(isBeside).map((path) => ({
    text: `include or extends names ${subject.shown(path)}, ${ABSENT} (copy its services into this file, or deploy from a repository)`,
    line: lineOf(subject, path),
  }));
  const ofServices = [...subject.services].flatMap(([name, service]) =>
    missingFor(subject, service).map(([key, text]) => subject.ofService(name, key, text)),
  );
  return [...referred, ...ofServices, ...missingSources(subject)];
}

function lineOf({ source }: Subject, path: string): number | undefined {
  const index = source.file.split('\n').findIndex((line) => line.split('#')[0]?.includes(path.replace(/^\.\//, '')));
  return index < 0 ? undefined : index + 1;
}

function missingFor(subject: Subject, service: Mapping): [key: string, text: string][] {
  const envFiles = listOf(service.env_file)
    .filter(
      (file) => !/^(false|no?|off)$/i.test(textAt(file, 'required') ?? '') && isKnown(textAt(file, 'required') ?? ''),
    )
    .flatMap((file) => missingEnvFile(subject, textAt(file, 'path') ?? '') ?? []);
  const labelFiles = listOf(service.label_file)
    .map((file) => relativeTo('.', textAt(file) ?? ''))
    .filter((path) => isBeside(path) && path !== STACK_ENV)
    .map((path) => `reads the label_file ${subject.shown(path)}, ${ABSENT} (write them under labels:)`);
  const found = [
    ...envFiles.map((text): [string, string] => ['env_file', text]),
    ...labelFiles.map((text): [string, string] => ['label_file', text]),
  ];
  // Swarm ignores build. For Compose, Portainer builds even an image that the host has.
  if (service.build && !subject.isSwarm && lacksContext(mappingOf(service.build)))
    found.push([
      'build',
      `is built from a folder, ${ABSENT} (use a pushed image without build:, give a git URL as the context, or deploy from a repository)`,
    ]);
  return found;
}

function missingEnvFile(subject: Subject, path: string): string | undefined {
  if (!isBeside(path)) return undefined;
  const { isSwarm, source, options } = subject;
  const onSwarm = 'list each variable under environment: as NAME: ${NAME}';
  if (path !== STACK_ENV) {
    const fix = isSwarm ? onSwarm : 'give its text as set_env, and write env_file: stack.env';
    return `reads the env_file ${subject.shown(path)}, ${ABSENT} (${fix})`;
  }
  if (options.hasStackEnv) return undefined;
  if (isSwarm) return `reads stack.env, which Portainer does not write for a Swarm stack (${onSwarm})`;
  const fix = source.variables
    ? 'give one with set_env, or remove that env_file'
    : 'write the values under environment:';
  return `reads stack.env, which Portainer writes only for a stack that has a variable (${fix})`;
}

/** The stack's own folder is there, and will do for a Dockerfile that is not in it. */
function lacksContext(build: Mapping): boolean {
  const [context = '.', dockerfile = 'Dockerfile'] = [textAt(build, 'context'), textAt(build, 'dockerfile')];
  const hasDockerfile = Boolean(build.dockerfile_inline) || !isBeside(dockerfile);
  return isBeside(context) && !(/^[./]+$/.test(context) && hasDockerfile);
}

/** Swarm's are read by Portainer. Compose mounts them from the host, where one can be put once the stack has a folder. */
function missingSources(subject: Subject): Problem[] {
  const { project, isSwarm, services, options } = subject;
  if (!isSwarm && options.before) return [];
  return (['secrets', 'configs'] as const).flatMap((section) => {
    const used = new Set([...services.values()].flatMap((service) => keysUsed(service, section)));
    const inline = section === 'secrets' ? 'environment: NAME with set_env' : 'content:';
    const fix = isSwarm
      ? 'create it in the Swarm, and declare it external'
      : `use ${inline}, or an absolute path on the host`;
    return [...project[section]].flatMap(([name, declared]) => {
      const path = relativeTo('.', textAt(declared, 'file') ?? '/');
      const isRead = (isSwarm || used.has(name)) && !isExternal(declared);
      if (!isRead || !isBeside(path) || path === STACK_ENV) return [];
      return subject.ofDeclared(section, name, `is the file ${subject.shown(path)}, ${ABSENT} (${fix})`);
    });
  });
}
