// Sealing a backup with its checksums, and telling later whether it is still as it was sealed.

import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { runHelper } from '../../../toolkit/helper.ts';
import type { Place } from '../copy.ts';
import { COPY_LIMIT_MS } from '../copy.ts';
import { LIST_EXTRAS, LIST_FILES } from '../listings.ts';

// Large files are summed side by side, and small ones in batches. Their names go through a file: on a pipe, busybox's
// xargs takes the signal of a child that ends for the end of its input.
const LIST_CHECKS = `${LIST_FILES}
list_checks() {
  sum() { cat > /tmp/files; xargs -0 -r -P 4 -n "$1" sh -c 'md5sum "$@" >> "/tmp/sums.$$"' sh < /tmp/files; }
  find ./data -type f -size +4096k -print0 | sum 1
  find ./about.json ./extras ./data -type f ! \\( -path './data/*' -size +4096k \\) -print0 | sum 500
  sort /tmp/sums.*
  list_files ./data
  find ./data -type d -print0 | xargs -0 stat -c '%A %u:%g %n' | sort
}`;

/** For the end of a script, in the backup's folder. $1 is its description. */
export const SEAL = `${LIST_CHECKS}
${LIST_EXTRAS}
sync &
printf %s "$1" > about.json
list_extras ./data > extras
list_checks > /tmp/checks
cp /tmp/checks checks
sync`;

// A stored backup may lack the sums of some files. Their names, sizes and owners must match all the same.
const VERIFY = `${LIST_CHECKS}
cd /backup
[ -s checks ] || { echo 'it was never finished'; exit 0; }
list_checks > /tmp/checks 2> /dev/null || true
recorded() { awk 'NR == FNR { sealed[$0]; next } $0 in sealed || !/^[0-9a-f]+  [.]/' checks /tmp/checks; }
if cmp -s checks /tmp/checks || recorded | cmp -s checks -; then echo whole
else echo 'its files no longer match their checksums'; fi`;

export function refuseDamaged(what: string, damage: string): never {
  return refuse(
    `The backup ${what} is damaged: ${damage}. Nothing was changed.`,
    'Choose another from docker_list with kind "backups".',
  );
}

export async function verify(ctx: Context, { environment, storage }: Place, name = storage.name): Promise<void> {
  ctx.progress(`checking the backup ${name}`);
  const job = { name: 'verify', script: VERIFY, mounts: [{ storage, at: '/backup' }] };
  const verdict = (await runHelper(ctx, environment, job, COPY_LIMIT_MS)).trim();
  if (verdict !== 'whole') refuseDamaged(name, verdict);
}
