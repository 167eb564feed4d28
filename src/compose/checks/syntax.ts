// What keeps a text from being read as a stack file at all.

import { parseTemplate, references } from '../interpolation.ts';
import { pastedFileCause } from '../pasted-file.ts';
import { projectOf, treesOf } from '../project.ts';
import { isManifest, manifestObjects } from '../services.ts';
import { type Problem, readTree, type Tree } from '../tree.ts';
import { unfolded } from '../unfold.ts';
import { type StackSource, variableValues } from '../variables.ts';
import type { CheckOptions } from './options.ts';

const CONTROL_CHARACTER = /(?![\t\n\r\x85])\p{Cc}/u;
/** Go's parser rejects such a line even when it is blank or a comment, unless a comment comes before it. */
const TAB_LINE = /^\t(?<=^ *[^#\s][^#\n]*\n[ \r\n]*\t)/m;
/** Swarm has no `${A:+b}`, and no `$` that stands for itself. The last group is such a `$`. */
const SWARM_DOLLAR = /\$(?:[a-z_]\w*(?::?[-?][^}]*)?|\{[a-z_]\w*(?::?[-?][^}]*)?\}|(\$)|())/gi;

export function syntaxProblems({ file, type }: StackSource): Problem[] {
  const tree = readTree(file);
  const cause = pastedFileCause(file);
  if (cause) return [cause];
  if (tree.problems.length > 0) return tree.problems;
  const control = file.search(CONTROL_CHARACTER);
  if (control >= 0)
    return [{ text: 'a control character, which YAML forbids (remove it)', line: tree.lineAt(control) }];
  const tab = file.includes('\n\t') ? unfolded(file).search(TAB_LINE) : -1;
  if (tab >= 0) return [{ text: 'a tab as indentation: use spaces', line: tree.lineAt(tab) }];
  if (type === 'kubernetes') return manifestProblems(file);
  if (isManifest(file)) return [{ text: 'it is a Kubernetes manifest, and this is a Docker stack' }];
  const [empty] = type === 'compose' && tree.roots.length > 0 ? tree.emptyDocuments : [];
  return empty === undefined ? [] : [{ text: 'a --- with nothing after it (remove it)', line: tree.lineAt(empty) }];
}

function manifestProblems(file: string): Problem[] {
  if (!isManifest(file)) return [{ text: 'it is not a Kubernetes manifest (no apiVersion and kind)' }];
  return manifestObjects(file).flatMap(({ apiVersion, kind, name }, index) =>
    apiVersion && kind && name ? [] : { text: `object ${index + 1} lacks apiVersion, kind or metadata.name` },
  );
}

/** A file that declares no service, other files that cannot be read, and `${…}` that cannot be filled in. */
export function readingProblems(source: StackSource, { isPartial }: CheckOptions): Problem[] {
  const project = projectOf(source);
  const paths = new Map(
    [...project.deployed, ...[...project.definitions.values()].flat()].map(({ document }) => [
      document.tree,
      document.path,
    ]),
  );
  const problems = treesOf(project).flatMap((tree) =>
    [...tree.problems, ...templateProblems(tree, source)].map((each) => ({ ...each, path: paths.get(tree) })),
  );
  const main = readTree(source.file);
  const mayHaveServices = main.roots.some((root) => main.pair(root, 'services') ?? main.pair(root, 'include'));
  const isEmpty = project.services.size + project.broken.length === 0 && !project.mayHaveMore && !isPartial;
  if (!isEmpty || problems.length > 0) return problems;
  return [
    {
      text: mayHaveServices
        ? 'it has no service under services: (check the indentation)'
        : 'it has no services: section',
    },
  ];
}

function templateProblems(tree: Tree, source: StackSource): Problem[] {
  const values = variableValues(source);
  const isSwarm = source.type === 'swarm';
  return tree.templates.flatMap(({ text, node }) => {
    const line = (): number => tree.lineAt(node.range?.[0]);
    if (isSwarm ? isMalformedForSwarm(text) : !parseTemplate(text))
      return { text: 'a malformed ${…} (write $$ for a literal $)', line: line() };
    // Swarm takes a default as it is written, and forgets a failure when another variable follows.
    const judged = isSwarm ? references(text).filter((_, __, all) => all.length === 1) : references(text);
    return judged
      .filter(
        ({ name, operator }) => (operator === '?' && !values.has(name)) || (operator === ':?' && !values.get(name)),
      )
      .map(({ name }) => ({ text: `\${${name}} is required, and has no value (give one with set_env)`, line: line() }));
  });
}

/** Its loader forgets a failure when a variable follows in the same value. */
function isMalformedForSwarm(text: string): boolean {
  const last = [...text.matchAll(SWARM_DOLLAR)].findLast(([, escaped]) => !escaped);
  return last?.[2] !== undefined;
}
