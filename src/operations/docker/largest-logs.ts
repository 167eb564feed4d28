// Docker leaves logs out of its own account of the disk, though they are what most often fills one.
import pLimit from 'p-limit';
import { currentSignal, timeLeft, within } from '../../base/call.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import { NOTABLE_LOG } from '../../health/checks/docker-risks.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { bytes, some } from '../../output/format.ts';
import { containerName, inspectContainer } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { route } from '../../portainer/route.ts';
import { type LogSize, largestLogsNote, logsToDisk, measureLog } from '../../toolkit/logs/size.ts';

const MEASURE_WITHIN_MS = 8000;

/** A sentence on the largest logs of a host. A log that takes too long is named, with what was measured by then. */
export async function largestLogs(
  ctx: Context,
  environment: Environment,
  containers: readonly ContainerSummary[],
): Promise<string> {
  const unmeasured: string[] = [];
  async function measure(container: ContainerSummary): Promise<LogSize> {
    const size = { name: containerName(container), logBytes: 0 };
    try {
      if (logsToDisk(await inspectContainer(ctx, environment, container)))
        await measureLog(docker(ctx, environment, container).at(route`/containers/${container.Id}`), (estimate) => {
          size.logBytes = estimate;
        });
    } catch {
      unmeasured.push(size.name);
    }
    return size;
  }
  const sizes = await within(Math.min(MEASURE_WITHIN_MS, timeLeft() / 2), () =>
    pLimit(REQUESTS_AT_ONCE).map(containers, measure),
  );
  currentSignal().throwIfAborted();
  const none = `No ${unmeasured.length > 0 ? 'measured ' : ''}log on ${environment.Name} is over ${bytes(NOTABLE_LOG)}.`;
  const gap = unmeasured.length > 0 ? ` Not fully measured: ${some(unmeasured.sort(), 3)}.` : '';
  return `${largestLogsNote(environment.Name, sizes) ?? none}${gap}`;
}
