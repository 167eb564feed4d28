import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Registry } from '../../model/portainer.ts';
import type { Result } from '../../output/result.ts';
import { MASK } from '../../secrets/mask.ts';
import { registries } from '../../toolkit/nouns/built-in.ts';
import { pathOf } from '../../toolkit/nouns/noun.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import { neverReturned } from '../../toolkit/undo/merges.ts';

/** In Portainer's order, from 1. */
export const REGISTRY_TYPES = ['quay', 'azure', 'custom', 'gitlab', 'proget', 'dockerhub', 'ecr', 'github'] as const;
type RegistryType = (typeof REGISTRY_TYPES)[number];

const USUAL_URLS: Partial<Record<RegistryType, string>> = {
  quay: 'quay.io',
  gitlab: 'registry.gitlab.com',
  dockerhub: 'docker.io',
  github: 'ghcr.io',
};

interface RegistryChange extends SaveArguments {
  readonly type?: RegistryType;
  readonly url?: string;
  readonly username?: string;
  readonly password?: string;
  readonly anonymous?: boolean;
  readonly region?: string;
  readonly organisation?: string;
}

const typeOf = ({ Type }: Registry): RegistryType => REGISTRY_TYPES[Type - 1] ?? 'custom';
const bare = (url: string): string => url.trim().replace(/^https?:\/\/|\/$/gi, '');
const hostOf = (url: string): string => bare(url).split('/')[0]?.toLowerCase() ?? '';

export function describeRegistry(registry: Registry): Record<string, string | undefined> {
  return {
    name: registry.Name,
    type: typeOf(registry),
    url: registry.URL,
    username: registry.Authentication ? registry.Username : undefined,
    region: registry.Ecr?.Region || undefined,
    organisation: registry.Quay?.OrganisationName || registry.Github?.OrganisationName || undefined,
  };
}

export function saveRegistry(ctx: Context, args: RegistryChange): Promise<Result> {
  const Type = REGISTRY_TYPES.indexOf(args.type ?? 'custom') + 1;
  return saveNoun<Registry, Registry>(ctx, registries, args, {
    blank: { Id: 0, Name: '', Type, URL: USUAL_URLS[args.type ?? 'custom'] ?? '', Authentication: false },
    alwaysSet: args.password ? ['password'] : [],
    whyNoUndo: ({ Authentication }) =>
      (args.password || (args.anonymous && Authentication)) && neverReturned('password'),
    load: (registry) => ({ ...registry, Password: '' }),
    merge: (current, Name) => ({
      ...current,
      Name,
      ...address(current, args),
      ...login(current, args),
      ...extras(current, args),
    }),
    describe: (registry) => ({ ...describeRegistry(registry), password: registry.Password ? MASK : undefined }),
    create: (next) => ctx.portainer.post(registries.path, { ...next, TLS: !/^http:/i.test(args.url ?? '') }),
    update: (next) => ctx.portainer.put(pathOf(registries, next), next),
  });
}

function address(current: Registry, args: RegistryChange): Partial<Registry> {
  const type = typeOf(current);
  if (args.type && args.type !== type) refuse(`A registry's type cannot change from ${type}.`, 'Create another.');
  const URL = args.url ? bare(args.url) : current.URL;
  if (!URL) refuse(`A ${type} registry needs a url.`, 'Pass one, such as registry.example.com:5000.');
  if (!args.url) return {};
  if (/[@\s]/.test(URL)) refuse('url holds a login or a space.', 'Pass the host alone, with username and password.');
  if (current.Authentication && hostOf(URL) !== hostOf(current.URL) && !args.password && !args.anonymous) {
    refuse(
      `The stored password would be sent to another host, ${hostOf(URL)}.`,
      'Pass password too, or anonymous: true.',
    );
  }
  return { URL, ...(type === 'proget' && { BaseURL: hostOf(URL) }) };
}

function login(current: Registry, { username, password, anonymous }: RegistryChange): Partial<Registry> {
  if (anonymous) {
    if (username || password) refuse('anonymous does not go with a login.', 'Leave out one or the other.');
    // Portainer forgets the region with the login.
    return { Authentication: false, Username: '', ...(current.Ecr && { Ecr: { Region: '' } }) };
  }
  if (!username && !password) return {};
  if (!current.Authentication && !(username && password)) {
    refuse('A first login needs both username and password.', 'Pass both.');
  }
  return { Authentication: true, Username: username ?? current.Username, Password: password ?? '' };
}

function extras(current: Registry, { region, organisation }: RegistryChange): Partial<Registry> {
  const type = typeOf(current);
  if (region && type !== 'ecr') refuse('region is for ecr registries.', 'Leave it out.');
  if (organisation && type !== 'quay' && type !== 'github')
    refuse('organisation is for quay and github.', 'Leave it out.');
  const owner = organisation && { UseOrganisation: true, OrganisationName: organisation };
  return { ...(region && { Ecr: { Region: region } }), ...(owner && { [type === 'quay' ? 'Quay' : 'Github']: owner }) };
}
