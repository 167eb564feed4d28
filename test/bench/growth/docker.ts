import { frame } from '../../support/docker-routes.ts';
import { containerNamed, createContainer } from '../../support/world/containers.ts';
import { sha } from '../../support/world/core.ts';
import { engineAt } from '../../support/world/hosts.ts';
import { pull } from '../../support/world/images.ts';
import { createNetwork } from '../../support/world/networks.ts';
import { NEW_APP } from '../../support/world/seed.ts';
import { copyWith, lines, names, range, secret, variables } from './make.ts';

const ENGINE = '/endpoints/:environment/docker';
const environment = 'local';
const web = { environment, container: 'web' };
const stamped = (line) => frame(1, `2026-05-01T10:00:00.000000000Z ${line}\n`);

export const DOCKER = {
  'containers, each with an image, a volume and a network': {
    size: 100,
    grow({ state }, n) {
      const at = engineAt(state, 1);
      const { State } = containerNamed(at.host, 'web');
      for (const [index, name] of names(n, 'app').entries()) {
        const Image = `registry.test/${name}:1`;
        pull(at, Image);
        createNetwork(at, { Name: name });
        const HostConfig = { NetworkMode: name, Binds: [`${name}:/data`] };
        const made = createContainer(at, name, { Image, Env: variables(3, name), HostConfig });
        made.State = { ...State, ...(index % 10 === 9 && { Status: 'exited', Running: false, ExitCode: 1 }) };
        made.NetworkSettings.Ports = { '80/tcp': [{ HostIp: '0.0.0.0', HostPort: String(20_000 + index) }] };
      }
      const usage = { cpu_usage: { total_usage: 1 }, system_cpu_usage: 1 };
      const stats = { cpu_stats: usage, precpu_stats: usage, memory_stats: { usage: 1, limit: 2 } };
      return { [`GET ${ENGINE}/containers/:id/stats`]: stats };
    },
    calls: (n) => [
      ['container_list', { environment }],
      ['container_list', { environment, detail: 'full' }],
      ['container_inspect', web],
      ['container_stats', { environment }],
      ...['images', 'volumes', 'networks'].map((kind) => ['docker_list', { environment, kind }]),
      ['docker_proxy', { environment, path: '/containers/json' }],
      ['image_updates', { environment }],
      ['disk_usage', { environment }],
      ['diagnose', { environment }],
      ['diagnose', { environment, risks: true }],
      ['fleet_search', { environment, query: 'KEY_1', by: 'env' }],
      ['changes', { environment }],
      ['logs', { environment, search: 'fatal' }],
      ['container_control', { environment, action: 'stop', container: names(n / 10, 'app') }],
      ['container_update', { environment, container: 'app-20', image: NEW_APP }],
      ['docker_save', { environment, kind: 'network', name: 'fresh', create: true }],
      ['docker_remove', { environment, kind: 'volume', name: 'spare' }],
      ['cleanup', { environment, include: ['containers', 'images', 'networks'] }],
    ],
  },
  'variables of a container, which prints them': {
    size: 500,
    grow({ state }, n) {
      containerNamed(state.hosts.local, 'web').Config.Env.push(...variables(n));
      const log = range(n, (at) => `connecting with ${secret(at)}`);
      return {
        [`GET ${ENGINE}/containers/:id/logs`]: Buffer.concat(log.map(stamped)),
        [`POST ${ENGINE}/exec/:id/start`]: (request) => {
          state.hosts.local.execs.find(({ Id }) => Id === request.params.id).hasRun = true;
          return frame(1, variables(n).join('\n'));
        },
      };
    },
    calls: (n) => [
      ['container_inspect', web],
      ['logs', { ...web, tail: n }],
      ['logs', { ...web, search: 'connecting' }],
      ['exec', { ...web, command: 'env' }],
      ['container_update', { ...web, set_env: variables(n, 'new') }],
      ['undo', {}],
      ['service_update', { environment, service: 'api', set_env: variables(n) }],
    ],
  },
  'lines of a file': {
    size: 2000,
    grow(world, n) {
      world.files('web', '/config')['web.conf'] = lines(
        n,
        (at) => `key_${at}${at % 9 ? ' = on' : `_token = ${secret(at)}`}`,
      );
    },
    calls: (n) => [
      ['file_read', { ...web, path: '/config/web.conf' }],
      ['file_read', { ...web, path: '/config/web.conf', search: 'token' }],
      [
        'file_write',
        {
          ...web,
          path: '/config/web.conf',
          edits: range(n / 100, (at) => ({ find: `key_${9 * at + 1} = on`, replace: `key_${at} = off` })),
        },
      ],
      [
        'file_write',
        { ...web, path: '/config/web.conf', content: lines(n, (at) => `other_${at} = on`), dry_run: true },
      ],
      ['docker_save', { environment, kind: 'secret', name: 'fresh', create: true, content: lines(n, secret) }],
      ['edge_job_save', { name: 'tidy', script: lines(n, (at) => `echo ${at}`) }],
      [
        'proxy_write',
        {
          environment,
          api: 'docker',
          method: 'POST',
          path: '/configs/create',
          body: JSON.stringify({ Name: 'fresh', Labels: Object.fromEntries(range(n, (at) => [`key${at}`, 'on'])) }),
        },
      ],
    ],
  },
  'files in a volume': {
    size: 100,
    grow(world, n) {
      for (const name of names(n, 'file')) world.files('web', '/data')[name] = name;
    },
    calls: () => [
      ['file_read', { ...web, path: '/data' }],
      ['data_backup', { ...web, download: true }],
      ['data_restore', web],
    ],
  },
  'Swarm services': {
    size: 300,
    grow({ state }, n) {
      const { swarm } = state.hosts.local;
      const service = swarm.services.find(({ Spec }) => Spec.Name === 'api');
      const task = swarm.tasks.find(({ ServiceID }) => ServiceID === service.ID);
      for (const name of names(n, 'service')) {
        const words = {
          [service.ID]: sha(name).slice(0, 25),
          [task.ID]: sha(name).slice(25, 50),
          '"api"': `"${name}"`,
          'EXTRA=some': `PASSWORD=${secret(name)}`,
        };
        swarm.services.push(copyWith(service, words));
        swarm.tasks.push(copyWith(task, words));
        state.webhooks.push({ ...state.webhooks[0], Id: state.webhooks.length + 9, ResourceId: words[service.ID] });
      }
    },
    calls: () => [
      ...['services', 'tasks', 'nodes', 'secrets'].map((kind) => ['docker_list', { environment, kind }]),
      ['diagnose', { environment }],
      ['changes', { environment }],
      ['service_update', { environment, service: 'api', replicas: 2 }],
      ['webhook_list', {}],
      ['webhook_save', { environment, service: 'spare', create: true }],
      ['webhook_delete', { environment, service: 'spare' }],
    ],
  },
};
