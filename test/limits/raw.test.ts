// Raw requests, in each spelling that Portainer or Docker would take, at what is out of scope or protected.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { seededWorld } from '../support/world/index.ts';
import { limited } from '../support/world/limited.ts';
import { APP, BLOG_REPOSITORY, CHARTS, deployment, PLAIN_FILE } from '../support/world/seed.ts';

const seed = seededWorld();
const [D, K] = ['/endpoints/1/docker', '/endpoints/3/kubernetes'];
const idOf = (container) => seed.send('GET', `${D}/containers/${container}/json`).Id;
const stack = (name) => `/stacks/${seed.send('GET', '/stacks').find(({ Name }) => Name === name).Id}`;
const [webhook] = seed.send('GET', '/webhooks');
const pod = seed
  .send('GET', `${K}/api/v1/namespaces/apps/pods`)
  .items.find(({ metadata }) => /^hello/.test(metadata.name)).metadata.name;
const FORM = 'application/x-www-form-urlencoded';
const ROLE = 'apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n  name: all\n';

function send(call, [line, body, content_type], before) {
  const [method, path] = line.split(' ');
  const text = typeof body === 'object' ? JSON.stringify(body) : body;
  return call('proxy_write', { api: 'portainer', method, path, body: text, content_type }, before);
}

function check(title, settings, setting, refused, allowed) {
  test(title, async () => {
    const call = await limited(...settings);
    for (const request of refused) {
      const { requests, text, isError } = await send(call, request);
      const sent = requests.filter(({ method, url }) => method !== 'GET' && !/preview$|helm\?dryRun=true$/.test(url));
      assert.deepEqual(sent, [], JSON.stringify(request));
      assert.ok(isError);
      assert.match(text, setting, JSON.stringify(request));
    }
    for (const request of allowed) {
      const { changes, all } = await send(call, request);
      assert.equal(changes.length, 1, `${JSON.stringify(request)}: ${all}`);
    }
  });
}

const stops = (name) =>
  [
    `${D}/containers/${name}/stop`,
    `/api${D}/containers/${name}/stop/`,
    `${D}/v1.41/containers/${name}/stop`,
    `${D}/v1.41/v1.41/containers/${name}/stop`,
    `${D}/v2/containers/${name}/stop`,
    `/endpoints/01/docker/containers/${name}/stop`,
    `/endpoints/+1/docker/containers/${name}/stop`,
    `/endpoints/%31/%64ocker/containers%2F${name}/stop`,
    `/Endpoints/1/Docker/Containers/${name}/stop`,
    `/docker/1/containers/${name}/recreate`,
  ].map((path) => [`POST ${path}`]);

check(
  'no spelling reaches an environment outside the scope',
  ['other,portainer'],
  /PORTAINER_MCP_WRITE_SCOPE/,
  [
    ...stops('web'),
    [`POST ${stack('shop')}/stop?endpointId=1`],
    [`POST ${stack('shop')}/stop?endpointId=2`],
    [`POST ${stack('shop')}/stop?endpointid=1`],
    [`DELETE ${stack('shop').replace(/\d/, '0$&')}?endpointId=2`],
    [`DELETE ${stack('shop').replace(/\d/, '+$&')}?endpointId=2`],
    [`DELETE ${stack('shop')}?endpointId=2&external=false`],
    [`POST ${stack('shop')}/migrate?endpointId=2`, { EndpointID: 2 }],
    ['DELETE /stacks/queue?external=true&endpointId=1'],
    ['DELETE /stacks/name/board?endpointId=3&namespace=apps'],
    ['POST /stacks/create/standalone/string?endpointId=2&endpointId=1', { Name: 'new', StackFileContent: PLAIN_FILE }],
    ['POST /stacks/create/standalone/string?endpointId=2', '{"a":"&endpointId=1&"}', FORM],
    ['POST /stacks?type=2&method=string&endpointId=1', { Name: 'new', StackFileContent: PLAIN_FILE }],
    ['POST /stacks/webhooks/11111111-2222-4333-8444-555555555555'],
    [`POST /webhooks/${webhook.Token}`],
    [`DELETE /webhooks/${webhook.Id}`],
    ['POST /webhooks', { EndpointID: 2, endpointid: 1, ResourceID: 'api' }],
    ['PUT /endpoints/1/forceupdateservice', { ServiceID: 'api' }],
    ['PUT /resource_controls/1', { Public: true }],
    [`DELETE ${K}/api/v1/namespaces/apps/configmaps/spare?dryRun=All`, {}],
    [`DELETE ${K}/helm/site?namespace=apps`],
    ['DELETE /kubernetes/3/namespaces', ['apps']],
    ['DELETE /edge_stacks/1'],
    ['POST /edge_stacks/create/string', { Name: 'new', edgegroups: [1], StackFileContent: PLAIN_FILE }],
    ['POST /edge_jobs/create/string', { Name: 'new', Endpoints: [4], FileContent: 'id' }],
    ['PUT /edge_groups/1', { Name: 'shops', Endpoints: [] }],
    ['POST /a_later_route', {}],
  ],
  [
    ['POST /endpoints/2/docker/v1.41/volumes/create', { Name: 'new' }],
    ['POST /stacks/create/standalone/string?endpointId=2', { Name: 'new', StackFileContent: PLAIN_FILE }],
    ['POST /tags', { Name: 'new' }],
  ],
);

check(
  'nothing leaves the scope, or widens it',
  ['local'],
  /PORTAINER_MCP_WRITE_SCOPE/,
  [
    [`POST ${stack('shop')}/migrate?endpointId=1`, { EndpointID: 2 }],
    [`POST ${stack('shop')}/migrate?endpointId=1`, { EndpointID: 1, endpointid: 2 }],
    [`POST ${stack('shop')}/migrate?endpointId=1`, '{"EndpointID":2,"EndpointID":1}'],
    [`POST ${stack('shop')}/migrate?endpointId=1`, '{"EndpointID":2} trailing', 'text/plain'],
    [`PUT ${stack('shop')}?endpointId=2`, { StackFileContent: PLAIN_FILE }],
    ['PUT /endpoints/1', { URL: 'tcp://other.test:9001' }],
    ['PUT /endpoints/2', { Name: 'local' }],
    ['PUT /endpoints/relations', {}],
    ['PUT /settings', {}],
  ],
  [[`POST ${stack('shop')}/stop?endpointId=1`], [`POST ${D}/containers/prune`]],
);

const kubernetesStack = (Namespace, StackFileContent) => [
  'POST /stacks/create/kubernetes/string?endpointId=3',
  { StackName: 'new', Namespace, StackFileContent },
];
const inDefault = deployment('new').replace('name: new', 'name: new\n  namespace: default');

check(
  'a namespace entry allows nothing else in the cluster',
  ['k8s/apps'],
  /PORTAINER_MCP_WRITE_SCOPE/,
  [
    [`POST ${K}/api/v1/namespaces/default/configmaps`, { metadata: { name: 'new' } }],
    [`POST ${K}/api/v1/namespaces`, { metadata: { name: 'new' } }],
    [`DELETE ${K}/api/v1/namespaces/apps`],
    [`PATCH ${K}/api/v1/nodes/kube-1`, {}],
    [`POST ${K}/apis/rbac.authorization.k8s.io/v1/clusterroles`, { metadata: { name: 'all', namespace: 'apps' } }],
    ['POST /kubernetes/3/namespaces/apps/services', { Namespace: 'default' }],
    [`POST ${K}/helm`, { name: 'new', namespace: 'default', repo: CHARTS, chart: 'site' }],
    [`POST ${K}/helm`, { name: 'new', namespace: 'apps', Namespace: 'default', repo: CHARTS, chart: 'site' }],
    [`DELETE ${K}/helm/site`],
    kubernetesStack('default', deployment('new')),
    kubernetesStack('', deployment('new')),
    kubernetesStack('apps', inDefault),
    kubernetesStack('apps', `${deployment('new')}---\n${ROLE}`),
    kubernetesStack('apps', `${deployment('new')}---\n${ROLE.replace('name:', 'generateName:')}`),
    kubernetesStack(
      'apps',
      `${deployment('new')}---\n${JSON.stringify({ kind: 'List', items: [{ kind: 'List', items: [{}] }] })}`,
    ),
    [`PUT ${stack('board')}?endpointId=3`, { StackName: 'board', StackFileContent: ROLE }],
  ],
  [
    [`DELETE ${K}/api/v1/namespaces/apps/configmaps/spare`],
    kubernetesStack('apps', deployment('new')),
    [`POST ${K}/helm`, { name: 'new', namespace: 'apps', repo: CHARTS, chart: 'site' }],
  ],
);

const create = (body, name = 'new') => [`POST ${D}/containers/create?name=${name}`, { Image: APP, ...body }];
const compose = (Name, StackFileContent) => [
  'POST /stacks/create/standalone/string?endpointId=1',
  { Name, StackFileContent },
];

check(
  'no spelling reaches what is protected',
  [undefined, 'FROZEN,sh*p,spare,api,hello,vault'],
  /PORTAINER_MCP_PROTECT/,
  [
    ...stops('frozen'),
    ...[idOf('frozen'), idOf('frozen').slice(0, 12), 'shop-db-1'].map((id) => [`DELETE ${D}/containers/${id}?force=1`]),
    [`POST ${D}/containers/frozen/exec`, { Cmd: ['id'] }],
    [`PUT ${D}/containers/frozen/alias/stop`],
    [`POST ${D}/containers/idle/rename?name=/vault`],
    [`POST ${D}/containers/idle/rename`, 'name=vault', FORM],
    ...['containers', 'volumes', 'networks'].map((kind) => [`POST ${D}/${kind}/prune`]),
    [`POST ${D}/swarm/leave?force=1`],
    [`POST ${D}/networks/back/connect`, { container: idOf('frozen') }],
    [`DELETE ${D}/networks/shop_default`],
    [`DELETE ${D}/volumes/spare`],
    [`DELETE ${D}/volumes/shop_uploads`],
    [`POST ${D}/volumes/create`, { Name: 'alias', DriverOpts: { device: '/var/lib/docker/volumes/spare/_data' } }],
    [`DELETE ${D}/services/${seed.send('GET', `${D}/services/api`).ID}`],
    [`POST ${D}/services/create`, { Name: 'new', TaskTemplate: { ContainerSpec: { Mounts: [{ Source: 'spare' }] } } }],
    [`POST ${D}/nodes/node-1/update?version=1`, { Availability: 'drain' }],
    [`POST /webhooks/${webhook.Token}`],
    create({}, 'vault'),
    create({ HostConfig: { Binds: ['spare:/data'] } }),
    create({ hoſtconfig: { BINDS: ['spare:/data:rw'] } }),
    create({ HostConfig: { Binds: ['/var/lib/docker/volumes/spare/_data/a:/data'] } }),
    create({ HostConfig: { Mounts: [{ Source: 'shop_uploads', ReadOnly: true, readonly: false }] } }),
    create({ HostConfig: { VolumesFrom: ['shop-db-1'] } }),
    create({ HostConfig: { PidMode: `container:${idOf('frozen')}` } }),
    [`POST ${D}/containers/create`, '{"HostConfig":{"Binds":["spare:/data"]},"HostConfig":{}}'],
    [`DELETE ${stack('shop')}?endpointId=1`],
    [`POST ${stack('blog')}/migrate?endpointId=1`, { EndpointID: 1, Name: 'vault' }],
    compose('Va ult', PLAIN_FILE),
    compose('new', `${PLAIN_FILE}    container_name: vault\n`),
    compose('new', `${PLAIN_FILE}    volumes: ["old:/a"]\nvolumes:\n  old: { name: spare, external: true }\n`),
    [`DELETE ${K}/apis/apps/v1/namespaces/apps/deployments/hello`],
    [`PATCH ${K}/apis/apps/v1/namespaces/apps/deployments/hello/scale`, { spec: { replicas: 0 } }],
    [`DELETE ${K}/apis/apps/v1/namespaces/apps/deployments`],
    [`POST ${K}/api/v1/namespaces/apps/pods/${pod}/eviction`, {}],
    [
      `POST ${K}/api/v1/namespaces/apps/pods`,
      { spec: { volumes: [{ persistentVolumeClaim: { claimName: 'vault' } }] } },
    ],
    [`DELETE ${K}/api/v1/namespaces/apps`],
    [`DELETE ${K}/api/v1/nodes/kube-1`],
    kubernetesStack('apps', deployment('hello')),
  ],
  [
    [`POST ${D}/containers/idle/start`],
    create({ HostConfig: { Binds: ['spare:/data:ro'] } }),
    compose('new', PLAIN_FILE),
    ['POST /stacks/create/standalone/repository?endpointId=1', { Name: 'new', RepositoryURL: BLOG_REPOSITORY }],
    [`DELETE ${K}/apis/apps/v1/namespaces/apps/deployments/board`],
    ['POST /tags', { Name: 'new' }],
  ],
);

test('an exec that was made earlier is not started in a protected container', async () => {
  const call = await limited(undefined, 'web');
  const make = (world) => world.send('POST', `${D}/containers/web/exec`, { Cmd: ['id'] }).Id;
  const { text, changes } = await send(call, [`POST ${D}/exec/${make(seededWorld())}/start`, {}], [make]);
  assert.deepEqual(changes, []);
  assert.match(text, /container web, which PORTAINER_MCP_PROTECT/);
});
