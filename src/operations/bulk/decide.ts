// Makes the plan: which stacks and containers are updated, and why the others are not.
import pLimit from 'p-limit';
import { byName } from '../../base/collections.ts';
import { refuse, ToolError } from '../../base/errors.ts';
import { canonicalImage } from '../../base/image-reference.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { servicesOf } from '../../compose/services.ts';
import type { Context } from '../../context.ts';
import { SWARM_SERVICE } from '../../model/docker-labels.ts';
import { typeOf } from '../../model/stacks.ts';
import { some } from '../../output/format.ts';
import { Registries } from '../../portainer/docker/registry.ts';
import { HttpError } from '../../portainer/failure.ts';
import { canPreview, fetchFile, repositoryOf, shortReference } from '../../portainer/stacks/git.ts';
import { listStacks, readStored, type Stored, sourceOf } from '../../portainer/stacks/stored.ts';
import { AGENT } from '../../toolkit/lifeline/docker.ts';
import { surveyDocker } from '../../toolkit/locate.ts';
import { takeOverCall } from '../../toolkit/take-over-call.ts';
import { type Member, type Unit, unitsOf } from './inventory.ts';
import { chosenUnits, excludedMembers, newImages } from './matching.ts';
import type { BulkRequest, Checkout, Plan } from './plan.ts';
import { readRolledBack } from './rolled-back.ts';
import { imageWishes, pullWishes, STOPPED, variableWishes, type Wish, type Wishes } from './wishes.ts';

export async function makePlan(ctx: Context, request: BulkRequest): Promise<Plan> {
  const stacks = await listStacks(ctx);
  const { found } = await surveyDocker(ctx, request.environment, (environment) => unitsOf(ctx, environment, stacks));
  const all = found.flatMap(({ value }) => value.units);
  const [units, excluded] = [chosenUnits(all, request.stacks), excludedMembers(all, request.exclude)];
  const names = [...(request.set_env?.keys() ?? [])];
  let wished: Wishes[];
  if (request.images?.size) {
    const wanted = newImages(units, request.images, excluded);
    wished = units.map((unit) => imageWishes(unit, wanted));
  } else if (names.length > 0) {
    wished = await pLimit(REQUESTS_AT_ONCE).map(units, (unit) =>
      variableWishes(ctx, unit, names).catch((error: unknown) => unreadable(unit, error)),
    );
    refuseUnset(names, wished);
  } else {
    const images = found.flatMap(({ value }) => value.lists[2]);
    const [registries, rolledBack] = [new Registries(ctx), await readRolledBack(ctx, stacks, all, images)];
    ctx.progress('asking registries');
    wished = await Promise.all(units.map((unit) => pullWishes(ctx, unit, registries, rolledBack)));
  }
  const parts = await pLimit(REQUESTS_AT_ONCE).map(units, (unit, index) =>
    planUnit(ctx, unit, wished[index] as Wishes, excluded, Boolean(request.stacks?.length)),
  );
  return {
    updates: parts.flatMap(({ updates }) => updates),
    omissions: parts.flatMap(({ omissions }) => omissions),
    current: parts.reduce((sum, { current }) => sum + current, 0),
  };
}

function unreadable({ members }: Unit, error: unknown): Wishes {
  if (!(error instanceof HttpError)) throw error;
  return { wishes: members.map((member) => ({ member, obstacle: `its variables cannot be read: ${error.reason}` })) };
}

function refuseUnset(names: readonly string[], wished: readonly Wishes[]): void {
  const unset = names.filter((name) => !wished.some(({ variables }) => variables?.includes(name)));
  if (unset.length > 0)
    refuse(
      `No stack or container here sets ${some(unset)}, and bulk_update adds no variable. Nothing was changed.`,
      'Check the name with fleet_search, or add it with stack_update or container_update.',
    );
}

async function planUnit(
  ctx: Context,
  unit: Unit,
  { wishes: all, variables }: Wishes,
  excluded: ReadonlySet<Member>,
  isNamed: boolean,
): Promise<Plan> {
  const { subject, stack, members } = unit;
  const isUp = members.some(({ running }) => running);
  // A stopped service of a running stack, such as a finished job, gets a variable with the others.
  const isDown = ({ running }: Member): boolean => !running && !(variables && isUp);
  let wishes = all
    .filter(({ move, obstacle }) => move || obstacle)
    .map((wish): Wish => {
      const { member, obstacle } = wish;
      const first = excluded.has(member) ? 'excluded' : isDown(member) ? STOPPED : undefined;
      return { ...wish, obstacle: first ?? obstacle ?? whyNotOurs(unit, wish) };
    });
  const block = (why: (wish: Wish) => string | undefined): void => {
    wishes = wishes.map((wish) => ({ ...wish, obstacle: wish.obstacle ?? why(wish) }));
  };
  const held = wishes.filter(({ obstacle }) => obstacle && obstacle !== STOPPED).map(({ member }) => member);
  if (variables && held.length > 0) block(() => `the change would reach ${some(held.map(({ name }) => name))} too`);
  const spared = [...held, ...members.filter((member) => excluded.has(member))];
  let git: Checkout | undefined;
  if (stack && wishes.some(({ obstacle }) => !obstacle)) {
    try {
      const stored = await readStored(ctx, stack, 0);
      if (!variables) block((wish) => whyNotAlone(stored, wish, spared));
      git = await checkoutOf(ctx, stored);
    } catch (error) {
      if (!(error instanceof ToolError)) throw error;
      block(() => error.problem);
    }
    // A new commit may change any service, also one that is to be spared.
    const mayMove = isNamed && spared.length === 0;
    if (git && git.file !== 'same' && !mayMove) block(() => newCommit(git as Checkout));
  }
  const moves = wishes.flatMap(({ member, move, obstacle }) => (obstacle ? [] : { service: member.name, ...move }));
  // A finished job in a running stack is worth a row only if a new image was named for it.
  const left = wishes.filter(({ obstacle, move }) => obstacle && !(obstacle === STOPPED && isUp && !move));
  return {
    updates: moves.length > 0 ? [{ subject, moves, variables, git }] : [],
    omissions: left.map(({ member, obstacle = '' }) => ({ subject, service: member.name, reason: obstacle })),
    current: all.length - wishes.length,
  };
}

function whyNotOurs({ subject: { kind, name }, environment, members }: Unit, { move }: Wish): string | undefined {
  const role = members.find((member) => member.role)?.role;
  // An agent that is given a new image by name is meant, and the ordinary update guards our connection.
  const isAlone = kind === 'container' || kind === 'service';
  if (role === AGENT && isAlone && move?.image) return undefined;
  const instead = role !== AGENT ? '' : isAlone ? ': give it a version in images' : ': update it by itself';
  if (role) return `${members.length > 1 ? 'it holds' : 'it is'} ${role}${instead}`;
  if (kind !== 'project') return undefined;
  const isService = members.some(({ running }) => running?.service || running?.container?.Labels?.[SWARM_SERVICE]);
  return isService
    ? 'started outside Portainer: use service_update'
    : `an edge stack, or started outside Portainer; ${takeOverCall(name, environment)} takes over the latter`;
}

/** Why the stack's file does not let this service, and only this, get the image. */
function whyNotAlone(stored: Stored, { member, move }: Wish, spared: readonly Member[]): string | undefined {
  if (byName(servicesOf(sourceOf(stored))).get(member.name)?.isPullable === false)
    return 'its image is built, or never pulled';
  const tag = canonicalImage(move?.image ?? member.image.replace(/@.*/, ''));
  const sharer = typeOf(stored.stack) === 'compose' && spared.find(({ image }) => canonicalImage(image) === tag);
  return sharer ? `${sharer.name} has the same tag, and would move with it` : undefined;
}

async function checkoutOf(ctx: Context, { stack, content }: Stored): Promise<Checkout | undefined> {
  const repository = repositoryOf(stack);
  if (!repository) return undefined;
  const reference = shortReference(repository.ReferenceName);
  if (!canPreview(repository)) return { reference, file: 'unseen' };
  const { file } = await fetchFile(ctx, repository, [repository.ReferenceName]);
  return { reference, file: file === content ? 'same' : 'changed' };
}

const newCommit = ({ reference, file }: Checkout): string =>
  `it would also move to the newest commit of ${reference}, ${file === 'changed' ? 'which changes its file' : 'which cannot be read beforehand'}: use stack_update, or name it in stacks and spare nothing of it`;
