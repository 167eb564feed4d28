import type { Context } from '../context.ts';
import { licence, messageOfTheDay } from '../operations/settings/notices.ts';
import { data } from '../output/result.ts';
import { currentScope } from '../portainer/limits/scope.ts';
import { currentUser, serverRelease } from '../portainer/version.ts';
import type { ToolServer } from '../tool/types.ts';
import { roleOf } from '../toolkit/nouns/people.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'system_status',
    {
      title: 'System status',
      description: "Portainer's version, edition, licence; whose key this is.",
      effect: 'read',
      returnsObject: true,
      input: {},
    },
    async () => {
      const [release, user, licensed, message, scope] = await Promise.all([
        serverRelease(ctx),
        currentUser(ctx),
        licence(ctx),
        messageOfTheDay(ctx),
        currentScope(ctx),
      ]);
      const isCommunity = release.ServerEdition === 'CE';
      return data({
        version: release.ServerVersion,
        edition: isCommunity ? 'Community' : 'Business',
        licence: isCommunity ? undefined : (licensed ?? 'unknown'),
        support: release.VersionSupport,
        update_available: release.UpdateAvailable ? release.LatestVersion : undefined,
        user: user.Username,
        role: roleOf(user),
        profiles: [...ctx.config.profiles],
        read_only: ctx.config.readOnly,
        helper_containers: ctx.config.helperImage ? undefined : 'off',
        write_scope: ctx.config.writeScope?.map(({ text }) => text),
        write_scope_matching_nothing: scope?.unmatched.length ? scope.unmatched.map(({ text }) => text) : undefined,
        protected: ctx.config.protect?.map(({ text }) => text),
        message_of_the_day: message,
      });
    },
  );
}
