import type { Context } from '../context.ts';
import { dataOrRestore } from '../operations/data/inputs.ts';
import { REVERSALS } from '../operations/undo/reversals.ts';
import { undo } from '../operations/undo/undo.ts';
import { optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { useReversals } from '../toolkit/undo/reversal.ts';

export function register(server: ToolServer, ctx: Context): void {
  useReversals(ctx, REVERSALS);
  server.registerTool(
    'undo',
    {
      title: 'Undo',
      description: 'Take back your last write, your last to name, or the one with an id from changes.',
      effect: 'write',
      input: { id: optional, name: optional, data: dataOrRestore },
      // A refusal asks for it by name where it is needed.
      unlisted: { environment: optional },
    },
    (args) => undo(ctx, (tool, given) => server.invoke(tool, given), args),
  );
}
