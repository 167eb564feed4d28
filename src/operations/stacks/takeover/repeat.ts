// A takeover that is asked for again.

import { isDeepStrictEqual } from 'node:util';
import { currentCall, timeLeft } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import { applyChanges } from '../../../compose/changes.ts';
import type { Context } from '../../../context.ts';
import type { Stack } from '../../../model/stacks.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/deploying.ts';
import type { Stored } from '../../../portainer/stacks/stored.ts';
import { readStored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { maskFile } from '../../../secrets/file.ts';
import type { From } from '../lifecycle/deploy.ts';

/** Refuses changes that the stack lacks, since nothing here would apply them. */
export async function readRepeated(ctx: Context, stack: Stack, { edits = [], set_env }: From): Promise<Stored> {
  const { mayWrite } = currentCall();
  const stored = await readStored(ctx, stack, mayWrite ? DEPLOY_LIMIT_MS : timeLeft());
  const source = sourceOf(stored);
  const masked = maskFile(source.file, ctx.policy()).replaceAll('\r\n', '\n');
  const isEdited = edits.every(
    ({ find, replace }) => !masked.includes(find) || (replace.includes(find) && masked.includes(replace)),
  );
  // A preview must not tell whether a guess at a secret is right.
  const changed = mayWrite ? applyChanges(source, { set_env }, ctx.policy()) : source;
  if (!isEdited || changed.file !== source.file || !isDeepStrictEqual(changed.variables, source.variables))
    refuse(
      `${stack.Name} is a stack already, without these changes. Nothing was changed.`,
      'Make them with stack_update, or give stack another name for a copy.',
    );
  return stored;
}
