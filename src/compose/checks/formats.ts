// What a single value must look like.

import { isImageId, parseImage } from '../../base/image-reference.ts';
import { mountFields } from '../merge.ts';

export interface Format {
  /** Completes "must be …". */
  readonly wanted: string;
  test(text: string): boolean;
  /** A later Compose may take more. */
  readonly mayGrow?: boolean;
  /** Only what a variable gives is converted. Written out, it must have no quotes. */
  readonly needsVariable?: boolean;
}

const matching = (pattern: RegExp, wanted: string): Format => ({ wanted, test: (text) => pattern.test(text) });

export const oneOf = (...words: string[]): Format => ({
  wanted: `one of ${words.join(', ')}`,
  test: (text) => words.includes(text),
  mayGrow: true,
});

export const ANY_TEXT: Format = { wanted: 'text', test: () => true };
export const BOOLEAN = matching(/^(true|false|y|yes|on|n|no|off)$/i, 'true or false');
export const INTEGER = matching(/^[-+]?\d+$/, 'a whole number');
export const COUNT = matching(/^\+?\d+$/, 'a whole number, 0 or more');
export const NUMBER = matching(/^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i, 'a number');
export const OCTAL = matching(/^[0-7]+$/, 'an octal mode, such as 0440');
export const DEVICE_COUNT = matching(/^(all|[-+]?\d+)$/i, 'a whole number or all');
export const SIZE = matching(
  /^\+?(\d+(\.\d*)?|\.\d+)(e\d+)? ?(b|[kmgtp](i?b)?)?$/i,
  'a size such as 512m or 2g (not 512Mi)',
);
export const LOOSE_CONTAINER_NAME = matching(/[a-z\d][\w.-]/i, 'two or more letters, digits, _, . or -');
export const CONTAINER_NAME = matching(/^\/?[a-z\d][\w.-]+$/i, LOOSE_CONTAINER_NAME.wanted);
export const HOST_ENTRY = matching(/^[^:=]+(=|:[^=]*$)/, 'name=address or name:address');
export const ENVIRONMENT_ENTRY = matching(/^(?![^=]*\s(=|$))/, 'NAME=value, with no space before the =');
export const DEVICE = matching(/^[^:]*(:[^:]*){0,2}$/, 'host:container:permissions, or in the long form');
export const RESTART = matching(
  /^((no|none|never|always|any|unless-stopped|on-failure)(:.*)?)?$/,
  'no, always, unless-stopped or on-failure',
);
export const PULL_POLICY: Format = {
  ...matching(
    /always|never|build|if_not_present|missing|refresh|daily|weekly|every_\d+[wdhms]/,
    'always, never, missing, build, daily, weekly or every_12h',
  ),
  mayGrow: true,
};
export const SWARM_VERSION: Format = {
  ...matching(/^(3(\.(\d|1[0-3]))?)?$/, 'from "3" to "3.13" on Swarm, or left out'),
  mayGrow: true,
};

const duration = (units: string, wanted: string): Format =>
  matching(new RegExp(`^[-+]?(0|((\\d+(\\.\\d*)?|\\.\\d+)(ns|[uµμ]s|ms|[${units}]))+)$`), wanted);
export const DURATION = duration('smhdw', 'a duration with a unit, such as 30s or 1m30s');
export const SWARM_DURATION = duration('smh', 'a duration in s, m or h, such as 30s or 1m30s');

export const IMAGE: Format = {
  wanted: 'an image such as nginx:1.27, with its name in lower case',
  test: (text) => text === '' || isImageId(text) || parseImage(text) !== undefined,
};

export const MOUNT: Format = {
  wanted: 'source:target or source:target:options, with no part empty',
  test(text) {
    const fields = mountFields(text);
    return fields.length <= 3 && !fields.includes('');
  },
};

export const ADDRESS: Format = {
  wanted: 'an IP address',
  test: (text) =>
    text.includes(':')
      ? URL.canParse(`http://[${text}]`)
      : /^((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.(?!$)|$)){4}$/.test(text),
};

const HIGHEST_PORT = 65_535;

/** How many ports a number or a range names. Undefined when it is neither. */
function portCount(text: string): number | undefined {
  const [, from, to = from] = /^(\d+)(?:-(\d+)(?:-.*)?)?$/.exec(text) ?? [];
  return Number(from) <= Number(to) && Number(to) <= HIGHEST_PORT ? Number(to) - Number(from) + 1 : undefined;
}

export const PORT_RANGE: Format = {
  wanted: `a port up to ${HIGHEST_PORT}`,
  test: (text) => text === '' || portCount(text) !== undefined,
};

export const PORT: Format = {
  wanted: `[address:]host:container[/udp], with ports from 1 to ${HIGHEST_PORT} and ranges of equal length`,
  test(text) {
    const fields = text.split(':');
    const [target = '', protocol] = (fields.pop() ?? '').split(/\/(.*)/s);
    const published = fields.pop() ?? '';
    const address = fields.join(':').replace(/^\[(.*)\]$/, '$1');
    const [inside, outside] = [portCount(target), published ? portCount(published) : portCount(target)];
    const isPaired = inside !== undefined && outside !== undefined && (inside === 1 || inside === outside);
    return (
      isPaired &&
      Number.parseInt(target, 10) > 0 &&
      /^(tcp|udp|sctp|)$/i.test(protocol ?? '') &&
      (!address || ADDRESS.test(address))
    );
  },
};

/** Compose splits a command into words itself, and reads no further than a shell operator outside quotes. */
export const COMMAND_LINE: Format = {
  wanted: 'a command with its quotes closed and its brackets in quotes, or a list',
  test(text) {
    const bare = text.replace(/\\.|'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"/gs, '_');
    // Substitutions nest in ways that are not worth judging, so they pass.
    const [first = ''] = /\$\(|["'`();&|<>\\]/.exec(bare) ?? [];
    return !/^["'(\\]/.test(first);
  },
};
