import type { Context } from '../context.ts';
import { deleteRepository, helmRepositories, saveRepository } from '../operations/helm/repositories.ts';
import { optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';
import { listNoun } from '../toolkit/nouns/noun.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'helm_repo_list',
    {
      title: 'List Helm repositories',
      description: "This user's chart repositories, and the global one. For their charts, use helm_list.",
      effect: 'read',
      input: { name: optional },
    },
    async ({ name }) =>
      listNoun(helmRepositories, await helmRepositories.list(ctx), name, {
        row: ({ Id, URL }) => ({ name: URL, id: Id, scope: Id ? 'this user' : 'global' }),
      }),
  );

  server.registerTool(
    'helm_repo_save',
    {
      title: 'Save Helm repository',
      description: 'Add a chart repository for this user (create), or move it (new_name). name is its URL.',
      effect: 'write',
      input: saveInputs,
    },
    (args) => saveRepository(ctx, args),
  );

  server.registerTool(
    'helm_repo_delete',
    {
      title: 'Delete Helm repository',
      description: "Remove one of this user's chart repositories. Its releases stay.",
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteRepository(ctx, name),
  );
}
