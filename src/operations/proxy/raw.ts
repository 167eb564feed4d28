// Raw requests: what the proxy tools send, and how any reply becomes a result.

import { isUtf8 } from 'node:buffer';
import { refuse } from '../../base/errors.ts';
import { isRecord, tryParseJson } from '../../base/json.ts';
import { parseYaml } from '../../base/yaml.ts';
import type { Context } from '../../context.ts';
import type { Container, Service, TaskSpec } from '../../model/docker.ts';
import type { Pod } from '../../model/kubernetes.ts';
import { withoutManagedFields } from '../../model/kubernetes-objects.ts';
import { bytes } from '../../output/format.ts';
import { data, type Result, text } from '../../output/result.ts';
import type { Method, RequestOptions } from '../../portainer/api.ts';
import { concealInherited, concealStackVariables, concealTasks } from '../../portainer/docker/conceal.ts';
import { concealEnv } from '../../portainer/docker/containers.ts';
import { framesText, splitFrames } from '../../portainer/docker/frames.ts';
import type { Reply } from '../../portainer/exchange.ts';
import { notJson } from '../../portainer/failure.ts';
import { concealPodSecrets } from '../../portainer/kubernetes/pods.ts';
import { vetChange } from '../../portainer/limits/requests.ts';
import { refuseMasks } from '../../tool/arguments.ts';
import { resolveEnvironment } from '../../toolkit/environments.ts';
import { lock } from '../../toolkit/locks.ts';
import { write } from '../../toolkit/write.ts';
import { encodePath, guard, parseRawPath } from './guard.ts';

export interface RawRequest {
  readonly api: 'portainer' | 'docker' | 'kubernetes';
  readonly environment?: string;
  readonly path: string;
  readonly query_params?: URLSearchParams;
}

interface Prepared {
  /** Encoded, under `/api`. */
  readonly path: string;
  readonly options: RequestOptions;
}

async function prepare(ctx: Context, request: RawRequest): Promise<Prepared> {
  const given = parseRawPath(request.path, request.query_params);
  const environment =
    request.api === 'portainer' ? undefined : await resolveEnvironment(ctx, request.environment, request.api);
  const path = environment
    ? `/endpoints/${environment.Id}/${request.api}${given.path.replace(/^\/v1\.\d+(?=\/)/, '')}`
    : given.path.replace(/^\/api(?=\/)/, '');
  guard({ path, query: given.query }, ctx.config.readOnly);
  return { path: encodePath(path), options: { query: given.query, environment: environment?.Name } };
}

export async function rawGet(ctx: Context, request: RawRequest): Promise<Result> {
  const prepared = await prepare(ctx, request);
  const [reply] = await Promise.all([
    ctx.portainer.request('GET', prepared.path, prepared.options),
    concealOwner(ctx, prepared),
  ]);
  if (reply.status === 200 && reply.body.length === 0 && !/\/(docker|kubernetes)\//.test(prepared.path))
    throw notJson(reply);
  const result = resultOf(reply, prepared.path);
  const id = /^\/endpoints\/(\d+)\/docker\//.exec(prepared.path)?.[1];
  if (id && result.kind === 'data')
    await concealStackVariables(ctx, { Id: Number(id) }, Array.isArray(result.value) ? result.value : [result.value]);
  return result;
}

const OWNED_OUTPUT = /^(\/endpoints\/([^/]+)\/.*\/(containers|services|tasks|pods)\/[^/]+)\/(?:logs?|top)$/;

/** A log or a process list may print the secrets of what it belongs to. */
async function concealOwner(ctx: Context, { path, options }: Prepared): Promise<void> {
  const [, owner, id, kind] = OWNED_OUTPUT.exec(path) ?? [];
  if (!owner) return;
  const read = <T>(suffix = ''): Promise<T> =>
    ctx.portainer.get<T>(owner + suffix, { environment: options.environment });
  const environment = await resolveEnvironment(ctx, id);
  if (kind === 'pods') return concealPodSecrets(ctx, environment, await read<Pod>());
  if (kind === 'containers') {
    const container = await read<Container>('/json');
    concealEnv(ctx, container.Name.slice(1), container.Config);
    return concealInherited(ctx, environment, container);
  }
  const object = await read<{ ID: string; ServiceID?: string; Spec: Partial<Service['Spec']> & TaskSpec }>();
  const { ID, ServiceID = ID, Spec } = object;
  concealEnv(ctx, Spec.Name ?? '', (Spec.TaskTemplate ?? Spec).ContainerSpec);
  await Promise.all([
    concealStackVariables(ctx, environment, [object]),
    concealTasks(ctx, environment, ServiceID, Spec.Name),
  ]);
}

function resultOf({ status, headers, body }: Reply, path: string): Result {
  if (body.length === 0) return text(`HTTP ${status}, with an empty body.`);
  const isLog = /\/(logs?|start)$/.test(path) && !String(headers['content-type']).includes('json');
  if (isLog) return text(framesText(splitFrames(body)), { keep: 'end', whenCut: 'Use logs, with search or since.' });
  const content = body.toString();
  const value = tryParseJson(content) ?? jsonLines(content);
  if (value !== undefined) {
    const total = headers['x-total-count'];
    const isPart = Array.isArray(value) && Number(total) > value.length;
    return data(withoutManagedFields(value), { notes: [isPart && `Portainer has ${total} in all.`] });
  }
  return text(
    isUtf8(body) ? content : `HTTP ${status}, with ${bytes(body.length)} of binary data, which is not shown.`,
  );
}

/** Docker streams events and pull progress as one JSON object a line. */
function jsonLines(content: string): unknown[] | undefined {
  if (!content.startsWith('{')) return undefined;
  const values = content.trim().split('\n').map(tryParseJson);
  return values.includes(undefined) ? undefined : values;
}

export interface RawWrite extends RawRequest {
  readonly method: Method;
  readonly body?: string;
  readonly content_type?: string;
}

export async function rawWrite(ctx: Context, request: RawWrite): Promise<Result> {
  const { method, api } = request;
  const { path, options } = await prepare(ctx, request);
  const type =
    request.content_type ??
    (api === 'kubernetes' && method === 'PATCH' ? 'application/merge-patch+json' : 'application/json');
  // An agent refuses a Docker POST that has no body.
  const given = request.body || (api === 'docker' && method === 'POST' ? '{}' : undefined);
  const body = given !== undefined && type.endsWith('json') ? asJson(given) : given;
  return write(ctx, {
    locks: [lock('route', path)],
    resource: `${method} ${path}`,
    check: `${api}_proxy`,
    read: async () =>
      method === 'PUT' && /^\/stacks\/[^/]+$/.test(path) ? ctx.portainer.get<StoredStack>(path) : undefined,
    async plan(stack) {
      const sent = tryParseJson(body ?? '');
      // The registry saw only the text, in which escapes can hide a mask.
      refuseMasks('body', sent);
      refuseDeadlock(stack, sent);
      // The client trusts a request that calls itself a dry run, and not every server honours that.
      await vetChange(ctx, { ...options, method, path, body, headers: { 'content-type': type } });
    },
    async apply() {
      const reply = await ctx.portainer.request(method, path, { ...options, body, headers: { 'content-type': type } });
      if (reply.isInferred)
        return text('Its reply was lost, and the state shows that it took effect. Read that to see the outcome.');
      ctx.note(`HTTP ${reply.status}. Nothing was merged or checked: read the state to see the outcome.`);
      return resultOf(reply, path);
    },
  });
}

function asJson(body: string): string {
  if (tryParseJson(body) !== undefined) return body;
  const [document, ...others] = parseYaml(body);
  const problem = others.length > 0 ? 'it holds several documents' : document?.errors[0]?.message;
  if (!document || problem)
    refuse(`body is neither JSON nor YAML: ${problem ?? 'it is empty'}.`, 'Correct it, or set content_type.');
  return JSON.stringify(document.toJS());
}

interface StoredStack {
  Name: string;
  Type: number;
  GitConfig?: object | null;
  WorkflowID?: number;
}

const KUBERNETES_STACK = 3;

function refuseDeadlock(stack: StoredStack | undefined, sent: unknown): void {
  if (stack?.Type !== KUBERNETES_STACK || stack.GitConfig || stack.WorkflowID) return;
  // Portainer reads keys in any letter case.
  const names = Object.entries(isRecord(sent) ? sent : {}).filter(([key]) => /^stackname$/iu.test(key));
  if (names.length > 0 && names.every(([, name]) => name === stack.Name)) return;
  refuse(
    "Updating a Kubernetes stack with another StackName, or none, deadlocks Portainer's database. Nothing was sent.",
    `Use stack_update, or send "StackName": "${stack.Name}".`,
  );
}
