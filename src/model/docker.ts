// Docker's objects as Portainer's proxy returns them, as far as we read them.
import type { ResourceControl } from './portainer.ts';

export type Labels = Record<string, string>;

/** What Portainer and its agent add to Docker's objects. */
export interface Decorated {
  Portainer?: { ResourceControl?: ResourceControl; Agent?: { NodeName?: string } };
}

export interface Mount {
  Type: string;
  Name?: string;
  Source?: string;
  Destination: string;
  RW?: boolean;
}

export interface NetworkAttachment {
  NetworkID?: string;
  IPAddress?: string;
  Gateway?: string;
  Aliases?: string[] | null;
  MacAddress?: string;
  IPAMConfig?: { IPv4Address?: string; IPv6Address?: string } | null;
  Links?: string[] | null;
  DriverOpts?: Record<string, string> | null;
  GwPriority?: number;
  DNSNames?: string[] | null;
  GlobalIPv6Address?: string;
}

export interface Named {
  Id: string;
  Names?: string[] | null;
}

export interface ContainerSummary extends Decorated {
  Id: string;
  Names: string[] | null;
  Image: string;
  ImageID: string;
  Command?: string;
  SizeRw?: number;
  Created: number;
  State: string;
  Status: string;
  Labels: Labels | null;
  Ports?: { IP?: string; PrivatePort: number; PublicPort?: number; Type: string }[] | null;
  Mounts?: Mount[] | null;
  HostConfig?: { NetworkMode?: string };
  NetworkSettings?: { Networks?: Record<string, NetworkAttachment> | null } | null;
}

export interface ContainerState {
  Status: string;
  Running: boolean;
  OOMKilled: boolean;
  ExitCode: number;
  Error: string;
  StartedAt: string;
  FinishedAt: string;
  Health?: { Status: string; FailingStreak: number; Log?: { ExitCode: number; Output: string }[] | null };
}

export type PortBindings = Record<string, { HostIp?: string; HostPort?: string }[] | null>;

export interface ContainerConfig {
  Image: string;
  Hostname?: string;
  User?: string;
  Env?: string[] | null;
  Labels?: Labels | null;
  Tty?: boolean;
  Cmd?: string[] | null;
  Entrypoint?: string[] | null;
  WorkingDir?: string;
  StopSignal?: string;
  StopTimeout?: number | null;
  MacAddress?: string;
  Healthcheck?: Record<string, unknown> | null;
  ExposedPorts?: Record<string, object> | null;
  Volumes?: Record<string, object> | null;
}

export interface Container extends Decorated {
  Id: string;
  Name: string;
  Created: string;
  Image: string;
  Path: string;
  Args: string[] | null;
  RestartCount: number;
  State: ContainerState;
  Mounts?: Mount[] | null;
  Config: ContainerConfig;
  HostConfig: {
    Binds?: string[] | null;
    Mounts?:
      | { Type: string; Source?: string; Target: string; ReadOnly?: boolean; VolumeOptions?: { Subpath?: string } }[]
      | null;
    Tmpfs?: Labels | null;
    Dns?: string[] | null;
    DnsSearch?: string[] | null;
    VolumesFrom?: string[] | null;
    IpcMode?: string;
    PidMode?: string;
    UTSMode?: string;
    Memory?: number;
    MemorySwap?: number;
    MemorySwappiness?: number | null;
    MemoryReservation?: number;
    NanoCpus?: number;
    CpuShares?: number;
    CpuQuota?: number;
    CpuPeriod?: number;
    PidsLimit?: number | null;
    Privileged?: boolean;
    CapAdd?: string[] | null;
    CapDrop?: string[] | null;
    ReadonlyRootfs?: boolean;
    Devices?: { PathOnHost: string; PathInContainer: string; CgroupPermissions?: string }[] | null;
    Links?: string[] | null;
    ExtraHosts?: string[] | null;
    LogConfig?: { Type: string; Config?: Labels | null };
    MaskedPaths?: string[] | null;
    Init?: boolean | null;
    AutoRemove?: boolean;
    Runtime?: string;
    UsernsMode?: string;
    CgroupParent?: string;
    SecurityOpt?: string[] | null;
    Ulimits?: { Name: string; Soft: number; Hard: number }[] | null;
    Annotations?: Labels | null;
    NetworkMode?: string;
    PortBindings?: PortBindings | null;
    RestartPolicy?: { Name: string; MaximumRetryCount?: number };
  };
  NetworkSettings?: { Networks?: Record<string, NetworkAttachment> | null; Ports?: PortBindings | null };
}

export interface Image {
  Id: string;
  RepoTags?: string[] | null;
  RepoDigests?: string[] | null;
  Os?: string;
  Architecture?: string;
  Variant?: string;
  Size: number;
  Config?: Partial<ContainerConfig> | null;
  RootFS?: { Layers?: string[] | null };
}

export interface ImageSummary extends Image, Decorated {
  Created: number;
  ParentId?: string;
  Labels?: Labels | null;
  /** These two are -1 except in a disk usage report. */
  SharedSize?: number;
  Containers?: number;
}

export interface Volume extends Decorated {
  Name: string;
  Driver: string;
  Mountpoint?: string;
  CreatedAt?: string;
  Labels?: Labels | null;
  Options?: Labels | null;
  UsageData?: { Size: number; RefCount: number } | null;
}

export interface Network extends Decorated {
  Id: string;
  Name: string;
  Driver: string;
  Scope: string;
  Internal?: boolean;
  Ingress?: boolean;
  ConfigOnly?: boolean;
  Attachable?: boolean;
  EnableIPv6?: boolean;
  IPAM?: { Config?: { Subnet?: string; Gateway?: string; IPRange?: string }[] | null };
  Labels?: Labels | null;
  Options?: Labels | null;
}

/** A Swarm secret or config. */
export interface SwarmFile extends Decorated {
  ID: string;
  Version: { Index: number };
  CreatedAt: string;
  /** Only a config gives its `Data`. */
  Spec: { Name: string; Labels?: Labels | null; Driver?: { Name?: string }; Data?: string };
}

/** Where a task finds a secret or config. */
export interface FileTarget {
  Name: string;
}

export interface EngineInfo {
  NCPU: number;
  MemTotal: number;
  SystemTime: string;
  Name?: string;
  Containers?: number;
  ServerVersion?: string;
  BuildahVersion?: string;
  DriverStatus?: string[][] | null;
}

export interface ContainerSpec {
  Image: string;
  Command?: string[] | null;
  Args?: string[] | null;
  Hostname?: string;
  Hosts?: string[] | null;
  ReadOnly?: boolean;
  CapabilityAdd?: string[] | null;
  Healthcheck?: { Test?: string[] | null };
  User?: string;
  Env?: string[] | null;
  Labels?: Labels | null;
  Mounts?: { Type: string; Source?: string; Target: string; ReadOnly?: boolean }[] | null;
  Secrets?: { SecretID: string; SecretName: string; File?: FileTarget }[] | null;
  Configs?: { ConfigID: string; ConfigName: string; File?: FileTarget }[] | null;
}

export interface TaskSpec {
  ContainerSpec?: ContainerSpec;
  ForceUpdate?: number;
  Networks?: { Target: string; Aliases?: string[] | null }[] | null;
  LogDriver?: { Name?: string; Options?: Labels | null };
  RestartPolicy?: { Condition?: string };
  Placement?: { Constraints?: string[] | null };
  Resources?: { Limits?: { MemoryBytes?: number; NanoCPUs?: number }; Reservations?: { MemoryBytes?: number } };
}

interface ServicePort {
  Protocol: string;
  TargetPort: number;
  PublishedPort?: number;
}

export interface ServiceSpec {
  Name: string;
  Labels?: Labels | null;
  TaskTemplate: TaskSpec;
  UpdateConfig?: object;
  Mode?: {
    Replicated?: { Replicas?: number };
    Global?: object;
    ReplicatedJob?: { MaxConcurrent?: number; TotalCompletions?: number };
    GlobalJob?: object;
  };
  Networks?: TaskSpec['Networks'];
  EndpointSpec?: { Ports?: ServicePort[] | null };
}

export interface Service extends Decorated {
  ID: string;
  Version: { Index: number };
  CreatedAt?: string;
  UpdatedAt?: string;
  Spec: ServiceSpec;
  PreviousSpec?: ServiceSpec;
  Endpoint?: { Ports?: ServicePort[] | null; VirtualIPs?: { Addr?: string }[] | null };
  UpdateStatus?: { State?: string; StartedAt?: string; Message?: string };
  JobStatus?: { JobIteration?: { Index?: number } };
}

export interface Task {
  ID: string;
  ServiceID: string;
  /** Absent in global mode, where the node takes its place. */
  Slot?: number;
  NodeID?: string;
  CreatedAt: string;
  DesiredState: string;
  Spec: TaskSpec;
  NetworksAttachments?: { Network: { ID: string; Spec: { Name: string } }; Addresses?: string[] | null }[] | null;
  JobIteration?: { Index?: number };
  Status: { State: string; Timestamp: string; Err?: string; ContainerStatus?: { ContainerID?: string } };
}

export interface SwarmNode {
  ID: string;
  Version: { Index: number };
  Spec: { Role: string; Availability: string; Labels?: Labels | null };
  Description?: {
    Hostname?: string;
    Engine?: { EngineVersion?: string };
    Resources?: { NanoCPUs?: number; MemoryBytes?: number };
  };
  Status: { State: string; Message?: string; Addr?: string };
  ManagerStatus?: { Leader?: boolean; Reachability?: string };
}

export interface Cpu {
  cpu_usage?: { total_usage?: number; percpu_usage?: number[] | null };
  system_cpu_usage?: number;
  online_cpus?: number;
}

export interface Stats {
  read?: string;
  cpu_stats?: Cpu;
  precpu_stats?: Cpu;
  memory_stats?: { usage?: number; limit?: number; privateworkingset?: number; stats?: Record<string, number> };
  networks?: Record<string, { rx_bytes: number; tx_bytes: number }>;
  blkio_stats?: { io_service_bytes_recursive?: { op: string; value: number }[] | null };
  pids_stats?: { current?: number };
}
