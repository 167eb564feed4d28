import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import {
  agent,
  cluster,
  dockerApi,
  IMAGE,
  kubernetesApi,
  live,
  REGISTRY,
  socket,
  startLive,
  uniqueName,
} from '../support/live.ts';
import { manifest, workload } from '../support/manifests.ts';
import { composeFile, envOf, service, testImage, testStack } from '../support/stacks.ts';

const isSwarm = socket && (await dockerApi(socket)('GET', '/info')).Swarm.ControlAvailable;
const advisedCall = ({ notes }) => JSON.parse(/stack_update (\{.*\})/.exec(notes)[1]);

describe('comparing stacks', { skip: live.skip || (!REGISTRY && 'needs a registry'), concurrency: 2 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  test('a variable that only staging has is copied as advised, unseen', async (t) => {
    const [staging, production] = [testStack(t, socket, 'staging'), testStack(t, socket, 'production')];
    const file = (more) => composeFile(service('web', { more: `environment:\n  MODE: ${more}` }), service('job'));
    await mcp.ok('stack_deploy', { ...production.target, content: file('live') });
    const content = file('test\n  FEATURE: "on"\n  PAY_TOKEN: ${TOKEN}');
    await mcp.ok('stack_deploy', { ...staging.target, content, set_env: ['TOKEN=CANARY-a$b'] });
    const { notes } = await mcp.ok('stack_inspect', { ...staging.target, against: production.name });
    await mcp.ok('stack_update', { ...production.target, ...JSON.parse(/stack_update of B: (\{.*\})/.exec(notes)[1]) });
    const { web, job } = await production.containers();
    const { MODE, FEATURE, PAY_TOKEN } = envOf(web);
    assert.deepEqual([MODE, FEATURE, PAY_TOKEN, envOf(job).FEATURE], ['live', 'on', 'CANARY-a$b', undefined]);
  });

  test('staging is promoted as advised, and production keeps its variables', {
    skip: !agent && 'needs an agent',
  }, async (t) => {
    const staging = testStack(t, socket, 'compare');
    const production = testStack(t, agent, staging.name);
    const [web, job] = [testImage(t, agent), testImage(t, agent)];
    const file = (more) =>
      composeFile(
        service('web', { image: `${web.repository}:\${TAG}`, more: `environment:\n  API_KEY: \${API_KEY}\n${more}` }),
        service('job', { image: job.repository }),
      );
    await web.publish('1');
    await job.publish('latest');
    const inline = '  DB_PASSWORD: CANARY-shared';
    await mcp.ok('stack_deploy', {
      ...production.target,
      content: file(inline),
      set_env: ['TAG=1', 'API_KEY=CANARY-production'],
    });
    const ids = [await web.publish('2'), await job.publish('latest')];
    await mcp.ok('stack_deploy', {
      ...staging.target,
      content: file(`${inline}\nworking_dir: /tmp`),
      set_env: ['TAG=2', 'API_KEY=CANARY-staging'],
    });
    // The tag moves on once more, so a pull would get what staging has never run.
    await job.publish('latest');
    const compare = () => mcp.ok('stack_inspect', { stack: staging.name, against: agent.Name });

    const found = await compare();
    assert.match(
      found.text,
      /image of web - A \S+:2 .*B \S+:1 .*\nimage of job - A \S+ \(sha256:\w+\) \| B \S+ \(sha256:/,
    );
    assert.match(found.text, /different: API_KEY; equal: DB_PASSWORD\nsettings of web - only in A: working_dir/);
    await mcp.ok('stack_update', advisedCall(found));
    const [, added] = /^\+\d+ (.*)/m.exec(found.text);
    const [neighbour] = /.*DB_PASSWORD.*/.exec((await mcp.ok('stack_inspect', production.target)).json.content);
    await mcp.ok('stack_update', {
      ...production.target,
      edits: [{ find: neighbour, replace: `${neighbour}\n${added}` }],
    });

    const now = await production.containers();
    assert.deepEqual([now.web.Image, now.job.Image, now.web.Config.WorkingDir], [...ids, '/tmp']);
    assert.deepEqual([envOf(now.web).API_KEY, envOf(now.web).DB_PASSWORD], ['CANARY-production', 'CANARY-shared']);
    const left = await compare();
    assert.match(left.text, /images - equal: web, job\nvariables - different: API_KEY; equal: TAG/);
    assert.doesNotMatch(left.all, /settings of|To promote/);
  });

  test('Swarm stacks', { skip: !isSwarm && 'needs a Swarm manager' }, async (t) => {
    const [next, main, image] = [testStack(t, socket, 'next'), testStack(t, socket, 'main'), testImage(t)];
    const more = 'deploy: {endpoint_mode: dnsrr, update_config: {monitor: 1s}}';
    for (const [stack, tag] of [
      [main, '1'],
      [next, '2'],
    ]) {
      await image.publish(tag);
      await mcp.ok('stack_deploy', {
        ...stack.target,
        content: composeFile(service('web', { image: `${image.repository}:${tag}`, more })),
      });
    }
    const compare = () => mcp.ok('stack_inspect', { stack: next.name, against: `${socket.Name}/${main.name}` });
    const call = advisedCall(await compare());
    assert.deepEqual(call, { ...main.target, images: [`web=${image.repository}:2`] });
    await mcp.ok('stack_update', call);
    assert.match((await compare()).text, /are identical/);
  });

  test('Kubernetes stacks', { skip: !cluster && 'needs a Kubernetes environment' }, async (t) => {
    const [next, main, image] = [testStack(t, cluster, 'next'), testStack(t, cluster, 'main'), testImage(t)];
    await image.publish('2');
    const kube = kubernetesApi(cluster);
    for (const [stack, reference, value] of [
      [main, IMAGE, 'CANARY-main'],
      [next, `${image.repository}:2`, 'CANARY-next'],
    ]) {
      const namespace = uniqueName('compare');
      await kube('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
      t.after(() => kube('DELETE', `/api/v1/namespaces/${namespace}`));
      const content = manifest(workload('web', reference, { container: { env: [{ name: 'API_KEY', value }] } }));
      await mcp.ok('stack_deploy', { ...stack.target, namespace, content });
    }
    const compare = () => mcp.ok('stack_inspect', { stack: next.name, against: main.name });
    await mcp.ok('stack_update', advisedCall(await compare()));
    const left = await compare();
    assert.match(left.text, /images - equal: web\nenvironment of web - different: API_KEY\n/);
    assert.doesNotMatch(left.notes, /To promote/);
    assert.match(await main.file(), /CANARY-main/);
  });
});
