import { groupBy } from '../../base/collections.ts';
import type { Context } from '../../context.ts';
import { type ServiceVerdict, serviceVerdict } from '../../health/service.ts';
import type { Service, ServiceSpec, SwarmNode, Task } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { hasStatus, orMissing } from '../failure.ts';
import { route } from '../route.ts';
import { swarmList } from './dialect.ts';
import { docker } from './engine.ts';
import { listServices } from './services.ts';

/** Empty on an engine that is not a Swarm manager. `filters` are Docker's, such as { service: [id] }. */
export function listTasks(ctx: Context, environment: Environment, filters?: Record<string, string[]>): Promise<Task[]> {
  const query = { filters: filters && JSON.stringify(filters) };
  return swarmList(ctx, environment, '/tasks', { query });
}

export function listNodes(ctx: Context, environment: Environment): Promise<SwarmNode[]> {
  return swarmList(ctx, environment, '/nodes');
}

const MOST_SENDS = 4;

/**
 * Sends the whole spec that `merge` makes of the service as it is now. Swarm raises the version as it works, and
 * rejects a stale one without applying anything, so that is safe to repeat. Returns the spec that was sent.
 */
export async function sendSpec(
  ctx: Context,
  environment: Environment,
  id: string,
  merge: (service: Service) => ServiceSpec,
  { query, headers }: { query?: Record<string, string>; headers?: Record<string, string> } = {},
): Promise<ServiceSpec> {
  const engine = docker(ctx, environment);
  for (let sends = 1; ; sends++) {
    const service = await engine.get<Service>(route`/services/${id}`);
    const spec = merge(service);
    try {
      await engine.post(route`/services/${id}/update`, spec, {
        query: { ...query, version: service.Version.Index },
        headers,
      });
      return spec;
    } catch (error) {
      if (sends === MOST_SENDS || !hasStatus(error, 400, 409, 500) || !/out of sequence/.test(error.reason))
        throw error;
    }
  }
}

export interface JudgedService {
  readonly service: Service;
  readonly tasks: readonly Task[];
  readonly verdict: ServiceVerdict;
}

/** The services that `isWanted` picks, by default all, each with its tasks and verdict. */
export async function judgeServices(
  ctx: Context,
  environment: Environment,
  isWanted: (service: Service) => boolean = () => true,
): Promise<JudgedService[]> {
  const services = (await listServices(ctx, environment)).filter(isWanted);
  const [first] = services;
  if (!first) return [];
  const filters = services.length === 1 ? { service: [first.ID] } : undefined;
  const byService = groupBy((await orMissing(listTasks(ctx, environment, filters))) ?? [], (task) => task.ServiceID);
  return services.map((service) => {
    const tasks = byService.get(service.ID) ?? [];
    return { service, tasks, verdict: serviceVerdict(service, tasks) };
  });
}
