import { isSameName } from '../base/names.ts';
import type { Context } from '../context.ts';
import { AUTHENTICATION_METHODS } from '../operations/settings/settings.ts';
import { table } from '../output/result.ts';
import { readActivity } from '../portainer/activity.ts';
import { flag, optional, parseSince } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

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
      const entries = await readActivity(ctx, {
        since: since ? parseSince(since) : undefined,
        keyword: search ?? user,
        logins,
      });
      const rows = entries
        .filter(({ username }) => isSameName(username, user))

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
      });
    },
  );
}
