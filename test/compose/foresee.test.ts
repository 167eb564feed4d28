import assert from 'node:assert/strict';
import { test } from 'node:test';
import { projectOf } from '../../src/compose/project.ts';
import { servicesOf } from '../../src/compose/services.ts';
import { source, verdict, web } from './sources.ts';

const PASSES = /^passes$/;
const db = (settings = '') => `  db: {image: x, ${settings}}\n`;

function verdicts(name, rows, { variables = { V: 'CANARY-value', EMPTY: '' }, more = {}, options = {} } = {}) {
  test(name, () => {
    for (const [file, expected] of rows) assert.match(verdict(source(file, variables, more), options), expected, file);
  });
}

verdicts('keys and types', [
  [web('frobnicate: 1'), /line 4: services.web has the unknown key frobnicate \(check its indentation/],
  [web('healthcheck: {intervall: 1s}'), /unknown key intervall \(interval\?\)/],
  [web('tty: true', 'db:\n  image: x'), /line 5: .*key db \(a service belongs directly under services:/],
  [web('A=CANARY: b'), /unknown key …/],
  [web('ports: "80:80"'), /services.web.ports must be a list/],
  [
    web('environment:\n  - PASSWORD: CANARY'),
    /line 5: an entry of services.web.environment must be text, not a mapping/,
  ],
  [web('environment: ["A =CANARY"]'), /no space before the =/],
  [web('environment:'), /environment is empty/],
  [web('environment: {1: a}'), /a key that YAML does not read as text/],
  [web('environment: {DAY: 2024-01-01}'), /DAY must be text: put the value in quotes/],
  [web('user: 1000'), /user must be text: put the value in quotes/],
  [web('tty: maybe'), /tty must be true or false/],
  [web('depends_on: {db: {}}', db()), /depends_on.db needs condition/],
  [web('security_opt: [a, a]'), /same entry twice/],
  [web('command: echo "CANARY'), /quotes closed/],
  [web('tty: true', '---\n'), /line 5: a --- with nothing after it/],
  [web('<<: 1'), /<< takes a mapping/],
  [web('x-mine: {a: 1}\ntty: "yes"\ncap_add: [A, A]\nenvironment: {A: true, B: }\ncommand: a; "b'), PASSES],
  [web('command: "a\nb"\nentrypoint: [\na, # one\nb]\nuser: "1"#c\nworking_dir: |\n  "/a'), PASSES],
]);

verdicts('ports, durations and sizes', [
  [web('ports: ["81080:80"]'), /line 4: an entry of services.web.ports .*65535.*, not 81080:80/],
  [web('ports: [{target: 80, published: 81080}]'), /published must be a port up to 65535, not 81080/],
  ...['81080', '"80:"', '"80-82:90-91"', '"80:80/http"', '"1.2.3:80:80"', '"${V}:80"'].map((port) => [
    web(`ports: [${port}]`),
    /an entry of services.web.ports must be/,
  ]),
  [
    web('ports: [80, 22:22, ":81", "[::1]:82:82/UDP", "::1:83:83", "90-99:84", "127.0.0.1::85", "${EMPTY}:86"]'),
    PASSES,
  ],
  [web('stop_grace_period: 30'), /a duration with a unit/],
  [web('healthcheck: {interval: 5min}'), /such as 30s or 1m30s, not 5min/],
  [web('mem_limit: 512Mi'), /a size such as 512m/],
  [web('stop_grace_period: 1d2h0.5m\nshm_size: 1.5 GiB\nmemswap_limit: -1'), PASSES],
]);

verdicts('references', [
  [web('depends_on: [db]', db('depends_on: [web]')), /cycle: db -> web -> db/],
  [web('links: ["db:alias"]', db('volumes_from: ["web:ro"]')), /db -> web \(volumes_from\) -> db \(links\)/],
  [web('network_mode: service:web'), /web -> web \(network_mode\)/],
  [web('volumes: [{type: volume, source: data, target: /d}]'), /line 4: service web refers to data/],
  [web('volumes: ["data/sub:/d"]'), /start a folder with \/ or \.\//],
  [web('volumes: ["${V}:/d"]'), /refers to \(a name that is not shown\)/],
  [web('secrets: [key]\nconfigs: [{source: site}]'), /site, .*configs:.*key, .*secrets:/],
  [web('network_mode: service:vpn'), /refers to vpn in network_mode/],
  [web('depends_on: [db]', db('profiles: [p]')), /whose profile is off/],
  [web('extends: base'), /line 4: service web extends base, which is not a service of the same file/],
  [web('extends: db', db('extends: web')), /extends itself/],
  [web('depends_on: {db: {condition: service_started, required: false}}', db('profiles: [p]')), PASSES],
  [web('volumes_from: ["container:other"]', db('profiles: [p], networks: [gone], build: .')), PASSES],
  [web('tty: true', '  db: {extends: {file: docker-compose.yml, service: web}}'), PASSES],
]);

verdicts('settings that exclude each other, or that the engine rejects', [
  [web('container_name: one', db('container_name: one')), /line 5: service db has the same container_name as web/],
  [web('container_name: one\ndeploy: {replicas: 2}'), /container_name and several replicas/],
  [web('network_mode: host\nnetworks: [default]'), /both network_mode and networks/],
  [web('network_mode: service:db\nports: [80]', db()), /publish them on that one/],
  [web('mem_limit: 1g\ndeploy: {resources: {limits: {memory: 2g}}}'), /must then equal/],
  [web('healthcheck: {test: [curl, x]}'), /does not start with CMD/],
  [web('restart: unless_stopped'), /invalid restart \(write no, always/],
  [web('volumes: [data]'), /does not start with \//],
  [web('volumes: ["v:/data"]', 'volumes: {v: }'), /one-letter name/],
  [web('tty: true', '  db: {image: Postgres}'), /lower case/],
  [web('tty: true', 'volumes: {data: {external: true, driver: local}}'), /line 5: volume data is external/],
  [web('tty: true', 'configs: {site: {name: a}}'), /config site needs exactly one of/],
  [web('secrets: [key]', 'secrets: {key: {external: true}}'), /only Swarm has those/],
  [web('secrets: [key]', 'secrets: {key: {environment: KEY}}'), /variable KEY is not set/],
  [web('secrets: [key]\nread_only: true', 'secrets: {key: {environment: V}}'), /read_only container/],
  [web('user: ${EMPTY:?CANARY}'), /line 4: \$\{EMPTY\} is required/],
  [web('user: ${V:-${NONE?}}'), /\$\{NONE\} is required/],
  [web('mem_limit: 1g\ndeploy: {resources: {limits: {memory: 1024m}}}\nuser: ${EMPTY?}'), PASSES],
  [web('volumes: ["C:\\\\data", "C:\\\\a:C:\\\\b:ro"]\nnetwork_mode: host\nnetworks: []'), PASSES],
]);

verdicts('what a variable decides is judged only when its value is known', [
  [web('ports: ["${PORT}:${PORT}"]'), /\$\{PORT\}, which would be unset/],
  [web('container_name: ${COMPOSE_PROJECT_NAME}\nnetworks: ["${PORTAINER_NET:?}"]'), PASSES],
]);

verdicts('a stack that is not from git has no files beside its own', [
  [web('env_file: .env'), /line 4: .*env_file .env, which is not there.*set_env, and write env_file: stack.env/],
  [web('build: ./app'), /line 4: service web is built from a folder/],
  [web('build: {target: last}'), /is built from a folder/],
  [web('extends: {file: base.yml, service: a}'), /line 4: include or extends names base.yml/],
  ['include: [db/compose.yml]', /line 1: .*copy its services into this file/],
  [web('secrets: [key]', 'secrets: {key: {file: ./key.txt}}'), /secret key is the file key.txt/],
  [web('env_file: [./stack.env, /etc/a.env, ../../a.env, {path: .env, required: false}]'), PASSES],
  [web('build: https://example.org/a.git', db('build: {dockerfile_inline: FROM x}')), PASSES],
  [web('depends_on: [db]', 'include: [/srv/db.yml, "oci://example.org/db"]'), PASSES],
]);

test('stack.env is there only for a Compose stack with a variable', () => {
  const file = web('env_file: stack.env');
  assert.match(verdict(source(file)), /only for a stack that has a variable/);
  assert.match(verdict(source(file), { before: source(file, { A: '1' }) }), /only for a stack that has a variable/);
  assert.match(verdict(source(file, { A: '1' }, { type: 'swarm' })), /does not write for a Swarm stack/);
  assert.match(verdict(source(file), { hasStackEnv: true }), PASSES);
});

const files = {
  './db/compose.yml': 'services:\n  db: {image: "postgres:${TAG}", volumes: ["data:/d"]}\nvolumes: {data: }',
  './base.yml': 'services:\n  base: {image: x, networks: [back]}\n  unused: {imag: x}',
  './bad.yml': 'services:\n  bad:\n    image: x\n    ports: [81080]',
  './loop.yml': 'include: [loop.yml]',
};

verdicts(
  'a git stack is judged by the files that were read, and no further',
  [
    [web('env_file: .env\nbuild: .\ndepends_on: [db]\nvolumes: ["data:/d"]', 'include: [db/compose.yml]'), PASSES],
    [web('depends_on: [cache]', 'include: [db/compose.yml]'), /refers to cache/],
    [web('depends_on: [cache]\nnetworks: [back]', 'include: [unread.yml]'), PASSES],
    ['services: {web: {extends: {file: unread.yml, service: a}}}', PASSES],
    ['services: {web: {extends: {file: base.yml, service: base}}}', /base.yml, line 2: service web refers to back/],
    ['services: {web: {extends: {file: base.yml, service: base}}}\nnetworks: {back: }', PASSES],
    ['services: {web: {extends: {file: base.yml, service: a}}}', /not a service of base.yml/],
    ['include: [bad.yml]', /bad.yml, line 4: .*81080/],
    ['include: [loop.yml]', /include leads back to loop.yml/],
    ['include: [db/compose.yml]\nservices: {db: {image: x}}', /db is also in an included file/],
    [web('depends_on: [db]\nsecrets: [key]', `${db('profiles: [p]')}secrets: {key: {environment: KEY}}`), PASSES],
  ],
  { more: { isFileFixed: true, files } },
);

test("an included file takes variables from the stack, then from its folder's .env", () => {
  const file = 'include: [db/compose.yml]';
  assert.deepEqual(projectOf(source(file, {}, { files })).unreadDotenvs, ['./db/.env']);
  const more = { files: { ...files, './db/.env': 'TAG=15' } };
  assert.equal(servicesOf(source(file, {}, more))[0].image, 'postgres:15');
  assert.equal(servicesOf(source(file, { TAG: '16' }, more))[0].image, 'postgres:16');
});

test('a further file may complete the main one', () => {
  const file = 'services: {web: {ports: ["80:80"], network_mode: host}}';
  const over = 'services: {web: {image: x, ports: , network_mode: !reset null, networks: [default]}}';
  const stack = { isFileFixed: true, overrides: ['over.yml'] };
  assert.match(verdict(source(file, {}, stack)), PASSES);
  assert.match(verdict(source(file, {}, { ...stack, files: { './over.yml': over } })), PASSES);
});

verdicts(
  'Swarm reads an older format',
  [
    [web('mem_limit: 1g'), /unknown key mem_limit \(use deploy.resources\).*run it as a Compose stack/],
    [web('depends_on: {db: {condition: service_started}}', db()), /depends_on must be a list/],
    [web('environment: {DEBUG: true}'), /put the value in quotes/],
    [web('deploy: {resources: {limits: {cpus: 0.5}}}'), /cpus must be text/],
    [web('deploy: {replicas: "2"}'), /without quotes/],
    [web('deploy: {mode: global, replicas: 2}'), /is global and has replicas/],
    [web('command: echo $(date)'), /write \$\$ for a literal \$/],
    [web('stop_grace_period: 1d'), /in s, m or h/],
    [web('networks: [back]'), /refers to back/],
    [web('tty: true', 'version: "2.4"'), /version must be from "3"/],
    [web('tty: true', 'secrets: {key: {file: key.txt}}'), /declare it external/],
    ['services: {web: {build: .}}', /Swarm builds none/],
    [web('build: .\ndepends_on: [web, gone]\ncontainer_name: a\ndeploy: {replicas: "${N:-2}"}'), PASSES],
    [web('secrets: [key]\nnetwork_mode: host\nnetworks: [default]', 'secrets: {key: {external: true}}\n---'), PASSES],
  ],
  { more: { type: 'swarm' } },
);

verdicts(
  'a newer Compose may know more keys and choices, but no near misses',
  [
    [web('pre_start: [{command: a}]\npull_policy: hourly\nlabels: {a: 2024-01-01}', 'jobs: {}'), PASSES],
    [web('enviornment: {}'), /environment\?/],
    [web('ports: [81080]'), /65535/],
  ],
  { options: { isNewerCompose: true } },
);

verdicts('an older Compose reads a date as text', [[web('environment: {DAY: 2024-01-01}'), PASSES]], {
  options: { isOlderCompose: true },
});

verdicts(
  'an edge stack passes if Compose or Swarm would take it',
  [
    [web('secrets: [key]', 'secrets: {key: {external: true}}'), PASSES],
    [web('mem_limit: 1g'), PASSES],
    [web('env_file: .env'), /is not there/],
  ],
  { options: { mayRunOnSwarm: true } },
);

test('a template is not judged by its stand-ins, its variables or its neighbours', () => {
  const options = { hasUnseenVariables: true };
  const file = web('env_file: [stack.env, .env]\nbuild: .\nports: ["${PORT:?}:${INNER:-x}"]');
  assert.match(verdict({ type: 'compose', file }, options), PASSES);
  assert.match(verdict(source(web('ports: [value]\nnetworks: [value]')), { ...options, isPartial: true }), PASSES);
  assert.match(verdict(source(web('port: [value]')), { ...options, isPartial: true }), /ports\?/);
});

test('a flaw that is deployed passes, and hides no new one', () => {
  const before = source(web('future: 1\nenv_file: .env'));
  assert.match(verdict(source(`# moved\n${before.file}`), { before }), PASSES);
  assert.match(verdict(source(`${before.file}    networks: [back]`), { before }), /^[^;]*refers to back[^;]*$/);
});
