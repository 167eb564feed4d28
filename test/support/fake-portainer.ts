// Serves recorded or constructed replies over loopback HTTP.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { tryParseJson } from '../../src/base/json.ts';
import { remembering } from '../../src/compose/remembering.ts';
import { startServer } from './client.ts';

export const fixtureBytes = (name) => readFileSync(new URL(`../fixtures/${name}`, import.meta.url));
export const fixture = (name) => JSON.parse(fixtureBytes(name).toString());

class Reply {
  constructor(status, body, headers) {
    Object.assign(this, { status, body, headers });
  }
}

/** A route's answer with another status than 200, or with headers. */
export const reply = (status, body, headers = {}) => new Reply(status, body, headers);

export const environment = (Id, Name, more = {}) => ({
  Id,
  Name,
  Type: 1,
  URL: 'unix:///var/run/docker.sock',
  GroupId: 1,
  Status: 1,
  ...more,
});

const BASICS = {
  'GET /endpoints': [environment(1, 'local')],
  'GET /endpoint_groups': [{ Id: 1, Name: 'Unassigned' }],
  'GET /tags': [],
  'GET /edge_groups': reply(503, { message: 'Edge compute features are disabled' }),
  'GET /users/me': { Id: 1, Username: 'admin', Role: 1 },
  'GET /system/status': { Version: '2.43.0', InstanceID: 'instance' },
  'GET /system/version': { ServerVersion: '2.43.0', ServerEdition: 'CE' },
};

const partsOf = remembering((pattern) => pattern.split('/'));

function match(pattern, given) {
  const wanted = partsOf(pattern);
  if (wanted.length !== given.length) return undefined;
  const params = {};
  for (const [index, part] of wanted.entries()) {
    if (part.startsWith(':')) params[part.slice(1)] = decodeURIComponent(given[index]);
    else if (part !== given[index]) return undefined;
  }
  return params;
}

/**
 * Routes look like 'GET /stacks/:id', below /api. A route's value is JSON, text, bytes, a `reply()`, or a function of
 * { params, query, body, headers, response } that gives one. A function that gives undefined has taken over `response`.
 */
export async function fakePortainer(given = {}, { record = true, create = createServer } = {}) {
  const routes = { ...BASICS, ...given };
  const requests = [];
  const server = create(async (request, response) => {
    const { pathname, searchParams: query } = new URL(request.url, 'http://localhost');
    const sent = request.method === 'GET' ? '' : (await buffer(request)).toString();
    const path = pathname.replace(/^\/api/, '');
    const seen = { method: request.method, path, query, headers: request.headers, body: tryParseJson(sent) ?? sent };
    if (record) requests.push(seen);
    const line = `${request.method} ${path}`;
    const parts = line.split('/');
    const key = line in routes ? line : Object.keys(routes).find((pattern) => match(pattern, parts));
    const route = key ? routes[key] : reply(404, '404 page not found\n');
    const answer = typeof route === 'function' ? await route({ ...seen, params: match(key, parts), response }) : route;
    if (answer === undefined) return;
    const { status, body = '', headers } = answer instanceof Reply ? answer : reply(200, answer);
    const isJson = typeof body !== 'string' && !Buffer.isBuffer(body);
    response.writeHead(status, { 'content-type': isJson ? 'application/json' : 'text/plain', ...headers });
    response.end(isJson ? JSON.stringify(body) : body);
  });
  // Like Portainer, it closes no idle connection. On a busy machine that would reset requests already under way.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    routes,
    requests,
    writes: () => requests.filter(({ method }) => method !== 'GET'),
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}

/** A fake Portainer and a server connected to it, both closed when the test `t` ends. */
export async function serve(t, routes = {}, settings = {}) {
  const portainer = await fakePortainer(routes);
  t.after(() => portainer.close());
  const mcp = await startServer({ PORTAINER_URL: portainer.url, ...settings });
  t.after(() => mcp.close());
  return { portainer, mcp };
}
