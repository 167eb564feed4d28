// What a volume or a host folder holds.

import type { Context } from '../../context.ts';
import { onNode } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Storage } from '../../model/storage.ts';
import { describeStorage } from '../../model/storage.ts';
import { bytes } from '../../output/format.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { hasStatus } from '../../portainer/failure.ts';
import { route } from '../../portainer/route.ts';
import type { HelperJob } from '../../toolkit/helper.ts';
import { NoHelper, runHelper } from '../../toolkit/helper.ts';

export interface Contents {
  /** Missing, or with nothing but folders in it. */
  readonly isEmpty: boolean;
  readonly isFile?: boolean;
  /** Undefined where measuring took too long. */
  readonly bytes?: number;
  /** The same for two names of one folder, also on two hosts that share it. */
  readonly identity?: string;
  /** Why it could not be looked at. It then counts as holding data. */
  readonly unseen?: NoHelper;
}

const NOTHING: Contents = { isEmpty: true };
export const LOOK_LIMIT_MS = 20_000;

const SCRIPT = `place="/storage\${1:+/$1}"
[ -e "$place" ] || exit 0
[ -d "$place" ] && echo folder || echo file
stat -c '%i %z' "$place"
[ -n "$(find "$place" ! -type d | head -n 1)" ] && echo data || echo empty
timeout 6 du -sk "$place" | cut -f 1`;

export async function measure(ctx: Context, environment: Environment, storage: Storage): Promise<Contents> {
  // Mounting a volume that does not exist would make it.
  if (storage.kind === 'volume' && !(await volumeExists(ctx, environment, storage))) return NOTHING;
  ctx.progress(`measuring the ${describeStorage(storage)}`);
  const output = await look(ctx, environment, storage, {
    name: 'measure',
    script: SCRIPT,
    args: [storage.subpath ?? ''],
  });
  if (output instanceof NoHelper) return { isEmpty: false, unseen: output };
  const [kind, identity, holds, kibibytes] = output.split('\n');
  const bytes = kibibytes ? Number(kibibytes) * 1024 : undefined;
  return kind ? { isEmpty: holds === 'empty', isFile: kind === 'file', identity, bytes } : NOTHING;
}

/** Runs a script with the storage at /storage, read-only. It prints nothing for a folder that does not exist. */
export async function look(
  ctx: Context,
  environment: Environment,
  storage: Storage,
  job: Omit<HelperJob, 'mounts'>,
): Promise<string | NoHelper> {
  return lookAtAll(ctx, environment, { ...job, mounts: [{ storage, at: '/storage' }] }, LOOK_LIMIT_MS);
}

/** The same with several mounts. It prints nothing if one of them does not exist. */
export async function lookAtAll(
  ctx: Context,
  environment: Environment,
  job: HelperJob,
  limitMs: number,
): Promise<string | NoHelper> {
  try {
    return await runHelper(ctx, environment, job, limitMs);
  } catch (error) {
    if (error instanceof NoHelper) return error;
    if (isMissingSource(error)) return '';
    throw error;
  }
}

/** Whether a helper could not be made because the host lacks what it was to mount. */
export const isMissingSource = (error: unknown): boolean =>
  hasStatus(error, 400, 500) && /source path does not exist|no such file or directory/.test(error.reason);

/** A volume that this key may not see exists all the same. */
export async function volumeExists(ctx: Context, environment: Environment, { name, node }: Storage): Promise<boolean> {
  return docker(ctx, environment, onNode(node))
    .get(route`/volumes/${name}`)
    .then(
      () => true,
      (error: unknown) => {
        if (!hasStatus(error, 403, 404)) throw error;
        return error.status === 403;
      },
    );
}

export const sizeOf = ({ bytes: size, unseen }: Contents): string =>
  size !== undefined ? bytes(size) : unseen ? 'size unknown' : 'too large to measure quickly';
