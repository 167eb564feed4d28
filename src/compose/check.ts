import { refuse } from '../base/errors.ts';
import { some } from '../output/format.ts';
import { neighbourProblems } from './checks/neighbours.ts';
import type { CheckOptions } from './checks/options.ts';
import { referenceProblems } from './checks/references.ts';
import { settingProblems } from './checks/settings.ts';
import { shapeProblems } from './checks/shapes.ts';
import { Subject } from './checks/subject.ts';
import { readingProblems, syntaxProblems } from './checks/syntax.ts';
import { interpolate, references, UNKNOWN } from './interpolation.ts';
import { withStrayCharacters } from './pasted-file.ts';
import { refuseProblems } from './problems.ts';
import { remembering } from './remembering.ts';
import { type Problem, readTree } from './tree.ts';
import { type StackSource, variableValues } from './variables.ts';

export type { CheckOptions };

const SET_BY_PORTAINER = /^(PORTAINER_|COMPOSE_PROJECT_NAME$)/;
const ON_SWARM = 'Swarm reads an older format than Compose. Correct it, or run it as a Compose stack.';

/** Names that the file needs and that have neither a value nor a default. Compose makes each an empty string. */
export function unsetVariables(source: StackSource): string[] {
  if (source.type === 'kubernetes') return [];
  const values = variableValues(source);
  const unset = new Set<string>();
  for (const { text } of readTree(source.file).templates) interpolate(text, values, (name) => unset.add(name));
  return [...unset].filter((name) => !SET_BY_PORTAINER.test(name));
}

/** Refuses a file that would fail to deploy, or would deploy with a variable silently empty. */
export function checkSource(source: StackSource, options: CheckOptions = {}): void {
  const { before, hasUnseenVariables, mayRunOnSwarm } = options;
  const passesAs = (type: 'compose' | 'swarm'): boolean =>
    newProblems({ ...source, type }, { ...options, before: before && { ...before, type } }).length === 0;
  const problems = newProblems(source, options);
  if (problems.length > 0 && !(mayRunOnSwarm && source.type === 'compose' && passesAs('swarm'))) {
    const isForCompose = source.type === 'swarm' && passesAs('compose');
    refuseProblems(withStrayCharacters(problems, source.file), isForCompose ? ON_SWARM : undefined);
  }
  const unset = hasUnseenVariables ? [] : onlyNew(unsetVariables, String, source, before);
  if (unset.length > 0)
    refuse(
      `The file uses ${some(
        unset.map((name) => `\${${name}}`),
        50,
      )}, which would be unset.`,
      `Nothing was changed. Give ${source.variables ? 'a value with set_env, or ' : ''}a default (\${NAME:-value}), or write $$ for a literal $.`,
    );
}

/** The problems of the first stage that has any, since those of later ones would mostly follow from them. */
function newProblems(source: StackSource, options: CheckOptions): Problem[] {
  const added = (find: (source: StackSource) => Problem[]): Problem[] =>
    onlyNew(find, ({ text }) => text, source, options.before);
  const unreadable = added(syntaxProblems);
  if (unreadable.length > 0 || source.type === 'kubernetes' || readTree(source.file).problems.length > 0)
    return unreadable;
  const judged = remembering((each: StackSource) => withUnknownVariables(each, options));
  for (const stage of [readingProblems, shapeProblems, projectProblems]) {
    const problems = added((each) => stage(judged(each), { ...options, hasStackEnv: hasStackEnv(each, options) }));
    if (problems.length > 0) return problems;
  }
  return [];
}

function projectProblems(source: StackSource, options: CheckOptions): Problem[] {
  if (options.isPartial) return [];
  const subject = new Subject(source, options);
  return [...neighbourProblems(subject), ...referenceProblems(subject), ...settingProblems(subject)];
}

const hasStackEnv = ({ type, variables }: StackSource, options: CheckOptions): boolean =>
  options.hasStackEnv ?? (type === 'compose' && Boolean(variables?.length));

/**
 * The source with UNKNOWN for each variable whose value we cannot tell, so that nothing made from it is judged. One
 * that is simply unset counts too: that it is unset is the better thing to say.
 */
function withUnknownVariables(source: StackSource, { hasUnseenVariables }: CheckOptions): StackSource {
  const values = variableValues(source);
  const mentions = (file: string): ReturnType<typeof references> =>
    readTree(file).templates.flatMap(({ text }) => references(text));
  const own = mentions(source.file);
  const required = new Set(own.flatMap(({ name, operator }) => (operator?.endsWith('?') ? name : [])));
  const others = Object.entries(source.files ?? {}).filter(([path]) => !/\.env$/.test(path));
  const unknown = new Set([
    ...unsetVariables(source).filter((name) => !required.has(name)),
    ...own.flatMap(({ name }) => (hasUnseenVariables || SET_BY_PORTAINER.test(name) ? name : [])),
    // Other files may have a .env of their own.
    ...others.flatMap(([, file]) => mentions(file).map(({ name }) => name)),
  ]);
  const added = [...unknown].flatMap((name) => (values.has(name) ? [] : { name, value: UNKNOWN }));
  return added.length > 0 ? { ...source, variables: [...(source.variables ?? []), ...added] } : source;
}

function onlyNew<T>(
  find: (source: StackSource) => T[],
  keyOf: (item: T) => string,
  source: StackSource,
  before?: StackSource,
): T[] {
  const found = find(source);
  const old = new Set(before && found.length > 0 ? find(before).map(keyOf) : []);
  return found.filter((item) => !old.has(keyOf(item)));
}
