import type { Config, Profile } from './config.ts';
import { type Context, createContext } from './context.ts';
import type { LogSink } from './log.ts';
import * as access from './modules/access.ts';
import * as activity from './modules/activity.ts';
import * as backup from './modules/backup.ts';
import * as bulk from './modules/bulk.ts';
import * as changes from './modules/changes.ts';
import * as containers from './modules/containers.ts';
import * as data from './modules/data.ts';
import * as docker from './modules/docker.ts';
import * as edge from './modules/edge.ts';
import * as edgeGroups from './modules/edge-groups.ts';
import * as edgeJobs from './modules/edge-jobs.ts';
import * as edgeStacks from './modules/edge-stacks.ts';
import * as environmentGroups from './modules/environment-groups.ts';
import * as environments from './modules/environments.ts';
import * as exec from './modules/exec.ts';
import * as files from './modules/files.ts';
import * as fleet from './modules/fleet.ts';
import * as gitSources from './modules/git-sources.ts';
import * as guide from './modules/guide.ts';
import * as helm from './modules/helm.ts';
import * as helmRepos from './modules/helm-repos.ts';
import * as kubernetes from './modules/kubernetes.ts';
import * as logs from './modules/logs.ts';
import * as proxy from './modules/proxy.ts';
import * as registries from './modules/registries.ts';
import * as settings from './modules/settings.ts';
import * as stacks from './modules/stacks.ts';
import * as stats from './modules/stats.ts';
import * as swarm from './modules/swarm.ts';
import * as system from './modules/system.ts';
import * as tags from './modules/tags.ts';
import * as teams from './modules/teams.ts';
import * as templates from './modules/templates.ts';
import * as undo from './modules/undo.ts';
import * as users from './modules/users.ts';
import * as webhooks from './modules/webhooks.ts';
import { vetChange } from './portainer/limits/requests.ts';
import { Registry } from './tool/registry.ts';
import type { ToolServer } from './tool/types.ts';
import { Journals } from './toolkit/journal/journals.ts';

/** A module's `register`, then the profiles of which any switches it on. */
export type Module = readonly [(server: ToolServer, ctx: Context) => void, ...Profile[]];

const DEPLOYING = ['DOCKER', 'KUBERNETES', 'GITOPS'] as const;

export const MODULES: readonly Module[] = [
  [environments.register, 'BASE'],
  [system.register, 'BASE'],
  [fleet.register, 'BASE'],
  [changes.register, 'BASE'],
  [undo.register, 'BASE'],
  [logs.register, 'BASE'],
  [guide.register, 'BASE'],
  [proxy.register, 'BASE'],
  [exec.register, 'EXEC'],
  [files.register, 'FILES'],
  [containers.register, 'DOCKER'],
  [stats.register, 'DOCKER', 'KUBERNETES'],
  [docker.register, 'DOCKER'],
  [swarm.register, 'DOCKER'],
  [data.register, 'DOCKER'],
  [bulk.register, 'DOCKER'],
  [stacks.register, ...DEPLOYING],
  [templates.register, ...DEPLOYING, 'ADMIN'],
  [templates.registerAdmin, 'ADMIN'],
  [gitSources.register, ...DEPLOYING, 'ADMIN'],
  [gitSources.registerAdmin, 'ADMIN'],
  [kubernetes.register, 'KUBERNETES'],
  [helm.register, 'KUBERNETES'],
  [environments.registerAdmin, 'ADMIN'],
  [environmentGroups.register, 'ADMIN'],
  [tags.register, 'ADMIN'],
  [users.register, 'ADMIN'],
  [teams.register, 'ADMIN'],
  [access.register, 'ADMIN'],
  [registries.register, 'ADMIN'],
  [webhooks.register, 'ADMIN'],
  [helmRepos.register, 'ADMIN'],
  [settings.register, 'ADMIN'],
  [backup.register, 'ADMIN'],
  [activity.register, 'ADMIN'],
  [edge.register, 'EDGE'],
  [edgeGroups.register, 'EDGE'],
  [edgeStacks.register, 'EDGE'],
  [edgeJobs.register, 'EDGE'],
  [proxy.registerWrite, 'RAW'],
];

export function createServer(
  config: Config,
  modules = MODULES,
  logSink?: LogSink,
): { registry: Registry; ctx: Context } {
  const ctx = createContext(config, vetChange, logSink);
  const registry: Registry = new Registry(ctx, new Journals(ctx, () => registry));
  for (const [register, ...profiles] of modules) {
    const isOn = profiles.some((profile) => config.profiles.has(profile));
    register(isOn ? registry : registry.switchedOff(`The operator can add ${profiles[0]} to PORTAINER_PROFILES.`), ctx);
  }
  return { registry, ctx };
}
