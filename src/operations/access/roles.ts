// Roles on environments and groups. Community Edition stores any role and enforces none.

import { refuse } from '../../base/errors.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { orMissing } from '../../portainer/failure.ts';
import { isBusiness } from '../../portainer/version.ts';
import { pick } from '../../toolkit/pick.ts';

export interface Role {
  Id: number;
  Name: string;
}

const NO_ROLE = 0;

// "read_only", "Read only" and "Read-only user" are one role.
const fold = (name: string): string => name.toLowerCase().replace(/[\s_-]|user$/g, '');

const naming: Naming<Role> = {
  noun: 'role',
  listTool: 'access_list',
  name: ({ Name }) => Name,
  id: ({ Id }) => Id,
};

/** The roles that are enforced: none on Community Edition, even where its database holds some. */
export async function enforcedRoles(ctx: Context): Promise<Role[]> {
  const roles = (await orMissing(ctx.portainer.get<Role[] | null>('/roles'), 403, 404)) ?? [];
  return roles.length > 0 && (await isBusiness(ctx)) ? roles : [];
}

export function roleName(roles: readonly Role[], id: number): string {
  return roles.length === 0 ? 'standard' : (roles.find(({ Id }) => Id === id)?.Name ?? 'none');
}

export const roleNames = (roles: readonly Role[]): string => roles.map(naming.name).join(', ');

/** The id to store for `wanted`. Undefined on Business when none was named. */
export function roleId(roles: readonly Role[], wanted: string | undefined): number | undefined {
  if (roles.length > 0) {
    return wanted
      ? (roles.find(({ Name }) => fold(Name) === fold(wanted)) ?? pick(roles, wanted, naming)).Id
      : undefined;
  }
  if (wanted && fold(wanted) !== 'standard') {
    refuse(
      `The role "${wanted.slice(0, 80)}" needs Portainer Business Edition. On Community Edition, anyone with access can create and change workloads, so nothing was granted.`,
      'Leave out role only if that full access is acceptable.',
    );
  }
  return NO_ROLE;
}
