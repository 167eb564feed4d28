import { refuse } from '../base/errors.ts';
import type { Problem } from './tree.ts';

const MOST_LISTED = 5;

export function refuseProblems(problems: readonly Problem[], next = 'Correct it and call again.'): never {
  const lines = problems.map(({ text, line, path }) => {
    const place = [path, line && `line ${line}`].filter(Boolean).join(', ');
    return place ? `${place}: ${text}` : text;
  });
  const distinct = [...new Set(lines)];
  const listed = distinct.slice(0, MOST_LISTED);
  const more = distinct.length > MOST_LISTED ? `; and ${distinct.length - MOST_LISTED} more` : '';
  return refuse(`The file would not deploy: ${listed.join('; ')}${more}.`, `Nothing was changed. ${next}`);
}
