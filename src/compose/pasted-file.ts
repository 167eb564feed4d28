// What was pasted in place of a stack file, or came along with it. No text here repeats any of the file.

import { type Problem, readTree, type Tree } from './tree.ts';

type Sign = readonly [pattern: RegExp, cause: string];

/** Whole texts. The first that matches is the cause. */
const OTHER_TEXTS: readonly Sign[] = [
  [/\0/, 'it holds NUL characters, as UTF-16 text does: send it as UTF-8'],
  [/^[ \t\uFEFF]*(```|~~~)/m, 'it has a Markdown fence: send only the lines between the fences'],
  [/^(<{7}|>{7}) /m, 'it has the markers of a merge conflict: keep one side, and remove them'],
  [
    /^(diff --git |@@ .*@@|\+\+\+ \S|\+ ?services:)/m,
    'it is a diff: send the whole file, or make the change with edits',
  ],
  [/^\s*<(!doctype|html|head|body|pre|div)\b/i, 'it is a web page: send the raw file'],
  [
    /^\s*(https?:\/\/|git@)\S+\s*$/,
    'it is an address: send the text of the file, or give a git repository as repository',
  ],
  [/^\s*\S+\.(ya?ml|json)\s*$/, 'it is a file name: send the text of the file'],
  [/^(?![^\n]*\n\s*\S)[^\n]*:\\n/, 'its line breaks are written as \\n: send real ones'],
  [/\r(?!\n)./, 'its lines end in a carriage return alone: use line feeds'],
  [/^ *\d+[ \t:|→]+(services|apiVersion):/m, 'its lines are numbered: send them without the numbers'],
  [/^> ?(services|apiVersion):/m, 'its lines are quoted with >: send them without it'],
  [
    /^([$>] )?(sudo )?(cat|tee) .*\r?\n(version|services|name|apiVersion):/m,
    'it has a shell command above the file: send only the file',
  ],
];

/** The same, for texts that have no services at all. A stack file may well hold such lines in a script. */
const OTHER_FORMATS: readonly Sign[] = [
  [
    /^[ \t\uFEFF]*([$#>] )?(sudo )?(docker|podman)( container| service)? (run|create)\b/m,
    'it is a docker run command: write it as a Compose file, with the image and its options under services: and a name',
  ],
  [
    /^[ \t\uFEFF]*([$>] )?(sudo )?(docker|docker-compose|podman|kubectl|helm|curl|wget|git) /m,
    'it is a shell command: send the text of the stack file',
  ],
  [/^\uFEFF?FROM +\S/m, 'it is a Dockerfile: build and push the image, then send a Compose file that names it'],
  [
    /^\s*(#[^\n]*\n\s*)*(export +)?[A-Za-z_][\w.]* ?=/,
    'it is a .env file: give it as set_env, with a Compose file as content',
  ],
  [/"HostConfig"\s*:/, 'it is the output of docker inspect: write a Compose file for that container'],
];

/** Characters that look harmless, on the line of a problem. */
const STRAY_CHARACTERS: readonly Sign[] = [
  [
    /^[ -]*[\u00A0\u2000-\u200A\u202F\u3000]|:[\u00A0\u202F]/,
    'a no-break space, as a web page leaves: use plain spaces',
  ],
  [/[\u200B-\u200F\u2060]|.\uFEFF/, 'an invisible character: type the line again'],
  [/^ *\t/, 'a tab as indentation: use spaces'],
  [/[“”„‘’]/, 'typographic quotes: use straight ones'],
  [/^\s*[–—•] /, 'a typographic dash or bullet: use a plain -'],
  [/(?<!\$)\{\{ *[\w.]|\{%/, 'a template placeholder that was not filled in: write its value, or ${NAME}'],
];
const NO_BREAK_INDENT = /^[ -]*[\u00A0\u2000-\u200A\u202F\u3000]/m;

const hasKey = (tree: Tree, ...keys: string[]): boolean =>
  tree.roots.some((root) => keys.some((key) => tree.pair(root, key)));

/** Why a text is no stack file at all. Undefined for one that is, whatever else is wrong with it. */
export function pastedFileCause(file: string): Problem | undefined {
  const tree = readTree(file);
  const isStackFile = hasKey(tree, 'services', 'include', 'kind');
  const isReadable = isStackFile && tree.problems.length === 0;
  const hasServices = isStackFile || /^[^\w\r\n]*(services|kind):/m.test(file);
  const signs = [...(isReadable ? [] : OTHER_TEXTS), ...(hasServices ? [] : OTHER_FORMATS)];
  const [, text] = signs.find(([pattern]) => pattern.test(file)) ?? [];
  if (text) return { text };
  // Such a line counts as not indented, so what it breaks can be anywhere.
  const isBroken =
    !isReadable || tree.roots.some((root) => [...tree.entries(root).keys()].some((key) => /^\s/.test(key)));
  const offset = isBroken ? file.search(NO_BREAK_INDENT) : -1;
  return offset < 0 ? undefined : withStrayCharacters([{ text: '', line: tree.lineAt(offset) }], file)[0];
}

/** The problems, each with its cause in its place where its line has a stray character. */
export function withStrayCharacters(problems: readonly Problem[], file: string): Problem[] {
  const lines = file.split('\n');
  return problems.map((problem) => {
    const line = (!problem.path && lines[(problem.line ?? 0) - 1]?.replace(/ #.*/, '')) || '';
    const [, text] = STRAY_CHARACTERS.find(([pattern]) => pattern.test(line)) ?? [];
    return text ? { ...problem, text } : problem;
  });
}

/** A note on new values in typographic quotes. They deploy, but seldom as meant. */
export function typographyNotes(file: string, before: string): string[] {
  const old = new Set(before.split('\n'));
  const index = file.split('\n').findIndex((line) => /^[^#“‘]*(: |- |=)[“‘].*[”’]\s*$/.test(line) && !old.has(line));
  return index < 0 ? [] : [`Line ${index + 1} has a value in typographic quotes, which stay part of the value.`];
}
