import type { Variable } from './stacks.ts';

export interface EdgeGroup {
  Id: number;
  Name: string;
  Dynamic: boolean;
  PartialMatch: boolean;
  TagIds?: number[] | null;
  /** The members. For a dynamic group, the devices that its tags select now. */
  Endpoints?: number[] | null;
}

export interface StatusReport {
  Type: number;
  Time?: number;
  Error?: string;
  Version?: number;
}

export interface EdgeStack {
  Id: number;
  Name: string;
  Version: number;
  /** 0 Compose, 1 Kubernetes. */
  DeploymentType: number;
  EdgeGroups: number[];
  UseManifestNamespaces?: boolean;
  /** By environment id. An entry outlives the device's membership. */
  Status?: Record<string, { Status?: StatusReport[] | null }> | null;
  // The rest exist only on Business Edition.
  EnvVars?: Variable[] | null;
  Webhook?: string;
  WorkflowID?: number;
  AutoUpdate?: { Webhook?: string } | null;
  GitConfig?: { URL: string; ReferenceName?: string } | null;
  HelmConfig?: { ChartName?: string; ChartPath?: string } | null;
  EdgeUpdateID?: number;
  DeployerOptions?: { Prune?: boolean; RemoveVolumes?: boolean };
}

/** By environment id. `LogsStatus` is 1 idle, 2 asked for, 3 collected. */
type LogStates = Record<string, { LogsStatus: number }>;

export interface EdgeJob {
  Id: number;
  Name: string;
  CronExpression: string;
  Recurring: boolean;
  EdgeGroups?: number[] | null;
  /** The devices that it names one by one. */
  Endpoints?: LogStates | null;
  GroupLogsCollection?: LogStates | null;
}
