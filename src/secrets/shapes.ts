/** Tells what a person wrote from what a generator made, by the characters alone. */

/** For each letter, those that commonly follow it in English and in the names of software. */
const FOLLOWERS = `a:bcdfgiklmnprstuvwxy b:aceilorsu c:acehiklorstuy d:abdegilmoprsuy e:abcdefgilmnpqrstvwxy f:aefilortuy
  g:aeghilnorsu h:aeiortu i:abcdefgklmnoprstvxz j:aeos k:aeisu l:adeilopstuvy m:abeilmopsuy n:acdefgiklmnostuvy
  o:abcdfgiklmnoprstuvwxy p:adeghiloprstu q:lu r:acdefgiklmnorstuvy s:acefhiklnopqstuwy t:acdefhiloprstuwy
  u:abcdegilmnprst v:aeio w:aehinors x:eipt y:emnopst z:ae`;

const letterPair = (first: number, second: number): number => (first & 31) * 32 + (second & 31);
const COMMON_PAIRS = new Uint8Array(32 * 32);
for (const row of FOLLOWERS.split(/\s+/)) {
  for (const next of row.slice(2)) COMMON_PAIRS[letterPair(row.charCodeAt(0), next.charCodeAt(0))] = 1;
}

const isDigit = (code: number): boolean => code >= 48 && code <= 57;
const isUpper = (code: number): boolean => code >= 65 && code <= 90;
const isLetter = (code: number): boolean => isUpper(code) || (code >= 97 && code <= 122);

/** Random text has about 0.7, and a name in camel case about 0.2. */
const RANDOM_SHARE = 0.42;

/** How many neighbouring characters no word would hold side by side, or 0 where their share is that of a name. */
export function roughness(text: string): number {
  let [rough, pairs] = [0, 0];
  for (let at = 1; at < text.length; at++) {
    const first = text.charCodeAt(at - 1);
    const second = text.charCodeAt(at);
    if (isDigit(first) && isDigit(second)) continue;
    pairs++;
    const isSpelling = isLetter(first) && isLetter(second) && (isUpper(first) || !isUpper(second));
    if (!isSpelling || COMMON_PAIRS[letterPair(first, second)] === 0) rough++;
  }
  return rough >= pairs * RANDOM_SHARE ? rough : 0;
}

export const hasBothCases = (text: string): boolean => /[a-z]/.test(text) && /[A-Z]/.test(text);

const WORD = /^(?:\d{1,8}|[A-Za-z]{1,30}\d{0,2}|[a-z\d]{1,7}|[A-Z\d]{1,6})$/;

/** Words, short numbers and the punctuation of names: `home.title`, `DB_HOST`, `CriticalAddonsOnly`, `My Library`. */
export function isWordy(text: string): boolean {
  if (text.length > 300 || /[^\w .:/,@-]/.test(text)) return false;
  // People write a name in capitals or not, and do not mix the two.
  if (/[A-Z]{6}/.test(text) && /[a-z]/.test(text)) return false;
  return text.split(/[^A-Za-z\d]+/).every((word) => word === '' || (WORD.test(word) && roughness(word) < 6));
}

/** One string that spells nothing. Of a URL, only what follows the host counts. */
export function isOpaque(value: string): boolean {
  const rest = value.replace(/^[a-z]{2,10}:\/\/[^/?]*/, '');
  if (rest.length < 8 || /\s|\[REDACTED|\$\{|\{\{|^\$[a-z_]/i.test(rest)) return false;
  return !isWordy(rest === value ? rest : rest.replace(/[?&=#]/g, '/'));
}
