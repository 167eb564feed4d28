// What a change touches, in the terms of the two limits.

import type { Config } from '../../config.ts';

/** Something that PORTAINER_MCP_PROTECT can name. */
export interface Thing {
  readonly kind: string;
  readonly name: string;
}

export interface Touch {
  /** An environment's id, Portainer itself, or a place that cannot be told. */
  readonly place: number | 'portainer' | 'unknown';
  /** Absent for the environment as a whole. `SOME_NAMESPACE` is for one that only a later step shows. */
  readonly namespace?: string;
  readonly things?: readonly Thing[];
  /** It may change things that are not among `things`. */
  readonly isOpenEnded?: boolean;
}

export const SOME_NAMESPACE = '';
export const PORTAINER: Touch = { place: 'portainer' };
export const UNKNOWN: Touch = { place: 'unknown', isOpenEnded: true };
export const anythingOn = (place: number): Touch => ({ place, isOpenEnded: true });

export const named = (kind: string, ...names: readonly (string | null | undefined)[]): Thing[] =>
  names.flatMap((name) => (name ? { kind, name } : []));

export const hasLimits = ({ writeScope, protect }: Config): boolean => Boolean(writeScope ?? protect);

/** Whether it matters where in a cluster a change goes. */
export const looksIntoClusters = ({ writeScope, protect }: Config): boolean =>
  Boolean(protect ?? writeScope?.some((entry) => entry.kind === 'environment' && entry.namespace));
