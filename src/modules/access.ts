import type { Context } from '../context.ts';
import { saveAccess } from '../operations/access/change.ts';
import { listAccess } from '../operations/access/list.ts';
import { flag, names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'access_list',
    {
      title: 'List access',
      description:
        'What a user or team reaches and owns, and through what; or who reaches an environment. Also lists roles.',
      effect: 'read',
      input: {
        user: optional,
        team: optional,
        environment: optional,
        name: optional.describe('Part of the name of what is reached'),
      },
    },
    (args) => listAccess(ctx, args),
  );

  server.registerTool(
    'access_save',
    {
      title: 'Grant or revoke access',
      description:
        "Grant or revoke access to environments or groups, or to one stack, container, registry or namespace on those environments. Others' access stays.",
      effect: 'write',
      input: {
        environments: names,
        groups: names,
        stack: optional,
        container: optional,
        registry: optional,
        namespace: optional,
        add_users: names,
        remove_users: names,
        add_teams: names,
        remove_teams: names,
        role: optional.describe('Such as read-only; needs Business'),
        public: flag.describe('Open a stack or container to all users'),
        add_namespaces: names.describe('For a registry on Kubernetes'),
        remove_namespaces: names,
      },
      unlisted: { environment: optional, group: optional },
    },
    ({ environment, group, environments = [], groups = [], ...change }) =>
      saveAccess(ctx, {
        ...change,
        environments: environments.concat(environment ?? []),
        groups: groups.concat(group ?? []),
      }),
  );
}
