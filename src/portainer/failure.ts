// Turns what went wrong on the wire into a cause and a next step.

import { messageOf, ToolError } from '../base/errors.ts';
import { isRecord, tryParseJson } from '../base/json.ts';
import { hasVanished } from '../model/docker-engines.ts';
import type { Reply } from './exchange.ts';
import { describeProxy, type ForwardProxy } from './forward-proxy.ts';

/** A reply other than 2xx. `reason` is upstream's own message, and `body` its parsed JSON. */
export class HttpError extends ToolError {
  constructor(
    readonly status: number,
    readonly reason: string,
    readonly body: unknown,
    [problem, next]: Advice,
  ) {
    super(problem, next);
  }
}

/** The route does not exist on this Portainer, as opposed to a thing that does not exist. */
export class NoSuchRoute extends HttpError {}

/** A change was sent, no answer came back, and the state does not tell its outcome. */
export class LostReply extends ToolError {
  constructor(method: string, path: string, cause: string) {
    super(
      `The reply to ${method} ${path} was lost (${cause.replace(/\.$/, '')}), so its outcome is unknown.`,
      'Read the current state before repeating it.',
    );
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): error is HttpError =>
  error instanceof HttpError && statuses.includes(error.status);

/** The request's value, or undefined where the reply has one of these statuses (by default 404). */
export function orMissing<T>(request: Promise<T>, ...statuses: number[]): Promise<T | undefined> {
  return request.catch((error: unknown) => {
    if (hasStatus(error, ...(statuses.length > 0 ? statuses : [404]))) return undefined;
    throw error;
  });
}

type Advice = readonly [problem: string, next: string];

interface Sent {
  readonly method: string;
  readonly path: string;
  readonly environment?: string;
}

const BUSINESS_ROUTES =
  /^\/(licenses|useractivity|backup\/(s3|azure)|cloud|edge_configurations|edge_update_schedules|policies|observability|omni|support|endpoints\/edge\/trust|ldap\/(users|groups))|\/image_status|^\/docker\/\d+\/snapshot|\/gitcredentials/;
const GATEWAY_NEXT =
  "Check that PORTAINER_URL is Portainer's own address, and put any access gateway's headers in PORTAINER_HEADERS.";

export const isWebPage = (reply: Reply): boolean =>
  String(reply.headers['content-type']).includes('html') && /^\s*</.test(reply.body.toString('utf8', 0, 200));

// Portainer and its agent start many errors so. Only these endings say that the connection to the socket broke.
const BROKEN_SOCKET = /via the Docker socket.*(\b(dial|read|write) unix |\bEOF\b|closed idle connection)/i;

/** Whether Portainer answers in place of an environment that it could not reach, or lost in mid-request. */
export const isEnvironmentLost = (status: number, reason: string): boolean =>
  status === 502 || /unable to get the active tunnel/i.test(reason) || BROKEN_SOCKET.test(reason);

export function replyFailure(reply: Reply, sent: Sent): HttpError {
  const { status } = reply;
  if (isWebPage(reply))
    return new HttpError(status === 404 ? 0 : status, 'a web page', undefined, webPageAdvice(reply));
  const text = reply.body.toString();
  const body = tryParseJson(text);
  const reason = (isRecord(body) ? reasonIn(body) : text).trim().slice(0, 1500);
  if (status === 404 && body === undefined) return new NoSuchRoute(status, reason, body, missingRouteAdvice(sent));
  return new HttpError(hasVanished(sent.path, reason) ? 404 : status, reason, body, advise(reply, reason, sent));
}

function reasonIn({ message, details, err }: Record<string, unknown>): string {
  const [first = '', second = ''] = [message ?? err, details].filter((part) => typeof part === 'string');
  if (first.toLowerCase().includes(second.toLowerCase())) return first;
  return second.toLowerCase().includes(first.toLowerCase()) ? second : `${first}: ${second}`;
}

function webPageAdvice(reply: Reply): Advice {
  const page = reply.body.toString('utf8', 0, 8000);
  if (/plain HTTP request was sent to HTTPS/i.test(page)) return HTTP_ON_HTTPS;
  if (reply.status >= 300 && reply.status < 400) return redirectAdvice(reply);
  const title = /<title>([^<]{1,80})/i.exec(page)?.[1]?.trim();
  const what = `HTTP ${reply.status}, a web page${title ? ` titled "${title}"` : ''}`;
  return reply.status >= 500
    ? [
        `A gateway in front of Portainer could not reach it (${what}).`,
        'Check that Portainer is running, then try again.',
      ]
    : [`A login page or gateway answered instead of Portainer's API (${what}).`, GATEWAY_NEXT];
}

const HTTP_ON_HTTPS: Advice = ['PORTAINER_URL uses http:// on a port that speaks HTTPS.', 'Change it to https://.'];

function redirectAdvice({ status, headers }: Reply): Advice {
  if (headers['redirect-reason'] === 'AdminInitTimeout') {
    return [
      'Portainer timed out waiting for its first administrator.',
      'Restart it, and finish the setup in a browser.',
    ];
  }
  const target = String(headers.location ?? 'elsewhere')
    .split('?')[0]
    ?.slice(0, 200);
  return [
    `The server redirects (${status}) to ${target}, as a login gateway does; redirects are not followed.`,
    GATEWAY_NEXT,
  ];
}

function missingRouteAdvice({ method, path }: Sent): Advice {
  if (BUSINESS_ROUTES.test(path)) {
    return [
      `${path} needs Portainer Business Edition, and this server does not have it.`,
      'See the edition with system_status.',
    ];
  }
  if (/^\/endpoints\/\d+\/(docker|kubernetes)\/(.*\/)?edge\//.test(path)) {
    return [
      'Portainer cannot route a path that has a part named "edge".',
      'Use the id, or list across all namespaces.',
    ];
  }
  return [
    `Portainer has no route ${method} ${path} (404).`,
    'Check the path and PORTAINER_URL; the route may need another version or Business Edition (see system_status).',
  ];
}

function advise(reply: Reply, reason: string, { method, path, environment }: Sent): Advice {
  const { status } = reply;
  const said = `${reason.replace(/\.$/, '') || 'no reason given'} (${status} on ${method} ${path}).`;
  const target = environment ? `The environment ${environment}` : 'The environment';
  if (status < 400) return redirectAdvice(reply);
  if (/HTTP request to an HTTPS server/.test(reason)) return HTTP_ON_HTTPS;
  if (status === 401 && /JWT|authori[sz]ation token|API key/i.test(reason)) {
    return [
      'Portainer rejected the API key (401).',
      'Create an access token under My account, and set PORTAINER_API_KEY to it.',
    ];
  }
  if (status === 401 && !environment) return [`Not authorised: ${said}`, `Check PORTAINER_API_KEY. ${GATEWAY_NEXT}`];
  if (status === 403) {
    const next = isRecord(tryParseJson(reply.body.toString()))
      ? 'Ask a Portainer administrator for access; system_status shows whose key this is.'
      : GATEWAY_NEXT;
    return [`Access denied: ${said}`, next];
  }
  if (status === 503 && /edge compute/i.test(reason)) {
    return [
      'Edge Compute features are switched off in this Portainer.',
      'An administrator can switch them on under Settings, Edge Compute.',
    ];
  }
  if (environment && isEnvironmentLost(status, reason)) {
    return [
      `${target} is unreachable from Portainer: ${said}`,
      'Check that its host and agent are running; environment_list shows its last contact.',
    ];
  }
  if (status === 404) return [`Not found: ${said}`, 'Check the name with the matching list tool.'];
  if (status === 409) return [`Conflict: ${said}`, 'Read the current state, then try again.'];
  if (status === 408 || status === 429) return [`Portainer is busy: ${said}`, 'Try again shortly.'];
  return status < 500
    ? [`The request was rejected: ${said}`, 'Correct it and try again.']
    : [`The request failed: ${said}`, 'Fix that cause, and check the current state before trying again.'];
}

export function notJson(reply: Reply): ToolError {
  return reply.body.length === 0
    ? new ToolError(
        `Portainer answered ${reply.status} with nothing, as it does when a handler crashes.`,
        "Look at Portainer's own log.",
      )
    : new ToolError(
        `The reply (${reply.status}, ${reply.headers['content-type'] ?? 'no type'}) is not the JSON that Portainer sends.`,
        GATEWAY_NEXT,
      );
}

function codeOf(error: unknown): string {
  const failure = error instanceof AggregateError ? error.errors[0] : error;
  return isRecord(failure) ? String(failure.code ?? '') : '';
}

export const isDropped = (error: unknown): boolean =>
  /^(ECONNRESET|EPIPE|UND_ERR_SOCKET|UND_ERR_RES_CONTENT_LENGTH_MISMATCH)$/.test(codeOf(error));

export function connectionFailure(error: unknown, origin: string, proxy?: ForwardProxy): ToolError {
  return new ToolError(...((proxy && proxyAdvice(error, origin, proxy)) ?? connectionAdvice(error, origin)));
}

/** Undefined for what went wrong inside the tunnel. */
function proxyAdvice(error: unknown, origin: string, proxy: ForwardProxy): Advice | undefined {
  const [code, through] = [codeOf(error), describeProxy(proxy)];
  const orBypass = `or add ${new URL(origin).hostname} to NO_PROXY.`;
  const status = /^Proxy .*\((\d{3})\)/.exec(messageOf(error))?.[1];
  if (status === '407')
    return [
      `The login is missing or wrong for ${through}.`,
      `Write ${proxy.variable} as http://user:password@host:port, ${orBypass}`,
    ];
  if (status)
    return [
      `No tunnel to ${origin} was opened by ${through}, which answered ${status}.`,
      `Check that Portainer is running and that the proxy allows its host and port, ${orBypass}`,
    ];
  if (/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E\w+UNREACH|UND_ERR_(PRX|SOCKS|\w+_TIMEOUT))/.test(code))
    return [
      `Could not reach ${origin} through ${through}: ${messageOf(error) || code}.`,
      `Check the proxy, ${orBypass}`,
    ];
  return undefined;
}

function connectionAdvice(error: unknown, origin: string): Advice {
  const code = codeOf(error);
  const checkAddress = 'Check PORTAINER_URL, and that Portainer is running and reachable from this machine.';
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)) {
    return [
      `${origin} has a self-signed or privately issued certificate.`,
      'Set PORTAINER_CA_FILE to its certificate, or PORTAINER_TLS_VERIFY=0 on a network that you trust.',
    ];
  }
  if (/CERT/.test(code)) {
    return [
      `The certificate of ${origin} is not valid: ${messageOf(error)}.`,
      'Renew it, use a name that it holds in PORTAINER_URL, or set PORTAINER_TLS_VERIFY=0.',
    ];
  }
  if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG|EPROTO/.test(code)) {
    return [
      'PORTAINER_URL uses https:// on a port that speaks plain HTTP.',
      "Use http://, or Portainer's HTTPS port (9443).",
    ];
  }
  if (code === 'ECONNREFUSED') return [`Nothing listens at ${origin}: the connection was refused.`, checkAddress];
  if (/ENOTFOUND|EAI_AGAIN/.test(code)) return [`The host name in ${origin} does not resolve.`, checkAddress];
  if (isDropped(error))
    return [`The connection to ${origin} was reset before the reply was complete.`, `Try again. ${checkAddress}`];
  return [`Could not reach ${origin}: ${messageOf(error) || code}.`, checkAddress];
}
