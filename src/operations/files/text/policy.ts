import { posix } from 'node:path';
import { variableEntry } from '../../../secrets/concealed.ts';
import { type Policy, withConcealed } from '../../../secrets/mask.ts';

/** What to hide in a text that a file holds, or is to hold. */
export type PolicyFor = (text: string) => Policy;

const DOTENV = /^\.env($|[._-])|\.env$/i;
const ASSIGNED = /^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)')?/gm;

/** A .env file holds variables, which are blanked whatever their names, as in every other tool. */
export function policyOfFile(policy: Policy, paths: readonly string[]): PolicyFor {
  if (!paths.some((path) => DOTENV.test(posix.basename(path)))) return () => policy;
  return (text) => withConcealed(policy, [...text.matchAll(ASSIGNED)].flatMap(entriesOf));
}

function entriesOf([, name = '', double, single]: RegExpExecArray): string[] {
  const quoted = double ?? single;
  return [variableEntry(name), ...(quoted?.includes('\n') ? [variableEntry(name, quoted), quoted] : [])];
}
