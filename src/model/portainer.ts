// Portainer's own objects, as far as several domains read them.

export type AccessPolicies = Record<string, { RoleId: number }>;

export interface DockerSnapshot {
  Time: number;
  DockerVersion?: string;
  Swarm?: boolean;
  TotalCPU?: number;
  TotalMemory?: number;
  ContainerCount?: number;
  RunningContainerCount?: number;
  StoppedContainerCount?: number;
  HealthyContainerCount?: number;
  UnhealthyContainerCount?: number;
  VolumeCount?: number;
  ImageCount?: number;
  ServiceCount?: number;
  StackCount?: number;
  NodeCount?: number;
  DockerSnapshotRaw?: { Containers?: unknown[] | null };
}

export interface KubernetesSnapshot {
  Time: number;
  KubernetesVersion?: string;
  NodeCount?: number;
  TotalCPU?: number;
  TotalMemory?: number;
}

export interface Environment {
  Id: number;
  Name: string;
  /** 1 Docker, 2 Docker agent, 3 Azure, 4 Docker edge, 5 local Kubernetes, 6 Kubernetes agent, 7 Kubernetes edge. */
  Type: number;
  ContainerEngine?: string;
  URL: string;
  PublicURL?: string;
  GroupId: number;
  TagIds?: number[] | null;
  /** 1 up, 2 down, as of the last snapshot. It means nothing for edge devices. */
  Status?: number;
  Heartbeat?: boolean;
  LastCheckInDate?: number;
  EdgeID?: string;
  EdgeKey?: string;
  EdgeCheckinInterval?: number;
  UserTrusted?: boolean;
  Edge?: { AsyncMode?: boolean };
  Agent?: { Version?: string };
  Snapshots?: DockerSnapshot[] | null;
  Kubernetes?: { Snapshots?: KubernetesSnapshot[] | null };
  UserAccessPolicies?: AccessPolicies | null;
  TeamAccessPolicies?: AccessPolicies | null;
}

export interface EnvironmentGroup {
  Id: number;
  Name: string;
  Description?: string;
  TagIds?: number[] | null;
  UserAccessPolicies?: AccessPolicies | null;
  TeamAccessPolicies?: AccessPolicies | null;
}

export interface Tag {
  ID: number;
  Name: string;
  Endpoints?: Record<string, boolean> | null;
  EndpointGroups?: Record<string, boolean> | null;
}

export const ADMINISTRATOR = 1;
/** Business Edition only. */
export const EDGE_ADMINISTRATOR = 3;

export interface User {
  Id: number;
  Username: string;
  /** 1 administrator, 2 standard. */
  Role: number;
}

export interface ResourceControl {
  Id: number;
  Public: boolean;
  AdministratorsOnly: boolean;
  System?: boolean;
  UserAccesses?: { UserId: number; AccessLevel: number }[] | null;
  TeamAccesses?: { TeamId: number; AccessLevel: number }[] | null;
}

export const ownersOf = ({ Public, AdministratorsOnly, UserAccesses, TeamAccesses }: ResourceControl): object => ({
  Public,
  AdministratorsOnly,
  Users: (UserAccesses ?? []).map(({ UserId }) => UserId),
  Teams: (TeamAccesses ?? []).map(({ TeamId }) => TeamId),
});

export interface Policies {
  UserAccessPolicies?: AccessPolicies | null;
  TeamAccessPolicies?: AccessPolicies | null;
}

interface Organisation {
  UseOrganisation?: boolean;
  OrganisationName?: string;
}

export interface Registry {
  Id: number;
  Name: string;
  Type: number;
  URL: string;
  BaseURL?: string;
  Authentication: boolean;
  Username?: string;
  /** Blank when read. Sent blank, it keeps the stored one. */
  Password?: string;
  Ecr?: { Region?: string };
  Quay?: Organisation;
  Github?: Organisation;
  RegistryAccesses?: Record<string, Policies & { Namespaces?: string[] | null }> | null;
}
