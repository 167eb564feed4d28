import { isSameName } from '../base/names.ts';
import type { Context } from '../context.ts';
import { AUTHENTICATION_METHODS } from '../operations/settings/settings.ts';
import { table } from '../output/result.ts';
import { flag, optional, parseSince } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

interface Entry {
  timestamp: number;
  username: string;
  /** An action's environment, or a login's method. */
  context: string | number;
  action?: string;
  type?: number;
  origin?: string;
}

const MOST_ENTRIES = 1000;
const LOGIN_EVENTS = ['logged in', 'failed to log in', 'logged out'];

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'activity_list',
    {
      title: 'List activity',
      description: 'Who changed what, or who logged in; newest first. Needs Business.',
      effect: 'read',
      input: { user: optional, since: optional, search: optional, logins: flag },
    },
    async ({ user, since, search, logins }) => {
      const query = {
        limit: MOST_ENTRIES,
        sortBy: 'Timestamp',
        sortDesc: true,
        after: since && Math.floor(parseSince(since) / 1000),
        keyword: search ?? user,
      };
      const path = logins ? '/useractivity/authlogs' : '/useractivity/logs';
      const reply = await ctx.portainer.get<Entry[] | { logs: Entry[] | null } | null>(path, { query });
      const entries = Array.isArray(reply) ? reply : (reply?.logs ?? []);
      // An action's payload is the body of its request, secrets included, so it is never shown.
      const rows = entries
        .filter(({ username }) => isSameName(username, user))
        .sort((a, b) => b.timestamp - a.timestamp)
        .map(({ timestamp, username, context, action, type = 0, origin }) => ({
          time: new Date(timestamp * 1000).toISOString().replace('.000', ''),
          user: username,
          action: action ?? LOGIN_EVENTS[type - 1],
          ...(logins
            ? { method: AUTHENTICATION_METHODS[Number(context) - 1], from: origin }
            : { environment: context }),
        }));
      return table(rows, {
        whenEmpty: 'No activity matches. Try an earlier since, or fewer filters.',
        notes: [
          entries.length >= MOST_ENTRIES &&
            `Only the newest ${MOST_ENTRIES} entries were read. Narrow it with user or search.`,
        ],
      });
    },
  );
}
