import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { addressesIn, loggedAddress } from '../../../src/health/checks/addresses.ts';
import { container, findings, serveHost, swarmService } from './builders.ts';

const diagnosed = async (t, containers, args) => findings((await serveHost(t, { containers })).mcp, args);
const causes = (rows) =>
  Object.fromEntries(
    Object.entries(rows).map(([name, { severity, cause }]) => [name.split('/')[1], `${severity}: ${cause}`]),
  );
const routed = (port, more = {}) => ({
  'traefik.enable': 'true',
  'traefik.http.routers.r.rule': 'Host(`shop.example.com`)',
  'traefik.http.services.s.loadbalancer.server.port': String(port),
  ...more,
});
const traefik = (more) => container('edge', { image: 'traefik:v3', networks: { proxy: '172.20.0.2' }, ...more });
const postgres = (more) =>
  container('s-db-1', {
    of: 's/db',
    image: 'postgres:16',
    exposed: [5432],
    env: ['POSTGRES_USER=app', 'POSTGRES_PASSWORD=CANARY-right-one'],
    ...more,
  });
const refused = (address, site = '') =>
  `[error] connect() failed (111: Connection refused) while connecting to upstream, client: 10.0.0.1, server: ${site}, request: "GET / HTTP/1.1", upstream: "http://${address}/"`;

describe('addresses', () => {
  it('are read from the usual forms of variables', () => {
    const read = (...entries) =>
      addressesIn(entries.map((each) => each.split(/=(.*)/, 2))).map(({ host, port, user, password }) =>
        [host, port, user, password].join('|'),
      );
    assert.deepEqual(read('DB_HOST=db', 'DB_PORT=5433', 'DB_USERNAME=u', 'DB_PASS=p'), ['db|5433|u|p']);
    assert.deepEqual(read('DATABASE_URL=postgres://u:p%40ss@db:5432/app'), ['db|5432|u|p@ss']);
    assert.deepEqual(read('SPRING_DATASOURCE_URL=jdbc:mysql://db/app', 'SPRING_DATASOURCE_PASSWORD=p'), ['db|||p']);
    assert.deepEqual(read('Default=Host=db;Port=1;Username=u;Password=p', 'API=http://api'), ['db|1|u|p', 'api|80||']);
    assert.deepEqual(read('BROKERS=a:1,b:2', 'DSN=u:p@tcp(db:3306)/app', 'TZ=UTC'), ['a|1||', 'b|2||', 'db|3306||']);
  });

  it('are read from what common clients log', () => {
    for (const [line, expected] of [
      [refused('172.18.0.3:8080'), '172.18.0.3 8080'],
      ['[emerg] host not found in upstream "app:3000" in /etc/nginx/conf.d/a.conf:4', 'app 3000'],
      ['dial tcp: lookup db on 127.0.0.11:53: no such host', 'db '],
      ['main.go:41: dial tcp 172.18.0.2:5433: connect: connection refused', '172.18.0.2 5433'],
      ['Error: connect ECONNREFUSED 127.0.0.1:6379', '127.0.0.1 6379'],
      ['Error: getaddrinfo ENOTFOUND redis', 'redis '],
      ['connection to server at "db" (172.18.0.2), port 5433 failed: Connection refused', 'db 5433'],
      ["Can't connect to MySQL server on 'mysql' ([Errno 111] Connection refused)", 'mysql '],
      ['Error 111 connecting to cache:6380. Connection refused.', 'cache 6380'],
      ["HTTPConnectionPool(host='api', port=81): Max retries exceeded", 'api 81'],
      ['"GET / HTTP/1.1" 502 11 "-" "-" 5 "r@docker" "http://172.20.0.3:8080" 1ms', '172.20.0.3 8080'],
      ['could not connect at server.js:120', undefined],
    ]) {
      const address = loggedAddress(line);
      assert.equal(address && `${address.host} ${address.port ?? ''}`, expected, line);
    }
  });
});

describe('diagnose of calls between containers', () => {
  it("checks a proxy's labels against the ports and networks of their container", async (t) => {
    const on = (networks, labels, more) => ({ networks, labels, exposed: [3000], ...more });
    const rows = await diagnosed(t, [
      traefik(),
      container('caddy', { image: 'lucaslorentz/caddy-docker-proxy', networks: { proxy: '172.20.0.8' } }),
      container('np', { image: 'nginxproxy/nginx-proxy', networks: { proxy: '172.20.0.9' } }),
      container('port', on({ proxy: '' }, routed(8080))),
      container('apart', on({ own: '' }, routed(3000))),
      container('two', on({ proxy: '', own: '' }, routed(3000))),
      container('c', on({ proxy: '' }, { 'caddy.reverse_proxy': '{{upstreams 81}}' })),
      container('v', on({ proxy: '' }, {}, { env: ['VIRTUAL_HOST=v.example.com', 'VIRTUAL_PORT=8123'] })),
    ]);
    assert.deepEqual(causes(rows), {
      apart: 'error: they share no network: edge is on proxy, and apart is on own',
      port: 'warning: wrong port: port has 3000, not port 8080 of traefik.http.services.s.loadbalancer.server.port',
      two: 'warning: two is on proxy, own, and the proxy may pick one that it is not on: set the label traefik.docker.network to proxy',
      c: 'warning: wrong port: c has 3000, not port 81 of caddy.reverse_proxy',
      v: 'warning: wrong port: v has 3000, not the port in VIRTUAL_PORT',
    });
  });

  it("takes the proxy's log as proof, and answers to the site's name", async (t) => {
    const containers = [
      traefik({ recent: ['"GET / HTTP/1.1" 502 11 "-" "-" 5 "r@docker" "http://172.20.0.3:8080" 1ms'] }),
      container('shop', {
        networks: { proxy: '172.20.0.3' },
        labels: routed(8080),
        exposed: [3000],
        mounts: ['/config'],
      }),
    ];
    const rows = await diagnosed(t, containers, { name: 'shop.example.com' });
    assert.match(causes(rows).shop, /^error: wrong port: shop has 3000, not port 8080/);
    assert.deepEqual(Object.keys(rows), ['container/shop']);
  });

  it("leads to the line of a proxy's config that has the wrong port", async (t) => {
    const rows = await diagnosed(t, [
      container('app', { networks: { n: '172.20.0.3' }, exposed: [9090] }),
      container('proxy', {
        networks: { n: '172.20.0.2' },
        mounts: ['/etc/letsencrypt', '/etc/nginx/conf.d'],
        recent: [refused('172.20.0.3:8080')],
      }),
    ]);
    assert.match(rows['container/proxy'].next, /^file_read container=proxy path=\/etc\/nginx\/conf.d search=:8080/);
  });

  it('tells an upstream that moved from one that runs and does not answer', async (t) => {
    const nginx = (name, ...recent) => container(name, { networks: { n: '172.20.0.2' }, recent });
    const rows = await diagnosed(t, [
      container('app', { networks: { n: '172.20.0.3' }, exposed: [80] }),
      nginx('stale', refused('172.20.0.7:80')),
      nginx('hung', refused('172.20.0.3:80')),
      nginx('mended', refused('172.20.0.3:81'), '"GET / HTTP/1.1" 200 3'),
    ]);
    assert.match(causes(rows).stale, /^error: no running container has the address 172.20.0.7: .* only when restarted/);
    assert.match(rows['container/stale'].next, /^container_control container=\["stale"\] action=restart/);
    assert.equal(causes(rows).hung, 'error: app on port 80 runs, but does not answer there');
    assert.equal(rows['container/mended'], undefined);
  });

  it('compares variables with their targets, and shows none of their values', async (t) => {
    const client = (service, env, more) => container(service, { of: `s/${service}`, env, ...more });
    const rejected = 'FATAL: password authentication failed for user "app"';
    const rows = await diagnosed(t, [
      postgres({ networks: { s: '', shared: '' } }),
      container('t-db-1', { of: 't/db', network: 'shared' }),
      container('vpn', { of: 's/vpn' }),
      container('torrent', { of: 's/torrent', networkMode: 'container:vpn', networks: {} }),
      client('pass', ['DATABASE_URL=postgres://app:CANARY-wrong-one@db/app']),
      client('kept', ['DATABASE_URL=postgres://app:CANARY-right-one@db/app'], {
        exit: 1,
        recent: [rejected, 'cannot connect to the database'],
      }),
      client('port', ['DB_HOST=db', 'DB_PORT=54321']),
      client('typo', ['QUEUE_HOST=torent']),
      client('far', ['PG_HOST=db'], { network: 'front' }),
      client('guest', ['CLIENT_URL=http://torrent:8080']),
      client('both', ['STORE_HOST=db'], { networks: { s: '', shared: '' } }),
    ]);
    assert.deepEqual(causes(rows), {
      kept: 'error: its password matches POSTGRES_PASSWORD of s-db-1, but that is read only when the volume is first filled: the database still has an earlier one',
      pass: 'warning: its password in DATABASE_URL differs from POSTGRES_PASSWORD of s-db-1',
      port: 'warning: wrong port: s-db-1 has 5432, not the port in DB_PORT',
      typo: 'warning: nothing on its networks is called as QUEUE_HOST says; the nearest name is torrent',
      far: 'warning: they share no network: far is on front, and s-db-1 is on s, shared',
      guest: 'warning: torrent uses the network of vpn, and is reached only under that name',
      both: 'warning: s-db-1 and t-db-1 both answer to the name db, so some calls go to the wrong one',
    });
    assert.doesNotMatch(JSON.stringify(rows), /54321|torent/);
  });

  it("takes a database's usual name for the stack's own database, and no bad gateway for the cause of a crash", async (t) => {
    const rows = await diagnosed(t, [
      container('docs-web-1', {
        ...{ of: 'docs/web', exit: 1, env: ['DBHOST=postgres'] },
        recent: ['could not translate host name "postgres" to address'],
      }),
      container('docs-db-1', { of: 'docs/db', image: 'postgres:15' }),
      container('meals-postgres-1', { of: 'meals/postgres', image: 'postgres:15' }),
      container('home', { network: 'front', exposed: [3000] }),
      container('proxy', {
        ...{ network: 'front', exit: 1 },
        recent: [
          'connect() failed (111: Connection refused) while connecting to upstream, upstream: "http://home:8080/"',
          '[emerg] unknown directive "sever_name" in /etc/nginx/conf.d/sites.conf:3',
        ],
      }),
    ]);
    assert.match(causes(rows)['docs-web-1'], /called postgres; the nearest name is db/);
    assert.match(causes(rows).proxy, /a mistake in \/etc\/nginx\/conf.d\/sites.conf/);
  });

  it('checks everything for a site that no label names', async (t) => {
    const { mcp } = await serveHost(t, { containers: [container('proxy', { exit: 1 })] });
    const { rows, notes } = await mcp.ok('diagnose', { name: 'dash.home.lan' });
    assert.equal(rows[0].name, 'container/proxy');
    assert.match(notes, /No label or Ingress names dash.home.lan/);
  });

  it('blames a rejected login on the credentials, and names the address that cannot be reached', async (t) => {
    const rows = await diagnosed(t, [
      container('a', {
        exit: 1,
        log: ['FATAL: password authentication failed for user "x"', 'Error: could not connect'],
      }),
      container('b', { exit: 1, log: ['dial tcp 10.9.8.7:5432: i/o timeout', 'fatal: unable to connect'] }),
    ]);
    assert.deepEqual(causes(rows), {
      a: 'error: its credentials are rejected',
      b: 'error: it cannot reach 10.9.8.7:5432',
    });
  });

  it('reports a log that keeps complaining, and shows the errors of a name that looks well', async (t) => {
    const full = 'write /data/a: no space left on device';
    const { mcp } = await serveHost(t, {
      containers: [
        container('full', { recent: [full, full, full, 'retrying'] }),
        container('fine', { recent: ['ERROR job 1 failed', 'ERROR job 2 failed', 'done'] }),
      ],
    });
    assert.deepEqual(causes(await findings(mcp)), { full: 'warning: the disk is full' });
    assert.match((await mcp.ok('diagnose')).rows[0].next, /^disk_usage environment=/);
    const { all } = await mcp.ok('diagnose', { name: 'fine' });
    assert.match(
      all,
      /^No fault found.*Lately, container\/fine: created 2h ago; started 60m ago; log, \d+s ago to \d+s ago: ERROR job 1 failed \(×2\)/s,
    );
  });

  it('beside a fault, gives the history of only those neighbours whose logs have errors', async (t) => {
    const { mcp } = await serveHost(t, {
      containers: [
        container('s-web-1', { of: 's/web', exit: 1 }),
        container('s-cache-1', { of: 's/cache', recent: ['ready'] }),
        container('s-jobs-1', { of: 's/jobs', recent: ['ERROR job 1 failed'] }),
      ],
    });
    const { notes } = await mcp.ok('diagnose', { name: 's' });
    assert.deepEqual(notes.match(/Lately, \S+/g), ['Lately, container/s-jobs-1:']);
  });

  it('finds what is cut off though it runs', async (t) => {
    const containers = [
      traefik({ exit: 0 }),
      container('site', { network: 'proxy', labels: routed(80) }),
      container('missed', { ports: [8080], exposed: [3000], recent: ['Server listening on port 3000'] }),
      container('inward', { ports: [8081], recent: ['Uvicorn running on http://127.0.0.1:80'] }),
      container('polite', { ports: [8082], env: ['HOST=0.0.0.0'], recent: ['running on http://127.0.0.1:80'] }),
      container('layered', { ports: [8083], recent: ['Listening at: http://0.0.0.0:8000'] }),
      container('loose', { networkMode: 'bridge', networks: {} }),
      container('squeezed', { oom: true, memory: 2 ** 26 }),
      postgres({ exit: 1 }),
      container('api', { of: 's/api', env: ['DB_HOST=db'] }),
    ];
    assert.deepEqual(causes(await diagnosed(t, containers)), {
      edge: 'warning: it was stopped, and its sites are down',
      missed: 'warning: it listens on 3000',
      inward: 'warning: it listens only on 127.0.0.1 inside the container',
      loose: 'error: it was disconnected, or lost its network when a start failed',
      squeezed: 'warning: it needed more than its memory limit of 64MiB',
      's-db-1': 'error: the program itself fails',
      api: 'warning: it depends on container/s-db-1: exited (1)',
    });
    assert.deepEqual(Object.keys(await diagnosed(t, containers, { name: 'api' })), [
      'container/s-db-1',
      'container/api',
    ]);
  });

  it('checks Swarm services alike', async (t) => {
    const services = [
      swarmService('s_db', ['running'], { image: 'mariadb:11', env: ['MARIADB_ROOT_PASSWORD=CANARY-right-one'] }),
      swarmService('s_app', ['running'], { env: ['DB_HOST=db', 'DB_USER=root', 'DB_PASSWORD=CANARY-wrong-one'] }),
    ];
    const rows = await findings((await serveHost(t, { services })).mcp);
    assert.deepEqual(causes(rows), {
      s_app: 'warning: its password in DB_PASSWORD differs from MARIADB_ROOT_PASSWORD of s_db',
    });
  });

  it('raises no alarm at what is unusual and works', async (t) => {
    const shared = ['DB_HOST=db', 'DB_USER=app', 'DB_PASSWORD=CANARY-right-one'];
    const behind = (name, port, more) =>
      container(name, { network: 'proxy', labels: routed(port), exposed: [80], ...more });
    const waiting = 'Error: connect ECONNREFUSED db:5432';
    const rows = await diagnosed(t, [
      traefik({ labels: routed(9999, { 'traefik.http.routers.r.service': 'api@internal' }) }),
      behind('by-flag', 9001, { command: ['server', '--console-address', ':9001'] }),
      behind('by-variable', 8080, { env: ['ASPNETCORE_URLS=http://+:8080'] }),
      behind('by-file', 8080, { mounts: ['/etc/nginx/conf.d'] }),
      behind('by-log', 8080, { recent: ['Listening on 0.0.0.0:8080'] }),
      behind('silent', 8123, { exposed: [] }),
      behind('stopped', 81, { exit: 0 }),
      container('chosen', {
        of: 'c/web',
        networks: { c_proxy: '', proxy: '' },
        labels: routed(80, { 'traefik.docker.network': 'proxy' }),
      }),
      container('off', { labels: routed(80, { 'traefik.enable': 'false' }) }),
      postgres({ recent: ['FATAL: password authentication failed for user "typo"'] }),
      container('api', {
        of: 's/api',
        env: [...shared, 'PUBLIC_URL=http://localhost:5432', 'SMTP_HOST=mail'],
        recent: [waiting, waiting, waiting, 'Connected'],
      }),
      container('front', { of: 's/front', network: 'front', env: shared }),
      container('reader', { of: 's/reader', env: ['DSN=postgres://reader:CANARY-its-own@db/app', 'SERVER_MODE=api1'] }),
      container('web', {
        recent: ['open() "/www/a" failed (2: No such file or directory)', '"GET /connection refused HTTP/1.1" 200 1'],
      }),
    ]);
    assert.deepEqual(causes(rows), {});
  });
});
