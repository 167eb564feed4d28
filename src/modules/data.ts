import type { Context } from '../context.ts';
import { backUp } from '../operations/backups/back-up.ts';
import { restoreBackup } from '../operations/backups/restore.ts';
import { discardChoice } from '../operations/data/inputs.ts';
import { flag, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const subject = { stack: optional, container: optional, volume: optional, environment: optional };

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'data_backup',
    {
      title: 'Back up data',
      description: 'Back up volumes and folders on their host, with a short pause. No name: all.',
      effect: 'write',
      input: { ...subject, download: flag.describe('Also to this machine') },
    },
    (args) => backUp(ctx, args),
  );

  server.registerTool(
    'data_restore',
    {
      title: 'Restore data',
      description: 'Put a backup back, also on another host. To undo an upgrade: stack_rollback.',
      effect: 'write',
      input: {
        backup: optional.describe('Name or downloaded file; default: the newest'),
        ...subject,
        data: discardChoice,
      },
    },
    (args) => restoreBackup(ctx, args),
  );
}
