// The containers that a stack is to take the place of, and what must be known of their host.

import pLimit from 'p-limit';
import { groupBy } from '../../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import type { Values } from '../../../compose/interpolation.ts';
import type { Context } from '../../../context.ts';
import type { Container, ContainerSummary, Labels, Named, Network } from '../../../model/docker.ts';
import {
  COMPOSE_PROJECT,
  nodeOf,
  owningStack,
  RESTORED_FROM,
  replicaOf,
  stackOf,
} from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { Mounts } from '../../../model/storage.ts';
import { distinctMounts, storageMounts } from '../../../model/storage.ts';
import { inspectContainer } from '../../../portainer/docker/containers.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { listNetworks } from '../../../portainer/docker/objects.ts';
import { splitEnv } from '../../../secrets/env.ts';
import type { Blueprint } from '../../containers/blueprint.ts';
import { designOf } from '../../containers/recreate.ts';
import { composeService } from '../runtime/compose-project.ts';

export interface Original {
  readonly name: string;
  /** The service that it becomes. */
  readonly service: string;
  readonly summary: ContainerSummary;
  readonly container: Container;
  readonly blueprint: Blueprint;
}

/** What Docker's /info says about the defaults of new containers. */
export interface EngineDefaults {
  readonly Name?: string;
  readonly LoggingDriver?: string;
  readonly DefaultRuntime?: string;
  readonly CgroupVersion?: string;
}

export interface Scene {
  /** Undefined for a standalone container. */
  readonly project?: string;
  /** A service's first replica comes first. */
  readonly originals: readonly Original[];
  /** Every container of the environment. */
  readonly all: readonly ContainerSummary[];
  readonly networks: readonly Network[];
  readonly defaults: EngineDefaults;
}

export async function readScene(
  ctx: Context,
  environment: Environment,
  members: readonly ContainerSummary[],
  all: readonly ContainerSummary[],
): Promise<Scene> {
  const project = makerOf(members[0]?.Labels);
  const inOrder = members.toSorted(
    (a, b) =>
      composeService(a.Labels).localeCompare(composeService(b.Labels)) || replicaOf(a.Labels) - replicaOf(b.Labels),
  );
  const [originals, networks, defaults] = await Promise.all([
    pLimit(REQUESTS_AT_ONCE).map(inOrder, async (summary): Promise<Original> => {
      const container = await inspectContainer(ctx, environment, summary);
      const { name, blueprint } = await designOf(ctx, environment, container);
      return { name, service: project ? composeService(summary.Labels) : name, summary, container, blueprint };
    }),
    listNetworks(ctx, environment),
    docker(ctx, environment).get<EngineDefaults>('/info'),
  ]);
  return { project, originals, all, networks, defaults };
}

export const byService = ({ originals }: Scene): Map<string, Original[]> =>
  groupBy(originals, ({ service }) => service);

export const isOriginal = ({ originals }: Scene, { Id }: Named): boolean =>
  originals.some(({ container }) => container.Id === Id);

export const mountsOf = (scene: Scene): Mounts =>
  new Map(
    [...byService(scene)].map(([service, replicas]) => [
      service,
      distinctMounts(
        replicas.map(({ container, summary }) => ({
          mounts: storageMounts(container.Mounts, nodeOf(summary)),
          replica: replicaOf(summary.Labels),
        })),
      ),
    ]),
  );

/** Its variables that have a value. */
export const variablesOf = (env: readonly string[] | null | undefined): Values =>
  new Map((env ?? []).filter((entry) => entry.includes('=')).map(splitEnv));

/** The key under which the project's file has this network. Undefined for one that it did not make. */
export const networkKey = ({ project }: Scene, { Labels }: Network): string | undefined =>
  project && Labels?.[COMPOSE_PROJECT] === project ? Labels['com.docker.compose.network'] : undefined;

/** Without those that Compose and we write. */
export const ownLabels = (labels: Labels | null | undefined): Labels =>
  Object.fromEntries(
    Object.entries(labels ?? {}).filter(([key]) => !key.startsWith('com.docker.compose.') && key !== RESTORED_FROM),
  );

/** The project or stack that made a container. Podman's Compose leaves out some of the labels that Docker's writes. */
export function makerOf(labels: Labels | null | undefined): string | undefined {
  const isNumbered = labels?.['com.docker.compose.container-number'] && !labels['com.docker.compose.oneoff'];
  return isNumbered ? stackOf(labels) : owningStack(labels);
}
