import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import {
  api,
  dockerApi,
  dockerEnvironments,
  eventually,
  IMAGE,
  live,
  REGISTRY,
  runContainer,
  socket,
  standardUser,
  startLive,
  uniqueName,
} from '../support/live.ts';
import {
  inspect,
  isGone,
  makeImage,
  needsRegistry,
  privateRegistry,
  publishImage,
  removeImagesAfter,
  stoppedStack,
} from '../support/live-docker.ts';

describe('Docker objects', live, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  for (const host of dockerEnvironments) {
    const environment = host.Name;
    const docker = dockerApi(host);

    describe(`on ${environment}`, { concurrency: true }, () => {
      it('docker_save creates, docker_list shows the user, and docker_remove refuses until it is gone', async (t) => {
        const name = uniqueName('object');
        const subnet = `10.199.${Math.floor(Math.random() * 250)}.0/24`;
        await mcp.fails('docker_save', { environment, kind: 'volume', name }, /create: true/);
        await mcp.ok('docker_save', { environment, kind: 'volume', name, create: true, dry_run: true });
        await isGone(docker('GET', `/volumes/${name}`));
        await mcp.ok('docker_save', { environment, kind: 'volume', name, create: true, add_labels: ['owner=me'] });
        await mcp.ok('docker_save', { environment, kind: 'network', name, create: true, subnet, internal: true });
        await runContainer(t, host, name, { HostConfig: { NetworkMode: name, Binds: [`${name}:/data`] } });
        t.after(() =>
          Promise.allSettled([docker('DELETE', `/volumes/${name}`), docker('DELETE', `/networks/${name}`)]),
        );
        assert.equal((await docker('GET', `/volumes/${name}`)).Labels.owner, 'me');
        const network = await docker('GET', `/networks/${name}`);
        assert.deepEqual([network.IPAM.Config[0].Subnet, network.Internal], [subnet, true]);
        await mcp.fails('docker_save', { environment, kind: 'network', name, create: true }, /already exists/);
        await mcp.fails('docker_remove', { environment, kind: 'container', name }, /is running/);

        // Docker itself would let the network of a stopped container go.
        await docker('POST', `/containers/${name}/stop`, {});
        for (const kind of ['volume', 'network']) {
          assert.deepEqual((await mcp.ok('docker_list', { environment, kind: `${kind}s`, name })).json.used_by, [name]);
          await mcp.fails('docker_remove', { environment, kind, name }, new RegExp(`in use by ${name}`));
        }
        for (const kind of ['container', 'volume', 'network']) {
          await mcp.ok('docker_remove', { environment, kind, name });
          await isGone(docker('GET', `/${kind}s/${name}${kind === 'container' ? '/json' : ''}`));
        }
      });

      it('disk_usage names the largest logs', async (t) => {
        const name = uniqueName('chatty');
        await runContainer(t, host, name, { Cmd: ['sh', '-c', 'yes $(seq -s , 250) | head -n 9000; sleep 3600'] });
        await eventually(async () =>
          assert.match((await mcp.ok('disk_usage', { environment })).notes, new RegExp(`${name} \\d[\\d.]*MiB`)),
        );
      });

      it('docker_list shows recent events', async (t) => {
        const name = uniqueName('event');
        await runContainer(t, host, name, { Cmd: ['sh', '-c', 'exit 9'] });
        await docker('POST', `/containers/${name}/wait`, {});
        await docker('DELETE', `/containers/${name}`);
        const { rows } = await mcp.ok('docker_list', { environment, kind: 'events', name, since: '5m' });
        assert.equal(rows.find(({ action }) => action === 'die').detail, 'exit code 9');
      });

      it('image_updates compares digests without pulling', needsRegistry, async (t) => {
        const name = uniqueName('updates');
        const [image, built] = [`${REGISTRY}/${name}:stable`, `${REGISTRY}/${name}-built:stable`];
        const first = await publishImage(t, image);
        await mcp.ok('docker_save', { environment, kind: 'image', name: image });
        await makeImage(t, host, built);
        await runContainer(t, host, name, { Image: image });
        await runContainer(t, host, `${name}-built`, { Image: built });
        removeImagesAfter(t, host, name);
        const statuses = async () =>
          Object.fromEntries(
            (await mcp.ok('image_updates', { environment, image: name })).rows.map((row) => [row.image, row.status]),
          );
        assert.deepEqual(await statuses(), { [image]: 'current', [built]: 'unknown' });
        await publishImage(t, image);
        assert.equal((await statuses())[image], 'outdated');
        assert.equal((await docker('GET', `/images/${image}/json`)).Id, first);
        await mcp.fails('docker_remove', { environment, kind: 'image', name: image }, new RegExp(`in use by ${name}`));
        assert.match((await mcp.ok('docker_save', { environment, kind: 'image', name: image })).text, /^Pulled/);
        assert.equal((await statuses())[image], 'outdated');
        await mcp.ok('docker_remove', { environment, kind: 'image', name: image });
        await isGone(docker('GET', `/images/${image}/json`));
      });

      it("a stopped stack's volume is shown as its own, and kept", async (t) => {
        const name = uniqueName('stopped');
        const volume = `${name}_db`;
        const file = `services:\n  db:\n    image: ${IMAGE}\n    command: sleep 3600\n    init: true\n    network_mode: none\n    volumes: [db:/data]\nvolumes:\n  db:\n`;
        await stoppedStack(t, host, name, file);
        t.after(() => docker('DELETE', `/volumes/${volume}`));
        const { json } = await mcp.ok('disk_usage', { environment, select: `[?name=='${volume}'].[cleanup, note]` });
        assert.deepEqual(json, [['kept', `needed by stopped stack ${name}`]]);
        await mcp.fails('cleanup', { environment, volumes: [volume], dry_run: true }, /needed by stopped stack/);
        await mcp.fails('docker_remove', { environment, kind: 'volume', name: volume }, /in use by stopped stack/);
        assert.equal((await docker('GET', `/volumes/${volume}`)).Name, volume);
      });
    });
  }

  it('a private image is pulled with stored credentials, and its updates are unknown', needsRegistry, async (t) => {
    const [name, environment] = [uniqueName('private'), socket.Name];
    const registry = await privateRegistry(t);
    const image = `${registry.host}/${name}:1`;
    const id = await publishImage(t, `${REGISTRY}/${name}:1`);
    await mcp.ok('docker_save', { environment, kind: 'image', name: image });
    await runContainer(t, socket, name, { Image: image });
    removeImagesAfter(t, socket, name);
    assert.equal((await inspect(socket, name)).Image, id);
    const [row] = (await mcp.ok('image_updates', { environment, image: name })).rows;
    assert.deepEqual([row.status, /lends no registry credentials/.test(row.reason)], ['unknown', true]);
  });

  it('a standard user updates their own container from a private registry', needsRegistry, async (t) => {
    const container = uniqueName('own');
    const [user, registry] = [await standardUser(t), await privateRegistry(t)];
    // An environment of its own on the same engine, so that nobody else's access changes.
    const form = new FormData();
    for (const [field, value] of Object.entries({ Name: container, EndpointCreationType: 1, URL: socket.URL }))
      form.set(field, value);
    const host = await api('POST', '/endpoints', form);
    await runContainer(t, host, container);
    removeImagesAfter(t, host, container);
    t.after(() => api('DELETE', `/endpoints/${host.Id}`));
    const access = { UserAccessPolicies: { [user.Id]: { RoleId: 0 } } };
    await api('PUT', `/endpoints/${host.Id}`, access);
    await api('PUT', `/resource_controls/${(await inspect(host, container)).Portainer.ResourceControl.Id}`, {
      Users: [user.Id],
    });
    const id = await publishImage(t, `${REGISTRY}/${container}:1`);
    const own = await startLive({ PORTAINER_API_KEY: user.apiKey });
    t.after(() => own.close());
    const change = { container, image: `${registry.host}/${container}:1` };
    await own.fails('container_update', change, /add .* to Portainer's registries/);
    await api('PUT', `/endpoints/${host.Id}/registries/${registry.Id}`, access);
    await own.ok('container_update', change);
    const { Image, Portainer } = await inspect(host, container);
    assert.deepEqual([Image, Portainer.ResourceControl.UserAccesses.map(({ UserId }) => UserId)], [id, [user.Id]]);
  });
});
