// The way back from each write of a call, gathered as it goes.
import { type Call, currentCall } from '../../base/call.ts';
import type { Context } from '../../context.ts';

import type { Merge, State, Step, ToolCall } from './record.ts';

/** For a write that is not undone by putting back the things that it locks. No steps means that there is nothing to undo. */
export type WayBack = NoWayBack | { readonly steps: readonly Step[] };

interface NoWayBack {
  readonly cannot: string;
  /** It may have changed nothing at all, as with a command. */
  readonly mayOnlyRead?: boolean;
}

export const NOTHING_TO_UNDO: WayBack = { steps: [] };
/** `again` undoes that call in its turn, where it leaves no way back of its own. */
export const undoneBy = (tool: string, args: ToolCall['args'], again?: ToolCall): WayBack => ({
  steps: [{ call: { tool, args }, again }],
});

export class Trail {
  readonly steps: Step[] = [];
  /** Why a part of the call cannot be undone. */
  cannot?: string;
  /** The tool that is running: the call's own, or one that an undo has invoked. */
  running: ToolCall;
  /** In an undo, by thing: the state that was checked, and the settings to go back to. Then what the next merges give. */
  readonly expected = new Map<string, State | null>();
  readonly aims = new Map<string, State['settings'] | undefined>();
  merges?: Merge[];
  /** In an undo: what the tool that is running must find. */
  left?: Readonly<Record<string, unknown>>;
  /** An outer write accounts for all that happens. */
  isCovered = false;

  constructor({ tool, args = {} }: Call) {
    this.running = { tool, args };
  }

  add(steps: readonly Step[]): void {
    for (const step of steps) {
      const last = this.steps.at(-1);
      const isSameRun = last && 'replay' in last && 'replay' in step && last.replay === step.replay;
      if (isSameRun) last.merges.push(...step.merges);
      else this.steps.push(step);
    }
  }
}

const trails = new WeakMap<Call, Trail>();

export function currentTrail(): Trail {
  const call = currentCall();
  const trail = trails.get(call) ?? new Trail(call);
  trails.set(call, trail);
  return trail;
}

/** Says that this call cannot be undone, in its answer and to `undo`. */
export function cannotUndo(ctx: Context, { cannot, mayOnlyRead }: NoWayBack): void {
  currentTrail().cannot ??= cannot;
  ctx.note(`${mayOnlyRead ? 'Its changes, if any,' : 'This'} cannot be undone${cannot && `: ${cannot}`}.`);
}
