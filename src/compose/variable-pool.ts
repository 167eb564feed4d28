import type { Variable } from '../model/stacks.ts';
import type { Values } from './interpolation.ts';
import { withValues } from './variables.ts';

/** Names that Compose or Portainer act on themselves. */
const RESERVED = /^(COMPOSE|DOCKER|PORTAINER|BUILDKIT|BUILDX)_/;

/** Gives values the names of stack variables, so that a file can refer to them. Services share one of the same name and value. */
export class VariablePool {
  private readonly values: Map<string, string>;

  /** `taken` are names that must stay unset, since the file would read them. */
  constructor(
    given: Values = new Map(),
    private readonly taken: ReadonlySet<string> = new Set(),
  ) {
    this.values = new Map(given);
  }

  /** The `${NAME}` that stands for `value`. */
  reference(service: string, wanted: string, value: string): string {
    const own = `${service}_${wanted}`.replace(/\W/g, '_').toUpperCase();
    const stem = /^\d/.test(own) || RESERVED.test(own) ? `_${own}` : own;
    const fits = (name: string): boolean =>
      this.values.has(name) ? this.values.get(name) === value : !this.taken.has(name);
    let name = /^[A-Za-z_]\w*$/.test(wanted) && !RESERVED.test(wanted) && fits(wanted) ? wanted : stem;
    for (let count = 2; !fits(name); count++) name = `${stem}_${count}`;
    this.values.set(name, value);
    return `\${${name}}`;
  }

  variables(): Variable[] {
    return withValues([], this.values, 'compose');
  }
}
