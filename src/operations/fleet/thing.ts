// One shape for whatever runs anywhere, so that searching and naming need not know the platform.
import { type Evidence, labelOf, type Subject } from '../../health/checks/finding.ts';
import type { LogStudy } from '../../health/checks/log-leads.ts';
import type { Variables } from '../../health/checks/variables.ts';

export interface OpenPort {
  readonly port: number;
  readonly protocol: string;
  /** The port within, where that differs. */
  readonly target?: number;
  /** As shown, such as "127.0.0.1:8080:80". */
  readonly text: string;
}

export interface Thing {
  readonly subject: Subject;
  readonly state: string;
  readonly images?: readonly string[];
  readonly ports?: readonly OpenPort[];
  readonly labels?: Readonly<Record<string, string>> | null;
  /** Volume and claim names, and host paths. */
  readonly volumes?: readonly string[];
  readonly variables?: Variables;
  /** For one that is asked about by name: its last change and events, and what stands out in its logs. */
  readonly recent?: Evidence;
  readonly studies?: readonly LogStudy[];
  /** What its settings say that it calls. Their logs are studied too. */
  readonly calls?: readonly Subject[];
  /** The workloads that a Kubernetes Service leads to. */
  readonly behind?: readonly Subject[];
}

export const EXACT = 2;
export const PARTIAL = 1;

/** How well `name` fits a subject or the stack or namespace that it is in: EXACT, PARTIAL or 0. */
export function nameFit(subject: Subject, name: string): number {
  const wanted = name.trim().toLowerCase();
  const own = [subject.name, subject.stack].map((each) => each?.toLowerCase());
  const others = [labelOf(subject), subject.service, subject.namespace, ...(subject.aliases ?? [])].map((each) =>
    each?.toLowerCase(),
  );
  if (own.includes(wanted) || others.includes(wanted)) return EXACT;
  return own.some((each) => each?.includes(wanted)) ? PARTIAL : 0;
}

/** Those that fit `name` best. An exact name shuts out those that only contain it. */
export function bestFits(subjects: readonly Subject[], name: string): Subject[] {
  const fit = subjects.reduce((best, each) => Math.max(best, nameFit(each, name)), PARTIAL);
  return subjects.filter((each) => nameFit(each, name) === fit);
}
