import type { KubeObject } from './kubernetes.ts';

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

/** An object that Helm makes at a moment such as "pre-upgrade", and does not count among the release's own. */
export interface Hook {
  readonly kind: string;
  readonly name?: string;
  /** Its template. */
  readonly path: string;
  readonly events: readonly string[];
  /** Once it is rendered. */
  readonly object?: KubeObject;
}

/** What a chart brings besides its manifest. */
export interface ChartExtras {
  readonly hooks: readonly Hook[];
  /** The definitions in its crds folder, which Helm installs once, and never upgrades or deletes. */
  readonly crds: readonly string[];
}
