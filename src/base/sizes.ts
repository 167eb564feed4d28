import { refuse } from './errors.ts';

/** The bytes of a size such as 512m or 1.5GiB, in powers of 1024. Undefined for other text. */
export function parseSize(text: string): number | undefined {
  const [, number, unit = ''] = /^(\d+(?:\.\d+)?) ?([kmgt]?)i?b?$/i.exec(text.trim()) ?? [];
  const size = Math.round(Number(number) * 1024 ** (unit ? 'kmgt'.indexOf(unit.toLowerCase()) + 1 : 0));
  return Number.isSafeInteger(size) ? size : undefined;
}

const LEAST_MEMORY = 6 * 2 ** 20;

export function parseMemory(text: string): number {
  const size = parseSize(text.trim().replace(/^none$/i, '0'));
  if (size === undefined || (size > 0 && size < LEAST_MEMORY))
    refuse(`memory "${text.slice(0, 40)}" is not a size of 6m or more.`, 'Write it as 512m or 2g, or 0 for no limit.');
  return size;
}
