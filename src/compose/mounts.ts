// What a file says that each service mounts.

import { posix } from 'node:path';
import type { Mapping } from './plain.ts';
import { isOn, listOf, mappingOf, textAt } from './plain.ts';
import type { Project } from './project.ts';
import { engineName, projectOf, volumeLenders } from './project.ts';
import type { StackSource } from './variables.ts';
import { variableValues } from './variables.ts';

export interface DeclaredMount {
  readonly path: string;
  /** `anonymous` gets a new volume, and `none` is memory or an image, which stores nothing. */
  readonly kind: 'volume' | 'folder' | 'anonymous' | 'none';
  /** Docker's name of the volume, or the path as the file has it, which may start with a dot. */
  readonly name: string;
  readonly subpath?: string;
  readonly isReadOnly: boolean;
  /** For a volume: its key under the top-level `volumes:`. */
  readonly key?: string;
  /** The service that it comes from, through `volumes_from`. */
  readonly lender?: string;
}

export const isRelative = ({ kind, name }: DeclaredMount): boolean => kind === 'folder' && name.startsWith('.');

export function declaredMounts(source: StackSource, stack: string, service: string): DeclaredMount[] {
  const { services, volumes } = projectOf(source);
  const own = (name: string): DeclaredMount[] => [
    ...listOf(services.get(name)?.tmpfs).map((each) => inMemory(textAt(each) ?? '')),
    ...listOf(services.get(name)?.volumes).map((each) => declared(mappingOf(each), stack, volumes)),
  ];
  const lenders = new Set(volumeLenders(services.get(service)));
  for (const lender of lenders) for (const next of volumeLenders(services.get(lender))) lenders.add(next);
  const lent = [...lenders].reverse().flatMap((lender) => own(lender).map((mount) => ({ ...mount, lender })));
  return [...new Map([...lent, ...own(service)].map((mount) => [mount.path, mount])).values()];
}

const inMemory = (entry: string): DeclaredMount => ({
  path: posix.join(entry.split(':')[0] ?? '', '.'),
  kind: 'none',
  name: '',
  isReadOnly: false,
});

function declared(mount: Mapping, stack: string, volumes: Project['volumes']): DeclaredMount {
  const [source, type = 'volume'] = [textAt(mount, 'source'), textAt(mount, 'type')];
  const common = { path: textAt(mount, 'target') ?? '', isReadOnly: isOn(mount, 'read_only') };
  if (type === 'bind')
    return {
      ...common,
      kind: 'folder',
      name: posix.isAbsolute(source ?? '') ? posix.join(source ?? '', '.') : (source ?? ''),
    };
  if (type !== 'volume') return { ...common, kind: 'none', name: '' };
  if (!source) return { ...common, kind: 'anonymous', name: '' };
  const name = engineName(stack, source, volumes.get(source));
  return { ...common, kind: 'volume', name, key: source, subpath: textAt(mount, 'volume', 'subpath') };
}

export interface DeclaredFile {
  readonly path: string;
  readonly section: 'configs' | 'secrets';
  readonly key: string;
  /** Compose writes it into the container, since no file on the host holds it. */
  readonly isInjected: boolean;
  readonly content: string | undefined;
}

/** A service's configs and secrets. */
export function declaredFiles(source: StackSource, service: string): DeclaredFile[] {
  const project = projectOf(source);
  return (['configs', 'secrets'] as const).flatMap((section) =>
    listOf(project.services.get(service)?.[section]).map((reference) => {
      const key = textAt(reference, 'source') ?? '';
      const definition = project[section].get(key);
      const [variable, content] = [textAt(definition, 'environment'), textAt(definition, 'content')];
      return {
        ...{ section, key, isInjected: Boolean(variable || content) },
        path: posix.resolve(section === 'secrets' ? '/run/secrets' : '/', textAt(reference, 'target') ?? key),
        content: variable ? variableValues(source).get(variable) : content,
      };
    }),
  );
}

export const injectedFiles = (source: StackSource, service: string): Pick<DeclaredFile, 'path' | 'content'>[] =>
  declaredFiles(source, service).flatMap(({ path, content, isInjected }) => (isInjected ? { path, content } : []));
