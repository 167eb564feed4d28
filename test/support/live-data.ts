// For live tests of data: planting files in a stack's services, and finding them again.
import assert from 'node:assert/strict';
import { startGitServer } from './git-server.ts';
import { api, dockerApi, IMAGE, REGISTRY, socket } from './live.ts';
import { shell } from './live-docker.ts';
import { testStack } from './stacks.ts';

export const POSTGRES = `${REGISTRY}/lab/postgres:15`;
export const needsPostgres = {
  skip:
    !(socket && REGISTRY && (await dockerApi(socket)('GET', `/distribution/${POSTGRES}/json`).catch(() => false))) &&
    `there is no ${POSTGRES}`,
};

/** A service that idles, is healthy at once and stops at once. `more` is further YAML of a flow mapping. */
export const idle = (name, more = '', image = IMAGE) =>
  `  ${name}: {image: "${image}", command: sleep 3600, init: true, stop_grace_period: 1s, healthcheck: {test: "true", interval: 1s}${more && `, ${more}`}}\n`;

export const fileOf = (services, rest = '') => `services:\n${[services].flat().join('')}${rest}`;

/** A stack with ways to reach into its services. Its volumes, earlier ones too, are removed when the test `t` ends. */
export function dataStack(t, mcp, environment = socket, word = 'data') {
  const stack = testStack(t, environment, word);
  const docker = dockerApi(environment);
  const seen = new Set();
  t.after(async () => {
    for (const { Name } of (await docker('GET', '/volumes')).Volumes ?? [])
      if (seen.has(Name) || Name.startsWith(stack.name)) await docker('DELETE', `/volumes/${Name}`).catch(() => {});
  });
  async function containers() {
    const all = await stack.containers();
    for (const { Name } of Object.values(all).flatMap(({ Mounts }) => Mounts)) seen.add(Name);
    return all;
  }
  const run = async (service, line) =>
    (await shell(environment, (await containers())[service].Id, line)).replaceAll('\r', '');
  const call = (how) => (tool, args, pattern) => mcp[how](tool, { ...stack.target, ...args }, pattern);
  return {
    ...stack,
    containers,
    run,
    ok: call('ok'),
    fails: call('fails'),
    plant: (service, path = '/data') => run(service, `echo precious > ${path}/planted`),
    async assertPlanted(service, path = '/data') {
      assert.equal((await run(service, `cat ${path}/planted`)).trim(), 'precious', `${service} lost ${path}`);
    },
    volumeAt: async (service, path = '/data') =>
      (await containers())[service].Mounts.find(({ Destination }) => Destination === path).Name,
    /** All that a refusal must leave as it was. */
    async facts() {
      const { Env, Status } = await stack.record();
      const running = Object.values(await containers()).map(
        ({ Id, State }) => `${Id} ${State.Status} ${State.StartedAt}`,
      );
      return [Env, Status, await stack.file(), running.sort()];
    },
    /** The arguments that replace the whole file. */
    async withContent(content) {
      return { content, base_revision: (await mcp.ok('stack_inspect', stack.target)).json.base_revision };
    },
    async fromGit(files, more = {}) {
      const git = await startGitServer(files, { name: stack.name, isPublic: true });
      await mcp.ok('stack_deploy', { ...stack.target, repository: git.url, ...more });
      const source = (await stack.record()).GitSourceId;
      t.after(async () => {
        await git.close();
        if (source) await api('DELETE', `/gitops/sources/${source}`).catch(() => {});
      });
      return git;
    },
  };
}
