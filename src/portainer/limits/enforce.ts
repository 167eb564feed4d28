// Holds what a change touches against the two limits.

import { currentCall, onTape } from '../../base/call.ts';
import { Refusal } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { currentScope, type Scope } from './scope.ts';
import { hasLimits, SOME_NAMESPACE, type Thing, type Touch } from './touch.ts';

export class OverLimit extends Refusal {}

/** Finding out may take requests, so it is asked only where there are limits. */
export type Touches = () => readonly Touch[] | Promise<readonly Touch[]>;

const NEXT = 'Reads and dry runs still work. Only whoever runs this server can change that setting.';
// Such as portainer* must not catch our own helpers and scratch volumes.
const OURS = /^portainer-mcp-(helper|restoring)-/;

const protectedAmong = (ctx: Context, things: readonly Thing[]): Thing | undefined =>
  things.find(({ name }) => !OURS.test(name) && ctx.config.protect?.some((pattern) => pattern.fits(name)));

/** For a write of many things, which leaves the protected ones alone: in words, why this is one. */
export async function protectionOf(ctx: Context, find: () => Promise<readonly Thing[]>): Promise<string | undefined> {
  const thing = ctx.config.protect && protectedAmong(ctx, await onTape(undefined, find));
  return thing && `protected by PORTAINER_MCP_PROTECT (${thing.kind} ${thing.name})`;
}

function outside(scope: Scope, { place, namespace }: Touch): string | undefined {
  if (place === 'unknown') return 'There is no telling where this request acts, so it counts as';
  if (place === 'portainer')
    return scope.hasPortainer ? undefined : 'This changes Portainer itself, which takes the entry "portainer". It is';
  const allowed = scope.allowedOn(place);
  const isAllowed = (each: string): boolean => namespace === SOME_NAMESPACE || each === namespace;
  if (allowed === 'all' || allowed.some(isAllowed)) return undefined;
  const name = scope.nameOf(place) ?? place;
  if (allowed.length === 0) return `The environment ${name} is`;
  return namespace
    ? `The namespace ${namespace} on ${name} is`
    : `This reaches beyond the namespaces of ${name}, and is`;
}

/** Why the limits forbid a change, if they do. A write that is taken up again is judged on today's state. */
export async function breachOf(ctx: Context, find: Touches): Promise<OverLimit | undefined> {
  const { writeScope = [], protect } = ctx.config;
  if (!hasLimits(ctx.config)) return undefined;
  const [scope, touches] = await Promise.all([currentScope(ctx), onTape(undefined, find)]);
  const where = scope && touches.map((touch) => outside(scope, touch)).find(Boolean);
  if (where)
    return new OverLimit(
      `${where} outside PORTAINER_MCP_WRITE_SCOPE (${writeScope.map(({ text }) => text).join(', ')}).`,
      NEXT,
    );
  const thing = protectedAmong(
    ctx,
    touches.flatMap(({ things = [] }) => things),
  );
  if (thing)
    return new OverLimit(`This touches the ${thing.kind} ${thing.name}, which PORTAINER_MCP_PROTECT protects.`, NEXT);
  if (!protect || !touches.some(({ isOpenEnded }) => isOpenEnded)) return undefined;
  return new OverLimit(
    'There is no telling all that this would change, and it could be something that PORTAINER_MCP_PROTECT protects.',
    'Use a tool that names what it changes, such as cleanup in place of a prune.',
  );
}

export async function enforce(ctx: Context, find: Touches): Promise<void> {
  const breach = await breachOf(ctx, find);
  if (breach) throw breach;
}

/** For a plan: refuses now what the client would refuse later. A dry run goes on, and says so. */
export async function foresee(ctx: Context, find: Touches): Promise<void> {
  const breach = await breachOf(ctx, find);
  if (breach && (currentCall().mayWrite || currentCall().isRehearsal)) throw breach;
  if (breach) ctx.note(`The real call would be refused. ${breach.problem}`);
}
