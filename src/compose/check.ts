import { closest, distance } from 'fastest-levenshtein';
import { isMap } from 'yaml';
import { refuse } from '../base/errors.ts';
import { interpolate, parseTemplate } from './interpolation.ts';
import { isManifest, manifestObjects, portsOverlap, servicesOf } from './services.ts';
import { type Problem, readTree, type Tree } from './tree.ts';
import { type StackSource, variableValues } from './variables.ts';

/** Compose gains keys over time, so only a near miss of a common one counts as a mistake. */
const COMMON_KEYS = `image environment env_file ports volumes networks depends_on restart command entrypoint
  container_name healthcheck labels network_mode`.split(/\s+/);
const SET_BY_PORTAINER = /^(PORTAINER_|COMPOSE_PROJECT_NAME$)/;

/** Names that the file needs and that have neither a value nor a default. Compose makes each an empty string. */
export function unsetVariables(source: StackSource): string[] {
  if (source.type === 'kubernetes') return [];
  const values = variableValues(source);
  const unset = new Set<string>();
  for (const { text } of readTree(source.file).templates) interpolate(text, values, (name) => unset.add(name));
  return [...unset].filter((name) => !SET_BY_PORTAINER.test(name));
}

export interface CheckOptions {
  /** What is deployed now. Its own flaws are let through, since Portainer evidently accepts them. */
  before?: StackSource;
  /** Other files are deployed with this one, and may define what it lacks. */
  isPartial?: boolean;
  /** A `.env` file that we cannot read may set variables. */
  hasUnseenVariables?: boolean;
}

/** Refuses a file that would fail to deploy, or would deploy with a variable silently empty. */
export function checkSource(source: StackSource, { before, isPartial, hasUnseenVariables }: CheckOptions = {}): void {
  const problems = onlyNew(
    (each) => problemsOf(each, isPartial),
    ({ text }) => text,
    source,
    before,
  );
  if (problems.length > 0) {
    const listed = problems.slice(0, 5).map(({ text, line }) => (line ? `line ${line}: ${text}` : text));
    refuse(`The file would not deploy: ${listed.join('; ')}.`, 'Nothing was changed. Correct it and call again.');
  }
  const unset = hasUnseenVariables ? [] : onlyNew(unsetVariables, String, source, before);
  if (unset.length > 0)
    refuse(
      `The file uses ${unset.map((name) => `\${${name}}`).join(', ')}, which would be unset.`,
      `Nothing was changed. Give ${source.variables ? 'a value with set_env, or ' : ''}a default (\${NAME:-value}), or write $$ for a literal $.`,
    );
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

function problemsOf(source: StackSource, isPartial = false): Problem[] {
  const tree = readTree(source.file);
  if (tree.problems.length > 0) return tree.problems;
  if (source.type === 'kubernetes') return manifestProblems(source.file);
  if (isManifest(source.file)) return [{ text: 'it is a Kubernetes manifest, and this is a Docker stack' }];
  const [root] = tree.roots;
  const isWhole = !isPartial && tree.roots.length <= 1 && !tree.get(root, 'include');
  const services = tree.entries(tree.get(root, 'services'));
  if (isWhole && services.size === 0) return [{ text: 'it has no services: section' }];
  const malformed = tree.templates.find(({ text }) => !parseTemplate(text));
  return [
    ...(malformed
      ? [{ text: 'a malformed ${…} (write $$ for a literal $)', line: tree.lineAt(malformed.node.range?.[0]) }]
      : []),
    ...[...services].flatMap(([name, { value }]) =>
      [...misspeltKeys(tree, value), ...(isWhole ? missingParts(tree, value) : [])].map((text) => ({
        text: `service ${name} ${text}`,
      })),
    ),
    ...portsUsedTwice(source),
  ];
}

function manifestProblems(file: string): Problem[] {
  const objects = manifestObjects(file);
  if (!isManifest(file)) return [{ text: 'it is not a Kubernetes manifest (no apiVersion and kind)' }];
  return objects.flatMap(({ apiVersion, kind, name }, index) =>
    apiVersion && kind && name ? [] : { text: `object ${index + 1} lacks apiVersion, kind or metadata.name` },
  );
}

function misspeltKeys(tree: Tree, service: unknown): string[] {
  return [...tree.entries(service).keys()].flatMap((key) => {
    const meant = COMMON_KEYS.includes(key) || key.startsWith('x-') ? key : closest(key, COMMON_KEYS);
    return distance(key, meant) === 1 ? `has the unknown key ${key} (${meant}?)` : [];
  });
}

function missingParts(tree: Tree, service: unknown): string[] {
  const hasImage = ['image', 'build', 'extends', 'provider'].some(
    (key) => tree.text(service, key) ?? isMap(tree.get(service, key)),
  );
  const undeclared = (section: string, names: string[]): string[] =>
    names
      .filter((name) => !name.includes('$') && !tree.entries(tree.get(tree.roots[0], section)).has(name))
      .map((name) => `refers to ${name}, which is not under the top-level ${section}:`);
  const dependencies = tree.get(service, 'depends_on');
  const volumes = tree
    .items(tree.get(service, 'volumes'))
    .flatMap((mount) => /^(\w[\w.-]+):\//.exec(tree.text(mount) ?? '')?.[1] ?? []);
  return [
    ...(hasImage ? [] : ['has no image']),
    ...undeclared(
      'services',
      tree.names(dependencies).filter((name) => tree.text(dependencies, name, 'required') !== 'false'),
    ),
    ...undeclared(
      'networks',
      tree.names(tree.get(service, 'networks')).filter((name) => name !== 'default'),
    ),
    ...undeclared('volumes', volumes),
  ];
}

function portsUsedTwice(source: StackSource): Problem[] {
  // Swarm may place the two services on different nodes.
  if (source.type !== 'compose') return [];
  const ports = servicesOf(source)
    .flatMap(({ name, ports, replicas }) => (replicas > 0 ? ports.map((port) => ({ ...port, name })) : []))
    .sort((a, b) => a.protocol.localeCompare(b.protocol) || a.from - b.from);
  return ports.flatMap((port, index) => {
    const next = ports[index + 1];
    const isClash = next && next.name !== port.name && portsOverlap(port, next);
    return isClash ? { text: `${port.name} and ${next.name} both publish port ${next.from}` } : [];
  });
}
