// What the names in stacks, exclude and images stand for.
import { refuse } from '../../base/errors.ts';
import { canonicalImage, parseImage, requireImage } from '../../base/image-reference.ts';
import { isSameName, nearest } from '../../base/names.ts';
import { withRepository } from '../../compose/images.ts';
import type { Values } from '../../compose/interpolation.ts';
import { looksLikeDatabase } from '../../model/databases.ts';
import { some } from '../../output/format.ts';
import type { Member, Unit } from './inventory.ts';

export const namesTag = (name: string): boolean => /:[\w.-]+$/.test(name.trim());

/** By its repository or the last parts of it, as sonarr for lscr.io/linuxserver/sonarr. With a tag, only that tag. */
function isImageNamed(image: string, name: string): boolean {
  const [has, wanted] = [parseImage(image), parseImage(name.trim()) ?? parseImage(name.trim().toLowerCase())];
  if (!has || !wanted) return false;
  return `/${has.name}`.endsWith(`/${wanted.name}`) && (!namesTag(name) || has.tag === wanted.tag);
}

function membersNamed(units: readonly Unit[], name: string): Member[] {
  return units.flatMap(({ subject, members }) =>
    members.filter(
      (member) =>
        [member.name, `${subject.name}/${member.name}`, ...member.aliases].some((each) => isSameName(each, name)) ||
        isImageNamed(member.image, name),
    ),
  );
}

const unitsNamed = (units: readonly Unit[], name: string): Unit[] =>
  units.filter(({ subject }) => isSameName(subject.name, name));

const namesIn = (units: readonly Unit[]): string[] =>
  units.flatMap(({ subject, members }) => [
    subject.name,
    ...members.flatMap(({ name, image }) => [name, parseImage(image)?.name.split('/').at(-1) ?? name]),
  ]);

function refuseUnmatched(argument: string, name: string, what: string, known: readonly string[]): never {
  const near = nearest(name, known);
  return refuse(
    `"${name.slice(0, 100)}" in ${argument} matches no ${what}.${near.length > 0 ? ` Nearest: ${near.join(', ')}.` : ''}`,
    'Nothing was changed. Use an exact name from stack_list, container_list or image_updates.',
  );
}

export function chosenUnits(units: readonly Unit[], names: readonly string[] | undefined): readonly Unit[] {
  if (!names?.length) return units;
  const known = units.map(({ subject }) => subject.name);
  const chosen = new Set(
    names.flatMap((name) => {
      const found = unitsNamed(units, name);
      return found.length > 0 ? found : refuseUnmatched('stacks', name, 'Docker stack or standalone container', known);
    }),
  );
  return units.filter((unit) => chosen.has(unit));
}

/** Sparing one too many costs less than upgrading one. */
const isDatabase = ({ name, image, running }: Member): boolean =>
  looksLikeDatabase(
    name,
    image,
    running?.container?.Ports?.map(({ PrivatePort }) => PrivatePort),
  );

/** A name spares all that it could mean. */
export function excludedMembers(units: readonly Unit[], names: readonly string[] = []): Set<Member> {
  return new Set(
    names.flatMap((name) => {
      const isKind = /^databases$/i.test(name.trim());
      const whole = unitsNamed(units, name);
      const single = [
        ...membersNamed(units, name),
        ...(isKind ? units.flatMap(({ members }) => members.filter(isDatabase)) : []),
      ];
      if (whole.length + single.length === 0 && !isKind)
        refuseUnmatched('exclude', name, 'stack, service, container or image', namesIn(units));
      return [...whole.flatMap(({ members }) => members), ...single];
    }),
  );
}

export interface NewImage {
  /** The left side of its entry. */
  readonly name: string;
  readonly image: string;
}

/** The image that each match is to get. One entry may cover only one repository, since many a service is called web. */
export function newImages(
  units: readonly Unit[],
  images: Values,
  excluded: ReadonlySet<Member>,
): Map<Member, NewImage> {
  const wanted = new Map<Member, NewImage>();
  for (const [name, given] of images) {
    const members = membersNamed(units, name);
    if (members.length === 0) refuseUnmatched('images', name, 'image, service or container', namesIn(units));
    const meant = members.filter((member) => member.running && !excluded.has(member));
    const repositories = new Set(meant.map(({ image }) => parseImage(image)?.name ?? image));
    if (repositories.size > 1)
      refuse(
        `"${name}" in images matches different images: ${some([...repositories])}. Nothing was changed.`,
        'Put the whole name of the one that you mean before the =, or narrow it with stacks or exclude.',
      );
    for (const member of members) {
      const [image, other] = [withRepository(given.trim(), member.image), wanted.get(member)];
      if (meant.includes(member)) requireImage(image);
      if (other && canonicalImage(other.image) !== canonicalImage(image))
        refuse(`"${other.name}" and "${name}" in images both match ${member.name}.`, 'Give one of them.');
      wanted.set(member, { name, image });
    }
  }
  return wanted;
}
