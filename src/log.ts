import { type Config, LOG_LEVELS } from './config.ts';
import type { Policy } from './secrets/mask.ts';
import { maskText } from './secrets/text.ts';

type Fields = Readonly<Record<string, string | number | boolean | undefined>>;
type Level = (typeof LOG_LEVELS)[number];
export type Log = Record<'debug' | 'info' | 'warning' | 'error' | 'audit', (event: string, fields?: Fields) => void>;

export type LogSink = { write(line: string): unknown };

/** One line an event on stderr, always masked: stdout belongs to the protocol. */
export function createLog(config: Config, policy: () => Policy, sink: LogSink = process.stderr): Log {
  const print = (level: Level, event: string, fields: Fields = {}): void => {
    const strict = { ...policy(), expose: false, plain: false };
    const time = new Date().toISOString();
    const entries = Object.entries(fields)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => [name, typeof value === 'string' ? maskText(value, strict) : value] as const);
    const line =
      config.logFormat === 'json'
        ? JSON.stringify({ time, level, event, ...Object.fromEntries(entries) })
        : [time, level, event, ...entries.map(([name, value]) => `${name}=${JSON.stringify(value)}`)].join(' ');
    sink.write(`${line}\n`);
  };
  const at = (level: Level): Log['info'] =>
    LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(config.logLevel) ? () => {} : print.bind(null, level);
  return { debug: at('debug'), info: at('info'), warning: at('warning'), error: at('error'), audit: at('info') };
}
