import type { StackType } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../types.ts';
import { ComposeRuntime } from './compose-runtime.ts';
import { KubernetesRuntime, type StackPlace } from './kubernetes-runtime.ts';
import type { Runtime } from './runtime.ts';
import { SwarmRuntime } from './swarm-runtime.ts';

export function runtimeOf(ctx: Context, environment: Environment, type: StackType, stack: StackPlace): Runtime {
  if (type === 'kubernetes') return new KubernetesRuntime(ctx, environment, stack);
  return new (type === 'swarm' ? SwarmRuntime : ComposeRuntime)(ctx, environment, stack.Name);
}
