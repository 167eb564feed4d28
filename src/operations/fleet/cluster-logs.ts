// Reads the logs of workloads that look well.
import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { labelOf } from '../../health/checks/finding.ts';
import type { WorkloadFacts } from '../../health/checks/kubernetes-facts.ts';
import type { LogStudy } from '../../health/checks/log-leads.ts';
import type { LoggedLine } from '../../health/checks/obstacles.ts';
import type { Container, Pod } from '../../model/kubernetes.ts';
import { PODS } from '../../model/kubernetes-kinds.ts';
import { some } from '../../output/format.ts';
import { podLog } from '../../toolkit/logs/kubernetes.ts';
import { inTimeOrder, maskLog, parseLog } from '../../toolkit/logs/lines.ts';
import { inTime } from './cluster-objects.ts';
import { type ReadLog, studyLogs } from './log-study.ts';
import type { Visit } from './sweep.ts';

const MOST_LOGS = 40;
const MOST_CONTAINERS = 4;
const MOST_REPLICAS = 5;
const FEWEST_LINES = 200;
const MOST_LINES = 3000;
const LINES_IN_ALL = 8000;

export interface WorkloadLogs {
  /** The end of the log of each workload's oldest pod. */
  readonly ends: ReadonlyMap<WorkloadFacts, readonly LoggedLine[]>;
  readonly studies: ReadonlyMap<WorkloadFacts, readonly LogStudy[]>;
}

const lastingContainers = ({ spec }: Pod): Container[] => [
  ...spec.containers,
  ...(spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === 'Always'),
];

/** Its oldest pod and, since one replica may fail alone, as many others as there is room for: first one that is named. */
async function podsOf(visit: Visit, workload: WorkloadFacts, most: number, name?: string): Promise<Pod[]> {
  const { running, wellPods, subject } = workload;
  const others = wellPods.filter((each) => each !== running?.metadata.name);
  const room = others.slice(0, running ? most - 1 : most);
  const read = (name !== undefined && others.includes(name) ? [name] : room).map((each) =>
    visit.cluster.get<Pod>(PODS, { name: each, namespace: subject.namespace }).catch(() => undefined),
  );
  return [running, ...(await Promise.all(read))].flatMap((pod) => pod ?? []);
}

/** For as many as one call can afford. Only a call with a name or a namespace has them studied. */
export async function readLogs(visit: Visit, all: readonly WorkloadFacts[], name?: string): Promise<WorkloadLogs> {
  const { scope } = visit;
  const isAsked = name !== undefined || scope.namespace !== undefined;
  const workloads = all.filter(({ running, wellPods }) => wellPods.length > 0 && (running || isAsked));
  const count = workloads.length * scope.environments.length;
  // The fewer logs there are, the further back each is read.
  const tail = Math.min(MOST_LINES, Math.max(FEWEST_LINES, Math.floor(LINES_IN_ALL / count)));
  const replicas = isAsked ? Math.min(MOST_REPLICAS, Math.ceil(MOST_LOGS / count)) : 1;
  const ends = new Map<WorkloadFacts, LoggedLine[]>();
  const logs = new Map<WorkloadFacts, ReadLog[]>();
  const readOne = async (workload: WorkloadFacts): Promise<void> => {
    const pods = await podsOf(visit, workload, replicas, name);
    const reads = pods.flatMap((pod) =>
      lastingContainers(pod)
        .slice(0, MOST_CONTAINERS)
        .map(async ({ name: container }, _, containers) => {
          const source = podLog(visit.cluster, pod, { container });
          const bytes = await source.read({ tail }).catch(() => undefined);
          if (!bytes) return [];
          const end = maskLog(parseLog(bytes, container), visit.ctx.policy());
          const part = [pods.length > 1 && pod.metadata.name, containers.length > 1 && container].filter(Boolean);
          return [{ pod, source, end, part: part.join('/'), isCut: end.length >= tail }];
        }),
    );
    const read = (await Promise.all(reads)).flat();
    if (read.length === 0) return;
    logs.set(workload, read);
    const oldest = read.flatMap(({ pod, end }) => (pod === workload.running ? end : []));
    ends.set(workload, inTimeOrder(oldest));
  };
  await inTime(visit, () => pLimit(REQUESTS_AT_ONCE).map(workloads.slice(0, MOST_LOGS), readOne));
  const named = (chosen: readonly WorkloadFacts[]): string[] => chosen.map(({ subject }) => labelOf(subject));
  const unread = named(workloads.filter((each) => !logs.has(each)));
  if (unread.length > 0) visit.unchecked.add(`the log of ${some(unread, 3)}`);
  if (isAsked) return { ends, studies: await studyLogs(visit, logs) };
  const cut = named(workloads.filter((each) => logs.get(each)?.some(({ isCut }) => isCut)));
  if (cut.length > 0) visit.unchecked.add(`the log of ${some(cut, 3)} before its last ${tail} lines; name reads on`);
  return { ends, studies: new Map() };
}
