import { refuse, toolError } from '../../base/errors.ts';
import { requireImage } from '../../base/image-reference.ts';
import { nearest } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { SwarmFile } from '../../model/docker.ts';
import { nodeOf, onNode } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { type Result, text } from '../../output/result.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { listNetworks, listSwarmFiles, listVolumes } from '../../portainer/docker/objects.ts';
import { remember } from '../../portainer/remembered.ts';
import { route } from '../../portainer/route.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import { containsMask, MASK } from '../../secrets/mask.ts';
import { ownSecrets } from '../../secrets/own.ts';
import {
  environmentById,
  environmentsFor,
  possibleSwarms,
  refuseSeveral,
  resolveEnvironment,
} from '../../toolkit/environments.ts';
import { fanOut } from '../../toolkit/fan-out.ts';
import { lock } from '../../toolkit/locks.ts';
import { mergingWrite } from '../../toolkit/merging-write.ts';
import { currentTrail, undoneBy } from '../../toolkit/undo/trail.ts';
import { write } from '../../toolkit/write.ts';
import { mergeLabels, saveNode } from '../swarm/nodes.ts';
import { type FileEdit, rotateFile } from '../swarm/rotate.ts';
import { isVersionOf } from '../swarm/rotation-plan.ts';
import type { FileKind } from '../swarm/service-files.ts';
import { pullOnNodes } from './pull.ts';

export const SAVABLE = ['image', 'volume', 'network', 'secret', 'config', 'node'] as const;
type Kind = (typeof SAVABLE)[number];
type Creatable = Exclude<Kind, 'image' | 'node'>;

export interface Save extends FileEdit {
  readonly kind: Kind;
  readonly name: string;
  readonly environment?: string;
  readonly node?: string;
  readonly create?: boolean;
  readonly driver?: string;
  readonly options?: ReadonlyMap<string, string>;
  readonly subnet?: string;
  readonly gateway?: string;
  readonly internal?: boolean;
  readonly availability?: 'active' | 'pause' | 'drain';
}

const APPLIES_TO: Partial<Record<keyof Save, readonly Kind[]>> = {
  node: ['image', 'volume', 'network'],
  content: ['secret', 'config'],
  edits: ['config'],
  driver: ['volume', 'network'],
  options: ['volume', 'network'],
  subnet: ['network'],
  gateway: ['network'],
  internal: ['network'],
  availability: ['node'],
  add_labels: ['volume', 'network', 'secret', 'config', 'node'],
  remove_labels: ['secret', 'config', 'node'],
};

export async function saveObject(ctx: Context, request: Save): Promise<Result> {
  const { kind, name } = request;
  for (const [argument, kinds] of Object.entries(APPLIES_TO)) {
    if (request[argument as keyof Save] && !kinds.includes(kind))
      refuse(`${argument} is for kind ${kinds.join(' or ')}, not ${kind}.`, 'Leave it out.');
  }
  if (kind === 'node') return saveNode(ctx, request);
  if (kind === 'image') requireImage(name);
  if (request.content && kind === 'secret') ctx.conceal([request.content.trim()].filter(({ length }) => length >= 8));
  const isFile = kind === 'secret' || kind === 'config';
  const environment = await (isFile
    ? swarmFor(ctx, kind, request)
    : resolveEnvironment(ctx, request.environment, 'docker'));
  if (kind === 'image') return pullOnNodes(ctx, environment, name, request.node);
  if (request.create) return create(ctx, environment, kind, request);
  if (
    isFile &&
    (request.content || request.edits?.length) &&
    (await listSwarmFiles(ctx, environment, kind)).some((file) => isVersionOf(file, name))
  )
    return rotateFile(ctx, { environment, kind, name }, request);
  const existing = await namesOf(ctx, environment, kind, request.node);
  if (!existing.includes(name)) {
    const near = nearest(name, existing).join(', ');
    refuse(
      `No ${kind} is named "${name.slice(0, 100)}".${near && ` Nearest: ${near}.`}`,
      'To make one, pass create: true.',
    );
  }
  if (!isFile)
    refuse(
      `Docker cannot change a ${kind} once it exists.`,
      'Create one under a new name, and switch its users to that.',
    );
  return relabel(ctx, environment, kind, request);
}

/** The environment named; or else the only Swarm, or the only one that has this secret or config. */
async function swarmFor(ctx: Context, kind: FileKind, { environment, name, create }: Save): Promise<Environment> {
  const all = await environmentsFor(ctx, environment, 'docker');
  const swarms = all.length > 1 ? await possibleSwarms(ctx, all) : all;
  let fitting = swarms;
  if (swarms.length > 1 && !create) {
    const { found, missed } = await fanOut(ctx, swarms, (each) => listSwarmFiles(ctx, each, kind));
    const holders = found.filter(({ value }) => value.some((file) => isVersionOf(file, name)));
    if (holders.length > 0) fitting = [...holders, ...missed].map((each) => each.environment);
  }
  if (fitting.length > 1) refuseSeveral(fitting);
  return resolveEnvironment(ctx, fitting[0] && environmentById(fitting[0].Id), 'docker');
}

async function namesOf(ctx: Context, environment: Environment, kind: Creatable, node?: string): Promise<string[]> {
  if (kind === 'secret' || kind === 'config')
    return (await listSwarmFiles(ctx, environment, kind)).map(({ Spec }) => Spec.Name);
  const all = await (kind === 'volume' ? listVolumes : listNetworks)(ctx, environment);
  return all.filter((each) => !node || (nodeOf(each) ?? node) === node).map(({ Name }) => Name);
}

function creationBody(kind: Creatable, request: Save): object {
  const { name: Name, driver: Driver, content, subnet, gateway } = request;
  const Labels = mergeLabels({}, request);
  const options = Object.fromEntries(request.options ?? []);
  if (kind === 'volume') return { Name, Labels, Driver, DriverOpts: options };
  if (kind === 'network') {
    if (gateway && !subnet) refuse('A gateway needs its subnet.', 'Pass subnet too.');
    const IPAM = subnet && { Config: [{ Subnet: subnet, Gateway: gateway }] };
    const features = {
      Internal: request.internal,
      Attachable: Driver === 'overlay',
      EnableIPv6: subnet?.includes(':'),
    };
    return { Name, Labels, Driver, Options: options, IPAM, CheckDuplicate: true, ...features };
  }
  if (!content) refuse(`A ${kind} needs its content.`, 'Pass content.');
  if (containsMask(content))
    refuse(
      `content holds ${MASK}, which a new ${kind} cannot fill in.`,
      'Send the real value, or change the existing one.',
    );
  return { Name, Labels, Data: Buffer.from(content).toString('base64') };
}

function create(ctx: Context, environment: Environment, kind: Creatable, request: Save): Promise<Result> {
  const { name, node, driver, subnet, gateway, internal, options, add_labels } = request;
  const what = `${kind} ${name} on ${environment.Name}`;
  const exists = async (): Promise<boolean> => (await namesOf(ctx, environment, kind, node)).includes(name);
  const shown = {
    driver,
    subnet,
    gateway,
    internal,
    options: Object.fromEntries(options ?? []),
    labels: Object.fromEntries(add_labels ?? []),
  };
  const settings = maskedChanges({}, shown, ctx.policy());
  return write(ctx, {
    locks: [lock(kind, name, environment)],
    check: `docker_list with kind "${kind}s"`,
    read: exists,
    plan(isTaken) {
      if (isTaken) refuse(`The ${what} already exists, and was left as it is.`, 'Use it, or choose another name.');
      if (!/^[a-z\d][\w.-]*$/i.test(name))
        refuse(`"${name.slice(0, 100)}" cannot name a ${kind}.`, 'Use letters, digits, dots, dashes and underscores.');
      return creationBody(kind, request);
    },
    wayBack: () =>
      kind === 'volume'
        ? { cannot: 'it may hold data by then; docker_remove takes it' }
        : undoneBy(
            'docker_remove',
            { kind, name, node, environment: environment.Name },
            kind === 'secret' ? undefined : currentTrail().running,
          ),
    preview: () => text([`Would create the ${what}.`, ...settings].join('\n')),
    async apply(body) {
      // Portainer checks a new volume's name against this header, not the body.
      const headers = kind === 'volume' ? { 'x-portainer-volumename': name } : undefined;
      await docker(ctx, environment, onNode(node)).post(`/${kind}s/create`, body, { headers });
      if (!(await exists())) toolError(`Docker accepted the ${what}, but does not list it.`, 'Check with docker_list.');
      if (kind === 'secret') await rememberContent(ctx, environment, request);
      return text([`Created the ${what}.`, ...settings].join('\n'));
    },
  });
}

/** Docker never returns a secret's content, so only now can it be learned for the logs of the services that mount it. */
async function rememberContent(ctx: Context, environment: Environment, { name, content = '' }: Save): Promise<void> {
  const secret = (await listSwarmFiles(ctx, environment, 'secret')).find(({ Spec }) => Spec.Name === name);
  if (secret) await remember(ctx, ['swarm', secret.ID], ownSecrets([['password', content.trim()]], [name]));
}

function relabel(ctx: Context, environment: Environment, kind: 'secret' | 'config', request: Save): Promise<Result> {
  return mergingWrite<SwarmFile>(ctx, {
    locks: [lock(kind, request.name, environment)],
    check: `docker_list with kind "${kind}s"`,
    read: async () =>
      (await listSwarmFiles(ctx, environment, kind)).find(({ Spec }) => Spec.Name === request.name) ??
      refuse(`The ${kind} ${request.name} is gone.`, 'To make it again, pass create: true.'),
    merge: (file) => ({ ...file, Spec: { ...file.Spec, Labels: mergeLabels(file.Spec.Labels, request) } }),
    send: ({ ID, Spec, Version }) =>
      docker(ctx, environment).post(route`/${kind}s/${ID}/update`, Spec, { query: { version: Version.Index } }),
    describe: ({ Spec }) => ({ labels: Spec.Labels }),
  });
}
