// Two stacks' differences in words. A is the first stack and B the second.

import { shortImage } from '../../../base/image-reference.ts';
import type { Both, Marks } from '../../../compose/compare.ts';
import { differs, forBoth, inBoth, marksOf } from '../../../compose/compare.ts';
import type { Values } from '../../../compose/interpolation.ts';
import { some } from '../../../output/format.ts';
import { oneLine, withoutControls } from '../../../output/plain.ts';
import { shortCommit, shortReference } from '../../../portainer/stacks/git.ts';
import { maskEnvValue } from '../../../secrets/env.ts';
import type { Policy } from '../../../secrets/mask.ts';
import { containsMask } from '../../../secrets/mask.ts';
import { maskText } from '../../../secrets/text.ts';
import { isSameRelease } from '../runtime/report.ts';
import type { ServiceImage, Side } from './compare-side.ts';
import { imageOf, isNamedAlike } from './compare-side.ts';
import { stackVerdict } from './list.ts';

export interface Line {
  readonly text: string;
  readonly isDifference: boolean;
  readonly isUnknown?: boolean;
}

const MOST_EQUAL = 30;

/** Each line is masked in parts, as masking it whole would take the word after a secret's name for its value. */
export function comparisonLines(sides: Both<Side>, policy: Policy, isFull: boolean): Line[] {
  const mask = (text: string): string => maskText(oneLine(withoutControls(text)), policy);
  const marked = (title: string, marks: Marks, shown: (name: string) => string = mask): Line[] => {
    const parts = [
      ['different', marks.different.map(shown).join(', ')],
      ['only in A', marks.onlyFirst.map(mask).join(', ')],
      ['only in B', marks.onlySecond.map(mask).join(', ')],
      ['set outside the file, not compared', marks.unknown.map(mask).join(', ')],
      ['equal', some(marks.equal.map(mask), isFull ? marks.equal.length : MOST_EQUAL)],
    ].flatMap(([word, names]) => (names ? `${word}: ${names}` : []));
    return parts.length > 0
      ? [
          {
            text: `${mask(title)} - ${parts.join('; ')}`,
            isDifference: differs(marks),
            isUnknown: marks.unknown.length > 0,
          },
        ]
      : [];
  };
  const withValues = (values: Both<Values>) => (name: string) => {
    const shown = forBoth(values, (each) => maskEnvValue(name, each.get(name) ?? '', policy));
    if (containsMask(shown)) return mask(name);
    return `${mask(name)} (${sideBySide(forBoth(shown, (value) => JSON.stringify(value.slice(0, 100))))})`;
  };
  const contrast = ([title, values]: readonly [string, Both<string>]): Line => ({
    text: `${mask(title)} - ${sideBySide(forBoth(values, mask))}`,
    // How well a stack runs is worth saying, and is not part of what it is.
    isDifference: title !== 'status',
  });
  const images = forBoth(sides, (side) => side.images);
  const services = marksOf(images);
  const imageRows = inBoth(images).map(([name, both]) => ({ name, texts: imageTexts(both) }));
  const equalImages = imageRows.flatMap(({ name, texts }) => (texts ? [] : name));
  const records = inBoth(forBoth(sides, recordOf));
  const commit = records.find(([name, [a, b]]) => name === 'git commit' && a === b && a !== 'none')?.[1][0];
  return [
    ...marked('services', { ...services, different: [], equal: [] }),
    ...imageRows.flatMap(({ name, texts }) => (texts ? contrast([`image of ${name}`, texts]) : [])),
    ...marked('images', { different: [], onlyFirst: [], onlySecond: [], unknown: [], equal: equalImages }),
    ...inBoth(forBoth(sides, ({ contents }) => contents.values)).flatMap(([title, values]) =>
      marked(title, marksOf(values), title.startsWith('Secret/') && !policy.expose ? mask : withValues(values)),
    ),
    ...inBoth(forBoth(sides, ({ contents }) => contents.settings)).flatMap(([title, settings]) =>
      marked(title, { ...marksOf(settings), equal: [] }),
    ),
    ...[...inBoth(forBoth(sides, replicasOf)), ...records].filter(([, [a, b]]) => a !== b).map(contrast),
    ...(commit ? [{ text: `git commit - both ${commit}`, isDifference: false }] : []),
  ];
}

const sideBySide = ([a, b]: Both<string>): string => `A ${a} | B ${b}`;

/** Undefined when both have the same image, in the file and running. */
function imageTexts(images: Both<ServiceImage>): Both<string> | undefined {
  const [a, b] = forBoth(images, imageOf);
  if (isNamedAlike(...forBoth(images, ({ declared = '' }) => declared)) && isSameRelease(a, b)) return undefined;
  return forBoth(images, (image) => {
    const { reference, id, digest } = imageOf(image);
    const name = shortImage(reference) || 'none';
    const identity = a.id && b.id ? id : (digest ?? id);
    const details = [
      isNamedAlike(a.reference, b.reference) && identity && shortImage(identity),
      !image.running && 'not running',
      image.written && image.written !== name && `written ${image.written}`,
      image.declared &&
        image.declared !== image.written &&
        image.declared !== reference &&
        `which gives ${image.declared}`,
    ].filter(Boolean);
    return details.length > 0 ? `${name} (${details.join(', ')})` : name;
  });
}

const replicasOf = ({ states = [] }: Side): Map<string, string> =>
  new Map(states.flatMap(({ name, instance, wanted }) => (instance ? [[`replicas of ${name}`, String(wanted)]] : [])));

/** What Portainer keeps beside the file. */
function recordOf({ stack, states, source }: Side): Map<string, string> {
  const git = stack.GitConfig;
  const record = {
    type: source.type,
    status: states && stackVerdict(stack, states).status,
    namespace: stack.Namespace || undefined,
    prune: stack.Option?.Prune ? 'on' : 'off',
    'git repository': git?.URL ?? 'none',
    'git reference': git ? shortReference(git.ReferenceName ?? '') : 'none',
    'git commit': git ? shortCommit(git.ConfigHash) : 'none',
    'git files': git ? [git.ConfigFilePath, ...(stack.AdditionalFiles ?? [])].join(', ') : undefined,
    auto_update: git ? stack.AutoUpdate?.Interval || 'off' : undefined,
  };
  return new Map(Object.entries(record).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])));
}
