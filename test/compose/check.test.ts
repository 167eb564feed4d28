import assert from 'node:assert/strict';
import { test } from 'node:test';
import { checkSource, unsetVariables } from '../../src/compose/check.ts';
import { interpolate } from '../../src/compose/interpolation.ts';
import { servicesOf, swarmOnlySetting } from '../../src/compose/services.ts';
import { variableValues } from '../../src/compose/variables.ts';

const source = (file, variables = {}) => ({
  type: 'compose',
  file,
  variables: Object.entries(variables).map(([name, value]) => ({ name, value })),
});
const service = (lines) => `services:\n  web:\n    image: x\n    ${lines}\n`;

test('interpolates as Compose does', () => {
  const values = new Map([
    ['A', 'a'],
    ['E', ''],
  ]);
  const expected = {
    '$A${A}$$A': 'aa$A',
    '${E:-d}${E-d}${U-d}': 'dd',
    '${A:+y}${E:+y}${E+y}${U+y}': 'yy',
    '${U:-${V:-$A}}!': 'a!',
    '${U:-{"k":1}}': '{"k":1}',
    '5$ $1 }': '5$ $1 }',
  };
  for (const [text, result] of Object.entries(expected)) assert.equal(interpolate(text, values), result, text);
  assert.throws(() => interpolate('${A:-'.repeat(1000), values), /nested more than 32/);
});

test('reads stack variables as the dotenv file that Portainer writes', () => {
  const values = variableValues(source('', { A: ' a #note', B: '"$A\\n"', C: "'$A'", D: '${A}b' }));
  assert.deepEqual([...values.values()], ['a', 'a\n', '$A', 'ab']);
});

test('finds unset variables, but not in comments, escapes or unused defaults', () => {
  const file = service('command: $A ${B} ${C:-x} $$D ${SET:-$F} ${EMPTY:?} ${PORTAINER_X} # ${G}');
  assert.deepEqual(unsetVariables(source(file, { SET: '1', EMPTY: '' })), ['A', 'B', 'EMPTY']);
});

test('reads published ports in every form', () => {
  const ports =
    '[80, "8080:80", "127.0.0.1:53:53/udp", "[::1]:81:81", "90-91:90-91", "100-110:80", "${P}:1", "127.0.0.1::80", {published: 7, target: 1}]';
  const found = servicesOf(source(service(`ports: ${ports}`), { P: '9' }))[0].ports.map((port) =>
    Object.values(port).join(' '),
  );
  assert.deepEqual(found, [
    ' 8080 8080 tcp',
    '127.0.0.1 53 53 udp',
    '::1 81 81 tcp',
    ' 90 91 tcp',
    ' 9 9 tcp',
    ' 7 7 tcp',
  ]);
});

test('a service under a profile is wanted only when the profile is on', () => {
  const file = service('profiles: [debug]');
  assert.equal(servicesOf(source(file))[0].replicas, 0);
  assert.equal(servicesOf(source(file, { COMPOSE_PROFILES: 'a,debug' }))[0].replicas, 1);
});

test('only settings that Compose ignores make a file a Swarm file', () => {
  assert.equal(swarmOnlySetting(service('deploy: {replicas: 2, resources: {}}')), undefined);
  assert.equal(swarmOnlySetting(service('deploy: {placement: {}}')), 'deploy.placement');
});

for (const [file, message] of [
  [service('command: "CANARY'), /line \d: invalid YAML/],
  [service('image: y'), /line 4: .*appears twice/],
  [service('command: *CANARY'), /alias without an anchor/],
  [service('enviroment: {}'), /unknown key enviroment \(environment\?\)/],
  [service('depends_on: [db]'), /refers to db/],
  [service('volumes: ["data:/data", "./x:/x"]'), /refers to data, .* volumes: \(declare it[^;]*$/],
  [service('networks: {back: {}}'), /refers to back/],
  [service('command: ${CANARY'), /line 4: a malformed/],
  [service('command: ${A}'), /\$\{A\}, which would be unset/],
  [`${service('ports: ["80:80"]')}  b: {image: x, ports: ["80:81"]}`, /web and b both publish port 80/],
  ['services:\n  web:\n    restart: always', /web has no image/],
  ['web:\n  image: x', /no services/],
  ['', /no services/],
  ['apiVersion: v1\nkind: Pod', /Kubernetes manifest/],
]) {
  test(`refuses with ${message}`, () => {
    assert.throws(
      () => checkSource(source(file)),
      (error) => message.test(error.message) && !error.message.includes('CANARY'),
    );
  });
}

test('lets through the flaws of the deployed file, and what another file may supply', () => {
  const before = source(service('command: ${A}\n    depends_on: [db]'));
  assert.doesNotThrow(() => checkSource(source(`# moved\n${before.file}`), { before }));
  assert.doesNotThrow(() => checkSource(before, { isPartial: true, hasUnseenVariables: true }));
});

test('aliases that would expand to billions of nodes are not expanded', () => {
  const levels = Array.from({ length: 30 }, (_, n) => `x-${n + 1}: &a${n + 1} [*a${n}, *a${n}]`);
  assert.deepEqual(unsetVariables(source(`x-0: &a0 $A\n${levels.join('\n')}\n${service('command: *a30')}`)), ['A']);
});
