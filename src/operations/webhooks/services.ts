// Webhooks that Portainer stores as objects of their own: for Swarm services, and on Business Edition for containers.

import { refuse, toolError } from '../../base/errors.ts';
import { parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { Service } from '../../model/docker.ts';
import { type Result, text } from '../../output/result.ts';
import { registryFor } from '../../portainer/docker/pull.ts';
import type { Found } from '../../toolkit/fan-out.ts';
import { checkLimits } from '../../toolkit/limits.ts';
import { locateService } from '../../toolkit/locate.ts';
import { lock } from '../../toolkit/locks.ts';
import { registries } from '../../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { defineNoun, findNoun, pathOf } from '../../toolkit/nouns/noun.ts';
import { write } from '../../toolkit/write.ts';
import { makesUrl, newUrlLine, type WebhookRequest, withUrl } from './request.ts';

export interface Webhook {
  Id: number;
  Token: string;
  ResourceId: string;
  EndpointId: number;
  RegistryId: number;
  /** 1 a service, 2 a container. */
  Type: number;
}

export const SERVICE_WEBHOOK = 1;

export const webhooks = defineNoun<Webhook>({
  noun: 'webhook',
  path: '/webhooks',
  name: ({ Id }) => String(Id),
  id: ({ Id }) => Id,
});

const ownerOf = ({ environment, value }: Found<Service>): string => `service ${value.Spec.Name} on ${environment.Name}`;

async function webhookOf(ctx: Context, { environment, value }: Found<Service>): Promise<Webhook | undefined> {
  return (await webhooks.list(ctx)).find(
    ({ EndpointId, ResourceId }) => EndpointId === environment.Id && ResourceId === value.ID,
  );
}

/** The registry whose login the webhook pulls with, or 0. A new webhook gets the one that holds the service's image. */
async function registryId(ctx: Context, service: Found<Service>, wanted?: string, current?: Webhook): Promise<number> {
  if (wanted) return wanted.toLowerCase() === 'none' ? 0 : (await findNoun(ctx, registries, wanted)).Id;
  if (current) return current.RegistryId;
  const image = parseImage(service.value.Spec.TaskTemplate.ContainerSpec?.Image ?? '');
  return (image && (await registryFor(ctx, service.environment, image))?.Id) ?? 0;
}

export async function saveServiceWebhook(ctx: Context, name: string, request: WebhookRequest): Promise<Result> {
  const service = await locateService(ctx, request.environment, name);
  const owner = ownerOf(service);
  return write(ctx, {
    locks: [lock('webhook', service.value.Spec.Name, service.environment)],
    resource: `webhook of the ${owner}`,
    check: webhooks.listTool,
    read: () => webhookOf(ctx, service),
    async plan(current) {
      const isNew = makesUrl(request, owner, current !== undefined);
      if (!isNew && !request.registry) refuse('Nothing was asked.', 'Give registry, or rotate: true for a new URL.');
      const RegistryID = await registryId(ctx, service, request.registry, current);
      const registry = RegistryID ? (await findNoun(ctx, registries, String(RegistryID))).Name : 'none';
      return { isNew, RegistryID, login: `registry: ${registry}` };
    },
    preview: ({ isNew, login }, current) =>
      text(
        `${isNew ? newUrlLine('Would give', owner, Boolean(current)) : `Would save the webhook of the ${owner}.`}\n${login}`,
      ),
    async apply({ isNew, RegistryID, login }, current) {
      // Portainer has no route that replaces a token.
      if (current && isNew) await ctx.portainer.delete(pathOf(webhooks, current));
      const target = { ResourceID: service.value.ID, EndpointID: service.environment.Id, WebhookType: SERVICE_WEBHOOK };
      await (current && !isNew
        ? ctx.portainer.put(pathOf(webhooks, current), { RegistryID })
        : ctx.portainer.post(webhooks.path, { ...target, RegistryID }));
      const now = await webhookOf(ctx, service);
      if (now?.RegistryId !== RegistryID)
        toolError(`Portainer did not store the webhook of the ${owner}.`, 'See webhook_list.');
      if (!isNew) return text(`Saved the webhook of the ${owner}; its URL is the same.\n${login}`);
      const usage = 'A POST to it pulls the image and redeploys the service; ?tag= chooses another tag.';
      return withUrl(ctx, `${newUrlLine('Gave', owner, Boolean(current))}\n${login}`, `/webhooks/${now.Token}`, usage);
    },
  });
}

export async function deleteServiceWebhook(ctx: Context, name: string, environment?: string): Promise<Result> {
  const service = await locateService(ctx, environment, name);
  const webhook =
    (await webhookOf(ctx, service)) ?? refuse(`The ${ownerOf(service)} has no webhook.`, 'See webhook_list.');
  await checkLimits(ctx, [lock('webhook', service.value.Spec.Name, service.environment)]);
  return deleteNoun(ctx, { ...webhooks, name: () => `of the ${ownerOf(service)}` }, String(webhook.Id));
}
