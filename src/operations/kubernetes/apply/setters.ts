// Who set each field of an object, by Kubernetes' own record.
import type { FieldSet, KubeObject } from '../../../model/kubernetes.ts';

/** A manager, with what it has set at one place in the object. */
export interface Setter {
  readonly manager: string;
  /** It writes what people ask for, where a controller writes what it has worked out. */
  readonly isAuthor: boolean;
  readonly fields: FieldSet;
}

const TOOL = /^(kubectl|helm|portainer|argocd|kustomize-controller|before-first-apply)/i;
const CONTROLLER = /controller|operator|injector|^manager$|^kube(-|let)|^k3s/i;

export function settersOf({ metadata: { managedFields = [] } }: KubeObject): Setter[] {
  const reporters = managedFields.filter(({ subresource }) => subresource === 'status').map(({ manager }) => manager);
  return managedFields.map(({ manager, subresource, fieldsV1: fields = {} }) => {
    const isController = CONTROLLER.test(manager) || reporters.includes(manager);
    const setsContent = Object.keys(fields).some((step) => step !== 'f:metadata');
    return { manager, fields, isAuthor: !subresource && (TOOL.test(manager) || (setsContent && !isController)) };
  });
}

export function settersOfField(setters: readonly Setter[], key: string): Setter[] {
  return setters.flatMap((setter) => {
    const fields = setter.fields[`f:${key}`];
    return fields ? { ...setter, fields } : [];
  });
}

/** Each list item on record, as its keys or its value, with its setter. */
export function recordedItems(setters: readonly Setter[]): { item: unknown; setter: Setter }[] {
  return setters.flatMap((setter) =>
    Object.entries(setter.fields)
      .filter(([step]) => /^[kv]:/.test(step))
      .map(([step, fields]) => ({ item: JSON.parse(step.slice(2)), setter: { ...setter, fields } })),
  );
}
