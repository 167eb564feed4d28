// What a search query means, and whether a thing fits it.

import { refuse } from '../../base/errors.ts';
import { parseImage, shortImage } from '../../base/image-reference.ts';
import { includesText } from '../../base/names.ts';
import { compareVersions } from '../../base/versions.ts';
import { isBookkeeping } from '../../model/docker-labels.ts';
import { HIGHEST_PORT } from '../../model/ports.ts';
import { maskData } from '../../secrets/data.ts';
import { type Policy, withConcealed } from '../../secrets/mask.ts';
import { variableEntries } from '../../secrets/own.ts';
import { nameFit, type Thing } from './thing.ts';

export const FIELDS = ['name', 'image', 'port', 'label', 'volume', 'env'] as const;
export type Field = (typeof FIELDS)[number];

export interface Query {
  readonly text: string;
  /** The one field to search, given or plain from the query. Otherwise all are. */
  readonly by?: Field;
  readonly port?: { readonly number: number; readonly protocol?: string };
  readonly versionBelow?: string;
  /** Docker lists no variables, so searching them takes a request for each container. */
  readonly wantsVariables: boolean;
}

const PORT = /^:?(\d+)(?:\/(tcp|udp|sctp))?$/i;
const VERSION = /^v?(\d+(?:\.\d+)*)(?:$|[-_+]|\.[a-z])/i;

export function parseQuery(args: { query: string; by?: Field; version_below?: string }): Query {
  const text = args.query.trim();
  const versionBelow = args.version_below?.trim();
  if (!text) refuse('query is blank.', 'Pass a name, image, port, label, volume or variable name.');
  if (versionBelow !== undefined) {
    if (!VERSION.test(versionBelow)) refuse(`version_below "${versionBelow}" is not a version.`, 'Write it as 1.25.');
    if ((args.by ?? 'image') !== 'image' || /[:@][^/]*$/.test(text))
      refuse('version_below compares the tags of one image.', 'Put only its name in query, such as nginx.');
    return { text, by: 'image', versionBelow, wantsVariables: false };
  }
  const [, digits, protocol] = PORT.exec(text) ?? [];
  const number = Number(digits);
  const isPort = number >= 1 && number <= HIGHEST_PORT;
  const by = args.by ?? (isPort ? 'port' : text.includes('=') ? 'label' : undefined);
  if (by === 'port' && !isPort) refuse(`"${text.slice(0, 50)}" is not a port.`, 'Write it as 8080 or 53/udp.');
  if (by === 'env' && text.includes('='))
    refuse('Variables are searched by name, never by value.', 'Put only the name in query.');
  return {
    text,
    by,
    port: by === 'port' ? { number, protocol: protocol?.toLowerCase() } : undefined,
    wantsVariables: by === 'env' || (!by && /^[A-Z][A-Z\d_]+$/.test(text)),
  };
}

export interface Match {
  readonly field: Field;
  readonly values: readonly string[];
  /** With version_below: how the tag compares. `other` is an image of a similar name. */
  readonly version?: Age | 'other';
}

/** How the thing fits: by the first field that does, or with version_below once for each image. */
export function matchesOf(thing: Thing, query: Query, policy: Policy): Match[] {
  const { versionBelow } = query;
  if (versionBelow)
    return FINDERS.image(thing, query, policy).map((image) => ({
      field: 'image',
      values: [image],
      version: isImageNamed(image, query.text) ? tagAge(parseImage(image)?.tag, versionBelow) : 'other',
    }));
  for (const field of query.by ? [query.by] : FIELDS) {
    const values = FINDERS[field](thing, query, policy);
    if (values.length > 0) return [{ field, values }];
  }
  return [];
}

const FINDERS: Record<Field, (thing: Thing, query: Query, policy: Policy) => string[]> = {
  name: ({ subject }, { text }) => (nameFit(subject, text) ? [subject.name] : []),
  image: ({ images = [] }, { text }) => images.filter((image) => fitsImage(image, text)).map(shortImage),
  port: ({ ports = [] }, { port }) =>
    ports.flatMap((each) =>
      each.port === port?.number && each.protocol === (port.protocol ?? each.protocol) ? each.text : [],
    ),
  label: maskedLabels,
  volume: ({ volumes = [] }, { text }) => volumes.filter((volume) => includesText(volume, text)),
  env: ({ variables = [] }, { text }) => [
    ...new Set(variables.flatMap(([name]) => (includesText(name, text) ? name : []))),
  ],
};

/** As written, or in either of its usual spellings: nginx is also docker.io/library/nginx:latest. */
function fitsImage(image: string, text: string): boolean {
  if (includesText(text.includes('sha256') ? image : shortImage(image), text)) return true;
  const reference = /[/:]/.test(text) ? parseImage(image) : undefined;
  if (!reference) return false;
  const { registry, repository, name, tag = '' } = reference;
  return [`${registry}/${repository}`, `${registry}/${name}`].some((each) => includesText(`${each}:${tag}`, text));
}

/** bitnami/nginx is nginx, but the versions of nginx-exporter are another program's. */
function isImageNamed(image: string, text: string): boolean {
  const [reference, wanted] = [parseImage(image), text.toLowerCase()];
  if (!reference) return true;
  return `/${reference.name}`.endsWith(`/${wanted}`) || reference.name === parseImage(wanted)?.name;
}

type Age = 'older' | 'unknown' | 'not older';

/** A tag such as latest may be any version, and so may 1 when the bound is 1.25. */
export function tagAge(tag: string | undefined, bound: string): Age {
  const [version, limit = ''] = [tag ?? '', bound].map((text) => VERSION.exec(text)?.[1]);
  const isSerial = (text: string): boolean => /^\d{6,}/.test(text);
  if (!version || isSerial(version) !== isSerial(limit)) return 'unknown';
  if (compareVersions(version, limit) >= 0) return 'not older';
  return limit.startsWith(`${version}.`) ? 'unknown' : 'older';
}

function fitsLabel([key, value]: readonly [string, unknown], { text, by }: Query): boolean {
  const equals = text.indexOf('=');
  if (equals > 0)
    return (
      key.toLowerCase() === text.slice(0, equals).toLowerCase() && includesText(String(value), text.slice(equals + 1))
    );
  return (by === 'label' || !isBookkeeping(key)) && (includesText(key, text) || includesText(String(value), text));
}

/** The labels that fit before masking. Only for deciding what to read: a reply must not depend on it. */
export function rawLabels({ labels }: Pick<Thing, 'labels'>, query: Query): [string, string][] {
  return (query.by ?? 'label') === 'label'
    ? Object.entries(labels ?? {}).filter((label) => fitsLabel(label, query))
    : [];
}

/** A label counts only if it still fits once masked, so that a search cannot probe a secret. */
function maskedLabels(thing: Thing, query: Query, policy: Policy): string[] {
  const candidates = rawLabels(thing, query);
  if (candidates.length === 0) return [];
  const secrets = variableEntries([...(thing.variables ?? [])], [thing.subject.name, ...(thing.images ?? [])]);
  const masked = maskData(Object.fromEntries(candidates), withConcealed(policy, secrets)) as Record<string, unknown>;
  // A value is shown only where it is what matched: only then were its container's secrets looked up.
  return Object.entries(masked)
    .filter((label) => fitsLabel(label, query))
    .map(([key, value]) => (includesText(key, query.text) ? key : `${key}=${value}`));
}
