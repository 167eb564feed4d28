import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { agent, dockerApi, eventually, live, runContainer, socket, uniqueName } from '../support/live.ts';
import { needsPostgres, POSTGRES } from '../support/live-data.ts';
import {
  healthCheck,
  inspect,
  makeImage,
  makeNetwork,
  needsSwarm,
  removeImagesAfter,
  runService,
  shell,
} from '../support/live-docker.ts';
import { AWKWARD, COUNT, FILL, settingsOf, useServer } from '../support/live-from.ts';
import { envOf, unusedPort } from '../support/stacks.ts';

const docker = socket && dockerApi(socket);

describe('stack_deploy from a container', { ...live, concurrency: 3 }, () => {
  const { mcp, refused, stackFor } = useServer();

  test('a container keeps every setting, its data and its very image', async (t) => {
    const stack = stackFor(t);
    const { name } = stack;
    const [front, back] = [await makeNetwork(t, socket), await makeNetwork(t, socket)];
    const [image, folder] = [`${name}:1`, scratchDirectory()];
    await makeImage(t, socket, image, { Env: ['PATH=/bin', 'FROM_IMAGE=1'], Volumes: { '/declared': {} } });
    await runContainer(t, socket, name, {
      Image: image,
      Entrypoint: ['sh', '-c'],
      Cmd: ['exec sleep ${NAP:-3600}', '--password', 'CANARY-argument'],
      Env: [`DB_PASSWORD=${AWKWARD}`, 'PRICE=$5 ${x}', 'YES=yes', 'OCTAL=0755', 'EMPTY=', 'dotted.token=CANARY-dotted'],
      Labels: { 'rule.a': 'Host(`a`) && $1', 'api.token': 'CANARY-label' },
      ...{ Hostname: 'kuma', Domainname: 'home.test', User: '0:0', WorkingDir: '/tmp', Tty: true, OpenStdin: true },
      ...{ StopSignal: 'SIGINT', StopTimeout: 1, ExposedPorts: { '80/tcp': {}, '53/udp': {}, '9000/tcp': {} } },
      Healthcheck: { ...healthCheck('test -n "$PATH"'), Timeout: 1.5e9, StartPeriod: 60e9 },
      HostConfig: {
        Binds: [`${name}-data:/data`, `${folder}:/config:ro`],
        Mounts: [
          { Type: 'bind', Source: folder, Target: '/long' },
          { Type: 'volume', Target: '/unnamed' },
          { Type: 'tmpfs', Target: '/memory', TmpfsOptions: { SizeBytes: 2 ** 20 } },
        ],
        Tmpfs: { '/scratch': 'size=1m', '/bare': '' },
        PortBindings: {
          '80/tcp': [{ HostIp: '127.0.0.1', HostPort: String(unusedPort()) }],
          '53/udp': [{ HostIp: '', HostPort: String(unusedPort()) }],
        },
        ...{ NetworkMode: front.name, RestartPolicy: { Name: 'on-failure', MaximumRetryCount: 3 } },
        ...{ Memory: 96 * 2 ** 20, MemoryReservation: 2 ** 25, NanoCpus: 5e8, CpuShares: 512, CpusetCpus: '0' },
        ...{ PidsLimit: 99, ShmSize: 2 ** 24, OomScoreAdj: 100, ReadonlyRootfs: true, GroupAdd: ['44'] },
        ...{
          CapAdd: ['CAP_NET_ADMIN'],
          CapDrop: ['CAP_MKNOD'],
          SecurityOpt: ['no-new-privileges'],
          IpcMode: 'shareable',
        },
        ...{ Dns: ['10.0.0.53'], DnsSearch: ['home.test'], DnsOptions: ['ndots:2'], ExtraHosts: ['nas:10.0.0.9'] },
        Sysctls: { 'net.ipv4.ip_forward': '1' },
        Ulimits: [{ Name: 'nofile', Soft: 512, Hard: 1024 }],
        Devices: [{ PathOnHost: '/dev/zero', PathInContainer: '/dev/nothing', CgroupPermissions: 'r' }],
        LogConfig: { Type: 'json-file', Config: { 'max-size': '1m' } },
      },
      NetworkingConfig: {
        EndpointsConfig: { [front.name]: { Aliases: ['status'], IPAMConfig: { IPv4Address: `${front.prefix}.50` } } },
      },
    });
    removeImagesAfter(t, socket, name);
    await docker('POST', `/networks/${back.name}/connect`, { Container: name });
    await shell(socket, name, 'for each in data declared unnamed; do echo precious > /$each/planted; done');
    const newer = await makeImage(t, socket, image);
    const old = await inspect(socket, name);

    const preview = await stack.ok('stack_deploy', { from: name, dry_run: true });
    assert.match(preview.text, /^Would take over the container.*container_name/s);
    assert.equal((await inspect(socket, name)).State.StartedAt, old.State.StartedAt);
    await stack.ok('stack_deploy', { from: name });
    await mcp.ok('undo', { name: stack.name });
    const again = await inspect(socket, name);
    assert.deepEqual([again.Id, again.State.Running, settingsOf(again)], [old.Id, true, settingsOf(old)]);
    await stack.fails('stack_inspect', {}, /was deleted/);
    await mcp.ok('undo', { name: stack.name });

    assert.deepEqual(settingsOf((await stack.containers())[name]), settingsOf(old));
    for (const path of ['/data', '/declared', '/unnamed']) await stack.assertPlanted(name, path);
    assert.doesNotMatch(await stack.file(), /CANARY|FROM_IMAGE|PATH:/);
    assert.equal((await docker('GET', `/images/${image}/json`)).Id, newer);
    const kept = await inspect(socket, old.Id);
    assert.deepEqual([kept.State.Running, kept.HostConfig.RestartPolicy.Name], [false, 'no']);

    const facts = await stack.facts();
    for (const from of [name, old.Id]) assert.match((await stack.ok('stack_deploy', { from })).text, /already/);
    await stack.fails('stack_deploy', { from: name, set_env: ['YES=no'] }, /stack_update/);
    await refused({ stack: `${name}-2`, environment: socket.Name, from: old.Id }, /only kept as the way back/);
    assert.deepEqual(await stack.facts(), facts);
  });

  for (const environment of [socket, agent].filter(Boolean))
    test(
      `Postgres on ${environment.Name} runs again after a failure, and then as a stack`,
      needsPostgres,
      async (t) => {
        const stack = stackFor(t, environment);
        const name = `${stack.name}-db`;
        await runContainer(t, environment, name, {
          ...{
            Image: POSTGRES,
            Cmd: undefined,
            Env: ['POSTGRES_PASSWORD=CANARY-postgres', 'PGPASSWORD=CANARY-postgres'],
          },
          Healthcheck: { ...healthCheck('pg_isready -h 127.0.0.1'), Retries: 60 },
          HostConfig: { Init: false, RestartPolicy: { Name: 'always' } },
        });
        await eventually(
          async () => assert.equal((await inspect(environment, name)).State.Health.Status, 'healthy'),
          180,
        );
        await shell(environment, name, FILL);
        const old = await inspect(environment, name);
        await mcp.fails('stack_update', { stack: name, environment: environment.Name }, /stack_deploy.*"from"/);
        for (const more of ['entrypoint: ["false"]', 'entrypoint: [/missing]']) {
          const edits = [{ find: 'restart: always', replace: more }];
          await stack.fails('stack_deploy', { from: name, edits }, /The original was put back/);
          const now = await inspect(environment, name);
          assert.deepEqual([now.Id, now.State.Running, settingsOf(now)], [old.Id, true, settingsOf(old)]);
          assert.equal(await stack.listed(), undefined);
        }
        const args = { stack: stack.name, from: `${environment.Name}/${name}`, set_env: ['TZ=UTC'] };
        await mcp.ok('stack_deploy', args);
        assert.equal(await stack.run(name, COUNT), '777');
        assert.equal(envOf((await stack.containers())[name]).TZ, 'UTC');
        assert.ok((await stack.file()).split('\n').length < 22, await stack.file());
        assert.match((await mcp.ok('stack_deploy', args)).text, /already/);
      },
    );

  test('a container on the network of the host, and one that ends at once as a stack', async (t) => {
    const stack = stackFor(t);
    const { name } = stack;
    await runContainer(t, socket, name, { HostConfig: { NetworkMode: 'host' } });
    const old = await inspect(socket, name);
    const edits = [{ find: '"3600"', replace: '"0"' }];
    await stack.fails('stack_deploy', { from: name, edits }, /did not come up.*put back/s);
    await stack.ok('stack_deploy', { from: name });
    assert.deepEqual(settingsOf((await stack.containers())[name]), settingsOf(old));
  });

  test('what cannot be taken over is refused', async (t) => {
    const { name, target } = stackFor(t);
    const run = (word, HostConfig) => runContainer(t, socket, `${name}-${word}`, { HostConfig });
    await run('brief', { AutoRemove: true });
    await run('odd', { CpusetMems: '0' });
    await run('vpn');
    await run('guest', { NetworkMode: `container:${name}-vpn` });
    await run('db');
    await run('app', { Links: [`${name}-db:db`] });
    const reasons = {
      brief: /--rm/,
      odd: /HostConfig\.CpusetMems/,
      vpn: /lends its network/,
      db: /--link/,
      none: /Nearest/,
    };
    for (const [word, reason] of Object.entries(reasons)) await refused({ ...target, from: `${name}-${word}` }, reason);
    await refused({ ...target, from: `${name}-app`, content: 'x' }, /exactly one/);
    if (agent) await refused({ ...target, environment: agent.Name, from: `${socket.Name}/${name}-app` }, /only there/);
    await mcp.ok('stack_deploy', { ...target, from: `${name}-app` });
    assert.match(await shell(socket, `${name}-app`, 'cat /etc/hosts'), /\bdb\b/);
  });

  test('an external Swarm stack is refused', needsSwarm, async (t) => {
    const name = uniqueName('from');
    await runService(t, `${name}_web`, {}, { Labels: { 'com.docker.stack.namespace': name } });
    await refused({ stack: name, environment: socket.Name, from: name }, /Swarm stack.*cannot be taken over/);
  });
});
