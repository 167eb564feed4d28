import { refuse } from '../base/errors.ts';
import type { StackType } from '../model/stacks.ts';
import { some } from '../output/format.ts';
import { effectiveSlots } from './inherit.ts';
import { escapeDollars, interpolate, referencedNames, type Values } from './interpolation.ts';
import { projectOf } from './project.ts';
import type { Plan } from './rewrite.ts';
import { servicesOf } from './services.ts';
import type { Slot } from './slots.ts';
import { type Reach, reachOf, Usage } from './usage.ts';
import { type StackSource, variableValues } from './variables.ts';

const DATABASE_IMAGE =
  /(^|\/)[\w.-]*(postgres|postgis|pgvect|timescale|mysql|mariadb|percona|mongo|mssql|influx)[^/]*$/;
const LOGIN_NAME = /PASS|PWD/i;
const MOST_NAMED = 10;

/** Where one name is changed. */
interface Places {
  entries: Slot[];
  /** What picked the entries. Removing one can uncover another that it had hidden. */
  takes(slot: Slot): boolean;
  variable: boolean;
}

const inEvery = (entries: Slot[]): Places => ({ entries, takes: () => true, variable: false });

/** `changes` maps a name to its new value, or to null to unset it. `scope` narrows it to some services. */
export function planEnvironment(source: StackSource, changes: Map<string, string | null>, scope?: Set<string>): Plan {
  const chosen = new Map<string | undefined, { takes: Places['takes']; text: string | null }>();
  const wish = (slot: Slot): string | null | undefined => {
    const change = chosen.get(slot.name);
    return (scope?.has(slot.service) ?? true) && change?.takes(slot) ? change.text : undefined;
  };
  const plan: Plan = { wish, variables: new Map(), notes: [], unread: [] };
  if (changes.size === 0) return plan;
  const planner = new Planner(source, changes, scope);
  for (const [name, value] of changes) {
    const places = value === null ? planner.placesToUnset(name) : planner.placesToSet(name);
    if (places.variable) plan.variables.set(name, value);
    chosen.set(name, { takes: places.takes, text: value === null ? null : literal(value, source) });
    if (value !== null && planner.isUnread(name, places)) plan.unread.push(name);
    if (value !== null) plan.notes.push(...planner.notesOnReferences(name, value));
    plan.notes.push(...(value === null ? planner.notesOnUnset(name, places) : planner.notesOnSet(name, places)));
  }
  return { ...plan, notes: [...new Set(plan.notes)] };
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
  private readonly databases: string[];
  private readonly unreadFiles: readonly string[];
  private untouched?: { text: string; place: string }[];

  constructor(
    private readonly source: StackSource,
    private readonly changes: ReadonlyMap<string, unknown>,
    private readonly scope?: Set<string>,
  ) {
    this.usage = new Usage(source, changes.keys(), !scope);
    this.unreadFiles = source.type === 'kubernetes' ? [] : projectOf(source).unread;
    this.values = variableValues(source);
    const databases = servicesOf(source).filter(({ image = '' }) => DATABASE_IMAGE.test(image));
    this.databases = databases.map(({ name }) => name);
  }

  placesToSet(name: string): Places {
    const entries = this.entriesInScope(name);
    if (!this.source.variables) {
      if (entries.length === 0)
        refuse(
          `No environment entry is named ${name}, and this stack has no variables.`,
          'Name the services that should get it.',
        );
      return inEvery(entries);
    }
    if (this.outsiders(name).length > 0) return this.narrowed(name, entries);
    const takes = (slot: Slot): boolean => slot.text !== undefined && this.namesIn(slot).length === 0;
    const literals = entries.filter(takes);
    // A service that was named and has no entry can get the value only from the variable.
    const isAwaited = this.withoutEntry(entries).length > 0;
    const variable = this.values.has(name) || this.usage.isMentioned(name) || entries.length === 0 || isAwaited;
    const [derived] = entries;
    if (!variable && literals.length === 0 && derived)
      refuse(`${this.describeDerived(derived)}.`, 'Set that variable instead, or change the entry with edits.');
    return { entries: literals, takes, variable };
  }

  placesToUnset(name: string): Places {
    const entries = this.entriesInScope(name);
    if (!this.values.has(name)) return inEvery(entries);
    if (this.outsiders(name).length > 0) return this.narrowed(name, entries);
    // An entry with a default falls back to it. One without would be left empty, so it goes too.
    const wouldBeEmpty = ({ text = '' }: Slot): boolean => [`$${name}`, `\${${name}}`].includes(text);
    const goes = (slot: Slot): boolean =>
      slot.text !== undefined && (this.namesIn(slot).length === 0 || (wouldBeEmpty(slot) && !this.source.isFileFixed));
    return { entries: entries.filter(goes), takes: goes, variable: true };
  }

  notesOnUnset(name: string, { entries, variable }: Places): string[] {
    return variable || entries.length > 0 ? [] : [`${name} was not set.`];
  }

  /** A value is never expanded, or a name that shows could be made to show a secret. */
  notesOnReferences(name: string, value: string): string[] {
    const meant = Array.from(value.matchAll(/\$\{(\w+)\}/g), ([, each = '']) => each).find((each) =>
      this.values.has(each),
    );
    return meant
      ? [
          `${name} gets the text as given, not the value of the variable ${meant}. For that value, write the entry in the file with edits instead.`,
        ]
      : [];
  }

  isUnread(name: string, places: Places): boolean {
    const mayBeRead = this.usage.isMentioned(name) || name.startsWith('COMPOSE_') || this.unreadFiles.length > 0;
    return !mayBeRead && this.reached(name, places).first(1).length === 0;
  }

  private reached(name: string, { entries, variable }: Places): Reach {
    return variable ? this.usage.reachedBy(name, entries) : reachOf(entries);
  }

  notesOnSet(name: string, places: Places): string[] {
    const reached = this.reached(name, places);
    const bypassed = this.entriesInScope(name).filter(({ service }) => !reached.has(service));
    const named = reached.first(MOST_NAMED + 1);
    const more = named.length > MOST_NAMED ? ' and others' : '';
    return [
      ...(named.length > 0 ? [`${name} reaches ${named.slice(0, MOST_NAMED).join(', ')}${more}.`] : []),
      ...bypassed.map((slot) => `${this.describeDerived(slot)}, and was left alone.`),
      ...(places.variable && this.unreadFiles.length > 0
        ? [`${some(this.unreadFiles)} could not be read, so which services get a variable there is not known.`]
        : []),
      ...(named.length > 0 && LOGIN_NAME.test(name) ? this.passwordNotes(name, places, reached) : []),
    ];
  }

  private passwordNotes(name: string, places: Places, reached: Reach): string[] {
    const texts = new Set(places.entries.map(({ text = '' }) => text));
    const old = [
      places.variable ? this.values.get(name) : undefined,
      ...Array.from(texts, (text) => interpolate(text, this.values)),
    ]
      .flatMap((value) => value ?? [])
      .filter((value) => value.length >= 6);
    const copies = (old.length > 0 ? this.untouchedValues() : [])
      .filter(({ text }) => old.some((value) => text.includes(value)))
      .map(({ place }) => place);
    const isDatabaseLogin =
      /^(POSTGRES|MYSQL|MARIADB|MONGO)_|(^|_)(DB|DATABASE)/i.test(name) || this.databases.some(reached.has);
    return [
      ...(copies.length > 0 ? [`The old value is still in ${some(copies)}.`] : []),
      ...(isDatabaseLogin
        ? [
            `A database that is already initialised ignores this variable, so change the password inside it too (ALTER USER), or its clients cannot log in.`,
          ]
        : []),
    ];
  }

  /** The entries and variables that this change leaves as they are. */
  private untouchedValues(): { text: string; place: string }[] {
    const isUntouched = (name: string): boolean => !this.changes.has(name);
    this.untouched ??= [
      ...effectiveSlots(this.source, { picks: isUntouched, isForAll: true })
        .filter(({ name }) => name)
        .map(({ name, service, text = '' }) => ({ text, place: `${name} of ${service}` })),
      ...(this.source.variables ?? [])
        .filter(({ name }) => isUntouched(name))
        .map(({ name, value }) => ({ text: value, place: name })),
    ];
    return this.untouched;
  }

  /** The stack variable has to stay for the other services, so the chosen ones change in the file. */
  private narrowed(name: string, entries: Slot[]): Places {
    if (entries.length === 0 || this.withoutEntry(entries).some(this.usage.reachedBy(name).has))
      refuse(
        `${name} is a stack variable, which would also change for ${this.outsiders(name).join(', ')}.`,
        'Leave out services, or give the service an environment entry of its own with edits.',
      );
    return inEvery(entries);
  }

  /** The services that were named and have none of these entries. */
  private withoutEntry(entries: readonly Slot[]): string[] {
    const holders = new Set(entries.map(({ service }) => service));
    return [...(this.scope ?? [])].filter((service) => !holders.has(service));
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
    return this.scope ? this.usage.reachedBy(name).first(MOST_NAMED, (service) => !this.scope?.has(service)) : [];
  }
}
