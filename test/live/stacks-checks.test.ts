import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { api, atLeast, dockerApi, eventually, IMAGE, live, socket, startLive } from '../support/live.ts';
import { composeFile, envOf, service, testStack, unusedPort } from '../support/stacks.ts';

const web = (more, rest = '') => composeFile(service('web', { more })) + rest;
const db = (more = '') => service('db', { more });
const A_VARIABLE = { TOKEN: 'CANARY-token' };

/** Each is refused with `cause`, and fails in Portainer with `failure`. */
const CANNOT_DEPLOY = [
  { content: web('env_file: .env'), cause: /env_file \.env, which is not there/, failure: /\.env not found/ },
  { content: web('env_file: stack.env'), variables: {}, cause: /has a variable/, failure: /stack\.env not found/ },
  { content: web('build: ./app'), cause: /built from a folder/, failure: /app.* not found/ },
  { content: web('build: .'), cause: /built from a folder/, failure: /Dockerfile/ },
  { content: web('', 'include: [db.yml]'), cause: /names db\.yml/, failure: /db\.yml/ },
  { content: web('ports: ["81080:80"]'), cause: /line \d+: .*65535.*81080/, failure: /81080/ },
  { content: web('depends_on: [db]', db('links: [web]')), cause: /dependency cycle/, failure: /cycle/ },
  { content: web('enviroment: {A: b}'), cause: /environment\?/, failure: /enviroment/ },
  {
    content: web('container_name: mcptest-x', db('container_name: mcptest-x')),
    cause: /same container_name/,
    failure: /already in use/,
  },
  {
    content: web('').replace('unless-stopped', 'unless_stopped'),
    cause: /invalid restart/,
    failure: /restart policy/,
  },
  { content: web('volumes: [data]'), cause: /does not start with \//, failure: /absolute/ },
  { content: web('volumes: ["v:/data"]', 'volumes: {v: }'), cause: /one-letter/, failure: /absolute/ },
  {
    content: web(`network_mode: service:db\nports: ["${unusedPort()}:80"]`, db()),
    cause: /publish them on that one/,
    failure: /conflicting options/,
  },
  {
    content: web('secrets: [key]', 'secrets: {key: {external: true}}'),
    cause: /only Swarm has/,
    failure: /external secret/,
  },
  {
    content: web('secrets: [key]', 'secrets: {key: {environment: KEY}}'),
    cause: /KEY is not set/,
    failure: /KEY/,
    since: '2.39',
  },
  {
    content: web('secrets: [key]', 'secrets: {key: {file: key.txt}}'),
    cause: /is the file key\.txt/,
    failure: /key\.txt/,
  },
  {
    content: web('secrets: [key]\nread_only: true', 'secrets: {key: {environment: TOKEN}}'),
    cause: /read_only container/,
    failure: /read-only/,
  },
  { content: `\`\`\`yaml\n${web('')}\`\`\``, cause: /Markdown fence/, failure: /yaml/ },
  { content: `docker run -d -e PASSWORD=secret ${IMAGE}`, cause: /docker run command/, failure: /mapping/ },
  {
    content: web('').replace(/^ +/gm, (indent) => '\u00a0'.repeat(indent.length)),
    cause: /no-break space/,
    failure: /not allowed|mapping/,
  },
  { type: 'swarm', content: web('env_file: stack.env'), cause: /does not write for a Swarm/, failure: /stack\.env/ },
  { type: 'swarm', content: web('mem_limit: 64m'), cause: /use deploy\.resources/, failure: /mem_limit/ },
];

const swarmId = socket && (await dockerApi(socket)('GET', '/swarm').catch(() => undefined))?.ID;

/** Why Portainer itself cannot deploy the file. 2.43 answers first, and fails afterwards. */
async function failureIn(stack, type, StackFileContent, variables) {
  const Env = Object.entries(variables).map(([name, value]) => ({ name, value }));
  const path = `/stacks/create/${type === 'swarm' ? 'swarm' : 'standalone'}/string?endpointId=${socket.Id}`;
  try {
    await api('POST', path, { Name: stack.name, SwarmID: swarmId, StackFileContent, Env });
  } catch (error) {
    return error.message;
  }
  await eventually(async () => assert.notEqual((await stack.record()).Status, 3));
  return JSON.stringify((await stack.record()).DeploymentStatus ?? 'deployed');
}

/** A deploy that fails half-way leaves these, and on 2.39 no stack to delete them with. */
async function removeLeftovers(stack) {
  const docker = dockerApi(socket);
  for (const { Id } of Object.values(await stack.containers()))
    await docker('DELETE', `/containers/${Id}?force=true&v=true`);
  await docker('DELETE', `/networks/${stack.name}_default`).catch(() => {});
}

describe('what is checked before a deploy', { ...live, concurrency: 2 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  for (const { type = 'compose', content, variables = A_VARIABLE, cause, failure, since } of CANNOT_DEPLOY) {
    const skip =
      (type === 'swarm' && !swarmId && 'the environment is not a Swarm manager') ||
      (since && !atLeast(since) && `that is checked from ${since}`);
    test(`a dry run foresees ${failure} (${type})`, { skip }, async (t) => {
      const stack = testStack(t, socket, 'check');
      t.after(() => removeLeftovers(stack));
      await mcp.fails('stack_deploy', { ...stack.target, type, content, set_env: variables, dry_run: true }, cause);
      assert.match(await failureIn(stack, type, content, variables), failure);
    });
  }

  test('a file with a byte-order mark, CRLF, loose indentation and an optional env_file deploys as it is', async (t) => {
    const stack = testStack(t, socket, 'pasted');
    const more = 'env_file: [{path: .env, required: false}]\nlabels: [\n"a=b"]\nenvironment:\n  TZ: UTC';
    const content = `\ufeff${web(more).replaceAll('\n', '\r\n')}`;
    await mcp.ok('stack_deploy', { ...stack.target, content });
    await mcp.ok('stack_update', { ...stack.target, set_env: ['TZ=CET'] });
    assert.equal(await stack.file(), content.replace('UTC', 'CET'));
    assert.equal(envOf((await stack.containers()).web).TZ, 'CET');
  });

  test('a .env in set_env arrives as Compose reads one, and a single value byte for byte', async (t) => {
    const stack = testStack(t, socket, 'dotenv');
    const dotenv =
      '# Settings\r\nexport HOST=db # the server\r\n\r\nPASSWORD=\'CANARY-a$b #c\'\r\nURL="x://${HOST}"\r\n';
    await mcp.ok('stack_deploy', { ...stack.target, content: web('env_file: stack.env'), set_env: [dotenv] });
    const values = async () => {
      const { HOST, PASSWORD, URL, KEY } = envOf((await stack.containers()).web);
      return [HOST, PASSWORD, URL, KEY];
    };
    assert.deepEqual(await values(), ['db', 'CANARY-a$b #c', 'x://db', undefined]);

    const key = '-----BEGIN KEY-----\nCANARY\nQQ==\n-----END KEY-----\n';
    await mcp.ok('stack_update', {
      ...stack.target,
      set_env: [...dotenv.replace('db', 'pg').split('\n'), `KEY=${key}`],
    });
    assert.deepEqual(await values(), ['pg', 'CANARY-a$b #c', 'x://pg', key]);
    await mcp.fails(
      'stack_update',
      { ...stack.target, unset_env: ['HOST', 'PASSWORD', 'URL', 'KEY'] },
      /has a variable/,
    );
  });

  test('set_env reaches a service that reads stack.env and one that does not', async (t) => {
    const stack = testStack(t, socket, 'reach');
    const content = web('env_file: stack.env', `${db('secrets: [key]')}secrets: {key: {environment: TOKEN}}\n`);
    const deployed = await mcp.ok('stack_deploy', { ...stack.target, content, set_env: A_VARIABLE });
    assert.doesNotMatch(deployed.notes ?? '', /no effect/);
    const preview = await mcp.ok('stack_update', { ...stack.target, set_env: ['TOKEN=CANARY-new'], dry_run: true });
    assert.match(preview.notes, /TOKEN reaches db, web/);
    await mcp.ok('stack_update', { ...stack.target, set_env: ['TZ=CET'], services: ['web', 'db'] });
    assert.deepEqual(
      Object.values(await stack.containers()).map((each) => envOf(each).TZ),
      ['CET', 'CET'],
    );
  });

  test('a change to a service leaves the one that extends it running', async (t) => {
    const stack = testStack(t, socket, 'extends');
    const content = web('environment: {TZ: UTC}', '  worker:\n    extends: web\n');
    await mcp.ok('stack_deploy', { ...stack.target, content });
    const original = await stack.containers();
    await mcp.ok('stack_update', { ...stack.target, set_env: ['TZ=CET'], services: ['web'] });
    const changed = await stack.containers();
    assert.deepEqual([envOf(changed.web).TZ, changed.worker.Id], ['CET', original.worker.Id]);
  });
});
