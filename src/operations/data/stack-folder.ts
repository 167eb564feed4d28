// A relative bind lands in the folder that Portainer keeps for the stack. Portainer deletes that folder with the stack,
// and replaces it at each deploy from git.

import { posix } from 'node:path';
import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { declaredMounts, isRelative } from '../../compose/mounts.ts';
import { servicesOf } from '../../compose/services.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Stack } from '../../model/stacks.ts';
import { isFromGit } from '../../model/stacks.ts';
import type { Mounts, ServiceMount } from '../../model/storage.ts';
import { isWithin } from '../../model/storage.ts';
import { some } from '../../output/format.ts';
import type { StackVersion } from './continuity.ts';
import type { Loss } from './decide.ts';
import { look, measure } from './measure.ts';

type Located = Pick<Stack, 'Name' | 'ProjectPath' | 'EntryPoint' | 'SupportRelativePath' | 'FilesystemPath'>;

/** Business Edition's relative paths put a checkout on the host. */
function rootOf({ Name, ProjectPath, SupportRelativePath, FilesystemPath }: Located): string | undefined {
  return SupportRelativePath && FilesystemPath
    ? posix.join(FilesystemPath, 'portainer-compose-unpacker/stacks', Name)
    : ProjectPath;
}

/** Where the stack's relative binds start. */
export function folderOf(stack: Located): string | undefined {
  const root = rootOf(stack);
  return root?.startsWith('/') ? posix.join(root, posix.dirname(stack.EntryPoint ?? '.')) : undefined;
}

// Portainer in a container has a folder of its own under the same path. Then its file is not on the host.
const SCRIPT = `cd /storage
[ -z "$1" ] || [ -f "$1" ] || exit 0
echo "$(stat -c %y .)|$(stat -c %y "\${1:-.}")"
[ -e "$2" ] || exit 0
find "$2" ! -type d -exec stat -c %z {} + | sort | tail -n 1`;

const CLONE_LIMIT_MS = 60_000;

/** The data in the stack's folder that `write` would delete. `createdAt` is when its oldest container was made. */
export async function folderLosses(
  ctx: Context,
  environment: Environment,
  stack: Stack,
  mounts: Mounts,
  write: 'delete' | 'redeploy',
  createdAt: () => Promise<number>,
): Promise<Loss[]> {
  const root = rootOf(stack);
  if (!root || (write === 'redeploy' && !isFromGit(stack))) return [];
  const entry = stack.SupportRelativePath ? '' : (stack.EntryPoint ?? '');
  const isAtRisk = (mount: ServiceMount): boolean =>
    mount.kind === 'folder' &&
    (isWithin(mount.name, root) ||
      Boolean(
        stack.SupportRelativePath &&
          isWithin(mount.name, stack.FilesystemPath ?? root) &&
          mount.name.includes('/portainer-compose-unpacker/'),
      )) &&
    !(mount.isReadOnly && isFromGit(stack));
  const all = [...mounts].flatMap(([service, own]) => own.filter(isAtRisk).map((mount) => ({ service, mount })));
  const distinct = new Map(all.map((each) => [`${each.mount.node} ${each.mount.name}`, each]));
  const losses = await pLimit(REQUESTS_AT_ONCE).map(distinct.values(), async ({ service, mount }): Promise<Loss[]> => {
    const path = `./${posix.relative(root, mount.name)}`;
    const output = await look(
      ctx,
      environment,
      { kind: 'folder', name: root, node: mount.node },
      { name: 'newest', script: SCRIPT, args: [entry, path] },
    );
    if (typeof output === 'string' && !(await holdsOwnData(output, stack, createdAt))) return [];
    const contents =
      typeof output === 'string' ? await measure(ctx, environment, mount) : { isEmpty: false, unseen: output };
    const cause = `Portainer ${write === 'delete' ? 'deletes that folder with the stack' : 'replaces that folder at each deploy from git'}`;
    const how = isFromGit(stack)
      ? 'commit a named volume or an absolute path for it, and call stack_update'
      : 'first give it a named volume or an absolute path, by stack_update';
    return [{ service, mount, contents, cause, remedy: `To keep it, ${how} with data: "copy".` }];
  });
  return losses.flat();
}

/** Files of the repository come back with the next clone. Whatever changed after the clone does not. */
async function holdsOwnData(output: string, stack: Stack, createdAt: () => Promise<number>): Promise<boolean> {
  const [folderTime = Number.NaN, entryTime = Number.NaN, newest] = output
    .trim()
    .split(/[|\n]/)
    .map((time) => Date.parse(time.replace(/ (\S+?) /, 'T$1')));
  if (newest === undefined) return false;
  // The folder's own time also moves when Docker makes a bind's folder in it, which may be after another was written.
  return !isFromGit(stack) || !(newest <= Math.min(folderTime, entryTime + CLONE_LIMIT_MS, await createdAt()));
}

/** For the relative binds that `to` adds to a stack which has no checkout. */
export function relativeBindNote(to: StackVersion, from?: StackSource): string | undefined {
  if (to.source.isFileFixed) return undefined;
  const bindsOf = (source: StackSource): string[] =>
    servicesOf(source).flatMap(({ name }) =>
      declaredMounts(source, to.stack, name)
        .filter(isRelative)
        .map((mount) => mount.name),
    );
  const known = new Set(from && bindsOf(from));
  const fresh = [...new Set(bindsOf(to.source))].filter((name) => !known.has(name));
  if (fresh.length === 0) return undefined;
  const place = to.folder
    ? `${to.folder} on the host`
    : "Portainer's folder for this stack (compose/<id> in its data) on the host";
  return `Relative binds (${some(fresh)}) land in ${place}. Docker makes each an empty folder, also where a file was meant, and deleting the stack can delete them. Prefer a named volume or an absolute path for data, and configs: with content for a file.`;
}
