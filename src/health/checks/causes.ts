// From a failure's own words and its neighbours' state to the likely cause.
import { addressesIn, addressText, loggedAddress } from './addresses.ts';
import { type Finding, labelOf, type Peer } from './finding.ts';
import { isFrame, plainLine, readLine, shapeOf } from './log-lines.ts';

export const GATEWAY =
  /(?:connecting to|from|not found in|no live) upstream|upstream timed out|could not be resolved|" 50[24] |"(?:status|DownstreamStatus)": ?50[24]\b|\b502 Bad Gateway|\b504 Gateway/i;
/** A proxy says this of its upstream and goes on, unless nginx cannot find that at its start. */
export const isSurvived = (line: string): boolean => GATEWAY.test(line) && !line.includes('[emerg]');
export const CANNOT_CONNECT =
  /connection (refused|reset|timed out)|ECONNREFUSED|ENOTFOUND|EAI_AGAIN|unreachable|no route to host|no such host|bad address|(could not|can't|cannot|unable to|failed to) (connect|reach|translate host|resolve(?! (placeholder|module|dependenc|service for)))|host not found|name or service not known|i\/o timeout|no database|name resolution|UnknownHostException|unknown \w+ server host|ETIMEDOUT|connect timed out/i;
export const LOGIN_REJECTED =
  /(authentication|login) failed|access denied for|invalid (password|credentials)|WRONGPASS|NOAUTH|no password supplied|ACCESS_REFUSED/i;

/** Of a file that is itself missing, the runtime says "stat". */
export const NO_INTERPRETER = /^exec \/\S+: no such file/;

export const DISK_FULL = 'the disk is full';
const UNREACHED = 'it cannot reach something that it needs';

type Signs = readonly (readonly [sign: RegExp, cause: string])[];

/** Troubles that a program may live with, and that do not pass by themselves. */
const LASTING_SIGNS: Signs = [
  [/no space left|disk quota exceeded/i, DISK_FULL],
  [/too many (connections|clients)|connection slots are reserved/i, 'the database has run out of connections'],
  [/can(no|')t fork|fork: (retry|resource)|unable to create (new )?native thread/i, 'it may start no more processes'],
  [/too many open files/i, 'it has run out of file handles'],
  [/database "?\S+ does not exist|unknown database/i, 'the database that it asks for does not exist'],
  [
    /relation "\S+ does not exist|no such table|table '\S+ doesn't exist/i,
    'a table is missing, as when a migration has not run',
  ],
  [/no pg_hba\.conf entry/i, "the database's pg_hba.conf does not admit it"],
  [/database files are incompatible/i, 'its data is from another major version'],
  [/read-only file system|readonly database/i, 'it writes where its storage is read-only'],
  [/out of memory|OutOfMemoryError|cannot allocate memory/i, 'it ran out of memory'],
  [/x509|certificate (has expired|verify failed)/i, 'a certificate is not trusted'],
  [/permission denied|EACCES|operation not permitted/i, 'it lacks a permission: check its user and mounts'],
];

/** What a log line or a health check may say, and what that means. The first match wins. */
const PROGRAM_SIGNS: Signs = [
  [/exec format error/i, 'the image is for another CPU architecture'],
  [
    NO_INTERPRETER,
    'its command is there, but not what runs it: the script has CRLF line ends, or its shell or loader is missing',
  ],
  [/port is already allocated|address already in use/i, 'its port is taken'],
  [
    /executable file not found|exec:? \S+ .{0,200}no such file|sh: .{0,200}not found/i,
    'its command is not in the image',
  ],
  [LOGIN_REJECTED, 'its credentials are rejected'],
  ...LASTING_SIGNS,
  [CANNOT_CONNECT, UNREACHED],
  [
    /(is|are) (not set|required)|variable \S+ is (undefined|missing|empty)|must be set|missing (required|env)|is not specified|resolve placeholder/i,
    'a required setting is missing',
  ],
  [/is a directory|EISDIR/i, 'a file that it needs is a folder, as Docker makes when the source of a mount is missing'],
  [/no such file or directory|ENOENT/i, 'a file that it needs is missing'],
];

/** The same for what Docker, Compose and Kubernetes say when they cannot start something. */
const ENGINE_SIGNS: Signs = [
  [/no matching manifest|no match for platform/i, 'the image is for another CPU architecture'],
  [/toomanyrequests|too many requests/i, "the registry's rate limit was reached"],
  [
    /pull access denied|no basic auth|authorization failed|unauthorized/i,
    'the image needs registry credentials, or does not exist',
  ],
  [
    /no such image|manifest unknown|(manifest for|image|reference|pull) .{0,600}not found/i,
    'the image or tag does not exist',
  ],
  [/(pull|image|\/v2\/).{0,600}(no such host|connection refused|timeout)/i, 'the registry cannot be reached'],
  [/bind source path does not exist|error (while )?mounting|failed to mount|invalid mount/i, 'a mount is missing'],
  [/error gathering device information/i, 'a device is missing'],
  [/network \S+ (not found|declared as external)/i, 'its network does not exist'],
  [/dependency failed to start/i, 'a service that others wait for did not come up'],
  [/yaml: /i, 'the file is not valid YAML'],
  ...PROGRAM_SIGNS,
];

const ALARMING = /\b(fatal|panic|emerg|crit(ical)?|err(or)?|fail(ed|ure)?|denied)\b|\w(Error|Exception)\b/i;

const firstSign = (signs: Signs, text: string): string | undefined => signs.find(([sign]) => sign.test(text))?.[1];
export const lastingCause = (line: string): string | undefined => firstSign(LASTING_SIGNS, line);
export const isAlarming = (line: string): boolean => ALARMING.test(line) || programCause(line) !== undefined;

export function programCause(line: string): string | undefined {
  const cause = firstSign(PROGRAM_SIGNS, line);
  const address = cause === UNREACHED && loggedAddress(line);
  return address ? `it cannot reach ${addressText(address)}` : cause;
}

export const engineCause = (error = ''): string | undefined => firstSign(ENGINE_SIGNS, error);

/** What an exit code says where the log says nothing. */
export function exitGuess(code: number | undefined): string {
  if (code === 0) return 'its command finishes, and it is started again';
  if (code === 126 || code === 127) return 'its command is missing or cannot be run';
  if (code === 137) return 'it is killed, perhaps for memory';
  return code === 139 ? 'the program crashes (segmentation fault)' : 'the program itself fails';
}

const LINES_WEIGHED = 30;

/** The end of a log without stack frames, and with a run of like lines as its last, so that neither hides the failure. */
export function gist(lines: readonly string[]): string[] {
  const said = lines.filter((line) => !isFrame(line)).map((line) => ({ line, shape: shapeOf(readLine(line)) }));
  return said
    .filter(({ line, shape }, at) => shape !== said[at + 1]?.shape || isAlarming(line))
    .slice(-LINES_WEIGHED)
    .map(({ line }) => plainLine(line));
}

/** Up to `most` lines, in order: the last that sound like a failure, the very last, and what led up to the failure. */
export function tellingLines(lines: readonly string[], most: number): string[] {
  const indexes = [...lines.keys()].reverse();
  const alarming = indexes.filter((at) => isAlarming(lines[at] ?? ''));
  const leading = indexes.filter((at) => at < (alarming.at(-1) ?? 0)).slice(0, 2);
  const chosen = new Set([...new Set([...alarming, ...indexes.slice(0, 1), ...leading, ...indexes])].slice(0, most));
  return lines.filter((_, at) => chosen.has(at));
}

/** The hosts that variables point to, as in DB_HOST=db or postgres://user@db/name. */
export function hostsIn(variables: readonly (readonly [string, string])[]): Set<string> {
  return new Set(addressesIn(variables).map(({ host }) => host));
}

export const isDown = ({ level }: Peer): boolean => level === 'fault' || level === 'idle';

const MOST_BYSTANDERS = 50;

/** The peers that are needed, and others that are down, which a log line may yet point to. */
export function worthKeeping(peers: readonly Peer[]): Peer[] {
  const bystanders = peers.filter((peer) => !peer.isNeeded && isDown(peer));
  return [...peers.filter(({ isNeeded }) => isNeeded), ...bystanders.slice(0, MOST_BYSTANDERS)];
}

/** The peer that a failure most likely comes from. One that was stopped is blamed only if a connection fails. */
function peerToBlame({ peers = [] }: Finding, said: readonly string[]): Peer | undefined {
  const complaints = said.filter((text) => CANNOT_CONNECT.test(text));
  const words = new Set(complaints.flatMap((text) => text.split(/[^\w.-]+|\.(?!\w)/)));
  const down = peers.filter(isDown);
  return (
    down.find(({ hosts }) => hosts.some((host) => words.has(host))) ??
    down.find(({ isNeeded, level }) => isNeeded && (level === 'fault' || complaints.length > 0))
  );
}

const MISTAKE =
  /unknown (directive|field|key|option)|unrecognized|syntax|pars(e|ing)|invalid|unexpected|unmarshal|duplicate/i;
const SETTINGS_FILE =
  /(?<![\w:/.-])(?:\/[\w.-]{1,100}){0,12}\/(?:[\w.-]{1,100}\.(?:conf|cfg|cnf|ya?ml|toml|ini|json|xml)|Caddyfile)\b/;

/** The file of settings that a line finds fault with. */
const faultyFile = (line: string): string | undefined =>
  MISTAKE.test(line) ? SETTINGS_FILE.exec(line)?.[0] : undefined;

/** The likely cause, given the log lines that tell most, and the peer that is to blame, if any. */
export function explain(
  finding: Finding,
  log: readonly string[],
  wholeLog = log,
): { cause: string; blamed?: Peer; file?: string } {
  if (finding.cause) return { cause: finding.cause };
  const said = [finding.output ?? [], log.toReversed()].flat();
  // Whoever turned a login down was reached, whatever the program makes of it afterwards.
  const rejection = said.find((text) => LOGIN_REJECTED.test(text));
  const blamed = peerToBlame(finding, rejection ? [] : said);
  if (blamed) return { cause: `it depends on ${labelOf(blamed.subject)}: ${blamed.state}`, blamed };
  const settled = rejection ? undefined : finding.causeInLog?.(wholeLog);
  if (settled) return { cause: settled };
  const file = said.every((text) => !programCause(text) || isSurvived(text))
    ? said.flatMap((text) => faultyFile(text) ?? [])[0]
    : undefined;
  if (file) return { cause: `a mistake in ${file}`, file };
  const causes = (rejection ? [rejection] : said).flatMap((text) => programCause(text) ?? []);
  return { cause: causes.find((each) => each !== UNREACHED) ?? causes[0] ?? finding.guess ?? 'unknown' };
}
