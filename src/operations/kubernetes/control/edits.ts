// Pure: a pod template after set_image, set_env, set_limits or restart.

import { durableValue } from '../../../base/durable.ts';
import { refuse } from '../../../base/errors.ts';
import { parseImage, requireImage } from '../../../base/image-reference.ts';
import { bareTag, withRepository } from '../../../compose/images.ts';
import { containersOf } from '../../../health/kubernetes.ts';
import type { Container, PodTemplate, Workload } from '../../../model/kubernetes.ts';
import { quantity } from '../../../model/kubernetes-quantity.ts';
import { pickContainer } from '../../../toolkit/pod-containers.ts';

const MEBIBYTE = 2 ** 20;

/** Edits the container named; or else the only one, or those that `isMeant` singles out. */
function withContainers(
  template: PodTemplate,
  wanted: string | undefined,
  isMeant: (container: Container) => boolean,
  edit: (container: Container) => void,
): PodTemplate {
  const next = structuredClone(template);
  const all = containersOf(next.spec);
  const names = all.map(({ name }) => name);
  const chosen = wanted && pickContainer(names, wanted);
  const { containers } = next.spec;
  const targets = chosen
    ? all.filter(({ name }) => name === chosen)
    : containers.length === 1
      ? containers
      : containers.filter(isMeant);
  if (targets.length !== 1) refuse(`The pod has several containers: ${names.join(', ')}.`, 'Name one in container.');
  targets.forEach(edit);
  return next;
}

/** Unless a container is named, all that run the same image move together, such as an init container that migrates. */
export function withImage(template: PodTemplate, image: string, container?: string): PodTemplate {
  const next = structuredClone(template);
  const all = containersOf(next.spec);
  const chosen =
    container &&
    pickContainer(
      all.map(({ name }) => name),
      container,
    );
  const repository = bareTag(image) ? undefined : requireImage(image).repository;
  const fitting = all.filter((each) => repository && parseImage(each.image)?.repository === repository);
  const [meant, other] = new Set((fitting.length > 0 ? fitting : next.spec.containers).map((each) => each.image));
  if (!chosen && other)
    refuse(
      `The pod has several containers: ${all.map((each) => `${each.name} (${each.image})`).join(', ')}.`,
      'Give the whole image, to change all that run it, or name one in container.',
    );
  for (const each of all.filter(({ name, image: own }) => (chosen ? name === chosen : own === meant)))
    each.image = withRepository(image, each.image);
  return next;
}

/** The containers that still run an image which another of the pod has left. */
export function leftOnOldImage(before: PodTemplate, after: PodTemplate): string[] {
  const now = new Map(containersOf(after.spec).map(({ name, image }) => [name, image]));
  const left = new Set(containersOf(before.spec).flatMap(({ name, image }) => (now.get(name) === image ? [] : image)));
  return [...now].flatMap(([name, image]) => (left.has(image) ? name : []));
}

export function withEnv(
  template: PodTemplate,
  set: ReadonlyMap<string, string>,
  unset: readonly string[],
  container?: string,
): PodTemplate {
  const holds = ({ env }: Container, name: string): boolean => env?.some((each) => each.name === name) ?? false;
  const isMeant = (each: Container): boolean => [...set.keys(), ...unset].every((name) => holds(each, name));
  return withContainers(template, container, isMeant, (each) => {
    const unknown = unset.find((name) => !holds(each, name));
    if (unknown)
      refuse(`The container ${each.name} sets no variable ${unknown}.`, 'See its variables with k8s_inspect.');
    each.env = (each.env ?? []).filter(({ name }) => !unset.includes(name));
    for (const [name, value] of set) {
      const stored = each.env.findLast((variable) => variable.name === name);
      if (stored?.valueFrom) {
        refuse(
          `${name} is read from ${JSON.stringify(stored.valueFrom)}, and a plain value would replace that reference.`,
          'Change it there with k8s_apply, or also name it in unset_env.',
        );
      }
      // Kubernetes expands $(NAME) and reads $$ as $, but the value is meant as it is.
      const literal = value.replace(/\$(?=[$(])/g, '$$$$');
      if (stored) stored.value = literal;
      else each.env.push({ name, value: literal });
    }
  });
}

/** 0 lifts a limit. A request that equals its limit moves with it, as the pod's class of service depends on that. */
export function withLimits(template: PodTemplate, memory?: number, cpus?: number, container?: string): PodTemplate {
  const asked = {
    memory: memory && (memory % MEBIBYTE === 0 ? `${memory / MEBIBYTE}Mi` : String(memory)),
    cpu: cpus && `${Math.round(cpus * 1000)}m`,
  };
  const isMeant = ({ resources }: Container): boolean => resources?.limits !== undefined;
  return withContainers(template, container, isMeant, (each) => {
    const { limits: oldLimits, requests: oldRequests, ...others } = each.resources ?? {};
    const [limits, requests] = [{ ...oldLimits }, { ...oldRequests }];
    for (const [key, limit] of Object.entries(asked)) {
      if (limit === 0) delete limits[key];
      if (!limit || quantity(limit) === quantity(limits[key])) continue;
      if (requests[key] && quantity(requests[key]) === quantity(limits[key])) requests[key] = limit;
      limits[key] = limit;
    }
    const amounts = Object.entries({ limits, requests }).filter(([, given]) => Object.keys(given).length > 0);
    each.resources = { ...others, ...Object.fromEntries(amounts) };
  });
}

export function restarted(template: PodTemplate): PodTemplate {
  const annotations = {
    ...template.metadata?.annotations,
    'kubectl.kubernetes.io/restartedAt': durableValue('restarted at', () => new Date().toISOString()),
  };
  return { ...template, metadata: { ...template.metadata, annotations } };
}

export function withTemplate(spec: Workload['spec'], template: PodTemplate): Workload['spec'] {
  const { jobTemplate } = spec;
  return jobTemplate
    ? { ...spec, jobTemplate: { ...jobTemplate, spec: { ...jobTemplate.spec, template } } }
    : { ...spec, template };
}
