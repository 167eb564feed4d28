// Business Edition's record of who did what.
import type { Context } from '../context.ts';

/** An entry also has a payload: the body of its request, secrets included. It is never read. */
export interface Activity {
  timestamp: number;
  username: string;
  /** An action's environment, or a login's method. */
  context: string | number;
  action?: string;
  type?: number;
  origin?: string;
}

export const MOST_ACTIVITIES = 1000;

/** Newest first. `since` is in epoch milliseconds. */
export async function readActivity(
  ctx: Context,
  { since, keyword, logins }: { readonly since?: number; readonly keyword?: string; readonly logins?: boolean },
): Promise<Activity[]> {
  const after = since && Math.floor(since / 1000);
  const query = { limit: MOST_ACTIVITIES, sortBy: 'Timestamp', sortDesc: true, after, keyword };
  const path = logins ? '/useractivity/authlogs' : '/useractivity/logs';
  const reply = await ctx.portainer.get<Activity[] | { logs: Activity[] | null } | null>(path, { query });
  const entries = Array.isArray(reply) ? reply : (reply?.logs ?? []);
  if (entries.length >= MOST_ACTIVITIES)
    ctx.note(`Only the newest ${MOST_ACTIVITIES} entries of the activity log were read. Ask for less.`);
  return entries.sort((a, b) => b.timestamp - a.timestamp);
}
