// One log line, whatever its format: how grave it is, its words without what varies, and what it measures.

export type Gravity = 'error' | 'warning' | 'routine';

export interface Measure {
  readonly name: string;
  /** Durations are in `ms`, whatever the line had. */
  readonly unit: string;
  readonly value: number;
}

export interface LineReading {
  /** By its level or HTTP status. Undefined where it has neither. */
  readonly stated?: Gravity;
  readonly status?: number;
  /** The start of the path, where it is about a request. */
  readonly route?: string;
  /** Its sentence, without its fields and numbers. */
  readonly words: readonly string[];
  readonly measures: readonly Measure[];
}

const LONGEST_READ = 600;
const LEVEL_KEY = /^(level|severity|lvl|levelname|log\.level|@l)$/i;
const SENTENCE_KEY = /^(msg|message|event|err|error|exception|reason|@m|@mt)$/i;
const BOOKKEEPING_KEY = /^(@?t|ts|@?time(stamp)?|asctime|pid|v|caller|hostname)$|(request|trace|span)_?id$/i;
const NUMBERED_LEVELS = ['TRACE', 'TRACE', 'DEBUG', 'INFO', 'WARN', 'ERROR', 'FATAL'];

function fieldsOf(object: object, prefix = ''): (readonly [key: string, value: string | number | boolean])[] {
  return Object.entries(object).flatMap(([key, value]) => {
    if (value === null || value === '') return [];
    if (typeof value !== 'object') return [[prefix + key, value] as const];
    return prefix.split('.').length > 2 ? [] : fieldsOf(value, `${prefix}${key}.`);
  });
}

/** A line of JSON as its level, its sentence and then its fields, so that shortening it keeps what it says. */
export function plainLine(text: string): string {
  if (!text.startsWith('{"')) return text;
  const end = text.lastIndexOf('}') + 1;
  let object: object;
  try {
    object = JSON.parse(text.slice(0, end));
  } catch {
    return text;
  }
  const [sentence, rest]: [string[], string[]] = [[], []];
  for (const [key, value] of fieldsOf(object)) {
    if (LEVEL_KEY.test(key)) sentence.unshift(NUMBERED_LEVELS[Number(value) / 10] ?? String(value).toUpperCase());
    else if (SENTENCE_KEY.test(key) || /^err(or)?\.message$/.test(key)) sentence.push(String(value));
    else if (!BOOKKEEPING_KEY.test(key)) rest.push(`${key}=${/\s/.test(String(value)) ? `"${value}"` : value}`);
  }
  return [...new Set(sentence), ...rest].join(' ') + text.slice(end);
}

/** A step of a stack trace, which says where and never why. */
export const isFrame = (text: string): boolean =>
  /^\s+(at \S|File "|from \S+:\d|\.\.\. \d+ |[~^]+$|\/\S+\.go:\d)|^Traceback \(|^#\d+ \S/.test(text);

const LEVEL =
  /\b(TRACE|DEBUG|DBG|INFO?|INFORMATION|NOTICE|LOG|WARN|WARNING|WRN|ERRO?|ERROR|SEVERE|CRIT|CRITICAL|FATAL|PANIC)\b|(?:\[|\b(?:level|lvl|severity)="?)(trace|debug|info|notice|warn|error|crit|fatal|panic|emerg)|^([IWEF])\d{4} |^(dbug|info|warn|fail|crit): /;
const LEVEL_WITHIN = 100;
const STATUS =
  /HTTP\/[\d.]+"? ([1-5]\d\d)\b|(?:status|status_?code|\bHTTP)[=: ]+([1-5]\d\d)\b|\b[A-Z]{3,6} \/\S* (?:- |-> )?([1-5]\d\d)(?= |$)|\| ([1-5]\d\d) \| +[\d.]+\S?s /i;
const ROUTE =
  /(?:\b(?:GET|POST|PUT|PATCH|DELETE|HEAD) +"?|\b(?:path|route|endpoint|ur[il])="?)((?:\/[a-z_-]*(?:v\d)?){1,3})/;
const ACCESS_LOG = / HTTP\/[\d.]+" \d{3} /;
const NOTHING_FAILED = /\b(?:0|no|without) (?:errors?|fail\w+)|\b(?:errors?|fail\w+):? (?:0|none)\b/gi;
const TOKEN = /([\w.]{1,60})=("[^"]*"|\S*)|\S+/g;
/** Refusals that a client cannot mend by asking for something else. */
const REFUSALS = [401, 403, 408, 413, 429];

function gravityOf(text: string, status = 0): Gravity | undefined {
  if (status >= 500) return 'error';
  const level = LEVEL.exec(text.slice(0, LEVEL_WITHIN))?.slice(1).find(Boolean);
  if (level && /^[efpcs]/i.test(level)) return 'error';
  if (REFUSALS.includes(status) || /^w/i.test(level ?? '')) return 'warning';
  return level || status ? 'routine' : undefined;
}

const AMOUNT = /^\(?(\d+(?:\.\d+)?)([a-zµ%]*)[).,;]*$/i;
const MILLISECONDS = new Map(
  Object.entries({ µs: 0.001, us: 0.001, ms: 1, milliseconds: 1, s: 1000, sec: 1000, secs: 1000, seconds: 1000 }),
);
const OTHER_UNIT = /^([kmg]i?b|[mg]i|%)$/i;
const GAUGE =
  /latency|duration|elapsed|took|memory|heap|rss|usage|percent|rate|ratio|queue|depth|lag\b|backlog|pending|active|open|connections|threads|goroutines|free|available|per_sec|processed|throughput/i;
/** Settings, waits and running totals say nothing of how it fares. */
const NO_GAUGE = /time_?out|timed|sleep|every|interval|next|retry|ttl|uptime|expir|limit|max|total|threshold|\bof$/i;

function measureOf(name: string, amount: string, following = ''): Measure | undefined {
  const [, number, suffix] = AMOUNT.exec(amount) ?? [];
  if (!number || !name || NO_GAUGE.test(name)) return undefined;
  const unit = suffix || /_(ms|s|sec|seconds)$/.exec(name)?.[1] || following.replace(/[).,;]+$/, '');
  const factor = MILLISECONDS.get(unit);
  if (factor) return { name, unit: 'ms', value: Number(number) * factor };
  if (OTHER_UNIT.test(unit)) return { name, unit, value: Number(number) };
  return !suffix && GAUGE.test(name) ? { name, unit: '', value: Number(number) } : undefined;
}

export function readLine(line: string): LineReading {
  const text = plainLine(line).slice(0, LONGEST_READ);
  const status = Number(STATUS.exec(text)?.slice(1).find(Boolean)) || undefined;
  const words: string[] = [];
  const measures: Measure[] = [];
  const tokens = [...text.replace(NOTHING_FAILED, '').matchAll(TOKEN)];
  for (const [at, [token, key, value = '']] of tokens.entries()) {
    if (key && SENTENCE_KEY.test(key)) {
      if (!/^(<?nil>?|null|none|false|0)$/i.test(value))
        words.push(...value.split(/[\s"]+/).filter((word) => word && !/\d/.test(word)));
    } else if (key || /\d/.test(token)) {
      const name = key ?? words.slice(-3).join(' ').replace(/:$/, '');
      const measure = key ? measureOf(name, value) : measureOf(name, token, tokens[at + 1]?.[0]);
      if (measure) measures.push(measure);
    } else words.push(token);
  }
  return {
    stated: gravityOf(text, status),
    status,
    route: ROUTE.exec(text)?.[1],
    words: ACCESS_LOG.test(text) ? [] : words,
    measures,
  };
}

/** Lines with the same shape say the same. */
export const shapeOf = ({ stated, status, route, words }: LineReading): string =>
  `${stated} ${status} ${route} ${words.join(' ')}`;

export const durationOf = ({ measures }: LineReading): number => measures.find(({ unit }) => unit === 'ms')?.value ?? 0;
