/** The bytes of a size such as 512m or 1.5GiB, in powers of 1024. Undefined for other text. */
export function parseSize(text: string): number | undefined {
  const [, number, unit = ''] = /^(\d+(?:\.\d+)?) ?([kmgt]?)i?b?$/i.exec(text.trim()) ?? [];
  const size = Math.round(Number(number) * 1024 ** (unit ? 'kmgt'.indexOf(unit.toLowerCase()) + 1 : 0));
  return Number.isSafeInteger(size) ? size : undefined;
}
