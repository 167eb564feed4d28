import { escapeDollars, interpolate, referencedNames } from '../../compose/interpolation.ts';
import { applySplices, replaceNode, scalarSource } from '../../compose/splice.ts';
import { readTree } from '../../compose/tree.ts';
import { type StackSource, variableValues } from '../../compose/variables.ts';

/**
 * Writes a source's variables into its file, since an edge stack on Community Edition has none of its own. A value that
 * also needs one of the agent's, such as PORTAINER_EDGE_ID, is left as it is.
 */
export function inlineVariables(source: StackSource): StackSource {
  const values = variableValues(source);
  const splices = readTree(source.file).templates.flatMap(({ text, node }) => {
    const names = referencedNames(text);
    const isOurs = names.some((name) => values.has(name)) && !names.some((name) => name.startsWith('PORTAINER_'));
    return isOurs ? replaceNode(source.file, node, scalarSource(escapeDollars(interpolate(text, values)), node)) : [];
  });
  return { type: source.type, file: applySplices(source.file, splices) };
}
