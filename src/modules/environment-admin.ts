import * as z from 'zod';
import type { Context } from '../context.ts';
import { isEdge } from '../health/environment.ts';
import { some } from '../output/format.ts';
import { deleteNoun } from '../portainer/admin/delete.ts';
import { saveEnvironment } from '../portainer/admin/environment-save.ts';
import { deleteInputs, saveInputs } from '../portainer/admin/inputs.ts';
import { environments } from '../portainer/admin/nouns.ts';
import { takeSnapshots } from '../portainer/admin/snapshots.ts';
import { listStacks } from '../portainer/stacks/find.ts';
import { names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'environment_save',
    {
      title: 'Save environment',
      description: 'Add an environment, or rename, tag or move one. A new edge one returns its install command, once.',
      effect: 'write',
      input: {
        ...saveInputs,
        type: z.enum(['socket', 'agent', 'edge']).optional(),
        engine: z.enum(['docker', 'podman', 'kubernetes']).optional(),
        url: optional.describe("Socket path or host:port; for edge, Portainer's URL as the device sees it"),
        public_url: optional,
        group: optional,
        add_tags: names,
        remove_tags: names,
      },
    },
    (args) => saveEnvironment(ctx, args),
  );

  server.registerTool(
    'environment_snapshot',
    {
      title: 'Snapshot environments',
      description: "Refresh Portainer's health and counts for one environment, or all.",
      effect: 'write',
      input: { environment: optional },
    },
    ({ environment }) => takeSnapshots(ctx, environment),
  );

  server.registerTool(
    'environment_delete',
    {
      title: 'Delete environment',
      description: 'Remove an environment from Portainer. Its workloads keep running.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) =>
      deleteNoun(ctx, environments, name, {
        async effects(environment) {
          const stacks = (await listStacks(ctx))
            .filter(({ EndpointId }) => EndpointId === environment.Id)
            .map(({ Name }) => Name);
          return [
            'Its access entries and registry grants go with it; its workloads and agent keep running.',
            stacks.length > 0 && `Stacks left orphaned in Portainer: ${some(stacks, 30)}`,
            isEdge(environment) && 'Its edge key stops working, so the agent must be installed again to come back.',
          ];
        },
      }),
  );
}
