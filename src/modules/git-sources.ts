import type { Context } from '../context.ts';
import { showGitSources } from '../portainer/git-sources/describe.ts';
import { optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'git_source_list',
    {
      title: 'List git sources',
      description: 'Git repositories that Portainer knows, whether it can reach them, and their stacks.',
      effect: 'read',
      input: { name: optional },
    },
    ({ name }) => showGitSources(ctx, name),
  );
}

export function registerAdmin(): void {}
