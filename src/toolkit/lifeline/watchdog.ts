// Changing what our own connection goes through. A helper on the host talks to Docker itself, and puts the old state
// back unless our signs of life keep reaching it.
import { looking, onTape, poll, sleep } from '../../base/call.ts';
import { toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import { type ArchivedFile, putFiles } from '../../portainer/docker/archive.ts';
import { listContainers, STOP_LIMIT_MS } from '../../portainer/docker/containers.ts';
import { type Query, searchParams } from '../../portainer/route.ts';
import { type Helper, withHelper } from '../helper.ts';
import { dockerSocketOf, portainerRole } from './docker.ts';

export interface HostRequest {
  readonly method: 'POST' | 'PUT' | 'DELETE';
  readonly path: string;
  /** An empty `version` at its end is filled in with the object's own. */
  readonly query?: Query;
  /** Bytes go as a tar archive. */
  readonly body?: object;
}

/** A request that fails ends its group, and the next group runs all the same. */
export type HostRequests = readonly (readonly HostRequest[])[];

export interface Watch {
  readonly node?: string;
  /** What the helper does at its start. */
  readonly first?: readonly HostRequest[];
  readonly back: HostRequests;
  /** It waits for `long` seconds of silence while some container fits the Docker `filters`, and otherwise for `short`. */
  readonly patience: { readonly short: number; readonly long: number; readonly filters: Record<string, string[]> };
}

export interface Watchdog {
  /** Whether it has put the old state back. */
  hasActed(): Promise<boolean>;
  putBack(): Promise<void>;
}

const SCRIPT = `api() { curl -sS -f -m 900 --unix-socket /docker.sock "$@"; }
send() {
  read -r method path type < "$1"
  case $path in *version=) path=$path$(api "http://docker\${path%/update*}" | sed 's/.*"Version":{"Index":\\([0-9]*\\).*/\\1/') ;; esac
  api -o /dev/null -X "$method" -H "content-type: $type" --data-binary "@\${1%.*}.body" "http://docker$path"
}
group() { for request in "$1"/*.request; do [ ! -e "$request" ] || send "$request" || return 1; done; }
back() { echo going back; for each in /tmp/back/*; do group "$each" || true; done; echo back; }
api -o /dev/null http://docker/_ping
sleep 1
group /tmp/first/000000 || back
echo watching
silent=0 armed=1
while [ "$silent" -lt 1200 ]; do
  sleep 1; silent=$((silent + 1))
  if [ -e /tmp/alive ]; then rm /tmp/alive; silent=0 armed=1; fi
  if [ -e /tmp/now ]; then rm /tmp/now
  elif [ "$armed" = 0 ] || [ "$silent" -lt "$1" ]; then continue
  elif [ "$silent" -lt "$2" ] && api "http://docker/containers/json?$3" | grep -q Id; then continue
  fi
  back; armed=0
done`;

const SIGN_EVERY_MS = 2000;

export async function withWatchdog<T>(
  ctx: Context,
  environment: Environment,
  { node, first = [], back, patience }: Watch,
  work: (watchdog: Watchdog) => Promise<T>,
): Promise<T> {
  const filters = searchParams({ filters: JSON.stringify(patience.filters) });
  const job = {
    name: 'watchdog',
    script: SCRIPT,
    args: [patience.short, patience.long, filters].map(String),
    mounts: [
      { storage: { kind: 'folder', name: await socketOn(ctx, environment), node } as const, at: '/docker.sock' },
    ],
  };
  return withHelper(ctx, environment, job, async (helper) => {
    await putFiles(helper.api, '/tmp', [...filesOf('first', [first]), ...filesOf('back', back)]);
    await helper.start();
    const stopSigns = sendSigns(helper);
    try {
      await awaitLog(helper, (lines) => lines.includes('watching'));
      const atRest = (): Promise<string[]> => awaitLog(helper, (lines) => lines.at(-1) !== 'going back');
      const result = await work({
        hasActed: async () => (await atRest()).includes('back'),
        async putBack() {
          await putFiles(helper.api, '/tmp', [{ path: '/now', content: new Uint8Array() }]);
          await awaitLog(helper, (lines) => lines.at(-1) === 'back');
        },
      });
      return result;
    } finally {
      stopSigns();
    }
  });
}

/** Where Portainer or its agent has the socket from. */
async function socketOn(ctx: Context, environment: Environment): Promise<string> {
  const own = (await listContainers(ctx, environment)).filter(({ Image, Labels, Command }) =>
    portainerRole(Image, Labels, Command),
  );
  return own.map(dockerSocketOf).find(Boolean) ?? /^unix:\/\/(.+)/.exec(environment.URL)?.[1] ?? '/var/run/docker.sock';
}

function filesOf(folder: string, groups: HostRequests): ArchivedFile[] {
  const padded = (index: number): string => String(index).padStart(6, '0');
  return groups.flatMap((group, outer) =>
    group.flatMap(({ method, path, query, body }, inner) => {
      const name = `/${folder}/${padded(outer)}/${padded(inner)}`;
      const type = body instanceof Uint8Array ? 'application/x-tar' : 'application/json';
      return [
        { path: `${name}.request`, content: Buffer.from(`${method} ${path}?${searchParams(query)} ${type}\n`) },
        { path: `${name}.body`, content: body instanceof Uint8Array ? body : Buffer.from(JSON.stringify(body) ?? '') },
      ];
    }),
  );
}

/** Returns the way to stop. A sign changes nothing that a replay would need to know. */
function sendSigns({ api }: Helper): () => void {
  let isOver = false;
  const sign = (): Promise<void> => putFiles(api, '/tmp', [{ path: '/alive', content: new Uint8Array() }]);
  async function repeat(): Promise<void> {
    for (await sleep(SIGN_EVERY_MS); !isOver; await sleep(SIGN_EVERY_MS)) await sign().catch(() => {});
  }
  void onTape(undefined, () => looking(repeat)).catch(() => {});
  return () => {
    isOver = true;
  };
}

async function awaitLog(helper: Helper, isDone: (lines: string[]) => boolean): Promise<string[]> {
  const read = async (): Promise<{ lines: string[]; isRunning: boolean }> => {
    const isRunning = await helper.isRunning();
    return { isRunning, lines: (await helper.log()).stdout.trim().split('\n') };
  };
  const { lines } = await poll(read, (now) => !now.isRunning || isDone(now.lines), STOP_LIMIT_MS);
  if (isDone(lines)) return lines;
  const reason = (await helper.log()).stderr.trim().split('\n')[0] || 'it ended';
  return toolError(`The helper on the host could not do its job: ${reason}.`, "It needs curl, and Docker's socket.");
}
