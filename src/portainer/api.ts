import type { OnData, Reply } from './exchange.ts';
import { notJson } from './failure.ts';
import type { Query } from './route.ts';

export type Method = 'GET' | 'HEAD' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

export interface RequestOptions {
  readonly query?: Query;
  /** Lower-case names. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Text and bytes go as they are, FormData as a multipart form, and anything else as JSON. */
  readonly body?: unknown;
  /** Replaces PORTAINER_TIMEOUT, for a route that is known to block for longer. */
  readonly timeoutMs?: number;
  /** Takes a successful reply's body as it arrives, with no cap, instead of keeping it. */
  readonly onData?: OnData;
  /** The environment that the request goes to, for error messages. */
  readonly environment?: string;
}

export type Send = (method: Method, path: string, options: RequestOptions) => Promise<Reply>;

/** Portainer's API below some prefix. A reply other than 2xx throws an HttpError. */
export class Api {
  constructor(
    private readonly send: Send,
    readonly prefix = '',
    private readonly defaults: RequestOptions = {},
  ) {}

  /** The same API further down, such as one environment's Docker. */
  at(prefix: string, defaults: RequestOptions = {}): Api {
    return new Api(this.send, this.prefix + prefix, this.withDefaults(defaults));
  }

  request(method: Method, path: string, options: RequestOptions = {}): Promise<Reply> {
    return this.send(method, this.prefix + path, this.withDefaults(options));
  }

  async get<T>(path: string, options?: RequestOptions): Promise<T> {
    return parseJson<T>(await this.request('GET', path, options));
  }

  post<T = unknown>(path: string, body: unknown, options?: RequestOptions): Promise<T> {
    return this.change('POST', path, { ...options, body });
  }

  put<T = unknown>(path: string, body: unknown, options?: RequestOptions): Promise<T> {
    return this.change('PUT', path, { ...options, body });
  }

  patch<T = unknown>(path: string, body: unknown, options?: RequestOptions): Promise<T> {
    return this.change('PATCH', path, { ...options, body });
  }

  delete<T = unknown>(path: string, options: RequestOptions = {}): Promise<T> {
    return this.change('DELETE', path, options);
  }

  private async change<T>(method: Method, path: string, options: RequestOptions): Promise<T> {
    const reply = await this.request(method, path, options);
    return reply.body.length === 0 ? (undefined as T) : parseJson<T>(reply);
  }

  private withDefaults(options: RequestOptions): RequestOptions {
    return { ...this.defaults, ...options, headers: { ...this.defaults.headers, ...options.headers } };
  }
}

export function parseJson<T>(reply: Reply): T {
  try {
    return JSON.parse(reply.body.toString()) as T;
  } catch {
    throw notJson(reply);
  }
}
