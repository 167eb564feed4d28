// Which raw paths may be sent. Everything is matched on the decoded path, as Portainer routes it.
import { refuse } from '../../base/errors.ts';
import { segments } from '../../portainer/route.ts';

export interface RawPath {
  /** Decoded, with one leading slash and no trailing one. */
  readonly path: string;
  readonly query: URLSearchParams;
}

const MAX_PATH_CHARS = 2000;

/** Decodes a caller's path, moves a query in it to the other parameters, and refuses any way out of its prefix. */
export function parseRawPath(given: string, params = new URLSearchParams()): RawPath {
  const bad = (why: string): never =>
    refuse(`The path ${why}.`, 'Give a plain path, such as /stacks or /containers/json.');
  if (given.length > MAX_PATH_CHARS) bad(`is longer than ${MAX_PATH_CHARS} characters`);
  const [written = '', ...rest] = given.trim().split('?');
  let decoded = '';
  try {
    decoded = decodeURIComponent(written);
  } catch {
    bad('has a malformed % escape');
  }
  const parts = decoded.replace(/^\/|\/$/g, '').split('/');
  if (parts.some((part) => /^\.{0,2}$|[%?#\\\p{Cc}\p{Cs}]/u.test(part)))
    bad('is empty or a URL, or holds "..", "//", or one of % ? # \\');
  return {
    path: `/${parts.join('/')}`,
    query: new URLSearchParams([...new URLSearchParams(rest.join('?')), ...params]),
  };
}

export const encodePath = (path: string): string => `/${segments(path.slice(1))}`;

const EXEC = 'opens a session in a container. Use exec';
const FILES = 'streams files, which cannot be masked. Use file_read';
const POWER = 'hands out a credential. Get it in Portainer itself';
const FETCHES = "makes Portainer fetch a caller's URL. For charts, use helm_list";

// Docker and its agent take a version before any path, so routes are matched by their ends.
const REFUSED: readonly (readonly [RegExp, string])[] = [
  [/^\/websocket|^\/endpoints\/[^/]+\/[^/]+\/(v[\d.]+\/)*websocket/i, EXEC],
  [/\/pods\/[^/]+\/(exec|attach|portforward)(\/|$)|\/containers\/.+\/attach(\/ws)?$/i, EXEC],
  [
    /\/api\/v1\/(proxy\/|(namespaces\/[^/]+\/(pods|services)|nodes)\/[^/]+\/proxy(\/|$))/i,
    'reaches into a pod, service or node. Use exec',
  ],
  [/^\/kubernetes\/config|\/swarm\/unlockkey$|^\/(sshkeygen|support\/download)/i, POWER],
  [/\/docker\/(.*\/)?(containers\/.+\/(archive|export)|images\/(.+\/)?get)$|^\/edge_configurations\/.+\/files/i, FILES],
  [/^\/endpoints\/[^/]+\/[^/]+\/(v[\d.]+\/)*(browse|libpod)(\/|$)/i, FILES],
  [
    /^\/endpoints\/[^/]+\/(agent|azure)(\/|$)/i,
    'is an alias that skips our checks. Use docker_proxy or kubernetes_proxy',
  ],
  [/^\/endpoints\/[^/]+\/edge(\/|$)/i, "is the edge agent's own, and records a check-in. Use environment_list"],
  [/^\/edge_jobs\/[^/]+\/file$/i, 'returns a script, which cannot be masked. Use edge_job_list'],
  [/^\/(templates\/helm|observability\/alerting\/connectivity|omni\/serviceaccount\/validate)/i, FETCHES],
];

// A route of a later Portainer might change something on GET, so read-only mode keeps to those that are known.
const KNOWN_READS =
  /^\/(backup|cloud|custom_templates|docker|edge_(configurations|groups|jobs|stacks|update_schedules)|endpoint_groups|endpoints|gitops|kubernetes|licenses|motd|policies|registries|roles|settings|ssl|stacks|status|system|tags|team_memberships|teams|templates|useractivity|users|webhooks)(\/|$)/;

/** Refuses a path under `/api` that grants power or streams, and bounds Docker's streams that can be bounded. */
export function guard({ path, query }: RawPath, readOnly: boolean): void {
  const reason = REFUSED.find(([pattern]) => pattern.test(path))?.[1];
  if (reason) refuse('That route is refused:', `it ${reason}.`);
  if (readOnly && !KNOWN_READS.test(path)) {
    refuse(
      `${path} is not a route known only to read, and this server is read-only.`,
      'The guide\'s topic "routes" lists the useful ones.',
    );
  }
  const isOn = (name: string): boolean => query.getAll(name).some((value) => !/^(0|false)$/i.test(value));
  if (isOn('follow') || isOn('watch') || /\/(api\/v1|apis\/[^/]+\/[^/]+)\/watch\//.test(path)) {
    refuse('A request that follows or watches never ends.', 'Leave out follow and watch.');
  }
  if (/\/docker\/(.*\/)?containers\/.+\/stats$/.test(path)) query.set('stream', 'false');
  if (/\/docker\/(v[\d.]+\/)?events$/.test(path) && !query.has('until'))
    query.set('until', String(Math.floor(Date.now() / 1000)));
}
