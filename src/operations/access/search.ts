// Finding every access entry, wherever Portainer keeps it.

import { currentSignal } from '../../base/call.ts';
import { messageOf } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import type { Environment } from '../../model/portainer.ts';
import { surveyAmong } from '../../toolkit/fan-out.ts';
import { registries } from '../../toolkit/nouns/built-in.ts';
import { guardedGitSources } from './git-source-access.ts';
import type { Estate } from './grants.ts';
import { type Guarded, labelOf, type Search } from './guarded.ts';
import { grantedNamespaces } from './namespaces.ts';
import { ownedDockerObjects, ownedStacks, ownedTemplates } from './ownership.ts';
import { registryGrants } from './registry-access.ts';

/** What Portainer's own database guards below environments, and what `asked` hold themselves. */
export async function searchGuarded(ctx: Context, estate: Estate, asked: readonly Environment[]): Promise<Search> {
  const [allRegistries, stacks, templates, sources, hosted] = await Promise.all([
    registries.list(ctx),
    ownedStacks(ctx),
    ownedTemplates(ctx),
    guardedGitSources(ctx),
    askEnvironments(ctx, asked),
  ]);
  const known = new Set(stacks.map(labelOf));
  return {
    things: [
      ...allRegistries.flatMap((registry) => registryGrants(ctx, registry, estate.environments)),
      ...stacks,
      ...templates,
      ...sources.things,
      ...hosted.things.filter((each) => !known.has(labelOf(each))),
    ],
    complete: hosted.complete && sources.complete,
  };
}

async function askEnvironments(ctx: Context, asked: readonly Environment[]): Promise<Search> {
  const hosts = asked.filter((each) => platformOf(each) !== 'azure');
  const ask = (each: Environment): Promise<Guarded[]> =>
    platformOf(each) === 'docker' ? ownedDockerObjects(ctx, each) : grantedNamespaces(ctx, each);
  try {
    const { found, missed } = await surveyAmong(ctx, hosts, ask);
    return { things: found.flatMap(({ value }) => value), complete: missed.length === 0 };
  } catch (error) {
    // A host that is down must not keep anyone from seeing or removing the rest.
    currentSignal().throwIfAborted();
    ctx.note(`Not searched, so unknown: Docker objects and namespaces. ${messageOf(error)}`);
    return { things: [], complete: false };
  }
}
