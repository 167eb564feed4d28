// Who must move when a secret or config gets new content, and what would keep that from working.
import { Refusal, refuse } from '../../base/errors.ts';
import { engineName, isExternal, projectOf } from '../../compose/project.ts';
import type { Context } from '../../context.ts';
import { serviceMode } from '../../health/service.ts';
import type { Service, SwarmFile } from '../../model/docker.ts';
import { STANDS_IN_FOR, SWARM_STACK } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { listSwarmFiles } from '../../portainer/docker/objects.ts';
import { listServices } from '../../portainer/docker/services.ts';
import { listStacks, readFile, sourceOf } from '../../portainer/stacks/stored.ts';
import { planRollOut } from './roll-out.ts';
import { type FileKind, usesOf } from './service-files.ts';

export interface Subject {
  readonly environment: Environment;
  readonly kind: FileKind;
  readonly name: string;
}

export interface Versions {
  /** The one of that name first, then any stand-in that an unfinished rotation has left. */
  readonly files: readonly SwarmFile[];
  readonly users: readonly Service[];
}

export const isVersionOf = ({ Spec }: SwarmFile, name: string): boolean =>
  Spec.Name === name || Spec.Labels?.[STANDS_IN_FOR] === name;

export const usesAny = ({ Spec }: Service, kind: FileKind, files: readonly SwarmFile[]): boolean =>
  usesOf(Spec.TaskTemplate.ContainerSpec, kind).some(({ id }) => files.some(({ ID }) => ID === id));

export async function readVersions(ctx: Context, { environment, kind, name }: Subject): Promise<Versions> {
  const [all, services] = await Promise.all([listSwarmFiles(ctx, environment, kind), listServices(ctx, environment)]);
  const isNamed = ({ Spec }: SwarmFile): number => Number(Spec.Name === name);
  const files = all.filter((file) => isVersionOf(file, name)).sort((a, b) => isNamed(b) - isNamed(a));
  const users = services.filter((service) => usesAny(service, kind, files));
  return { files, users: users.sort((a, b) => a.Spec.Name.localeCompare(b.Spec.Name)) };
}

/** Returns the one whose settings and owners the new one takes. */
export async function checkRotation(ctx: Context, subject: Subject, { files, users }: Versions): Promise<SwarmFile> {
  const { kind, name } = subject;
  const [model = refuse(`The ${kind} ${name} is gone.`, 'To make it again, pass create: true.')] = files;
  if (model.Spec.Driver?.Name)
    refuse(`The content of ${name} is kept by the driver ${model.Spec.Driver.Name}.`, 'Change it there.');
  await refuseStacksOwn(ctx, subject, model, users);
  const instead = `Create a ${kind} under a new name, and switch each service with service_update and add_${kind}s.`;
  for (const service of users) {
    if (serviceMode(service) === 'job')
      refuse(`The job ${service.Spec.Name} uses ${name}, and changing it would run it again.`, instead);
    // A pull stands for any change that replaces its tasks.
    await planRollOut(ctx, subject.environment, service, { service: service.ID, pull: true }).catch(
      (error: unknown) => {
        if (!(error instanceof Refusal)) throw error;
        refuse(`${service.Spec.Name} uses ${name}, and cannot be restarted: ${error.problem}`, instead);
      },
    );
  }
  return model;
}

/** A deploy sends the content of a stack's own secret or config again, and fails if Swarm has another. */
async function refuseStacksOwn(
  ctx: Context,
  { environment, kind, name }: Subject,
  { Spec }: SwarmFile,
  users: readonly Service[],
): Promise<void> {
  const maker = Spec.Labels?.[SWARM_STACK];
  if (!maker) return;
  const stack = (await listStacks(ctx)).find(({ Name, EndpointId }) => Name === maker && EndpointId === environment.Id);
  const declared = stack && projectOf(sourceOf({ stack, content: await readFile(ctx, stack) }))[`${kind}s`];
  const definition = [...(declared ?? [])].find(([key, each]) => engineName(maker, key, each) === name);
  const isInUse = users.some((service) => service.Spec.Labels?.[SWARM_STACK] === maker);
  if (definition ? isExternal(definition[1]) : !isInUse) return;
  refuse(
    `The stack ${maker} makes ${name} from a file, so its next deploy would fail on other content.`,
    `In the stack's file, declare it as { name: ${name}, external: true }, deploy that, and call again. Or change that file, and give the ${kind} a new name there.`,
  );
}
