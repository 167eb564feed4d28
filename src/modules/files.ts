import * as z from 'zod';
import type { Context } from '../context.ts';
import { readPath } from '../operations/files/read.ts';
import { writeFile } from '../operations/files/write.ts';
import { fileChangeInputs } from '../operations/stacks/inputs.ts';
import { flag, optional, required, view } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const place = { container: optional, volume: optional, pod: optional, namespace: optional, environment: optional };
/** `pod` takes deployment/web too. */
const unlisted = { workload: optional };
/** Wrapped, since a password in a plain argument is concealed for the call, and a guess would then change the masked file. */
const wholeText = z
  .string()
  .transform((text) => ({ text }))
  .meta({ type: 'string' })
  .optional();
const positive = z.int().min(1).optional();

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'file_read',
    {
      title: 'Read file',
      description: 'Show a file or list a folder in a container (even stopped), volume or pod.',
      effect: 'read',
      returnsText: true,
      input: { path: optional, ...place, search: optional, tail: positive, offset: view.offset, limit: view.limit },
      unlisted,
    },
    (args) => readPath(ctx, args),
  );

  server.registerTool(
    'file_write',
    {
      title: 'Write file',
      description: 'Edit or make a file, as file_read shows it.',
      effect: 'write',
      input: {
        path: required,
        ...place,
        edits: fileChangeInputs.edits,
        content: wholeText,
        base_revision: optional,
        revision: positive,
        restart: flag,
      },
      unlisted,
      restoresMasks: ['content', 'edits'],
    },
    // Some clients send "" for what they leave out, so it empties a file only where nothing else is asked for.
    ({ content, ...args }) =>
      writeFile(ctx, {
        ...args,
        content: content?.text || (args.edits?.length || args.revision ? undefined : content?.text),
      }),
  );
}
