import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import {
  dockerApi,
  dockerEnvironments,
  eventually,
  live,
  runContainer,
  startLive,
  uniqueName,
} from '../support/live.ts';
import { healthCheck, inspect, shell } from '../support/live-docker.ts';

describe('running containers', live, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  for (const host of dockerEnvironments) {
    const environment = host.Name;
    const control = (container, action, more) => ({ environment, container, action, ...more });

    describe(`on ${environment}`, { concurrency: true }, () => {
      it('container_control takes a container through each state', async (t) => {
        const name = uniqueName('control');
        await runContainer(t, host, name, { Healthcheck: healthCheck('true') });
        const steps = {
          pause: 'paused',
          unpause: 'running',
          stop: 'exited',
          start: 'running',
          restart: 'running',
          kill: 'exited',
        };
        for (const [action, state] of Object.entries(steps)) {
          const earlier = (await inspect(host, name)).State;
          const { text } = await mcp.ok('container_control', control(name, action));
          const { State } = await inspect(host, name);
          assert.equal(State.Status, state, action);
          assert.match(text, new RegExp(`^${name}: ${state}${state === 'running' ? ', healthy' : ''}`));
          if (action === 'restart') assert.notEqual(State.StartedAt, earlier.StartedAt);
        }
        await mcp.ok('container_control', control(name, 'stop'));
      });

      it('container_control reports a start that crashes, with its masked log', async (t) => {
        const name = uniqueName('crash');
        const Cmd = ['sh', '-c', 'echo "cannot log in with $DB_PASSWORD"; sleep 1; exit 3'];
        await runContainer(t, host, name, { Cmd, Env: ['DB_PASSWORD=CANARY-db-pass'] });
        await mcp.fails(
          'container_control',
          control(name, 'restart'),
          /exited, exit code 3\n {2}log: cannot log in with \[REDACTED\]/,
        );
      });

      it('container_control restarts those that share a network once its owner is healthy', async (t) => {
        const [vpn, first, second] = ['vpn', 'guest', 'guest'].map(uniqueName);
        await runContainer(t, host, vpn, { Healthcheck: healthCheck('true') });
        for (const guest of [first, second])
          await runContainer(t, host, guest, { HostConfig: { NetworkMode: `container:${vpn}` } });
        const { all } = await mcp.ok('container_control', control(vpn, 'restart'));
        const { State } = await inspect(host, vpn);
        const network = await shell(host, vpn, 'readlink /proc/self/ns/net');
        for (const guest of [first, second]) {
          assert.match(all, new RegExp(`${guest}: running`));
          assert.equal(await shell(host, guest, 'readlink /proc/self/ns/net'), network);
          assert.ok(Date.parse((await inspect(host, guest)).State.StartedAt) >= Date.parse(State.StartedAt) + 1000);
        }
        const { notes } = await mcp.ok('container_control', control([vpn, first], 'stop'));
        assert.match(notes, new RegExp(`cut off.*${second}`));
        await mcp.fails('container_control', control(first, 'start'), /which is not running/);
        await mcp.ok('container_control', control([first, vpn], 'start'));
        assert.match(await shell(host, second, 'ls /sys/class/net; cat /proc/net/dev'), /eth0/);
      });

      it('exec gives both streams and the exit code, masked', async (t) => {
        const container = uniqueName('exec');
        await runContainer(t, host, container, { Env: ['API_TOKEN=CANARY-exec-token'] });
        const exec = (command, more) => ({ environment, container, command, ...more });
        const { text } = await mcp.ok('exec', exec('touch /ran; echo "é $API_TOKEN"; echo oops >&2; exit 7'));
        assert.equal(
          text,
          `Exit code 7 in ${container} on ${environment}.\n--- stderr\noops\n--- stdout\né [REDACTED]`,
        );
        assert.equal(await shell(host, container, 'ls /ran | cat'), '/ran');
        assert.match((await mcp.ok('exec', exec(['echo', '$HOME; x']))).text, /\n\$HOME; x$/);
        assert.match((await mcp.ok('exec', exec('id -u', { user: '1234' }))).text, /\n1234$/);
        await mcp.fails('exec', exec(['no-such-program']), /did not start.*no-such-program/);
        await mcp.fails(
          'exec',
          exec('echo begun; sleep 777; echo never', { timeout_seconds: 2 }),
          /was ended\.\n--- stdout\nbegun\n/,
        );
        assert.doesNotMatch(await shell(host, container, 'ps'), /777/);
        await shell(host, container, 'rm /bin/sh');
        assert.match((await mcp.ok('exec', exec('echo no shell'))).text, /\nno shell$/);
        await mcp.fails('exec', exec('echo a | cat'), /has no shell/);
      });

      it('container_stats ranks by memory, and shows the limit', async (t) => {
        const [stack, big, small] = ['stats', 'big', 'small'].map(uniqueName);
        const Labels = { 'com.docker.compose.project': stack };
        const Cmd = ['sh', '-c', 'head -c 30m /dev/zero > /dev/shm/held; touch /ready; sleep 3600'];
        await runContainer(t, host, small, { Labels });
        await runContainer(t, host, big, { Labels, Cmd, HostConfig: { Memory: 128 * 2 ** 20 } });
        await eventually(async () => assert.equal(await shell(host, big, 'ls /ready | cat'), '/ready'));
        const { rows, notes } = await mcp.ok('container_stats', { environment, stack });
        assert.deepEqual(
          rows.map(({ name }) => name),
          [big, small],
        );
        assert.match(rows[0].memory, /^3\dMiB$/);
        assert.equal(rows[0].limit, '128MiB');
        const { NCPU } = await dockerApi(host)('GET', '/info');
        assert.match(notes, new RegExp(`2 containers using 3\\dMiB of .* of ${NCPU} core`));
      });

      it('leaves a container that looks like the agent running', async (t) => {
        const name = uniqueName('agent');
        await runContainer(t, host, name, { Labels: { 'io.portainer.agent': 'true' } });
        await mcp.fails('container_control', control(name, 'stop'), new RegExp(`docker stop ${name}`));
        await mcp.fails('container_update', { environment, container: name, set_env: ['A=b'] }, /on the host/);
        await mcp.fails('docker_remove', { environment, kind: 'container', name, force: true }, /docker rm -f/);
        const { State } = await inspect(host, name);
        assert.equal(State.Status, 'running');
        await mcp.ok('container_control', control(name, 'restart'));
        assert.notEqual((await inspect(host, name)).State.StartedAt, State.StartedAt);
      });
    });
  }
});
