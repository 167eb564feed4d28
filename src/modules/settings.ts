import { messageOf } from '../base/errors.ts';
import type { Context } from '../context.ts';
import { s3Status } from '../operations/settings/backup.ts';
import { readSettings, saveSettings } from '../operations/settings/settings.ts';
import { data } from '../output/result.ts';
import { hasStatus } from '../portainer/failure.ts';
import { assignments, documentText, names } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'settings_inspect',
    {
      title: 'Inspect settings',
      description:
        "Portainer's settings: authentication, LDAP, OAuth, edge, SSL, and on Business the S3 backup status.",
      effect: 'read',
      input: {},
    },
    async () => {
      const [settings, S3Backup] = await Promise.all([
        readSettings(ctx),
        s3Status(ctx).catch((error: unknown) => (hasStatus(error, 404) ? undefined : `unknown: ${messageOf(error)}`)),
      ]);
      return data({ ...settings, S3Backup });
    },
  );

  server.registerTool(
    'settings_save',
    {
      title: 'Save settings',
      description: 'Change settings; what is not named stays. An SSL change restarts Portainer.',
      effect: 'write',
      input: {
        values: documentText.describe(
          'YAML or JSON, nested as in settings_inspect. Also LDAPSettings.Password, OAuthSettings.ClientSecret, SSL.Cert, SSL.Key',
        ),
        add_hidden_labels: assignments.describe('name=value; hides containers'),
        remove_hidden_labels: names,
      },
    },
    (args) => saveSettings(ctx, args),
  );
}
