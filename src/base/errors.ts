/** A failure that the caller can act on: what went wrong, then the next step. */
export class ToolError extends Error {
  constructor(
    readonly problem: string,
    readonly next: string,
  ) {
    super(`${problem} ${next}`);
  }
}

/** Our own refusal: bad input, or a write that would do harm. Nothing was changed. */
export class Refusal extends ToolError {}

/** Throws for a failure upstream, such as a deploy that did not come up. */
export function toolError(problem: string, next: string): never {
  throw new ToolError(problem, next);
}

/** Throws for a request that we will not carry out. */
export function refuse(problem: string, next: string): never {
  throw new Refusal(problem, next);
}

export function messageOf(error: unknown): string {
  if (error instanceof ToolError) return error.problem;
  return error instanceof Error ? error.message : String(error);
}

export class NotFound extends Refusal {}
