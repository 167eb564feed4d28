const DECIMAL: Readonly<Record<string, number>> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** A quantity such as 250m, 64Mi or 1e3, in cores or bytes. What is absent counts as 0. */
export function quantity(text = '0'): number {
  const [, number, unit = '', binary] = /^(.*?)([numkKMGTPE])?(i)?$/.exec(text) ?? [];
  return Number(number) * (binary ? 1024 ** ('KMGTPE'.indexOf(unit) + 1) : 10 ** (DECIMAL[unit] ?? 0));
}
