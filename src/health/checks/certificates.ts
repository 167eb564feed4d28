import { duration } from '../../output/format.ts';
import { RISK, type Risk } from './risk.ts';

export interface Certificate {
  readonly path: string;
  readonly subject: string;
  /** Epoch milliseconds. */
  readonly startsAt: number;
  readonly endsAt: number;
}

const NEAR_END_MS = 21 * 86_400_000;

export function endingSoon({ path, subject, endsAt }: Certificate): Omit<Risk, 'subject' | 'next'> | undefined {
  const left = endsAt - Date.now();
  if (left > NEAR_END_MS) return undefined;
  return {
    severity: left < NEAR_END_MS / 3 ? RISK.high : RISK.medium,
    problem: `certificate of ${subject} ${left > 0 ? `ends in ${duration(left)}` : `ended ${duration(-left)} ago`}`,
    evidence: [path],
    cause: 'clients refuse it from then on',
  };
}
