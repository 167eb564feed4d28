import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { after, before, describe, it } from 'node:test';
import { stringify } from 'yaml';
import { callIn, expectFindings, followNext } from '../support/findings.ts';
import {
  api,
  dockerApi,
  eventually,
  IMAGE,
  live,
  REGISTRY,
  runContainer,
  socket,
  startLive,
  uniqueName,
} from '../support/live.ts';
import { NGINX } from '../support/live-connection.ts';
import { POSTGRES } from '../support/live-data.ts';

const sh = (line) => ['sh', '-c', line.replaceAll('$', '$$$$')];
const box = (line, more = {}) => ({ image: IMAGE, init: true, command: sh(line), ...more });
const web = (address, more) => box(`mkdir -p /w; echo hi >/w/index.html; exec httpd -f -p ${address} -h /w`, more);
const withApps = { skip: !REGISTRY && 'needs the images of nginx and Postgres' };

describe('diagnose of what runs on Docker', { ...live, concurrency: 2 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());
  const environment = socket?.Name;
  const docker = socket && dockerApi(socket);

  async function deploy(t, word, file, more = {}) {
    const stack = uniqueName(word);
    t.after(async () => {
      const found = (await api('GET', '/stacks')).find(({ Name }) => Name === stack);
      const filters = encodeURIComponent(JSON.stringify({ label: [`com.docker.compose.project=${stack}`] }));
      const mounts = (await docker('GET', `/containers/json?all=true&filters=${filters}`)).flatMap(
        ({ Mounts }) => Mounts,
      );
      if (found) await eventually(() => api('DELETE', `/stacks/${found.Id}?endpointId=${socket.Id}`));
      for (const { Name } of mounts) if (Name) await docker('DELETE', `/volumes/${Name}`).catch(() => {});
    });
    const content = stringify(file, { lineWidth: 0, aliasDuplicateObjects: false });
    await mcp.call('stack_deploy', { stack, environment, content, ...more });
    return stack;
  }

  it('names the wrong port, the missing network and the dead upstream behind a 502', withApps, async (t) => {
    const proxy = (upstream, settings = '') => ({
      image: NGINX,
      init: true,
      depends_on: ['app', 'gone', 'shy'],
      command: sh(
        `echo 'server { listen 80; location / { ${settings} proxy_pass ${upstream}; } }' >/etc/nginx/conf.d/default.conf
        (while sleep 2; do wget -qO- 127.0.0.1 >/dev/null 2>&1; done) & exec nginx -g 'daemon off;'`,
      ),
    });
    const stack = await deploy(t, 'site', {
      services: {
        app: web(3000),
        gone: web(80),
        shy: web('127.0.0.1:80'),
        apart: web(80, { networks: ['back'] }),
        well: proxy('http://app:3000'),
        port: proxy('http://app:8080'),
        dead: proxy('http://gone', 'proxy_connect_timeout 1s;'),
        local: proxy('http://shy'),
        net: proxy('$to', 'resolver 127.0.0.11; resolver_timeout 1s; set $to http://apart;'),
      },
      networks: { back: {} },
    });
    await docker('POST', `/containers/${stack}-gone-1/stop?t=0`, {});
    const of = (service) => `container/${stack}-${service}-1`;
    await expectFindings(
      mcp,
      { environment, name: stack },
      {
        [of('port')]: /^bad gateway: cannot reach \S+-app-1 \|.*\| wrong port: \S+-app-1 has 3000, not port 8080$/,
        [of('dead')]: /^bad gateway: .*\| (no running container has the address .*-gone-1|it depends on \S+-gone-1)/,
        [of('local')]: /\| \S+-shy-1 listens only on 127\.0\.0\.1/,
        [of('net')]: /\| they share no network: \S+ is on \S+_default, and \S+-apart-1 is on \S+_back$/,
      },
      30,
    );
    const { rows } = await mcp.ok('diagnose', { environment, name: `${stack}-app-1` });
    assert.deepEqual(
      rows.map(({ name }) => name),
      [of('port')],
    );
    const well = await mcp.ok('diagnose', { environment, name: `${stack}-well-1` });
    assert.match(well.all, /^No fault found.*Not checked: .*Lately, \S+-well-1: created \w+ ago; started \w+ ago/s);
  });

  it('compares the host, port and password of each client with its database, and shows none', withApps, async (t) => {
    const client = (given) =>
      box('while sleep 2; do psql -U postgres -c "" 2>&1; done', {
        image: POSTGRES,
        depends_on: { db: { condition: 'service_healthy' } },
        environment: { PGHOST: 'db', PGPASSWORD: 'CANARY-right-one', ...given },
      });
    const stack = await deploy(t, 'login', {
      services: {
        db: {
          image: POSTGRES,
          environment: { POSTGRES_PASSWORD: 'CANARY-right-one' },
          healthcheck: { test: 'pg_isready -h 127.0.0.1', interval: '2s', retries: 60 },
        },
        well: client(),
        password: client({ PGPASSWORD: 'CANARY-wrong-one' }),
        port: client({ PGPORT: '5433' }),
        host: client({ PGHOST: 'postgres' }),
        local: client({ PGHOST: 'localhost' }),
      },
    });
    const of = (service) => `container/${stack}-${service}-1`;
    await expectFindings(
      mcp,
      { environment, name: stack },
      {
        [of('password')]:
          /^cannot log in to .*authentication failed.*PGPASSWORD differs from POSTGRES_PASSWORD of \S+-db-1$/,
        [of('port')]: /\| wrong port: \S+-db-1 has 5432, not port 5433 of PGPORT$/,
        [of('host')]: /\| nothing on its networks is called postgres; the nearest name is db$/,
        [of('local')]: /\| localhost is the container itself; it should call db$/,
      },
      30,
    );
  });

  it('lists each setting that was changed by hand, and its next call repairs them', async (t) => {
    const stack = await deploy(
      t,
      'drift',
      {
        services: {
          app: box('sleep 3600', { restart: 'unless-stopped', mem_limit: '64m', environment: { KEY: '${KEY}' } }),
          other: box('sleep 3600', { env_file: 'stack.env', volumes: ['./rel:/rel', '/anon'], networks: ['back'] }),
        },
        networks: { back: {} },
      },
      { set_env: ['KEY=CANARY-value'] },
    );
    await expectFindings(mcp, { environment, name: stack }, {}, 5);
    const app = `${stack}-app-1`;
    const changed = { RestartPolicy: { Name: 'no' }, Memory: 2 ** 27, MemorySwap: 2 ** 28 };
    await docker('POST', `/containers/${app}/update`, changed);
    await docker('POST', `/networks/${stack}_back/connect`, { Container: app });
    const [row] = await expectFindings(
      mcp,
      { environment, name: stack },
      {
        [`container/${app}`]:
          /networks: \S+_back added; restart policy: no, but unless-stopped in the file; limits: memory 128 ?MiB, but 64 ?MiB/,
      },
      5,
    );
    await followNext(mcp, row);
    const { HostConfig, NetworkSettings } = await docker('GET', `/containers/${app}/json`);
    assert.deepEqual(
      [HostConfig.RestartPolicy.Name, HostConfig.Memory, Object.keys(NetworkSettings.Networks)],
      ['unless-stopped', 2 ** 26, [`${stack}_default`]],
    );
    await expectFindings(mcp, { environment, name: stack }, {}, 5);
  });

  it('does the same for a Swarm service', { skip: !socket?.Snapshots?.[0]?.Swarm }, async (t) => {
    const deployed = {
      labels: ['team=a'],
      resources: { limits: { memory: '64M' } },
      endpoint_mode: 'dnsrr',
      update_config: { monitor: '1s' },
    };
    const services = { app: box('sleep 3600', { environment: ['KEY=CANARY-a'], deploy: deployed }) };
    const stack = await deploy(t, 'swarm', { version: '3.8', services }, { type: 'swarm' });
    await expectFindings(mcp, { environment, name: stack }, {}, 5);
    const { ID, Version, Spec } = await docker('GET', `/services/${stack}_app`);
    Spec.TaskTemplate.ContainerSpec.Env = ['KEY=CANARY-b', 'DEBUG=1'];
    Spec.TaskTemplate.Resources = {};
    Spec.Mode.Replicated.Replicas = 2;
    await docker('POST', `/services/${ID}/update?version=${Version.Index}`, Spec);
    const rows = await expectFindings(
      mcp,
      { environment, name: stack },
      {
        [`service/${stack}_app`]:
          /variables: KEY changed, DEBUG added; limits: memory none, but 64.*replicas: 2, but 1/s,
      },
      5,
    );
    for (const row of rows.reverse()) await followNext(mcp, row);
    await expectFindings(mcp, { environment, name: stack }, {}, 15);
  });

  const risksOf = async (name) => (await mcp.ok('diagnose', { environment, name, risks: true })).rows;
  const inspect = (name) => docker('GET', `/containers/${name}/json`);

  it("lists a stack's risks, worst first, and each fix removes its risk and keeps the data", async (t) => {
    const port = 20_000 + randomInt(10_000);
    const stack = await deploy(t, 'risk', {
      services: {
        db: box(
          '[ -e /store/mark ] || date +%N$RANDOM >/store/mark; yes 0123456789012345678901234567890123456789 | head -50000; sleep 3600',
          {
            environment: { POSTGRES_PASSWORD: 'postgres' },
            ports: [`${port}:5432`],
            volumes: ['/store', '/var/run/docker.sock:/var/run/docker.sock:ro'],
          },
        ),
      },
    });
    const db = `${stack}-db-1`;
    const mark = async () =>
      (await mcp.ok('exec', { environment, container: db, command: 'cat /store/mark' })).text.match(/\d+/)[0];
    const marked = await mark();
    const rows = await eventually(async () => {
      const { rows, notes } = await mcp.ok('diagnose', { environment, name: stack, risks: true });
      assert.match(notes, /Largest logs on .*-db-1 [56](\.\d)? ?MiB/);
      return rows;
    }, 20);
    assert.deepEqual(
      rows.map(({ severity, problem }) => `${severity} ${problem.replace(/ of about.*/, '')}`),
      [
        'high mounts the Docker socket',
        'high PostgreSQL is published',
        'high default or empty password',
        'medium data on an anonymous volume',
        'low no restart policy',
        'low log',
      ],
    );
    assert.equal((await mcp.ok('diagnose', { environment, name: stack })).rows.length, 0);
    // One deploy for all the edits, which here touch different lines.
    const calls = rows.map(({ fix }) => callIn(fix.replace('[REDACTED]', 'CANARY-much-better'))[1]);
    await mcp.ok('stack_update', { ...Object.assign({}, ...calls), edits: calls.flatMap(({ edits = [] }) => edits) });
    assert.deepEqual(await risksOf(stack), []);
    const { HostConfig, Mounts } = await inspect(db);
    assert.deepEqual(
      [
        HostConfig.PortBindings['5432/tcp'][0].HostIp,
        HostConfig.LogConfig.Config['max-size'],
        Mounts.map(({ Name }) => Name),
      ],
      ['127.0.0.1', '10m', [`${stack}_db-data`]],
    );
    assert.equal(await mark(), marked);
    t.after(() => docker('DELETE', `/volumes/${stack}_db-data`).catch(() => {}));
  });

  it('fixes a standalone container in one call', async (t) => {
    const name = uniqueName('lone');
    await runContainer(t, socket, name, {
      Cmd: ['sh', '-c', 'mkdir /data; echo x >/data/app.db; sleep 3600'],
      HostConfig: { Binds: ['/var/run/docker.sock:/var/run/docker.sock'] },
    });
    t.after(() => mcp.call('stack_delete', { environment, stack: name }));
    t.after(() => docker('DELETE', `/containers/${name}-before-${name}?force=true`).catch(() => {}));
    const find = async (problem) => (await risksOf(name)).find((row) => problem.test(row.problem));
    assert.equal((await find(/outside any volume/)).evidence, '/data/app.db');
    await followNext(mcp, await find(/restart policy/));
    await followNext(mcp, await find(/socket/));
    const { HostConfig, Mounts } = await inspect(name);
    assert.deepEqual([HostConfig.RestartPolicy.Name, Mounts], ['unless-stopped', []]);
  });
});
