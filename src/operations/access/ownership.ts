// Owners of stacks, templates and Docker objects. Portainer calls these resource controls, and has no route that lists them.

import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import type { ContainerSummary, Decorated } from '../../model/docker.ts';
import { stackOf } from '../../model/docker-labels.ts';
import type { Environment, ResourceControl } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import { containerName, listContainers } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { orMissing } from '../../portainer/failure.ts';
import { route } from '../../portainer/route.ts';
import { locateContainer } from '../../toolkit/locate.ts';
import { findProjects, hasStackNamed, type Located, type Project, pickStack, stacksIn } from '../stacks/find.ts';
import { type Entries, type Guarded, idsIn, owners } from './guarded.ts';

type Control = ResourceControl & { Type?: number; ResourceId?: string };

interface Owned {
  readonly kind: string;
  readonly name: string;
  readonly environment?: Environment | undefined;
  readonly control: Control | null | undefined;
  /** What a first resource control would be attached to. */
  readonly resourceId?: string;
  readControl(): Promise<Control | null | undefined>;
}

interface StoredItem {
  Id: number;
  ResourceControl?: Control | null;
}

interface DockerObject extends Decorated {
  Id?: string;
  ID?: string;
  Name?: string;
  Spec?: { Name: string };
}

/** By Portainer's number for each. */
const KINDS = ['', 'container', 'service', 'volume', 'network', 'secret', 'stack', 'config', 'template'];
const STACK = KINDS.indexOf('stack');

const stackResourceId = (environmentId: number, name: string): string => `${environmentId}_${name}`;

function entriesIn(control: Control | null | undefined): Entries {
  return {
    users: owners(control?.UserAccesses?.map(({ UserId }) => UserId)),
    teams: owners(control?.TeamAccesses?.map(({ TeamId }) => TeamId)),
    public: control?.Public ?? false,
  };
}

function guarded(ctx: Context, { kind, name, environment, control, resourceId, readControl }: Owned): Guarded {
  let stored = control;
  return {
    kind,
    name,
    environment,
    entries: entriesIn(control),
    async read() {
      stored = await readControl();
      return entriesIn(stored);
    },
    send(next) {
      const [Users, Teams] = [idsIn(next.users), idsIn(next.teams)];
      const body = {
        Users,
        Teams,
        Public: next.public,
        AdministratorsOnly: !next.public && Users.length + Teams.length === 0,
      };
      return stored
        ? ctx.portainer.put(`/resource_controls/${stored.Id}`, body)
        : ctx.portainer.post('/resource_controls', { ...body, ResourceID: resourceId, Type: KINDS.indexOf(kind) });
    },
  };
}

function storedItem(ctx: Context, path: string, item: StoredItem): Pick<Owned, 'control' | 'readControl'> {
  return {
    control: item.ResourceControl,
    readControl: async () => (await ctx.portainer.get<StoredItem>(`${path}/${item.Id}`)).ResourceControl,
  };
}

function ownedStack(ctx: Context, { stack, environment }: Located): Guarded {
  const resourceId = stackResourceId(stack.EndpointId, stack.Name);
  return guarded(ctx, {
    kind: 'stack',
    name: stack.Name,
    environment,
    resourceId,
    ...storedItem(ctx, '/stacks', stack),
  });
}

export async function ownedStacks(ctx: Context): Promise<Guarded[]> {
  return (await stacksIn(ctx, undefined)).map((each) => ownedStack(ctx, each));
}

export async function ownedTemplates(ctx: Context): Promise<Guarded[]> {
  const path = '/custom_templates';
  const templates = (await ctx.portainer.get<(StoredItem & { Title: string })[] | null>(path)) ?? [];
  return templates.map((each) => guarded(ctx, { kind: 'template', name: each.Title, ...storedItem(ctx, path, each) }));
}

/** A Docker object, or the stack whose owners it inherits. */
function dockerOwned(ctx: Context, environment: Environment, kind: string, object: DockerObject): Owned {
  const id = object.Id ?? object.ID ?? object.Name ?? '';
  const control: Control | undefined = object.Portainer?.ResourceControl;
  const ofStack = control?.Type === STACK;
  const path = route`/${kind}s/${id}` + (kind === 'container' ? '/json' : '');
  return {
    kind: ofStack ? 'stack' : kind,
    name: (ofStack ? control?.ResourceId?.replace(/^\d+_/, '') : (object.Name ?? object.Spec?.Name)) ?? id,
    environment,
    control,
    resourceId: id,
    readControl: async () => (await docker(ctx, environment, object).get<Decorated>(path)).Portainer?.ResourceControl,
  };
}

const ownedContainer = (ctx: Context, environment: Environment, container: ContainerSummary): Owned =>
  dockerOwned(ctx, environment, 'container', { ...container, Name: containerName(container) });

/** Every Docker object with a resource control. Objects that share one appear once. */
export async function ownedDockerObjects(ctx: Context, environment: Environment): Promise<Guarded[]> {
  const list = async (kind: string): Promise<Owned[]> => {
    // Docker answers 503 for Swarm's objects on a host that manages no swarm.
    const reply = docker(ctx, environment).get<DockerObject[] | { Volumes: DockerObject[] | null } | null>(`/${kind}s`);
    const found = await orMissing(reply, 404, 503);
    const objects = Array.isArray(found) ? found : (found?.Volumes ?? []);
    return objects
      .filter(({ Portainer }) => Portainer?.ResourceControl)
      .map((object) => dockerOwned(ctx, environment, kind, object));
  };
  const [containers, ...others] = await Promise.all([
    listContainers(ctx, environment),
    ...['volume', 'network', 'secret', 'config', 'service'].map(list),
  ]);
  // A later one wins, so a service stands for the containers that inherit from it.
  const all = [...containers.map((each) => ownedContainer(ctx, environment, each)), ...others.flat()];
  const byControl = new Map(all.filter(({ control }) => control?.Id).map((each) => [each.control?.Id, each]));
  return [...byControl.values()].map((each) => guarded(ctx, each));
}

export async function findOwnedContainer(ctx: Context, where: string | undefined, wanted: string): Promise<Guarded> {
  const { environment, value } = await locateContainer(ctx, where, wanted);
  const owned = ownedContainer(ctx, environment, value);
  const stack = stackOf(value.Labels);
  if (owned.control ? owned.control.ResourceId !== value.Id : stack) {
    refuse(
      `${containerName(value)} takes its owners from ${stack ? `the stack ${stack}` : 'its service'}.`,
      stack ? 'Name that in stack.' : "Change the service's owners in Portainer.",
    );
  }
  return guarded(ctx, owned);
}

export async function findOwnedStack(ctx: Context, where: string | undefined, wanted: string): Promise<Guarded> {
  const managed = await stacksIn(ctx, where);
  const projects = hasStackNamed(managed, wanted) ? [] : await findProjects(ctx, { stack: wanted, environment: where });
  const [project] = projects;
  if (project) {
    if (!where)
      refuse(
        `${project.name} was started outside Portainer.`,
        `Name where in environments: ${some(projects.map(({ environment }) => environment.Name))}.`,
      );
    return ownedProject(ctx, project);
  }
  const located = pickStack(managed, wanted);
  if (located.environment && platformOf(located.environment) === 'kubernetes') {
    refuse('A Kubernetes stack has no owners: access goes by its namespace.', 'Name that in namespace.');
  }
  return ownedStack(ctx, located);
}

/** A stack without a record shows its owners only on the containers that inherit them. */
async function ownedProject(ctx: Context, { name, environment }: Project): Promise<Guarded> {
  const readControl = async (): Promise<Control | undefined> =>
    (await listContainers(ctx, environment))
      .map(({ Portainer }): Control | undefined => Portainer?.ResourceControl)
      .find((control) => control?.Type === STACK && control.ResourceId === resourceId);
  const resourceId = stackResourceId(environment.Id, name);
  return guarded(ctx, { kind: 'stack', name, environment, resourceId, control: await readControl(), readControl });
}
