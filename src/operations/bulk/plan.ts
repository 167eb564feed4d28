// What a bulk update is asked, and what it decides. A plan is plain data without secrets, since the journal stores it.
import type { Values } from '../../compose/interpolation.ts';

export interface BulkRequest {
  readonly environment?: string;
  readonly stacks?: readonly string[];
  readonly exclude?: readonly string[];
  readonly images?: Values;
  readonly set_env?: Values;
}

/** What one ordinary update covers. `project` is a stack that Portainer has no file for. */
export interface Subject {
  readonly kind: 'stack' | 'container' | 'project' | 'service';
  readonly name: string;
  readonly environmentId: number;
  readonly environmentName: string;
}

/** What is to happen to one service, or to a standalone container. */
export interface Move {
  readonly service: string;
  /** What it runs, and what it gets, as people read them. Absent where only variables change. */
  readonly from?: string;
  readonly to?: string;
  /** Another name for its image. */
  readonly image?: string;
}

/** A git stack is always deployed from the newest commit. `file` is how that commit's compares with the deployed one. */
export interface Checkout {
  readonly reference: string;
  readonly file: 'same' | 'changed' | 'unseen';
}

export interface Update {
  readonly subject: Subject;
  readonly moves: readonly Move[];
  /** The names of `set_env` that it has. */
  readonly variables?: readonly string[];
  readonly git?: Checkout;
}

export interface Omission {
  readonly subject: Subject;
  readonly service?: string;
  readonly reason: string;
}

export interface Plan {
  readonly updates: readonly Update[];
  readonly omissions: readonly Omission[];
  /** How many services and containers are as they should be already. */
  readonly current: number;
}

export const keyOf = ({ environmentId, kind, name }: Subject): string => `${environmentId} ${kind} ${name}`;

/** It gets what its tags stand for now. */
export const isPull = ({ moves, variables }: Update): boolean => !variables && !moves.some(({ image }) => image);
