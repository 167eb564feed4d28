import type { Context } from '../context.ts';
import { backUpToFile, backUpToS3 } from '../operations/settings/backup.ts';
import { flag, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'backup',
    {
      title: 'Back up Portainer',
      description:
        "Save Portainer's database, keys and stack files (no volumes) to a new file on this server's machine.",
      effect: 'write',
      hasNoDryRun: true,
      input: {
        password: optional.describe('Encrypts it'),
        s3: flag.describe("To Portainer's S3 bucket instead; needs Business"),
      },
    },
    ({ password, s3 }) => (s3 ? backUpToS3(ctx, password) : backUpToFile(ctx, password)),
  );
}
