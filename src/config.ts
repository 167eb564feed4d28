import { readFileSync } from 'node:fs';
import envPaths from 'env-paths';
import * as z from 'zod';
import { parseImage } from './base/image-reference.ts';
import { parseSize } from './base/sizes.ts';
import { parseProtected, parseScope } from './base/write-limits.ts';

export const PROFILES = ['BASE', 'DOCKER', 'KUBERNETES', 'GITOPS', 'EXEC', 'FILES', 'EDGE', 'ADMIN', 'RAW'] as const;
export type Profile = (typeof PROFILES)[number];
export const LOG_LEVELS = ['debug', 'info', 'warning', 'error', 'critical'] as const;
export type Variables = Readonly<Record<string, string | undefined>>;

/** A setting that stops the start. Its message is the one line that the user sees. */
export class SettingError extends Error {}

// Each schema is described by what a right value looks like, which becomes the error message.
export const flag = (fallback: boolean): z.ZodType<boolean, string | undefined> =>
  z
    .stringbool({ truthy: ['1', 'true', 'yes'], falsy: ['0', 'false', 'no'] })
    .default(fallback)
    .describe('1 or 0 (true/false and yes/no work too)');

export const wholeNumber = (least: number, most: number, fallback: number): z.ZodType<number> =>
  z.coerce.number().int().min(least).max(most).default(fallback).describe(`${least} to ${most}, such as ${fallback}`);

/** A string that `convert` turns into a value, or rejects by throwing. */
export function converted<T>(convert: (text: string) => T): z.ZodType<T, string> {
  return z.string().transform((text, check) => {
    try {
      return convert(text);
    } catch {
      check.addIssue('invalid');
      return z.NEVER;
    }
  });
}

export const pemFile = converted((path) => {
  const pem = readFileSync(path, 'utf8');
  if (!pem.includes('-----BEGIN ')) throw new Error('not PEM');
  return pem;
});

export const commaList = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean);

function baseUrl(text: string): { origin: string; prefix: string } {
  const url = new URL(text);
  if (!/^https?:$/.test(url.protocol) || url.username || url.password) throw new Error('not a plain http(s) URL');
  return { origin: url.origin, prefix: url.pathname.replace(/(\/api)?\/*$/, '') };
}

function profileSet(text: string): ReadonlySet<Profile> {
  const names = commaList(text.toUpperCase()).flatMap((name) =>
    name === 'ALL' ? PROFILES.filter((profile) => profile !== 'RAW') : name,
  );
  return new Set(['BASE', ...z.array(z.enum(PROFILES)).parse(names)]);
}

/** Files hold more than the API shows, so a read-only server offers them only where FILES itself is named. */
function profilesIn(profiles: ReadonlySet<Profile>, isReadOnly: boolean, named = ''): ReadonlySet<Profile> {
  if (!isReadOnly || commaList(named.toUpperCase()).includes('FILES')) return profiles;
  return new Set([...profiles].filter((profile) => profile !== 'FILES'));
}

const headerValue = z.string().regex(/^[\x20-\x7e]*$/);
// In lower case, so that one of these replaces our own header of that name.
const headerName = z
  .string()
  .regex(/^[\w!#$%&'*+.^`|~-]+$/)
  .toLowerCase();
const headerMap = (text: string): Record<string, string> => z.record(headerName, headerValue).parse(JSON.parse(text));

// Whoever writes one of these means no image of that name.
const SWITCHED_OFF = /^(off|none|0|false|no)$/i;

const settings = {
  PORTAINER_URL: converted(baseUrl).describe("Portainer's address, such as https://portainer.example.com:9443"),
  PORTAINER_API_KEY: headerValue.optional().describe('an access token from My account in Portainer, such as ptr_...'),
  PORTAINER_PROFILES: converted(profileSet)
    .prefault('DOCKER,KUBERNETES,GITOPS,EXEC,FILES')
    .describe(`some of ${PROFILES.join(', ')} and ALL, such as DOCKER,ADMIN`),
  PORTAINER_READ_ONLY: flag(false),
  PORTAINER_EXPOSE_ENV_VALUES: z
    .union([z.string().toLowerCase().pipe(z.literal('plain')), flag(false)])
    .describe('plain, 1 or 0 (true/false and yes/no work too)'),
  PORTAINER_NO_PROXY: flag(false),
  PORTAINER_TLS_VERIFY: flag(true),
  PORTAINER_CA_FILE: pemFile.optional().describe('the path of a readable PEM certificate, such as certs/ca.pem'),
  PORTAINER_HEADERS: converted(headerMap)
    .default({})
    .describe('a JSON object of headers, such as {"CF-Access-Client-Id":"abc"}'),
  PORTAINER_TIMEOUT: z.coerce.number().positive().max(86_400).default(120).describe('seconds, such as 120'),
  PORTAINER_MAX_RESPONSE_CHARS: wholeNumber(500, 10_000_000, 50_000),
  PORTAINER_MCP_STATE_DIR: z.string().default(() => envPaths('portainer-mcp', { suffix: '' }).data),
  PORTAINER_MCP_HISTORY: wholeNumber(0, 1000, 20),
  PORTAINER_MCP_HELPER_IMAGE: z
    .string()
    .refine((image) => SWITCHED_OFF.test(image) || parseImage(image) !== undefined)
    .default('curlimages/curl:8.16.0')
    .transform((image) => (SWITCHED_OFF.test(image) ? undefined : image))
    .describe('an image with a shell, busybox and curl, such as curlimages/curl:8.16.0, or off'),
  PORTAINER_MCP_BACKUP_LIMIT: converted((text) => z.number().parse(parseSize(text)))
    .prefault('1g')
    .describe('a size such as 500m or 1g, or 0'),
  PORTAINER_MCP_WRITE_SCOPE: converted(parseScope)
    .optional()
    .describe(
      'environments, tag:name, group:name, environment/namespace or portainer, with commas between and no *, such as staging,tag:test,cluster/apps',
    ),
  PORTAINER_MCP_PROTECT: converted(parseProtected)
    .optional()
    .describe(
      'plain names of stacks, containers, services, volumes and namespaces, with commas between and * for any text, such as vault,kube-*',
    ),
  PORTAINER_MCP_LOG_LEVEL: z
    .string()
    .toLowerCase()
    .pipe(z.enum(LOG_LEVELS))
    .default('info')
    .describe(LOG_LEVELS.join(', ')),
  PORTAINER_MCP_LOG_FORMAT: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['text', 'json']))
    .default('text')
    .describe('text or json'),
  PORTAINER_MCP_TRANSPORT: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['stdio', 'http']))
    .default('stdio')
    .describe('stdio or http'),
};

/** Reads settings by name. A blank one counts as unset. The error never repeats the value, which may be a secret. */
export function settingReader<Shape extends Record<string, z.ZodType>>(shape: Shape, variables: Variables) {
  return <Name extends keyof Shape & string>(name: Name): z.output<Shape[Name]> => {
    const text = variables[name]?.trim() || undefined;
    const schema = shape[name] as Shape[Name];
    const parsed = schema.safeParse(text);
    if (parsed.success) return parsed.data;
    throw new SettingError(
      `${name} is ${text === undefined ? 'not set' : 'not valid'}. Set it to ${schema.description}.`,
    );
  };
}

/** Programs share the proxy variables, and a name in lower case goes first. */
function sharedVariable(variables: Variables, name: string): { variable: string; value: string } | undefined {
  const spellings = [name.toLowerCase(), name].map((variable) => ({
    variable,
    value: variables[variable]?.trim() ?? '',
  }));
  return spellings.find(({ value }) => value);
}

export type Config = ReturnType<typeof loadConfig>;

export function loadConfig(variables: Variables) {
  const read = settingReader(settings, variables);
  const config = {
    url: read('PORTAINER_URL'),
    apiKey: read('PORTAINER_API_KEY'),
    profiles: profilesIn(read('PORTAINER_PROFILES'), read('PORTAINER_READ_ONLY'), variables.PORTAINER_PROFILES),
    readOnly: read('PORTAINER_READ_ONLY'),
    exposeValues: read('PORTAINER_EXPOSE_ENV_VALUES') === true,
    exposePlainValues: read('PORTAINER_EXPOSE_ENV_VALUES') === 'plain',
    noProxy: read('PORTAINER_NO_PROXY'),
    tlsVerify: read('PORTAINER_TLS_VERIFY'),
    ca: read('PORTAINER_CA_FILE'),
    headers: read('PORTAINER_HEADERS'),
    proxies: {
      http: sharedVariable(variables, 'HTTP_PROXY'),
      https: sharedVariable(variables, 'HTTPS_PROXY'),
      all: sharedVariable(variables, 'ALL_PROXY'),
      except: sharedVariable(variables, 'NO_PROXY'),
    },
    timeoutMs: read('PORTAINER_TIMEOUT') * 1000,
    maxResponseChars: read('PORTAINER_MAX_RESPONSE_CHARS'),
    stateDir: read('PORTAINER_MCP_STATE_DIR'),
    historySize: read('PORTAINER_MCP_HISTORY'),
    helperImage: read('PORTAINER_MCP_HELPER_IMAGE'),
    backupLimit: read('PORTAINER_MCP_BACKUP_LIMIT'),
    writeScope: read('PORTAINER_MCP_WRITE_SCOPE'),
    protect: read('PORTAINER_MCP_PROTECT'),
    logLevel: read('PORTAINER_MCP_LOG_LEVEL'),
    logFormat: read('PORTAINER_MCP_LOG_FORMAT'),
    transport: read('PORTAINER_MCP_TRANSPORT'),
  } as const;
  if (config.transport === 'stdio' && !config.apiKey) {
    throw new SettingError(`PORTAINER_API_KEY is not set. Set it to ${settings.PORTAINER_API_KEY.description}.`);
  }
  return config;
}
