import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import http from 'node:http';
import https from 'node:https';
import { test } from 'node:test';
import { loadConfig } from '../../src/config.ts';
import { proxyFor } from '../../src/portainer/forward-proxy.ts';
import { startBundle, startServer } from '../support/client.ts';
import { runCommand } from '../support/command.ts';
import { clusterRoutes, recordedPod } from '../support/fake-cluster.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { httpProxy, socksProxy } from '../support/forward-proxy.ts';
import { CERT_FILE, TLS } from '../support/tls.ts';

const POD = recordedPod('web');
const EXEC = { pod: POD.metadata.name, command: 'true' };
const AGENT = /^portainer-mcp\/\d+\.\d+/;

function answerExec({ headers }, socket) {
  const accept = createHash('sha1').update(`${headers['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`);
  const frame = (text) => Buffer.concat([Buffer.from([0x82, text.length]), Buffer.from(text)]);
  socket.on('error', () => {});
  socket.write(
    `HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: upgrade\r\nsec-websocket-protocol: v4.channel.k8s.io\r\nsec-websocket-accept: ${accept.digest('base64')}\r\n\r\n`,
  );
  const messages = [`\x01hello ${headers['user-agent']}`, '\x03{"status":"Success"}'];
  socket.end(Buffer.concat([...messages.map(frame), Buffer.from([0x88, 0])]));
}

async function portainerOver(t, scheme) {
  const create = (handle) =>
    (scheme === 'https' ? https.createServer(TLS, handle) : http.createServer(handle)).on('upgrade', answerExec);
  const portainer = await fakePortainer(clusterRoutes([POD]), { create });
  t.after(() => portainer.close());
  return { ...portainer, url: portainer.url.replace('http', scheme) };
}

async function connected(t, settings, start = startServer) {
  const mcp = await start(settings);
  t.after(() => mcp.close());
  return mcp;
}

test('the built server tunnels requests and WebSockets to an https Portainer, and the proxy sees no key', async (t) => {
  const portainer = await portainerOver(t, 'https');
  const proxy = await httpProxy(t, portainer, { login: 'me:CANARY p@ss' });
  const settings = {
    PORTAINER_URL: portainer.url,
    PORTAINER_CA_FILE: CERT_FILE,
    HTTPS_PROXY: `http://me:CANARY%20p%40ss@${proxy.host}`,
  };
  const mcp = await connected(t, settings, startBundle);
  assert.match((await mcp.ok('system_status')).text, /"user":"admin"/);
  assert.match((await mcp.ok('exec', EXEC)).text, /hello portainer-mcp\//);
  assert.deepEqual(
    new Set(proxy.seen.map(({ method, url }) => `${method} ${url}`)),
    new Set([`CONNECT ${new URL(portainer.url).host}`]),
  );
  assert.doesNotMatch(JSON.stringify(proxy.seen), /ptr_/);
  for (const { headers } of [...portainer.requests, ...proxy.seen]) assert.match(headers['user-agent'], AGENT);
  assert.ok(portainer.requests.every(({ headers }) => !headers['proxy-authorization']));
  const { stdout } = await runCommand(['doctor'], { ...settings, PORTAINER_API_KEY: 'ptr_key' });
  assert.match(stdout, /proxy: requests go through the proxy 127.0.0.1:\d+ \(HTTPS_PROXY\)/);
});

test("Portainer's certificate is checked inside the tunnel, against the name that was asked for", async (t) => {
  const portainer = await portainerOver(t, 'https');
  const HTTPS_PROXY = (await httpProxy(t, portainer)).host;
  const status = async (settings) =>
    (await (await connected(t, { PORTAINER_URL: portainer.url, HTTPS_PROXY, ...settings })).call('system_status')).text;
  assert.match(await status({}), /self-signed/);
  assert.match(await status({ PORTAINER_TLS_VERIFY: '0' }), /"user":"admin"/);
  assert.match(await status({ PORTAINER_URL: 'https://other.test', PORTAINER_CA_FILE: CERT_FILE }), /is not valid/);
});

test('plain HTTP is forwarded, and its WebSockets are tunnelled', async (t) => {
  const portainer = await portainerOver(t, 'http');
  const proxy = await httpProxy(t, portainer);
  const PORTAINER_HEADERS = '{"User-Agent":"ours"}';
  const mcp = await connected(t, { PORTAINER_URL: portainer.url, HTTP_PROXY: proxy.url, PORTAINER_HEADERS });
  assert.match((await mcp.ok('exec', EXEC)).text, /hello ours/);
  assert.deepEqual(new Set(proxy.seen.map(({ method }) => method)), new Set(['GET', 'CONNECT']));
  assert.deepEqual(new Set(portainer.requests.map(({ headers }) => headers['user-agent'])), new Set(['ours']));
});

test('a proxy may speak TLS or SOCKS5', async (t) => {
  const portainer = await portainerOver(t, 'https');
  for (const proxy of [await httpProxy(t, portainer, { isEncrypted: true }), await socksProxy(t, portainer)]) {
    const settings = { PORTAINER_URL: portainer.url, ALL_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: CERT_FILE };
    assert.match((await (await connected(t, settings, startBundle)).ok('exec', EXEC)).text, /hello/);
    assert.ok(proxy.seen.length > 0);
  }
});

test('nothing reaches the proxy for a Portainer in a subnet of NO_PROXY', async (t) => {
  const portainer = await portainerOver(t, 'http');
  const proxy = await httpProxy(t, portainer);
  const mcp = await connected(t, { PORTAINER_URL: portainer.url, HTTP_PROXY: proxy.url, NO_PROXY: '127.0.0.0/8' });
  await mcp.ok('exec', EXEC);
  assert.deepEqual(proxy.seen, []);
});

test("a failure at the proxy is named as the proxy's, without its login", async (t) => {
  const closed = await fakePortainer();
  closed.close();
  for (const scheme of ['http', 'https']) {
    const portainer = await portainerOver(t, scheme);
    const through = async (proxy, pattern) =>
      (await connected(t, { PORTAINER_URL: portainer.url, ALL_PROXY: proxy.replace('//', '//me:CANARY@') })).fails(
        'system_status',
        {},
        pattern,
      );
    await through(closed.url, /through the proxy 127.0.0.1:\d+ \(ALL_PROXY\).*ECONNREFUSED.*NO_PROXY/s);
    await through(
      (await httpProxy(t, portainer, { login: 'me:other' })).url,
      /login is missing or wrong for the proxy/,
    );
    await through('socks4://127.0.0.1:1', /ALL_PROXY is not the address of/);
    if (scheme === 'https')
      await through((await httpProxy(t, portainer, { refusal: 403 })).url, /No tunnel .* answered 403/);
  }
});

const chosen = (origin, variables) =>
  proxyFor(loadConfig({ PORTAINER_URL: origin, PORTAINER_API_KEY: 'key', ...variables }), origin)?.url.host;

test('the variable is chosen as by curl', () => {
  assert.equal(chosen('https://a.test', { HTTP_PROXY: 'plain:1' }), undefined);
  assert.equal(chosen('http://a.test', { HTTPS_PROXY: 'secure:1' }), undefined);
  assert.equal(
    chosen('https://a.test', { HTTPS_PROXY: 'upper:1', https_proxy: 'lower:1', ALL_PROXY: 'all:1' }),
    'lower:1',
  );
  assert.equal(chosen('https://a.test', { HTTPS_PROXY: 'upper:1', https_proxy: ' ' }), 'upper:1');
  assert.equal(chosen('https://a.test', { HTTPS_PROXY: 'ftp://unusable', no_proxy: 'a.test' }), undefined);
});

test('NO_PROXY takes names, addresses, subnets and ports', () => {
  for (const [NO_PROXY, direct, proxied] of [
    ['*', ['a.test', '10.0.0.1'], []],
    ['Example.test', ['example.test', 'a.b.example.test', 'example.test.'], ['anexample.test', 'example.test.other']],
    [' .a.test , *.b.test,c.test. ', ['a.test', 'x.a.test', 'x.b.test', 'c.test'], ['d.test']],
    ['10.0.0.0/8,192.168.1.5', ['10.255.0.1:9443', '192.168.1.5'], ['11.0.0.1', '192.168.1.50', '10.a.test']],
    ['172.16.5.9/12', ['172.31.255.255'], ['172.32.0.0']],
    [
      '::1,fd00::/8,[2001:db8::1]:9443',
      ['[::1]', '[fd12::3]:9443', '[2001:db8::1]:9443'],
      ['[2001:db8::1]', '[fe80::1]'],
    ],
    ['a.test:443,b.test:9443', ['a.test', 'b.test:9443'], ['a.test:9443', 'b.test']],
    ['10.0.0.0/33,10.0.0.0/,0.1,localhost', ['localhost'], ['10.0.0.1', '127.0.0.1']],
  ]) {
    const isDirect = (host) => chosen(`https://${host}`, { HTTPS_PROXY: 'proxy:1', NO_PROXY }) === undefined;
    assert.deepEqual([...direct, ...proxied].filter(isDirect), direct, NO_PROXY);
  }
});
