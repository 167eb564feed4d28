import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { startServer } from '../support/client.ts';
import { reply, serve } from '../support/fake-portainer.ts';
import { stackContainer, stackRecord, stackWorld } from '../support/fake-stacks.ts';
import { eventually } from '../support/live.ts';

const FILE = `# Wiki
services:
  app:
    image: app:1
    command: serve --password=CANARY-flag https://me:CANARY-url@db/x
    environment:
      INLINE: CANARY-inline
      DB_PASSWORD: \${DB_PASSWORD}
`;
const ENV = ['DB_PASSWORD', 'B', 'C', 'D', 'E'].map((name) => ({ name, value: `CANARY-value-${name}` }));
const stack = 'wiki';

async function wiki(t, more = {}, settings = {}) {
  const { world, routes } = stackWorld(
    [stackRecord(1, stack, { file: FILE, Env: ENV, ...more })],
    [stackContainer(stack, 'app')],
  );
  return { world, stored: world.stacks[0], ...(await serve(t, routes, settings)) };
}

describe('stack_update', { concurrency: 2 }, () => {
  test('a new image keeps five variables, prune and the Business fields', async (t) => {
    const business = { Webhook: 'CANARY-webhook', Registries: [3], Option: { Prune: true } };
    const { mcp, stored, portainer } = await wiki(t, { ...business, FromTheFuture: 7 });
    await mcp.ok('stack_update', { stack, images: ['app=app:2'] });
    const { file, Env, Webhook, Registries, Option } = stored;
    assert.deepEqual(
      { file, Env, Webhook, Registries, Option },
      { file: FILE.replace('app:1', 'app:2'), Env: ENV, ...business },
    );
    const [put] = portainer.writes();
    assert.deepEqual([put.query.get('endpointId'), put.body.FromTheFuture, put.body.PullImage], ['1', 7, undefined]);
  });

  test('the preview names a container webhook that would be lost, and writes nothing', async (t) => {
    const { mcp, world, portainer } = await wiki(t);
    portainer.routes['GET /webhooks'] = [{ ResourceId: world.containers[0].Id, Token: 'CANARY-token', Type: 2 }];
    assert.match(
      (await mcp.ok('stack_update', { stack, images: ['app=app:2'], dry_run: true })).notes,
      /container webhook of app is lost/,
    );
    assert.deepEqual([portainer.writes(), readdirSync(mcp.stateDir)], [[], []]);
  });

  test('a preview answers a right and a wrong guess at a secret alike', async (t) => {
    const { mcp } = await wiki(t);
    const guess = async (value) =>
      (await mcp.ok('stack_update', { stack, set_env: { INLINE: value }, dry_run: true })).all;
    assert.equal(await guess('CANARY-inline'), await guess('CANARY-wrong'));
  });

  test('a mask is kept where it was read, refused elsewhere, and never stored', async (t) => {
    const { mcp, stored } = await wiki(t);
    const { content, base_revision } = (await mcp.ok('stack_inspect', { stack })).json;
    await mcp.fails('stack_update', { stack, content }, /needs base_revision/);
    await mcp.fails(
      'stack_update',
      { stack, content: content.replace('INLINE', 'OTHER'), base_revision },
      /matches no stored value/,
    );
    await mcp.ok('stack_update', { stack, content: content.replace('# Wiki', '# Edited'), base_revision });
    assert.equal(stored.file, FILE.replace('# Wiki', '# Edited'));
    await mcp.fails('stack_update', { stack, content, base_revision }, /has changed since/);
    await mcp.fails('stack_deploy', { stack: 'copy', content }, /mask/);
  });

  test('a file that would not deploy, or a variable that it still needs, changes nothing', async (t) => {
    const { mcp, portainer } = await wiki(t, { file: `${FILE}      URL: db://\${B}\n` });
    await mcp.fails('stack_update', { stack, edits: [{ find: '    image:', replace: '  image:' }] }, /YAML|deploy/);
    await mcp.fails('stack_update', { stack, unset_env: ['B'] }, /\$\{B\}, which would be unset/);
    assert.deepEqual(portainer.writes(), []);
  });

  test('200, then deploying, then an error: it is reported and put back before the next write starts', async (t) => {
    const { mcp, stored, portainer } = await wiki(t);
    const { 'PUT /stacks/:id': put, 'GET /stacks/:id': get } = portainer.routes;
    let polls = 0;
    portainer.routes['PUT /stacks/:id'] = (request) => {
      if (stored.Status === 3) return reply(409, { message: 'Stack deployment is already in progress' });
      return polls > 0 ? put(request) : Object.assign(stored, { Status: 3, Env: request.body.Env });
    };
    portainer.routes['GET /stacks/:id'] = (request) => {
      if (stored.Status === 3 && ++polls === 4)
        Object.assign(stored, { Status: 4, DeploymentStatus: [{ Message: 'no space for CANARY-value-DB_PASSWORD' }] });
      return get(request);
    };
    const first = mcp.fails(
      'stack_update',
      { stack, set_env: ['B=first'] },
      /no space for \[REDACTED\].*put back as it was/s,
    );
    await eventually(() => assert.equal(portainer.writes().length > 0, true));
    await Promise.all([first, mcp.ok('stack_update', { stack, set_env: ['C=second'] })]);
    assert.deepEqual(stored.Env, ENV.with(2, { name: 'C', value: 'second' }));
  });

  test('masks alone change nothing and deploy nothing', async (t) => {
    const { mcp, portainer } = await wiki(t);
    assert.match(
      (await mcp.ok('stack_update', { stack, set_env: ['B=[REDACTED]'] })).all,
      /^Nothing to change.*B was sent back.*left as it is/s,
    );
    assert.deepEqual(portainer.writes(), []);
  });

  test('ten changes at once all land', async (t) => {
    const { mcp, stored } = await wiki(t);
    await Promise.all(Array.from({ length: 10 }, (_, n) => mcp.ok('stack_update', { stack, set_env: [`V${n}=${n}`] })));
    assert.equal(stored.Env.length, 15);
  });

  test('someone who keeps changing the stack during the pull is not overwritten', async (t) => {
    const { mcp, stored, portainer } = await wiki(t);
    portainer.routes['POST /endpoints/1/docker/images/create'] = () => {
      stored.file += '# theirs\n';
      return '{}\n';
    };
    await mcp.fails('stack_update', { stack, images: ['app=app:3'] }, /Someone else keeps changing it/);
    assert.equal(stored.file, FILE + '# theirs\n'.repeat(4));
  });

  test('after a lost reply the answer is the ordinary one, and nothing is sent again', async (t) => {
    const { mcp, portainer } = await wiki(t);
    const put = portainer.routes['PUT /stacks/:id'];
    portainer.routes['PUT /stacks/:id'] = (request) => void (put(request) && request.response.destroy());
    const { text } = await mcp.ok('stack_update', { stack, set_env: ['INLINE=CANARY-new', 'B=CANARY-newer'] });
    assert.match(text, /^Updated stack wiki on local \(revision 1 -> 2\)/);
    assert.equal(portainer.writes().length, 1);
  });

  test('a stack that holds Portainer is not redeployed, stopped or deleted', async (t) => {
    const { mcp, world, portainer } = await wiki(t);
    world.containers[0].Image = 'portainer/portainer-ce:lts';
    await mcp.fails('stack_update', { stack, pull: true }, /docker compose -p wiki/);
    await mcp.fails('stack_control', { stack, action: 'stop' }, /cut the connection/);
    await mcp.fails('stack_delete', { stack }, /cut the connection/);
    assert.deepEqual(portainer.writes(), []);
  });
});

describe('stack_deploy', { concurrency: 2 }, () => {
  const content = 'services:\n  app:\n    image: app:1\n';

  test('repeated while Portainer has not answered yet, it creates no second stack', async (t) => {
    const { mcp, portainer } = await wiki(t);
    const create = portainer.routes['POST /stacks/create/standalone/string'];
    let answer;
    portainer.routes['POST /stacks/create/standalone/string'] = (request) =>
      new Promise((resolve) => {
        answer = () => resolve(create(request));
      });
    const first = mcp.ok('stack_deploy', { stack: 'slow', content });
    await eventually(() => assert.ok(answer));
    const second = mcp.ok('stack_deploy', { stack: 'Slow', content });
    await mcp.ok('stack_list');
    answer();
    assert.match((await first).text, /^Deployed/);
    assert.match((await second).text, /already deployed/);
    assert.equal(portainer.writes().length, 1);
  });

  test("a Swarm stack's name, or one that Portainer would shorten to it, is never sent", async (t) => {
    const { mcp, portainer } = await wiki(t, { Type: 1, file: content, Env: [] });
    await mcp.fails('stack_deploy', { stack: 'WIKI', content }, /is a swarm stack.*stack_update/);
    await mcp.fails('stack_deploy', { stack: 'wi.ki', content }, /cannot name a stack.*wi-ki/);
    await mcp.fails('stack_deploy', { stack: 'x' }, /exactly one of/);
    await mcp.fails('stack_deploy', { stack: 'x', content: 'services: [', set_env: ['A=1'] }, /line 1: invalid YAML/);
    assert.deepEqual(portainer.writes(), []);
  });

  test('a login in the repository URL is sent as a login', async (t) => {
    const { mcp, portainer } = await wiki(t);
    portainer.routes['POST /gitops/repo/file/preview'] = { FileContent: content };
    await mcp.ok('stack_deploy', { stack: 'x', repository: 'https://me:CANARY%40pw@git.example/x.git', dry_run: true });
    const { Repository, Username, Password } = portainer.writes()[0].body;
    assert.deepEqual([Repository, Username, Password], ['https://git.example/x.git', 'me', 'CANARY@pw']);
  });
});

describe('stack_list', () => {
  test('lists 18 stacks, 2 outside projects and an orphan, problems first, with edge features off', async (t) => {
    const names = Array.from({ length: 18 }, (_, n) => `stack${n}`);
    const stacks = names.map((name, n) => stackRecord(n + 1, name, { file: FILE }));
    stacks[5].file += '  missing:\n    image: x\n';
    stacks[6].GitConfig = {
      URL: 'https://me:CANARY-git@git.example/x',
      ReferenceName: 'refs/heads/main',
      ConfigHash: 'abcdef012',
    };
    stacks.push(stackRecord(50, 'lost', { EndpointId: 9, file: FILE }));
    const { routes } = stackWorld(
      stacks,
      [...names, 'cli1', 'cli2'].map((name) => stackContainer(name, 'app')),
    );
    const { mcp } = await serve(t, {
      ...routes,
      'GET /edge_stacks': reply(503, { message: 'Edge compute features are disabled' }),
    });
    const { rows } = await mcp.ok('stack_list');
    const row = (name) => rows.find((each) => each.name === name);
    assert.equal(rows.length, 21);
    assert.deepEqual([rows[0].name, rows[0].status, rows[0].running, rows[0].wanted], ['stack5', 'degraded', '1', '2']);
    assert.deepEqual(
      rows.filter(({ note }) => /outside Portainer/.test(note)).map(({ name }) => name),
      ['cli1', 'cli2'],
    );
    assert.equal(row('lost').status, 'orphaned');
    assert.match(row('stack6').git, /git\.example\/x main abcdef0$/);
  });

  test('a stack that runs says which service does not', async (t) => {
    const file = 'services:\n  app: {image: x}\n  db: {image: x}\n';
    const paused = { ...stackContainer('shop', 'db'), State: 'paused', Status: 'Up 2 hours (Paused)' };
    const { routes } = stackWorld([stackRecord(1, 'shop', { file })], [stackContainer('shop', 'app'), paused]);
    const [row] = (await (await serve(t, routes)).mcp.ok('stack_list')).rows;
    assert.deepEqual([row.status, row.running, row.note], ['running', '1', 'db: paused']);
  });

  test('an environment that does not answer makes its stacks unknown, not running', async (t) => {
    const { mcp, portainer } = await wiki(t);
    portainer.routes['GET /endpoints/1/docker/containers/json'] = reply(502, { message: 'down' });
    const [row] = (await mcp.ok('stack_list')).rows;
    assert.deepEqual([row.name, row.status], [stack, 'unknown']);
    const inspected = await mcp.ok('stack_inspect', { stack });
    assert.deepEqual([inspected.json.status, inspected.json.content.startsWith('# Wiki')], ['unknown', true]);
  });
});

test('stack_inspect waits for a deploy in progress and shows its error', async (t) => {
  const { mcp, stored, portainer } = await wiki(t, { Status: 3 });
  const get = portainer.routes['GET /stacks/:id'];
  let polls = 0;
  portainer.routes['GET /stacks/:id'] = (request) => {
    if (++polls === 3) Object.assign(stored, { Status: 4, DeploymentStatus: [{ Message: 'port is taken' }] });
    return get(request);
  };
  const { status, error } = (await mcp.ok('stack_inspect', { stack })).json;
  assert.deepEqual([status, error], ['deploy_failed', 'port is taken']);
  assert.match(
    (await mcp.ok('stack_inspect', { stack, detail: 'full' })).json.StackFileContent,
    /INLINE: "?\[REDACTED\]/,
  );
});

test('an orphan is not deleted through an environment where its name is in use', async (t) => {
  const { mcp, world, portainer } = await wiki(t, { EndpointId: 9 });
  await mcp.fails('stack_update', { stack }, /orphaned.*migrate/);
  await mcp.fails('stack_delete', { stack }, /on which nothing is named wiki/);
  world.containers = [];
  await mcp.ok('stack_delete', { stack });
  assert.deepEqual([world.stacks, portainer.writes().length], [[], 1]);
});

describe('stack_rollback', { concurrency: 2 }, () => {
  test('a damaged revision is never skipped silently, and the others still work', async (t) => {
    const { mcp, stored } = await wiki(t);
    for (const value of ['1', '2']) await mcp.ok('stack_update', { stack, set_env: [`B=${value}`] });
    const second = readdirSync(mcp.stateDir, { recursive: true }).find((path) => path.endsWith('2.json'));
    writeFileSync(join(mcp.stateDir, second), '{');
    await mcp.fails('stack_rollback', { stack }, /revision 2 is damaged.*3 \(set B.*1 \(as found/);
    assert.match((await mcp.ok('stack_rollback', { stack, revision: 1 })).text, /variable B: changed/);
    assert.deepEqual(stored.Env, ENV);
  });

  test('a stack that is brought back keeps its revisions, and a failure to do so names this tool', async (t) => {
    const { mcp, world } = await wiki(t, { file: `${FILE}    ports: ["80:80"]\n` });
    await mcp.ok('stack_update', { stack, set_env: ['B=1'] });
    await mcp.ok('stack_delete', { stack });
    await mcp.fails('stack_inspect', { stack }, /was deleted.*stack_rollback/);
    world.containers.push(stackContainer('other', 'web', { Ports: [{ PublicPort: 80, Type: 'tcp' }] }));
    await mcp.fails('stack_rollback', { stack, dry_run: true }, /Free it, then call stack_rollback/);
    world.containers = [];
    await mcp.ok('stack_rollback', { stack });
    const { notes } = await mcp.ok('stack_rollback', { stack });
    assert.deepEqual(world.stacks[0].Env, ENV);
    assert.match(notes, /Another stack_rollback undoes this/);
    assert.doesNotMatch(notes, /migration/);
  });

  test('with history off, updates work and nothing is stored', async (t) => {
    const { mcp } = await wiki(t, {}, { PORTAINER_MCP_HISTORY: '0' });
    await mcp.ok('stack_update', { stack, set_env: ['B=1'] });
    await mcp.fails('stack_rollback', { stack }, /PORTAINER_MCP_HISTORY is 0/);
    assert.deepEqual(
      readdirSync(mcp.stateDir, { recursive: true, withFileTypes: true }).filter((each) => each.isFile()),
      [],
    );
  });

  test('only the user who deleted a stack, or an administrator, can bring it back', async (t) => {
    const { mcp, world, portainer } = await wiki(t);
    portainer.routes['GET /users/me'] = ({ headers }) => ({
      Id: headers['x-api-key'] === 'ptr_other-key' ? 6 : 5,
      Role: 2,
    });
    const other = await startServer({
      PORTAINER_URL: portainer.url,
      PORTAINER_API_KEY: 'ptr_other-key',
      PORTAINER_MCP_STATE_DIR: mcp.stateDir,
    });
    t.after(() => other.close());
    await mcp.ok('stack_delete', { stack });
    assert.match((await other.ok('stack_list', { state: 'deleted' })).text, /No deleted stack/);
    await other.fails('stack_rollback', { stack }, /No stack is named/);
    await mcp.ok('stack_rollback', { stack });
    assert.deepEqual([world.stacks[0].file, world.stacks[0].Env], [FILE, ENV]);
  });
});
