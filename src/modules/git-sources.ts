import type { Context } from '../context.ts';
import { showGitSources } from '../operations/git-sources/describe.ts';
import { deleteGitSource, saveGitSource } from '../operations/git-sources/save.ts';
import { flag, names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'git_source_list',
    {
      title: 'List git sources',
      description: "Portainer's git repositories and their stacks.",
      effect: 'read',
      input: { name: optional },
    },
    ({ name }) => showGitSources(ctx, name),
  );
}

export function registerAdmin(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'git_source_save',
    {
      title: 'Save git source',
      description:
        'Change or create a git source (Portainer 2.43 on): a repository and login that its stacks and templates share. The login is tried first.',
      effect: 'write',
      input: {
        ...saveInputs,
        repository: optional.describe('URL'),
        git_username: optional,
        git_token: optional,
        remove_login: flag,
        tls_verify: flag,
        auto_update: optional.describe('Poll interval (5m) or off, for all its stacks (2.44 on)'),
        public: flag.describe('Every user may use it'),
        add_users: names,
        remove_users: names,
        add_teams: names,
        remove_teams: names,
      },
    },
    (args) => saveGitSource(ctx, args),
  );

  server.registerTool(
    'git_source_delete',
    {
      title: 'Delete git source',
      description: 'Delete a git source that no stack or template uses.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteGitSource(ctx, name),
  );
}
