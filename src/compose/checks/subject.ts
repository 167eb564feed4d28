// What the rules about a whole project are given.

import { isNode } from 'yaml';
import { UNKNOWN, type Values } from '../interpolation.ts';
import type { Mapping } from '../plain.ts';
import { definitionNode, isFromRepository, type Project, projectOf, type Section, treesOf } from '../project.ts';
import { activeIn } from '../services.ts';
import type { Problem } from '../tree.ts';
import { type StackSource, variableValues } from '../variables.ts';
import type { CheckOptions } from './options.ts';

export const isKnown = (text: string): boolean => !text.includes(UNKNOWN);

export class Subject {
  readonly project: Project;
  /** The services that are sure to be deployed, and that are known in full. */
  readonly services: ReadonlyMap<string, Mapping>;
  /** A repository's `.env` is read only when the file needs it, so it may set what else Compose looks for. */
  readonly mayHaveMoreVariables: boolean;
  readonly isSwarm: boolean;
  readonly values: Values;
  private words?: Set<string>;

  constructor(
    readonly source: StackSource,
    readonly options: CheckOptions,
  ) {
    this.project = projectOf(source);
    this.values = variableValues(source);
    this.isSwarm = source.type === 'swarm';
    this.mayHaveMoreVariables = Boolean(options.hasUnseenVariables) || isFromRepository(source);
    const isActive = activeIn(source);
    const { services, partial } = this.project;
    this.services = new Map([...services].filter(([name, service]) => !partial.has(name) && isActive(service)));
  }

  /** A name or a path, if it is written in a file. One that a variable gives could be a secret. */
  shown(name: string): string {
    this.words ??= new Set(treesOf(this.project).flatMap(({ file }) => file.match(/[\w.-]+/g) ?? []));
    const isWritten = name.split('/').every((word) => /^\.*$/.test(word) || this.words?.has(word));
    return isWritten && name.length < 200 ? name.replace(/^\.\/(?=.)/, '') || '""' : '(a name that is not shown)';
  }

  /** A problem of a service, at the line of `key` where it has one. */
  ofService(name: string, key: string, text: string): Problem {
    const definitions = this.project.definitions.get(name) ?? [];
    const holder = definitions.findLast((each) => each.document.tree.pair(definitionNode(each), key));
    const definition = holder ?? definitions.at(-1);
    const problem = { text: `service ${name} ${text}` };
    if (!definition) return problem;
    const { tree, root, path } = definition.document;
    const pair = tree.pair(definitionNode(definition), key) ?? tree.pair(tree.get(root, 'services'), definition.name);
    return { ...problem, path, line: tree.lineAt(isNode(pair?.key) ? pair.key.range?.[0] : 0) };
  }

  /** A problem of a top-level volume, network, config or secret. */
  ofDeclared(section: Section, name: string, text: string): Problem {
    const places = this.project.deployed.flatMap(({ document: { tree, root, path } }) => {
      const key = tree.pair(tree.get(root, section), name)?.key;
      return isNode(key) ? { path, line: tree.lineAt(key.range?.[0]) } : [];
    });
    return { text: `${section.slice(0, -1)} ${name} ${text}`, ...places.at(-1) };
  }
}
