import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { type Result, text } from '../../output/result.ts';
import { withDisclosed } from '../../toolkit/nouns/save.ts';

export interface WebhookRequest {
  readonly environment?: string;
  readonly create?: boolean;
  readonly rotate?: boolean;
  readonly registry?: string;
}

/** Whether the request makes a new URL. `owner` names the service or stack. */
export function makesUrl({ create, rotate }: WebhookRequest, owner: string, exists: boolean): boolean {
  if (create && exists)
    refuse(`The ${owner} already has a webhook.`, 'For a new URL, which ends the old one, pass rotate: true.');
  if (!create && !exists) refuse(`The ${owner} has no webhook.`, 'To make one, pass create: true.');
  return Boolean(create || rotate);
}

export const newUrlLine = (verb: 'Would give' | 'Gave', owner: string, existed: boolean): string =>
  `${verb} the ${owner} ${existed ? 'a new webhook URL in place of the old one' : 'a webhook'}.`;

/** An answer that holds a new webhook's URL. No other answer ever does. */
export function withUrl(ctx: Context, done: string, path: string, usage: string): Result {
  const { origin, prefix } = ctx.config.url;
  const notes = [usage, 'Anyone who has the URL can use it, and it is shown only now. rotate replaces it.'];
  return withDisclosed(ctx, text(done, { notes }), `url: ${origin}${prefix}/api${path}`);
}
