import { isRecord } from '../../../base/json.ts';

/** Docker gives a setting that nobody made as zero, as empty or not at all. */
export function isUnset(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isRecord(value) ? Object.values(value).every(isUnset) : !value;
}

/** One of Docker's objects, read field by field, so that a setting that nobody has read can be named. */
export class Fields {
  private readonly left: Map<string, unknown>;
  private readonly parts: Fields[] = [];

  constructor(
    object: unknown,
    private readonly path: string,
  ) {
    this.left = new Map(Object.entries(isRecord(object) ? object : {}));
  }

  /** Undefined where it is unset. `T` is what Docker's API documents for it. */
  take<T>(key: string): T | undefined {
    const value = this.left.get(key);
    this.left.delete(key);
    // A map whose values are all empty, such as that of tmpfs mounts, still says something.
    return (isRecord(value) ? Object.keys(value).length === 0 : isUnset(value)) ? undefined : (value as T);
  }

  /** For fields that are no settings. */
  skip(...keys: string[]): void {
    for (const key of keys) this.left.delete(key);
  }

  /** For a value that a file cannot hold. */
  reject(what: string): undefined {
    this.left.set(what, true);
    return undefined;
  }

  part(key: string, object: unknown = this.take(key)): Fields {
    const part = new Fields(object, this.path ? `${this.path}.${key}` : key);
    this.parts.push(part);
    return part;
  }

  unread(): string[] {
    return [
      ...[...this.left].flatMap(([key, value]) => (isUnset(value) ? [] : `${this.path}.${key}`)),
      ...this.parts.flatMap((part) => part.unread()),
    ];
  }
}

export const unlessEmpty = <T extends object>(value: T): T | undefined =>
  Object.values(value).some((each) => each !== undefined) ? value : undefined;
