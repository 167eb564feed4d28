// Proxies on loopback. Each leads to one server of the test's, whatever host is asked for.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { TLS } from './tls.ts';

async function listening(t, server, scheme, seen) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  const host = `127.0.0.1:${server.address().port}`;
  return { host, url: `${scheme}://${host}`, seen };
}

function splice(client, target, established) {
  const upstream = net.connect(new URL(target.url).port, '127.0.0.1', () => {
    client.write(established);
    client.pipe(upstream).pipe(client);
  });
  for (const [one, other] of [
    [client, upstream],
    [upstream, client],
  ])
    one.on('error', () => {}).on('close', () => other.destroy());
}

/** Tunnels a CONNECT and forwards plain requests, though no upgrade, as Squid does. `refusal` is a status for all. */
export function httpProxy(t, target, { login, refusal, isEncrypted } = {}) {
  const seen = [];
  const judge = ({ method, url, headers }) => {
    seen.push({ method, url, headers });
    const isKnown = !login || headers['proxy-authorization'] === `Basic ${Buffer.from(login).toString('base64')}`;
    return isKnown ? refusal : 407;
  };
  const server = isEncrypted ? https.createServer(TLS) : http.createServer();
  server.on('request', (request, response) => {
    const status = judge(request);
    if (status) return response.writeHead(status).end();
    const { upgrade: _, connection: __, ...headers } = request.headers;
    const { pathname, search } = new URL(request.url);
    const passed = http.request(target.url + pathname + search, { method: request.method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(passed);
  });
  server.on('connect', (request, client) => {
    const status = judge(request);
    if (status) client.end(`HTTP/1.1 ${status} No\r\ncontent-length: 0\r\n\r\n`);
    else splice(client, target, 'HTTP/1.1 200 Connection established\r\n\r\n');
  });
  return listening(t, server, isEncrypted ? 'https' : 'http', seen);
}

/** RFC 1928, without a login. */
export function socksProxy(t, target) {
  const seen = [];
  const server = net.createServer(async (client) => {
    await once(client, 'data');
    client.write(Buffer.from([5, 0]));
    seen.push(...(await once(client, 'data')));
    splice(client, target, Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
  });
  return listening(t, server, 'socks5h', seen);
}
