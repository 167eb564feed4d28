// Unknown keys and wrong values, in every file that was read.

import { type Document, definitionNode, projectOf } from '../project.ts';
import { remembering } from '../remembering.ts';
import type { Problem } from '../tree.ts';
import { type StackSource, variableValues } from '../variables.ts';
import { COMPOSE_FILE, COMPOSE_SERVICE } from './compose-shape.ts';
import type { CheckOptions } from './options.ts';
import { SWARM_FILE } from './swarm-shape.ts';
import { Walk } from './walk.ts';

export function shapeProblems(source: StackSource, options: CheckOptions): Problem[] {
  const { deployed, definitions } = projectOf(source);
  const isSwarm = source.type === 'swarm';
  const file = isSwarm ? SWARM_FILE : COMPOSE_FILE;
  const values = variableValues(source);
  const walks: Walk[] = [];
  const walkOf = remembering((document: Document) => {
    const walk = new Walk(document, {
      ...options,
      values,
      readsDatesAsText: isSwarm || options.isOlderCompose || options.isNewerCompose,
    });
    walks.push(walk);
    return walk;
  });
  for (const { document, isOverride } of deployed) {
    // Swarm reads only the first document of a file.
    if (isSwarm && document.root !== document.tree.roots[0]) continue;
    walkOf(document).visit(document.root, file, '', isOverride);
  }
  // Of a file that is only extended, Compose judges no more than the services that are taken from it.
  for (const definition of isSwarm ? [] : [...definitions.values()].flat())
    walkOf(definition.document).visit(definitionNode(definition), COMPOSE_SERVICE, `services.${definition.name}`, true);
  return walks.flatMap(({ problems }) => problems);
}
