// A world that holds one or two of everything. Names that are free to delete are `spare`.
// Images are all on registry.test, since the product asks the well-known registries itself.
import { insert } from './core.ts';
import { addEnvironment } from './environments.ts';
import { addHost } from './hosts.ts';
import { createWorld, worldOf } from './world.ts';

export const [APP, NEW_APP] = ['registry.test/app:1', 'registry.test/app:2'];
export const [BLOG_REPOSITORY, SPARE_REPOSITORY, FRESH_REPOSITORY] = ['blog', 'spare', 'fresh'].map(
  (name) => `https://git.test/${name}.git`,
);
export const CHARTS = 'https://charts.test/stable';

/** Every file has a service `web`, with the variables MODE and EXTRA, and the text `colour: blue`. */
const web = (more = '') => `services:
  web:
    image: ${APP}
    labels:
      colour: blue
    environment:
      MODE: \${MODE:-plain}
      EXTRA: \${EXTRA:-none}
${more}`;

export const PLAIN_FILE = web('    restart: always\n');

const SHOP = web(`    restart: always
    ports: ["8081:80"]
    depends_on: [db]
    volumes:
      - uploads:/uploads
  db:
    image: registry.test/db:1
    restart: always
    environment:
      DB_PASSWORD: \${DB_PASSWORD}
volumes:
  uploads:
`);

const withVolume = (more) => web(`${more}    volumes:\n      - data:/data\nvolumes:\n  data:\n`);

export const SWARM_FILE = withVolume('      DB_PASSWORD: ${DB_PASSWORD:-}\n    deploy:\n      replicas: 2\n');

export const deployment = (name, image = APP) => `apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${name}
spec:
  replicas: 2
  selector:
    matchLabels:
      app: ${name}
  template:
    metadata:
      labels:
        app: ${name}
        colour: blue
    spec:
      containers:
        - name: web
          image: ${image}
          env:
            - name: MODE
              value: live
            - name: EXTRA
              value: some
`;

const DOCKER = '/endpoints/1/docker';
const KUBERNETES = '/endpoints/3/kubernetes';
const VARIABLES = { MODE: 'live', EXTRA: 'some' };
const ENV = Object.entries(VARIABLES).map((pair) => pair.join('='));
const pairs = (variables) => Object.entries(variables).map(([name, value]) => ({ name, value }));

function seedDocker({ state, send, files, publish }) {
  for (const image of [APP, 'registry.test/spare:1', 'registry.test/tool:1'])
    send('POST', `${DOCKER}/images/create?fromImage=${image}`);
  // This leaves the first build of tool:1 dangling.
  publish('registry.test/tool:1');
  send('POST', `${DOCKER}/images/create?fromImage=registry.test/tool:1`);
  state.hosts.local.buildCache = 1000;
  for (const Name of ['front', 'back', 'spare']) send('POST', `${DOCKER}/networks/create`, { Name });
  send('POST', `${DOCKER}/volumes/create`, { Name: 'spare' });
  state.hosts.local.volumes[0].files['old.txt'] = 'left over';
  const run = (name, body, ...actions) => {
    send('POST', `${DOCKER}/containers/create?name=${name}`, { Image: APP, Env: ENV, ...body });
    for (const action of ['start', ...actions]) send('POST', `${DOCKER}/containers/${name}/${action}`);
  };
  const HostConfig = {
    NetworkMode: 'front',
    Binds: ['/srv/web:/config'],
    PortBindings: { '80/tcp': [{ HostPort: '8080' }] },
  };
  run('web', { Volumes: { '/data': {} }, HostConfig });
  send('POST', `${DOCKER}/networks/back/connect`, { Container: 'web' });
  files('web', '/data')['notes.txt'] = 'kept by web';
  files('web', '/config')['web.conf'] = 'listen 80';
  run('sidecar', { Image: 'registry.test/tool:1', HostConfig: { NetworkMode: 'container:web' } });
  run('idle', {}, 'stop');
  run('frozen', {}, 'pause');
}

function seedSwarm({ state, send }) {
  for (const kind of ['secrets', 'configs'])
    send('POST', `${DOCKER}/${kind}/create`, { Name: 'spare', Labels: { colour: 'blue' }, Data: btoa('text') });
  for (const node of state.hosts.local.swarm.nodes) node.Spec.Labels = { colour: 'blue' };
  const spec = (Name, Env) => ({
    Name,
    TaskTemplate: { ContainerSpec: { Image: APP, Env } },
    Mode: { Replicated: { Replicas: 1 } },
  });
  send('POST', `${DOCKER}/services/create`, spec('spare', ENV));
  const { ID } = send('POST', `${DOCKER}/services/create`, spec('api', ['MODE=earlier']));
  const { Version } = send('GET', `${DOCKER}/services/api`);
  send('POST', `${DOCKER}/services/api/update?version=${Version.Index}`, spec('api', ENV));
  send('POST', '/webhooks', { ResourceID: ID, EndpointID: 1, WebhookType: 1 });
}

function seedStacks({ state, send, files, commit }) {
  const Env = pairs(VARIABLES);
  const withPassword = [...Env, ...pairs({ DB_PASSWORD: 'CANARY-db-password' })];
  const create = (kind, body) => send('POST', `/stacks/create/${kind}?endpointId=1`, { Env, ...body });
  create('standalone/string', { Name: 'shop', StackFileContent: SHOP, Env: withPassword });
  files('shop-web-1', '/uploads')['logo.png'] = 'a logo';
  files('shop-db-1', '/var/lib/db')['orders.db'] = 'three orders';

  const attic = create('standalone/string', { Name: 'attic', StackFileContent: withVolume('    restart: always\n') });
  files('attic-web-1', '/data')['box.txt'] = 'old letters';
  send('POST', `/stacks/${attic.Id}/stop?endpointId=1`);

  for (const url of [BLOG_REPOSITORY, SPARE_REPOSITORY, FRESH_REPOSITORY]) {
    const file = withVolume('    restart: always\n');
    commit(url, { 'docker-compose.yml': file, 'other.yml': PLAIN_FILE });
    commit(url, { 'docker-compose.yml': file.replace(APP, NEW_APP) }, 'refs/heads/next');
  }
  create('standalone/repository', {
    ...{ Name: 'blog', RepositoryURL: BLOG_REPOSITORY, RepositoryReferenceName: 'refs/heads/main' },
    AutoUpdate: { Webhook: '11111111-2222-4333-8444-555555555555' },
  });
  files('blog-web-1', '/data')['post.md'] = 'a first post';
  // Not deployed yet, so that a bare redeploy has something to do.
  commit(BLOG_REPOSITORY, { 'docker-compose.yml': withVolume('    restart: unless-stopped\n') });

  create('swarm/string', {
    Name: 'queue',
    SwarmID: state.hosts.local.swarm.ID,
    StackFileContent: SWARM_FILE,
    Env: withPassword,
  });
  state.hosts.local.volumes.find(({ Name }) => Name === 'queue_data').files['jobs.log'] = 'two jobs';

  const template = { Title: 'starter', Description: 'A web server', Note: 'Keep me', Type: 2, Platform: 1 };
  const FileContent = PLAIN_FILE.replace('${MODE:-plain}', '"{{ mode }}"').replace('${EXTRA:-none}', 'some');
  const Variables = [{ name: 'mode', label: 'Mode', defaultValue: 'plain' }];
  send('POST', '/custom_templates/create/string', { ...template, FileContent, Variables });
}

function seedCluster({ send }) {
  send('POST', `${KUBERNETES}/api/v1/namespaces`, { metadata: { name: 'apps' } });
  const stack = { StackName: 'board', Namespace: 'apps', StackFileContent: deployment('board') };
  send('POST', '/stacks/create/kubernetes/string?endpointId=3', stack);
  const path = `${KUBERNETES}/apis/apps/v1/namespaces/apps/deployments/hello?fieldManager=kubectl`;
  for (const image of ['registry.test/app:0', APP])
    send('PATCH', path, deployment('hello', image), { 'content-type': 'application/apply-patch+yaml' });
  send('POST', `${KUBERNETES}/api/v1/namespaces/apps/configmaps`, { metadata: { name: 'spare' }, data: { a: 'b' } });
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'job', image: APP }] } };
  send('POST', `${KUBERNETES}/apis/batch/v1/namespaces/apps/cronjobs`, {
    metadata: { name: 'nightly' },
    spec: { schedule: '0 3 * * *', jobTemplate: { spec: { template } } },
  });
  const cordon = [{ spec: { unschedulable: true } }, { 'content-type': 'application/merge-patch+json' }];
  send('PATCH', `${KUBERNETES}/api/v1/nodes/kube-3`, ...cordon);
  for (const url of [CHARTS, 'https://charts.test/spare']) send('POST', '/users/1/helm/repositories', { url });
  const release = { name: 'site', namespace: 'apps', repo: CHARTS, chart: 'site', version: '1.0.0' };
  for (const values of ['greeting: hi', 'greeting: welcome'])
    send('POST', `${KUBERNETES}/helm`, { ...release, values });
}

/** ann is in ops, which she leads, and both have an entry wherever one can be. bob and dev have none. */
function seedPeople({ state, send }) {
  const [ann] = ['ann', 'bob'].map((Username) =>
    send('POST', '/users', { Username, Role: 2, Password: 'CANARY-password' }),
  );
  const [ops] = ['ops', 'dev'].map((Name) => send('POST', '/teams', { Name }));
  send('POST', '/team_memberships', { UserID: ann.Id, TeamID: ops.Id, Role: 1 });
  insert(state, 'apiKeys', { userId: ann.Id, description: 'laptop', prefix: 'ptr_ann', lastUsed: 0 }, 'id');
  const policies = { UserAccessPolicies: { [ann.Id]: { RoleId: 0 } }, TeamAccessPolicies: { [ops.Id]: { RoleId: 0 } } };
  const [prod] = ['prod', 'spare'].map((Name) => send('POST', '/tags', { Name }));
  const office = send('POST', '/endpoint_groups', { Name: 'office', TagIDs: [prod.ID], AssociatedEndpoints: [2] });
  send('PUT', `/endpoint_groups/${office.Id}`, policies);
  for (const id of [1, 2]) send('PUT', `/endpoints/${id}`, { ...policies, TagIDs: id === 2 ? [prod.ID] : [] });
  const login = { Authentication: true, Username: 'robot', Password: 'CANARY-registry-password' };
  const store = send('POST', '/registries', { Name: 'store', Type: 3, URL: 'registry.test', ...login });
  send('PUT', `/endpoints/1/registries/${store.Id}`, policies);
  send('PUT', `/endpoints/3/registries/${store.Id}`, { Namespaces: ['default'] });
  const data = { NamespaceAccessPolicies: JSON.stringify({ apps: policies }) };
  send('POST', `${KUBERNETES}/api/v1/namespaces/portainer/configmaps`, {
    metadata: { name: 'portainer-config' },
    data,
  });
  for (const path of ['/stacks/1', `${DOCKER}/containers/web/json`]) {
    const found = send('GET', path);
    send('PUT', `/resource_controls/${(found.Portainer ?? found).ResourceControl.Id}`, {
      Users: [ann.Id],
      Teams: [ops.Id],
    });
  }
  // Before 2.43 there is no such route, and no source.
  const source = { name: 'spare', url: SPARE_REPOSITORY, userAccesses: [ann.Id], teamAccesses: [ops.Id] };
  const authentication = { username: 'robot', password: 'CANARY-git-password' };
  if (state.sources.length > 0) send('POST', '/gitops/sources/git', { ...source, authentication });
  const LDAPSettings = {
    URL: 'ldap.test:389',
    ReaderDN: 'cn=reader',
    Password: 'CANARY-ldap-password',
    AutoCreateUsers: true,
  };
  send('PUT', '/settings', { LDAPSettings, BlackListedLabels: pairs({ hidden: 'yes' }) });
}

function seedEdge({ state, send }) {
  const [first, second, third] = ['till-1', 'till-2', 'till-3'].map((Name) => {
    const edge = { Type: 4, URL: 'portainer.test', EdgeID: Name, EdgeKey: 'CANARY-edge-key', UserTrusted: true };
    return addEnvironment(state, { Name, ...edge, device: addHost(state, Name).name }).Id;
  });
  const group = (Name, ...Endpoints) => send('POST', '/edge_groups', { Name, Endpoints }).Id;
  const EdgeGroups = [group('shops', first), group('depots', second)];
  group('spare', third);
  const TagIDs = ['kiosk', 'mobile'].map((Name) => send('POST', '/tags', { Name }).ID);
  send('PUT', `/endpoints/${third}`, { TagIDs: TagIDs.slice(0, 1) });
  send('POST', '/edge_groups', { Name: 'tagged', Dynamic: true, TagIDs });
  const StackFileContent = withVolume('    restart: always\n').replace(/\$\{\w+:-(\w+)\}/g, '$1');
  send('POST', '/edge_stacks/create/string', { Name: 'pos', EdgeGroups, StackFileContent });
  const job = { Name: 'tidy', CronExpression: '0 3 * * *', Recurring: true, FileContent: 'echo tidy\n' };
  send('POST', '/edge_jobs/create/string', { ...job, EdgeGroups, Endpoints: [first] });
}

const seeds = new Map();

/** Takes the options of `createWorld`. Seeding runs once for each set of them, and each world gets a copy. */
export function seededWorld(options = {}) {
  const key = JSON.stringify(options);
  if (!seeds.has(key)) {
    const world = createWorld(options);
    for (const seed of [seedDocker, seedSwarm, seedStacks, seedCluster, seedPeople, seedEdge]) seed(world);
    // So that a pull has something to fetch.
    world.publish(APP);
    seeds.set(key, JSON.stringify(world.state));
  }
  return worldOf(JSON.parse(seeds.get(key)));
}
