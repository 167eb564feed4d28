import { MASK } from './mask.ts';

const SHORTEST = 4;
/** Up to this many forms, looking for each in turn beats an index. */
const FEW = 24;

/** Gives the forms that occur in a text. */
type Finder = (text: string) => string[];
const finders = new WeakMap<readonly string[], Finder>();

/** Removes each of `values`, as written or as a program would encode it. */
export function removeValues(text: string, values: readonly string[]): string {
  if (values.length === 0 || text.length < SHORTEST) return text;
  let find = finders.get(values);
  if (!find) {
    find = finderOf([...new Set(values.flatMap(formsOf))]);
    finders.set(values, find);
  }
  const longestFirst = find(text).sort((a, b) => b.length - a.length);
  return longestFirst.reduce((masked, form) => masked.replaceAll(form, MASK), text);
}

function formsOf(value: string): string[] {
  if (value.length < SHORTEST) return [];
  const bytes = Buffer.from(value);
  const lines = value.split(/[\r\n]+/).map((line) => line.trim());
  // A value of several lines is removed line by line, which keeps the line count and survives log prefixes.
  const written = lines.length === 1 ? lines : lines.filter((line) => line.length >= 8 && !line.startsWith('-----'));
  const encoded = [JSON.stringify(value).slice(1, -1), encodeURIComponent(bytes.toString()), bytes.toString('base64')];
  return [...written, ...encoded].filter((form) => form.length >= SHORTEST && !MASK.includes(form));
}

function finderOf(forms: string[]): Finder {
  if (forms.length <= FEW) return (text) => forms.filter((form) => text.includes(form));
  const byStart = new Map<number, string[]>();
  for (const form of forms) {
    const alike = byStart.get(startOf(form, 0));
    if (alike) alike.push(form);
    else byStart.set(startOf(form, 0), [form]);
  }
  return (text) => {
    const found: string[] = [];
    for (let at = 0; at + SHORTEST <= text.length; at++) {
      const alike = byStart.get(startOf(text, at));
      if (alike) for (const form of alike) if (text.startsWith(form, at)) found.push(form);
    }
    return found.length > 1 ? [...new Set(found)] : found;
  };
}

/** A hash of four characters. */
function startOf(text: string, at: number): number {
  const code = (text.charCodeAt(at) << 21) ^ (text.charCodeAt(at + 1) << 14) ^ (text.charCodeAt(at + 2) << 7);
  return (code ^ text.charCodeAt(at + 3)) & 0x3fffffff;
}
