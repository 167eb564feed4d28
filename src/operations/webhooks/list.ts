import { includesText } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { type Result, type Row, table } from '../../output/result.ts';
import { containerName, listContainers } from '../../portainer/docker/containers.ts';
import { listServices } from '../../portainer/docker/services.ts';
import { knownEnvironments } from '../../portainer/environments.ts';
import { findEnvironment } from '../../toolkit/environments.ts';
import { fanOut } from '../../toolkit/fan-out.ts';
import { registries } from '../../toolkit/nouns/built-in.ts';
import { namer } from '../../toolkit/nouns/noun.ts';
import { stacksIn } from '../stacks/find.ts';
import { SERVICE_WEBHOOK, type Webhook, webhooks } from './services.ts';

/** The rows hold no token: whoever has one can redeploy without a login. */
export async function showWebhooks(ctx: Context, filter: { name?: string; environment?: string }): Promise<Result> {
  const [stored, stacks] = await Promise.all([storedRows(ctx, filter.environment), stacksIn(ctx, filter.environment)]);
  const ofStacks = stacks
    .filter(({ stack }) => stack.AutoUpdate?.Webhook || ('Webhook' in stack && stack.Webhook))
    .map(({ stack, environment }): Row => ({ kind: 'stack', name: stack.Name, environment: environment?.Name }));
  const rows = [...stored, ...ofStacks].filter(({ name }) => includesText(String(name), filter.name));
  return table(rows, {
    whenEmpty: 'No webhook matches. Only administrators see those of services.',
    notes: [rows.length > 0 && 'A URL is shown only when it is made. For a new one, use webhook_save with rotate.'],
  });
}

async function storedRows(ctx: Context, wanted: string | undefined): Promise<Row[]> {
  const only = wanted === undefined ? undefined : await findEnvironment(ctx, wanted);
  const all = (await webhooks.list(ctx)).filter(({ EndpointId }) => !only || EndpointId === only.Id);
  if (all.length === 0) return [];
  const [environments, registryNames] = await Promise.all([knownEnvironments(ctx), registries.list(ctx)]);
  const on = (id: number): Webhook[] => all.filter(({ EndpointId }) => EndpointId === id);
  const { found } = await fanOut(
    ctx,
    environments.filter(({ Id }) => on(Id).length > 0),
    async (environment) => {
      const hasContainers = on(environment.Id).some(({ Type }) => Type !== SERVICE_WEBHOOK);
      const [services, containers] = await Promise.all([
        listServices(ctx, environment),
        hasContainers ? listContainers(ctx, environment) : [],
      ]);
      return new Map([
        ...services.map(({ ID, Spec }) => [ID, Spec.Name] as const),
        ...containers.map((each) => [each.Id, containerName(each)] as const),
      ]);
    },
  );
  return all.map(({ Id, Type, ResourceId, EndpointId, RegistryId }) => {
    const environment = environments.find((each) => each.Id === EndpointId);
    const names = found.find((each) => each.environment === environment)?.value;
    const absence = names || !environment ? 'its target is gone' : 'its environment did not answer';
    return {
      kind: Type === SERVICE_WEBHOOK ? 'service' : 'container',
      name: names?.get(ResourceId) ?? ResourceId,
      environment: environment?.Name,
      id: Id,
      registry: RegistryId ? namer(registries, registryNames)([RegistryId]) : undefined,
      problem: names?.has(ResourceId) ? undefined : absence,
    };
  });
}
