// Which environment a call is about.

import { refuse, toolError } from '../base/errors.ts';
import type { Naming } from '../base/names.ts';
import { exactMatches } from '../base/names.ts';
import type { Context } from '../context.ts';
import type { Platform } from '../health/environment.ts';
import { environmentVerdict, isEdge, mayBeSwarm, platformOf } from '../health/environment.ts';
import type { Environment } from '../model/portainer.ts';
import { age, some } from '../output/format.ts';
import { fetchEnvironments, knownEnvironments, recent } from '../portainer/environments.ts';
import { pick } from './pick.ts';

/** For handing on an environment that is already known. Its bare id could also be another's name. */
export const environmentById = (id: number): string => `id:${id}`;

export const environmentNaming: Naming<Environment> = {
  noun: 'environment',
  listTool: 'environment_list',
  name: ({ Name }) => Name,
  id: ({ Id }) => Id,
  aliases: ({ Id }) => [environmentById(Id)],
};

/** The environment that `wanted` names, whatever its platform or state. */
export async function findEnvironment(ctx: Context, wanted: string): Promise<Environment> {
  let all = await knownEnvironments(ctx);
  const [match] = exactMatches(all, wanted, environmentNaming);
  if ((!match || whyUnreachable(match)) && recent.forget(ctx)) all = await knownEnvironments(ctx);
  return pick(all, wanted, environmentNaming);
}

/** The environments that a call is about: the one named, or else all of the platform (by default, of either). */
export async function environmentsFor(
  ctx: Context,
  wanted: string | undefined,
  platform?: Platform,
): Promise<Environment[]> {
  if (wanted !== undefined) return [await resolveEnvironment(ctx, wanted, platform)];
  const fitting = (await knownEnvironments(ctx)).filter((each) =>
    platform ? platformOf(each) === platform : platformOf(each) !== 'azure',
  );
  if (fitting.length === 0)
    refuse(
      `This key sees no ${platform ?? 'Docker or Kubernetes'} environment.`,
      'See what it does with environment_list.',
    );
  return fitting;
}

/** The one environment to send requests to: the one named, or else the only one of the platform. */
export async function resolveEnvironment(
  ctx: Context,
  wanted: string | undefined,
  platform?: Platform,
): Promise<Environment> {
  const candidates =
    wanted === undefined ? await environmentsFor(ctx, undefined, platform) : [await findEnvironment(ctx, wanted)];
  const [environment] = candidates;
  if (!environment || candidates.length > 1) refuseSeveral(candidates);
  if (platform && platformOf(environment) !== platform) {
    refuse(
      `${environment.Name} is a ${platformOf(environment)} environment, not ${platform}.`,
      `Use the tools for ${platformOf(environment)}, or name another environment.`,
    );
  }
  const reason = whyUnreachable(environment);
  if (reason)
    toolError(
      `The environment ${environment.Name} cannot be asked: ${reason}.`,
      'See its last snapshot with environment_list.',
    );
  return environment;
}

export function refuseSeveral(fitting: readonly Environment[]): never {
  return refuse(
    `Several environments fit: ${some(fitting.map(environmentNaming.name), 20)}.`,
    'Name one in environment.',
  );
}

/** Those that may be a Swarm. It takes their snapshots to tell, which the list of names lacks. */
export async function possibleSwarms(ctx: Context, among: readonly Environment[]): Promise<Environment[]> {
  const ruledOut = new Set((await fetchEnvironments(ctx)).flatMap((each) => (mayBeSwarm(each) ? [] : each.Id)));
  return among.filter(({ Id }) => !ruledOut.has(Id));
}

/** Why no request can reach an edge device. Other environments are always worth trying: their Status may be stale. */
export function whyUnreachable(environment: Environment): string | undefined {
  if (!isEdge(environment)) return undefined;
  if (environment.Edge?.AsyncMode) return 'it is an async edge device, which opens no tunnel';
  const { state } = environmentVerdict(environment);
  if (state === 'never_connected') return 'its edge agent has never connected';
  return state === 'down' ? `its edge agent last checked in ${age(environment.LastCheckInDate)} ago` : undefined;
}
