import assert from 'node:assert/strict';
import { appendFileSync, copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { describeAsked } from '../../../src/toolkit/journal/asked.ts';
import { loggedWrites, logWrite } from '../../../src/toolkit/journal/write-log.ts';
import { scratchDirectory } from '../../support/client.ts';
import { environment, reply, serve } from '../../support/fake-portainer.ts';
import { container, dockerRoutes, minutesAgo, NO_STACKS, object, secondsAgo, serveCluster } from './builders.ts';

const ME = { 'GET /users/me': { Id: 1, Role: 1 } };
const DOCKER = 'GET /endpoints/:id/docker';
const told = ({ rows }) => rows.map(({ name, change, by }) => [name, change, by].filter(Boolean).join(' | '));

function serveHosts(t, hosts, routes = {}) {
  return serve(t, {
    ...{ ...ME, ...NO_STACKS, ...dockerRoutes(hosts) },
    'GET /endpoints': Object.keys(hosts).map((id) => environment(Number(id), `host-${id}`)),
    [`${DOCKER}/images/json`]: [],
    [`${DOCKER}/volumes`]: { Volumes: [] },
    [`${DOCKER}/secrets`]: [],
    [`${DOCKER}/configs`]: [],
    [`${DOCKER}/info`]: () => ({ SystemTime: new Date().toISOString() }),
    [`${DOCKER}/events`]: '',
    ...routes,
  });
}

const OLD = { created: 900_000, up: 15_000, ended: 15_001 };

describe('changes', () => {
  it('is one timeline of all hosts, in which one act is one row, and a silent host is named', async (t) => {
    const stack = { Id: 1, Name: 'shop', Type: 2, EndpointId: 1, CreationDate: 5, UpdatedBy: 'bob' };
    const { mcp } = await serveHosts(
      t,
      {
        1: {
          containers: [
            container('shop-web-1', { of: 'shop/web', image: 'web:2', created: 605, up: 10, ended: 20 }),
            container('quiet', OLD),
          ],
        },
        2: { containers: ['a', 'b', 'c'].map((name) => container(name, { ...OLD, up: 30, ended: 31 })) },
        3: () => reply(502, { message: 'Proxy failure' }),
      },
      { 'GET /stacks': [{ ...stack, UpdateDate: secondsAgo(600) }] },
    );
    const answer = await mcp.ok('changes');
    assert.deepEqual(told(answer), [
      'stack/shop | updated: container/shop-web-1 created: web:2 | bob',
      `${answer.rows[1].name} | started`,
    ]);
    assert.deepEqual(answer.rows[1].name.split(', ').sort(), ['container/a', 'container/b', 'container/c']);
    assert.match(answer.notes, /Not reached, so unknown: host-3.*Not on record: .*who acted on a host/s);
    assert.equal((await mcp.ok('changes', { since: '20m' })).rows.length, 1);
    assert.deepEqual(told(await mcp.ok('changes', { name: 'web' })), told(answer).slice(0, 1));
    assert.match(
      (await mcp.ok('changes', { name: 'quiet' })).text,
      /^No change is on record.*1 of them not fully seen\.$/,
    );
    await mcp.fails('changes', { since: 'lately' }, /not an age or a time/);
  });

  it('tells of a network joined or left by hand, and not of those that a start joins', async (t) => {
    const web = container('web', OLD);
    const { Id } = web.summary;
    const network = (Action, name) => ({ Type: 'network', Action, Actor: { Attributes: { name, container: Id } } });
    const events = [
      network('disconnect', 'front'),
      network('connect', 'front'),
      { Type: 'container', Action: 'start', Actor: { ID: Id } },
      network('connect', 'back'),
      network('disconnect', 'front'),
    ].map((each, at) => JSON.stringify({ ...each, time: secondsAgo(600 - 100 * at), timeNano: at }));
    const { mcp } = await serveHosts(t, { 1: { containers: [web] } }, { [`${DOCKER}/events`]: events.join('\n') });
    assert.deepEqual(told(await mcp.ok('changes')), [
      'container/web | disconnected from the network front',
      'container/web | connected to the network back',
    ]);
  });

  it('adds the events that leave no other trace, and the activity log without its payloads', async (t) => {
    const event = (Action, name) =>
      JSON.stringify({ Type: 'container', Action, time: secondsAgo(60), Actor: { Attributes: { name } } });
    const { mcp } = await serveHosts(
      t,
      { 1: { containers: [container('kept', OLD)] } },
      {
        [`${DOCKER}/events`]: [
          event('destroy', 'gone'),
          event('destroy', '0123456789ab_kept'),
          event('exec_start', 'kept'),
        ].join('\n'),
        'GET /useractivity/logs': {
          logs: [
            {
              timestamp: secondsAgo(61),
              username: 'eve',
              context: 'host-1',
              action: 'DELETE /containers/gone',
              payload: 'CANARY',
            },
          ],
        },
      },
    );
    const answer = await mcp.ok('changes');
    assert.deepEqual(told(answer), ['container/gone | removed', 'DELETE /containers/gone | eve']);
    assert.doesNotMatch(answer.notes, /who acted/);
  });

  it('asks a large fleet for no single container', async (t) => {
    const host = { containers: [container('fresh', { created: 100 })] };
    const { mcp, portainer } = await serveHosts(
      t,
      Object.fromEntries(Array.from({ length: 30 }, (_, at) => [at + 1, host])),
    );
    const { rows, notes } = await mcp.ok('changes');
    assert.equal(rows.length, 30);
    assert.match(notes, /read only with environment/);
    assert.ok(portainer.requests.length < 70, String(portainer.requests.length));
  });

  it("folds a release's objects into its revision, and leaves out what controllers write", async (t) => {
    const written = (name, manager, minutes, more = {}) =>
      object(
        name,
        {},
        {
          creationTimestamp: minutesAgo(9000),
          managedFields: [
            { manager, time: minutesAgo(minutes), fieldsV1: { 'f:data': { 'f:mode': {} } }, ...more.entry },
          ],
          ...more.metadata,
        },
      );
    const ofRelease = { metadata: { annotations: { 'meta.helm.sh/release-name': 'wiki' } } };
    const { mcp } = await serveCluster(
      t,
      {
        configmaps: [
          written('wiki-settings', 'helm', 5, ofRelease),
          written('wiki-extra', 'kubectl-edit', 4.5, ofRelease),
          written('kube-root-ca.crt', 'kube-controller-manager', 1),
          written('status', 'operator', 1, { entry: { subresource: 'status' } }),
        ],
        deployments: [object('api', {}, { uid: 'api', creationTimestamp: minutesAgo(9000) })],
        events: [
          object('scaling', {
            involvedObject: { uid: 'api' },
            lastTimestamp: minutesAgo(20),
            message: 'Scaled down to 0',
          }),
        ],
        secrets: [
          object(
            'sh.helm.release.v1.wiki.v4',
            {},
            {
              creationTimestamp: minutesAgo(5),
              labels: { owner: 'helm', name: 'wiki', version: '4', status: 'failed' },
            },
          ),
        ],
      },
      ME,
    );
    assert.deepEqual(told(await mcp.ok('changes')), [
      'configmap/wiki-extra | changed: data.mode | kubectl-edit',
      'release/wiki | revision 4, failed: configmap/wiki-settings changed: data.mode',
      'deployment/api | scaled: Scaled down to 0',
    ]);
  });
});

describe('the log of writes', () => {
  it('names what was asked, and no value that could be a secret', () => {
    assert.equal(
      describeAsked({
        stack: 'a',
        set_env: ['A=CANARY\nB=CANARY', 'CANARY'],
        content: 'CANARY',
        images: { web: 'web:2' },
        pull: true,
        git_token: 'CANARY',
      }),
      'set_env A; content; images web=web:2; pull; git_token',
    );
  });

  it('opens format 1, survives a line that was cut short, and forgets after 30 days', async () => {
    const folder = scratchDirectory();
    copyFileSync('test/fixtures/journal-v1/2027-01-04.log', join(folder, '2027-01-04.log'));
    const [first] = await loggedWrites(folder);
    assert.deepEqual([first.tool, first.things], ['stack_update', [{ kind: 'stack', name: 'shop', environmentId: 1 }]]);

    const now = new Date().toISOString();
    const today = join(folder, `${now.slice(0, 10)}.log`);
    writeFileSync(join(folder, '2020-01-01.log'), readFileSync(join(folder, '2027-01-04.log')));
    appendFileSync(today, '\n{"format":1,"id":"cut');
    await logWrite(folder, { ...first, id: 'later', endedAt: now });
    assert.ok((await loggedWrites(folder, Date.parse(now))).some(({ id }) => id === 'later'));
    assert.ok(!readdirSync(folder).includes('2020-01-01.log'));
  });
});
