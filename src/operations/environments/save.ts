// Adding an environment, and changing its name, address, group and tags.

import { refuse, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { environmentVerdict, isEdge, kindOf } from '../../health/environment.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Result } from '../../output/result.ts';
import { environmentGroups, environments, inspectEnvironment, tags } from '../../toolkit/nouns/built-in.ts';
import { changeMembers, idsOf } from '../../toolkit/nouns/members.ts';
import { namer, pathOf } from '../../toolkit/nouns/noun.ts';
import { type SaveArguments, saveNoun, withDisclosed } from '../../toolkit/nouns/save.ts';
import { pick } from '../../toolkit/pick.ts';
import { noteInheritedTags, UNASSIGNED, updateEnvironment } from './change.ts';
import { type EdgeInstall, planEdgeInstall } from './edge-install.ts';
import { changedIds, noteEdgeMoves } from './tag-selection.ts';

type Connection = 'socket' | 'agent' | 'edge';

interface EnvironmentChange extends SaveArguments {
  readonly type?: Connection;
  readonly engine?: 'docker' | 'podman' | 'kubernetes';
  readonly url?: string;
  readonly public_url?: string;
  readonly group?: string;
  readonly add_tags?: string[];
  readonly remove_tags?: string[];
}

// Portainer's creation types, which for Docker are also its environment types.
const CREATION_TYPES = { socket: 1, agent: 2, edge: 4 } as const;
const KUBERNETES_TYPES = { socket: 5, agent: 6, edge: 7 } as const;
const AGENT_PORT = 9001;

export async function saveEnvironment(ctx: Context, args: EnvironmentChange): Promise<Result> {
  if (args.create && !args.type) refuse('A new environment needs a type.', 'Pass socket, agent or edge.');
  if (!args.create && (args.type || args.engine)) {
    refuse('type and engine are set once, when an environment is added.', 'Leave them out, or pass create: true.');
  }
  const [allGroups, allTags] = await Promise.all([environmentGroups.list(ctx), tags.list(ctx)]);
  const install = args.type === 'edge' ? await planEdgeInstall(ctx, args.url, args.engine) : undefined;
  const [groupNames, tagNames] = [namer(environmentGroups, allGroups), namer(tags, allTags)];
  const allTagsOf = ({ TagIds, GroupId }: Environment): number[] => [
    ...(TagIds ?? []),
    ...(allGroups.find(({ Id }) => Id === GroupId)?.TagIds ?? []),
  ];
  let created: Environment | undefined;
  const result = await saveNoun<Environment, Environment>(ctx, environments, args, {
    blank: blankEnvironment(args, install),
    load: (environment) => inspectEnvironment(ctx, environment),
    async merge(current, Name) {
      const next = {
        ...current,
        Name,
        ...(!install && (args.url || args.create) && { URL: addressFor(current, args.url) }),
        ...(args.public_url !== undefined && { PublicURL: args.public_url }),
        ...(args.group && { GroupId: pick(allGroups, args.group, environmentGroups).Id }),
        ...((args.add_tags || args.remove_tags) && {
          TagIds: changeMembers(current.TagIds, tags, allTags, { add: args.add_tags, remove: args.remove_tags }),
        }),
      };
      noteInheritedTags(ctx, allGroups, next, idsOf(tags, allTags, args.remove_tags));
      await noteEdgeMoves(ctx, [next], changedIds(current.Id ? allTagsOf(current) : [], allTagsOf(next)));
      return next;
    },
    describe: (environment) => ({
      name: environment.Name,
      kind: kindOf({ ...environment, Snapshots: [] }),
      url: environment.URL || undefined,
      public_url: environment.PublicURL || undefined,
      group: groupNames([environment.GroupId])[0],
      tags: tagNames(environment.TagIds),
    }),
    async create(next) {
      created = await ctx.portainer.post<Environment>(environments.path, creationForm(next, args.type ?? 'socket'));
      // Portainer drops the public address of an edge environment when it creates one.
      if (install && next.PublicURL) await updateEnvironment(ctx, { ...created, PublicURL: next.PublicURL }, created);
    },
    async update(next, current) {
      await updateEnvironment(ctx, next, current);
      if (next.URL !== current.URL) await checkAddress(ctx, next, current.URL);
    },
  });
  return created && install ? withDisclosed(ctx, result, install.command(created)) : result;
}

function blankEnvironment(
  { type = 'socket', engine = 'docker' }: EnvironmentChange,
  install?: EdgeInstall,
): Environment {
  const onKubernetes = engine === 'kubernetes';
  return {
    Id: 0,
    Name: '',
    Type: (onKubernetes ? KUBERNETES_TYPES : CREATION_TYPES)[type],
    ContainerEngine: onKubernetes ? '' : engine,
    URL: install?.portainerUrl ?? '',
    GroupId: UNASSIGNED,
  };
}

/** The address as Portainer stores it for this kind of environment. Blank leaves Portainer to use its own host. */
function addressFor(environment: Environment, given = ''): string {
  const url = given.trim();
  if (isEdge(environment)) {
    refuse('An edge agent calls Portainer at the address in its key, which cannot change.', 'Add the device again.');
  }
  if (environment.Type === CREATION_TYPES.agent || environment.Type === KUBERNETES_TYPES.agent) {
    const host = url.replace(/^\w+:\/\/|\/$/g, '');
    if (!host) refuse('An agent needs a url.', `Pass its address, such as host:${AGENT_PORT}.`);
    const scheme = environment.Id > 0 && environment.Type === KUBERNETES_TYPES.agent ? '' : 'tcp://';
    return `${scheme}${host}${/:\d+$/.test(host) ? '' : `:${AGENT_PORT}`}`;
  }
  if (!url || url.includes('://')) return url;
  return `${url.startsWith('/') ? 'unix' : 'tcp'}://${url}`;
}

function creationForm(next: Environment, type: Connection): FormData {
  const fields = {
    Name: next.Name,
    EndpointCreationType: next.Type === KUBERNETES_TYPES.socket ? next.Type : CREATION_TYPES[type],
    ContainerEngine: next.ContainerEngine,
    URL: next.URL,
    PublicURL: next.PublicURL,
    GroupID: next.GroupId,
    TagIds: JSON.stringify(next.TagIds ?? []),
    // An agent makes its own certificate, and so does a cluster.
    ...((type === 'agent' || next.Type === KUBERNETES_TYPES.socket) && {
      TLS: true,
      TLSSkipVerify: true,
      TLSSkipClientVerify: true,
    }),
  };
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value) form.set(name, String(value));
  return form;
}

/** Portainer stores any address without trying it. */
async function checkAddress(ctx: Context, environment: Environment, previous: string): Promise<void> {
  await ctx.portainer.post(`${pathOf(environments, environment)}/snapshot`, undefined);
  if (environmentVerdict(await inspectEnvironment(ctx, environment)).state !== 'down') return;
  toolError(
    `Saved ${environment.Name}, but Portainer cannot reach it at ${environment.URL}.`,
    `Start it there, or set url back to ${previous}.`,
  );
}
