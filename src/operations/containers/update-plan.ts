import type { Context } from '../../context.ts';
import type { Container, ContainerSummary } from '../../model/docker.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import type { Lifeline } from '../../toolkit/lifeline/docker.ts';
import type { RestorePlan } from '../data/backups/restore-plan.ts';
import type { DataPlan } from '../data/decide.ts';
import type { Blueprint } from './blueprint.ts';
import type { Design } from './recreate.ts';
import type { Settings } from './settings.ts';
import { describeSettings } from './settings.ts';
import { describeWiring } from './wiring.ts';

export interface ContainerUpdate extends Settings {
  readonly container: string;
  readonly environment?: string;
  readonly pull?: boolean;
  readonly backup?: boolean;
  readonly data?: 'restore' | 'copy' | 'leave';
  /** For a pilot, which means to differ from its stack for a while. */
  readonly despiteStack?: boolean;
  /** For an undo: all that it is to be, in place of the settings. */
  readonly design?: Design;
  /** For the undo of a change that was made in place. */
  readonly keepsContainer?: boolean;
}

export interface UpdatePlan {
  readonly container: Container;
  readonly current: Design;
  readonly next: Blueprint;
  readonly guests: readonly ContainerSummary[];
  /** Docker changes networks, limits and the restart policy in place. Anything else takes a new container. */
  readonly mustRecreate: boolean;
  /** What it is to our own connection, if anything. */
  readonly role?: Lifeline['role'];
  /** The container whose network it joins, in place of one that is gone. */
  readonly owner?: ContainerSummary;
  /** What becomes of the data at paths that get other storage. */
  readonly data: DataPlan;
  /** The data that goes back with the image. */
  readonly restore?: RestorePlan;
}

export function settingChanges(ctx: Context, from: Blueprint, to: Blueprint, { set_env }: Settings): string[] {
  const [before, after] = [from, to].map((each) => ({ ...describeSettings(each), ...describeWiring(each.host) }));
  return maskedChanges(before, after, ctx.policy(), [...(set_env?.keys() ?? [])]);
}

export const NOTHING_ASKED = 'Pass image, pull, set_env, ports, mounts, networks, a limit or restart_policy.';
