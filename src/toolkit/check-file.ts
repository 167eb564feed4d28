import { compareVersions } from '../base/versions.ts';
import { type CheckOptions, checkSource } from '../compose/check.ts';
import type { StackSource } from '../compose/variables.ts';
import type { Context } from '../context.ts';
import { serverStatus } from '../portainer/version.ts';

// The releases of Portainer that contain the Compose whose rules we know.
const [FIRST, NEXT] = ['2.39', '2.44'];

/** Refuses a stack file that this Portainer's Compose would reject. */
export async function checkFile(ctx: Context, source: StackSource, options: CheckOptions = {}): Promise<void> {
  const { Version } = await serverStatus(ctx);
  checkSource(source, {
    ...options,
    isOlderCompose: compareVersions(Version, FIRST) < 0,
    isNewerCompose: compareVersions(Version, NEXT) >= 0,
  });
}
