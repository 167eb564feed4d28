import type { Context } from '../context.ts';
import { showWebhooks } from '../operations/webhooks/list.ts';
import { deleteServiceWebhook, saveServiceWebhook, webhooks } from '../operations/webhooks/services.ts';
import { deleteStackWebhook, saveStackWebhook } from '../operations/webhooks/stacks.ts';
import { count, flag, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { deleteNoun } from '../toolkit/nouns/delete.ts';

const target = { service: optional, stack: optional, environment: optional };

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'webhook_list',
    {
      title: 'List webhooks',
      description: 'Services and stacks that a webhook can redeploy. URLs are not shown.',
      effect: 'read',
      input: { name: optional, environment: optional },
    },
    (args) => showWebhooks(ctx, args),
  );

  server.registerTool(
    'webhook_save',
    {
      title: 'Save webhook',
      description: 'Create or change the webhook of a Swarm service or a git stack. A new URL is returned once.',
      effect: 'write',
      input: {
        ...target,
        create: flag,
        rotate: flag.describe('Replace the URL'),
        registry: optional.describe('Whose login a service pulls with, or none'),
      },
    },
    async ({ service, stack, ...request }) => {
      if (service && !stack) return saveServiceWebhook(ctx, service, request);
      if (stack && !service) return saveStackWebhook(ctx, stack, request);
      return ctx.refuse('A webhook belongs to one service or one stack.', 'Give either service or stack.');
    },
  );

  server.registerTool(
    'webhook_delete',
    {
      title: 'Delete webhook',
      description: "Delete a service's or a git stack's webhook, or one by its id.",
      effect: 'delete',
      input: { ...target, id: count },
    },
    async ({ service, stack, id, environment }) => {
      if ([service, stack, id].filter(Boolean).length !== 1) {
        ctx.refuse('Name one webhook.', 'Give one of service, stack and id, from webhook_list.');
      }
      if (service) return deleteServiceWebhook(ctx, service, environment);
      return stack ? deleteStackWebhook(ctx, stack, environment) : deleteNoun(ctx, webhooks, String(id));
    },
  );
}
