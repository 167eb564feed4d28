// Small facts about any object.
import { groupBy } from '../base/collections.ts';
import { isRecord } from '../base/json.ts';
import type { KubeObject, Labels, Ref, Selector } from './kubernetes.ts';

/** The label that Portainer puts on each object of a stack, though not on its pods. */
export const STACK_LABEL = 'io.portainer.kubernetes.application.stack';
export const STACK_ID_LABEL = 'io.portainer.kubernetes.application.stackid';
export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

export function refOf({ apiVersion, kind, metadata }: KubeObject): Ref {
  return { apiVersion, kind, name: metadata.name, namespace: metadata.namespace };
}

/** "deployment/web", as kubectl writes it. */
export const kindAndName = ({ kind, name }: Pick<Ref, 'kind' | 'name'>): string => `${kind.toLowerCase()}/${name}`;

/** "deployment/web in shop". */
export const describeRef = (ref: Ref): string => kindAndName(ref) + (ref.namespace ? ` in ${ref.namespace}` : '');

/** Kubernetes' record of which client set which field is half of an object's size, and of no use to a reader. */
export function withoutManagedFields<T>(value: T): T {
  if (!isRecord(value)) return value;
  for (const object of [value, ...(Array.isArray(value.items) ? value.items : [])]) {
    if (isRecord(object) && isRecord(object.metadata)) delete object.metadata.managedFields;
  }
  return value;
}

/** A selector as a `labelSelector` query. */
export function selectorText({ matchLabels = {}, matchExpressions = [] }: Selector): string {
  const expressions = matchExpressions.map(({ key, operator, values }) =>
    values?.length
      ? `${key} ${operator.toLowerCase()} (${values.join(',')})`
      : `${operator === 'Exists' ? '' : '!'}${key}`,
  );
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...expressions].join(',');
}

export function selects({ matchLabels = {}, matchExpressions = [] }: Selector, labels: Labels = {}): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({ key, operator, values }) => {
      const holds = Object.hasOwn(labels, key) && (!values?.length || values.includes(labels[key] ?? ''));
      return holds === (operator === 'In' || operator === 'Exists');
    })
  );
}

/** Returns what picks among `items` by a selector. It tries only those that carry the selector's rarest label. */
export function selectorAmong<T>(
  items: readonly T[],
  labelsOf: (item: T) => Labels | undefined,
): (selector: Selector) => T[] {
  const carried = items.flatMap((item) => Object.entries(labelsOf(item) ?? {}).map((label) => ({ item, label })));
  const byLabel = groupBy(carried, ({ label }) => label.join('='));
  return (selector) => {
    const [rarest] = Object.entries(selector.matchLabels ?? {})
      .map((label) => byLabel.get(label.join('=')) ?? [])
      .sort((a, b) => a.length - b.length);
    return (rarest?.map(({ item }) => item) ?? items).filter((item) => selects(selector, labelsOf(item)));
  };
}

/** One term of a `fieldSelector`, in which the value stays text. */
export const fieldIs = (field: string, value: string): string => `${field}=${value.replace(/[\\,=]/g, '\\$&')}`;

const SET_BY_SERVER = ['managedFields', 'resourceVersion', 'uid', 'generation', 'creationTimestamp', 'selfLink'];
const NOTED_BY_TOOLS = [LAST_APPLIED, 'deployment.kubernetes.io/revision', 'deprecated.daemonset.template.generation'];

const omit = (record: object, keys: readonly string[]): object =>
  Object.fromEntries(Object.entries(record).filter(([key]) => !keys.includes(key)));

/** What a person wrote of an object: no status, and none of the bookkeeping in its metadata. */
export function contentOf(object: KubeObject): KubeObject {
  const { apiVersion, kind, metadata } = object;
  const annotations = omit(metadata.annotations ?? {}, NOTED_BY_TOOLS);
  const written = {
    ...omit(metadata, [...SET_BY_SERVER, 'annotations']),
    ...(Object.keys(annotations).length > 0 && { annotations }),
  };
  return { apiVersion, kind, metadata: written as KubeObject['metadata'], ...omit(object, ['metadata', 'status']) };
}
