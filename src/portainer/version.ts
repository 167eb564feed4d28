import { compareVersions } from '../base/versions.ts';
import type { Context } from '../context.ts';
import type { User } from '../model/portainer.ts';
import { createCache } from './cache.ts';

interface Status {
  Version: string;
  InstanceID: string;
}

interface Release {
  ServerVersion: string;
  ServerEdition: string;
  VersionSupport?: string;
  UpdateAvailable?: boolean;
  LatestVersion?: string;
}

const statuses = createCache<Status>(60_000);
const releases = createCache<Release>(600_000);

export function serverStatus(ctx: Context): Promise<Status> {
  return statuses.get(ctx, () => ctx.portainer.get<Status>('/system/status'));
}

export async function isAtLeast(ctx: Context, version: string): Promise<boolean> {
  return compareVersions((await serverStatus(ctx)).Version, version) >= 0;
}

/** Portainer looks for a newer release while answering this, which can take five seconds. */
export function serverRelease(ctx: Context): Promise<Release> {
  return releases.get(ctx, () => ctx.portainer.get<Release>('/system/version'));
}

export const editionOf = ({ ServerEdition }: Release): string => (ServerEdition === 'CE' ? 'Community' : 'Business');

export async function isBusiness(ctx: Context): Promise<boolean> {
  return editionOf(await serverRelease(ctx)) === 'Business';
}

/** The user that the caller's key belongs to. */
export function currentUser(ctx: Context): Promise<User> {
  return ctx.portainer.get<User>('/users/me');
}
