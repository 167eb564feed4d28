// A Compose project's containers, as Docker has them.

import pLimit from 'p-limit';
import { sleep } from '../../../base/call.ts';
import { isRecord, tryParseJson } from '../../../base/json.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import type { Context } from '../../../context.ts';
import { containerVerdict } from '../../../health/container.ts';
import type { Container, ContainerSummary, Labels } from '../../../model/docker.ts';
import { COMPOSE_PROJECT, COMPOSE_SERVICE, dependencies, replicaOf } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { some } from '../../../output/format.ts';
import { inspectContainer, isUp, listContainers, networkOwner } from '../../../portainer/docker/containers.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { route } from '../../../portainer/route.ts';
import { orderControl } from '../../../toolkit/control/plan.ts';
import { sendWaves } from '../../../toolkit/control/run.ts';

export const composeService = (labels: Labels | null | undefined): string => labels?.[COMPOSE_SERVICE] ?? '';
/** Containers of `docker compose run` belong to no service. */
export const isServiceContainer = ({ Labels }: ContainerSummary): boolean =>
  Labels?.['com.docker.compose.oneoff'] !== 'True';

export interface Stopped extends ContainerSummary {
  /** It ended well, and Docker no longer tells whether by itself. */
  readonly mayBeJob: boolean;
}

/** What ends well sooner than this was not stopped by anyone. */
const QUICK_JOB_MS = 3000;
const SIGNAL_LOGGED_WITHIN_S = 1;

const isKeptRunning = ({ HostConfig }: Container): boolean =>
  ['always', 'unless-stopped'].includes(HostConfig.RestartPolicy?.Name ?? '');

export class ComposeProject {
  constructor(
    readonly ctx: Context,
    readonly environment: Environment,
    readonly name: string,
    /** The services that our own connection goes through. We neither stop nor remove one that runs. */
    private readonly spared: readonly string[] = [],
  ) {}

  isSpared(container: ContainerSummary): boolean {
    return isUp(container) && this.spared.includes(composeService(container.Labels));
  }

  async containers(): Promise<ContainerSummary[]> {
    const listed = await listContainers(this.ctx, this.environment, { label: [`${COMPOSE_PROJECT}=${this.name}`] });
    return listed.filter((each) => this.holds(each));
  }

  holds(container: ContainerSummary): boolean {
    return container.Labels?.[COMPOSE_PROJECT] === this.name && isServiceContainer(container);
  }

  async inspect(containers: readonly ContainerSummary[]): Promise<Container[]> {
    const inspected = await pLimit(REQUESTS_AT_ONCE).map(containers, (each) =>
      orMissing(inspectContainer(this.ctx, this.environment, each)),
    );
    return inspected.filter((each) => each !== undefined);
  }

  /** Those of `all` that someone stopped, as opposed to jobs that have finished and programs that crashed. */
  async stoppedAmong(all: readonly ContainerSummary[]): Promise<Stopped[]> {
    const jobs = awaitedJobNames(all);
    const exited = all.filter(({ State, Labels }) => State === 'exited' && !jobs.has(composeService(Labels)));
    const stopped = await pLimit(REQUESTS_AT_ONCE).map(exited, async (summary): Promise<Stopped[]> => {
      const [container] = await this.inspect([summary]);
      if (!container || containerVerdict(container).level !== 'idle') return [];
      const { State } = container;
      const wasStopped = State.ExitCode !== 0 || isKeptRunning(container) || (await this.wasSignalled(container));
      if (wasStopped !== undefined) return wasStopped ? [{ ...summary, mayBeJob: false }] : [];

      const ranMs = Date.parse(State.FinishedAt) - Date.parse(State.StartedAt);
      return ranMs >= QUICK_JOB_MS || State.Health?.Log?.length ? [{ ...summary, mayBeJob: true }] : [];
    });
    return stopped.flat();
  }

  /** A server that shuts down cleanly exits with 0, just as a job does. Undefined once Docker has dropped the events. */
  private async wasSignalled(container: Container): Promise<boolean | undefined> {
    const [from = 0, ended = 0] = [container.State.StartedAt, container.State.FinishedAt].map(
      (time) => Date.parse(time) / 1000,
    );
    // Docker logs a signal after sending it, so a quick exit can come first.
    const until = ended + SIGNAL_LOGGED_WITHIN_S;
    const filters = JSON.stringify({ container: [container.Id], event: ['start', 'kill'] });
    const query = { since: Math.floor(from), until: until.toFixed(3), filters };
    const reply = await orMissing(
      docker(this.ctx, this.environment, container).request('GET', '/events', { query }),
      400,
      403,
      404,
      500,
    );
    const last = tryParseJson(reply?.body.toString().trim().split('\n').at(-1) ?? '');
    return isRecord(last) ? last.Action === 'kill' : undefined;
  }

  /** In the order that their dependencies need. It does not wait for the last ones to be well. */
  async control(action: 'start' | 'stop', isWanted: (container: ContainerSummary) => boolean): Promise<void> {
    const all = await this.containers();
    const targets = all.filter((each) => isWanted(each) && isUp(each) === (action === 'stop') && !this.isSpared(each));
    await sendWaves(this.ctx, this.environment, orderControl(this.environment, targets, all, action));
  }

  /** Compose starts every service of the file, also those whose containers were `stopped` before the deploy. Returns those. */
  async stopAgain(stopped: readonly ContainerSummary[]): Promise<string[]> {
    if (stopped.length === 0) return [];
    const isStopped = ({ Labels }: ContainerSummary): boolean =>
      stopped.some(
        (old) => composeService(old.Labels) === composeService(Labels) && replicaOf(old.Labels) === replicaOf(Labels),
      );
    const started = (await this.containers()).filter((each) => isStopped(each) && isUp(each));
    // Stopped sooner, it would pass for a finished job once Docker has dropped the events, and no start would reach it.
    if (!(await this.inspect(started)).every(isKeptRunning)) await sleep(QUICK_JOB_MS);
    await this.control('stop', isStopped);
    const names = [...new Set(started.map(({ Labels }) => composeService(Labels)))];
    if (names.length > 0) this.ctx.note(`${some(names)} was stopped, and is again: Portainer ran it for a moment.`);
    return names;
  }

  /** Their volumes stay. */
  async remove(isWanted: (container: ContainerSummary) => boolean): Promise<void> {
    const doomed = (await this.containers()).filter((each) => isWanted(each) && !this.isSpared(each));
    if (doomed.some(isUp)) await this.control('stop', isWanted);
    for (const container of doomed) {
      const engine = docker(this.ctx, this.environment, container);
      await orMissing(engine.delete(route`/containers/${container.Id}`, { query: { force: true } }));
    }
  }
}

/** The services whose completion another waits for. */
export const awaitedJobNames = (containers: readonly ContainerSummary[]): Set<string> =>
  new Set(containers.flatMap((each) => dependencies(each, 'service_completed_successfully')));

/**
 * Docker stores `network_mode: container:<name>` as an id. When that container is recreated, its guests run on with no
 * network, and Compose sees nothing to change in them.
 */
export function cutOffGuests(all: readonly ContainerSummary[]): ContainerSummary[] {
  return all.filter((each) => networkOwnerId(each) && !networkOwner(each, all) && isServiceContainer(each));
}

export const networkOwnerId = ({ HostConfig }: Pick<ContainerSummary, 'HostConfig'>): string | undefined =>
  /^container:(.*)/.exec(HostConfig?.NetworkMode ?? '')?.[1];
