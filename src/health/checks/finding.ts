import type { Decorated, Named, Service } from '../../model/docker.ts';
import type { Pod } from '../../model/kubernetes.ts';
import { age } from '../../output/format.ts';
import type { Verdict } from '../verdict.ts';

/** Worst first: a whole host or node is out, something is broken, something needs a look. */
export const SEVERITIES = ['critical', 'error', 'warning'] as const;
export type Severity = (typeof SEVERITIES)[number];

export interface Subject {
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string;
  /** Its stack, Compose project or Helm release. */
  readonly stack?: string;
  /** Its service's name within that stack. */
  readonly service?: string;
  /** Other names that a person may know it by. */
  readonly aliases?: readonly string[];
}

/** Something that the subject can reach, and may depend on. */
export interface Peer extends Verdict {
  readonly subject: Subject;
  /** The names under which the subject reaches it. */
  readonly hosts: readonly string[];
  /** The subject's own settings refer to it. */
  readonly isNeeded: boolean;
}

export type LogOf =
  | { readonly container: Named & Decorated }
  | { readonly service: Service }
  | { readonly pod: Pod; readonly container: string; readonly previous?: boolean };

/** A tool and its arguments. The report adds the environment. */
export type NextCall = readonly [
  tool: string,
  args: Readonly<Record<string, string | number | boolean | object | undefined>>,
];

/** Falsy entries are dropped. Never shorten one: the report does that, after masking. */
export type Evidence = readonly (string | false | undefined)[];

export interface Finding {
  readonly severity: Severity;
  readonly subject: Subject;
  readonly problem: string;
  readonly evidence: Evidence;
  /** More evidence, for a call that was narrowed. */
  readonly details?: Evidence;
  /** Where the check knows it. Otherwise the report looks at `peers`, `output` and the log, and then takes `guess`. */
  readonly cause?: string;
  readonly guess?: string;
  /** It runs now, so what its log blames may be over. */
  readonly isPast?: boolean;
  /** The cause, where the lines of its log and the facts around it together settle it. */
  readonly causeInLog?: (lines: readonly string[]) => string | undefined;
  readonly peers?: readonly Peer[];
  /** What the program said outside its log, as through a health check. */
  readonly output?: string;
  readonly log?: LogOf;
  /** Its evidence already holds what stands out in the log. */
  readonly hasLeads?: boolean;
  /** What to weigh or do before the next call. */
  readonly first?: string;
  readonly next: NextCall;
  /** Others at whose name it is shown too, such as the far end of a call that fails. */
  readonly involves?: readonly Subject[];
  /** What the subject is a replica of. Replicas with the same problem become one finding. */
  readonly replicaOf?: string;
  /** It follows from another finding, which is listed first. */
  readonly isEffect?: boolean;
}

/** Looks at one object, with whatever surrounds it, and returns a finding if something is wrong. */
export type Check<T, Around = unknown> = (object: T, around: Around) => Finding | undefined;

export function runChecks<T, Around>(
  checks: readonly Check<T, Around>[],
  objects: readonly T[],
  around: Around,
): Finding[] {
  return objects.flatMap((object) => checks.flatMap((check) => check(object, around) ?? []));
}

/** Computes once for each object: a host may have thousands of findings that all ask the same of it. */
export function remembered<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const values = new WeakMap<Key, Value>();
  return (key) => {
    if (!values.has(key)) values.set(key, compute(key));
    return values.get(key) as Value;
  };
}

export function ago(moment: string | number | null | undefined): string | undefined {
  const since = age(moment);
  return since && `${since} ago`;
}

export const labelOf = ({ kind, name }: Subject): string => (name ? `${kind}/${name}` : kind);
