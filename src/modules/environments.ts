import * as z from 'zod';
import { exactMatches, includesText, isSameName } from '../base/names.ts';
import { compareVersions } from '../base/versions.ts';
import type { Context } from '../context.ts';
import { environmentVerdict, hasAgent, isEdge } from '../health/environment.ts';
import { problemsFirst } from '../health/verdict.ts';
import type { Environment } from '../model/portainer.ts';
import { type EnvironmentRow, edgeGroupNames, environmentDescriber } from '../operations/environments/rows.ts';
import { saveEnvironment } from '../operations/environments/save.ts';
import { takeSnapshots } from '../operations/environments/snapshots.ts';
import { bytes, plural, some, tally } from '../output/format.ts';
import { data, table } from '../output/result.ts';
import { fetchEnvironments } from '../portainer/environments.ts';
import { listStacks } from '../portainer/stacks/stored.ts';
import { serverStatus } from '../portainer/version.ts';
import { detail, names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { environmentNaming } from '../toolkit/environments.ts';
import { environments } from '../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../toolkit/nouns/delete.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';

const filters = {
  name: optional,
  tag: optional,
  group: optional,
  kind: z.enum(['docker', 'swarm', 'podman', 'kubernetes', 'agent', 'edge']).optional(),
  health: z.enum(['up', 'down', 'never_connected', 'problem']).optional(),
  version_below: optional.describe('Agent version, or "server"'),
};

type ListedRow = EnvironmentRow & { edge_groups: string[] };

/** Edge devices are mostly left in the default group, and sorted by edge groups instead. */
const groupsOf = ({ group, edge_groups }: ListedRow): (string | null)[] =>
  group === 'Unassigned' && edge_groups.length > 0 ? edge_groups : [group];

function passes(
  row: ListedRow,
  { tag, group, kind, health, version_below }: z.output<z.ZodObject<typeof filters>>,
): boolean {
  const kinds = row.kind.replace(/swarm|podman/, '$& docker').split(' ');
  return (
    (!tag || row.tags.some((each) => isSameName(each, tag))) &&
    [row.group, ...row.edge_groups].some((each) => isSameName(each, group)) &&
    (!kind || kinds.includes(kind)) &&
    (!health || row.health === health || (health === 'problem' && row.health !== 'up')) &&
    (!version_below || (row.agent !== null && compareVersions(row.agent, version_below) < 0))
  );
}

function hostDetails({
  URL,
  PublicURL,
  Snapshots,
  Kubernetes,
}: Environment): Record<string, string | number | undefined> {
  const snapshot = Snapshots?.[0] ?? Kubernetes?.Snapshots?.[0];
  return {
    url: URL,
    public_url: PublicURL || undefined,
    engine: Snapshots?.[0]?.DockerVersion ?? Kubernetes?.Snapshots?.[0]?.KubernetesVersion,
    cpus: snapshot?.TotalCPU,
    memory: snapshot?.TotalMemory ? bytes(snapshot.TotalMemory) : undefined,
  };
}

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'environment_list',
    {
      title: 'List environments',
      description: 'Hosts, clusters and edge devices: health, last contact, agent version.',
      effect: 'read',
      input: { ...filters, detail },
    },
    async (args) => {
      const [all, describe, server] = await Promise.all([
        fetchEnvironments(ctx),
        environmentDescriber(ctx),
        args.version_below !== undefined || args.kind === 'edge' || args.kind === 'agent'
          ? serverStatus(ctx)
          : undefined,
      ]);
      const edgeGroupsOf = await edgeGroupNames(ctx, all);
      const version_below = args.version_below === 'server' ? server?.Version : args.version_below;
      if (version_below && !/\d/.test(version_below))
        ctx.refuse(`"${version_below}" is not a version.`, 'Write it as 2.39, or "server".');
      const exact = args.name ? exactMatches(all, args.name, environmentNaming) : [];
      const named = exact.length > 0 ? exact : all.filter(({ Name }) => includesText(Name, args.name));
      const matching = problemsFirst(named, (each) => environmentVerdict(each).level, environmentNaming.name)
        .map((environment) => ({
          environment,
          row: { ...describe(environment), edge_groups: edgeGroupsOf(environment) },
        }))
        .filter(({ row }) => passes(row, { ...args, version_below }));
      if (args.detail === 'full') return data(matching.map(({ environment }) => environment));
      const others =
        exact.length > 0 ? all.filter((each) => !exact.includes(each) && includesText(each.Name, args.name)) : [];
      const unknownAgents = named.filter((each) => hasAgent(each) && !each.Agent?.Version).map(({ Name }) => Name);
      const noMatch = version_below
        ? `No matching agent is older than ${version_below}.`
        : 'No environment matches. Try fewer filters.';
      return table(
        matching.map(({ environment, row }) => (exact.length > 0 ? { ...row, ...hostDetails(environment) } : row)),
        {
          whenEmpty: all.length > 0 ? noMatch : 'This key sees no environment. Ask an administrator for access.',
          notes: [
            all.length > 0 &&
              !version_below &&
              `${plural(all.length, 'environment')} in all: ${tally(all.map((each) => environmentVerdict(each).state))}. Counts, and health other than edge, are from the last snapshot.`,
            others.length > 0 && `${plural(others.length, 'other name')} also contain "${args.name}".`,
            ctx.config.protect &&
              `Never changed anywhere (PORTAINER_MCP_PROTECT): ${ctx.config.protect.map(({ text }) => text).join(', ')}.`,
            server && `The server is ${server.Version}. Agents are as of their last snapshot or check-in.`,
            version_below &&
              matching.length > 0 &&
              `Older, by group: ${tally(matching.flatMap(({ row }) => groupsOf(row)).map((group) => `in ${group}`))}.`,
            server &&
              version_below &&
              matching.length > 0 &&
              `On Docker and Swarm, bulk_update with images ["portainer/agent=${server.Version}"] updates them.`,
            version_below && unknownAgents.length > 0 && `Never reported a version: ${some(unknownAgents)}.`,
          ],
        },
      );
    },
  );
}

export function registerAdmin(server: ToolServer, ctx: Context): void {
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
      hasNoDryRun: true,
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
