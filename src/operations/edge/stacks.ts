// Reading and deleting edge stacks.

import { refuse } from '../../base/errors.ts';
import { exactMatches, includesText } from '../../base/names.ts';
import { servicesOf } from '../../compose/services.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import { problemsFirst } from '../../health/verdict.ts';
import type { EdgeStack } from '../../model/edge.ts';
import { withoutControls } from '../../output/plain.ts';
import { data, type Result, type Row, table } from '../../output/result.ts';
import { markValues, maskFile } from '../../secrets/file.ts';
import { variableEntries } from '../../secrets/own.ts';
import { secretsOf } from '../../secrets/parts.ts';
import { scanYaml } from '../../secrets/scan.ts';
import { maskText } from '../../secrets/text.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { namer, pathOf } from '../../toolkit/nouns/noun.ts';
import { pick } from '../../toolkit/pick.ts';
import {
  deviceCount,
  deviceNames,
  devicesOf,
  type EdgeDevices,
  edgeGroups,
  edgeStacks,
  readEdgeDevices,
} from './devices.ts';
import { countsOf, type Progress, problemLines, progressRow, type RolloutState, rolloutOf } from './rollout.ts';

export const DEPLOYMENT_TYPES = { compose: 0, kubernetes: 1 } as const;

const typeOf = ({ DeploymentType }: EdgeStack): keyof typeof DEPLOYMENT_TYPES =>
  DeploymentType === DEPLOYMENT_TYPES.kubernetes ? 'kubernetes' : 'compose';

export const isHelm = ({ HelmConfig }: EdgeStack): boolean => Boolean(HelmConfig?.ChartName || HelmConfig?.ChartPath);

/** The stack's file. Its secrets are concealed from here on, since an agent's error quotes a container's log. */
export async function readContent(ctx: Context, stack: EdgeStack): Promise<string> {
  if (isHelm(stack)) return '';
  const reply = await ctx.portainer.get<{ StackFileContent: string }>(`${pathOf(edgeStacks, stack)}/file`);
  concealSecrets(ctx, edgeSourceOf(stack, reply.StackFileContent));
  return reply.StackFileContent;
}

export async function readSource(ctx: Context, stack: EdgeStack): Promise<StackSource> {
  return edgeSourceOf(stack, await readContent(ctx, stack));
}

/** Only Business Edition stores variables for an edge stack. */
export function edgeSourceOf(stack: EdgeStack, file: string): StackSource {
  const type = typeOf(stack);
  return {
    type,
    file,
    variables: stack.EnvVars === undefined || type === 'kubernetes' ? undefined : (stack.EnvVars ?? []),
  };
}

export function concealSecrets(ctx: Context, { file, variables = [] }: StackSource): void {
  const pairs = variables.map(({ name, value }) => [name, value] as const);
  ctx.conceal([...secretsOf(scanYaml(file) ?? []), ...variableEntries(pairs, [])]);
}

export function problemsOf(ctx: Context, rollout: readonly Progress[]): string[] {
  return problemLines(rollout, (error) => maskText(withoutControls(error), ctx.policy()));
}

function stackRow(stack: EdgeStack, edge: EdgeDevices): Row & Record<RolloutState, number> {
  const rollout = rolloutOf(stack, devicesOf(edge, stack.EdgeGroups));
  return {
    name: stack.Name,
    id: stack.Id,
    type: isHelm(stack) ? 'helm' : typeOf(stack),
    version: stack.Version,
    groups: namer(edgeGroups, edge.groups)(stack.EdgeGroups),
    devices: rollout.length,
    ...countsOf(rollout),
  };
}

export async function showEdgeStacks(
  ctx: Context,
  { name, state }: { readonly name?: string; readonly state?: RolloutState },
): Promise<Result> {
  const [stacks, edge] = await Promise.all([edgeStacks.list(ctx), readEdgeDevices(ctx)]);
  const matching = stacks.filter(({ Name }) => includesText(Name, name));
  if (name && (matching.length <= 1 || exactMatches(stacks, name, edgeStacks).length > 0)) {
    return describeStack(ctx, pick(stacks, name, edgeStacks), edge, state);
  }
  const rows = matching.map((stack) => stackRow(stack, edge)).filter((row) => !state || row[state] > 0);
  const sorted = problemsFirst(
    rows,
    (row) => (row.failed > 0 ? 'fault' : row.pending + row.offline > 0 ? 'warning' : 'ok'),
    (row) => String(row.name),
  );
  return table(sorted, {
    whenEmpty: state
      ? `No edge stack has a device that is ${state}.`
      : 'There is no edge stack. edge_stack_save makes one.',
  });
}

async function describeStack(ctx: Context, stack: EdgeStack, edge: EdgeDevices, state?: RolloutState): Promise<Result> {
  const source = await readSource(ctx, stack);
  const rollout = rolloutOf(stack, devicesOf(edge, stack.EdgeGroups));
  if (state) {
    const rows = rollout.filter((each) => each.state === state).map(progressRow);
    return table(rows, { whenEmpty: `No device of ${stack.Name} is ${state}.` });
  }
  const problems = problemsOf(ctx, rollout);
  const byGroup = edge.groups
    .filter(({ Id }) => stack.EdgeGroups.includes(Id))
    .map(({ Id, Name }) => ({ name: Name, ...countsOf(rolloutOf(stack, devicesOf(edge, [Id]))) }));
  return data(
    {
      ...stackRow(stack, edge),
      ...(byGroup.length > 1 && { groups: byGroup }),
      problems: problems.length > 0 ? problems : undefined,
      images: servicesOf(source).map(({ name, image }) => `${name}=${image}`),
      repository: stack.GitConfig?.URL,
      env: source.variables?.length ? source.variables : undefined,
      file: markValues(maskFile(source.file, ctx.policy())),
    },
    {
      notes: [
        "These are the file's images, and the agents' reports of deploying it. container_list on a device shows what runs now, such as a pilot.",
      ],
    },
  );
}

export function refuseAgentUpdate({ Name, EdgeUpdateID }: EdgeStack): void {
  if (EdgeUpdateID)
    refuse(`The edge stack ${Name} belongs to an update schedule.`, 'Change the schedule in Portainer.');
}

export function deleteEdgeStack(ctx: Context, name: string): Promise<Result> {
  return deleteNoun(ctx, edgeStacks, name, {
    async effects(stack) {
      refuseAgentUpdate(stack);
      const devices = devicesOf(await readEdgeDevices(ctx), stack.EdgeGroups);
      if (devices.length === 0) return ['It is on no device.'];
      return [
        `Its workloads go from ${deviceCount(devices)}, each after its next check-in: ${deviceNames(devices)}.`,
        volumesOnRemoval(stack),
      ];
    },
  });
}

export function volumesOnRemoval(stack: EdgeStack): string {
  if (typeOf(stack) === 'kubernetes') return 'Volume claims and namespaces in its manifest go too, with their data.';
  return stack.DeployerOptions?.RemoveVolumes ? 'Its volumes go too, with their data.' : 'Volumes stay.';
}
