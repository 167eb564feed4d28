// For live tests of backups: awkward files, their description, and a database that is being written to.
import assert from 'node:assert/strict';
import { dockerApi, eventually, socket } from './live.ts';
import { dataStack, POSTGRES } from './live-data.ts';

export const plantAwkward = (path) => `cd ${path} && mkdir -p 'a b/deep' empty -- -dash && echo one > 'a b/deep/x' &&
  echo two > "$(printf 'new\\nline')" && mkdir "$(printf 'dir\\nline')" && echo three > 'ünï"c$(ode)' && echo four > "$(printf 'raw\\377')" &&
  echo five > "$(printf '%0150d' 7)" && ln 'a b/deep/x' hard && ln -s /nowhere dangling && ln -s 'a b' relative && mkfifo pipe &&
  head -c 30000000 /dev/urandom > large && : > .hidden && chown -R 123:456 'a b' && chown -h 77:88 relative && chmod 4750 hard &&
  chmod 1777 empty && chmod 0 .hidden && chown 5:6 . && chmod 751 . && touch -d 2001-02-03 hard large empty 'a b' "$(printf 'dir\\nline')" .`;

/** Busybox keeps no link's own time. */
export const describeFiles = (
  path,
) => `cd ${path} && { find . ! -type l ! -type d -exec stat -c '%A %u:%g %Y %h %n' {} +;
  find . -type d -exec stat -c '%A %u:%g %Y %n' {} +; find . -type l -exec stat -c '%u:%g %N' {} +; find . -type f -exec md5sum {} +; } | sort`;

export const backupIn = ({ all }) => /backup-[\w.-]+-\d{8}-\d{6}-\w{4}/.exec(all)?.[0];

export async function backupVolumes(environment, name) {
  const { Volumes } = await dockerApi(environment)('GET', '/volumes');
  return (Volumes ?? []).map(({ Name }) => Name).filter((each) => each.startsWith(`backup-${name}`));
}

export async function assertNoLitter(environment, name) {
  const all = await dockerApi(environment)('GET', '/containers/json?all=true');
  const litter = all.filter(
    (each) => JSON.stringify(each).includes(name) && (each.State === 'paused' || each.Labels['portainer-mcp.helper']),
  );
  assert.deepEqual(litter, []);
}

const sql = (query) => `psql -P pager=off -h db -Atqc '${query}'`;
const WRITER = `while :; do ${sql('insert into rows default values returning id')} >> /log/acknowledged; sleep 0.02; done`;

/** `app` inserts rows without end, and notes each that was committed in a volume of its own. */
export async function busyDatabase(t, mcp, image = POSTGRES, environment = socket) {
  const stack = dataStack(t, mcp, environment, 'wiki');
  const content = `services:
  db:
    image: ${POSTGRES}
    environment: {POSTGRES_PASSWORD: CANARY-postgres}
    healthcheck: {test: pg_isready -h db, interval: 2s, retries: 120}
  app:
    image: ${image}
    init: true
    user: root
    environment: {PGPASSWORD: CANARY-postgres}
    command: [sh, -c, "[ -e /log/halt ] && exec sleep 3600; ${WRITER}"]
    volumes: ["log:/log"]
    depends_on: {db: {condition: service_healthy}}
volumes: {log: {}}
`;
  await stack.ok('stack_deploy', { content });
  const query = (text) => stack.run('app', sql(text));
  await query('create table rows (id serial); insert into rows select generate_series(-777, -1)');
  const acknowledged = async () => (await stack.run('app', 'cat /log/acknowledged')).split('\n').filter(Boolean);
  await eventually(async () => assert.ok((await acknowledged()).length > 3));
  return {
    ...stack,
    query,
    acknowledged,
    /** Every row that the application knows to be committed is there. */
    async assertConsistent(atLeast) {
      const known = await acknowledged();
      const stored = new Set((await query('select id from rows')).split('\n'));
      assert.deepEqual(
        [...atLeast, ...known, '-777'].filter((id) => !stored.has(id)),
        [],
      );
    },
  };
}
