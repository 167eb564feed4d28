// Images on a host, and a registry that has every name without `missing` in it.
// An image is known by its `build`, such as registry.test/app:1#1. Words in that decide how it runs.
import { reply } from '../fake-portainer.ts';
import { add, drop, fail, seconds, sha, without } from './core.ts';
import { dockerRoutes, filtered, isOn } from './hosts.ts';

export const IMAGE_BYTES = 5_000_000;

function parseReference(text) {
  const [, name, tag, digest] = /^(.*?)(?::([\w.-]+))?(?:@(.+))?$/.exec(text);
  const repository = name.replace(/^docker\.io\/(library\/)?/, '');
  return { repository, digest, tagged: `${repository}:${tag ?? 'latest'}` };
}

/** The build and the digest that a name stands for in the registry, if it is there. */
export function lookUp({ registry }, reference) {
  const { tagged, digest } = parseReference(reference);
  const build = digest ? registry.digests[digest] : `${tagged}#${registry.builds[tagged] ?? 1}`;
  if (!build || build.includes('missing')) return undefined;
  const found = `sha256:${sha(`manifest ${build}`)}`;
  registry.digests[found] = build;
  return { build, digest: found };
}

export function findImage({ images }, reference) {
  const id = /^(?:sha256:)?([\da-f]{12,64})$/.exec(reference)?.[1];
  if (id) return images.find(({ Id }) => Id.startsWith(`sha256:${id}`));
  const { repository, digest, tagged } = parseReference(reference);
  return images.find((each) =>
    digest ? each.RepoDigests.includes(`${repository}@${digest}`) : each.RepoTags.includes(tagged),
  );
}

export const imageNamed = (host, reference) => findImage(host, reference) ?? fail(404, `No such image: ${reference}`);

function moveTag(host, image, tag) {
  for (const each of host.images) drop(each.RepoTags, (name) => name === tag);
  image.RepoTags.push(tag);
}

export function pull({ state, host }, reference) {
  const { repository, tagged, digest: isPinned } = parseReference(reference);
  const { build, digest } =
    lookUp(state, reference) ?? fail(404, `manifest for ${reference} not found: manifest unknown`);
  const Id = `sha256:${sha(build)}`;
  const volumes = state.registry.volumes[repository];
  const Config = {
    Env: ['PATH=/bin'],
    Cmd: ['serve'],
    Healthcheck: { Test: ['CMD', 'true'] },
    Volumes: volumes ? Object.fromEntries(volumes.map((path) => [path, {}])) : null,
  };
  const image =
    findImage(host, Id) ??
    add(host.images, { Id, build, RepoTags: [], RepoDigests: [`${repository}@${digest}`], Config, Created: seconds() });
  if (!isPinned) moveTag(host, image, tagged);
  return image;
}

export const ensureImage = (at, reference) => findImage(at.host, reference) ?? pull(at, reference);

const usersOf = (host, { Id }) => host.containers.filter(({ Image }) => Image === Id);

export const imageSummary = (host, image) => ({
  ...without(image, 'build', 'Config'),
  ParentId: '',
  Size: IMAGE_BYTES,
  SharedSize: 0,
  Containers: usersOf(host, image).length,
});

function removeImage({ host, params, query }) {
  const image = imageNamed(host, params.rest);
  const tag = image.RepoTags.find((each) => each === parseReference(params.rest).tagged);
  const [users, force] = [usersOf(host, image), isOn(query, 'force')];
  if (tag && (image.RepoTags.length > 1 || (force && users.length > 0))) {
    drop(image.RepoTags, tag);
    return [{ Untagged: tag }];
  }
  if (users.some(({ State }) => State.Running || !force)) fail(409, 'conflict: the image is being used by a container');
  if (image.RepoTags.length > 1 && !force) fail(409, 'conflict: the image is referenced in multiple repositories');
  drop(host.images, image);
  return [{ Deleted: image.Id }];
}

export const routes = dockerRoutes({
  'GET /images/json': ({ host, query }) =>
    filtered(host.images, query, {
      reference: (image, name) => findImage(host, name) === image,
      dangling: ({ RepoTags }, value) => String(RepoTags.length === 0) === value,
    }).map((image) => imageSummary(host, image)),
  'GET /images/*/json'({ host, params }) {
    const image = imageNamed(host, params.rest);
    const Created = new Date(image.Created * 1000).toISOString();
    return { ...without(image, 'build'), Created, Size: IMAGE_BYTES, Os: 'linux', Architecture: 'amd64' };
  },
  'POST /images/create'(at) {
    const [name, tag] = [at.query.get('fromImage'), at.query.get('tag')];
    const reference = tag ? `${name}${tag.includes(':') ? '@' : ':'}${tag}` : name;
    const [before, image] = [findImage(at.host, reference), pull(at, reference)];
    const outcome = before === image ? 'Image is up to date' : 'Downloaded newer image';
    return [`Digest: ${image.RepoDigests[0].split('@')[1]}`, `Status: ${outcome} for ${reference}`]
      .map((status) => `${JSON.stringify({ status })}\n`)
      .join('');
  },
  'POST /images/*/tag'({ host, params, query }) {
    const { tagged } = parseReference(`${query.get('repo')}:${query.get('tag') ?? 'latest'}`);
    moveTag(host, imageNamed(host, params.rest), tagged);
    return reply(201);
  },
  'DELETE /images/*': removeImage,
  'GET /distribution/*/json': ({ state, params }) => ({
    Descriptor: { digest: (lookUp(state, params.rest) ?? fail(500, 'manifest unknown')).digest },
  }),
});
