import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';
import { scratchDirectory } from '../support/client.ts';
import { eventually, live, runContainer, socket } from '../support/live.ts';
import { fileOf, idle, needsPostgres, POSTGRES } from '../support/live-data.ts';
import { inspect, makeImage, removeImagesAfter, shell } from '../support/live-docker.ts';
import { COUNT, FILL, needsCompose, settingsOf, useServer } from '../support/live-from.ts';
import { heldPort, unusedPort } from '../support/stacks.ts';

describe('stack_deploy from a project', { ...live, concurrency: 3 }, () => {
  const { mcp, refused, stackFor } = useServer();

  const blog = (name) => ({
    'compose.yaml': `# My blog
services:
  db:
    image: ${POSTGRES} # keep this
    restart: unless-stopped
    env_file: db.env
    healthcheck: {test: pg_isready -h 127.0.0.1, interval: 500ms, retries: 120}
  web:
    build: .
    container_name: ${name}-site
    command: sleep 3600
    init: true
    depends_on: {db: {condition: service_healthy}}
    environment:
      - TITLE=\${TITLE}
      - FROM_SHELL
    ports: ["\${PORT}:80"]
    secrets: [key]
    volumes:
      - ./content:/content
      - uploads:/uploads
secrets:
  key: {file: ./key.txt}
volumes:
  uploads:
`,
    '.env': `TITLE="My \\$5 blog" # a comment\r\nPORT=${unusedPort()}\r\n`,
    'db.env': `POSTGRES_PASSWORD='CANARY-a$b'\nPGPASSWORD='CANARY-a$b'\nTITLE=another\n`,
    'key.txt': 'a key',
    'content/post.md': 'a post',
  });

  /** Starts the blog with Compose on the host, and puts data into it. */
  async function startedByHand(t, name) {
    const folder = scratchDirectory();
    for (const [path, content] of Object.entries(blog(name))) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), content);
    }
    await makeImage(t, socket, `${name}-web:latest`);
    removeImagesAfter(t, socket, name);
    const env = { ...process.env, FROM_SHELL: 'exported' };
    await promisify(execFile)('docker', ['compose', '-p', name, 'up', '-d', '--no-build'], { cwd: folder, env });
    await shell(socket, `${name}-db-1`, FILL);
    await shell(socket, `${name}-site`, 'echo precious > /uploads/planted');
    const read = () => Promise.all([`${name}-db-1`, `${name}-site`].map((each) => inspect(socket, each)));
    return { folder, read, old: await read() };
  }

  async function assertBlog(stack, old) {
    const { db, web } = await stack.containers();
    const essence = ({ Image, env, mounts }) => [Image, env, mounts];
    assert.deepEqual([db, web].map(settingsOf).map(essence), old.map(settingsOf).map(essence));
    await eventually(async () => assert.equal(await stack.run('db', COUNT), '777'));
    assert.equal(
      await stack.run('web', 'cat /content/post.md /run/secrets/key /uploads/planted'),
      'a posta keyprecious',
    );
    assert.doesNotMatch(await stack.file(), /CANARY/);
  }

  const withBoth = { skip: needsCompose.skip || needsPostgres.skip };

  for (const isSameName of [true, false])
    test(
      `a project under ${isSameName ? 'its own' : 'another'} name keeps its file and its data`,
      withBoth,
      async (t) => {
        const stack = stackFor(t);
        const from = isSameName ? stack.name : `${stack.name}-hand`;
        const { read, old } = await startedByHand(t, from);
        const call = new RegExp(`stack_deploy \\{"stack":"${from}","from":"${from}"`);
        await mcp.fails(
          'container_update',
          { container: `${from}-site`, environment: socket.Name, memory: '1g' },
          call,
        );
        await mcp.fails('stack_update', { stack: from, environment: socket.Name }, call);
        await refused({ ...stack.target, from: `${from}-site` }, call);
        assert.match((await stack.ok('stack_deploy', { from, dry_run: true })).all, /# My blog.*The file is \//s);

        for (const change of [
          { set_env: [`PORT=${await heldPort(t)}`] },
          { edits: [{ find: 'sleep 3600', replace: '"false"' }] },
        ]) {
          await stack.fails('stack_deploy', { from, ...change }, /The original was put back/);
          const now = await read();
          assert.deepEqual(now.map(settingsOf), old.map(settingsOf));
          assert.deepEqual([now.every(({ State }) => State.Running), await stack.listed()], [true, undefined]);
        }

        await stack.ok('stack_deploy', { from });
        assert.match(await stack.file(), /^# My blog.*# keep this.*TITLE=\$\{TITLE\}/s);
        await assertBlog(stack, old);
        assert.match((await stack.ok('stack_deploy', { from })).text, /already/);
        await stack.ok('stack_update', { recreate: true });
        await assertBlog(stack, old);
      },
    );

  const spoilers = {
    'is gone': [(file) => rmSync(file), /the host has no/],
    'has changed': [
      (file) => writeFileSync(file, readFileSync(file, 'utf8').replace('./content', './other')),
      /web differs from it in its storage/,
    ],
  };
  for (const [word, [spoil, reason]] of Object.entries(spoilers))
    test(`a project whose file ${word} gets one from its containers`, withBoth, async (t) => {
      const stack = stackFor(t);
      const from = word === 'is gone' ? stack.name : `${stack.name}-hand`;
      const { folder, old } = await startedByHand(t, from);
      spoil(join(folder, 'compose.yaml'));
      assert.match((await stack.ok('stack_deploy', { from })).notes, reason);
      await assertBlog(stack, old);
      for (const action of ['stop', 'start']) await stack.ok('stack_control', { action });
      await assertBlog(stack, old);
    });

  test(
    'under another name, a project stays on the networks that others use or that have fixed addresses',
    needsCompose,
    async (t) => {
      const stack = stackFor(t);
      const [from, cwd] = [`${stack.name}-hand`, scratchDirectory()];
      const prefix = `10.${150 + Math.floor(Math.random() * 40)}.${Math.floor(Math.random() * 250)}`;
      const web = idle('web', `networks: {default: {}, fixed: {ipv4_address: ${prefix}.7}}`);
      writeFileSync(
        join(cwd, 'compose.yaml'),
        fileOf(web, `networks:\n  fixed:\n    ipam:\n      config:\n        - subnet: ${prefix}.0/24\n`),
      );
      await promisify(execFile)('docker', ['compose', '-p', from, 'up', '-d'], { cwd });
      await runContainer(t, socket, `${from}-proxy`, { HostConfig: { NetworkMode: `${from}_default` } });
      assert.match((await stack.ok('stack_deploy', { from })).notes, /The file is \//);
      const { Networks } = (await stack.containers()).web.NetworkSettings;
      assert.deepEqual(Object.keys(Networks), [`${from}_default`, `${from}_fixed`]);
      assert.equal(Networks[`${from}_fixed`].IPAddress, `${prefix}.7`);
    },
  );
});
