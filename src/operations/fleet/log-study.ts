// Studies the logs of what a call asks about. Where they are few, one that was cut is read again, whole.
import { LogDigest } from '../../health/checks/log-digest.ts';
import { type LogStudy, studyOf } from '../../health/checks/log-leads.ts';
import type { LoggedLine } from '../../health/checks/obstacles.ts';
import { some } from '../../output/format.ts';
import { type LogLine, lineReader, maskLog } from '../../toolkit/logs/lines.ts';
import { type LogSource, MOST_LINES_IN_ALL } from '../../toolkit/logs/read.ts';
import { leadIn } from '../../toolkit/logs/search.ts';
import type { Visit } from './sweep.ts';

export interface ReadLog {
  readonly source: LogSource;
  /** The pod or container, where its owner has several. */
  readonly part?: string;
  /** Its last lines, masked. */
  readonly end: readonly LoggedLine[];
  readonly isCut: boolean;
}

const MOST_READ_WHOLE = 20;
const WHOLE_WITHIN_MS = 12_000;

/** With too little time for all of it, the digest has its start and its end. */
async function digestWhole(visit: Visit, { source, end }: ReadLog, tail: number, since?: number): Promise<LogDigest> {
  const [digest, policy] = [new LogDigest(), visit.ctx.policy()];
  let overlap: LogLine[] = [];
  const reader = lineReader(source.label, (batch) => {
    const lines = [...overlap, ...batch];
    let masked: LogLine[] | undefined;
    digest.take(batch, (at) => {
      masked ??= maskLog(lines, policy).slice(lines.length - batch.length);
      return masked[at]?.text ?? '';
    });
    overlap = lines.slice(leadIn(lines, lines.length));
  });
  try {
    await visit.inSpareTime(WHOLE_WITHIN_MS, () => source.read({ tail, since, onData: reader.take }));
    reader.end();
    if (digest.lineCount >= tail) visit.unchecked.add(`the log of ${source.label} before its last ${tail} lines`);
  } catch {
    visit.unchecked.add(`part of the log of ${source.label}; logs with search reads on`);
    digest.take(end.filter(({ time }) => time > (overlap.at(-1)?.time ?? '')));
  }
  return digest;
}

export async function studyLogs<Owner>(
  visit: Visit,
  logs: ReadonlyMap<Owner, readonly ReadLog[]>,
  since?: number,
): Promise<Map<Owner, LogStudy[]>> {
  const cut = [...logs.values()].flat().filter(({ isCut }) => isCut);
  const whole = cut.slice(0, MOST_READ_WHOLE);
  const rest = cut.slice(MOST_READ_WHOLE).map(({ source }) => source.label);
  if (rest.length > 0) visit.unchecked.add(`all but the end of the log of ${some(rest, 3)}`);
  const tail = Math.floor(MOST_LINES_IN_ALL / whole.length);
  const study = async (log: ReadLog): Promise<LogStudy> => ({
    ...studyOf(whole.includes(log) ? await digestWhole(visit, log, tail, since) : new LogDigest().take(log.end)),
    source: log.part,
  });
  return new Map(
    await Promise.all(Array.from(logs, async ([owner, own]) => [owner, await Promise.all(own.map(study))] as const)),
  );
}
