/** Where the lines of a text stand, by their indentation. */
import { MASK } from './mask.ts';

const LONGEST_OUTLINE = 12;

/** For each line, the section and the less indented lines that it stands under, as in `services.db.environment`. */
export function outline(lines: readonly string[]): string[] {
  const parents: { indent: number; path: string }[] = [];
  let section = '';
  return lines.map((line) => {
    const content = line.trim();
    if (content === '' || content.startsWith('#')) return parents.at(-1)?.path ?? section;
    const indent = indentation(line);
    while (indent <= (parents.at(-1)?.indent ?? -1)) parents.pop();
    const parent = parents.at(-1)?.path ?? section;
    const label = content.slice(0, 80).replace(/^- +(?:name: *)?|:(?: +[&|>]\S*)?$/g, '');
    if (content === '---') section = '';
    else if (/^\[[\w .:"-]+\]$/.test(content) && !content.includes(MASK)) section = label;
    else if (/^name:/.test(content) && parents.length === 1 && parent.endsWith('metadata'))
      section = label.slice(5).trim();
    if (parents.length < LONGEST_OUTLINE) parents.push({ indent, path: parent === '' ? label : `${parent}.${label}` });
    return parent;
  });
}

/** A list may sit at the indentation of its key, so its dash counts for half a step. */
export function indentation(line: string): number {
  const content = line.replace(/^\uFEFF/, '');
  const indent = content.length - content.trimStart().length;
  return content.startsWith('- ', indent) ? indent + 0.5 : indent;
}
