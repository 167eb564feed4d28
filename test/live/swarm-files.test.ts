import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { api, dockerApi, eventually, IMAGE, live, socket, startLive, uniqueName } from '../support/live.ts';
import { needsSwarm, runningTasks, runService, shell } from '../support/live-docker.ts';

describe("Swarm's limits, secrets and configs", { skip: live.skip || needsSwarm.skip, concurrency: true }, () => {
  const environment = socket?.Name;
  const docker = socket && dockerApi(socket);
  const prefix = uniqueName('files');
  const specOf = async (service) => (await docker('GET', `/services/${service}`)).Spec;
  const containerOf = (service) =>
    eventually(async () => {
      const tasks = await runningTasks(service);
      assert.equal(tasks.length, 1);
      return tasks[0].Status.ContainerStatus.ContainerID;
    });
  const inside = async (service, line) => shell(socket, await containerOf(service), line);
  const filesLike = async (kind, name) =>
    (await docker('GET', `/${kind}s`)).filter(({ Spec }) => Spec.Name.startsWith(name));
  async function make(kind, word, content, Labels) {
    const name = `${prefix}-${word}`;
    const { ID } = await docker('POST', `/${kind}s/create`, { Name: name, Data: btoa(content), Labels });
    const Kind = kind === 'secret' ? 'Secret' : 'Config';
    const File = { Name: '/run/file', UID: '7', GID: '8', Mode: 0o440 };
    return { name, use: { [`${Kind}s`]: [{ [`${Kind}ID`]: ID, [`${Kind}Name`]: name, File }] } };
  }
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(async () => {
    await mcp.close();
    for (const kind of ['secret', 'config'])
      for (const { ID } of await filesLike(kind, prefix)) await eventually(() => docker('DELETE', `/${kind}s/${ID}`));
  });

  it('service_update changes limits, secrets and configs, and keeps an anonymous volume', async (t) => {
    const [first, second, config] = await Promise.all([
      make('secret', 'first', 'one'),
      make('secret', 'second', 'two'),
      make('config', 'settings', 'three'),
    ]);
    const service = uniqueName('limits');
    const Resources = { Limits: { Pids: 50 }, Reservations: { MemoryBytes: 2 ** 23 } };
    const Mounts = [{ Type: 'volume', Target: '/data' }];
    await runService(t, service, { ...first.use, Mounts }, { TaskTemplate: { Resources } });
    await inside(service, 'echo kept > /data/file');
    const update = (args) => mcp.ok('service_update', { environment, service, ...args });
    assert.match((await update({ memory: '64m', cpus: 0.5 })).text, /memory: none → 64MiB\ncpus: none → 0\.5/);
    const { HostConfig, Mounts: mounted } = await docker('GET', `/containers/${await containerOf(service)}/json`);
    t.after(() => eventually(() => docker('DELETE', `/volumes/${mounted.find(({ Name }) => Name).Name}`)));
    assert.deepEqual([HostConfig.Memory, HostConfig.PidsLimit], [2 ** 26, 50]);
    assert.deepEqual((await specOf(service)).TaskTemplate.Resources.Reservations, Resources.Reservations);

    await mcp.fails('service_update', { environment, service, add_secrets: [`${prefix}-secnod`] }, /Nearest/);
    await mcp.fails('service_update', { environment, service, remove_secrets: [second.name] }, /has no secret/);
    const change = { add_secrets: [`${second.name}=/run/file`], add_configs: [config.name], memory: '0' };
    assert.match((await update(change)).text, new RegExp(`secrets: .*${second.name}@/run/file`));
    const read = `cat /run/file /${config.name} /data/file; stat -c %u:%a /run/file`;
    assert.match(await inside(service, read), /^twothreekept\s+7:440$/);
    assert.match((await update(change)).text, /^Nothing to change/);
    await update({ remove_secrets: [second.name], remove_configs: [config.name] });
    const { ContainerSpec, Resources: now } = (await specOf(service)).TaskTemplate;
    assert.deepEqual([ContainerSpec.Secrets, ContainerSpec.Configs], [undefined, undefined]);
    assert.deepEqual(now.Limits, { NanoCPUs: 5e8, Pids: 50 });
  });

  it("leads from a config's file name to its text, in a service of several replicas", async (t) => {
    const { name, use } = await make('config', 'pool_conf', 'workers=2\n');
    const service = uniqueName('replicated');
    await runService(t, service, use, { Mode: { Replicated: { Replicas: 2 } } });
    await eventually(async () => assert.equal((await runningTasks(service)).length, 2));
    const list = (wanted) => mcp.ok('docker_list', { environment, kind: 'configs', name: wanted });
    assert.match((await list(name.replace('_', '.'))).text, new RegExp(`Nearest: ${name}`));
    assert.deepEqual((await list(name)).json.mounted_at, [`${service}:/run/file`]);
    const file = { environment, container: service, path: '/run/file' };
    const { text, notes } = await mcp.ok('file_read', file);
    assert.match(text, /workers=2/);
    assert.match(notes, /one of the 2 replicas/);
    await mcp.fails('file_write', { ...file, path: '/tmp/new', content: 'x' }, /fits more than one container/);
    const preview = await mcp.ok('docker_save', { kind: 'config', name, content: 'workers=4\n', dry_run: true });
    assert.match(preview.text, new RegExp(`^Would replace the content of the config ${name} on ${environment}`));
  });

  it('edits one line of a config, and keeps the secret beside it', async (t) => {
    const text = 'proxy_read_timeout 30s;\r\nproxy_set_header Authorization "Bearer CANARY0123456789abcdef";\r\n';
    const { name, use } = await make('config', 'site', text);
    const service = uniqueName('edited');
    await runService(t, service, use);
    const change = { environment, edits: [{ find: '30s', replace: '120s' }] };
    const file = { container: await containerOf(service), path: '/run/file' };
    await mcp.fails(
      'file_write',
      { ...change, ...file },
      new RegExp(`docker_save, with kind "config" and name ${name}`),
    );
    const masked = { environment, kind: 'config', name: `${name}-2`, create: true, content: 'key: [REDACTED]' };
    await mcp.fails('docker_save', masked, /cannot fill in/);
    assert.match(
      (await mcp.ok('docker_save', { ...change, kind: 'config', name })).text,
      /\+1 proxy_read_timeout 120s/,
    );
    assert.equal(atob(await inside(service, 'base64 -w 0 /run/file')), text.replace('30s', '120s'));
    await mcp.ok('undo', { name });
    assert.equal(atob(await inside(service, 'base64 -w 0 /run/file')), text);
  });

  it("rotates a secret for a service and a stack, whose next deploy works, and keeps the secret's owners", async (t) => {
    const { name, use } = await make('secret', 'shared', 'CANARY-old-value', { team: 'shop' });
    const [{ Portainer }] = await filesLike('secret', name);
    await api('PUT', `/resource_controls/${Portainer.ResourceControl.Id}`, { Public: true });
    const [service, stack] = [uniqueName('user'), uniqueName('users')];
    await runService(t, service, use);
    const StackFileContent = `version: '3.8'\nservices:\n  app:\n    image: ${IMAGE}\n    init: true\n    command: sleep 3600\n    secrets: [key]\n    deploy: { update_config: { monitor: 1s } }\nsecrets:\n  key: { name: ${name}, external: true }\n`;
    const at = `?endpointId=${socket.Id}`;
    const SwarmID = (await docker('GET', '/swarm')).ID;
    const { Id } = await api('POST', `/stacks/create/swarm/string${at}`, { Name: stack, SwarmID, StackFileContent });
    t.after(() => api('DELETE', `/stacks/${Id}${at}`));
    await containerOf(service);
    await eventually(() => containerOf(`${stack}_app`));
    const old = await specOf(service);

    const rotation = { environment, kind: 'secret', name, content: 'CANARY-new-value' };
    assert.ok((await mcp.ok('docker_save', { ...rotation, dry_run: true })).text.includes(`${service}, ${stack}_app`));
    assert.deepEqual(await specOf(service), old);
    await mcp.ok('docker_save', rotation);
    const [secret, ...others] = await filesLike('secret', name);
    assert.deepEqual([secret.Spec, others], [{ Name: name, Labels: { team: 'shop' } }, []]);
    assert.equal(secret.Portainer.ResourceControl.Public, true);
    old.TaskTemplate.ContainerSpec.Secrets[0].SecretID = secret.ID;
    assert.deepEqual(await specOf(service), old);
    assert.equal(await inside(service, 'cat /run/file'), 'CANARY-new-value');
    await Promise.all([
      mcp.ok('service_update', { environment, service, action: 'rollback' }),
      mcp.ok('stack_update', { environment, stack, set_env: ['LATER=1'] }),
    ]);
    assert.equal(await inside(`${stack}_app`, 'cat /run/secrets/key'), 'CANARY-new-value');
  });

  for (const FailureAction of ['pause', 'rollback']) {
    it(`puts every service back when one fails on the new secret (${FailureAction})`, async (t) => {
      const { name, use } = await make('secret', FailureAction, 'CANARY-good-value');
      const [easy, picky] = ['a', 'b'].map((letter) => `${name}-${letter}`);
      const Command = ['sh', '-c', 'cat /run/file; grep -q good /run/file && exec sleep 3600'];
      await runService(t, easy, use);
      await runService(t, picky, { ...use, Command }, { UpdateConfig: { Monitor: 4e9, FailureAction } });
      await Promise.all([easy, picky].map(containerOf));
      const before = await Promise.all([filesLike('secret', name), specOf(easy), specOf(picky)]);
      const rotation = { environment, kind: 'secret', name, content: 'CANARY-bad-value' };
      await mcp.fails('docker_save', rotation, new RegExp(`did not work: ${picky}.*has its old content`, 's'));
      assert.deepEqual(await Promise.all([filesLike('secret', name), specOf(easy), specOf(picky)]), before);
      for (const each of [easy, picky]) assert.equal(await inside(each, 'cat /run/file'), 'CANARY-good-value');
    });
  }

  it('rotates a config, which mends a service that was down', async (t) => {
    const { name, use } = await make('config', 'mended', 'bad');
    await runService(t, name, { ...use, Command: ['sh', '-c', 'grep -q good /run/file && exec sleep 3600'] });
    await mcp.ok('docker_save', { environment, kind: 'config', name, content: 'goöd good' });
    assert.equal(await inside(name, 'cat /run/file'), 'goöd good');
  });
});
