import { groupBy } from '../base/collections.ts';
import { refuse } from '../base/errors.ts';
import type { StackType, Variable } from '../model/stacks.ts';
import { dotenvTemplate, dotenvValue, parseDotenv } from './dotenv.ts';
import { escapeDollars, referencedNames, type Values } from './interpolation.ts';

/** What a stack is deployed from. */
export interface StackSource {
  readonly type: StackType;
  readonly file: string;
  /** Undefined where there is nowhere to store any, as for a Kubernetes stack or a template. */
  readonly variables?: Variable[];
  /** Other files of its repository, by their path from the main file's folder, such as `./base/db.yml`. */
  readonly files?: Readonly<Record<string, string>>;
  /** The paths of further files that are deployed over the main one. */
  readonly overrides?: readonly string[];
  /** The file lives in git, so only the variables can change. */
  readonly isFileFixed?: boolean;
}

/**
 * What to store so that the container gets `value` byte for byte. For Compose, Portainer writes `NAME=stored` into a
 * dotenv file without quoting it. For Swarm it passes variables on as they are.
 */
export function storedForm(value: string, type: StackType): string {
  if (type !== 'compose' || !/^[\s\x85"']|[\s\x85]$|[$\r\n]| #/.test(value)) return value;
  if (!/['\\\r\n]/.test(value)) return `'${value}'`;
  const escaped = escapeDollars(value).replace(/["\\]/g, '\\$&');
  return `"${escaped.replaceAll('\n', '\\n').replaceAll('\r', '\\r')}"`;
}

const valuesOf = new WeakMap<object, Values>();

/** The values that the file's `${NAME}`s receive. */
export function variableValues(source: Omit<StackSource, 'file'>): Values {
  const known = valuesOf.get(source);
  if (known) return known;
  const { type, variables = [] } = source;
  const values = new Map<string, string>();
  valuesOf.set(source, values);
  for (const { name, value } of variables) values.set(name, type === 'compose' ? dotenvValue(value, values) : value);
  return values;
}

/** The assignments of a `.env` file, in the form Portainer would store them. */
export function dotenvVariables(text: string): Variable[] {
  return parseDotenv(text).assignments.flatMap(({ name, written }) =>
    written === undefined ? [] : { name, value: written },
  );
}

/** Gives for a name: itself, and each variable whose own value is built from it. */
export function dependentsIn({ type, variables = [] }: StackSource): (name: string) => Set<string> {
  const uses = (type === 'compose' ? variables : []).flatMap(({ name, value }) =>
    referencedNames(dotenvTemplate(value)).map((used) => ({ name, used })),
  );
  const users = groupBy(uses, ({ used }) => used);
  return (name) => {
    const names = new Set([name]);
    for (const each of names) for (const user of users.get(each) ?? []) names.add(user.name);
    return names;
  };
}

/** Sets each name, or removes it for null. Keeps the order, and any field of a variable that we do not know. */
export function withValues(variables: Variable[], values: Map<string, string | null>, type: StackType): Variable[] {
  const known = new Set(variables.map(({ name }) => name));
  const added = [...values.keys()].filter((name) => !known.has(name)).map((name) => ({ name, value: '' }));
  for (const { name } of added)
    if (!/^[\w.-]+$/.test(name))
      refuse(`${JSON.stringify(name)} cannot name a stack variable.`, 'Use letters, digits and underscores.');
  return [...variables, ...added].flatMap((variable) => {
    const value = values.get(variable.name);
    if (value === null) return [];
    return value === undefined ? variable : { ...variable, value: storedForm(value, type) };
  });
}

/** A line for each variable that differs. It never holds a value. */
export function variableChanges(before: Variable[] = [], after: Variable[] = []): string[] {
  const byName = (variables: Variable[]): Values => new Map(variables.map(({ name, value }) => [name, value]));
  const [old, fresh] = [byName(before), byName(after)];
  return [...new Set([...old.keys(), ...fresh.keys()])]
    .filter((name) => old.get(name) !== fresh.get(name))
    .map((name) => `variable ${name}: ${old.has(name) ? (fresh.has(name) ? 'changed' : 'removed') : 'added'}`);
}
