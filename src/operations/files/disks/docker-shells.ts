// Shells on a Docker host: a container's own, and those of helpers.

import { currentCall } from '../../../base/call.ts';
import { shortHash } from '../../../base/hash.ts';
import type { Context } from '../../../context.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { Api } from '../../../portainer/api.ts';
import { frameReader } from '../../../portainer/docker/frames.ts';
import { hasStatus } from '../../../portainer/failure.ts';
import { route } from '../../../portainer/route.ts';
import { type HelperJob, type OpenHelper, openHelper, waiting } from '../../../toolkit/helper.ts';
import { Unserved } from './disk.ts';
import type { Command, Shell } from './shell.ts';
import { VISIT_SECONDS, type Visit } from './visit.ts';

// Linux takes no single variable of more than 128 KiB.
const PIECE = /.{1,30000}/gsu;

/** Docker's exec has no stdin without a socket of its own, so the input travels in variables. */
async function execute(
  engine: Api,
  id: string,
  { script, args, input }: Command,
  onFrame: Parameters<Shell['run']>[1],
): Promise<boolean> {
  const pieces = input.match(PIECE) ?? [];
  const names = pieces.map((_, index) => `INPUT_${index}`);
  const prelude = `unset input; input=${names.map((name) => `$${name}`).join('')}; unset INPUT ${names.join(' ')}`;
  const { Id } = await engine.post<{ Id: string }>(route`/containers/${id}/exec`, {
    Cmd: ['sh', '-c', `${prelude}\n${script}`, 'sh', ...args],
    Env: pieces.map((piece, index) => `${names[index]}=${piece}`),
    ...{ User: '0', AttachStdout: true, AttachStderr: true },
  });
  const framesOf = frameReader();
  const onData = (chunk: Buffer): boolean => framesOf(chunk).every(onFrame);
  const body = { Detach: false, Tty: false };
  return !(await engine.request('POST', route`/exec/${Id}/start`, { body, onData })).isInferred;
}

export function containerShell(visit: Visit, engine: Api, id: string, label: string): Shell {
  return {
    label,
    run: (command, onFrame) =>
      visit
        .running(command.isChange, () => execute(engine, id, command, onFrame))
        .catch((error: unknown) => {
          // It has stopped since we looked. Podman also fails the request for a program that is not there.
          if (!hasStatus(error, 400, 404, 409, 500)) throw error;
          throw new Unserved(`No command runs in ${label}: ${error.reason}.`, '');
        }),
  };
}

/** The helper is made on first use, and removed when the visit ends. */
export function helperShell(
  ctx: Context,
  visit: Visit,
  environment: Environment,
  reach: Pick<HelperJob, 'mounts' | 'beside'>,
): Shell {
  const key = JSON.stringify([environment.Id, reach.mounts, reach.beside?.container.Id]);
  const open = async (): Promise<OpenHelper> => {
    const { journal } = currentCall();
    const fixedName = journal && shortHash(journal.id + key, 12);
    const helper = await openHelper(ctx, environment, {
      name: 'files',
      ...waiting(VISIT_SECONDS),
      ...reach,
      fixedName,
    });
    visit.atEnd(helper.remove);
    await helper.start();
    return helper;
  };
  return {
    label: 'a helper',
    run: (command, onFrame) =>
      visit.running(command.isChange, async () => {
        const { engine, id } = await visit.once(key, open);
        return execute(engine, id, command, onFrame);
      }),
  };
}
