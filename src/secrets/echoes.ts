/** Blanks the target's variables where its output repeats them by name, as `env` and many a start-up banner do. */
import { concealedOf } from './concealed.ts';
import { MASK, maskSpans, matchAt, type Policy, type Span } from './mask.ts';
import { isPlain, shownPart } from './plain.ts';
import { isPublicName } from './rules.ts';

const ASSIGNMENT = /(?<![\w.-])([\w.-]{1,200})(\\?["']?[ \t]{0,40}(?:=>?|:)[ \t]{0,40}(?:\\?["'])?)/g;
const LINE_START = /(?<=(?:^|\n)(?:export |declare -x )?)/y;
const VALUE_END = /\\?["']|[,;)\]}]|\.?(?:\s|$)/y;
const LINE = /[^\r\n]*/y;

/** As it is, and as JSON, sh and bash quote it. */
function writtenForms(value: string): string[] {
  if (!/["'\\$`\n]/.test(value)) return [value];
  const quoted = [`'"'"'`, `'\\''`].map((quote) => value.replaceAll("'", quote));
  return [JSON.stringify(value).slice(1, -1), value.replace(/["\\$`]/g, '\\$&'), ...quoted, value];
}

export function maskEchoes(text: string, policy: Policy): string {
  const { variables } = concealedOf(policy);
  if (variables.size === 0 || !/[=:]/.test(text)) return text;
  const spans: Span[] = [];
  for (const { 0: head, 1: name = '', 2: separator = '', index } of text.matchAll(ASSIGNMENT)) {
    const values = variables.get(name);
    if (!values || isPublicName(name)) continue;
    const isLine = separator.startsWith('=') && matchAt(LINE_START, text, index) !== undefined;
    // The quote or the spaces may be the value's own.
    const starts = [index + head.length, ...(separator.startsWith('=') ? [index + name.length + 1] : [])];
    for (const value of values) {
      // In a sentence, a port or a host is what explains a fault.
      if (value === undefined ? !isLine : !isLine && isPlain(name, value)) continue;
      if (value !== undefined && shownPart(name, value, policy) === value) continue;
      const span = starts.map((at) => valueAt(text, at, value)).find(Boolean);
      if (span) spans.push(span);
    }
  }
  return maskSpans(text, spans);
}

function valueAt(text: string, at: number, value: string | undefined): Span | undefined {
  if (value === undefined) {
    const rest = (matchAt(LINE, text, at) ?? '').replace(/["']$/, '');
    // A script that works the value out holds none.
    return rest === '' || rest === MASK || /^\$[({]/.test(rest) ? undefined : [at, at + rest.length];
  }
  const form = writtenForms(value).find(
    (each) => text.startsWith(each, at) && matchAt(VALUE_END, text, at + each.length) !== undefined,
  );
  return form ? [at, at + form.length] : undefined;
}
