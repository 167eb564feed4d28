import * as z from 'zod';
import type { Context } from '../context.ts';
import { backupChoice, dataChoice, dataOrRestore, discardChoice } from '../operations/data/inputs.ts';
import { gitInputs } from '../operations/git-sources/inputs.ts';
import { fileChangeInputs, MASKED_INPUTS } from '../operations/stacks/inputs.ts';
import { ACTIONS, controlStack } from '../operations/stacks/lifecycle/control.ts';
import { deleteStack } from '../operations/stacks/lifecycle/delete.ts';
import { deployStack } from '../operations/stacks/lifecycle/deploy.ts';
import { rollbackStack } from '../operations/stacks/lifecycle/rollback.ts';
import { inspectStack } from '../operations/stacks/read/inspect.ts';
import { listStackRows, STATES } from '../operations/stacks/read/list.ts';
import { updateStack } from '../operations/stacks/redeploy/update.ts';
import { deployFrom } from '../operations/stacks/takeover/from.ts';
import { giveBack, originalsInput } from '../operations/stacks/takeover/give-back.ts';
import { count, detail, flag, names, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const target = { stack: required, environment: optional };
const start = flag.describe('Even if stopped');
const auto_update = optional.describe('Git polling: 5m or off');

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'stack_list',
    {
      title: 'List stacks',
      description: 'Compose, Swarm and Kubernetes stacks; external projects too.',
      effect: 'read',
      input: { environment: optional, name: optional, state: z.enum(STATES).optional(), detail },
    },
    (args) => listStackRows(ctx, args),
  );

  server.registerTool(
    'stack_inspect',
    {
      title: 'Inspect stack',
      description: 'One stack: masked file, variables, services, git settings, last error, revisions.',
      effect: 'read',
      returnsObject: true,
      input: { ...target, against: optional.describe('Compare with this stack, or environment/stack'), detail },
    },
    (args) => inspectStack(ctx, args),
  );

  server.registerTool(
    'stack_deploy',
    {
      title: 'Deploy stack',
      description:
        'Create a stack from content (Compose file or manifest), a repository, a template, or what runs (from). Safe to repeat.',
      effect: 'write',
      input: {
        ...target,
        content: optional,
        template: optional,
        from: optional.describe('Container or external project to take over, or [environment/]stack to copy'),
        edits: fileChangeInputs.edits,
        data: z.enum(['copy', 'leave']).optional().describe('copy: with its data'),
        ...gitInputs,
        auto_update,
        set_env: fileChangeInputs.set_env,
        type: z.enum(['compose', 'swarm', 'kubernetes']).optional(),
        namespace: optional,
      },
      restoresMasks: ['edits'],
    },
    ({ from, ...args }) => (from === undefined ? deployStack(ctx, args) : deployFrom(ctx, { ...args, from })),
  );

  server.registerTool(
    'stack_update',
    {
      title: 'Update stack',
      description:
        'Change a stack, keeping all else; no need to read first. With no change it redeploys (git: the newest commit).',
      effect: 'write',
      input: {
        ...target,
        ...fileChangeInputs,
        content: optional.describe('Whole file; needs base_revision'),
        base_revision: optional,
        pull: flag,
        recreate: flag,
        prune: flag.describe('Remove what is dropped'),
        services: fileChangeInputs.services.describe('Narrows pull, recreate and set_env'),
        data: dataChoice,
        backup: backupChoice,
        reference: gitInputs.reference,
        auto_update,
        git_username: optional,
        git_token: optional,
        start,
      },
      // A comparison offers them where they are of use.
      unlisted: { from: optional, copy_env: names },
      restoresMasks: MASKED_INPUTS,
    },
    (args) => updateStack(ctx, args),
  );

  server.registerTool(
    'stack_control',
    {
      title: 'Control stack',
      description:
        'Start, stop, restart, rename to new_name, or migrate to target_environment (data: copy takes its data).',
      effect: 'write',
      input: { ...target, action: z.enum(ACTIONS), target_environment: optional, new_name: optional, data: dataChoice },
    },
    (args) => controlStack(ctx, args),
  );

  server.registerTool(
    'stack_rollback',
    {
      title: 'Roll back stack',
      description:
        "Undo a stack's last change (file, variables, images), go to a revision, or bring back a deleted stack.",
      effect: 'write',
      input: {
        ...target,
        revision: count,
        services: names.describe('Only these'),
        git_token: optional,
        start,
        data: dataOrRestore.describe('restore: its data too, as before the upgrade'),
      },
    },
    (args) => rollbackStack(ctx, args),
  );

  server.registerTool(
    'stack_delete',
    {
      title: 'Delete stack',
      description: 'Delete a stack and what it runs. Volumes remain.',
      effect: 'delete',
      input: { ...target, data: discardChoice },
      // For the undo of a takeover.
      unlisted: { originals: originalsInput.optional() },
    },
    ({ originals, ...args }) => (originals ? giveBack(ctx, args, originals) : deleteStack(ctx, args)),
  );
}
