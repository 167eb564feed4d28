import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { expectFindings } from '../support/findings.ts';
import {
  api,
  atLeast,
  dockerApi,
  dockerEnvironments,
  edge,
  eventually,
  IMAGE,
  live,
  runContainer,
  socket,
  startLive,
  uniqueName,
} from '../support/live.ts';

const sh = (line) => ['sh', '-c', line];

describe('diagnose and fleet_search on Docker', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  async function createStack(t, kind, Name, StackFileContent, more = {}) {
    t.after(async () => {
      const stack = (await api('GET', '/stacks')).find((each) => each.Name === Name);
      if (stack) await eventually(() => api('DELETE', `/stacks/${stack.Id}?endpointId=${socket.Id}`));
    });
    const { Id } = await api('POST', `/stacks/create/${kind}/string?endpointId=${socket.Id}`, {
      Name,
      StackFileContent,
      ...more,
    });
    await eventually(async () => assert.notEqual((await api('GET', `/stacks/${Id}`)).Status, 3));
  }

  for (const environment of dockerEnvironments) {
    it(`finds each failing container on ${environment.Name}, and who holds a port`, async (t) => {
      const name = uniqueName('ill');
      const docker = dockerApi(environment);
      const run = (suffix, config) => runContainer(t, environment, `${name}-${suffix}`, config);
      const publishing = (HostPort) => ({
        ExposedPorts: { '80/tcp': {} },
        HostConfig: { PortBindings: { '80/tcp': [{ HostPort }] } },
      });
      const variable = name.toUpperCase().replaceAll('-', '_');
      const [holder, stopped] = await Promise.all([
        run('holder', { ...publishing(''), Env: [`${variable}=CANARY-value`] }),
        run('stopped', {
          Cmd: sh('trap "exit 1" TERM; sleep 3600 & wait'),
          HostConfig: { RestartPolicy: { Name: 'unless-stopped' } },
        }),
        run('done', { Cmd: ['true'] }),
        run('crash', {
          Cmd: sh('echo "FATAL: login failed with $DB_PASSWORD"; exit 3'),
          Env: ['DB_PASSWORD=CANARY-own-secret'],
        }),
        run('loop', { Cmd: sh('echo again; exit 2'), HostConfig: { RestartPolicy: { Name: 'always' } } }),
        run('oom', { Cmd: ['tail', '/dev/zero'], HostConfig: { Init: false, Memory: 2 ** 24, MemorySwap: 2 ** 24 } }),
        run('sick', { Healthcheck: { Test: ['CMD-SHELL', 'echo not today; exit 1'], Interval: 1e9, Retries: 1 } }),
      ]);
      await docker('POST', `/containers/${stopped}/stop?t=5`, {});
      const port = (await docker('GET', `/containers/${holder}/json`)).NetworkSettings.Ports['80/tcp'][0].HostPort;
      await assert.rejects(run('late', publishing(port)));
      const missing = {
        Type: 'volume',
        Target: '/data',
        VolumeOptions: {
          NoCopy: true,
          DriverConfig: { Name: 'local', Options: { type: 'none', o: 'bind', device: `/${name}` } },
        },
      };
      await assert.rejects(run('mount', { HostConfig: { Mounts: [missing] } }));

      await expectFindings(
        mcp,
        { environment: environment.Name, name },
        {
          [`container/${name}-crash`]: /crashed \(exit 3\).*login failed with \[REDACTED\].*credentials/,
          [`container/${name}-loop`]: /crash loop.*restarts.*log: again/,
          [`container/${name}-oom`]: /out of memory.*limit of 16MiB/,
          [`container/${name}-sick`]: /unhealthy.*not today/,
          [`container/${name}-late`]: new RegExp(`could not start.*port ${port} is taken by container/${name}-holder`),
          [`container/${name}-mount`]: /could not start.*a mount is missing/,
        },
      );
      const search = (query) => mcp.ok('fleet_search', { query, environment: environment.Name });
      const byPort = await search(port);
      assert.deepEqual(byPort.rows.map((row) => row.name).sort(), [
        `container/${name}-holder`,
        `container/${name}-late`,
      ]);
      assert.notEqual(/Free port: (\d+)/.exec(byPort.notes)[1], port);
      assert.deepEqual(
        (await search(variable)).rows.map((row) => row.name),
        [`container/${name}-holder`],
      );
      assert.match((await search('CANARY-value')).text, /^No match/);
    });
  }

  it('blames the database of a stack, and finds its missing service, empty variable and stored mask', {
    skip: !socket,
  }, async (t) => {
    const name = uniqueName('stack');
    const service = (command, more) => ({
      image: IMAGE,
      init: true,
      command: sh(command),
      stop_grace_period: '1s',
      ...more,
    });
    const services = {
      db: service('sleep 2; echo "write: no space left on device"; exit 1'),
      app: service('sleep 1; exit 1', { restart: 'always', depends_on: ['db'] }),
      cache: service('sleep 3600', { environment: { A: '${NEVER_SET}', B: '${TOKEN}' } }),
      extra: service('sleep 3600'),
    };
    await createStack(t, 'standalone', name, JSON.stringify({ services }, null, 1), {
      Env: [{ name: 'TOKEN', value: '[REDACTED]' }],
    });
    await dockerApi(socket)('DELETE', `/containers/${name}-extra-1?force=true`);
    await expectFindings(
      mcp,
      { environment: socket.Name, name },
      {
        [`container/${name}-db-1`]: /the disk is full/,
        [`container/${name}-app-1`]: new RegExp(`crash loop.*depends on container/${name}-db-1`),
        [`stack/${name}`]: /not there: extra.*\n.*value of TOKEN.*\n.*\$\{NEVER_SET\}/,
      },
    );
    const { rows } = await mcp.ok('fleet_search', { query: name, by: 'name' });
    assert.ok(rows.some((row) => row.name === `stack/${name}` && row.environment === socket.Name));
  });

  it('finds a stack whose deploy failed', { skip: !socket || !atLeast('2.41') }, async (t) => {
    const name = uniqueName('failed');
    await createStack(t, 'standalone', name, `services:\n  web:\n    image: ${IMAGE}-absent\n`);
    await expectFindings(
      mcp,
      { environment: socket.Name, name },
      { [`stack/${name}`]: /deploy failed.*the image or tag does not exist/ },
    );
  });

  it('finds failing and unplaceable Swarm services, and a paused update', { skip: !socket }, async (t) => {
    const docker = dockerApi(socket);
    if (!(await docker('GET', '/info')).Swarm.ControlAvailable) return t.skip('not a Swarm manager');
    const name = uniqueName('swarm');
    const spec = (suffix, line, more) => ({
      Name: `${name}-${suffix}`,
      TaskTemplate: {
        ContainerSpec: { Image: IMAGE, Init: true, Args: sh(line) },
        RestartPolicy: { Delay: 1e9, MaxAttempts: 2 },
        ...more,
      },
    });
    const create = async (body) => {
      const { ID } = await docker('POST', '/services/create', body);
      t.after(() => docker('DELETE', `/services/${ID}`));
      return ID;
    };
    const [updated] = await Promise.all([
      create(spec('updated', 'sleep 3600')),
      create(spec('well', 'sleep 3600')),
      create(spec('failing', 'echo boom; exit 3')),
      create(spec('nowhere', 'sleep 3600', { Placement: { Constraints: ['node.labels.absent==yes'] } })),
    ]);
    await eventually(async () => {
      const tasks = await docker('GET', `/tasks?filters=${JSON.stringify({ service: [updated] })}`);
      assert.equal(tasks[0].Status.State, 'running');
      const { Version } = await docker('GET', `/services/${updated}`);
      await docker('POST', `/services/${updated}/update?version=${Version.Index}`, spec('updated', 'exit 4'));
    });
    await expectFindings(
      mcp,
      { environment: socket.Name, name },
      {
        [`service/${name}-failing`]: /replicas short.*exit \(3\).*log: boom/,
        [`service/${name}-nowhere`]: /cannot be placed.*no node satisfies node.labels.absent==yes/,
        [`service/${name}-updated`]: /update paused.*exit \(4\)/,
      },
    );
  });

  it('reads an edge device from its snapshot unless it is named', { skip: !edge }, async (t) => {
    const name = uniqueName('asleep');
    await runContainer(t, edge, name);
    const { notes } = await mcp.ok('fleet_search', { query: name });
    assert.match(notes, new RegExp(`read from snapshots: .*${edge.Name} \\((\\w+ old|none yet)\\)`));
    if (atLeast('2.37')) assert.match(notes, new RegExp(`unknown: .*${edge.Name}`));
    assert.equal(
      (await mcp.ok('fleet_search', { query: name, environment: edge.Name })).rows[0].name,
      `container/${name}`,
    );
  });
});
