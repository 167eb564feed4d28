// Writing a file from nothing. One that exists is spliced instead.
import { scalarSource } from './splice.ts';

/** A string is written as it is, so one that comes from elsewhere needs its dollars escaped first. */
export type Written = string | number | boolean | undefined | null | readonly Written[] | WrittenMap;
export interface WrittenMap {
  readonly [key: string]: Written;
}

/** These lists read better on one line. */
const ARGUMENTS = new Set(['command', 'entrypoint', 'test']);

/** An entry that is undefined is left out. */
export const newFile = (root: WrittenMap): string => `${mapLines(root).join('\n')}\n`;

const isList = (value: Written): value is readonly Written[] => Array.isArray(value);
const entriesOf = (map: WrittenMap): [string, Written][] =>
  Object.entries(map).filter(([, value]) => value !== undefined);

function mapLines(map: WrittenMap): string[] {
  return entriesOf(map).flatMap(([key, value]) => {
    const below = ARGUMENTS.has(key) && isList(value) ? [] : blockLines(value);
    const lead = `${scalarSource(key)}:`;
    return below.length > 0 ? [lead, ...below.map((line) => `  ${line}`)] : `${lead} ${oneLine(value)}`;
  });
}

function blockLines(value: Written): string[] {
  if (isList(value)) return value.map((item) => `- ${oneLine(item)}`);
  return value && typeof value === 'object' ? mapLines(value) : [];
}

function oneLine(value: Written): string {
  if (typeof value === 'string') return scalarSource(value);
  if (isList(value)) return `[${value.map(oneLine).join(', ')}]`;
  if (!value || typeof value !== 'object') return String(value);
  return `{${entriesOf(value)
    .map(([key, each]) => `${scalarSource(key)}: ${oneLine(each)}`)
    .join(', ')}}`;
}
