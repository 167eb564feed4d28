import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import {
  agent,
  api,
  dockerApi,
  edge,
  eventually,
  IMAGE,
  live,
  podman,
  socket,
  startLive,
  swarm,
  uniqueName,
} from '../support/live.ts';
import { edit, filesHost, NGINX, revisionIn, shellIn, TOOLBOX } from '../support/live-files.ts';

const SITE = `server {
  listen 80;
  locaton / {
    proxy_set_header Authorization "Bearer CANARY0123456789abcdef";
    return 200 "pong";
  }
}
`;
const write = (path, text) => `echo ${Buffer.from(text).toString('base64')} | base64 -d > ${path}`;
const REMOVE_SHELL = 'cp /bin/busybox /busybox; rm /bin/sh';

describe('files on Docker', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive({ PORTAINER_MCP_HELPER_IMAGE: TOOLBOX });
  });
  after(() => mcp.close());

  for (const environment of [socket, agent, edge, podman].filter(Boolean)) {
    test(`a crashing proxy's config is mended in one edit, and it answers, on ${environment.Name}`, async (t) => {
      const host = filesHost(t, environment);
      const { Name, Mountpoint } = await host.volume();
      const prepare = `${write('/v/site.conf', SITE.replaceAll('\n', '\r\n'))}; chown 101:102 /v/site.conf; chmod 640 /v/site.conf`;
      const witness = await host.container(prepare, { HostConfig: { Binds: [`${Name}:/v`] } });
      const facts = () => witness.sh('stat -c "%i %u:%g %a" /v/site.conf; ls -A /v');
      const was = await facts();
      const path = '/etc/nginx/conf.d/default.conf';
      const HostConfig = {
        Binds: [`${Mountpoint}/site.conf:${path}:ro`],
        RestartPolicy: { Name: environment === socket ? 'always' : 'no' },
      };
      // Docker may clean up twice after a restart with no time to stop, and then fails every exec.
      const nginx = { Image: NGINX, Cmd: ['nginx', '-g', 'daemon off;'], StopTimeout: 10 };
      const proxy = await host.container('', { ...nginx, HostConfig });
      await eventually(async () => assert.equal((await proxy.inspect()).State.ExitCode, 1));

      const shown = await mcp.ok('file_read', proxy.at(path));
      assert.match(shown.text, /^server \{\n.*locaton.*\[REDACTED\]/s);
      const searched = async (search) => (await mcp.ok('file_read', { ...proxy.at('/etc/nginx'), search })).text;
      assert.equal(await searched('locaton'), 'conf.d/default.conf:3:   locaton / {');
      assert.equal(await searched('0123456789'), 'No name or line matches.');
      const { all } = await mcp.ok('file_write', proxy.at(path, edit('locaton', 'location')));
      assert.match(all, /\+.*location.*container_control.*revision: 1/s);
      assert.equal(await witness.sh('cat /v/site.conf'), SITE.replace('locaton', 'location').replaceAll('\n', '\r\n'));
      assert.equal(await facts(), was);

      await proxy.send('restart');
      await eventually(async () => {
        const reply = await mcp.ok('exec', { ...proxy.at(), command: 'curl -s localhost', toolbox: true });
        assert.match(reply.text, /^Exit code 0.*pong$/s);
      }, 20);
      // The same file by another way has the same history, and the running container sees it go back.
      assert.deepEqual(await host.helpersOf(Name), []);
      await mcp.ok('file_write', proxy.at(path, { revision: 1 }));
      assert.equal(await proxy.sh(`cat ${path}`), SITE.replaceAll('\n', '\r\n'));
    });
  }

  test('restart makes the program read the new file', async (t) => {
    const Cmd = ['sh', '-c', 'cp /setting /in-use; exec sleep 3600'];
    const box = await filesHost(t, socket).container('echo one > /setting', { Cmd, StopTimeout: 10 });
    const { text } = await mcp.ok('file_write', box.at('/setting', { ...edit('one', 'two'), restart: true }));
    assert.match(text, /\+1 two\n.*: running$/);
    assert.equal(await box.sh('cat /in-use'), 'two\n');
  });

  for (const environment of [socket, podman].filter(Boolean)) {
    test(`a file of the image is changed through its link, running or stopped, on ${environment.Name}`, async (t) => {
      const box = await filesHost(t, environment).container(
        'mkdir -p /a/b; echo one > /a/b/f; chown 12:34 /a/b/f /a/b; chmod 604 /a/b/f; ln -s a/b /l; ln -s ../../l/f /a/b/g',
      );
      assert.match((await mcp.ok('file_write', box.at('/l/g', edit('one', 'two')))).notes, /outside any mount/);
      await box.send('stop');
      assert.deepEqual(
        (await mcp.ok('file_read', box.at('/l'))).rows.map(({ name }) => name),
        ['f', 'g -> ../../l/f'],
      );
      assert.match((await mcp.ok('file_read', box.at('/'))).text, /^l -> a\/b\tlink/m);
      const base_revision = revisionIn(await mcp.ok('file_read', box.at('/l/g')));
      await mcp.ok('file_write', box.at('/l/g', { content: 'three\n', base_revision }));
      await mcp.fails('file_write', box.at('/l/g', { content: 'four\n', base_revision }), /has changed since/);
      await mcp.ok('file_write', box.at('/l/new; $(x)', { content: 'made' }));
      await box.send('start');
      const seen = await box.sh('cd /a/b; cat f new*; readlink g; stat -c "%n %u:%g %a" f new*');
      assert.equal(seen, 'three\nmade../../l/f\nf 12:34 604\nnew; $(x) 12:34 644\n');
    });

    test(`a listing gives a bound file's own size, running or stopped, on ${environment.Name}`, async (t) => {
      const host = filesHost(t, environment);
      const { Name, Mountpoint } = await host.volume();
      await host.container('head -c 777 /dev/zero > /v/f', { HostConfig: { Binds: [`${Name}:/v`] } });
      const Binds = ['/bound', '/etc/bound'].map((path) => `${Mountpoint}/f:${path}`);
      const box = await host.container('', { HostConfig: { Binds } });
      const sizeIn = async (folder) =>
        (await mcp.ok('file_read', box.at(folder))).rows.find(({ name }) => name === 'bound')?.size;
      assert.deepEqual([await sizeIn('/'), await sizeIn('/etc')], ['777B', '777B']);
      await box.send('stop');
      assert.deepEqual([await sizeIn('/'), await sizeIn('/etc')], ['777B', '777B']);
    });

    test(`without a shell, files in memory are read and written, and the toolbox reaches it, on ${environment.Name}`, async (t) => {
      const host = filesHost(t, environment);
      const { Name } = await host.volume();
      const HostConfig = { Tmpfs: { '/t': '' }, Binds: [`${Name}:/v`] };
      const box = await host.container(`echo held > /t/x; echo kept > /v/y; httpd -p 8989 -h /t; ${REMOVE_SHELL}`, {
        HostConfig,
      });
      const exec = (command, more) => ({ ...box.at(), command, ...more });
      await mcp.fails('exec', exec('cat /t/x | wc'), /has no shell.*toolbox: true/);
      await mcp.ok('file_write', box.at('/t/x', edit('held', 'changed')));
      assert.equal((await mcp.ok('file_read', box.at('/t/x'))).text, 'changed\n');
      const reply = await mcp.ok('exec', exec('curl -s localhost:8989/x; cat /v/y', { toolbox: true }));
      assert.match(reply.all, /changed\nkept\n.*localhost is \S+ \(\d+\.\d+\.\d+\.\d+ on /s);
      assert.match((await mcp.ok('exec', exec('curl -s localhost:8989/x'))).all, /in a toolbox.*changed.*has no curl/s);
      for (const command of ['curl -so /x localhost:8989/x', 'true; curl localhost:8989/x'])
        assert.doesNotMatch((await mcp.call('exec', exec(command))).all, /in a toolbox/);

      await box.send('stop');
      await mcp.fails('exec', exec('true'), /nothing can run in it.*toolbox: true/);
      await mcp.fails('file_read', box.at('/t/x'), /exists only while/);
      const beside = await mcp.ok('exec', exec('cat /v/y; ip -o -4 address | grep -c eth0', { toolbox: true }));
      assert.match(beside.all, /kept\n1\n.*is down/s);
      assert.deepEqual(await host.helpersOf(Name), []);
    });
  }

  test('secrets are described by whichever path they are reached, and no search finds one', async (t) => {
    const host = filesHost(t, socket);
    const { Name, Mountpoint } = await host.volume();
    const key = `-----BEGIN PRIVATE KEY-----\n${'CANARYabcdefghijklmnopqrstuvwxyz0123456789ABCD\n'.repeat(5)}-----END PRIVATE KEY-----\n`;
    await host.container(
      `cd /v; echo CANARY-one > a; echo CANARY-two > b; ln a hard; ln -s /run/secrets/x link; ${write('tls.pem', key)}
      ${write('app.conf', `name here\n${key}motto CANARY-three\n`)}; echo CANARY-four > db_password.txt; head -c 99 /bin/busybox > bin`,
      { HostConfig: { Binds: [`${Name}:/v`] } },
    );
    const box = await host.container('ln -s /proc/1 /p', {
      Env: ['DB_PASSWORD_FILE=/v/b', 'API_TOKEN=CANARY-three'],
      HostConfig: { Binds: [`${Mountpoint}:/v`, `${Mountpoint}/a:/run/secrets/x:ro`] },
    });
    for (const path of [
      '/run/secrets/x',
      '/v/link',
      '/v/a',
      '/v/b',
      '/v/db_password.txt',
      '/v/tls.pem',
      '/v/bin',
      '/p/environ',
      '/proc/self/environ',
      '/dev/zero',
    ])
      assert.match((await mcp.ok('file_read', box.at(path))).text, /so it is not shown/, path);
    assert.equal((await mcp.ok('file_read', box.at('/v/hard'))).text, '[REDACTED]\n');
    assert.equal((await mcp.ok('file_read', box.at('/v/app.conf', { search: 'canary' }))).text, 'No line matches.');
    assert.equal((await mcp.ok('file_read', box.at('/v/app.conf', { offset: 3, limit: 1 }))).text, '[REDACTED]');
    await mcp.fails('file_write', box.at('/v/link', { content: 'x' }), /a secret, which is neither shown nor written/);
    const inVolume = (path) => ({ environment: socket.Name, volume: Name, path });
    for (const path of ['a', 'b']) assert.match((await mcp.ok('file_read', inVolume(path))).text, /so it is not shown/);
  });

  test('no path or link leaves a volume, and a full disk loses nothing', async (t) => {
    const host = filesHost(t, socket);
    const { Name } = await host.volume({ DriverOpts: { type: 'tmpfs', device: 'tmpfs', o: 'size=64k' } });
    const box = await host.container(
      'cd /v; echo small > f; ln -s /etc/passwd out; ln -s ../etc up; ln -s loop loop; mkdir d; ln -s ../f d/in; chown 7:8 .',
      { HostConfig: { Binds: [`${Name}:/v`] } },
    );
    const at = (path, more) => ({ environment: socket.Name, volume: Name, path, ...more });
    for (const path of ['out', 'up/passwd', '../etc/passwd'])
      await mcp.fails('file_read', at(path), /leaves the volume|leads out of/);
    await mcp.fails('file_write', at('up/new', { content: 'x' }), /leaves the volume/);
    await mcp.fails('file_read', at('loop'), /in a circle/);
    await mcp.fails('file_read', at('g'), /There is no \/g.*Nearest in \/: /);
    await mcp.fails('file_write', at('d/in', edit('small', 'large\n'.repeat(30_000))), /is as it was.*No space/s);
    await mcp.fails('file_write', at('big', { content: 'large\n'.repeat(30_000) }), /No space/);
    assert.equal(await box.sh('cat /v/f; ls -A /v | xargs'), 'small\nd f loop out up\n');

    await mcp.ok('file_write', at('new/deep/file', { content: 'text' }));
    assert.equal(await box.sh('cd /v; stat -c %u:%g new new/deep/file; cat new/deep/file'), '7:8\n7:8\ntext');
    await mcp.ok('file_write', box.at('/v/new/deep/file', { revision: 1 }));
    assert.equal(await box.sh('ls -A /v/new/deep'), '');
  });

  test('a large file and a large folder are read in parts, also where nothing may run', async (t) => {
    const host = filesHost(t, socket);
    const { Name } = await host.volume();
    const box = await host.container(
      `cd /v; { seq 200000 | sed 's/^/request number /'; echo 'login password=CANARY-x1 failed'; seq 3; } > log
      mkdir many; cd many; seq -w 9000 | xargs touch`,
      { HostConfig: { Binds: [`${Name}:/v`] } },
    );
    const readOnly = await startLive({ PORTAINER_READ_ONLY: '1', PORTAINER_PROFILES: 'FILES' });
    t.after(() => readOnly.close());
    const inVolume = (path, more) => ({ environment: socket.Name, volume: Name, path: path.slice(2), ...more });
    for (const [server, at] of [
      [mcp, box.at],
      [readOnly, inVolume],
    ]) {
      const read = async (path, more) => (await server.ok('file_read', at(path, more))).text;
      assert.equal(await read('/v/log', { tail: 4 }), 'login password=[REDACTED] failed\n1\n2\n3');
      assert.equal(await read('/v/log', { offset: 149_999, limit: 2 }), 'request number 150000\nrequest number 150001');
      assert.equal(
        await read('/v/log', { search: 'LOGIN|number 77777' }),
        '77777: request number 77777\n200001: login password=[REDACTED] failed',
      );
      assert.equal(await read('/v/log', { search: 'canary-x' }), 'No line matches.');
      const page = await server.ok('file_read', at('/v/many', { offset: 8000, limit: 2 }));
      assert.deepEqual(
        page.rows.map(({ name, size }) => [name, size]),
        [
          ['8001', '0B'],
          ['8002', '0B'],
        ],
      );
      assert.match(page.notes, /8001-8002 of 9000/);
    }
    await readOnly.fails('file_read', box.at('/proc/meminfo'), /read-only server/);
    await mcp.fails('file_write', box.at('/v/log', edit('login', 'x')), /limit for a write/);
  });

  test("a stack's config is named as the file's source, and its secret is not shown", async (t) => {
    const stack = uniqueName('files');
    const stackFileContent = `services:
  app: { image: "${IMAGE}", command: sleep 600, init: true, network_mode: none, configs: [site], secrets: [{ source: pin, target: /etc/pin }] }
configs: { site: { content: "colour blue" } }
secrets: { pin: { environment: WORD } }
`;
    const body = { name: stack, stackFileContent, env: [{ name: 'WORD', value: 'CANARY' }] };
    const { Id } = await api('POST', `/stacks/create/standalone/string?endpointId=${socket.Id}`, body);
    t.after(() => api('DELETE', `/stacks/${Id}?endpointId=${socket.Id}`));
    const container = `${stack}-app-1`;
    await eventually(() => shellIn(socket, container, 'true'));
    const at = (path, more) => ({ environment: socket.Name, container, path, ...more });
    assert.match((await mcp.ok('file_read', at('/etc/pin'))).text, /is a secret/);
    assert.match(
      (await mcp.ok('file_write', at('/site', edit('blue', 'red')))).notes,
      /config site of the stack.*stack_update/,
    );
    assert.equal(await shellIn(socket, container, 'cat /site'), 'colour red');
  });

  test("a Swarm task's files are reached on its node", async (t) => {
    const environment = swarm ?? socket;
    const docker = dockerApi(environment);
    if (!(await docker('GET', '/info')).Swarm?.ControlAvailable) return t.skip('there is no Swarm');
    const name = uniqueName('files');
    const made = (kind, text) =>
      docker('POST', `/${kind}/create`, { Name: name, Data: Buffer.from(text).toString('base64') });
    const [config, secret] = [await made('configs', 'colour blue\n'), await made('secrets', 'CANARY')];
    const File = (path) => ({ Name: path, UID: '0', GID: '0', Mode: 0o444 });
    const ContainerSpec = {
      ...{ Image: IMAGE, Args: ['sleep', '600'], Init: true, Mounts: [{ Type: 'volume', Source: name, Target: '/v' }] },
      Configs: [{ ConfigID: config.ID, ConfigName: name, File: File('/etc/site') }],
      Secrets: [{ SecretID: secret.ID, SecretName: name, File: File('/etc/pin') }],
    };
    const Placement = { Constraints: swarm ? ['node.role==worker'] : [] };
    await docker('POST', '/services/create', { Name: name, TaskTemplate: { ContainerSpec, Placement } });
    let node = {};
    t.after(async () => {
      for (const kind of ['services', 'configs', 'secrets', 'volumes'])
        await eventually(() => docker('DELETE', `/${kind}/${name}`, undefined, kind === 'volumes' ? node : {}));
    });
    const task = await eventually(async () => {
      const found = (await docker('GET', '/containers/json')).find(({ Names }) => Names[0].includes(name));
      assert.ok(found);
      return found;
    });
    if (swarm) node = { 'x-portaineragent-target': task.Portainer.Agent.NodeName };
    const at = (path, more) => ({ environment: environment.Name, container: name, path, ...more });
    assert.equal((await mcp.ok('file_read', at('/etc/site'))).text, 'colour blue\n');
    assert.match((await mcp.ok('file_read', at('/etc/pin'))).text, /is a secret/);
    await mcp.fails('file_write', at('/etc/site', edit('blue', 'red')), /comes from the Swarm config/);
    await mcp.ok('file_write', { environment: environment.Name, volume: name, path: 'f', content: 'one' });
    await mcp.ok('file_write', at('/v/f', edit('one', 'two')));
    assert.equal(await shellIn(environment, task.Id, 'cat /v/f', node), 'two');
    assert.match((await mcp.ok('exec', { ...at(), command: 'cat /v/f', toolbox: true })).text, /two$/);
  });
});
