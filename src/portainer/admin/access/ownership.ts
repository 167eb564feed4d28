// Owners of stacks, templates and Docker objects. Portainer calls these resource controls, and has no route that lists them.
import type { Context } from '../../../context.ts';
import { refuse } from '../../../tool/errors.ts';
import { containerName, listContainers, locateContainer } from '../../docker/containers.ts';
import { docker, stackOf } from '../../docker/engine.ts';
import type { ContainerSummary, Decorated } from '../../docker/types.ts';
import { orMissing } from '../../failure.ts';
import { locate } from '../../fan-out.ts';
import { exactMatches, type Naming, pick } from '../../pick.ts';
import { route } from '../../route.ts';
import type { AccessPolicies, Environment, ResourceControl } from '../../types.ts';
import type { Entries, Guarded } from './guarded.ts';

type Control = ResourceControl & { Type?: number; ResourceID?: string };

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
  Name?: string;
  Title?: string;
  EndpointId?: number;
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

function entriesIn(control: Control | null | undefined): Entries {
  const owners = (ids: number[] = []): AccessPolicies => Object.fromEntries(ids.map((id) => [id, { RoleId: 0 }]));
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
      const [Users, Teams] = [Object.keys(next.users).map(Number), Object.keys(next.teams).map(Number)];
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

async function storedItems(
  ctx: Context,
  kind: string,
  path: string,
  among: readonly Environment[],
): Promise<Guarded[]> {
  const byId = new Map(among.map((each) => [each.Id, each]));
  return ((await ctx.portainer.get<StoredItem[] | null>(path)) ?? []).map((item) =>
    guarded(ctx, {
      kind,
      name: item.Name ?? item.Title ?? '',
      environment: byId.get(item.EndpointId ?? 0),
      control: item.ResourceControl,
      resourceId: `${item.EndpointId}_${item.Name}`,
      readControl: async () => (await ctx.portainer.get<StoredItem>(`${path}/${item.Id}`)).ResourceControl,
    }),
  );
}

export const ownedStacks = (ctx: Context, among: readonly Environment[]): Promise<Guarded[]> =>
  storedItems(ctx, 'stack', '/stacks', among);

export const ownedTemplates = (ctx: Context): Promise<Guarded[]> =>
  storedItems(ctx, 'template', '/custom_templates', []);

/** A Docker object, or the stack whose owners it inherits. */
function dockerOwned(ctx: Context, environment: Environment, kind: string, object: DockerObject): Owned {
  const id = object.Id ?? object.ID ?? object.Name ?? '';
  const control: Control | undefined = object.Portainer?.ResourceControl;
  const ofStack = control?.Type === STACK;
  const path = route`/${kind}s/${id}` + (kind === 'container' ? '/json' : '');
  return {
    kind: ofStack ? 'stack' : kind,
    name: (ofStack ? control?.ResourceID?.replace(/^\d+_/, '') : (object.Name ?? object.Spec?.Name)) ?? id,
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
  if (owned.control ? owned.control.ResourceID !== value.Id : stack) {
    refuse(
      `${containerName(value)} takes its owners from ${stack ? `the stack ${stack}` : 'its service'}.`,
      stack ? 'Name that in stack.' : "Change the service's owners in Portainer.",
    );
  }
  return guarded(ctx, owned);
}

const stackNaming: Naming<Guarded> = {
  noun: 'stack',
  listTool: 'stack_list',
  name: ({ name }) => name,
  id: ({ name }) => name,
  label: ({ name, environment }) => `${name} on ${environment?.Name}`,
};

/** A stack of Portainer's among these environments, or else one that was started outside it. */
export async function findOwnedStack(
  ctx: Context,
  among: readonly Environment[],
  where: string | undefined,
  wanted: string,
): Promise<Guarded> {
  const managed = (await ownedStacks(ctx, among)).filter(({ environment }) => environment);
  if (exactMatches(managed, wanted, stackNaming).length > 0) return pick(managed, wanted, stackNaming);
  const project = ({ Labels }: ContainerSummary): string => stackOf(Labels) ?? '';
  const { environment, value } = await locate(
    ctx,
    { environment: where, platform: 'docker' },
    wanted,
    { noun: 'stack', listTool: 'stack_list', name: project, id: project },
    async (each) => {
      const inheriting = (await listContainers(ctx, each)).filter(
        (container) => project(container) && (ownedContainer(ctx, each, container).control?.Type ?? STACK) === STACK,
      );
      return [...new Map(inheriting.map((container) => [project(container), container])).values()];
    },
  );
  const name = project(value);
  const resourceId = `${environment.Id}_${name}`;
  return guarded(ctx, { ...ownedContainer(ctx, environment, value), kind: 'stack', name, resourceId });
}
