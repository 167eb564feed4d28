import type { Context } from '../../../context.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { StackType } from '../../../model/stacks.ts';
import { ComposeRuntime } from './compose.ts';
import { KubernetesRuntime, type StackPlace } from './kubernetes.ts';
import type { Orchestrator } from './runtime.ts';
import { SwarmRuntime } from './swarm.ts';

export function runtimeOf(
  ctx: Context,
  environment: Environment,
  type: StackType,
  stack: StackPlace,
): ComposeRuntime | Orchestrator {
  if (type === 'kubernetes') return new KubernetesRuntime(ctx, environment, stack);
  return new (type === 'swarm' ? SwarmRuntime : ComposeRuntime)(ctx, environment, stack.Name);
}
