import { refuse } from '../../base/errors.ts';

const FIELDS = [
  { name: 'minute', least: 0, most: 59 },
  { name: 'hour', least: 0, most: 23 },
  { name: 'day', least: 1, most: 31 },
  { name: 'month', least: 1, most: 12, words: /^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)$/i },
  { name: 'weekday', least: 0, most: 7, words: /^(sun|mon|tue|wed|thu|fri|sat)$/i },
];
const PART = /^(?:\*|(\w+)(?:-(\w+))?)(?:\/[1-9]\d*)?$/;
const NEXT = 'Give five cron fields (minute, hour, day, month, weekday), such as "30 2 * * 1-5".';

/**
 * Portainer checks nothing, and the agent pastes the text into the one cron file that holds all of a device's jobs.
 * There, a bad line can stop every job, and a sixth field would be taken as the user.
 */
export function cronExpression(given: string): string {
  const fields = given.trim().split(/\s+/);
  if (fields.length !== FIELDS.length) refuse(`The schedule has ${fields.length} fields.`, NEXT);
  for (const [index, { name, least, most, words }] of FIELDS.entries()) {
    const isValue = (value: string | undefined): boolean =>
      value === undefined || words?.test(value) || (/^\d+$/.test(value) && +value >= least && +value <= most);
    const isPart = (part: string): boolean => PART.exec(part)?.slice(1).every(isValue) ?? false;
    if (!fields[index]?.split(',').every(isPart))
      refuse(`The schedule's ${name} is not valid (${least}-${most}).`, NEXT);
  }
  return fields.join(' ');
}

/** Portainer shows such a job as running once. */
export const isOneDate = (expression: string): boolean => /^(\d+ ){4}\*$/.test(expression);
