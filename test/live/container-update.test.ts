import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import {
  api,
  dockerApi,
  dockerEnvironments,
  live,
  REGISTRY,
  runContainer,
  startLive,
  uniqueName,
} from '../support/live.ts';
import {
  healthCheck,
  inspect,
  makeNetwork,
  needsRegistry,
  publishImage,
  removeImagesAfter,
  shell,
} from '../support/live-docker.ts';
import { unusedPort } from '../support/stacks.ts';

const volumesOf = ({ Mounts }) => Mounts.map(({ Name, Destination, RW }) => `${Name}:${Destination}:${RW}`).sort();

describe('container_update', live, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  for (const host of dockerEnvironments) {
    const environment = host.Name;
    const docker = dockerApi(host);
    const namesLike = async (name) =>
      (await docker('GET', '/containers/json?all=true'))
        .map(({ Names }) => Names[0].slice(1))
        .filter((each) => each.startsWith(name));

    describe(`on ${environment}`, { concurrency: true }, () => {
      it('moves a port, adds a mount and limits the log, and takes that back', async (t) => {
        const [container, holder] = [uniqueName('wired'), uniqueName('holder')];
        const [old, fresh, taken] = [unusedPort(), unusedPort(), unusedPort()];
        const bound = (port) => ({ PortBindings: { '80/tcp': [{ HostPort: String(port) }] } });
        await runContainer(t, host, container, {
          Volumes: { '/data': {} },
          ExposedPorts: { '80/tcp': {} },
          HostConfig: bound(old),
        });
        await runContainer(t, host, holder, { ExposedPorts: { '80/tcp': {} }, HostConfig: bound(taken) });
        t.after(() => docker('DELETE', `/volumes/${container}`).catch(() => {}));
        await shell(host, container, 'echo precious > /data/file');
        const target = { environment, container };
        await mcp.fails(
          'container_update',
          { ...target, add_ports: [`${taken}:81`] },
          new RegExp(`${holder} holds port`),
        );
        await mcp.fails('container_update', { ...target, add_mounts: ['other:/data/'] }, /Data would be left behind/);
        await mcp.fails('container_update', { ...target, remove_ports: ['1'] }, /does not publish port 1,/);
        const found = async () => {
          const { NetworkSettings, Mounts } = await inspect(host, container);
          const paths = Mounts.map(({ Destination }) => Destination).sort();
          return [
            Number(NetworkSettings.Ports['80/tcp'][0].HostPort),
            paths,
            await shell(host, container, 'cat /data/file'),
          ];
        };
        const wiring = {
          remove_ports: [String(old)],
          add_ports: [`${fresh}:80`],
          add_mounts: [`${container}:/more:ro`],
        };
        await mcp.ok('container_update', { ...target, ...wiring });
        assert.deepEqual(await found(), [fresh, ['/data', '/more'], 'precious']);
        await mcp.ok('undo', { name: container });
        assert.deepEqual(await found(), [old, ['/data'], 'precious']);
        const storage = async () => (await inspect(host, container)).Mounts[0].Name;
        const anonymous = await storage();
        await mcp.ok('container_update', { ...target, add_mounts: [`${container}:/data`], data: 'copy' });
        assert.deepEqual([await storage(), await found()], [container, [old, ['/data'], 'precious']]);
        await shell(host, container, 'echo newer > /data/file');
        await mcp.ok('undo', { name: container });
        assert.deepEqual([await storage(), await found()], [anonymous, [old, ['/data'], 'newer']]);
        if (host.ContainerEngine === 'podman') return;
        assert.match((await mcp.ok('container_update', { ...target, log_limit: '30m' })).text, /log_limit: .*30MiB/);
        const { Config } = (await inspect(host, container)).HostConfig.LogConfig;
        assert.deepEqual(Config, { 'max-size': '10240k', 'max-file': '3' });
      });

      it('pulls a newer image, and keeps all that the user configured', needsRegistry, async (t) => {
        const container = uniqueName('update');
        const image = `${REGISTRY}/${container}:stable`;
        const release = (version) => ({
          Env: [`VERSION=${version}`],
          Labels: { version },
          Cmd: ['sleep', `360${version}`],
          Volumes: { '/image-data': {} },
          ExposedPorts: { '53/udp': {} },
        });
        await publishImage(t, image, release('1'));
        const [front, back] = [await makeNetwork(t, host), await makeNetwork(t, host)];
        const HostPort = String(20_000 + Math.floor(Math.random() * 10_000));
        await runContainer(t, host, container, {
          Image: image,
          Cmd: undefined,
          Hostname: 'pihole',
          Env: ['WEBPASSWORD=CANARY-web-pass', 'TZ=UTC'],
          Labels: { mine: 'yes' },
          Volumes: { '/anonymous': {} },
          ExposedPorts: { '80/tcp': {} },
          Healthcheck: healthCheck('true'),
          HostConfig: {
            Binds: [`${container}:/named:ro`],
            Mounts: [{ Type: 'volume', Target: '/mounted' }],
            Tmpfs: { '/scratch': '' },
            CapAdd: ['NET_ADMIN'],
            PortBindings: { '80/tcp': [{ HostIp: '127.0.0.1', HostPort }] },
            RestartPolicy: { Name: 'unless-stopped' },
            NetworkMode: front.name,
          },
          NetworkingConfig: {
            EndpointsConfig: { [front.name]: { Aliases: ['dns'], IPAMConfig: { IPv4Address: `${front.prefix}.53` } } },
          },
        });
        removeImagesAfter(t, host, container);
        await docker('POST', `/networks/${back.name}/connect`, {
          Container: container,
          EndpointConfig: { IPAMConfig: { IPv4Address: `${back.prefix}.54` } },
        });
        await shell(host, container, 'for d in anonymous mounted image-data; do echo $d > /$d/file; done');
        const old = await inspect(host, container);
        t.after(() => Promise.allSettled(old.Mounts.map(({ Name }) => docker('DELETE', `/volumes/${Name}`))));
        const { Id: team } = await api('POST', '/teams', { Name: container });
        t.after(() => api('DELETE', `/teams/${team}`));
        await api('PUT', `/resource_controls/${old.Portainer.ResourceControl.Id}`, { Teams: [team] });

        assert.match(
          (await mcp.ok('container_update', { environment, container, pull: true })).text,
          /already runs the newest/,
        );
        const newId = await publishImage(t, image, release('2'));
        const change = { environment, container, pull: true, set_env: ['TZ=Europe/Berlin'] };
        assert.match((await mcp.ok('container_update', { ...change, dry_run: true })).text, /Would pull .* recreate/);
        assert.equal((await inspect(host, container)).Id, old.Id);
        assert.match((await mcp.ok('container_update', change)).text, /running, healthy/);

        const now = await inspect(host, container);
        assert.equal(now.Image, newId);
        assert.deepEqual(now.Config.Env.filter((each) => !each.startsWith('PATH')).sort(), [
          'TZ=Europe/Berlin',
          'VERSION=2',
          'WEBPASSWORD=CANARY-web-pass',
        ]);
        assert.deepEqual(
          [now.Config.Cmd, now.Config.Labels.version, now.Config.Labels.mine],
          [['sleep', '3602'], '2', 'yes'],
        );
        assert.deepEqual([now.Config.Hostname, now.Config.Healthcheck], ['pihole', old.Config.Healthcheck]);
        assert.deepEqual({ ...now.HostConfig, Mounts: [] }, { ...old.HostConfig, Mounts: [] });
        assert.deepEqual(volumesOf(now), volumesOf(old));
        assert.equal(
          await shell(host, container, 'echo $(cat /anonymous/file /mounted/file /image-data/file)'),
          'anonymous mounted image-data',
        );
        const { [front.name]: first, [back.name]: second } = now.NetworkSettings.Networks;
        assert.deepEqual([first.IPAddress, second.IPAddress], [`${front.prefix}.53`, `${back.prefix}.54`]);
        assert.ok(first.Aliases.includes('dns') && !first.Aliases.includes(old.Id.slice(0, 12)));
        const { TeamAccesses, UserAccesses } = now.Portainer.ResourceControl;
        assert.deepEqual([TeamAccesses.map(({ TeamId }) => TeamId), UserAccesses], [[team], []]);
        assert.deepEqual(await namesLike(container), [container]);
      });

      for (const AutoRemove of [false, true]) {
        it(`puts the old ${AutoRemove ? 'auto-remove ' : ''}container back when the new one fails`, async (t) => {
          const container = uniqueName('undo');
          const Cmd = ['sh', '-c', '[ -z "$BREAK" ] || { echo bad setting; sleep 1; exit 4; }; exec sleep 3600'];
          const id = await runContainer(t, host, container, {
            Cmd,
            Volumes: { '/data': {} },
            HostConfig: { AutoRemove },
          });
          const [{ Name }] = (await inspect(host, id)).Mounts;
          t.after(() => docker('DELETE', `/volumes/${Name}`).catch(() => {}));
          await shell(host, container, 'echo precious > /data/file');
          const { text } = await mcp.fails(
            'container_update',
            { environment, container, set_env: ['BREAK=1'] },
            /was put back/,
          );
          const back = await inspect(host, container);
          assert.ok(back.State.Running && !back.Config.Env.includes('BREAK=1'));
          if (!AutoRemove) assert.deepEqual([back.Id, /exit code 4\n {2}log: bad setting/.test(text)], [id, true]);
          await mcp.ok('container_update', { environment, container, set_env: ['FINE=1'] });
          assert.equal(await shell(host, container, 'echo $FINE $(cat /data/file)'), '1 precious');
          assert.equal((await inspect(host, container)).HostConfig.AutoRemove, AutoRemove);
          assert.deepEqual(await namesLike(container), [container]);
        });
      }

      it('touches nothing for a tag that does not exist, and makes no unasked upgrade', needsRegistry, async (t) => {
        const container = uniqueName('tag');
        const image = `${REGISTRY}/${container}:1`;
        const oldImage = await publishImage(t, image);
        await runContainer(t, host, container, { Image: image });
        removeImagesAfter(t, host, container);
        const { State } = await inspect(host, container);
        await mcp.fails(
          'container_update',
          { environment, container, image: `${image}.404` },
          new RegExp(`Could not pull ${image}.404`),
        );
        assert.deepEqual((await inspect(host, container)).State, State);
        const newImage = await publishImage(t, image);
        await mcp.ok('docker_save', { environment, kind: 'image', name: image });
        await mcp.ok('container_update', { environment, container, set_env: ['A=b'] });
        const now = await inspect(host, container);
        assert.deepEqual([now.Image, now.Config.Image], [oldImage, image]);
        assert.equal((await docker('GET', `/images/${image}/json`)).Id, newImage);
      });

      it('changes limits, restart policy and networks without a restart', async (t) => {
        const container = uniqueName('limits');
        await runContainer(t, host, container);
        const { name, prefix } = await makeNetwork(t, host);
        const old = await inspect(host, container);
        await mcp.fails(
          'container_update',
          { environment, container, add_networks: [`${name}=${prefix}.1`] },
          /networks are as before/,
        );
        assert.deepEqual(Object.keys((await inspect(host, container)).NetworkSettings.Networks), ['bridge']);
        const networks = { add_networks: [`${name}=${prefix}.9`], remove_networks: ['bridge'] };
        await mcp.ok('container_update', {
          environment,
          container,
          memory: '64m',
          cpus: 0.5,
          restart_policy: 'always',
          ...networks,
        });
        const { State, HostConfig, NetworkSettings } = await inspect(host, container);
        assert.equal(State.StartedAt, old.State.StartedAt);
        assert.deepEqual(
          [HostConfig.Memory, HostConfig.NanoCpus, HostConfig.RestartPolicy.Name],
          [64 * 2 ** 20, 5e8, 'always'],
        );
        assert.deepEqual(
          Object.values(NetworkSettings.Networks).map(({ IPAddress }) => IPAddress),
          [`${prefix}.9`],
        );
        await docker('POST', `/containers/${container}/stop`, {});
        await mcp.ok('container_update', { environment, container, memory: '0' });
        const lifted = await inspect(host, container);
        assert.deepEqual([lifted.HostConfig.Memory, lifted.HostConfig.NanoCpus, lifted.State.Running], [0, 5e8, false]);
        assert.deepEqual(Object.keys(lifted.NetworkSettings.Networks), [name]);
      });

      it('moves those that share its network along, and back', async (t) => {
        const [container, guest] = ['vpn', 'guest'].map(uniqueName);
        await runContainer(t, host, container, { Healthcheck: healthCheck('[ -z "$BREAK" ]') });
        await runContainer(t, host, guest, { HostConfig: { NetworkMode: `container:${container}` } });
        const isShared = async () =>
          assert.equal(
            await shell(host, guest, 'readlink /proc/self/ns/net'),
            await shell(host, container, 'readlink /proc/self/ns/net'),
          );
        await mcp.fails('container_update', { environment, container, set_env: ['BREAK=1'] }, /unhealthy.*put back/s);
        await isShared();
        await mcp.ok('container_update', { environment, container, set_env: ['COUNTRY=se'] });
        await isShared();
        assert.deepEqual([await namesLike(container), await namesLike(guest)], [[container], [guest]]);
      });
    });
  }
});
