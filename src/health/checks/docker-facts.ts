import type { Container, ContainerSummary } from '../../model/docker.ts';
import type { ContainerVerdict } from '../container.ts';
import type { Subject } from './finding.ts';
import type { Variables } from './variables.ts';

/** The part of Docker's full view that is kept. A search by variable holds thousands at once. */
export interface Inspected extends Pick<Container, 'State' | 'RestartCount'> {
  readonly Config: Pick<Container['Config'], 'Image' | 'ExposedPorts'>;
  readonly HostConfig: Pick<Container['HostConfig'], 'Memory' | 'RestartPolicy' | 'PortBindings'>;
}

export interface ContainerFacts {
  readonly subject: Subject;
  readonly summary: ContainerSummary;
  readonly verdict: ContainerVerdict;
  /** Missing where the list said enough, and in a snapshot. */
  readonly inspected?: Inspected;
  /** All of Docker's view, for a diagnosis. */
  readonly whole?: Container;
  readonly variables: Variables;
  readonly hasLostNetwork?: boolean;
}

export interface DockerHost {
  readonly containers: readonly ContainerFacts[];
  /** What publishes a port of the host. */
  holderOf(port: number): string | undefined;
}
