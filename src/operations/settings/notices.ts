// The licence and the message of the day. They are extras: neither may slow a status down or make it fail.

import { within } from '../../base/call.ts';
import type { Context } from '../../context.ts';
import { createCache } from '../../portainer/cache.ts';

interface Licence {
  valid?: boolean;
  company?: string;
  nodes?: number;
  expiresAt?: number;
  overuseStartedTimestamp?: number;
}

const TIME_LIMIT_MS = 1000;
const LONGEST_MESSAGE = 300;

// Before 2.43 Portainer fetches the message from the internet on every request, so silence is remembered too.
const messages = createCache<string | undefined>(3_600_000);

function ifPrompt<T>(work: () => Promise<T>): Promise<T | undefined> {
  return within(TIME_LIMIT_MS, work).catch(() => undefined);
}

const day = (seconds: number | undefined): string | undefined =>
  seconds ? new Date(seconds * 1000).toISOString().slice(0, 10) : undefined;

export function licence(ctx: Context): Promise<object | undefined> {
  return ifPrompt(async () => {
    const { valid, company, nodes, expiresAt, overuseStartedTimestamp } =
      await ctx.portainer.get<Licence>('/licenses/info');
    return { valid, company, nodes, expires: day(expiresAt), overused_since: day(overuseStartedTimestamp) };
  });
}

export function messageOfTheDay(ctx: Context): Promise<string | undefined> {
  return messages.get(ctx, () =>
    ifPrompt(async () => {
      const { Title, Message } = await ctx.portainer.get<{ Title?: string; Message?: string }>('/motd');
      const plain = Message?.replace(/<[^<>]*>/g, ' ')
        .replace(/\s+/g, ' ')
        .trim();
      return plain ? `${Title ? `${Title}: ` : ''}${plain}`.slice(0, LONGEST_MESSAGE) : undefined;
    }),
  );
}
