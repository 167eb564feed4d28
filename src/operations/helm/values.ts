import { refuse } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import type { Release } from '../../model/helm.ts';
import type { Values } from '../../portainer/helm/values.ts';
import { parseValues } from '../../portainer/helm/values.ts';
import { own } from '../../secrets/restore.ts';

/** Maps merge and anything else replaces. A null drops an override; where there is none, Helm drops the chart's default. */
export function mergeValues(stored: Values, sent: Values): Values {
  const merged = new Map(Object.entries(stored));
  for (const [key, value] of Object.entries(sent)) {
    const old = own(stored, key);
    if (value === null && old != null) merged.delete(key);
    else merged.set(key, isRecord(old) && isRecord(value) ? mergeValues(old, value) : value);
  }
  return Object.fromEntries(merged);
}

/** Helm would store `image.tag` as one key that no template reads. A chart's own dotted keys, such as grafana.ini, pass. */
export function refuseDottedPaths(sent: Values, release: Release): void {
  const known = parseValues(release.values?.computedValues, "The chart's values");
  const dotted = Object.keys(sent).find((key) => !(key in known) && isRecord(own(known, key.split('.')[0] ?? '')));
  if (dotted)
    refuse(`values has the key "${dotted}", which Helm does not read as a path.`, 'Nest it, like image: {tag: "1.2"}.');
}
