// A short-lived container that does a job on the host, with the least that the job needs.

import { currentCall, looking, poll, uncancelled } from '../base/call.ts';
import { durableRandom } from '../base/durable.ts';
import { ToolError, toolError } from '../base/errors.ts';
import type { Context } from '../context.ts';
import type { Container, Decorated } from '../model/docker.ts';
import { HELPER_LABEL, onNode } from '../model/docker-labels.ts';
import type { Environment } from '../model/portainer.ts';
import { ADMINISTRATOR } from '../model/portainer.ts';
import type { Storage } from '../model/storage.ts';
import type { Api } from '../portainer/api.ts';
import { docker } from '../portainer/docker/engine.ts';
import { demultiplex } from '../portainer/docker/frames.ts';
import { inspectImage, pullImage } from '../portainer/docker/pull.ts';
import type { OnData } from '../portainer/exchange.ts';
import { hasStatus, orMissing } from '../portainer/failure.ts';
import { breachOf } from '../portainer/limits/enforce.ts';
import { route } from '../portainer/route.ts';
import { currentUser } from '../portainer/version.ts';

export { HELPER_LABEL };

export interface HelperMount {
  readonly storage: Storage;
  readonly at: string;
  /** A writable folder that does not exist is made. */
  readonly isWritable?: boolean;
}

export interface HelperJob {
  /** What it does, in a word, for its label. */
  readonly name: string;
  /** For `sh`. What varies goes in `args`, where it stays text. */
  readonly script: string;
  readonly args?: readonly string[];
  readonly mounts: readonly HelperMount[];
  /** By default, PORTAINER_MCP_HELPER_IMAGE. */
  readonly image?: string;
  readonly beside?: Beside;
  /** The engine removes it when its script ends. */
  readonly removesItself?: boolean;
  /** For one that is not on record: by this, a write that is taken up finds and removes the one that it left. */
  readonly fixedName?: string;
}

/** A container of which the helper shares something. */
export interface Beside {
  readonly container: { readonly Id: string } & Decorated;
  readonly shares: 'volumes' | 'processes';
  /** Its network, where it needs one. */
  readonly hostConfig?: Partial<Container['HostConfig']>;
}

/** The job of a helper that waits for commands. It is gone after `seconds`, whatever becomes of us. */
export const waiting = (seconds: number): Pick<HelperJob, 'script' | 'args' | 'removesItself'> => ({
  script: 'exec sleep "$1"',
  args: [String(seconds)],
  removesItself: true,
});

export interface Helper {
  readonly id: string;
  /** Docker's API on its node. */
  readonly engine: Api;
  /** Docker's API for its container. */
  readonly api: Api;
  start(): Promise<void>;
  /** Runs a further script in it, and passes on its framed output. False if the link broke meanwhile. */
  exec(script: string, args: readonly string[], onData: OnData, limitMs: number): Promise<boolean>;
  isRunning(): Promise<boolean>;
  /** What it has printed so far. */
  log(): Promise<{ stdout: string; stderr: string }>;
  /** Waits until it has printed this line. It throws if the script failed before that. */
  printed(line: string, limitMs: number): Promise<void>;
  /** Waits for its end and returns what it printed. It throws if the script failed. */
  output(limitMs: number): Promise<string>;
}

export interface OpenHelper extends Helper {
  remove(): Promise<unknown>;
}

/** Helpers are switched off, their image cannot be had, or this user may not run it. */
export class NoHelper extends ToolError {}

/** Returns the helpers' image, unless they are switched off. `need` says what takes one. */
export function requireHelpers({ config }: Context, need = 'This'): string {
  if (config.helperImage) return config.helperImage;
  throw new NoHelper(
    `${need} takes a helper container, and PORTAINER_MCP_HELPER_IMAGE is off.`,
    'Do it on the host, or ask whoever runs this server to unset that setting.',
  );
}

export function runHelper(ctx: Context, environment: Environment, job: HelperJob, limitMs: number): Promise<string> {
  const run = (): Promise<string> =>
    withHelper(ctx, environment, job, async (helper) => {
      await helper.start();
      return helper.output(limitMs);
    });
  return job.mounts.some(({ isWritable }) => isWritable) ? run() : looking(run);
}

/** Creates the helper's container for `work`, and removes it afterwards whatever happens. */
export async function withHelper<T>(
  ctx: Context,
  environment: Environment,
  job: HelperJob,
  work: (helper: Helper) => Promise<T>,
): Promise<T> {
  const helper = await openHelper(ctx, environment, job);
  try {
    return await work(helper);
  } finally {
    await helper.remove();
  }
}

/** The same for a caller that removes it. */
export async function openHelper(ctx: Context, environment: Environment, job: HelperJob): Promise<OpenHelper> {
  const engine = docker(ctx, environment, nodeFor(job));
  const id = await create(ctx, environment, engine, job);
  const api = engine.at(route`/containers/${id}`);
  return {
    ...{ id, engine, api },
    start: () => api.post('/start', {}),
    async exec(script, args, onData, timeoutMs) {
      const Cmd = ['sh', '-c', script, 'sh', ...args];
      const { Id } = await api.post<{ Id: string }>('/exec', { Cmd, AttachStdout: true, AttachStderr: true });
      const body = { Detach: false, Tty: false };
      return !(await engine.request('POST', route`/exec/${Id}/start`, { body, onData, timeoutMs })).isInferred;
    },
    isRunning: async () => (await api.get<Container>('/json')).State.Running,
    log: () => logOf(api),
    printed: (line, limitMs) => awaitLine(api, line, limitMs),
    output: (limitMs) => outputOf(api, limitMs),
    remove: () => remove(api),
  };
}

const nodeFor = ({ beside, mounts }: HelperJob): Decorated => beside?.container ?? onNode(mounts[0]?.storage.node);

const remove = (api: Api): Promise<unknown> =>
  uncancelled(() => orMissing(api.delete('', { query: { force: true } }), 404, 409));

async function create(ctx: Context, environment: Environment, engine: Api, job: HelperJob): Promise<string> {
  const usualImage = requireHelpers(ctx);
  const { script, args = [], mounts, image = usualImage } = job;
  const node = nodeFor(job);
  const breach = await breachOf(ctx, () => [{ place: environment.Id }]);
  if (breach) throw new NoHelper(`No helper may run there. ${breach.problem}`, breach.next);
  const [user, local] = await Promise.all([currentUser(ctx), inspectImage(ctx, environment, image, node)]);
  if (!local)
    await pullImage(ctx, environment, image, { node }).catch((error: unknown) => {
      if (!(error instanceof ToolError)) throw error;
      throw new NoHelper(
        `The helper image cannot be had. ${error.problem}`,
        'Set PORTAINER_MCP_HELPER_IMAGE to an image with busybox that the host can pull.',
      );
    });
  const isMade = ({ storage, isWritable }: HelperMount): boolean => storage.kind === 'folder' && isWritable === true;
  const body = {
    Image: image,
    Entrypoint: ['sh', '-ec', script, 'sh'],
    Cmd: args,
    User: '0',
    Labels: { [HELPER_LABEL]: job.name },
    Healthcheck: { Test: ['NONE'] },
    // Podman stops a container before a forced removal, and a helper that only waits would sit out the ten seconds.
    ...((job.removesItself || !mounts.some(({ isWritable }) => isWritable)) && { StopTimeout: 0 }),
    HostConfig: {
      NetworkMode: 'none',
      LogConfig: { Type: 'json-file' },
      // Only this older form makes a folder that is missing.
      Binds: mounts.filter(isMade).map(({ storage, at }) => `${storage.name}:${at}`),
      Mounts: mounts.filter((each) => !isMade(each)).map(dockerMount),
      // Portainer may forbid a standard user any change to capabilities, also dropping them.
      ...(user.Role === ADMINISTRATOR && {
        CapDrop: ['ALL'],
        CapAdd: capabilitiesFor(job),
        SecurityOpt: ['label=disable'],
      }),
      ...(job.removesItself && { AutoRemove: true }),
      ...(job.beside && sharing(job.beside)),
    },
  };
  const suffix =
    job.fixedName ?? durableRandom(`helper ${environment.Id} ${JSON.stringify([job.name, args, mounts])}`, 6);
  const query = { name: `portainer-mcp-helper-${suffix}` };
  if (job.fixedName && currentCall().journal?.isResumed) await remove(engine.at(route`/containers/${query.name}`));
  const created = await uncancelled(() => engine.post<{ Id: string }>('/containers/create', body, { query })).catch(
    (error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      throw new NoHelper(
        `This user may not run a helper container: ${error.reason}.`,
        'Ask a Portainer administrator.',
      );
    },
  );
  return created.Id;
}

const KEEPING_OWNERS = ['DAC_OVERRIDE', 'CHOWN', 'FOWNER', 'FSETID', 'MKNOD'];

function capabilitiesFor({ mounts, beside }: HelperJob): string[] {
  if (beside) return [...KEEPING_OWNERS, beside.shares === 'processes' ? 'SYS_PTRACE' : 'NET_RAW'];
  return mounts.some(({ isWritable }) => isWritable) ? KEEPING_OWNERS : ['DAC_OVERRIDE'];
}

function sharing({ container: { Id }, shares, hostConfig }: Beside): object {
  return { ...(shares === 'volumes' ? { VolumesFrom: [Id] } : { PidMode: `container:${Id}` }), ...hostConfig };
}

function dockerMount({ storage: { kind, name }, at, isWritable }: HelperMount): object {
  const type = kind === 'volume' ? { Type: 'volume', VolumeOptions: { NoCopy: true } } : { Type: 'bind' };
  return { ...type, Source: name, Target: at, ReadOnly: !isWritable };
}

async function logOf(api: Api): ReturnType<Helper['log']> {
  return demultiplex((await api.request('GET', '/logs', { query: { stdout: true, stderr: true, tail: 1000 } })).body);
}

// Services may be held until a helper is done, so the pauses between our looks grow slowly.
const PAUSE_GROWTH = 1.05;

async function awaitLine(api: Api, line: string, limitMs: number): Promise<void> {
  const read = async (): Promise<'printed' | 'ended' | undefined> => {
    if ((await logOf(api)).stdout.split('\n').includes(line)) return 'printed';
    return (await api.get<Container>('/json')).State.Running ? undefined : 'ended';
  };
  if ((await poll(read, Boolean, limitMs, PAUSE_GROWTH)) !== 'printed') await outputOf(api, 0);
}

async function outputOf(api: Api, limitMs: number): Promise<string> {
  const { State } = await poll(
    () => api.get<Container>('/json'),
    (now) => !now.State.Running,
    limitMs,
    PAUSE_GROWTH,
  );
  if (State.Running) toolError('A helper did not finish in time.', 'Try again.');
  const { stdout, stderr } = await logOf(api);
  if (State.ExitCode === 0) return stdout;
  const reason = stderr.trim().split('\n').slice(0, 3).join('; ') || State.Error || `exit code ${State.ExitCode}`;
  return toolError(`A helper failed: ${reason.slice(0, 600)}.`, 'Remove the cause and call again.');
}
