// The words in which the tables say what may be written where.

import { ANY_TEXT, BOOLEAN, type Format, INTEGER, NUMBER, SIZE } from './formats.ts';

/** Each field allows one kind of YAML value. */
export interface Shape {
  readonly text?: Format;
  readonly integer?: Format;
  readonly fraction?: boolean;
  readonly boolean?: boolean;
  readonly empty?: boolean;
  readonly items?: Shape;
  /** A mapping with these keys. Any that starts with x- passes too. */
  readonly keys?: Keys;
  /** A mapping whose keys the author chooses. */
  readonly values?: Shape;

  readonly hasUniqueItems?: boolean;
  readonly required?: readonly string[];
  readonly takesOtherKeys?: boolean;
  /** What the keys that the author chooses must look like. */
  readonly names?: Format;
}

export type Keys = Readonly<Record<string, Shape>>;

export const either = (...shapes: Shape[]): Shape => Object.assign({}, ...shapes);
export const textIn = (format: Format): Shape => ({ text: format });
export const list = (items: Shape): Shape => ({ items });
export const set = (items: Shape): Shape => ({ items, hasUniqueItems: true });
export const map = (values: Shape, names?: Format): Shape => ({ values, names });
export const record = (keys: Keys, ...required: string[]): Shape => ({ keys, required });
export const open = (keys: Keys): Shape => ({ keys, takesOtherKeys: true });

/** The same shape for each of the keys, which are given as words. */
export const each = (words: string, shape: Shape): Keys =>
  Object.fromEntries(words.split(/\s+/).map((key) => [key, shape]));

export const text = textIn(ANY_TEXT);
export const empty: Shape = { empty: true };
export const bareNumber: Shape = { integer: ANY_TEXT, fraction: true };
// Text counts as a number or a truth value, since a variable can give nothing else.
export const flag: Shape = { boolean: true, text: BOOLEAN };
export const integer: Shape = { integer: ANY_TEXT, text: INTEGER };
export const number = either(bareNumber, textIn(NUMBER));
export const size = either(bareNumber, textIn(SIZE));
export const texts = list(text);
export const textOrList = either(text, texts);
export const options = map(either(text, bareNumber));

export const NAME: Format = { wanted: 'letters, digits, _, . and -', test: (name) => /^[\w.-]+$/.test(name) };
