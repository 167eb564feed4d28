// For live tests of stack_deploy with from.
import { execFile, spawnSync } from 'node:child_process';
import { after, before } from 'node:test';
import { promisify } from 'node:util';
import { callers } from './client.ts';
import { dockerApi, socket, startLive } from './live.ts';
import { dataStack } from './live-data.ts';

export const needsCompose = {
  skip:
    (!process.env.DOCKER_HOST || spawnSync('docker', ['compose', 'version']).status !== 0) &&
    "there is no docker compose for the socket environment's engine",
};

export const compose = (cwd, project, ...args) =>
  promisify(execFile)('docker', ['compose', '-p', project, ...args], { cwd });

export const AWKWARD = `CANARY-a$b \${c} #d 'e' "f" \\n\nsecond line `;
export const sql = (query) => `psql -P pager=off -h 127.0.0.1 -Atqc '${query}'`;
export const FILL = sql('create table rows as select generate_series(1, 777)');
export const COUNT = sql('select count(*) from rows');

/** Removes the containers, volumes and networks whose names start with `name` when the test `t` ends. */
function removeAfter(t, environment, name) {
  const engine = dockerApi(environment);
  t.after(async () => {
    for (const { Id, Names } of await engine('GET', '/containers/json?all=true'))
      if (Names.some((each) => each.startsWith(`/${name}`)))
        await engine('DELETE', `/containers/${Id}?force=true&v=true`).catch(() => {});
    for (const kind of ['volumes', 'networks']) {
      const listed = await engine('GET', `/${kind}`);
      for (const { Name } of listed.Volumes ?? listed)
        if (Name.startsWith(name)) await engine('DELETE', `/${kind}/${Name}`).catch(() => {});
    }
  });
}

/** All that someone can set on a container, in a form that does not depend on who wrote it down. */
export function settingsOf({ Id, Name, Image, Config, HostConfig, Mounts, NetworkSettings }) {
  const { Binds, Mounts: declared, ConsoleSize, NetworkMode, ...host } = HostConfig;
  const { AttachStdout, AttachStderr, Volumes, Labels, Env, Hostname, ...config } = Config;
  const isSet = (value) => (value && typeof value === 'object' ? Object.keys(value).length > 0 : Boolean(value));
  const tidy = (object) =>
    Object.fromEntries(
      Object.entries(object).filter(
        ([key, value]) => isSet(value) && !(key === 'RestartPolicy' && /^(no)?$/.test(value.Name)),
      ),
    );
  const byJson = (list) => list?.map((each) => JSON.stringify(each)).sort();
  return {
    ...{ Name, Image, config: tidy(config), env: Env.toSorted() },
    hostname: Hostname === Id.slice(0, 12) ? undefined : Hostname,
    host: tidy({ ...host, Ulimits: byJson(host.Ulimits), NetworkMode: NetworkMode.replace('default', 'bridge') }),
    labels: Object.entries(Labels).filter(([key]) => !key.startsWith('com.docker.compose.')),
    mounts: byJson(Mounts.map(({ Type, Source, Destination, RW }) => [Destination, Type, Source, RW])),
    networks: Object.entries(NetworkSettings.Networks).map(([name, { IPAMConfig, Aliases }]) => [
      name,
      IPAMConfig?.IPv4Address,
      [...new Set(Aliases)]
        .filter(
          (alias) => ![Id.slice(0, 12), Name.slice(1), Config.Labels['com.docker.compose.service']].includes(alias),
        )
        .sort(),
    ]),
  };
}

/** A server for the suite. */
export function useServer() {
  let server;
  before(async () => {
    server = await startLive();
  });
  after(() => server.close());
  const mcp = callers({ callTool: (call) => server.client.callTool(call) }, { isPatient: true });
  return {
    mcp,
    async refused(args, pattern) {
      for (const dry_run of [true, false]) await mcp.fails('stack_deploy', { ...args, dry_run }, pattern);
    },
    stackFor(t, environment = socket) {
      const stack = dataStack(t, mcp, environment, 'from');
      removeAfter(t, environment, stack.name);
      return stack;
    },
  };
}
