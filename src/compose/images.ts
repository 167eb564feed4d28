import { refuse } from '../base/errors.ts';
import { isImageId } from '../base/image-reference.ts';
import { expand, interpolate, parseTemplate, referencedNames, type Values } from './interpolation.ts';
import { type Plan, rewrite } from './rewrite.ts';
import { resolveService, type Slot, slotsOf } from './slots.ts';
import { readTree } from './tree.ts';
import { type StackSource, variableValues, withDependents } from './variables.ts';

const IMAGE_REFERENCE = /^[A-Za-z0-9[][\w.:/@[\]-]*$/;

/** Each service's `image:` as written, before interpolation. */
export function writtenImages({ file, type }: StackSource): Map<string, string> {
  return new Map(imageSlots({ file, type }).map(({ service, text = '' }) => [service, text]));
}

export function withWrittenImages(source: StackSource, images: Values): StackSource {
  if (images.size === 0) return source;
  const wish = (slot: Slot): string | undefined => (slot.name === undefined ? images.get(slot.service) : undefined);
  return { ...source, file: rewrite(source.file, source.type, wish) };
}

/** An image given by `${TAG}` changes through that variable, unless this would also change something not asked for. */
export function planImages(source: StackSource, images: Values): Plan {
  const slots = images.size > 0 ? imageSlots(source) : [];
  const values = variableValues(source);
  const textOf = (service: string): string | undefined => slots.find((slot) => slot.service === service)?.text;
  const wanted = new Map<string, string>();
  for (const [name, image] of images) {
    const service = resolveService(source, name);
    wanted.set(service, withRepository(image.trim(), interpolate(textOf(service) ?? '', values)));
  }
  const written = new Map<string, string>();
  const plan: Plan = {
    wish: (slot) => (slot.name === undefined ? written.get(slot.service) : undefined),
    variables: new Map(),
    notes: [],
    unread: [],
  };
  for (const [service, image] of wanted) {
    if (!IMAGE_REFERENCE.test(image))
      refuse(`${JSON.stringify(image)} is not an image reference.`, `Give it whole, such as ${service}=nginx:1.27.`);
    const text = textOf(service);
    if (text === undefined) refuse(`${service} has no image: line of its own.`, 'Add one with edits.');
    if (interpolate(text, values) === image) continue;
    const variable = source.variables && variableGiving(image, text, values);
    if (variable && changesOnly(wanted, source, slots, variable)) {
      plan.variables.set(...variable);
      continue;
    }
    written.set(service, keepingPrefix(text, image, values));
    if (variable)
      plan.notes.push(
        `Other settings use \${${variable[0]}} too, so it was left alone and ${service} no longer follows it.`,
      );
  }
  return plan;
}

/** A bare tag, such as 2, v2.1.0, latest or :edge, is one of the service's own repository. */
function withRepository(image: string, current: string): string {
  const tag = /^(?::(\w[\w.-]*)|(v?\d[\w.-]*|latest|stable))$/.exec(image);
  const isTag = tag && current && !isImageId(image) && !isImageId(current);
  return isTag ? `${current.replace(/(:[\w.-]+)?(@.*)?$/, '')}:${tag[1] ?? tag[2]}` : image;
}

function imageSlots({ file, type }: StackSource): Slot[] {
  return slotsOf(readTree(file), type).filter(({ name }) => name === undefined);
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
  return interpolate(text, new Map([...values, variable])) === image ? variable : undefined;
}

function changesOnly(wanted: Values, source: StackSource, slots: Slot[], [name, value]: [string, string]): boolean {
  const values = new Map([...variableValues(source), [name, value]]);
  const users = slots.filter(({ text = '' }) => referencedNames(text).includes(name));
  const isUsedElsewhere = readTree(source.file).templates.some(
    ({ text, node }) => referencedNames(text).includes(name) && !users.some(({ definition }) => definition === node),
  );
  if (isUsedElsewhere || withDependents(name, source).size > 1) return false;
  return users.every(({ service, text = '' }) => interpolate(text, values) === wanted.get(service));
}

/** A new tag for `${REGISTRY}/app:1` still takes its registry from the variable. */
function keepingPrefix(text: string, image: string, values: Values): string {
  for (const { index } of [...text.matchAll(/(?<=\})[/:]/g)].reverse()) {
    const prefix = interpolate(text.slice(0, index + 1), values);
    if (image.startsWith(prefix)) return text.slice(0, index + 1) + image.slice(prefix.length);
  }
  return image;
}
