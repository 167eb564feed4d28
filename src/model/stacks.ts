import type { Naming } from '../base/names.ts';

import type { ResourceControl } from './portainer.ts';
import type { GitConfig } from './templates.ts';

export const STATUS = { active: 1, stopped: 2, deploying: 3, error: 4 } as const;

export interface AutoUpdate {
  Interval?: string;
  Webhook?: string;
  ForceUpdate?: boolean;
  ForcePullImage?: boolean;
}

/** An empty interval is off. The webhook and the force flags stay, but Portainer refuses flags alone. */
export function withInterval(stored: AutoUpdate | null | undefined, Interval: string): AutoUpdate | null {
  return Interval || stored?.Webhook ? { ...stored, Interval } : null;
}

export interface Stack {
  Id: number;
  Name: string;
  /** 1 Swarm, 2 Compose, 3 Kubernetes. */
  Type: number;
  EndpointId: number;
  SwarmId?: string;
  Namespace?: string;
  /** Portainer's folder for the stack, and the main file's path in it. */
  ProjectPath?: string;
  EntryPoint?: string;
  /** Business Edition then keeps a checkout on the host, under `FilesystemPath`. */
  SupportRelativePath?: boolean;
  FilesystemPath?: string;
  Status: number;
  Env?: Variable[] | null;
  Option?: { Prune?: boolean; HelmAtomic?: boolean } | null;
  GitConfig?: GitConfig | null;
  GitSourceId?: number;
  CurrentDeploymentInfo?: { SourceID?: number } | null;
  WorkflowID?: number;
  AdditionalFiles?: string[] | null;
  AutoUpdate?: AutoUpdate | null;
  ResourceControl?: ResourceControl | null;
  DeploymentStatus?: { Status: number; Time: number; Message?: string }[] | null;
  CreationDate: number;
  CreatedBy?: string;
  UpdateDate?: number;
  UpdatedBy?: string;
}

export const stackNaming: Naming<Stack> = {
  noun: 'stack',
  listTool: 'stack_list',
  name: ({ Name }) => Name,
  id: ({ Id }) => Id,
};

export function typeOf({ Type }: Stack): StackType {
  return Type === 1 ? 'swarm' : Type === 3 ? 'kubernetes' : 'compose';
}

export const isFromGit = ({ GitConfig, WorkflowID }: Stack): boolean => Boolean(GitConfig ?? WorkflowID);

export function deployError({ Status, DeploymentStatus }: Stack): string | undefined {
  return Status === STATUS.error ? (DeploymentStatus?.at(-1)?.Message ?? 'Portainer gives no reason') : undefined;
}

/** What Portainer keeps about a stack for itself, or what each request sets on its own. */
const MODELLED = new Set(
  `Id Name Type EndpointId SwarmId EntryPoint Env Status DeploymentStartStatus DeploymentStatus ProjectPath Namespace
  CreationDate CreatedBy UpdateDate UpdatedBy GitConfig GitSourceId WorkflowID CurrentDeploymentInfo Option
  ResourceControl AutoUpdate IsComposeFormat`.split(/\s+/),
);

/** The other fields, such as Business Edition's webhook and registries. An update erases those it is not sent. */
export function carriedFields(stack: Stack): Record<string, unknown> {
  // A request takes a stack's options beside its other fields.
  const { Prune: _, HelmAtomic, ...options } = stack.Option ?? {};
  const unknown = Object.entries(stack).filter(([key]) => !MODELLED.has(key));
  return { ...Object.fromEntries(unknown), ...options, ...(HelmAtomic && { Atomic: true }) };
}

export type StackType = 'compose' | 'swarm' | 'kubernetes';

/** A stack variable as Portainer stores it. */
export interface Variable {
  name: string;
  value: string;
}

export interface RunningImage {
  /** As the stack named it, such as `nginx:latest`. */
  reference: string;
  id?: string;
  /** `sha256:…` in the registry; an image that was built on the host has none. */
  digest?: string;
}
