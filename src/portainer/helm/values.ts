// A release's overrides: Portainer replaces them all with whatever it is sent.

import { refuse } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import type { Release } from '../../model/helm.ts';
import { readDocuments } from '../kubernetes/yaml.ts';

export type Values = Record<string, unknown>;

export function parseValues(text: string | undefined, what = 'values'): Values {
  const [values = {}, ...others] = readDocuments(text ?? '', what);
  if (!isRecord(values) || others.length > 0)
    refuse(`${what} must be one YAML or JSON map.`, 'Write it like image: {tag: "1.2"}.');
  return values;
}

export const storedValues = ({ values }: Release): Values =>
  parseValues(values?.userSuppliedValues, "The release's values");
