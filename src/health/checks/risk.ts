// What works today and will hurt later. A risk is a finding whose `cause` is the harm to come, and whose `next` is the fix.
import type { Finding, Severity } from './finding.ts';

/** High gives the host or its data away, medium loses data or ends a service, low costs some downtime or disk. */
export const RISK = { high: 'critical', medium: 'error', low: 'warning' } as const satisfies Record<string, Severity>;

export const RISK_WORDS: Readonly<Record<Severity, string>> = { critical: 'high', error: 'medium', warning: 'low' };

export type Risk = Finding & { readonly cause: string };

/** A host path that is, or holds, the socket of a container engine. */
export const ENGINE_SOCKET =
  /\/(docker|dockershim|podman|containerd|crio)\.sock$|^(\/var)?\/run(\/containerd|\/crio)?\/?$/;
export const HOST_SYSTEM = /^\/(etc|root|boot|usr|var|var\/lib\/docker|root\/\.ssh)?$/;
export const MIGHTY_CAPABILITY = /^(CAP_)?(ALL|SYS_ADMIN|SYS_MODULE)$/i;
