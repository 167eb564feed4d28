// What a request touches, by Portainer's own routing. A route that is not here could act anywhere.

import { currentCall, isLooking } from '../../base/call.ts';
import { isRecord } from '../../base/json.ts';
import type { Context } from '../../context.ts';
import { route } from '../route.ts';
import { dockerTouches } from './docker.ts';
import { EDGE_ROUTES } from './edge.ts';
import { enforce } from './enforce.ts';
import { helmTouches } from './helm.ts';
import { Host } from './host.ts';
import { kubernetesTouches } from './kubernetes.ts';
import { asSent, type Change, follow, numbersAt, type Route, type Sent, textsAt } from './sent.ts';
import { STACK_ROUTES } from './stacks.ts';
import { anythingOn, PORTAINER, type Touch, UNKNOWN } from './touch.ts';

/**
 * For a record that goes with a thing, but does not lead back to it. A write that names what it changes was held against
 * the limits on those names, and a raw request names nothing.
 */
function unlessNamed(...touches: Touch[]): Touch[] {
  const { touched = [] } = currentCall();
  return touched.length > 0 && touched.every(({ kind }) => kind !== 'route') ? [] : touches;
}

interface Webhook {
  readonly Id: number;
  readonly Token: string;
  readonly ResourceId: string;
  readonly EndpointId: number;
}

/** On Business Edition a webhook may be a container's. */
async function webhookTouch(ctx: Context, place: number, resource: string): Promise<Touch> {
  if (!ctx.config.protect) return { place };
  const host = new Host(ctx, place);
  const container = await host.look(route`/containers/${resource}/json`);
  return { place, things: await (container ? host.container(resource) : host.service(resource)) };
}

async function newWebhook(ctx: Context, { body, isAmbiguous }: Sent): Promise<Touch[]> {
  const places = numbersAt(body, 'EndpointID');
  const touches = places.flatMap((place) => textsAt(body, 'ResourceID').map((id) => webhookTouch(ctx, place, id)));
  return isAmbiguous || touches.length === 0 ? [UNKNOWN] : Promise.all(touches);
}

async function storedWebhook(ctx: Context, { method, body }: Sent, key: string): Promise<Touch[]> {
  const all = (await ctx.portainer.get<Webhook[] | null>('/webhooks')) ?? [];
  const found = all.find(({ Id, Token }) => (method === 'POST' ? Token === key : Id === Number(key)));
  if (!found) return unlessNamed(UNKNOWN);
  const resources = [found.ResourceId, ...textsAt(body, 'ResourceID')];
  return Promise.all(resources.map((id) => webhookTouch(ctx, found.EndpointId, id)));
}

function podSession(ctx: Context, sent: Sent): Promise<Touch[]> {
  const [place, namespace, pod] = ['endpointId', 'namespace', 'podName'].map((key) => sent.query.get(key));
  return kubernetesTouches(ctx, Number(place), { ...sent, path: `/api/v1/namespaces/${namespace}/pods/${pod}/exec` });
}

const RECORDS =
  'users|teams|team_memberships|tags|endpoint_groups|registries|custom_templates|templates|gitops/(sources|repo)|settings|ssl|backup|ldap|licenses';

const ROUTES: readonly Route<Context>[] = [
  [
    /^\/endpoints\/(\d+)\/kubernetes\/helm(?:\/([^/]+)(?:\/rollback)?)?$/,
    (ctx, sent, id, release) => helmTouches(ctx, Number(id), sent, release),
  ],
  [/^\/endpoints\/(\d+)\/docker(\/.+)$/, (ctx, sent, id, path) => dockerTouches(ctx, Number(id), { ...sent, path })],
  [
    /^\/endpoints\/(\d+)\/kubernetes(\/.+)$/,
    (ctx, sent, id, path) => kubernetesTouches(ctx, Number(id), { ...sent, path }),
  ],
  // Portainer's own routes into an environment take their targets from bodies of many shapes.
  [/^\/(?:docker|kubernetes)\/(\d+)\/.+$/, (_ctx, _sent, id) => [anythingOn(Number(id))]],
  [/^\/endpoints\/(\d+)\/forceupdateservice$/, (_ctx, _sent, id) => [anythingOn(Number(id))]],
  [
    /^\/endpoints(\/(relations|delete|global-key|snapshot)|\/\d+(\/(settings|association|snapshot|registries\/\d+|pools\/[^/]+\/access))?)?$/,
    () => [PORTAINER],
  ],
  [/^\/websocket\/pod$/, podSession],
  ...STACK_ROUTES,
  ...EDGE_ROUTES,
  [/^\/webhooks$/, newWebhook],
  [/^\/webhooks\/([^/]+)(?:\/reassign)?$/, storedWebhook],
  [/^\/resource_controls(\/\d+)?$/, () => unlessNamed(UNKNOWN)],
  // From 2.44 a stack's auto-update is a setting of its git source.
  [
    /^\/gitops\/sources\/\d+$/,
    (_ctx, { body }) =>
      isRecord(body) && Object.keys(body).join() === 'interval' ? unlessNamed(PORTAINER) : [PORTAINER],
  ],
  [new RegExp(`^/(edge_groups|(${RECORDS})(/.+)?)$`), () => [PORTAINER]],
];

const COMMAND = /\/(containers|pods)\/[^/]+\/exec$|\/docker\/exec\/[^/]+\/start$/;

export async function requestTouches(ctx: Context, change: Change): Promise<Touch[]> {
  const touches = (await follow(ROUTES, ctx, asSent(change))) ?? [UNKNOWN];
  // What is protected may be read, also by a fixed command of ours that only looks.
  return isLooking() && COMMAND.test(change.path) ? touches.map((touch) => ({ ...touch, things: [] })) : touches;
}

/** Refuses a change that the limits forbid. */
export const vetChange = (ctx: Context, change: Change): Promise<void> =>
  enforce(ctx, () => requestTouches(ctx, change));
