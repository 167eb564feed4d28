// Go's YAML parser, which Portainer uses, lets quotes and brackets go on at any indentation. Ours does not.

const VALUE_START = /^([ \t]*(?:- +)*)(?:[^\s#"'[{][^\n#]*?: +)?(?:[&!]\S+ +)*(["'[{|>])/gm;
const FLOW_TOKEN = /(?<![^\s,:[{])(?:"[^"\\]*(?:\\.[^"\\]*)*"|'[^']*(?:''[^']*)*')|(?<=\s)#[^\n]*|[[\]{}]/gs;

/** The file with each quoted or bracketed value on one line. Every character keeps its offset. */
export function unfolded(file: string): string {
  const starts = new RegExp(VALUE_START);
  let result = '';
  for (let match = starts.exec(file); match; match = starts.exec(file)) {
    const [, lead = '', opener = ''] = match;
    const start = starts.lastIndex - 1;
    if ('|>'.includes(opener)) {
      starts.lastIndex = blockEnd(file, start, match[0].includes(': ') ? lead.length : lead.lastIndexOf('-'));
      continue;
    }
    const value = onOneLine(file, start);
    if (value === undefined) return file;
    result += file.slice(result.length, start) + value;
    starts.lastIndex = result.length;
  }
  return result + file.slice(result.length);
}

function blockEnd(file: string, start: number, indent: number): number {
  const outdented = new RegExp(`\\n {0,${Math.max(indent, 0)}}\\S`, 'g');
  outdented.lastIndex = start;
  return outdented.exec(file)?.index ?? file.length;
}

/** Undefined when the value is never closed. */
function onOneLine(file: string, start: number): string | undefined {
  const tokens = new RegExp(FLOW_TOKEN);
  tokens.lastIndex = start;
  let [value, depth] = ['', 0];
  for (let match = tokens.exec(file); match; match = tokens.exec(file)) {
    const [token] = match;
    if (!value && match.index !== start) break;
    if ('[{'.includes(token)) depth++;
    if (']}'.includes(token)) depth--;
    value += file.slice(start + value.length, match.index) + (token.startsWith('#') ? ' '.repeat(token.length) : token);
    if (depth === 0) return value.replace(/[\r\n]/g, ' ');
  }
  return undefined;
}
