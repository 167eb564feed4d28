// What a write was asked to do, in a few words that hold no secret.
import { isRecord } from '../../base/json.ts';
import { some } from '../../output/format.ts';

const OF_NO_INTEREST = new Set(
  `environment stack container service pod workload namespace kind name volume base_revision timeout_seconds dry_run`.split(
    ' ',
  ),
);
const SHOWN_WHOLE = new Set(
  `action image images services version chart revision replicas data new_name reference target_environment path memory
  cpus restart unset_env`.split(/\s+/),
);
const LONGEST_VALUE = 100;

/** From the arguments as they were sent: "action restart", "set_env TZ, MODE; content". */
export function describeAsked(args: Readonly<Record<string, unknown>>): string {
  return Object.entries(args)
    .filter(([name, value]) => !OF_NO_INTEREST.has(name) && value !== null && value !== '')
    .map(([name, value]) => `${name} ${describeValue(name, value)}`.trim())
    .join('; ');
}

function describeValue(name: string, value: unknown): string {
  if (typeof value === 'boolean') return value ? '' : 'false';
  const items = isRecord(value) ? Object.entries(value).map((pair) => pair.join('=')) : [value].flat().map(String);
  if (name === 'set_env') return some(items.flatMap((item) => /^[\w.-]+(?==)/.exec(item)?.[0] ?? []));
  return SHOWN_WHOLE.has(name) ? some(items.filter(({ length }) => length <= LONGEST_VALUE)) : '';
}
