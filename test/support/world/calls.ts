// Calls of every write tool against the seeded world, made from the published schemas. No tool is listed: a word means
// the same in every tool, so a new tool that keeps to the vocabulary is called as it is.
import { parse } from 'yaml';
import { APP, CHARTS, deployment, FRESH_REPOSITORY, NEW_APP, PLAIN_FILE } from './seed.ts';

const TOKEN = 'CANARY-new-token';

const GIT_WORDS = ['repository', 'reference', 'file_path', 'auto_update', 'git_username', 'git_token'];

/** A value for each argument. A function gets `{ tool, args, has, removes }`, where `args` are those already chosen. */
const WORDS = {
  // What a call is about.
  container: ({ args, removes }) => ({ start: 'idle', unpause: 'frozen' })[args.action] ?? (removes ? 'idle' : 'web'),
  service: ({ has }) => (has('create') ? 'spare' : 'api'),
  stack({ tool, args, has }) {
    if (tool.endsWith('_deploy')) return 'fresh';
    return args.action === 'start' || has('start') ? 'attic' : has(...GIT_WORDS) ? 'blog' : 'shop';
  },
  workload: ({ args }) => (args.action === 'run' ? 'cronjob/nightly' : 'deployment/hello'),
  environment: ({ args, has }) => (args.stack === 'board' || has('namespace') ? 'k8s' : 'local'),
  environments: ({ has }) => [has('namespace', 'add_namespaces', 'remove_namespaces') ? 'k8s' : 'local'],
  groups: ['office'],
  namespace: 'apps',
  registry: 'store',
  id: 1,
  // What is to change.
  new_name: 'renamed',
  description: 'Another description',
  note: 'Another note',
  logo: 'https://logos.test/new.png',
  image: NEW_APP,
  images: [`web=${NEW_APP}`],
  services: ['web'],
  stacks: ['shop', 'sidecar'],
  exclude: ['db'],
  set_env: ['MODE=changed'],
  unset_env: ['EXTRA'],
  edits: [{ find: 'colour: blue', replace: 'colour: green' }],
  content: ({ has }) => (has('namespace') ? deployment('fresh') : PLAIN_FILE.replace(/\$\{\w+:-(\w+)\}/g, 'new-$1')),
  template: 'starter',
  defaults: ['mode=fancy'],
  replicas: 3,
  revision: 1,
  memory: '256m',
  cpus: 1,
  restart_policy: 'always',
  add_secrets: ['spare'],
  add_configs: ['spare=/etc/spare'],
  add_networks: ['spare'],
  remove_networks: ['back'],
  add_labels: ['size=large'],
  remove_labels: ['colour'],
  availability: 'drain',
  options: ['type=tmpfs'],
  subnet: '10.9.0.0/24',
  gateway: '10.9.0.1',
  include: ['images', 'containers', 'networks'],
  volumes: ['spare'],
  volume: 'spare',
  target_environment: 'other',
  command: 'echo hello',
  repository: FRESH_REPOSITORY,
  reference: 'next',
  file_path: 'other.yml',
  git_username: 'deployer',
  git_token: TOKEN,
  auto_update: '5m',
  tls_verify: false,
  chart: 'site',
  version: '1.1.0',
  url: 'fresh.test:9001',
  public_url: 'public.test',
  group: 'Unassigned',
  username: 'deployer',
  password: 'CANARY-new-password',
  region: 'eu-west-1',
  organisation: 'acme',
  add_users: ['bob'],
  remove_users: ['ann'],
  add_leaders: ['bob'],
  remove_leaders: ['ann'],
  add_teams: ['dev'],
  remove_teams: ['ops'],
  remove_api_keys: ['laptop'],
  add_tags: ['spare'],
  remove_tags: ['prod'],
  add_environments: ['till-3'],
  remove_environments: ({ tool }) => [tool.startsWith('edge_') ? 'till-1' : 'other'],
  add_namespaces: ['apps'],
  remove_namespaces: ['default'],
  add_groups: ['spare'],
  remove_groups: ['depots'],
  add_hidden_labels: ['internal=yes'],
  remove_hidden_labels: ['hidden'],
  match: 'any',
  pilot: ['till-1'],
  script: 'echo changed\n',
  schedule: '30 4 * * *',
  api: 'portainer',
  method: 'POST',
  path: '/tags',
  body: '{"Name":"raw"}',
};

/**
 * For the start of a tool's name, or its `kind`: what `name` and any other word of its own mean. `spare` is a name
 * that can be deleted, `always` are the words that each call needs, and `toCreate` those that go with `create`. A word
 * that is null is left out.
 */
const NOUNS = {
  container: { name: 'web', spare: 'idle' },
  image: { name: APP, spare: 'registry.test/spare:1' },
  volume: { name: 'spare', driver: 'local', always: ['create'] },
  network: { name: 'spare', driver: 'bridge', always: ['create'] },
  secret: { name: 'spare', content: TOKEN, always: ({ has }) => (has('remove_labels') ? [] : ['create', 'content']) },
  config: { name: 'spare', content: 'text', always: ['create', 'content'] },
  service: { name: 'api' },
  node: { name: 'node-1', spare: 'node-3', always: ({ has }) => (has('availability') ? [] : ['add_labels']) },
  file: {
    ...{
      base_revision: null,
      revision: null,
      namespace: null,
      content: 'listen 81',
      edits: [{ find: 'e', replace: 'a' }],
    },
    path: ({ has }) => (has('volume') ? 'fresh.txt' : has('edits') ? '/config/web.conf' : '/config/fresh.conf'),
    always: ({ has }) => [has('volume') ? '' : 'container', has('edits') ? '' : 'content'],
  },
  exec: { workload: null, namespace: null, always: ['container'] },
  stack: {
    ...{ base_revision: null, type: 'swarm' },
    always: ({ tool, has }) => (tool.endsWith('_deploy') && !has('template', ...GIT_WORDS) ? ['content'] : []),
  },
  data: { always: ({ has }) => (has('container', 'volume') ? [] : ['stack']) },
  bulk: { always: ['stacks'] },
  template: { name: 'starter', type: 'swarm', toCreate: ['content'] },
  git_source: { name: 'spare', toCreate: ['repository'] },
  k8s: {
    name: ({ args, removes }) => (removes ? 'hello' : args.action === 'uncordon' ? 'kube-3' : 'kube-1'),
    ...{ kind: 'deployment', container: 'web', always: ['namespace'] },
  },
  helm: {
    name: ({ args }) => (args.action === 'install' ? 'fresh' : 'site'),
    ...{ repository: CHARTS, values: 'replicas: 2', always: ['namespace'] },
  },
  helm_repo: {
    name: 'https://charts.test/spare',
    fresh: 'https://charts.test/fresh',
    new_name: 'https://charts.test/moved',
  },
  environment: {
    name: 'other',
    type: 'agent',
    engine: 'podman',
    always: ({ has }) => (has('type') ? ['create'] : []),
    toCreate: ['type', 'url'],
  },
  environment_group: { name: 'office' },
  tag: { name: 'prod' },
  user: { name: 'ann', role: 'administrator', toCreate: ['password'] },
  team: { name: 'ops' },
  access: {
    role: 'standard',
    always: ({ words }) => [
      'environments',
      ...(words.some((word) => /^(add|remove)_|^public/.test(word)) ? [] : ['add_users']),
    ],
  },
  registry: { name: 'store', type: 'custom', toCreate: ['url'] },
  webhook: {
    stack: 'blog',
    always: ({ has }) => [has('stack', 'id') ? '' : 'service', has('create', 'registry') ? '' : 'rotate'],
  },
  settings: { values: 'LDAPSettings: { URL: "ldap.test:636" }' },
  edge_group: { name: ({ has }) => (has('remove_tags') ? 'tagged' : 'shops'), spare: 'spare', remove_tags: ['mobile'] },
  edge_stack: {
    name: 'pos',
    base_revision: '1',
    toCreate: ({ has }) => ['add_groups', ...(has('template') ? [] : ['content'])],
  },
  edge_job: { name: 'tidy', toCreate: ['script', 'schedule', 'add_groups'] },
  proxy: { environment: null, always: ['body'] },
};

const CHOICES = ['action', 'kind'];

/** They say where or how long, or need what the world lacks: websockets, and Business Edition. */
const ASKS_NO_CHANGE =
  'dry_run timeout_seconds environment node user base_revision query_params content_type pod s3'.split(' ');

/** What goes with a word, or with `action=value`, wherever the tool takes it. `word=value` fixes the value. */
const GOES_WITH = {
  'action=scale': 'workload replicas',
  'action=restart': 'workload',
  'action=set_image': 'workload image',
  'action=set_env': 'workload set_env',
  'action=rollback': 'workload',
  'action=cordon': 'name',
  'action=uncordon': 'name',
  'action=drain': 'name',
  'action=migrate': 'target_environment',
  'action=rename': 'new_name',
  'action=install': 'chart',
  'action=upgrade': 'values',
  name: 'action=cordon',
  container: 'action=set_image',
  target_environment: 'action=migrate',
  new_name: 'action=rename',
  replicas: 'action=scale',
  image: 'action=set_image',
  set_env: 'action=set_env',
  unset_env: 'action=set_env',
  revision: 'action=rollback',
  chart: 'action=install',
  force: 'action=drain',
  availability: 'kind=node',
  add_labels: 'kind=node',
  remove_labels: 'kind=secret',
  content: 'kind=secret base_revision',
  driver: 'kind=volume',
  options: 'kind=volume',
  subnet: 'kind=network',
  gateway: 'subnet',
  internal: 'kind=network',
  services: 'set_env',
  pilot: 'images',
  reference: 'repository',
  file_path: 'repository',
  auto_update: 'repository',
  git_token: 'repository',
  git_username: 'git_token',
  public: 'stack',
  add_namespaces: 'registry',
  remove_namespaces: 'registry',
  engine: 'create',
  template: 'create',
  username: 'password',
  password: 'username',
  url: 'password',
  region: 'create type=ecr',
  organisation: 'create type=quay',
  dynamic: 'add_tags',
  add_tags: 'dynamic',
  match: 'dynamic',
};

/** The longest noun that the tool's name starts with, unless `kind` names one. */
function nounOf(tool, kind) {
  const fitting = Object.keys(NOUNS).filter((noun) => `${tool}_`.startsWith(`${noun}_`));
  return NOUNS[kind] ?? NOUNS[fitting.sort((a, b) => b.length - a.length)[0]] ?? {};
}

/** For a word that the vocabulary lacks. */
const byType = ({ type, enum: choices, items }) =>
  choices?.[0] ?? (items ? [byType(items)] : { boolean: true, integer: 2, number: 2, string: 'sample' }[type]);

/** The arguments of a call that says `phrases`, with all that those need. */
function argumentsFor({ name: tool, inputSchema: { properties, required = [] } }, removes, phrases) {
  const [args, words] = [{}, []];
  const sofar = { tool, args, words, removes, has: (...any) => any.some((word) => words.includes(word)) };
  const resolve = (value) => (typeof value === 'function' ? value(sofar) : value);
  const say = (phrase) => {
    const [word, value] = phrase.split('=');
    if (!properties[word] || words.includes(word) || (value && properties[word].enum?.includes(value) === false))
      return;
    words.push(word);
    if (value) args[word] = value;
    for (const next of (GOES_WITH[phrase] ?? '').split(' ')) say(next);
  };
  phrases.forEach(say);
  for (const word of required)
    say(CHOICES.includes(word) && properties[word].enum ? `${word}=${properties[word].enum[0]}` : word);
  const noun = nounOf(tool, args.kind);
  for (const word of resolve(noun.always) ?? []) say(word);
  for (const word of sofar.has('create') ? (resolve(noun.toCreate) ?? []) : []) say(word);
  say('environment');

  const name = sofar.has('create') ? (noun.fresh ?? 'fresh') : (removes && noun.spare) || noun.name;
  const meanings = { ...WORDS, ...noun, name };
  for (const word of words.filter((each) => !(each in args) && meanings[each] !== null)) {
    const value = resolve(meanings[word]) ?? byType(properties[word]);
    args[word] = properties[word].type === 'array' ? [value].flat() : value;
  }
  return args;
}

/** A call on `shop` that says no more than one of these is also made on a stack of each other sort. */
const FOR_EACH_STACK = /^(|action=restart|images|set_env)$/;
const OTHER_STACKS = ['blog', 'queue', 'board'];

const call = (tool, args, more = {}) => ({ tool, args, ...more });
const after = (...before) => ({ before });

/** History is kept by our own server, so no seed holds something to roll back. */
const changeOf = (stack) =>
  call('stack_update', {
    stack,
    set_env: ['MODE=changed'],
    start: true,
    ...(stack !== 'blog' && { images: WORDS.images }),
  });

function* generatedCalls(listed, removes) {
  const {
    name: tool,
    inputSchema: { properties, required = [] },
  } = listed;
  const choices = CHOICES.flatMap((word) => (properties[word]?.enum ?? []).map((value) => `${word}=${value}`));
  const noun = nounOf(tool);
  const changes = Object.keys(properties).filter(
    (word) => ![...required, ...CHOICES, ...ASKS_NO_CHANGE].includes(word) && noun[word] !== null,
  );
  // A save that names only its subject asks for nothing.
  const bare = tool.endsWith('_save') ? [] : [''];
  for (const phrase of [...choices, ...changes, ...bare]) {
    const first = argumentsFor(listed, removes, [phrase]);
    const stacks = first.stack === 'shop' && FOR_EACH_STACK.test(phrase) ? OTHER_STACKS : [];
    for (const args of [first, ...stacks.map((stack) => argumentsFor(listed, removes, [phrase, `stack=${stack}`]))])
      yield call(tool, args, args.stack && tool.endsWith('_rollback') && after(changeOf(args.stack)));
  }
}

const FAILS = { fails: true };
const toBusyPort = [{ find: '8081:80', replace: '9999:80' }];

const deployFrom = (args, more) => call('stack_deploy', { stack: 'fresh', environment: 'local', ...args }, more);
const withoutSidecar = after(
  call('docker_remove', { kind: 'container', name: 'sidecar', environment: 'local', force: true }),
  call('container_update', { container: 'web', restart_policy: 'always' }),
);
const byHand = { project: 'hand', service: 'web', oneoff: 'False', 'config-hash': 'a', 'container-number': '1' };
const withProject = after(
  call('proxy_write', {
    ...{
      api: 'docker',
      environment: 'local',
      method: 'POST',
      path: '/containers/create',
      query_params: 'name=hand-web-1',
    },
    body: JSON.stringify({
      Image: APP,
      Volumes: { '/data': {} },
      Labels: Object.fromEntries(Object.entries(byHand).map(([key, value]) => [`com.docker.compose.${key}`, value])),
    }),
  }),
  call('container_control', { container: ['hand-web-1'], action: 'start' }),
);
const reading = (name) => {
  const reader = parse(deployment(name));
  reader.spec.template.spec.containers[0].envFrom = [{ configMapRef: { name: 'shared' } }];
  return JSON.stringify(reader);
};
const shared = '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shared"}, "data": {"A": "1"}}';
const withConfigUsers = {
  before: [call('k8s_apply', { namespace: 'apps', content: [shared, reading('one'), reading('two')].join('\n---\n') })],
};
const toCrash = [{ find: APP, replace: 'registry.test/crash:1' }];

/** What no schema shows. `before` are calls to make first, and `fails` marks one whose clean answer is an error. */
const EXTRA_CALLS = [
  ...[
    call('container_update', { container: 'web', image: NEW_APP }),
    call('docker_remove', { kind: 'container', name: 'idle', environment: 'local' }),
    call('stack_update', { stack: 'shop', set_env: ['MODE=changed'] }),
    call('k8s_delete', { kind: 'deployment', name: 'hello', namespace: 'apps' }),
    call('tag_save', { name: 'fresh', create: true, add_environments: ['local'] }),
  ].map((made) => call('undo', {}, after(made))),
  call('file_write', { container: 'idle', path: '/fresh.conf', content: 'listen 81' }),
  call(
    'file_write',
    { container: 'web', path: '/data/notes.txt', revision: 1 },
    after(
      call('file_write', { container: 'web', path: '/data/notes.txt', edits: [{ find: 'kept', replace: 'lost' }] }),
    ),
  ),
  call('container_update', { container: 'web', image: 'registry.test/crash:1' }, FAILS),
  call('container_update', { container: 'web', image: 'registry.test/broken:1' }, FAILS),
  call('service_update', { service: 'api', image: 'registry.test/crash:1' }, FAILS),
  ...['secret', 'config'].flatMap((kind) => {
    const users = ['api', 'spare'].map((service) => call('service_update', { service, [`add_${kind}s`]: ['spare'] }));
    return [
      call('docker_save', { environment: 'local', kind, name: 'spare', content: 'rotated' }, after(...users)),
      call('service_update', { service: 'api', [`remove_${kind}s`]: ['spare'] }, after(...users)),
    ];
  }),
  call(
    'k8s_apply',
    { namespace: 'apps', content: deployment('hello'), prune: true },
    after(call('k8s_control', { action: 'set_env', workload: 'deployment/hello', set_env: ['STRAY=1'] })),
  ),
  call('k8s_control', { action: 'set_image', workload: 'deployment/hello', image: 'registry.test/missing:1' }, FAILS),
  call('k8s_control', { action: 'restart', workload: 'configmap/shared' }, withConfigUsers),
  call(
    'stack_deploy',
    { stack: 'fresh', environment: 'local', content: `${PLAIN_FILE}    ports: ["9999:80"]\n` },
    FAILS,
  ),
  deployFrom({ from: 'web' }, withoutSidecar),
  deployFrom({ from: 'web', edits: toCrash }, { ...withoutSidecar, ...FAILS }),
  deployFrom({ from: 'hand' }, withProject),
  deployFrom({ from: 'hand', stack: 'hand' }, withProject),
  deployFrom({ from: 'hand', stack: 'hand', edits: toCrash }, { ...withProject, ...FAILS }),
  deployFrom({ from: 'shop', data: 'copy', edits: [{ find: '8081:80', replace: '8082:80' }] }),
  deployFrom({ from: 'local/shop', environment: 'other', data: 'copy' }),
  deployFrom({ from: 'blog' }),
  call('stack_update', { stack: 'shop', images: ['db=registry.test/db:2'] }),
  call('stack_update', { stack: 'shop', edits: toBusyPort, set_env: ['DB_PASSWORD=CANARY-new-password'] }, FAILS),
  call('stack_update', { stack: 'queue', images: ['web=registry.test/broken:1'] }, FAILS),
  call('stack_update', { stack: 'board', images: ['web=registry.test/missing:1'] }, FAILS),
  call(
    'stack_update',
    { stack: 'queue', set_env: ['MODE=changed'] },
    after(call('service_update', { service: 'queue_web', replicas: 3 })),
  ),
  call('stack_control', { stack: 'queue', action: 'stop' }),
  ...['blog', 'queue'].map((stack) => call('stack_control', { stack, action: 'rename', new_name: 'renamed' })),
  ...['shop', 'blog'].flatMap((stack) =>
    [
      ['other', { action: 'migrate', target_environment: 'other', data: 'copy' }],
      ['renamed', { action: 'rename', new_name: 'renamed' }],
    ].map(([place, move]) =>
      call(
        'stack_control',
        { stack, ...move },
        { ...FAILS, ...after(call('stack_update', { stack, set_env: [`MODE=crash-at-${place}`] })) },
      ),
    ),
  ),
  ...['shop', 'blog'].map((stack) =>
    call('stack_control', { stack, action: 'migrate', target_environment: 'other', data: 'copy' }),
  ),
  call(
    'stack_control',
    { stack: 'shop', action: 'start' },
    after(call('stack_control', { stack: 'shop', action: 'stop' })),
  ),
  call('stack_rollback', { stack: 'blog' }, after(call('stack_update', { stack: 'blog', reference: 'next' }))),
  ...['shop', ...OTHER_STACKS].map((stack) =>
    call('stack_rollback', { stack }, after(call('stack_delete', { stack }))),
  ),
  ...[{ stack: 'shop' }, { stack: 'queue' }, { container: 'web' }].map((subject) =>
    call('data_restore', subject, after(call('data_backup', subject))),
  ),

  call(
    'container_update',
    { container: 'web', image: APP, data: 'restore' },
    after(call('container_update', { container: 'web', image: NEW_APP, backup: true })),
  ),
  call('environment_save', { name: 'fresh', create: true, type: 'edge', public_url: 'public.test' }),
  call('user_save', { name: 'fresh', create: true, password: 'CANARY-new-password', add_teams: ['ops', 'dev'] }),
  call('team_save', { name: 'fresh', create: true, add_users: ['ann'], add_leaders: ['bob'] }),
  call('tag_save', { name: 'fresh', create: true, add_environments: ['local', 'other'] }),
  call('environment_group_save', { name: 'fresh', create: true, add_environments: ['local', 'other'] }),
  call('helm_deploy', { name: 'fresh', namespace: 'fresh', chart: 'site' }),
  call('k8s_delete', { kind: 'namespace', name: 'apps' }),
];

/** Yields `{ tool, args, before?, fails? }` for every tool that is not a read. Each call is for a fresh seeded world. */
export function* writeCalls(registry) {
  const seen = new Set();
  for (const listed of registry.list()) {
    const effect = registry.effectOf(listed.name);
    if (effect === 'read') continue;
    for (const each of [
      ...generatedCalls(listed, effect === 'delete'),
      ...EXTRA_CALLS.filter(({ tool }) => tool === listed.name),
    ]) {
      const key = JSON.stringify([each.tool, Object.entries(each.args).sort(), each.before]);
      if (!seen.has(key)) yield structuredClone(each);
      seen.add(key);
    }
  }
}
