// The spec that a request makes of a service's own.
import { messageOf, refuse } from '../../base/errors.ts';
import { parseImage, requireImage, shortImage } from '../../base/image-reference.ts';
import { parseMemory } from '../../base/sizes.ts';
import type { Context } from '../../context.ts';
import { limitsIn, serviceMode } from '../../health/service.ts';
import type { Service, ServiceSpec } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { shortId } from '../../portainer/docker/objects.ts';
import { inspectImage, pullImage } from '../../portainer/docker/pull.ts';
import { Registries } from '../../portainer/docker/registry.ts';
import type { EnvChange } from '../containers/blueprint.ts';
import { mergeEnv } from '../containers/blueprint.ts';
import { limitsOf } from '../containers/describe.ts';
import type { DataChoice } from '../data/decide.ts';
import { type ContainerEdit, describeUses, type FileChange } from './service-files.ts';

export interface ServiceUpdate extends EnvChange, FileChange {
  readonly service: string;
  readonly environment?: string;
  readonly replicas?: number;
  readonly image?: string;
  readonly pull?: boolean;
  readonly memory?: string;
  readonly cpus?: number;
  readonly action?: 'restart' | 'rollback';
  readonly data?: DataChoice;
  /** For an undo: all that it is to be, in place of the settings. */
  readonly spec?: ServiceSpec;
}

/** A request whose secrets and configs have been looked up. */
export interface SpecChange extends ServiceUpdate {
  readonly edit?: ContainerEdit;
}

export const imageOf = ({ TaskTemplate }: ServiceSpec): string => TaskTemplate.ContainerSpec?.Image ?? '';

/** The whole spec as it should be, since Swarm drops whatever it is not sent. */
export function mergeSpec(service: Service, request: SpecChange, image: string | undefined): ServiceSpec {
  const { Spec, PreviousSpec } = service;
  const { replicas, action, memory, cpus, edit = (container) => container } = request;
  if (request.spec)
    return {
      ...request.spec,
      TaskTemplate: { ...request.spec.TaskTemplate, ForceUpdate: Spec.TaskTemplate.ForceUpdate },
    };
  if (action === 'rollback')
    return (
      PreviousSpec ??
      refuse(`Swarm holds no earlier version of ${Spec.Name}.`, 'Set what you want with image or set_env.')
    );
  if (replicas !== undefined && serviceMode(service) !== 'replicated')
    refuse(`${Spec.Name} is a ${serviceMode(service)} service, which has no replica count.`, 'Leave out replicas.');
  const { ContainerSpec: container, ForceUpdate = 0, Resources } = Spec.TaskTemplate;
  const limits = {
    ...(memory !== undefined && { MemoryBytes: parseMemory(memory) }),
    ...(cpus !== undefined && { NanoCPUs: Math.round(cpus * 1e9) }),
  };
  const changesEnv = request.set_env?.size || request.unset_env?.length;
  return {
    ...Spec,
    Mode: replicas === undefined ? Spec.Mode : { Replicated: { ...Spec.Mode?.Replicated, Replicas: replicas } },
    TaskTemplate: {
      ...Spec.TaskTemplate,
      ForceUpdate: ForceUpdate + Number(action === 'restart'),
      ...(Object.keys(limits).length > 0 && {
        Resources: { ...Resources, Limits: { ...Resources?.Limits, ...limits } },
      }),
      ContainerSpec: container && {
        ...edit(container),
        Image: image ?? container.Image,
        Env: changesEnv ? mergeEnv(container.Env, request) : container.Env,
      },
    },
  };
}

export function describeSpec(spec: ServiceSpec): object {
  const digest = parseImage(imageOf(spec))?.digest;
  const [Memory, NanoCpus] = limitsIn(spec.TaskTemplate);
  return {
    replicas: spec.Mode?.Replicated?.Replicas,
    image: shortImage(imageOf(spec)),
    digest: digest && shortId(digest),
    env: spec.TaskTemplate.ContainerSpec?.Env,
    ...limitsOf({ Memory, NanoCpus }),
    secrets: describeUses(spec.TaskTemplate.ContainerSpec, 'secret'),
    configs: describeUses(spec.TaskTemplate.ContainerSpec, 'config'),
  };
}

/** The image with its digest, so that every node runs the same one. A wrong name is refused before any task stops. */
export async function pinImage(
  ctx: Context,
  environment: Environment,
  { Spec }: Service,
  request: ServiceUpdate,
  mayPull: boolean,
): Promise<string | undefined> {
  if (!request.image && !request.pull) return undefined;
  const image = request.image ?? imageOf(Spec).replace(/(:[\w.-]+)@.*/, '$1');
  const reference = requireImage(image);
  const pin = (digest: string | undefined): string => (digest && !reference.digest ? `${image}@${digest}` : image);
  const remote = await new Registries(ctx).lookUp(environment, reference);
  if (!remote.problem) return pin(remote.digest);
  const isLocal = !request.pull && (await inspectImage(ctx, environment, image));
  if (remote.problem === 'missing' && !isLocal)
    refuse(`No registry has ${image}. ${Spec.Name} was not touched.`, 'Check the name and tag.');
  if (!mayPull) return request.image;
  try {
    return pin((await pullImage(ctx, environment, image)).digest);
  } catch (error) {
    if (!isLocal) throw error;
    ctx.note(`Only nodes that already have the image can run it. ${messageOf(error)}`);
    return image;
  }
}
