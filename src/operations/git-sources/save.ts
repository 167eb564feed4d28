import { currentCall } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { plural, some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import {
  type GitSource,
  type GitSourceDetail,
  gitSourceNaming,
  listGitSources,
  markChanged,
  pollsSources,
  readGitSource,
  repositoryKey,
  requireGitSources,
} from '../../portainer/git-sources.ts';
import { customTemplates, templateRepository } from '../../portainer/templates.ts';
import { MASK } from '../../secrets/mask.ts';
import { teams, users } from '../../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { changeMembers } from '../../toolkit/nouns/members.ts';
import { defineNoun, namer, pathOf } from '../../toolkit/nouns/noun.ts';
import { type People, visiblePeople } from '../../toolkit/nouns/people.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import { neverReturned } from '../../toolkit/undo/merges.ts';
import { intervalOf } from './polling.ts';

const gitSources = defineNoun<GitSource>({
  ...gitSourceNaming,
  noun: 'git source',
  path: '/gitops/sources',
  list: listGitSources,
});

interface SourceChanges extends SaveArguments {
  readonly repository?: string;
  readonly git_username?: string;
  readonly git_token?: string;
  readonly remove_login?: boolean;
  readonly tls_verify?: boolean;
  readonly auto_update?: string;
  readonly public?: boolean;
  readonly add_users?: string[];
  readonly remove_users?: string[];
  readonly add_teams?: string[];
  readonly remove_teams?: string[];
}

interface Stored {
  id: number;
  name: string;
  url: string;
  tlsSkipVerify: boolean;
  /** Undefined without a login. */
  username?: string;
  /** Only a new one: Portainer never shows what it has stored. */
  password?: string;
  /** With none of these, only administrators may use it. */
  access: { public: boolean; users: number[]; teams: number[] };
  usedBy: number;
  /** Empty for off. */
  interval: string;
}

function storedOf({ id, name, url, usedBy, interval = '', connection, access }: GitSourceDetail): Stored {
  return {
    id,
    name,
    url,
    usedBy,
    interval,
    tlsSkipVerify: connection.tlsSkipVerify,
    username: connection.authentication?.username,
    access: { public: access?.public ?? false, users: access?.users ?? [], teams: access?.teams ?? [] },
  };
}

async function prepare(ctx: Context, name: string): Promise<void> {
  await requireGitSources(ctx);
  if (/^\d{1,9}$/.test(name)) markChanged(Number(name));
}

export async function saveGitSource(ctx: Context, args: SourceChanges): Promise<Result> {
  await prepare(ctx, args.name);
  if (args.auto_update && !(await pollsSources(ctx)))
    refuse('Before Portainer 2.44, each stack has its own auto_update.', 'Give it to stack_update.');
  const people = await visiblePeople(ctx);
  return saveNoun<GitSource, Stored>(ctx, gitSources, args, {
    blank: {
      id: 0,
      name: '',
      url: '',
      tlsSkipVerify: false,
      usedBy: 0,
      interval: '',
      access: { public: false, users: [], teams: [] },
    },
    load: async ({ id }) => storedOf(await readGitSource(ctx, id)),
    async merge(current, name) {
      const interval = args.auto_update ? intervalOf(args.auto_update, current.interval) : current.interval;
      const access = mergeAccess(current.access, args, people);
      const next = { ...mergeConnection(current, args), name, interval, access };
      if (interval !== current.interval && current.usedBy > 0)
        ctx.note(`auto_update applies to the ${plural(current.usedBy, 'stack')} on this source. Webhooks stay.`);
      await tryConnection(ctx, next, current);
      return next;
    },
    alwaysSet: args.git_token ? ['git_token'] : [],
    whyNoUndo: () => (args.git_token || args.remove_login) && neverReturned('git_token'),
    describe: (source) => ({
      name: source.name,
      repository: source.url,
      git_username: source.username,
      git_token: source.password && MASK,
      tls_verify: !source.tlsSkipVerify,
      auto_update: source.interval || undefined,
      public: source.access.public,
      users: namer(users, people.users)(source.access.users),
      teams: namer(teams, people.teams)(source.access.teams),
    }),
    async create(next) {
      const { public: isPublic, users: userAccesses, teams: teamAccesses } = next.access;
      const administratorsOnly = !isPublic && userAccesses.length + teamAccesses.length === 0;
      const access = { public: isPublic, administratorsOnly, userAccesses, teamAccesses };
      const body = { name: next.name, interval: next.interval || undefined, ...connectionChanges(next), ...access };
      markChanged((await ctx.portainer.post<{ id: number }>(`${gitSources.path}/git`, body)).id);
    },
    async update(next, current) {
      const path = `${gitSources.path}/${next.id}`;
      markChanged(next.id);
      const interval = next.interval === current.interval ? undefined : next.interval;
      await ctx.portainer.put(path, { name: next.name, interval, ...connectionChanges(next, current) });
      if (JSON.stringify(next.access) !== JSON.stringify(current.access))
        await ctx.portainer.put(`${path}/access`, next.access);
    },
  });
}

function mergeConnection(current: Stored, args: SourceChanges): Stored {
  // Portainer stores its own spelling of an address.
  const given = args.repository?.trim() ?? current.url;
  const url = repositoryKey(given) === repositoryKey(current.url) ? current.url : given;
  if (!URL.canParse(given) || !/^https?:/i.test(given))
    refuse('A git source needs an http(s) URL.', 'Give it in repository.');
  const { username, password, origin } = new URL(given);
  if (username || password)
    refuse('Portainer drops a login that is part of the URL.', 'Give it in git_username and git_token.');
  const next = {
    ...current,
    url,
    tlsSkipVerify: args.tls_verify === undefined ? current.tlsSkipVerify : !args.tls_verify,
  };
  if (args.remove_login) {
    if (args.git_username || args.git_token) refuse('remove_login does not go with a new login.', 'Give one of them.');
    return { ...next, username: undefined };
  }
  if (args.git_token)
    return { ...next, username: args.git_username ?? current.username ?? 'git', password: args.git_token };
  if (current.username === undefined) {
    if (args.git_username) refuse('A login needs a token or password.', 'Give git_token too.');
    return next;
  }
  if (origin !== new URL(current.url).origin) {
    refuse(`That would send the stored login to another host, ${origin}.`, 'Give git_token for it, or remove_login.');
  }
  return { ...next, username: args.git_username ?? current.username };
}

function mergeAccess(current: Stored['access'], args: SourceChanges, people: People): Stored['access'] {
  const next = {
    public: args.public ?? current.public,
    users: changeMembers(current.users, users, people.users, { add: args.add_users, remove: args.remove_users }),
    teams: changeMembers(current.teams, teams, people.teams, { add: args.add_teams, remove: args.remove_teams }),
  };
  if (!next.public) return next;
  if (args.add_users?.length || args.add_teams?.length || args.remove_users?.length || args.remove_teams?.length) {
    refuse('A public source is open to every user.', 'Pass public: false to limit it to some.');
  }
  return { public: true, users: [], teams: [] };
}

/** Only what differs is sent. An empty password would blank the stored one, and an empty login removes it. */
function connectionChanges(next: Stored, current?: Stored): object {
  const { url, tlsSkipVerify, username, password } = next;
  return {
    ...(url !== current?.url && { url }),
    ...(tlsSkipVerify !== current?.tlsSkipVerify && { tlsSkipVerify }),
    ...((username !== current?.username || password) && { authentication: { username, password } }),
  };
}

/** A login that does not work would break every stack on the source at its next deploy. */
async function tryConnection(ctx: Context, next: Stored, current: Stored): Promise<void> {
  const isNew = current.id === 0;
  const changes = connectionChanges(next, isNew ? undefined : current);
  if (Object.keys(changes).length === 0) return;
  if (isNew && !currentCall().mayWrite) return ctx.note('The repository is tried only when the source is made.');
  ctx.progress(`reading ${next.url}`);
  const path = isNew ? `${gitSources.path}/test` : `${gitSources.path}/${next.id}/test`;
  const { success, error } = await ctx.portainer.post<{ success: boolean; error?: string }>(path, changes);
  if (!success) {
    refuse(
      `Portainer cannot read ${next.url} that way: ${error?.replace(/[:.\s]{1,3}$/, '')}.`,
      'Nothing was changed. Check repository, git_username and git_token.',
    );
  }
  ctx.note(
    `Portainer can read the repository${next.usedBy > 0 ? `, which ${plural(next.usedBy, 'stack')} on this source will use` : ''}.`,
  );
}

export async function deleteGitSource(ctx: Context, name: string): Promise<Result> {
  await prepare(ctx, name);
  return deleteNoun(ctx, gitSources, name, {
    async effects({ id, name: title }) {
      const [{ workflows }, templates] = await Promise.all([readGitSource(ctx, id), customTemplates(ctx)]);
      const dependants = [
        ...(workflows ?? []).map((each) => `stack ${each.name}`),
        ...templates.flatMap((each) =>
          templateRepository(each)?.SourceID === id ? `template ${each.stored.Title}` : [],
        ),
      ];
      if (dependants.length > 0)
        refuse(`The git source ${title} is used by ${some(dependants)}.`, 'Delete those first.');
      return ['Its stored login goes with it; the repository is not touched.'];
    },
    remove(source) {
      markChanged(source.id);
      return ctx.portainer.delete(pathOf(gitSources, source));
    },
  });
}
