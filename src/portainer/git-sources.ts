// Git sources: repositories with their logins, which stacks and templates share from Portainer 2.43 on.

import { LRUCache } from 'lru-cache';
import { durableStep } from '../base/durable.ts';
import { refuse } from '../base/errors.ts';
import type { Naming } from '../base/names.ts';
import { exactMatches } from '../base/names.ts';
import type { Context } from '../context.ts';
import { type Stack, withInterval } from '../model/stacks.ts';
import { orMissing } from './failure.ts';
import { route } from './route.ts';
import { isAtLeast, serverStatus } from './version.ts';

export interface GitSource {
  id: number;
  name: string;
  type: string;
  url: string;
  status: string;
  error?: string;
  /** How many stacks use it. */
  usedBy: number;
  lastSync?: number;
  /** How often it is polled, from 2.44. */
  interval?: string;
}

/** A stack or an edge stack that is deployed from a source. */
interface Workflow {
  id: number;
  name: string;
}

export interface GitSourceDetail extends GitSource {
  connection: { tlsSkipVerify: boolean; authentication?: { username: string } };
  workflows?: Workflow[] | null;
  access?: { public?: boolean; users?: number[]; teams?: number[] };
}

/** One spelling for the addresses of a repository. */
export const repositoryKey = (url: string): string =>
  url
    .trim()
    .toLowerCase()
    .replace(/\/\/[^/@]*@/, '//')
    .replace(/(\.git)?\/?$/, '');

export const hasGitSources = (ctx: Context): Promise<boolean> => isAtLeast(ctx, '2.43');

/** From 2.44 Portainer still stores a stack's own interval, and never reads it. */
export const pollsSources = (ctx: Context): Promise<boolean> => isAtLeast(ctx, '2.44');

export async function requireGitSources(ctx: Context): Promise<void> {
  if (await hasGitSources(ctx)) return;
  refuse(
    `Git sources need Portainer 2.43, and this is ${(await serverStatus(ctx)).Version}.`,
    'Here each stack has its own repository and login: give them to stack_deploy or stack_update.',
  );
}

// Portainer serves the list from a 30 s cache that no write clears. So the sources that we changed are read again by
// their ids, and so are the next few ids, which another program may have just taken.
const changed = new LRUCache<number, true>({ max: 100, ttl: 60_000 });
const NEXT_IDS = [1, 2, 3];

export const markChanged = (id: number): void => void changed.set(id, true);

export const sourcePath = (id: number | string): string => route`/gitops/sources/${id}`;

export async function readGitSource(ctx: Context, id: number | string): Promise<GitSourceDetail> {
  const source = await ctx.portainer.get<GitSourceDetail>(sourcePath(id));
  if (!(await pollsSources(ctx))) return source;
  // That version also gave its stacks a route of their own.
  const workflows = (await ctx.portainer.get<Workflow[] | null>(`${sourcePath(id)}/workflows`)) ?? [];
  return { ...source, workflows, usedBy: workflows.length };
}

/** The stack with the interval at which it is really polled. */
export async function withPolling(ctx: Context, stack: Stack): Promise<Stack> {
  const id = stack.GitConfig && (stack.GitSourceId ?? stack.CurrentDeploymentInfo?.SourceID);
  if (!id || !(await pollsSources(ctx))) return stack;
  const source = await orMissing(ctx.portainer.get<GitSource>(sourcePath(id)), 403, 404);
  if (!source || repositoryKey(source.url) !== repositoryKey(stack.GitConfig?.URL ?? '')) return stack;
  return { ...stack, GitSourceId: id, AutoUpdate: withInterval(stack.AutoUpdate, source.interval ?? '') };
}

/** The sources that the key can see. There are none before 2.43. */
export async function listGitSources(ctx: Context): Promise<GitSource[]> {
  if (!(await hasGitSources(ctx))) return [];
  const listed = (await ctx.portainer.get<GitSource[] | null>('/gitops/sources')) ?? [];
  const highest = listed.reduce((most, { id }) => Math.max(most, id), 0);
  const recent = await durableStep('changed git sources', async () => [...changed.keys()]);
  const ids = new Set([...recent, ...NEXT_IDS.map((step) => highest + step)]);
  const fresh = await Promise.all([...ids].map((id) => orMissing(readGitSource(ctx, id), 403, 404)));
  const unchanged = listed.filter(({ id }) => !ids.has(id));
  return [...unchanged, ...fresh.flatMap((each) => each ?? [])].filter(({ type }) => type === 'git');
}

/** The sources that have exactly this name, id or URL. Several may share a URL, each with its own login. */
export async function matchingGitSources(ctx: Context, wanted: string): Promise<GitSource[]> {
  return exactMatches(await listGitSources(ctx), wanted, gitSourceNaming);
}

export const gitSourceNaming: Naming<GitSource> = {
  noun: 'git source',
  listTool: 'git_source_list',
  name: ({ name }) => name,
  id: ({ id }) => id,
  aliases: ({ url }) => ['', '/', '.git', '.git/'].map((ending) => repositoryKey(url) + ending),
  label: ({ name, id, url }) => `${name} (id ${id}, ${url})`,
};
