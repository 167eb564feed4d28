// An original stays as the way back: stopped, under another name, and with no restart policy to wake it.

import type { Context } from '../../../context.ts';
import type { Container, ContainerSummary, Named } from '../../../model/docker.ts';
import { keptName } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { containerName, isUp } from '../../../portainer/docker/containers.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { route } from '../../../portainer/route.ts';
import type { Controlled } from '../../../toolkit/control/run.ts';
import type { Settled } from '../../../toolkit/waiting/containers.ts';
import { halt } from '../../data/hold.ts';
import { ComposeProject } from '../runtime/compose-project.ts';
import type { Original, Scene } from './original.ts';
import { restartOf } from './service-settings.ts';

export const isKeptFor = (container: Named, stack: string): boolean =>
  containerName(container).endsWith(keptName('', stack));

export class StepAside {
  private resume?: () => Promise<Controlled[]>;
  private readonly touched: Original[] = [];

  constructor(
    private readonly ctx: Context,
    private readonly environment: Environment,
    private readonly scene: Scene,
    private readonly stack: string,
  ) {}

  async go(): Promise<void> {
    const { originals, all } = this.scene;
    const up = originals.map(({ summary }) => summary).filter(isUp);
    this.resume = await halt(this.ctx, this.environment, up, all);
    for (const original of originals) {
      this.touched.push(original);
      await this.set(original, keptName(original.name, this.stack), { Name: 'no' });
    }
  }

  /** Undoes as much as `go` has done. */
  async comeBack(): Promise<Settled[]> {
    // What is left of the stack would hold their names and ports.
    await new ComposeProject(this.ctx, this.environment, this.stack).remove(() => true);
    for (const original of this.touched)
      await this.set(original, original.name, original.container.HostConfig.RestartPolicy);
    return (await this.resume?.()) ?? [];
  }

  private set({ container }: Original, name: string, policy: object | undefined): Promise<void> {
    return setAs(this.ctx, this.environment, container, name, restartOf(container.HostConfig) ? policy : undefined);
  }
}

export async function setAs(
  ctx: Context,
  environment: Environment,
  container: Container | ContainerSummary,
  name: string,
  RestartPolicy: object | undefined,
): Promise<void> {
  const api = docker(ctx, environment, container).at(route`/containers/${container.Id}`);
  if (RestartPolicy) await api.post('/update', { RestartPolicy });
  if ((await api.get<Container>('/json')).Name !== `/${name}`) await api.post('/rename', {}, { query: { name } });
}

export function wayBack({ originals }: Scene, stack: string): string {
  const commands = originals.flatMap(({ name, container }) => {
    const restart = restartOf(container.HostConfig);
    return [
      `docker rename ${keptName(name, stack)} ${name}`,
      ...(restart ? [`docker update --restart ${restart} ${name}`] : []),
    ];
  });
  const up = originals.flatMap(({ name, summary }) => (isUp(summary) ? name : []));
  if (up.length > 0) commands.push(`docker start ${up.join(' ')}`);
  return `To go back, call stack_delete for ${stack}, then run on the host: ${commands.join('; ')}`;
}
