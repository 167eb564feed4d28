// The file for a Compose project that was started outside Portainer: its own where that is what runs.

import { posix } from 'node:path';
import { looking } from '../../../base/call.ts';
import { Refusal, refuse } from '../../../base/errors.ts';
import { injectedFiles } from '../../../compose/mounts.ts';
import type { Mapping } from '../../../compose/plain.ts';
import { textAt } from '../../../compose/plain.ts';
import { projectOf } from '../../../compose/project.ts';
import type { Made } from '../../../compose/relocate.ts';
import { relocated } from '../../../compose/relocate.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { COMPOSE_PROJECT, nodeOf } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { Storage } from '../../../model/storage.ts';
import { isWithin, storageMounts } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import { getFile } from '../../../portainer/docker/archive.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { route } from '../../../portainer/route.ts';
import { concealVariables } from '../../../portainer/stacks/stored.ts';
import { checkFile } from '../../../toolkit/check-file.ts';
import { NoHelper, withHelper } from '../../../toolkit/helper.ts';
import { isMissingSource } from '../../data/measure.ts';
import { generateSource } from './generate.ts';
import { mismatch } from './mismatch.ts';
import type { Original, Scene } from './original.ts';
import { variablesOf } from './original.ts';

export interface Drafted {
  readonly source: StackSource;
  /** Where the file comes from, in words. */
  readonly notes: string[];
}

const listed = (original: Original | undefined, label: string): string[] =>
  original?.summary.Labels?.[`${COMPOSE_PROJECT}.${label}`]?.split(',').filter(Boolean) ?? [];

export async function projectSource(
  ctx: Context,
  environment: Environment,
  scene: Scene,
  project: string,
): Promise<Drafted> {
  const [first] = scene.originals;
  const folder = listed(first, 'working_dir').join();
  const paths = [...new Set(scene.originals.flatMap((each) => listed(each, 'config_files')))].map((path) =>
    posix.resolve('/', folder, path),
  );
  const read = (path: string): Promise<string | undefined> =>
    hostFile(ctx, environment, { kind: 'folder', name: posix.resolve(folder, path), node: nodeOf(first?.summary) });
  const files: string[] = [];
  try {
    if (!posix.isAbsolute(folder) || paths.length === 0) unusable('its containers name no file on this host');
    for (const path of paths) files.push((await read(path)) ?? unusable(`the host has no ${path}`));
    if (paths.length > 1) unusable(`it was started from several files (${some(paths)})`);
    const named = listed(first, 'environment_file');
    const dotenv = (await Promise.all((named.length > 0 ? named : ['.env']).map(read))).join('\n');
    const [path, file = ''] = [paths[0], files[0]];
    const source = relocated(file, { project, folder, dotenv, services: madeOf(scene) });
    concealVariables(ctx, project, source);
    const { unread } = projectOf(source);
    if (unread.length > 0) unusable(`${path} needs other files (${some(unread)})`);
    if (/^[ \t]*label_file:|seccomp[=:](?!unconfined|builtin)/m.test(file)) unusable(`${path} needs other files`);
    await checkFile(ctx, source);
    const difference = mismatch({ stack: project, source }, scene);
    if (difference) unusable(`${path} is not what runs: ${difference}`);
    return { source, notes: [`The file is ${path}, which Portainer now keeps a copy of.`, ...adaptations(file)] };
  } catch (error) {
    if (!(error instanceof Refusal || error instanceof NoHelper)) throw error;
    const why = error.problem.replace(/[.\s]*$/, '');
    await refuseHiddenParts(ctx, environment, scene, files, why);
    return { source: generateSource(scene), notes: [`The file is made from the containers, not its own: ${why}.`] };
  }
}

const unusable = (why: string): never => refuse(why, '');

/** Undefined where the host has no such file. Docker reads it from a helper that never starts. */
async function hostFile(ctx: Context, environment: Environment, storage: Storage): Promise<string | undefined> {
  const job = { name: 'read', script: ':', mounts: [{ storage, at: '/storage' }] };
  const file = await looking(() => withHelper(ctx, environment, job, ({ api }) => getFile(api, '/storage'))).catch(
    (error: unknown) => {
      if (!isMissingSource(error)) throw error;
      return undefined;
    },
  );
  return file && Buffer.from(file.content).toString();
}

function madeOf({ originals }: Scene): Map<string, Made> {
  return new Map(
    originals.map(({ service, container, blueprint }) => [
      service,
      {
        image: container.Config.Image,
        environment: variablesOf(blueprint.config.Env),
        binds: new Map(storageMounts(container.Mounts).map(({ path, name }) => [path, name])),
      },
    ]),
  );
}

function adaptations(file: string): string[] {
  const services = [...projectOf({ type: 'compose', file }).services];
  const having = (test: (service: Mapping) => unknown, words: string): string[] => {
    const names = services.flatMap(([name, service]) => (test(service) ? name : []));
    return names.length > 0 ? [`${some(names)}: ${words}.`] : [];
  };
  return [
    ...having(({ env_file }) => env_file, 'env_file became entries that read stack variables'),
    ...having(({ build }) => build, 'build gave way to the image that runs'),
    ...having(
      ({ pull_policy }) => /^(always|daily|weekly|every)/.test(textAt(pull_policy) ?? ''),
      'pull_policy is now missing, so that the image stays the same',
    ),
  ];
}

/** Compose writes some configs and secrets into a container, and runs hooks in it. Its settings show neither. */
async function refuseHiddenParts(
  ctx: Context,
  environment: Environment,
  { originals }: Scene,
  files: readonly string[],
  why: string,
): Promise<void> {
  const source: StackSource = { type: 'compose', file: files.join('\n---\n') };
  for (const { service, container } of originals) {
    const { post_start, pre_stop } = projectOf(source).services.get(service) ?? {};
    const request = docker(ctx, environment, container).get<{ Path: string; Kind: number }[] | null>(
      route`/containers/${container.Id}/changes`,
    );
    const isWritten = ({ Path }: { Path: string }): boolean =>
      /^\/run\/secrets\/[^/]+$/.test(Path) && !container.Mounts?.some(({ Destination }) => isWithin(Destination, Path));
    if ((await request)?.some(isWritten) || injectedFiles(source, service).length > 0 || post_start || pre_stop)
      refuse(
        `${service} has configs, secrets or hooks that only its file tells, and that cannot be used: ${why}. Nothing was changed.`,
        'On the host, run docker compose up -d from one file that holds it all (docker compose config prints one), then call again.',
      );
  }
}
