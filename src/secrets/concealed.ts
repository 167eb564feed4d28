/** What a call knows of its target's secrets. Each entry is a string, so that the journal can record it. */
import type { Policy } from './mask.ts';

export type Pair = readonly [name: string, value: string];

// An entry without a mark is a value, which is removed wherever it stands.
const VARIABLE = '\uE002';
const FINGERPRINT = '\uE003';

/** The entry that blanks a variable where text assigns it. Without a value, a line that sets it to any is blanked. */
export const variableEntry = (name: string, value?: string): string =>
  VARIABLE + (value === undefined ? name : `${name}=${value}`);

/** The entry that removes a value of which only a fingerprint is known. */
export const fingerprintEntry = (fingerprint: string): string => FINGERPRINT + fingerprint;

export interface Concealed {
  readonly values: readonly string[];
  readonly fingerprints: readonly string[];
  readonly variables: ReadonlyMap<string, readonly (string | undefined)[]>;
}

const NOTHING: Concealed = { values: [], fingerprints: [], variables: new Map() };
const sorted = new WeakMap<readonly string[], Concealed>();

export function concealedOf({ concealed }: Pick<Policy, 'concealed'>): Concealed {
  if (concealed.length === 0) return NOTHING;
  let found = sorted.get(concealed);
  if (!found) {
    const [values, fingerprints]: [string[], string[]] = [[], []];
    const variables = new Map<string, (string | undefined)[]>();
    for (const entry of concealed) {
      if (entry.startsWith(FINGERPRINT)) fingerprints.push(entry.slice(1));
      else if (!entry.startsWith(VARIABLE)) values.push(entry);
      else {
        const at = entry.indexOf('=');
        const name = entry.slice(1, at < 0 ? undefined : at);
        if (!variables.has(name)) variables.set(name, []);
        variables.get(name)?.push(at < 0 ? undefined : entry.slice(at + 1));
      }
    }
    found = { values, fingerprints, variables };
    sorted.set(concealed, found);
  }
  return found;
}

/** The policy with only those variables that `keep` accepts by name. */
export function withVariables(policy: Policy, keep: (name: string) => boolean): Policy {
  const concealed = policy.concealed.filter(
    (entry) => !entry.startsWith(VARIABLE) || keep(entry.slice(1).split('=', 1)[0] ?? ''),
  );
  return concealed.length === policy.concealed.length ? policy : { ...policy, concealed };
}
