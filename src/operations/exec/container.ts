import { randomUUID } from 'node:crypto';
import { poll, Timeout, within } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Api } from '../../portainer/api.ts';
import { inspectForShowing } from '../../portainer/docker/conceal.ts';
import { containerName } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { demultiplex } from '../../portainer/docker/frames.ts';
import { route } from '../../portainer/route.ts';
import { locateContainer } from '../../toolkit/locate.ts';
import { containerLocks } from '../../toolkit/locks.ts';
import { recordTouched } from '../../toolkit/write.ts';
import type { Executed } from './output.ts';
import { Output } from './output.ts';

export interface ContainerTarget {
  readonly environment?: string;
  readonly container: string;
  readonly user?: string;
}

interface ExecState {
  Running: boolean;
  ExitCode: number | null;
}

const EXIT_SHOWS_WITHIN_MS = 2000;
const TIME_TO_END_MS = 8000;
const MARK = 'PORTAINER_MCP_EXEC';
// Docker cannot end an exec, so a second one signals each process that inherited the first one's mark.
const SIGNAL_MARKED = 'for p in /proc/[0-9]*; do grep -qs "$1" "$p/environ" && kill -s "$2" "${p##*/}"; done';

export async function execInContainer(
  ctx: Context,
  wanted: ContainerTarget,
  argv: readonly string[],
  timeoutMs: number,
): Promise<Executed> {
  const { environment, value: container } = await locateContainer(ctx, wanted.environment, wanted.container);
  const target = `${containerName(container)} on ${environment.Name}`;
  const { Status } = (await inspectForShowing(ctx, environment, container)).State;
  if (Status !== 'running')
    refuse(
      `${target} is ${Status}, so nothing can run in it.`,
      'Pass toolbox: true to run it beside the container, with its volumes and networks. For a file, use file_read.',
    );
  const engine = docker(ctx, environment, container);
  recordTouched(containerLocks(environment, container));
  return runInContainer(ctx, { engine, id: container.Id, target, user: wanted.user }, argv, timeoutMs);
}

export async function runInContainer(
  ctx: Context,
  { engine, id: containerId, target, user }: { engine: Api; id: string; target: string; user?: string },
  argv: readonly string[],
  timeoutMs: number,
): Promise<Executed> {
  const create = async (Cmd: readonly string[], Env?: string[]): Promise<string> => {
    const body = { Cmd, Env, User: user, AttachStdout: true, AttachStderr: true };
    return (await engine.post<{ Id: string }>(route`/containers/${containerId}/exec`, body)).Id;
  };
  const mark = `${MARK}=${randomUUID()}`;
  const id = await create(argv, [mark]);
  ctx.progress(`running the command in ${target}`);
  const ended = (): Promise<ExecState> =>
    poll(
      () => engine.get<ExecState>(route`/exec/${id}/json`),
      ({ Running }) => !Running,
      EXIT_SHOWS_WITHIN_MS,
    );
  const signal = async (name: string): Promise<boolean> => {
    await attach(ctx, engine, await create(['sh', '-c', SIGNAL_MARKED, 'sh', mark, name]), TIME_TO_END_MS);
    return !(await ended()).Running;
  };
  let ending: Promise<boolean> | undefined;
  const timer = setTimeout(() => {
    ending = signal('TERM')
      .then((isDone) => isDone || signal('KILL'))
      .catch(() => false);
  }, timeoutMs);
  // Portainer holds back short output until the command ends, so the stream stays open while it is being ended.
  const output = await attach(ctx, engine, id, timeoutMs + TIME_TO_END_MS).finally(() => clearTimeout(timer));
  if (ending) return { target, ...output, timedOut: true, wasEnded: await ending, exitCode: undefined };
  // The container may have gone with the command, as after a `kill 1`.
  const state = await ended().catch(() => undefined);
  return { target, ...output, timedOut: false, exitCode: state?.ExitCode ?? undefined };
}

/** Starts the command and reads until it ends or the time is up. Output past the cap is read and dropped. */
async function attach(
  ctx: Context,
  engine: Api,
  id: string,
  timeoutMs: number,
): Promise<Pick<Executed, 'stdout' | 'stderr'>> {
  const output = new Output(ctx);
  const onData = (chunk: Buffer): undefined => output.add(chunk);
  const start = async (): Promise<void> => {
    const options = { body: { Detach: false, Tty: false }, timeoutMs: 2 * timeoutMs, onData };
    if (!(await engine.request('POST', route`/exec/${id}/start`, options)).isInferred) return;
    ctx.note('The link broke while the command ran, so some or all of its output is lost.');
    await poll(
      () => engine.get<ExecState>(route`/exec/${id}/json`),
      ({ Running }) => !Running,
      timeoutMs,
    );
  };
  await within(timeoutMs, start).catch((error: unknown) => {
    if (!(error instanceof Timeout)) throw error;
  });
  const { stdout, stderr } = demultiplex(output.bytes());
  return { stdout: output.text(stdout), stderr: output.text(stderr) };
}
