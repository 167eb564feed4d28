// A git stack's webhook is one of its auto-update settings.

import { randomUUID } from 'node:crypto';
import { durableValue } from '../../base/durable.ts';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { isFromGit, STATUS } from '../../model/stacks.ts';
import { type Result, text } from '../../output/result.ts';
import { findStack } from '../stacks/find.ts';
import { gitTarget, saveGitTarget, startsTimer } from '../stacks/redeploy/git-target.ts';
import { changeStack, type Session } from '../stacks/session.ts';
import { makesUrl, newUrlLine, type WebhookRequest, withUrl } from './request.ts';

const URL_NOT_KEPT = { cannot: 'its URL is not kept' };

export async function saveStackWebhook(ctx: Context, name: string, request: WebhookRequest): Promise<Result> {
  if (request.registry) refuse("registry is for a service's webhook.", 'Leave it out.');
  return changeStack(ctx, await findStack(ctx, { ...request, stack: name }), {
    wayBack: URL_NOT_KEPT,
    async plan(session) {
      const existed = Boolean(await tokenOf(session));
      if (!makesUrl(request, session.label, existed)) refuse('Nothing was asked.', 'For a new URL, pass rotate: true.');
      return existed;
    },
    preview: (existed, { label }) => text(newUrlLine('Would give', label, existed)),
    async apply(existed, session) {
      const token = durableValue('webhook token', randomUUID);
      await storeToken(session, token);
      const usage = 'A POST to it redeploys the stack if its branch has a new commit.';
      return withUrl(ctx, newUrlLine('Gave', session.label, existed), `/stacks/webhooks/${token}`, usage);
    },
  });
}

export async function deleteStackWebhook(ctx: Context, name: string, environment?: string): Promise<Result> {
  return changeStack(ctx, await findStack(ctx, { stack: name, environment }), {
    wayBack: URL_NOT_KEPT,
    plan: async (session) =>
      (await tokenOf(session)) || refuse(`The ${session.label} has no webhook.`, 'See webhook_list.'),
    preview: (_, { label }) => text(`Would delete the webhook of the ${label}.`),
    async apply(_, session) {
      await storeToken(session, '');
      return text(`Deleted the webhook of the ${session.label}; its URL no longer works.`);
    },
  });
}

/** The stack's token, if any. It refuses a stack whose webhook cannot be changed without deploying it. */
async function tokenOf(session: Session): Promise<string | undefined> {
  const { stack, label } = session;
  if (!isFromGit(stack)) {
    refuse(
      `The ${label} is not from git.`,
      'Only Business Edition has webhooks for such a stack: set them in Portainer.',
    );
  }
  if (stack.Status === STATUS.stopped && (await startsTimer(session))) {
    refuse(`The ${label} is stopped, and saving its settings would start its auto-update.`, 'Start it first.');
  }
  return stack.AutoUpdate?.Webhook;
}

async function storeToken(session: Session, Webhook: string): Promise<void> {
  const { stack, source } = session;
  const autoUpdate = Webhook || stack.AutoUpdate?.Interval ? { ...stack.AutoUpdate, Webhook } : null;
  await saveGitTarget(session, await gitTarget(session, { autoUpdate }), source);
}
