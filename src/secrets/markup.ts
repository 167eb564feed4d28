/** Finds secrets in XML, where the telling name may be an element's, an attribute's value, or a sibling's text. */
import { maskSpans, matchAt, type Span } from './mask.ts';
import { isSecretPair } from './names.ts';
import { isValueField } from './rules.ts';

const TAG =
  /<([A-Za-z][\w:.-]{0,100})((?:\s{1,80}[\w:.-]{1,100}=(?:"[^"<]{0,4000}"|'[^'<]{0,4000}')){0,40})\s{0,80}(\/?)>/g;
const ATTRIBUTE = /([\w:.-]+)=(?:"([^"]*)"|'([^']*)')/g;
const CONTENT = /\s{0,80}<!\[CDATA\[(?:[^\]<]|\](?!\]>)|<(?!!\[)){0,8000}\]\]>|[^<]{0,8000}(?=<\/)/y;
/** Elements whose text names the next one, as in Hadoop's properties and Apple's lists. */
const NAMING_TAG = /^(?:name|key)$/i;

export function maskMarkup(text: string): string {
  if (!text.includes('</') && !text.includes('/>')) return text;
  const spans: Span[] = [];
  let sibling = '';
  for (const { 0: whole, 1: tag = '', 2: attributes = '', 3: isEmpty, index } of text.matchAll(TAG)) {
    const all = [...attributes.matchAll(ATTRIBUTE)].map(
      ({ 0: source, 1: name = '', 2: double, 3: single, index: at }) => {
        const value = double ?? single ?? '';
        return { name, value, end: index + 1 + tag.length + at + source.length - 1 };
      },
    );
    const named = all.find(({ name }) => /^(?:name|key|id)$/i.test(name))?.value ?? '';
    const names = [tag.slice(tag.indexOf(':') + 1), named, /^(?:value|string)$/i.test(tag) ? sibling : ''];
    const isSecret = (value: string): boolean => names.some((name) => isSecretPair(name, value));
    for (const { name, value, end } of all)
      if (isValueField(name) && isSecret(value)) spans.push([end - value.length, end]);
    const content = isEmpty ? undefined : contentAt(text, index + whole.length);
    const value = content ? text.slice(...content) : '';
    sibling = NAMING_TAG.test(tag) ? value : '';
    if (content && isSecret(value)) spans.push(content);
  }
  return maskSpans(text, spans);
}

function contentAt(text: string, at: number): Span | undefined {
  const content = matchAt(CONTENT, text, at);
  if (content === undefined) return undefined;
  const opening = /^\s*(?:<!\[CDATA\[)?/.exec(content)?.[0] ?? '';
  const end = opening.endsWith('[') ? content.length - 3 : content.trimEnd().length;
  return end > opening.length ? [at + opening.length, at + end] : undefined;
}
