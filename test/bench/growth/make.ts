import { sha } from '../../support/world/core.ts';

export const range = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const names = (count, word) => range(count, (index) => `${word}-${index}`);
export const lines = (count, make) => `${range(count, make).join('\n')}\n`;

/** Values that start alike, which is the worst case for finding them in a text. */
export const secret = (seed) => `CANARY-${sha(String(seed)).slice(0, 16)}`;
export const variables = (count, seed = '') => range(count, (at) => `KEY_${at}_PASSWORD=${secret(seed + at)}`);

/** A copy of `value` with each key of `words` replaced, wherever it stands. */
export const copyWith = (value, words) =>
  JSON.parse(Object.entries(words).reduce((json, pair) => json.replaceAll(...pair), JSON.stringify(value)));
