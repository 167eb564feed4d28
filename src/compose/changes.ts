import { Refusal, refuse } from '../base/errors.ts';
import { maskedFileDiff } from '../secrets/diff.ts';
import { maskFile, restoreFile } from '../secrets/file.ts';
import { containsMask, MASK, type Policy } from '../secrets/mask.ts';
import { withEntriesFor } from './add-entries.ts';
import { noEffect, planEnvironment } from './environment.ts';
import { fileAfter } from './heirs.ts';
import { planImages } from './images.ts';
import type { Values } from './interpolation.ts';
import { pastedFileCause, typographyNotes } from './pasted-file.ts';
import { refuseProblems } from './problems.ts';
import type { Wish } from './rewrite.ts';
import { resolveService } from './slots.ts';
import { lineBreakOf } from './splice.ts';
import { Usage } from './usage.ts';
import { type StackSource, variableChanges, withValues } from './variables.ts';

export interface Edit {
  find: string;
  replace: string;
}

/** The arguments that change a stack's file or variables, as `fileChangeInputs` parses them. */
export interface FileChanges {
  content?: string;
  edits?: Edit[];
  images?: Values;
  set_env?: Values;
  unset_env?: string[];
  services?: string[];
}

export interface ChangedSource extends StackSource {
  /** For the user: where each variable goes, and what had no effect. They hold no value. */
  notes: string[];
  /** The names that were set, and that nothing reads. */
  unread: string[];
}

/**
 * Applies `content`, then `edits`, then `images` and the variables. Every other byte and variable stays, and no mask
 * is left in the result. Follow it with `checkSource`, which says whether the result would deploy.
 */
export function applyChanges(stored: StackSource, changes: FileChanges, policy: Policy): ChangedSource {
  return changeAll(stored, changes, policy).changed;
}

function changeAll(
  stored: StackSource,
  changes: FileChanges,
  policy: Policy,
): ReturnType<typeof changeText> & { changed: ChangedSource } {
  try {
    const { source, sent } = changeText(stored, changes, policy);
    const changed = changeValues(source, changes);
    const notes = sent === undefined ? [] : typographyNotes(source.file, stored.file);
    return { source, sent, changed: { ...changed, notes: [...changed.notes, ...notes] } };
  } catch (error) {
    // In text that is no stack file, a mask or a service cannot be found, which is not the cause.
    const cause = error instanceof Refusal && pastedFileCause(changes.content ?? stored.file);
    if (cause) refuseProblems([cause]);
    throw error;
  }
}

/** `sent` is the file as the caller wrote it, masks and all. It is undefined when they sent no text. */
function changeText(
  stored: StackSource,
  { content, edits }: FileChanges,
  policy: Policy,
): { source: StackSource; sent?: string } {
  const sent = edits?.length ? applyEdits(content ?? maskFile(stored.file, policy), edits) : content;
  return { sent, source: sent === undefined ? stored : { ...stored, file: restoreFile(sent, stored.file, policy) } };
}

function changeValues(given: StackSource, changes: FileChanges): ChangedSource {
  const names = environmentChanges(given, changes);
  const scope = changes.services?.length
    ? new Set(changes.services.map((name) => resolveService(given, name)))
    : undefined;
  const set = [...names].flatMap(([name, value]) => (value === null ? [] : name));
  const source = scope ? withEntriesFor(given, set, scope) : given;
  const kept = [...(changes.set_env?.keys() ?? [])].filter((name) => !names.has(name));
  const images = planImages(source, changes.images ?? new Map());
  const environment = planEnvironment(source, names, scope);
  const contested = [...images.variables].find(([name, value]) => names.has(name) && names.get(name) !== value);
  if (contested) refuse(`images and the variable ${contested[0]} ask for different images.`, 'Give only one of them.');
  const wish: Wish = (slot) => (slot.name === undefined ? images : environment).wish(slot);
  const variables = new Map([...images.variables, ...environment.variables]);
  return {
    ...source,
    file:
      names.size + (changes.images?.size ?? 0) > 0
        ? fileAfter(source, wish, { picks: (name) => names.has(name), isForAll: !scope })
        : source.file,
    variables: source.variables && withValues(source.variables, variables, source.type),
    unread: environment.unread,
    notes: [
      ...images.notes,
      ...environment.unread.map((name) => noEffect(name, source.type)),
      ...environment.notes,
      ...kept.map((name) => `${name} was sent back as its mask, so it was left as it is.`),
    ],
  };
}

/**
 * `applyChanges`, with `lines`: the masked diff of the file, then a line for each variable. A name in `set_env` shows
 * as set, and its lines in the file are left out, whether it changed or not: otherwise a dry run could test a guess.
 */
export async function applyAndDescribe(
  stored: StackSource,
  changes: FileChanges,
  policy: Policy,
): Promise<ChangedSource & { lines: string[] }> {
  const { source, sent, changed } = changeAll(stored, changes, policy);
  const shown = changes.set_env?.size ? changeValues(source, { ...changes, set_env: undefined }) : changed;
  const diff = await maskedFileDiff(stored.file, shown.file, policy, sent);
  const set = [...(changes.set_env ?? [])].flatMap(([name, value]) =>
    containsMask(value) ? [] : `variable ${name}: set`,
  );
  return {
    ...changed,
    lines: [...(diff ? [diff] : []), ...variableChanges(stored.variables, shown.variables), ...set],
  };
}

export async function describeChanges(stored: StackSource, changes: FileChanges, policy: Policy): Promise<string[]> {
  return (await applyAndDescribe(stored, changes, policy)).lines;
}

export function applyEdits(masked: string, edits: Edit[]): string {
  const withLineBreaks = (text: string): string => text.replace(/\r?\n/g, lineBreakOf(masked));
  return edits.reduce((text, edit, index) => {
    const find = text.includes(edit.find) ? edit.find : withLineBreaks(edit.find);
    const at = matchOf(text, find, index);
    return text.slice(0, at) + withLineBreaks(edit.replace) + text.slice(at + find.length);
  }, masked);
}

/** Where the find text of the edit at `index` is. It must be there once. */
export function matchOf(text: string, find: string, index: number): number {
  const parts = find ? text.split(find) : [text];
  if (parts.length === 1)
    refuse(
      `Edit ${index + 1}: its find text is not in the file.`,
      `Copy it exactly from the file as shown, ${MASK} included.${text.includes(MASK) ? ' A masked variable is changed with set_env.' : ''}`,
    );
  if (parts.length > 2)
    refuse(
      `Edit ${index + 1}: its find text is in the file ${parts.length - 1} times.`,
      'Include a neighbouring line, so that it matches once.',
    );
  return text.indexOf(find);
}

/** Each name with its new value, or null to unset it. A mask sent back for a name that exists means "keep it". */
function environmentChanges(
  source: StackSource,
  { set_env = new Map(), unset_env = [] }: FileChanges,
): Map<string, string | null> {
  const changes = new Map<string, string | null>(unset_env.map((name) => [name, null]));
  const stored = new Set(source.variables?.map(({ name }) => name));
  let usage: Usage | undefined;
  for (const [name, value] of set_env) {
    if (changes.has(name)) refuse(`${name} is in both set_env and unset_env.`, 'Give it in one of them.');
    if (value.includes('\0')) refuse(`The value of ${name} holds a NUL character.`, 'A variable cannot; remove it.');
    if (!containsMask([name, value])) {
      changes.set(name, value);
      continue;
    }
    usage ??= new Usage(source, set_env.keys(), true);
    const exists = stored.has(name) || usage.entriesNamed(name).length > 0;
    if (value !== MASK || !exists)
      refuse(
        `The value of ${name} holds ${MASK}, which is a mask and not a value.`,
        'Send the real value, or leave the name out to keep it.',
      );
  }
  return changes;
}
