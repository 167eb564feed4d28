import { some } from '../../output/format.ts';
import { containsMask } from '../../secrets/mask.ts';
import type { Finding, NextCall, Subject } from './finding.ts';

export type Variables = readonly (readonly [name: string, value: string])[];

/** Some tools read a masked value and write it back, which destroys the real one. */
export function storedMask(subject: Subject, variables: Variables, next: NextCall): Finding | undefined {
  const names = new Set(variables.flatMap(([name, value]) => (containsMask(value) ? name : [])));
  if (names.size === 0) return undefined;
  return {
    severity: 'error',
    subject,
    problem: 'a mask is stored as a value',
    evidence: [`the literal text [REDACTED] is the value of ${some([...names])}`],
    cause: 'another tool wrote its mask over the real value, which must be set again',
    next,
  };
}
