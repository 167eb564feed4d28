// k8s_control run: starts a CronJob's Job now, and reports how it ended.
import { poll, waitLimit } from '../../../base/call.ts';
import { durableRandom, durableStep } from '../../../base/durable.ts';
import { refuse, toolError } from '../../../base/errors.ts';
import { isProblem, isWorkload, podVerdict, workloadVerdict } from '../../../health/kubernetes.ts';
import type { Pod, Workload } from '../../../model/kubernetes.ts';
import { CRON_JOBS, isKind, JOBS } from '../../../model/kubernetes-kinds.ts';
import { describeRef, kindAndName, refOf } from '../../../model/kubernetes-objects.ts';
import { duration } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { lastWarning } from '../../../portainer/kubernetes/events.ts';
import { rejection } from '../../../portainer/kubernetes/manifest.ts';
import { concealPodSecrets, newestFirst, ownedBy, podsOf } from '../../../portainer/kubernetes/pods.ts';
import { route } from '../../../portainer/route.ts';
import { objectLock } from '../../../toolkit/locks.ts';
import { podLog } from '../../../toolkit/logs/kubernetes.ts';
import { lastLines } from '../../../toolkit/logs/read.ts';
import { isHopeless } from '../../../toolkit/waiting/rollouts.ts';
import { write } from '../../../toolkit/write.ts';
import type { Located } from '../locate.ts';
import { MANAGER } from '../managers.ts';
import { readAgain } from './send-spec.ts';

const LOG_LINES = 20;
// A Job's name is a label value of its pods, so it has 63 characters at most.
const LONGEST_STEM = 52;

const isRunning = (job: Workload): boolean => workloadVerdict(job).state === 'Running';

export function runCronJob(located: Located, timeoutSeconds: number | undefined): Promise<Result> {
  const { cluster, object } = located;
  const named = describeRef(refOf(object));
  if (!isWorkload(object) || !isKind(object, CRON_JOBS))
    refuse(`run works on a CronJob, not on ${named}.`, 'Name one, such as cronjob/backup.');
  return write(cluster.ctx, {
    locks: [objectLock(cluster.environment, refOf(object))],
    resource: `${named} on ${cluster.environment.Name}`,
    check: 'k8s_inspect',
    read: () => Promise.all([readAgain<Workload>(located), ownedBy<Workload>(cluster, object, JOBS)]),
    plan([cronJob, runs]) {
      const { concurrencyPolicy = 'Allow', suspend } = cronJob.spec;
      const active = runs.find(isRunning);
      if (active && concurrencyPolicy !== 'Allow')
        refuse(
          `${kindAndName(refOf(active))} has not ended, and the concurrencyPolicy of ${named} is ${concurrencyPolicy}.`,
          'Wait for it, or delete it with k8s_delete.',
        );
      if (active) cluster.ctx.note(`${kindAndName(refOf(active))} is running too.`);
      if (suspend) cluster.ctx.note('Its schedule is suspended, and stays so.');
      return cronJob;
    },
    preview: () => text(`Would run ${named} now.`),
    async apply(cronJob) {
      const job = await createJob(cluster, cronJob);
      const { lines, failed, next } = await durableStep(`see ${job.metadata.name} end`, () =>
        seeThrough(cluster, job, waitLimit(timeoutSeconds)),
      );
      return text([`Ran ${named} as ${kindAndName(refOf(job))}`, ...lines].join('\n'), { failed, notes: [next] });
    },
  });
}

/** As `kubectl create job --from` makes it: the CronJob owns it, and counts it among its runs. */
function createJob(
  cluster: Cluster,
  { apiVersion, kind, metadata, spec: { jobTemplate } }: Workload,
): Promise<Workload> {
  const { name, namespace = '', uid } = metadata;
  const job = {
    apiVersion: JOBS.apiVersion,
    kind: JOBS.kind,
    metadata: {
      name: `${name.slice(0, LONGEST_STEM)}-run-${durableRandom('job name', 3)}`,
      labels: jobTemplate?.metadata?.labels,
      annotations: { ...jobTemplate?.metadata?.annotations, 'cronjob.kubernetes.io/instantiate': 'manual' },
      ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
    },
    spec: jobTemplate?.spec,
  };
  return cluster.api
    .post<Workload>(route`/apis/batch/v1/namespaces/${namespace}/jobs`, job, { query: { fieldManager: MANAGER } })
    .catch((error: unknown) =>
      toolError(`The Job was not created: ${rejection(error)}.`, 'Correct that, and call again.'),
    );
}

interface Progress {
  /** Undefined once it has been removed. */
  readonly job?: Workload;
  readonly pod?: Pod;
  /** Why it cannot go on without help. */
  readonly obstacle?: string;
}

async function seeThrough(
  cluster: Cluster,
  created: Workload,
  limitMs: number,
): Promise<{ lines: string[]; failed: boolean; next?: string }> {
  const start = Date.now();
  const { name, namespace } = created.metadata;
  let lastPod: Pod | undefined;
  const read = async (): Promise<Progress> => {
    cluster.ctx.progress(`waiting for job/${name}`);
    const job = await cluster.get<Workload>(JOBS, created.metadata);
    const [pod] = newestFirst(await podsOf(cluster, created));
    lastPod = pod ?? lastPod;
    const verdict = pod && podVerdict(pod);
    const isStuck = verdict && verdict.restarts === undefined && isHopeless(verdict);
    const obstacle = isStuck
      ? `${verdict.state} (${verdict.reason})`
      : job && !pod
        ? await lastWarning(cluster, job)
        : undefined;
    return { job, pod: lastPod, obstacle };
  };
  const { job, pod, obstacle } = await poll(
    read,
    (now) => !now.job || !isRunning(now.job) || now.obstacle !== undefined,
    limitMs,
  );
  const took = duration(Date.now() - start);
  const ofPod = pod && podVerdict(pod);
  if (pod) await concealPodSecrets(cluster.ctx, cluster.environment, pod);
  const log =
    pod && ofPod?.restarts !== undefined
      ? await lastLines(cluster.ctx, podLog(cluster, pod), LOG_LINES).catch(() => undefined)
      : undefined;
  const ending = log
    ? log.length > 0
      ? ['Its log ends:', ...log]
      : ['Its log is empty.']
    : ['It has no log to read.'];
  const follow = `logs workload=job/${name} namespace=${namespace}`;
  if (!job)
    return {
      lines: [`It ended within ${took} and was removed at once, so its outcome is not known.`, ...ending],
      failed: false,
    };
  const { state, reason } = workloadVerdict(job);
  if (state === 'Complete') return { lines: [`It succeeded in ${took}.`, ...ending], failed: false };
  if (state === 'Failed')
    return {
      lines: [`It failed after ${took}: ${[reason, ofPod?.reason].filter(Boolean).join('; ')}`, ...ending],
      failed: true,
      next: `See more with ${follow}.`,
    };
  if (obstacle)
    return {
      lines: [`It cannot start: ${obstacle}`],
      failed: true,
      next: 'The Job keeps trying. Correct the cause, or delete it with k8s_delete.',
    };
  const trouble =
    pod && ofPod && isProblem(ofPod)
      ? `; its last pod is ${ofPod.state} (${ofPod.reason ?? (await lastWarning(cluster, pod)) ?? 'starting'})`
      : '';
  return {
    lines: [`It has not ended after ${took}${trouble}.`, ...ending],
    failed: false,
    next: `Follow it with k8s_inspect, or ${follow}.`,
  };
}
