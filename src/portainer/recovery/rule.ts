// How to tell from the state whether a change took effect, when its reply was lost.
import { isRecord, tryParseJson } from '../../base/json.ts';
import type { Method } from '../api.ts';
import { isForm, type Request } from '../link.ts';

/** A change, and the way to look at what it would change. */
export interface Inquiry {
  readonly request: Request;
  /** The groups of the rule's `path`. */
  readonly parts: readonly string[];
  /** Undefined for what does not exist. `path` may have a query. */
  look<T>(path: string): Promise<T | undefined>;
}

/** What the reply would have been. */
export interface Inferred {
  readonly status?: number;
  readonly body?: unknown;
}

export interface Rule<Witness = unknown> {
  readonly methods: readonly Method[];
  readonly path: RegExp;
  readonly onlyIf?: (query: URLSearchParams) => boolean;
  /** Read before the change goes out, and recorded. */
  witness?(inquiry: Inquiry): Promise<Witness>;
  /** Undefined if it has not taken effect, so that it is to be sent again. `waitedMs` is how long its reply took to fail. */
  outcome?(inquiry: Inquiry, witness: Witness, waitedMs: number): Promise<Inferred | undefined>;
  /** For one without an outcome: whether a part of it has taken effect, so that it must be finished. */
  isPartlyDone?(inquiry: Inquiry, witness: Witness): Promise<boolean>;
  /** How long it may take to show, if it is still under way. */
  readonly patienceMs?: number;
  /** The statuses with which it fails when it is repeated after it has taken effect. */
  readonly ifDone?: readonly number[];
}

export type Route = Pick<Rule, 'methods' | 'path' | 'onlyIf' | 'patienceMs'>;

/** For a change that does no harm twice, and leaves nothing to look at. */
export const repeatable = (route: Route): Rule => route;

/** For a change whose effect shows without knowing what was before. */
export function reaching<T>(
  route: Route,
  subject: (inquiry: Inquiry) => string,
  isDone: (now: T | undefined, inquiry: Inquiry) => boolean,
): Rule {
  return {
    ...route,
    async outcome(inquiry) {
      const now = await inquiry.look<T>(subject(inquiry));
      return isDone(now, inquiry) ? { body: now } : undefined;
    },
  };
}

/** For a change that has taken effect once the `facts` about its subject differ. The subject stands in for its reply. */
export function altering<T>(
  route: Route,
  subject: (inquiry: Inquiry) => string,
  facts: (found: T, inquiry: Inquiry) => unknown,
): Rule<string> {
  const read = async (inquiry: Inquiry): Promise<[string, T | undefined]> => {
    const found = await inquiry.look<T>(subject(inquiry));
    return [JSON.stringify([found && facts(found, inquiry)]), found];
  };
  return {
    ...route,
    witness: async (inquiry) => (await read(inquiry))[0],
    async outcome(inquiry, before) {
      const [now, body] = await read(inquiry);
      return now === before ? undefined : { body };
    },
  };
}

export function sentFields({ body }: Request): Record<string, unknown> {
  const fields = isForm(body) ? Object.fromEntries(body) : typeof body === 'string' ? tryParseJson(body) : body;
  return isRecord(fields) ? fields : {};
}
