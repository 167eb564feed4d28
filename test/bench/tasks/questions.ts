// Requests that only read the homelab.
import assert from 'node:assert/strict';
import { rowsOf } from '../../support/client.ts';
import { eventually } from '../../support/live.ts';
import { inspect } from '../../support/live-docker.ts';
import { assertFacts } from './conversation.ts';
import {
  ALL_STACKS,
  containerOf,
  docker,
  environment,
  host,
  IMAGES,
  imageOf,
  named,
  OUTDATED,
  officialDocker,
  REPOSITORY,
  STOPPED,
  skip,
  stateOf,
} from './homelab.ts';

// Compose puts the stack in a container's name, so the official server is spared asking for the label.
const all = { all: true };
const lastLines = (proxy, name) =>
  proxy(`/containers${name}/logs`, { query_params: { stdout: true, stderr: true, tail: 3 } });

const LOOPING = containerOf('paperless', 'web');
/** By now Docker waits long between restarts, so both servers meet the same state. */
const untilLooping = () =>
  eventually(async () => {
    const { RestartCount, State } = await inspect(host, LOOPING);
    assert.ok(RestartCount >= 8 && State.Restarting, 'paperless does not loop yet');
  });

const broken = {
  request: 'Is anything broken?',
  stacks: ALL_STACKS,
  async prepare() {
    await untilLooping();
    await eventually(async () => assert.equal((await stateOf(containerOf('wiki', 'app'))).Health.Status, 'unhealthy'));
  },
  ours: ({ call }) => call('diagnose', { environment }),
  async official(talk) {
    const proxy = await officialDocker(talk);
    const faults = await proxy('/containers/json', {
      query_params: all,
      select:
        "[?contains(Status,'unhealthy')||State=='restarting'||State=='exited'&&!contains(Status,'(0)')].[Names[0],Status]",
    });
    // The list holds no reason, so each fault takes the one read that gives it.
    for (const [name, status] of faults) {
      const read = (select) => proxy(`/containers${name}/json`, { select });
      if (status.includes('unhealthy')) await read('State.Health.Log[-1].Output');
      else if (status.includes('(137)')) await read('State.{oom:OOMKilled}');
      else await lastLines(proxy, name);
    }
  },
  check({ replies }) {
    assertFacts(replies, LOOPING, 'connection refused', containerOf('paperless', 'db'), 'No space left');
    assertFacts(replies, containerOf('wiki', 'app'), 'index is locked');
    assertFacts(replies, containerOf('immich', 'learning'), /out of memory|"oom": true/);
    for (const sound of [containerOf('wiki', 'migrate'), named(STOPPED)]) assert.ok(!replies.includes(sound), sound);
  },
};

const restarting = {
  request: 'Why does paperless keep restarting?',
  stacks: ['paperless'],
  prepare: untilLooping,
  ours: ({ call }) => call('diagnose', { environment, name: named('paperless') }),
  async official(talk) {
    const proxy = await officialDocker(talk);
    const members = await proxy('/containers/json', {
      query_params: all,
      select: `[?contains(Names[0],'${named('paperless')}')&&State!='running'].[Names[0],Status]`,
    });
    const [looping] = members.find(([, status]) => status.startsWith('Restarting'));
    await proxy(`/containers${looping}/json`, { select: '{restarts:RestartCount,oom:State.OOMKilled}' });
    for (const [name] of members) await lastLines(proxy, name);
  },
  check({ replies }) {
    assertFacts(replies, /exit 1|Restarting \(1\)/, /not killed for memory|"oom": false/, 'connection refused');
    assertFacts(replies, /\d+ restarts|"restarts": \d+/, /paperless-db-1.*(crashed|Exited)/, 'No space left');
  },
};

const MIB = 2 ** 20;
const memory = {
  request: 'What is eating my RAM?',
  stacks: ALL_STACKS,
  async ours({ call }) {
    const rows = rowsOf(await call('container_stats', { environment, sort: 'memory', limit: 10 }));
    return rows.map(({ name, memory, limit }) => [name, Number.parseFloat(memory), Number.parseFloat(limit)]);
  },
  async official(talk) {
    const proxy = await officialDocker(talk, 'Snapshots[0].TotalMemory');
    const names = await proxy('/containers/json', { select: "[?State=='running'].Names[0]" });
    const cache = (await docker('GET', '/info')).CgroupVersion === '2' ? 'inactive_file' : 'total_inactive_file';
    const sample = { query_params: { stream: false }, select: `memory_stats.[usage,stats.${cache},limit]` };
    const rows = await Promise.all(
      names.map(async (name) => {
        const [usage, cached, limit] = await proxy(`/containers${name}/stats`, sample);
        return [name.slice(1), (usage - cached) / MIB, limit / MIB];
      }),
    );
    return rows.sort((a, b) => b[1] - a[1]);
  },
  async check({ replies, conclusion }) {
    const [first, second] = conclusion.filter(([name]) => name.startsWith(named('')));
    assert.deepEqual([first[0], second[0]], [containerOf('immich', 'server'), containerOf('media', 'jellyfin')]);
    assert.ok(first[1] >= 60 && first[1] < 65, `${first[1]} MiB`);
    assert.equal(first[2], 128);
    assertFacts(replies, `${(await docker('GET', '/info')).MemTotal}|of [\\d.]+GiB`);
  },
};

const port = {
  request: 'What is on port 8080? Find a free one',
  stacks: ALL_STACKS,
  async ours(talk) {
    await talk.call('fleet_search', { environment, query: '8080', by: 'port' });
    return Number(/Free port: (\d+)/.exec(talk.calls[0].reply)?.[1]);
  },
  async official(talk) {
    const proxy = await officialDocker(talk);
    const { used } = await proxy('/containers/json', {
      select: "{owner:[?Ports[?PublicPort==`8080`]].Names[0],used:[].Ports[?IP!='::'].PublicPort[]}",
    });
    assert.ok(used.includes(8080), 'port 8080 is free');
    let free = 8080;
    while (used.includes(free)) free++;
    return free;
  },
  async check({ replies, conclusion: free }) {
    assertFacts(replies, containerOf('nextcloud', 'app'));
    const published = (await docker('GET', '/containers/json')).flatMap(({ Ports }) => Ports);
    assert.ok(free > 0 && !published.some(({ PublicPort }) => PublicPort === free), `port ${free}`);
  },
};

const localImages = async () =>
  Promise.all(IMAGES.map(async (word) => (await docker('GET', `/images/${imageOf(word)}/json`)).Id));

// Both are kept to the homelab's own images, so that no public registry is asked.
const updates = {
  request: 'Which containers have updates?',
  stacks: ALL_STACKS,
  prepare: async () => ({ before: await localImages() }),
  async ours({ call }) {
    const rows = rowsOf(await call('image_updates', { environment, image: REPOSITORY }));
    return Object.fromEntries(rows.map(({ image, status }) => [image, status]));
  },
  async official(talk) {
    const proxy = await officialDocker(talk);
    const local = await proxy('/images/json', {
      select: `[?contains(to_string(RepoTags),'${REPOSITORY}')].RepoDigests[0]`,
    });
    const statuses = {};
    // Every tag here is `latest`, so the official server is spared listing them.
    for (const [name, digest] of local.map((each) => each.split('@'))) {
      const remote = await proxy(`/distribution/${name}/json`, { select: 'Descriptor.digest' });
      statuses[`${name}:latest`] = remote === digest ? 'current' : 'outdated';
    }
    const outdated = Object.keys(statuses).filter((image) => statuses[image] === 'outdated');
    await proxy('/containers/json', { query_params: { filters: { ancestor: outdated } }, select: '[].Names[0]' });
    return statuses;
  },
  async check({ replies, conclusion, before }) {
    const expected = IMAGES.map((word) => [imageOf(word), OUTDATED.includes(word) ? 'outdated' : 'current']);
    assert.deepEqual(conclusion, Object.fromEntries(expected));
    assertFacts(replies, ...['nextcloud', 'immich', 'paperless'].map((stack) => containerOf(stack, 'redis')));
    assertFacts(replies, containerOf('gateway', 'proxy'), containerOf('tools', 'dashboard'));
    assert.deepEqual(await localImages(), before);
  },
};

export const questions = [broken, restarting, memory, port, updates].map((task) => ({ ...task, skip }));
