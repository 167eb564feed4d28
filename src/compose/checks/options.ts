import type { StackSource } from '../variables.ts';

export interface CheckOptions {
  /** What is deployed now. Its own flaws are let through, since Portainer evidently accepts them. */
  before?: StackSource;
  /** Files that are not given, or a template's inputs, complete this one. Only its syntax and keys are judged. */
  isPartial?: boolean;
  /** Variables and files that we cannot see may come with it, as for a template or a private repository. */
  hasUnseenVariables?: boolean;
  /** Portainer is newer than we know, so a key or a choice that we do not know passes, unless it is a near miss. */
  isNewerCompose?: boolean;
  /** Portainer is older than 2.39, and its Compose lets more through. */
  isOlderCompose?: boolean;
  /** Each device deploys it with Compose or as a Swarm stack, so it passes if either would take it. */
  mayRunOnSwarm?: boolean;
  /** Whether there will be a stack.env. By default, for a Compose stack that has a variable. */
  hasStackEnv?: boolean;
}
