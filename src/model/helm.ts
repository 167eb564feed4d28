export interface ReleaseName {
  name: string;
  namespace: string;
}

/** A release as Portainer lists it. */
export interface ReleaseSummary extends ReleaseName {
  revision: string;
  /** In Go's notation, such as "2026-05-01 12:00:00.5 +0000 UTC". */
  updated: string;
  status: string;
  /** The chart's name and version, joined by a dash. */
  chart: string;
  appVersion?: string;
}

/** One revision of a release. Which fields are set depends on the route. */
export interface Release extends ReleaseName {
  version: number;
  info?: { status?: string; description?: string; notes?: string; last_deployed?: string };
  chart?: { metadata?: { name?: string; version?: string; appVersion?: string } };
  chartReference?: { chartPath?: string; repoURL?: string; registryID?: number };
  values?: { userSuppliedValues?: string; computedValues?: string };
  manifest?: string;
  stackID?: number;
}
