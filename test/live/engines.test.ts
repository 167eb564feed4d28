import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import {
  dockerApi,
  edge,
  eventually,
  IMAGE,
  live,
  podman,
  REGISTRY,
  runContainer,
  socket,
  startLive,
  swarm,
  uniqueName,
} from '../support/live.ts';
import { dataStack, fileOf } from '../support/live-data.ts';
import { inspect, isGone, makeNetwork, needsSwarm, publishImage, shell } from '../support/live-docker.ts';
import { heldPort } from '../support/stacks.ts';

const nodes = swarm ? await dockerApi(swarm)('GET', '/nodes') : [];
const onNode = ({ Description }) => ({ ...swarm, node: Description.Hostname });
const needsPodman = { skip: !podman && 'there is no Podman environment' };
const needsNodes = { skip: nodes.length < 2 && 'there is no Swarm of several nodes behind the agent' };
const dockerVersion = socket && Number.parseInt((await dockerApi(socket)('GET', '/version')).Version, 10);

const VOLUMES = 'volumes: {data: {}}\n';
/** Without a health check, which Podman runs only under systemd. */
const db = (more = '', image = IMAGE) =>
  `  db: {image: "${image}", command: [sh, -c, "echo ready $$A; exec sleep 3600"], init: true, environment: {A: "\${A:-1}"}${more && `, ${more}`}}\n`;

describe('other engines', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  /** A new image in the registry, which leaves each of `hosts` when the test ends. */
  async function freshImage(t, hosts) {
    const image = `${REGISTRY}/${uniqueName('image')}:1`;
    await publishImage(t, image);
    t.after(() => Promise.allSettled(hosts.map((each) => dockerApi(each)('DELETE', `/images/${image}?force=true`))));
    return image;
  }

  // One at a time, since a network that one removes holds up the tasks of the next.
  describe('stacks on several nodes', { concurrency: 1 }, () => {
    for (const kind of ['plain', 'git'])
      it(`Swarm: a ${kind} stack migrates to another Swarm, and back with its data`, {
        skip: needsNodes.skip || needsSwarm.skip,
      }, async (t) => {
        const here = dataStack(t, mcp, socket, 'migrate');
        const there = dataStack(t, mcp, swarm, here.name);
        const task = (host) =>
          eventually(async () => {
            const running = await dockerApi(host)('GET', '/containers/json');
            const { Id, Portainer } = running.find(({ Names }) => Names[0].startsWith(`/${here.name}_db`));
            return [{ ...host, node: Portainer?.Agent?.NodeName }, Id];
          });
        const content = fileOf(
          [db('volumes: ["data:/data"]'), db('deploy: {mode: global}').replace('db:', 'each:')],
          VOLUMES,
        );
        if (kind === 'git') await here.fromGit({ 'docker-compose.yml': content }, { type: 'swarm' });
        else await here.ok('stack_deploy', { type: 'swarm', content });
        await shell(...(await task(socket)), 'echo old > /data/planted');
        const move = { action: 'migrate', target_environment: swarm.Name };
        await here.fails('stack_control', { ...move, data: 'copy' }, /any node/);
        await here.ok('stack_control', { ...move, data: 'leave' });
        assert.deepEqual(
          [Object.keys(await here.services()), Object.keys(await there.services()).sort()],
          [[], ['db', 'each']],
        );
        assert.equal((await there.record()).SwarmId, (await dockerApi(swarm)('GET', '/swarm')).ID);
        const [host, id] = await task(swarm);
        t.after(() => eventually(() => dockerApi(host)('DELETE', `/volumes/${here.name}_data?force=true`)));
        await shell(host, id, 'echo precious > /data/planted');
        await eventually(() => dockerApi(socket)('DELETE', `/volumes/${here.name}_data`));
        await there.ok('stack_control', { action: 'migrate', target_environment: socket.Name, data: 'copy' });
        assert.equal(await shell(...(await task(socket)), 'cat /data/planted'), 'precious');
        assert.deepEqual(await there.services(), {});
        await here.ok('stack_delete', {});
        await eventually(() => dockerApi(socket)('DELETE', `/volumes/${here.name}_data`));
      });

    it('Swarm: a pull reaches every node, and a service runs on each', needsNodes, async (t) => {
      const image = await freshImage(t, nodes.map(onNode));
      await mcp.ok('docker_save', { environment: swarm.Name, kind: 'image', name: image });
      for (const each of nodes) await dockerApi(onNode(each))('GET', `/images/${image}/json`);
      const stack = dataStack(t, mcp, swarm, 'spread');
      await stack.ok('stack_deploy', { type: 'swarm', content: fileOf(db('deploy: {mode: global}', image)) });
      await mcp.ok('service_update', { environment: swarm.Name, service: `${stack.name}_db`, set_env: ['A=2'] });
      assert.match((await stack.ok('logs', {})).text, /ready 2/);
      for (const action of ['stop', 'start']) await stack.ok('stack_control', { action });
      const { rows } = await mcp.ok('container_list', { environment: swarm.Name, stack: stack.name, state: 'running' });
      assert.deepEqual(rows.map(({ node }) => node).sort(), nodes.map((each) => onNode(each).node).sort());
      await stack.ok('stack_delete', {});
    });
  });

  for (const host of [podman, ...nodes.map(onNode)].filter(Boolean)) {
    it(`every tool for containers and objects works on ${host.node ?? host.Name}`, async (t) => {
      const [docker, name, { node }] = [dockerApi(host), uniqueName('engine'), host];
      const ok = (tool, args) => mcp.ok(tool, { environment: host.Name, ...args });
      const listed = async (kind) => (await ok('docker_list', { kind, name })).all;
      const image = await freshImage(t, [host]);
      await ok('docker_save', { kind: 'image', name: image, node });
      for (const kind of ['volume', 'network']) await ok('docker_save', { kind, name, node, create: true });
      await runContainer(t, host, name, {
        Image: image,
        Cmd: ['sh', '-c', 'echo started; exec sleep 3600'],
        Volumes: { '/anonymous': {} },
        HostConfig: { Binds: [`${name}:/named`], RestartPolicy: { Name: 'unless-stopped' } },
      });
      const anonymous = (await inspect(host, name)).Mounts.find(({ Name }) => Name !== name).Name;
      t.after(() =>
        Promise.allSettled(
          [`/volumes/${anonymous}`, `/volumes/${name}`, `/networks/${name}`].map((path) => docker('DELETE', path)),
        ),
      );
      const container = name;

      await ok('exec', { container, command: 'echo kept > /anonymous/a; echo too > /named/b' });
      assert.equal((await ok('container_list', { name })).rows[0].state, 'running');
      assert.equal((await ok('container_inspect', { container })).json.node, node);
      assert.match((await ok('logs', { container })).text, /started/);
      assert.match((await ok('container_stats', { container })).rows[0].cpu_percent, /^\d/);
      assert.match((await ok('image_updates', { image })).text, node ? /current/ : /current|unknown/);
      for (const kind of ['volumes', 'events'])
        assert.match(await listed(kind), new RegExp(`${name}.*${node ?? ''}`, 's'));

      await ok('container_update', { container, memory: '64m', cpus: 0.5, add_networks: [name] });
      // A setting must not bring along the image that has since taken the tag.
      const { Image: running } = await inspect(host, name);
      await docker('POST', `/images/${IMAGE}/tag?repo=${image.replace(/:1$/, '')}&tag=1`, {});
      await ok('container_update', { container, set_env: ['A=2'] });
      assert.equal((await inspect(host, name)).Image, running);
      await docker('POST', `/images/${running}/tag?repo=${image.replace(/:1$/, '')}&tag=1`, {});
      await ok('container_control', { container, action: 'restart' });
      const { HostConfig, NetworkSettings } = await inspect(host, name);
      assert.deepEqual(
        [
          HostConfig.Memory,
          HostConfig.NanoCpus,
          HostConfig.RestartPolicy.Name,
          Object.keys(NetworkSettings.Networks).length,
        ],
        [64 * 2 ** 20, 5e8, 'unless-stopped', 2],
      );
      assert.equal(await shell(host, name, 'echo $A $(cat /anonymous/a /named/b)'), '2 kept too');
      assert.equal(await shell(host, name, '[ $HOSTNAME = $(hostname) ] && echo same'), 'same');

      await mcp.fails('docker_remove', { environment: host.Name, kind: 'volume', name }, /in use/);
      await ok('docker_remove', { kind: 'container', name, force: true });
      const { json: unused } = await ok('disk_usage', { select: "[?cleanup!='kept'].name" });
      assert.ok(unused.includes(name), unused.join());
      assert.match((await ok('cleanup', { volumes: [name], dry_run: true })).text, new RegExp(`1 volume.*${name}`));
      for (const kind of ['volume', 'network']) await ok('docker_remove', { kind, name });
      await ok('docker_remove', { kind: 'image', name: image, force: true });
      for (const path of [`/volumes/${name}`, `/networks/${name}`, `/images/${image}/json`])
        await isGone(docker('GET', path));
    });
  }

  const manager = nodes.filter(({ ManagerStatus }) => ManagerStatus).map(onNode);
  for (const host of [podman, edge, ...manager].filter(Boolean)) {
    it(`a Compose stack keeps its data through its whole life on ${host.Name}`, async (t) => {
      const stack = dataStack(t, mcp, host, 'life');
      const planted = async (value) =>
        assert.equal(
          await stack.run('db', 'echo $A $(cat /data/planted /cache/planted)'),
          `${value} precious precious`,
        );
      await stack.ok('stack_deploy', {
        type: 'compose',
        content: fileOf(db('volumes: ["data:/data", /cache]'), VOLUMES),
      });
      for (const path of ['/data', '/cache']) await stack.plant('db', path);
      await stack.ok('stack_update', { set_env: ['A=2'], pull: true });
      await planted(2);
      assert.match((await stack.ok('logs', {})).text, /ready 2/);
      assert.match((await stack.ok('stack_inspect', {})).text, /running/);
      const broken = { find: 'init: true', replace: 'user: missing' };
      await stack.fails('stack_update', { edits: [broken] }, /missing/);
      await planted(2);
      for (const action of ['stop', 'start']) await stack.ok('stack_control', { action });
      await stack.ok('stack_rollback', { revision: 1 });
      await planted(1);
      await stack.ok('stack_delete', {});
      assert.deepEqual([await stack.listed(), await stack.containers()], [undefined, {}]);
    });
  }

  it('Podman: a recreation keeps addresses, limits and guests', needsPodman, async (t) => {
    const [container, guest] = ['vpn', 'guest'].map(uniqueName);
    const { name, prefix } = await makeNetwork(t, podman);
    const fixed = { IPAMConfig: { IPv4Address: `${prefix}.53` }, MacAddress: '02:00:00:00:00:53', Aliases: ['dns'] };
    await runContainer(t, podman, container, {
      HostConfig: { NetworkMode: name, NanoCpus: 5e8, CapAdd: ['NET_ADMIN'], Tmpfs: { '/scratch': 'size=1m' } },
      NetworkingConfig: { EndpointsConfig: { [name]: fixed } },
    });
    await runContainer(t, podman, guest, { HostConfig: { NetworkMode: `container:${container}` } });
    const old = await inspect(podman, container);
    await mcp.ok('container_update', { environment: podman.Name, container, set_env: ['A=1'] });
    const now = await inspect(podman, container);
    assert.notEqual(now.Id, old.Id);
    assert.deepEqual({ ...now.HostConfig, Annotations: {} }, { ...old.HostConfig, Annotations: {} });
    assert.match(await shell(podman, guest, 'ip address'), new RegExp(`02:00:00:00:00:53.*${prefix}.53`, 's'));
    assert.ok(now.NetworkSettings.Networks[name].Aliases.includes('dns'));
    await dockerApi(podman)('DELETE', `/containers/${guest}?force=true`);
    await dockerApi(podman)('POST', `/containers/${container}/stop`, {});
    await mcp.fails(
      'container_update',
      { environment: podman.Name, container, set_env: ['A=2'] },
      /hides any fixed IP/,
    );
  });

  it('Podman: a container becomes a stack, with its data', needsPodman, async (t) => {
    const [stack, from] = [dataStack(t, mcp, podman, 'taken'), uniqueName('plain')];
    await runContainer(t, podman, from, { Volumes: { '/data': {} } });
    await shell(podman, from, 'echo precious > /data/planted');
    await stack.ok('stack_deploy', { from });
    await dockerApi(podman)('DELETE', `/containers/${from}-before-${stack.name}`);
    await stack.assertPlanted(from);
  });

  it('Docker: fixed MAC addresses stay', { skip: !(dockerVersion >= 25) && 'Docker is older than 25' }, async (t) => {
    const container = uniqueName('mac');
    const [first, second] = [await makeNetwork(t, socket), await makeNetwork(t, socket)];
    const hex = second.prefix.split('.').map((part) => Number(part).toString(16).padStart(2, '0'));
    const macs = ['02:00:00:00:00:01', `02:42:${hex.join(':')}:09`];
    const EndpointsConfig = {
      [first.name]: { MacAddress: macs[0] },
      [second.name]: { MacAddress: macs[1], IPAMConfig: { IPv4Address: `${second.prefix}.9` } },
    };
    await runContainer(t, socket, container, {
      HostConfig: { NetworkMode: first.name },
      NetworkingConfig: { EndpointsConfig },
    });
    for (const change of [{ set_env: ['A=1'] }, { add_networks: [`${first.name}=${first.prefix}.7`] }]) {
      await mcp.ok('container_update', { environment: socket.Name, container, ...change });
      assert.deepEqual((await shell(socket, container, 'cat /sys/class/net/eth*/address')).split(/\s+/).sort(), macs);
    }
  });

  it("Docker: a port that the host holds is named, and not the container's", { skip: !socket }, async (t) => {
    const [container, port] = [uniqueName('port'), await heldPort(t)];
    const HostConfig = { PortBindings: { '80/tcp': [{ HostPort: String(port) }] } };
    await assert.rejects(runContainer(t, socket, container, { ExposedPorts: { '80/tcp': {} }, HostConfig }));
    assert.match(
      (await mcp.ok('diagnose', { environment: socket.Name, name: container })).text,
      new RegExp(`port ${port} was taken`),
    );
  });
});
