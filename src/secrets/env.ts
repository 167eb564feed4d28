import { withoutOptions } from './assignments.ts';
import { MASK, type Policy, VALUE_MASK } from './mask.ts';
import { isHarmless, isSecretName, isSecretPair } from './names.ts';
import { shownPart } from './plain.ts';
import { isPublicName, LOGIN_FLAGS, PROGRAM_FLAGS } from './rules.ts';
import { maskText } from './text.ts';

export { ownSecrets } from './own.ts';

/** `KEY=VAL` as a pair. A bare name has an empty value. */
export function splitEnv(entry: string): [string, string] {
  const at = entry.indexOf('=');
  return at < 0 ? [entry, ''] : [entry.slice(0, at), entry.slice(at + 1)];
}

export function maskEnvValue(name: string, value: string, policy: Policy): string {
  if (policy.expose || isPublicName(name)) return maskText(value, policy);
  if (value === '' || /^\$(?:\{\w+\}|\(\w+\))$/.test(value)) return value;
  return shownPart(name, value, policy)?.replaceAll(MASK, VALUE_MASK) ?? VALUE_MASK;
}

/** A step of an image's history, which repeats its variables and the build arguments that were in force. */
export function maskBuildStep(step: string, policy: Policy): string {
  const variables = /^(?:.{0,40}#\(nop\) +)?(?:ENV|ARG) .*|^(?:RUN )?\|\d+ .*?(?= \/bin\/|$)/s.exec(step)?.[0] ?? '';
  const masked = variables.split(/(?= [\w.-]+=)/).map((entry) => {
    const [lead, value] = splitEnv(entry);
    return value === '' ? entry : `${lead}=${maskEnvValue(lead.slice(lead.lastIndexOf(' ') + 1), value, policy)}`;
  });
  return maskText(masked.join('') + step.slice(variables.length), policy);
}

const whole = (pattern: RegExp): RegExp => new RegExp(`^(?:${pattern.source})$`);
const starting = (pattern: RegExp | undefined): RegExp => new RegExp(`^(?:${pattern?.source ?? ''})`);

const FLAGS = [...PROGRAM_FLAGS, ...LOGIN_FLAGS.map((each) => ({ ...each, program: undefined, isJoined: false }))].map(
  ({ program, flag, lead, isJoined }) => ({
    program: program && new RegExp(`(?:^|[/ ])(?:${program.source})(?: |$)`),
    flag: isJoined ? undefined : whole(flag),
    lead: starting(isJoined ? flag : lead),
  }),
);

/** Masks each argument of a command line, knowing the ones before it. */
export function maskArguments(argv: readonly string[], policy: Policy): string[] {
  if (policy.expose) return argv.map((argument) => maskText(argument, policy));
  const words = argv.filter((word) => word.length < 100 && !word.includes(' ')).join(' ');
  const flags = words.includes('-') ? FLAGS.filter(({ program }) => program?.test(words) ?? true) : [];
  return argv.map((argument, index) => {
    const before = argv[index - 1] ?? '';
    const flag = /^--?[\w.-]+$/.test(before) && !/^--|^-[a-z]$/i.test(argument) ? before : '';
    if (flag !== '' && isSecretPair(flag, argument)) return MASK;
    for (const each of flags) {
      const lead = (each.flag?.test(flag) ?? true) ? each.lead.exec(argument)?.[0] : undefined;
      if (lead !== undefined && !isHarmless(argument.slice(lead.length))) return lead + MASK;
    }
    return maskEntry(argument, policy, flag);
  });
}

/** One `name=value` that stands alone, such as an argument or a label: its value runs to the end, spaces and all. */
export function maskEntry(entry: string, policy: Policy, key?: string): string {
  const name = policy.expose ? undefined : /^[\w.-]+(?==)/.exec(entry)?.[0];
  if (name === undefined || !isSecretName(name)) return maskText(entry, policy, key);
  const value = entry.slice(name.length + 1);
  if (isHarmless(value) || /^["'$]|\n/.test(value)) return maskText(entry, policy);
  const [, end] = withoutOptions(value, [0, value.length]);
  return `${name}=${MASK}${maskText(value.slice(end), policy)}`;
}

/** The flags of a command that have a secret's name, with their values, for `ownSecrets`. */
export function secretFlags(argv: readonly string[]): [string, string][] {
  return argv.flatMap((argument, index): [string, string][] => {
    const [, flag, value = argv[index + 1]] = /^(--?[\w.-]+)(?:=(.*))?$/s.exec(argument) ?? [];
    return flag && value && !value.startsWith('--') && isSecretPair(flag, value) ? [[flag, value]] : [];
  });
}
