import type { Context } from '../context.ts';
import { data } from '../output/result.ts';
import { currentUser, serverRelease } from '../portainer/version.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'system_status',
    {
      title: 'System status',
      description: "Portainer's version and edition, and whose key this is.",
      effect: 'read',
      input: {},
    },
    async () => {
      const [release, user] = await Promise.all([serverRelease(ctx), currentUser(ctx)]);
      return data({
        version: release.ServerVersion,
        edition: release.ServerEdition === 'CE' ? 'Community' : 'Business',
        support: release.VersionSupport,
        update_available: release.UpdateAvailable ? release.LatestVersion : undefined,
        user: user.Username,
        role: user.Role === 1 ? 'administrator' : 'standard',
        profiles: [...ctx.config.profiles],
        read_only: ctx.config.readOnly,
      });
    },
  );
}
