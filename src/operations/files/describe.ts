// Files in a person's words.

import { age, bytes } from '../../output/format.ts';
import { oneLine } from '../../output/plain.ts';
import type { Entry } from './disks/disk.ts';
import type { Place, Spot } from './places/place.ts';

const modeOf = ({ mode }: Entry): string => mode.toString(8).padStart(3, '0');
const ownerOf = ({ owner }: Entry): string | undefined => owner && `${owner.uid}:${owner.gid}`;

export const nameOf = (place: Place, { entry }: Spot, asked: string): string =>
  `${asked}${entry.path === asked ? '' : ` (which leads to ${entry.path})`} in ${place.label}`;

export function factsOf({ entry, mount }: Spot, traits: readonly string[] = []): string {
  const [owner, changed] = [ownerOf(entry), age(entry.modifiedAt)];
  return [
    entry.kind === 'file' && bytes(entry.size),
    `mode ${modeOf(entry)}`,
    owner && `owner ${owner}`,
    changed && `changed ${changed} ago`,
    ...traits,
    mount && mount.kind !== 'memory' && mount.kind !== 'secret' && `from the ${mount.source}`,
  ]
    .filter(Boolean)
    .join(', ');
}

export const LISTING_HEADER = 'name\tkind\tsize\tmode\towner\tchanged';

export function listingRow(entry: Entry): string {
  const { path, kind, size, link, modifiedAt } = entry;
  if (kind === 'missing') return oneLine(path);
  const name = oneLine(link ? `${path} -> ${link}` : path);
  return [name, kind, kind === 'file' ? bytes(size) : '', modeOf(entry), ownerOf(entry), age(modifiedAt)].join('\t');
}
