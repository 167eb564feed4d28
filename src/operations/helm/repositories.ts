// The chart repositories that Portainer keeps for a user. Each is only a URL.

import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Result } from '../../output/result.ts';
import { currentUser } from '../../portainer/version.ts';
import { mergingWrite } from '../../toolkit/merging-write.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { defineNoun, findNoun, lockOf } from '../../toolkit/nouns/noun.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import { undoneBy } from '../../toolkit/undo/trail.ts';

export interface HelmRepository {
  /** The global repository, which is a setting, has none. */
  readonly Id?: number;
  readonly URL: string;
}

export const trimUrl = (url: string): string => url.trim().replace(/\/+$/, '');

const repositoriesPath = async (ctx: Context): Promise<string> =>
  `/users/${(await currentUser(ctx)).Id}/helm/repositories`;

export const helmRepositories = defineNoun<HelmRepository>({
  noun: 'Helm repository',
  listTool: 'helm_repo_list',
  path: '/users/me/helm/repositories',
  name: ({ URL }) => URL,
  id: ({ Id }) => Id ?? 'global',
  aliases: ({ URL }) => [`${URL}/`],
  async list(ctx) {
    const known = await ctx.portainer.get<{ GlobalRepository?: string; UserRepositories?: HelmRepository[] | null }>(
      await repositoriesPath(ctx),
    );
    return [...(known.UserRepositories ?? []), ...(known.GlobalRepository ? [{ URL: known.GlobalRepository }] : [])];
  },
});

export function checkRepositoryUrl(url: string): string {
  if (!/^https?:\/\/\S+$/i.test(url.trim())) {
    refuse(
      `"${url.slice(0, 200)}" is not the http or https address of a chart repository.`,
      'Pass the URL that has its index.yaml; OCI registries do not work here.',
    );
  }
  return trimUrl(url);
}

/** Portainer stores a URL in lower case, which breaks any part of it where case matters. */
function storableUrl(given: string): string {
  const url = checkRepositoryUrl(given);
  if (/[A-Z]/.test(url.replace(/^\w+:\/\/[^/@]*(?=\/|$)/, '').replace(/^https?/i, ''))) {
    refuse(
      'Portainer would store that URL in lower case, which may be another address.',
      'Use a lower-case URL, or pass this one as repository to helm_deploy.',
    );
  }
  return url.toLowerCase();
}

function refuseGlobal({ Id }: HelmRepository): void {
  if (!Id) refuse('That is the global repository, which is a setting.', 'Change it with settings_save.');
}

const add = async (ctx: Context, { URL }: HelmRepository): Promise<HelmRepository> =>
  ctx.portainer.post(await repositoriesPath(ctx), { url: URL });
const remove = async (ctx: Context, { Id }: HelmRepository): Promise<unknown> =>
  ctx.portainer.delete(`${await repositoriesPath(ctx)}/${Id}`);

export async function saveRepository(ctx: Context, args: SaveArguments): Promise<Result> {
  if (args.create || !args.new_name) {
    return saveNoun<HelmRepository, HelmRepository>(
      ctx,
      helmRepositories,
      { ...args, name: args.create ? storableUrl(args.name) : args.name },
      {
        blank: { URL: '' },
        load: (repository) => repository,
        merge: (current, URL) => ({ ...current, URL }),
        describe: ({ URL }) => ({ url: URL }),
        create: (next) => add(ctx, next),
        update: async () => {},
      },
    );
  }
  return moveRepository(ctx, args.name, storableUrl(args.new_name));
}

/** Portainer cannot edit a repository. The new one is added first, so a URL that it rejects loses nothing. */
async function moveRepository(ctx: Context, wanted: string, URL: string): Promise<Result> {
  let stored = await findNoun(ctx, helmRepositories, wanted);
  refuseGlobal(stored);
  return mergingWrite<HelmRepository>(ctx, {
    locks: [lockOf(helmRepositories, stored)],
    check: helmRepositories.listTool,
    read: () => findNoun(ctx, helmRepositories, String(stored.Id)),
    merge: (current) => ({ ...current, URL }),
    describe: (repository) => ({ url: repository.URL }),
    wayBack: ({ before }) => undoneBy('helm_repo_save', { name: URL, new_name: before.URL }),
    async send(next, current) {
      stored = await add(ctx, next);
      await remove(ctx, current);
    },
  });
}

export function deleteRepository(ctx: Context, wanted: string): Promise<Result> {
  return deleteNoun(ctx, helmRepositories, wanted, {
    effects(repository) {
      refuseGlobal(repository);
      return ['Releases that came from it stay, and can still be upgraded.'];
    },
    remove: (repository) => remove(ctx, repository),
  });
}
