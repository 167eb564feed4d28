import { callers } from '../client.ts';
import { serve } from '../fake-portainer.ts';
import { quickly } from '../quick-time.ts';
import { describeState } from './describe.ts';
import { seededWorld } from './seed.ts';

export { createWorld, worldOf } from './world.ts';
export { describeState, seededWorld };

/** One whose deploys block, and one whose deploys go on in the background. */
export const VERSIONS = ['2.39', '2.43'];

/** A seeded world and a server connected to it, for the test `t`. `view` describes the state as it is then. */
export async function serveWorld(t, options = {}, settings = {}) {
  const world = seededWorld(options);
  const { mcp, portainer } = await serve(t, world.routes, settings);
  const patient = callers(mcp.client, { isPatient: true, mayLeak: Boolean(settings.PORTAINER_EXPOSE_ENV_VALUES) });
  const hurried = ['call', 'ok', 'fails'].map((how) => [how, (...call) => quickly(() => patient[how](...call))]);
  return { world, view: () => describeState(world.state), portainer, mcp: { ...mcp, ...Object.fromEntries(hurried) } };
}
