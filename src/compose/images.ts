import { groupBy } from '../base/collections.ts';
import { refuse } from '../base/errors.ts';
import { isImageId, parseImage } from '../base/image-reference.ts';
import { some } from '../output/format.ts';
import { effectiveSlots } from './inherit.ts';
import { expand, interpolate, type Lookup, parseTemplate, referencedNames, type Values } from './interpolation.ts';
import { projectOf, treesOf } from './project.ts';
import { type Plan, rewrite } from './rewrite.ts';
import { NO_ENTRY, resolveService, type Slot, slotsOf } from './slots.ts';
import { readTree } from './tree.ts';
import { dependentsIn, type StackSource, variableValues } from './variables.ts';

const IMAGE_REFERENCE = /^[A-Za-z0-9[][\w.:/@[\]-]*$/;

/** Each service's `image:` as written, before interpolation. */
export function writtenImages({ file, type }: StackSource): Map<string, string> {
  return new Map(slotsOf(readTree(file), type, NO_ENTRY).map(({ service, text = '' }) => [service, text]));
}

export function withWrittenImages(source: StackSource, images: Values): StackSource {
  if (images.size === 0) return source;
  const wish = (slot: Slot): string | undefined => (slot.name === undefined ? images.get(slot.service) : undefined);
  return { ...source, file: rewrite(source.file, source.type, wish, NO_ENTRY) };
}

/** An image given by `${TAG}` changes through that variable, unless this would also change something not asked for. */
export function planImages(source: StackSource, images: Values): Plan {
  const written = new Map<string, string>();
  const plan: Plan = {
    wish: (slot) => (slot.name === undefined ? written.get(slot.service) : undefined),
    variables: new Map(),
    notes: [],
    unread: [],
  };
  if (images.size === 0) return plan;
  const slots = effectiveSlots(source, NO_ENTRY);
  const texts = new Map(slots.map(({ service, text }) => [service, text]));
  const values = variableValues(source);
  const wanted = new Map<string, string>();
  for (const [name, image] of images) {
    const service = resolveService(source, name);
    wanted.set(service, withRepository(image.trim(), interpolate(texts.get(service) ?? '', values)));
  }
  const changesOnly = sideEffectTest(source, slots, wanted, values);
  const left = new Set<string>();
  for (const [service, image] of wanted) {
    if (!IMAGE_REFERENCE.test(image))
      refuse(`${JSON.stringify(image)} is not an image reference.`, `Give it whole, such as ${service}=nginx:1.27.`);
    const text = texts.get(service) ?? refuseImageless(source, service);
    if (interpolate(text, values) === image) continue;
    left.add(interpolate(text, values));
    const variable = source.variables && variableGiving(image, text, values);
    if (variable && (plan.variables.get(variable[0]) === variable[1] || changesOnly(...variable))) {
      plan.variables.set(...variable);
      continue;
    }
    written.set(service, keepingPrefix(text, image, values));
    if (variable)
      plan.notes.push(
        `Other settings use \${${variable[0]}} too, so it was left alone and ${service} no longer follows it.`,
      );
  }
  const behind = [...texts].flatMap(([service, text = '']) =>
    !wanted.has(service) && left.has(interpolate(text, values)) ? service : [],
  );
  if (behind.length > 0) plan.notes.push(`Not named, so still on the old image: ${some(behind)}.`);
  return plan;
}

function refuseImageless(source: StackSource, service: string): never {
  const project = source.type === 'kubernetes' ? undefined : projectOf(source);
  if (project?.unread.length && (project.partial.has(service) || !project.services.has(service)))
    refuse(
      `The image of ${service} may be in ${some(project.unread)}, which could not be read.`,
      'Change it there, or change the variable that gives it with set_env.',
    );
  return refuse(`${service} has no image: line of its own.`, 'Add one with edits.');
}

export function bareTag(image: string): string | undefined {
  const match = isImageId(image) ? null : /^(?::(\w[\w.-]*)|(v?\d[\w.-]*|latest|stable))$/.exec(image);
  return match?.[1] ?? match?.[2];
}

/** A bare tag, such as 2, v2.1.0, latest or :edge, is one of the service's own repository. */
export function withRepository(image: string, current: string): string {
  const tag = bareTag(image);
  const isTag = tag && current && !isImageId(current) && parseImage(current)?.name !== image;
  return isTag ? `${current.replace(/(:[\w.-]+)?(@.*)?$/, '')}:${tag}` : image;
}

/** The value of the last variable in `text` that would make it read `image`. */
function variableGiving(image: string, text: string, values: Values): [string, string] | undefined {
  const parts = parseTemplate(text) ?? [];
  const index = parts.findLastIndex((part) => typeof part !== 'string');
  const reference = parts[index];
  if (typeof reference !== 'object') return undefined;
  const before = expand(parts.slice(0, index), values);
  const after = expand(parts.slice(index + 1), values);
  const variable: [string, string] = [reference.name, image.slice(before.length, image.length - after.length)];
  return interpolate(text, withValue(values, ...variable)) === image ? variable : undefined;
}

const withValue = (values: Lookup, name: string, value: string): Lookup => ({
  get: (each) => (each === name ? value : values.get(each)),
});

/** Tells whether a variable's new value would give the wanted images, and change nothing else. */
function sideEffectTest(
  source: StackSource,
  slots: readonly Slot[],
  wanted: Values,
  values: Values,
): (name: string, value: string) => boolean {
  if (!source.variables) return () => false;
  const uses = slots.flatMap((slot) => referencedNames(slot.text ?? '').map((name) => ({ name, slot })));
  const users = groupBy(uses, ({ name }) => name);
  const definitions = new Set(slots.map(({ definition }) => definition));
  const templates = treesOf(projectOf(source)).flatMap((tree) => tree.templates);
  const elsewhere = new Set(
    templates.flatMap(({ text, node }) => (definitions.has(node) ? [] : referencedNames(text))),
  );
  const dependentsOf = dependentsIn(source);
  return (name, value) =>
    !elsewhere.has(name) &&
    dependentsOf(name).size === 1 &&
    (users.get(name) ?? []).every(
      ({ slot }) => interpolate(slot.text ?? '', withValue(values, name, value)) === wanted.get(slot.service),
    );
}

/** A new tag for `${REGISTRY}/app:1` still takes its registry from the variable. */
function keepingPrefix(text: string, image: string, values: Values): string {
  for (const { index } of [...text.matchAll(/(?<=\})[/:]/g)].reverse()) {
    const prefix = interpolate(text.slice(0, index + 1), values);
    if (image.startsWith(prefix)) return text.slice(0, index + 1) + image.slice(prefix.length);
  }
  return image;
}
