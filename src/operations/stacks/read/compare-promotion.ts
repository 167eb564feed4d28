// How to give one stack what another has.

import { within } from '../../../base/call.ts';
import { groupBy } from '../../../base/collections.ts';
import { Refusal, ToolError } from '../../../base/errors.ts';
import { canonicalImage, parseImage } from '../../../base/image-reference.ts';
import { applyChanges } from '../../../compose/changes.ts';
import type { Both } from '../../../compose/compare.ts';
import { inBoth } from '../../../compose/compare.ts';
import type { Values } from '../../../compose/interpolation.ts';
import { mappingOf } from '../../../compose/plain.ts';
import { projectOf } from '../../../compose/project.ts';
import type { Context } from '../../../context.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { RunningImage, StackType } from '../../../model/stacks.ts';
import { STATUS } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { Registries } from '../../../portainer/docker/registry.ts';
import { shortCommit, shortReference } from '../../../portainer/stacks/git.ts';
import { environmentById } from '../../../toolkit/environments.ts';
import { stacksIn } from '../find.ts';
import { HostImages } from '../runtime/host-images.ts';
import { isSameRelease } from '../runtime/report.ts';
import type { ServiceImage, Side } from './compare-side.ts';
import { imageOf, isNamedAlike } from './compare-side.ts';

const TIME_FOR_TAGS_MS = 6_000;

/** Notes with the call that gives `to` the images of `from`. */
export async function imagePromotion(ctx: Context, [from, to]: Both<Side>): Promise<(string | false)[]> {
  const { environment } = to;
  if (!environment) return [];
  const wanted = inBoth([from.images, to.images]).filter(([, [ours, theirs]]) => {
    const [a, b] = [imageOf(ours), imageOf(theirs)];
    return !isSameRelease(a, b) || (!isNamedAlike(a.reference, b.reference) && !ours.isBuilt);
  });
  const exact = await Promise.all(
    wanted.map(async ([name, both]) => ({ name, image: await exactImage(ctx, environment, to.source.type, both) })),
  );
  const local = exact.flatMap(({ name, image }) => (image ? [] : name));
  const all = new Map(exact.flatMap(({ name, image }) => (image ? [[name, image]] : [])));
  const settable = canSet(ctx, to, all) ? all : new Map([...all].filter((each) => canSet(ctx, to, new Map([each]))));
  const assignments = (images: Iterable<readonly [string, string]>): string[] =>
    Array.from(images, (each) => each.join('='));
  const fixed = assignments([...all].filter(([name]) => !settable.has(name)));
  const namesakes = (await stacksIn(ctx, environmentById(environment.Id))).filter(
    ({ stack }) => stack.Name === to.stack.Name,
  );
  const call = {
    stack: namesakes.length > 1 ? String(to.stack.Id) : to.stack.Name,
    environment: environment.Name,
    images: assignments(settable),
  };
  return [
    settable.size > 0 &&
      `To promote A's images to B, which keeps its own variables (except one that names an image): stack_update ${JSON.stringify(call)}`,
    settable.size > 0 && to.stack.Status === STATUS.stopped && 'B is stopped, so that call also needs start: true.',
    settable.size > 0 && Boolean(to.source.isFileFixed) && 'That call also deploys the newest commit of B.',
    fixed.length > 0 && `To promote ${fixed.join(', ')}, change B's file${to.source.isFileFixed ? ' in git' : ''}.`,
    local.length > 0 &&
      `No registry is known to have A's image of ${some(local)}: to promote it, push it and name it in images.`,
  ];
}

/** The name under which the target gets the very image that the source runs. Undefined when it has none. */
async function exactImage(
  ctx: Context,
  environment: Environment,
  type: StackType,
  [ours, theirs]: Both<ServiceImage>,
): Promise<string | undefined> {
  const image = imageOf(ours);
  const { reference, digest } = image;
  const parsed = parseImage(reference);
  if (!parsed || (ours.isBuilt && !ours.declared)) return undefined;
  if (parsed.digest) return reference;
  const pinned = digest && `${reference}@${digest}`;
  // A service keeps the image that it runs while the name stays.
  if (canonicalImage(reference) === canonicalImage(imageOf(theirs).reference)) return pinned;
  if (!ours.running) return reference;
  const meant = await within(TIME_FOR_TAGS_MS, async (): Promise<RunningImage> => {
    const host = type === 'compose' ? await HostImages.read(ctx, environment) : undefined;
    const held = host?.find(reference);
    if (held) return { reference, id: held.Id, digest: host?.digestOf(reference) };
    return { reference, digest: (await new Registries(ctx).lookUp(environment, parsed)).digest };
  }).catch((error: unknown): RunningImage => {
    if (!(error instanceof ToolError)) throw error;
    return { reference };
  });
  // Where the tag cannot be looked up, only the digest is sure.
  if (!meant.id && !meant.digest) return pinned ?? (ours.isBuilt ? undefined : reference);
  return isSameRelease(image, meant) ? reference : pinned;
}

function canSet(ctx: Context, { source }: Side, images: Values): boolean {
  try {
    const { file } = applyChanges(source, { images }, ctx.policy());
    return !source.isFileFixed || file === source.file;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return false;
  }
}

/** The arguments that give `to` the variables which only the services of `from` have. */
export function variablePromotion([from, to]: Both<Side>): string[] {
  if (to.source.isFileFixed || [from, to].some(({ source }) => source.type === 'kubernetes')) return [];
  const theirs = projectOf(to.source).services;
  const lacking = [...projectOf(from.source).services].flatMap(([service, { environment }]) => {
    const other = theirs.get(service);
    const has = mappingOf(other?.environment);
    return other
      ? Object.keys(mappingOf(environment)).flatMap((name) => (Object.hasOwn(has, name) ? [] : { service, name }))
      : [];
  });
  const origin = `${from.environment?.Name}/${from.stack.Name}`;
  return [...groupBy(lacking, ({ service }) => service)].map(([service, own]) => {
    const more = { from: origin, services: [service], copy_env: own.map(({ name }) => name) };
    return `If B's ${service} is to have what only A's has, with A's hidden values, give stack_update of B: ${JSON.stringify(more)}`;
  });
}

export function filePromotion([from, to]: Both<Side>): string {
  const [ours, theirs] = [from.stack.GitConfig, to.stack.GitConfig];
  if (!theirs)
    return `To carry over lines other than images, give stack_update of B edits: find the - line (or a neighbour, from stack_inspect of B) and put the + line in, without sign and number. B's hidden values stay, and a new one cannot come by its mask.`;
  const branch = shortReference(theirs.ReferenceName ?? '');
  const change =
    ours?.URL === theirs.URL && ours.ConfigFilePath === theirs.ConfigFilePath
      ? `bring commit ${shortCommit(ours.ConfigHash)} into`
      : 'commit the + lines to';
  return `B's file lives in git: ${change} ${branch}, then call stack_update with only the stack B.`;
}
