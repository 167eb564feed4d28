import { isDeepStrictEqual } from 'node:util';
import { messageOf, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Decorated } from '../../model/docker.ts';
import { ownersOf, type ResourceControl } from '../../model/portainer.ts';
import { hasStatus, orMissing } from '../failure.ts';
import { route } from '../route.ts';

interface Original extends Decorated {
  readonly Id: string;
  readonly kind: string;
  readonly name: string;
}

/** Portainer makes every new Docker object private to its creator. */
export async function copyOwners(ctx: Context, original: Original, created: Decorated): Promise<void> {
  const given = created.Portainer?.ResourceControl;
  const wanted: (ResourceControl & { ResourceId?: string }) | undefined = original.Portainer?.ResourceControl;
  if (!given) return;
  const path = route`/resource_controls/${given.Id}`;
  const isInherited = wanted?.ResourceId !== original.Id;
  try {
    if (!wanted || isInherited) await orMissing(ctx.portainer.delete(path), 403);
    else if (!isDeepStrictEqual(ownersOf(wanted), ownersOf(given))) await ctx.portainer.put(path, ownersOf(wanted));
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    toolError(
      `This user may not give the new ${original.kind} the same owners as ${original.name}. ${messageOf(error)}`,
      'Ask a Portainer administrator to make the change.',
    );
  }
}
