// For live tests of files. What a file holds is checked by a command in a container, never through our tools.
import assert from 'node:assert/strict';
import { demultiplex } from '../../src/portainer/docker/frames.ts';
import { API_KEY, dockerApi, PORTAINER_URL, REGISTRY, runContainer, uniqueName } from './live.ts';

export const TOOLBOX = REGISTRY ? `${REGISTRY}/lab/helper:1` : 'curlimages/curl:8.16.0';
export const NGINX = REGISTRY ? `${REGISTRY}/lab/nginx:1.22` : 'nginx:1-alpine';

/** Runs a line in a running container, and returns what it printed. */
export async function shellIn(environment, container, line, headers = {}) {
  const docker = dockerApi(environment);
  const body = { Cmd: ['sh', '-ec', line], User: '0', AttachStdout: true, AttachStderr: true };
  const { Id } = await docker('POST', `/containers/${container}/exec`, body, headers);
  const reply = await fetch(`${PORTAINER_URL}/api/endpoints/${environment.Id}/docker/exec/${Id}/start`, {
    method: 'POST',
    headers: { 'x-api-key': API_KEY, 'content-type': 'application/json', ...headers },
    body: '{}',
  });
  const { stdout, stderr } = demultiplex(Buffer.from(await reply.arrayBuffer()));
  assert.equal(stderr, '');
  return stdout;
}

/** Makes things on one host, and removes them when the test `t` ends: containers first, since they hold the volumes. */
export function filesHost(t, environment) {
  const docker = dockerApi(environment);
  const steps = [];
  const scope = { after: (step) => steps.unshift(step) };
  t.after(async () => {
    for (const step of steps) await step();
  });
  return {
    docker,
    async volume(more = {}) {
      const volume = await docker('POST', '/volumes/create', { Name: uniqueName('files'), ...more });
      scope.after(() => docker('DELETE', `/volumes/${volume.Name}`));
      return volume;
    },
    /** `prepare` is a shell line that it runs first. */
    async container(prepare, config = {}) {
      const name = uniqueName('files');
      await runContainer(scope, environment, name, { StopTimeout: 0, ...config });
      const sh = (line) => shellIn(environment, name, line);
      if (prepare) await sh(prepare);
      return {
        name,
        sh,
        at: (path, more) => ({ environment: environment.Name, container: name, path, ...more }),
        send: (action) => docker('POST', `/containers/${name}/${action}`, {}),
        inspect: () => docker('GET', `/containers/${name}/json`),
      };
    },
    /** The helpers that are left of the jobs of these tools, and that mount or share `thing`. */
    async helpersOf(thing) {
      const all = await docker('GET', '/containers/json?all=true');
      return all.filter((each) => each.Labels?.['portainer-mcp.helper'] && JSON.stringify(each).includes(thing));
    },
  };
}

export const revisionIn = ({ notes }) => /base_revision: "?(\w+)/.exec(notes)[1];
export const edit = (find, replace) => ({ edits: [{ find, replace }] });
