import { refuse } from '../base/errors.ts';
import type { StackType } from '../model/stacks.ts';
import { escapeDollars, interpolate, referencedNames, type Values } from './interpolation.ts';
import type { Plan } from './rewrite.ts';
import { servicesOf } from './services.ts';
import type { Slot } from './slots.ts';
import { Usage } from './usage.ts';
import { type StackSource, variableValues } from './variables.ts';

const DATABASE_IMAGE =
  /(^|\/)[\w.-]*(postgres|postgis|pgvect|timescale|mysql|mariadb|percona|mongo|mssql|influx)[^/]*$/;
const LOGIN_NAME = /PASS|PWD/i;

/** Where one name is changed. */
interface Places {
  entries: Slot[];
  variable: boolean;
}

/** `changes` maps a name to its new value, or to null to unset it. `scope` narrows it to some services. */
export function planEnvironment(source: StackSource, changes: Map<string, string | null>, scope?: Set<string>): Plan {
  const chosen = new Map<string | undefined, { services: Set<string>; text: string | null }>();
  const wish = ({ name, service }: Slot): string | null | undefined => {
    const change = chosen.get(name);
    return change?.services.has(service) ? change.text : undefined;
  };
  const plan: Plan = { wish, variables: new Map(), notes: [], unread: [] };
  if (changes.size === 0) return plan;
  const planner = new Planner(source, scope);
  for (const [name, value] of changes) {
    const places = value === null ? planner.placesToUnset(name) : planner.placesToSet(name);
    if (places.variable) plan.variables.set(name, value);
    const services = new Set(places.entries.map(({ service }) => service));
    chosen.set(name, { services, text: value === null ? null : literal(value, source) });
    if (value !== null && planner.isUnread(name, places)) plan.unread.push(name);
    plan.notes.push(
      ...(value === null ? planner.notesOnUnset(name, places) : planner.notesOnSet(name, places, changes)),
    );
  }
  return plan;
}

export function noEffect(name: string, type: StackType): string {
  const envFile = type === 'compose' ? ', or env_file: stack.env' : '';
  return `${name} reaches no container, so it has no effect: nothing in the file reads it. Add "${name}: \${${name}}" under a service's environment${envFile}.`;
}

/** Kubernetes expands only `$(NAME)` and `$$`, so other dollars stay readable there. */
function literal(value: string, { type }: StackSource): string {
  return type === 'kubernetes' ? value.replace(/\$(?=[$(])/g, () => '$$') : escapeDollars(value);
}

class Planner {
  private readonly usage: Usage;
  private readonly values: Values;
  private readonly databases: Set<string>;

  constructor(
    private readonly source: StackSource,
    private readonly scope?: Set<string>,
  ) {
    this.usage = new Usage(source);
    this.values = variableValues(source);
    const databases = servicesOf(source).filter(({ image = '' }) => DATABASE_IMAGE.test(image));
    this.databases = new Set(databases.map(({ name }) => name));
  }

  placesToSet(name: string): Places {
    const entries = this.entriesInScope(name);
    if (!this.source.variables) {
      if (entries.length === 0)
        refuse(
          `No environment entry is named ${name}, and this stack has no variables.`,
          'Name the services that should get it.',
        );
      return { entries, variable: false };
    }
    if (this.outsiders(name).length > 0) return this.narrowed(name, entries);
    const literals = entries.filter((slot) => slot.text !== undefined && this.namesIn(slot).length === 0);
    const variable = this.values.has(name) || this.usage.isMentioned(name) || entries.length === 0;
    const [derived] = entries;
    if (!variable && literals.length === 0 && derived)
      refuse(`${this.describeDerived(derived)}.`, 'Set that variable instead, or change the entry with edits.');
    return { entries: literals, variable };
  }

  placesToUnset(name: string): Places {
    const entries = this.entriesInScope(name);
    if (!this.values.has(name)) return { entries, variable: false };
    if (this.outsiders(name).length > 0) return this.narrowed(name, entries);
    // An entry with a default falls back to it. One without would be left empty, so it goes too.
    const wouldBeEmpty = ({ text = '' }: Slot): boolean => [`$${name}`, `\${${name}}`].includes(text);
    const goes = (slot: Slot): boolean =>
      slot.text !== undefined && (this.namesIn(slot).length === 0 || (wouldBeEmpty(slot) && !this.source.isFileFixed));
    return { entries: entries.filter(goes), variable: true };
  }

  notesOnUnset(name: string, { entries, variable }: Places): string[] {
    return variable || entries.length > 0 ? [] : [`${name} was not set.`];
  }

  isUnread(name: string, places: Places): boolean {
    return this.reached(name, places).length === 0 && !this.usage.isMentioned(name) && !name.startsWith('COMPOSE_');
  }

  private reached(name: string, { entries, variable }: Places): string[] {
    return [...new Set([...entries.map(({ service }) => service), ...(variable ? this.usage.reachedBy(name) : [])])];
  }

  notesOnSet(name: string, places: Places, changes: Map<string, unknown>): string[] {
    const reached = this.reached(name, places);
    const bypassed = this.entriesInScope(name).filter(({ service }) => !reached.includes(service));
    const notes = bypassed.map((slot) => `${this.describeDerived(slot)}, and was left alone.`);
    if (reached.length === 0) return notes;
    notes.unshift(`${name} reaches ${reached.join(', ')}.`);
    return LOGIN_NAME.test(name) ? [...notes, ...this.passwordNotes(name, places, reached, changes)] : notes;
  }

  private passwordNotes(name: string, places: Places, reached: string[], changes: Map<string, unknown>): string[] {
    const old = [
      places.variable ? this.values.get(name) : undefined,
      ...places.entries.map(({ text = '' }) => interpolate(text, this.values)),
    ]
      .flatMap((value) => value ?? [])
      .filter((value) => value.length >= 6);
    const holdsOld = (text = ''): boolean => old.some((value) => text.includes(value));
    const copies = [
      ...this.usage
        .allEntries()
        .filter((slot) => !changes.has(slot.name ?? '') && holdsOld(slot.text))
        .map((slot) => `${slot.name} of ${slot.service}`),
      ...(this.source.variables ?? [])
        .filter((variable) => !changes.has(variable.name) && holdsOld(variable.value))
        .map((variable) => variable.name),
    ];
    const databases = reached.filter(
      (service) => this.databases.has(service) || /^(POSTGRES|MYSQL|MARIADB|MONGO)_/.test(name),
    );
    const isDatabaseLogin = databases.length > 0 || /(^|_)(DB|DATABASE)_?/i.test(name);
    return [
      ...(copies.length > 0 ? [`The old value is still in ${copies.join(', ')}.`] : []),
      ...(isDatabaseLogin
        ? [
            `A database that is already initialised ignores this variable, so change the password inside it too (ALTER USER), or its clients cannot log in.`,
          ]
        : []),
    ];
  }

  /** The stack variable has to stay for the other services, so the chosen ones change in the file. */
  private narrowed(name: string, entries: Slot[]): Places {
    if (entries.length === 0)
      refuse(
        `${name} is a stack variable, which would also change for ${this.outsiders(name).join(', ')}.`,
        'Leave out services, or give the service an environment entry of its own with edits.',
      );
    return { entries, variable: false };
  }

  private describeDerived(slot: Slot): string {
    return `${slot.name} of ${slot.service} takes its value from ${this.namesIn(slot)
      .map((name) => `\${${name}}`)
      .join(', ')}`;
  }

  private namesIn({ text = '' }: Slot): string[] {
    return referencedNames(text);
  }

  private entriesInScope(name: string): Slot[] {
    return this.usage.entriesNamed(name).filter(({ service }) => this.scope?.has(service) ?? true);
  }

  private outsiders(name: string): string[] {
    return this.scope ? this.usage.reachedBy(name).filter((service) => !this.scope?.has(service)) : [];
  }
}
