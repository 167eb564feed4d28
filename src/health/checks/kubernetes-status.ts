// Any object, of a custom kind too, whose own status says that it is failing or stuck.
import { isRecord } from '../../base/json.ts';
import type { Condition, KubeObject } from '../../model/kubernetes.ts';
import { isOlder } from '../kubernetes.ts';
import { ago, type Finding } from './finding.ts';
import { inspectCall, subjectOf } from './kubernetes-facts.ts';

const WELL_WHEN_TRUE =
  /^(Ready|Available|Healthy|Synced|Reconciled|Accepted|Programmed|ResolvedRefs|Established|Succeeded|AbleToScale|ScalingActive)$/;
const ILL_WHEN_TRUE = /^(?!No[A-Z])\w*(Degraded|Stalled|Failed|Failure|Failing|Errors?)$/;
const ILL_STATE = /^\w*(fail(ed|ure|ing)|error|errored|degraded|unhealthy|invalid|lost)$|^red$/i;
const WAITING_STATE = /^(pending|provisioning|creating|initiali[sz]ing)$/i;
const UNDER_WAY = /progress|pending|creating|provisioning|reconciling|issuing|initiali[sz]ing|waiting|starting/i;
const DELIBERATE = /disabled|suspend|paused|hibernat|stopped|cancel|completed|scaled?(down|tozero)/i;
const SETTLING_MS = 5 * 60_000;
const FINALIZING_MS = 30_000;
const HISTORY_MS = 24 * 3_600_000;

const fieldsOf = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});
const textOf = (value: unknown): string | undefined => (typeof value === 'string' && value ? value : undefined);

/** A route keeps its conditions for each parent, and a gateway for each listener. */
function conditionsOf(status: unknown): Condition[] {
  const parts = [status, ...Object.values(fieldsOf(status)).filter(Array.isArray).flat()];
  return parts
    .flatMap((part) => fieldsOf(part).conditions ?? [])
    .map(fieldsOf)
    .map(({ type, status, reason, message, lastTransitionTime }) => ({
      type: String(type),
      status: String(status),
      reason: textOf(reason),
      message: textOf(message),
      lastTransitionTime: textOf(lastTransitionTime),
    }));
}

function isIll({ type, status, reason = '', lastTransitionTime }: Condition, created?: string): boolean {
  if (ILL_WHEN_TRUE.test(type)) return status === 'True';
  if (!WELL_WHEN_TRUE.test(type) || status === 'True' || DELIBERATE.test(reason)) return false;
  // A run has not succeeded for as long as it lasts.
  if (type === 'Succeeded') return status === 'False';
  return (status === 'False' && !UNDER_WAY.test(reason)) || isOlder(lastTransitionTime ?? created, SETTLING_MS);
}

type Trouble = Pick<Finding, 'severity' | 'problem' | 'evidence' | 'cause'>;

function stuckDeletion({ metadata, status }: KubeObject): Trouble | undefined {
  const { deletionTimestamp, finalizers = [] } = metadata;
  // A namespace names what is left in it.
  const left = conditionsOf(status).filter((each) => each.type.startsWith('Namespace') && each.status === 'True');
  const isHeld = left.some(({ type }) => type !== 'NamespaceContentRemaining');
  if (!isOlder(deletionTimestamp, finalizers.length > 0 || isHeld ? FINALIZING_MS : SETTLING_MS)) return undefined;
  const holder = left.find(({ type }) => type !== 'NamespaceContentRemaining');
  return {
    severity: isOlder(deletionTimestamp, SETTLING_MS) ? 'error' : 'warning',
    problem: 'deletion stuck',
    evidence: [
      `Terminating, deleted ${ago(deletionTimestamp)}`,
      ...left.map((each) => each !== holder && each.message),
    ],
    cause:
      finalizers.length > 0
        ? `it waits for the finalizer ${finalizers.join(', ')}`
        : (holder?.message ?? 'what is left in it, or a finalizer, holds it'),
  };
}

function illCondition({ metadata, status }: KubeObject): Trouble | undefined {
  const ill = conditionsOf(status).filter((each) => isIll(each, metadata.creationTimestamp));
  const telling = ill.find(({ message }) => message) ?? ill[0];
  if (!telling) return undefined;
  const { type, status: value, reason, message, lastTransitionTime } = telling;
  return {
    severity: value === 'Unknown' || UNDER_WAY.test(reason ?? '') ? 'warning' : 'error',
    problem: value === 'True' ? type : `not ${type}`,
    evidence: [
      ...new Set(ill.map((each) => `${each.type}=${each.status}${each.reason ? ` (${each.reason})` : ''}`)),
      lastTransitionTime && `since ${ago(lastTransitionTime)}`,
    ],
    cause: message ?? reason ?? 'its controller gives no reason',
  };
}

function illState({ metadata, status }: KubeObject): Trouble | undefined {
  const fields = fieldsOf(status);
  const health = fieldsOf(fields.health);
  const states = [fields.phase, fields.state, fields.status, fields.health, health.status].flatMap(
    (each) => textOf(each) ?? [],
  );
  const failed = states.find((each) => ILL_STATE.test(each));
  const waiting = isOlder(metadata.creationTimestamp, SETTLING_MS) && states.find((each) => WAITING_STATE.test(each));
  if (!failed && !waiting) return undefined;
  const said = [fields.message, fields.error, fields.failureReason, fields.reason, health.message].map(textOf);
  return {
    severity: failed ? 'error' : 'warning',
    problem: failed ?? `still ${waiting}`,
    evidence: [`by its own status, created ${ago(metadata.creationTimestamp)}`],
    cause: said.find(Boolean) ?? 'its controller gives no reason',
  };
}

/** It was switched off, or it is the record of a run that ended long ago. */
function isAtRest({ spec, status }: KubeObject): boolean {
  const { suspend, suspended, paused } = fieldsOf(spec);
  const { completionTime, completionTimestamp, finishedAt } = fieldsOf(status);
  return (
    [suspend, suspended, paused].includes(true) ||
    isOlder(textOf(completionTime ?? completionTimestamp ?? finishedAt), HISTORY_MS)
  );
}

function toFinding(object: KubeObject, trouble: Trouble | undefined): Finding | undefined {
  const subject = subjectOf(object);
  return trouble && { ...trouble, subject, next: inspectCall(subject) };
}

export const deletionStuck = (object: KubeObject): Finding | undefined => toFinding(object, stuckDeletion(object));

export function ownStatus(object: KubeObject): Finding | undefined {
  if (object.metadata.deletionTimestamp) return deletionStuck(object);
  return isAtRest(object) ? undefined : toFinding(object, illCondition(object) ?? illState(object));
}
