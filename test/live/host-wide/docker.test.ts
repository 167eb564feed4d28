import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { parseSize } from '../../../src/base/sizes.ts';
import { bytes } from '../../../src/output/format.ts';
import {
  api,
  dockerApi,
  dockerEnvironments,
  eventually,
  hostWide,
  pullImage,
  REGISTRY,
  runContainer,
  socket,
  startLive,
  uniqueName,
} from '../../support/live.ts';
import {
  inspect,
  isGone,
  makeImage,
  needsRegistry,
  needsSwarm,
  publishImage,
  removeImagesAfter,
  runningTasks,
  runService,
  stoppedStack,
} from '../../support/live-docker.ts';

describe('a whole Docker host', hostWide, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  for (const host of dockerEnvironments) {
    it(`cleanup frees what disk_usage showed, and keeps what is needed, on ${host.Name}`, needsRegistry, async (t) => {
      const [environment, docker, name] = [host.Name, dockerApi(host), uniqueName('clean')];
      const image = (tag) => `${REGISTRY}/${name}:${tag}`;
      const has = (reference) => docker('GET', `/images/${reference}/json`);
      const pulled = async (tag, options) => {
        const id = await publishImage(t, image(tag), {}, options);
        await pullImage(host, image(tag));
        return id;
      };
      // Other unused images came from the registry, and are pulled again afterwards.
      for (const tag of (await docker('GET', '/images/json')).flatMap(({ RepoTags }) => RepoTags ?? [])) {
        if (tag.startsWith(REGISTRY)) t.after(() => has(tag).catch(() => pullImage(host, tag)));
      }

      const dangling = await pulled('moving', { kib: 300 });
      await pulled('moving', { kib: 200 });
      // Two versions share a layer that no other image has, which only their joint removal frees.
      await makeImage(t, socket, `${name}-base:1`, {}, { kib: 500 });
      for (const tag of ['v1', 'v2']) await publishImage(t, image(tag), {}, { kib: 100, from: `${name}-base:1` });
      await dockerApi(socket)('DELETE', `/images/${name}-base:1`);
      for (const tag of ['v1', 'v2']) await pullImage(host, image(tag));
      await pulled('stack');
      await makeImage(t, host, `${name}-built:1`);
      const file = `services:\n  db:\n    image: ${image('${TAG}')}\n    init: true\n    network_mode: none\n    volumes: [db:/data]\nvolumes:\n  db:\n`;
      const stack = await stoppedStack(t, host, name, file, [{ name: 'TAG', value: 'stack' }]);
      for (const each of ['spare', 'named']) await docker('POST', '/volumes/create', { Name: `${name}_${each}` });
      t.after(() =>
        Promise.allSettled(['db', 'spare', 'named'].map((each) => docker('DELETE', `/volumes/${name}_${each}`))),
      );
      removeImagesAfter(t, host, name);

      const { notes } = await mcp.ok('disk_usage', { environment });
      const freedBy = async (choice) => {
        const size = async () => (await docker('GET', '/system/df')).LayersSize;
        const earlier = await size();
        const { text } = await mcp.ok('cleanup', { environment, ...choice });
        const freed = earlier - (await size());
        assert.ok(text.startsWith(`Freed ${bytes(freed)} on`), `${freed} bytes went: ${text}`);
        return freed;
      };
      // The containerd store does not tell the size of a packed layer.
      const isEstimate = JSON.stringify((await docker('GET', '/info')).DriverStatus).includes('containerd');
      const assertShown = (pattern, freed) => {
        const [, shown] = pattern.exec(notes);
        if (isEstimate) assert.ok(Math.abs(parseSize(shown) / freed - 1) < 0.05, `${shown} shown, ${freed} freed`);
        else assert.equal(shown, bytes(freed));
      };
      await mcp.ok('cleanup', { environment, include: ['images'], dry_run: true });
      await has(dangling);
      assertShown(/frees (\S+) by default/, await freedBy({}));
      await isGone(has(dangling));
      await has(image('moving'));
      assertShown(/adds: images (\S+B)/, await freedBy({ include: ['images'], volumes: [`${name}_named`] }));
      for (const tag of ['moving', 'v1', 'v2']) await isGone(has(image(tag)));
      await isGone(docker('GET', `/volumes/${name}_named`));
      for (const kept of [image('stack'), `${name}-built:1`]) await has(kept);
      for (const kept of ['db', 'spare']) await docker('GET', `/volumes/${name}_${kept}`);
      await api('POST', `/stacks/${stack}/start?endpointId=${host.Id}`, {});
    });

    it(`cleanup takes stopped containers and unused networks when asked, on ${host.Name}`, async (t) => {
      const [environment, docker] = [host.Name, dockerApi(host)];
      const { json: others } = await mcp.ok('disk_usage', {
        environment,
        select: "[?cleanup=='containers' || cleanup=='networks'].name",
      });
      if (others.length > 0) return t.skip(`it would also remove ${others.join(', ')}`);
      const [done, member, network] = ['done', 'member', 'net'].map(uniqueName);
      const Labels = { 'com.docker.compose.project': member, 'com.docker.compose.oneoff': 'False' };
      await docker('POST', '/networks/create', { Name: network });
      await runContainer(t, host, done, { Cmd: ['true'] });
      await runContainer(t, host, member, { Cmd: ['true'], Labels });
      await Promise.all([done, member].map((name) => docker('POST', `/containers/${name}/wait`, {})));
      await mcp.ok('cleanup', { environment });
      await Promise.all([inspect(host, done), docker('GET', `/networks/${network}`)]);
      await mcp.ok('cleanup', { environment, include: ['containers', 'networks'] });
      await isGone(inspect(host, done));
      await isGone(docker('GET', `/networks/${network}`));
      await inspect(host, member);
    });
  }

  it('docker_save drains a node, and says what became of its services', needsSwarm, async (t) => {
    const [docker, service] = [dockerApi(socket), uniqueName('drain')];
    const [{ ID }] = await docker('GET', '/nodes');
    await runService(t, service, {}, { TaskTemplate: { Placement: { Constraints: [`node.id==${ID}`] } } });
    await eventually(async () => assert.equal((await runningTasks(service)).length, 1));
    const node = { environment: socket.Name, kind: 'node', name: ID };
    assert.match(
      (await mcp.ok('docker_save', { ...node, availability: 'drain', dry_run: true })).text,
      new RegExp(`${service} would stop, as no other node`),
    );
    try {
      await mcp.fails(
        'docker_save',
        { ...node, availability: 'drain' },
        new RegExp(`${service}: 0 of 1 running, unplaceable`),
      );
      assert.equal((await docker('GET', `/nodes/${ID}`)).Spec.Availability, 'drain');
    } finally {
      const { text } = await mcp.ok('docker_save', { ...node, availability: 'active' });
      assert.match(text, new RegExp(`${service}: 1 of 1 running`));
    }
    await eventually(async () => assert.equal((await runningTasks(service)).length, 1));
  });
});
