import assert from 'node:assert/strict';
import { test } from 'node:test';
import { scratchDirectory } from '../../support/client.ts';
import { buildOf, containerNamed, stop } from '../../support/world/containers.ts';
import { addEnvironment } from '../../support/world/environments.ts';
import { addHost } from '../../support/world/hosts.ts';
import { isChange, restore, snapshot } from '../../support/world/sweep.ts';
import { wiredServer } from '../../support/world/wired.ts';
import { createWorld } from '../../support/world/world.ts';

const image = (name) => `registry.test/${name.includes(':') ? name : `${name}:1`}`;
const IDS = { local: 1, other: 2, third: 4 };

const fileOf = (services) =>
  JSON.stringify(
    {
      services: Object.fromEntries(
        Object.entries(services).map(([name, given]) => [
          name,
          { restart: 'always', ...(typeof given === 'string' ? { image: image(given) } : given) },
        ]),
      ),
    },
    null,
    2,
  );

async function fleet(settings) {
  const world = createWorld();
  addHost(world.state, 'third');
  addEnvironment(world.state, { Name: 'third', Type: 2, URL: 'tcp://third.test:9001' });
  const server = await wiredServer(world, scratchDirectory(), settings);
  const create = (kind, host, body) => world.send('POST', `/stacks/create/${kind}?endpointId=${IDS[host]}`, body);
  const find = (name, host = 'local') => containerNamed(server.world.state.hosts[host], name);
  return {
    ...{ world, server, create, find },
    stack: (Name, services, host = 'local', Env = []) =>
      create('standalone/string', host, { Name, StackFileContent: fileOf(services), Env }),
    run(name, Image, more = {}, host = 'local') {
      const docker = `/endpoints/${IDS[host]}/docker`;
      world.send('POST', `${docker}/images/create?fromImage=${Image}`);
      world.send('POST', `${docker}/containers/create?name=${name}`, { Image, ...more });
      world.send('POST', `${docker}/containers/${name}/start`);
    },
    publish(names, build = 2) {
      for (const name of names.split(' ')) world.publish(image(name), build);
    },
    /** The build that each container runs, such as "1 2". A name may end in @host. */
    builds: (names) =>
      names
        .split(' ')
        .map((each) => each.split('@'))
        .map(([name, host = 'local']) => buildOf(server.world.state.hosts[host], find(name, host)).split('#')[1])
        .join(' '),
    async ok(tool, args) {
      const answer = await server.call(tool, args);
      assert.ok(!answer.isError, answer.all);
      return answer;
    },
    async refused(args, pattern) {
      server.intercept = (request, pass) => assert.ok(!isChange(request)) ?? pass();
      const { isError, all } = await server.call('bulk_update', args);
      server.intercept = (_, pass) => pass();
      assert.ok(isError, all);
      assert.match(all, pattern);
    },
  };
}

async function homelab(settings) {
  const lab = await fleet(settings);
  lab.stack('media', { sonarr: 'sonarr', radarr: 'radarr', db: 'postgres' });
  lab.stack('wiki', { web: 'wiki' }, 'other');
  lab.run('pihole', image('pihole'));
  lab.publish('sonarr radarr postgres wiki pihole');
  return lab;
}
const HOMELAB = 'media-sonarr-1 media-radarr-1 media-db-1 wiki-web-1@other pihole';

test('it updates all but what is excluded, as its plan said, and one undo takes that back', async () => {
  const { ok, builds, find } = await homelab();
  const database = find('media-db-1').Id;
  const plan = await ok('bulk_update', { exclude: ['postgres'], dry_run: true });
  assert.match(plan.text, /^media\tstack\tlocal\tplanned\tradarr: registry.test\/radarr:1 \w{12} -> \w{12}; sonarr/m);
  assert.match(plan.text, /^media\t.*left out\t.*db: excluded/m);
  assert.equal(builds(HOMELAB), '1 1 1 1 1');
  const done = await ok('bulk_update', { exclude: ['postgres'] });
  assert.equal(done.text, plan.text.replaceAll('planned', 'updated'));
  assert.equal(builds(HOMELAB), '2 2 1 2 2');
  assert.equal(find('media-db-1').Id, database);
  await ok('undo');
  assert.equal(builds(HOMELAB), '1 1 1 1 1');
  assert.equal((await ok('bulk_update', { exclude: ['db'] })).text.match(/was rolled back/g).length, 4);
  assert.equal(builds(HOMELAB), '1 1 1 1 1');
});

test('a build that was rolled back is skipped, also elsewhere, and the next one is not', async () => {
  const { ok, builds, publish, stack } = await homelab();
  publish('sonarr', 1);
  stack('spare', { sonarr: 'sonarr' }, 'third');
  publish('sonarr', 2);
  await ok('bulk_update', { stacks: ['media', 'wiki', 'pihole'] });
  await ok('stack_rollback', { stack: 'media', services: ['sonarr'] });
  await ok('undo', { name: 'pihole' });
  assert.equal(builds(HOMELAB), '1 2 2 2 1');
  publish('radarr', 3);
  assert.match((await ok('bulk_update')).text, /sonarr: the newest build, \w+, was rolled back in media/);
  assert.equal(builds(`${HOMELAB} spare-sonarr-1@third`), '1 3 2 2 1 1');
  publish('sonarr pihole', 3);
  await ok('bulk_update');
  assert.equal(builds(`${HOMELAB} spare-sonarr-1@third`), '3 3 2 2 3 3');
  assert.match((await ok('bulk_update')).text, /^Nothing to update. Up to date: 6 /);
});

test('a Swarm stack is updated, and skips a build after an undo', async () => {
  const { ok, world, create, publish } = await fleet();
  const { swarm } = world.state.hosts.local;
  create('swarm/string', 'local', { Name: 'queue', SwarmID: swarm.ID, StackFileContent: fileOf({ web: 'app' }) });
  const build = () =>
    world.state.registry.digests[swarm.services[0].Spec.TaskTemplate.ContainerSpec.Image.split('@')[1]];
  publish('app');
  await ok('bulk_update');
  assert.match(build(), /#2/);
  await ok('undo');
  await ok('bulk_update');
  assert.match(build(), /#1/);
  publish('app', 3);
  await ok('bulk_update');
  assert.match(build(), /#3/);
});

test('it says why it leaves each thing alone', async () => {
  const { world, server, ok, run, stack, publish, find } = await fleet({ PORTAINER_MCP_PROTECT: 'vault' });
  const optOut = { 'com.centurylinklabs.watchtower.enable': 'false' };
  run('portainer', image('portainer/portainer-ce'));
  run('agent', image('portainer/agent'));
  for (const name of ['idle', 'vault', 'built']) run(name, image(name));
  world.send('POST', '/endpoints/1/docker/containers/idle/stop');
  const { images } = world.state.hosts.local;
  images.find(({ Id }) => Id === find('built').Image).RepoDigests = [];
  run('manual', image('app'), { Labels: optOut });
  run('pinned', `${image('app')}@${images.at(-1).RepoDigests[0].split('@')[1]}`);
  stack('pair', { one: { image: image('app'), labels: optOut }, two: 'app' });
  publish('portainer/portainer-ce portainer/agent idle vault built app');
  server.intercept = (request, pass) => assert.ok(!isChange(request)) ?? pass();
  const { text } = await ok('bulk_update', { dry_run: true });
  for (const line of [
    /^portainer\t.*it is Portainer$/m,
    /^agent\t.*it is Portainer's agent/m,
    /^idle\t.*stopped/m,
    /^vault\t.*PORTAINER_MCP_PROTECT/m,
    /^built\t.*built or loaded on the host/m,
    /^manual\t.*Watchtower/m,
    /^pinned\t.*pinned to a digest/m,
    /^pair\t.*two: one has the same tag/m,
  ])
    assert.match(text, line);
  assert.equal((await server.call('bulk_update')).text, text);
  publish('portainer/agent:2 portainer/portainer-ce:2');
  const named = await ok('bulk_update', { images: ['portainer/agent=2', 'portainer-ce=2'], dry_run: true });
  assert.match(named.text, /^agent\t.*planned.*agent:2/m);
  assert.match(named.text, /^portainer\t.*it is Portainer$/m);
});

test('what is out of scope is left out, and stops nothing', async () => {
  const { ok, builds } = await homelab({ PORTAINER_MCP_WRITE_SCOPE: 'other' });
  assert.match((await ok('bulk_update')).text, /^media\t.*left out.*PORTAINER_MCP_WRITE_SCOPE/m);
  assert.equal(builds(HOMELAB), '1 1 1 2 1');
});

test('a name that matches nothing, or too much, is refused', async () => {
  const { refused, stack } = await homelab();
  stack('shop', { web: 'shop' });
  await refused({ exclude: ['postgress'] }, /"postgress" in exclude matches no.*Nearest: .*postgres/);
  await refused({ stacks: ['medi'] }, /"medi" in stacks matches no.*Nearest: media/);
  await refused({ images: ['redis=2'] }, /"redis" in images matches no/);
  await refused({ images: ['web=2'] }, /matches different images: registry.test\/shop, registry.test\/wiki/);
  await refused({ images: ['wiki=2', 'wiki/web=3'] }, /both match web/);
  await refused({ images: ['wiki=Not An Image'] }, /not an image reference/);
  await refused({ set_env: ['PATH=/usr/bin'] }, /No stack or container here sets PATH/);
  await refused({ set_env: ['A=1'], images: ['wiki=2'] }, /one call for each/);
});

test('it stops at the first failure', async () => {
  const { server, builds, publish } = await homelab();
  publish('radarr', 'crash');
  const { isError, text, all } = await server.call('bulk_update');
  assert.ok(isError);
  assert.match(text, /media\t.*failed.*\npihole\t.*not started.*\nwiki\t.*not started/);
  assert.match(all, /fatal error/);
  assert.equal(builds('pihole wiki-web-1@other'), '1 1');
});

test('a crash ten seconds after the start is a failure too', async () => {
  const { server, world, builds, find } = await homelab();
  let startedAt;
  server.intercept = (_, pass) => {
    const sonarr = world.state.hosts.local.containers.find(({ Name }) => Name === '/media-sonarr-1');
    if (sonarr && builds('media-sonarr-1') === '2') startedAt ??= Date.now();
    if (Date.now() - startedAt > 10_000) stop({ state: world.state }, find('media-sonarr-1'), 1);
    return pass();
  };
  const { isError, all } = await server.call('bulk_update');
  assert.ok(isError);
  assert.match(all, /did not stay well:\nmedia-sonarr-1: exited, exit code 1/);
  assert.equal(builds('pihole wiki-web-1@other'), '1 1');
});

test('images moves each user of an image, but no other variant and nothing backwards', async () => {
  const { ok, stack, run, find } = await fleet();
  stack('site', { front: 'redis:1.25', api: 'api' });
  stack('slim', { front: 'redis:1.25-alpine' });
  run('proxy', image('redis:1.26'), {}, 'other');
  run('ahead', image('redis:1.28'), {}, 'other');
  const tags = () =>
    [find('site-front-1'), find('slim-front-1'), find('proxy', 'other'), find('ahead', 'other')]
      .map(({ Config }) => Config.Image.split(':')[1])
      .join(' ');
  assert.match((await ok('bulk_update', { images: ['redis=1.27'] })).text, /another variant.*\n.*a newer version/);
  assert.equal(tags(), '1.27 1.25-alpine 1.27 1.28');
  await ok('bulk_update', { images: ['redis:1.28=1.27', 'redis:1.25-alpine=1.27-alpine'] });
  assert.equal(tags(), '1.27 1.27-alpine 1.27 1.27');
});

test('set_env changes a variable where it is set, and adds it nowhere', async () => {
  const { ok, stack, run, find } = await fleet();
  const reading = (SMTP_PASSWORD) => ({ image: image('app'), environment: { SMTP_PASSWORD } });
  const stored = [{ name: 'SMTP_PASSWORD', value: 'CANARY-old' }];
  stack('one', { web: reading('${SMTP_PASSWORD}'), db: 'postgres' }, 'local', stored);
  stack('two', { web: reading('CANARY-old') }, 'other');
  stack('three', { web: reading('CANARY-old'), cron: reading('CANARY-old') });
  run('mailer', image('app'), { Env: ['SMTP_PASSWORD=CANARY-old'] });
  run('plain', image('app'));
  const values = () =>
    [['one-web-1'], ['two-web-1', 'other'], ['mailer'], ['three-web-1'], ['one-db-1'], ['plain']]
      .map(
        (at) =>
          find(...at)
            .Config.Env.join()
            .match(/SMTP_PASSWORD=CANARY-(\w+)/)?.[1] ?? '-',
      )
      .join(' ');
  const { text } = await ok('bulk_update', { set_env: ['SMTP_PASSWORD=CANARY-new'], exclude: ['cron'] });
  assert.match(text, /web: the change would reach cron too/);
  assert.equal(values(), 'new new new old - -');
  await ok('undo');
  assert.equal(values(), 'old old old old - -');
});

test('a git stack moves to a changed file only when it is named, and does not hold up an undo', async () => {
  const { ok, world, create, run, publish, builds } = await fleet();
  const url = 'https://git.test/blog.git';
  world.commit(url, { 'docker-compose.yml': fileOf({ web: 'app' }) });
  create('standalone/repository', 'local', {
    Name: 'blog',
    RepositoryURL: url,
    RepositoryReferenceName: 'refs/heads/main',
  });
  run('alone', image('tool'));
  publish('app tool');
  const { all } = await ok('bulk_update');
  assert.match(all, /the newest commit of main, whose file is the same.*cannot be undone in full/s);
  await ok('undo');
  assert.equal(builds('blog-web-1 alone'), '2 1');
  publish('app', 3);
  world.commit(url, { 'docker-compose.yml': fileOf({ web: 'app', more: 'tool' }) });
  assert.match((await ok('bulk_update')).text, /^blog\t.*left out.*newest commit of main, which changes its file/m);
  assert.equal(builds('blog-web-1'), '2');
  assert.match((await ok('bulk_update', { stacks: ['blog'] })).text, /updated.*which changes its file/);
  assert.equal(builds('blog-web-1'), '3');
});

test('environments go side by side after the first, and are finished after a kill at any change', async () => {
  const { server, world, stack, publish, builds, ok } = await fleet();
  for (const host of Object.keys(IDS)) stack('site', { web: 'app' }, host);
  for (const host of ['other', 'third']) stack('wiki', { web: 'wiki' }, host);
  const all = 'site-web-1 site-web-1@other site-web-1@third wiki-web-1@other wiki-web-1@third';
  publish('app wiki');
  const [cuts, hosts] = [[], []];
  server.intercept = (request, pass) => {
    const reply = pass();
    if (isChange(request)) hosts.push(/(?:endpoints\/|endpointId=)(\d)/.exec(request.url)[1]);
    if (isChange(request)) cuts.push(snapshot(world, server.stateDir));
    return reply;
  };
  await ok('bulk_update');
  assert.match(hosts.join(''), /^1+[24]+$/);
  assert.ok(hosts.indexOf('4') < hosts.lastIndexOf('2'), hosts.join());
  server.intercept = (_, pass) => pass();
  for (const cut of cuts.slice(1)) {
    server.world = restore(cut, server.stateDir);
    await server.resume();
    const [, id] = /was cut off.*changes id=(\w+)/.exec((await server.call('guide')).all);
    await ok('changes', { id });
    assert.equal(builds(all), '2 2 2 2 2');
  }
  await ok('undo');
  assert.equal(builds(all), '1 1 1 1 1');
});

test('a preview reads the whole lists of stacks and containers no more often for many stacks than for one', async () => {
  const { server, stack, publish, ok } = await fleet();
  for (const at of [1, 2, 3, 4, 5, 6]) stack(`site-${at}`, { web: { image: image('app'), ports: [`808${at}:80`] } });
  publish('app');
  async function listsRead(args) {
    let count = 0;
    server.intercept = ({ url }, pass) => {
      if (/\/(stacks|containers\/json\?all=true)$/.test(url)) count++;
      return pass();
    };
    await ok('bulk_update', { ...args, dry_run: true });
    return count;
  }
  assert.equal(await listsRead({}), await listsRead({ stacks: ['site-1'] }));
});

test('the timeline names every stack and container of a bulk update', async () => {
  const lab = await fleet();
  lab.run('adguard', image('adguard'));
  lab.stack('media', { sonarr: 'sonarr' });
  lab.publish('adguard sonarr');
  await lab.ok('bulk_update', { environment: 'local' });
  const { all } = await lab.ok('changes', { environment: 'local' });
  const row = all.split('\n').find((line) => line.includes('bulk_update'));
  assert.match(row, /container\/adguard/);
  assert.match(row, /stack\/media/);
});

test('a change for everywhere says that it leaves out the clusters', async () => {
  const { ok } = await homelab();
  const preview = async (more) => (await ok('bulk_update', { images: ['wiki=1'], dry_run: true, ...more })).all;
  assert.match(await preview(), /Clusters are left out: k8s/);
  assert.doesNotMatch(await preview({ environment: 'other' }), /Clusters/);
});
