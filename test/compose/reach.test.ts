import assert from 'node:assert/strict';
import { test } from 'node:test';
import { projectOf } from '../../src/compose/project.ts';
import { resolveService } from '../../src/compose/slots.ts';
import { Usage } from '../../src/compose/usage.ts';
import { change, source, verdict } from './sources.ts';

const each = (changed, read) => Array.from(projectOf(changed).services.values(), read);
const images = (changed) => each(changed, ({ image }) => image);
const zones = (changed) => each(changed, ({ environment }) => environment?.TZ);

test('a service that reads stack.env and one that does not both get the value', () => {
  const file = 'services:\n  web: {image: x, env_file: stack.env}\n  db: {image: x}\n';
  const changed = change(source(file, { A: '1' }), { set_env: ['TZ=CET'], services: ['web', 'db'] });
  assert.deepEqual([changed.variables.at(-1), zones(changed)], [{ name: 'TZ', value: 'CET' }, [undefined, 'CET']]);
  assert.deepEqual(changed.notes, ['TZ reaches db, web.']);
});

test('no service that was named is silently left out', () => {
  const file = 'services:\n  a: {image: x, command: $TZ}\n  b: {image: x}\n  c: {image: x, command: $TZ}\n';
  const changes = { set_env: ['TZ=CET'], services: ['a', 'b'] };
  assert.throws(() => change(source(file, { TZ: 'UTC' }), changes), /would also change for c/);
});

test('a variable reaches the services that use the secret or config which reads it', () => {
  const file = `services:
  web: {image: x, configs: [{source: site}]}
  db: {image: x, secrets: [key]}
secrets: {key: {environment: KEY}, spare: {environment: SPARE}}
configs: {site: {content: "name $SITE"}}
`;
  const changed = change(source(file), { set_env: ['KEY=1', 'SITE=2', 'SPARE=3'] });
  assert.deepEqual(changed.unread, ['SPARE']);
  assert.deepEqual(changed.notes.slice(1), ['KEY reaches db.', 'SITE reaches web.']);
  assert.equal(change(source(file), { set_env: ['KEY=1'], services: ['db'] }).file, file);
});

const HEIRS = `services:
  web:
    image: app:1
    environment: {TZ: UTC}
  worker:
    extends: web
  cron: {extends: worker}
`;

test('an image changes for the service named, and not for those it extends or that extend it', () => {
  const after = (...wanted) => change(source(HEIRS), { images: wanted });
  assert.deepEqual(images(after('web=2')), ['app:2', 'app:1', 'app:1']);
  assert.deepEqual(images(after('worker=2')), ['app:1', 'app:2', 'app:1']);
  assert.equal(after('cron=2').file, HEIRS.replace('worker}', 'worker, image: app:2}'));
  assert.equal(after('web=2', 'worker=2', 'cron=2').file, HEIRS.replace('app:1', 'app:2'));
});

test('so does an entry', () => {
  const after = (changes) => change(source(HEIRS), changes);
  assert.equal(after({ set_env: ['TZ=CET'] }).file, HEIRS.replace('UTC', 'CET'));
  assert.deepEqual(after({ set_env: ['TZ=CET'] }).notes, ['TZ reaches web, worker, cron.']);
  assert.deepEqual(zones(after({ set_env: ['TZ=CET'], services: ['web', 'cron'] })), ['CET', 'UTC', 'CET']);
  assert.deepEqual(zones(after({ unset_env: ['TZ'], services: ['web'] })), [undefined, 'UTC', 'UTC']);
  assert.throws(() => after({ set_env: ['NEW=1'], services: ['web'] }), /worker extends web, and would get/);
  const unset = { unset_env: ['TZ'], services: ['cron'] };
  assert.throws(() => after(unset), /cron gets TZ through extends from worker/);
  assert.throws(() => change(after({ set_env: ['TZ=CET'], services: ['cron'] }), unset), /through extends/);
});

const MAIN = `include: [db.yml]
services:
  web: {extends: {file: base.yml, service: base}}
  job: {extends: {file: base.yml, service: base}, image: job, command: run}
`;
const files = {
  './db.yml': 'services:\n  db: {image: "postgres:15", environment: {MODE: fast, TZ: $TZ}}',
  './base.yml': 'services:\n  base: {image: "app:${TAG}", command: $ARGS}',
};
const git = (more) => source(MAIN, { TAG: '1' }, { isFileFixed: true, ...more });

test('services from other files are reached by variables, and can be named', () => {
  const changed = change(git({ files }), { set_env: ['TZ=1', 'ARGS=2', 'NONE=3'] });
  assert.deepEqual([changed.notes.slice(1), changed.unread], [['TZ reaches db.', 'ARGS reaches web.'], ['NONE']]);
  assert.deepEqual(change(git({ files }), { set_env: ['TZ=1'], services: ['DB'] }).notes, ['TZ reaches db.']);
  assert.throws(() => resolveService(git({ files }), 'cache'), /Its services are: db, web, job/);
  const tagged = change(git({ files }), { images: ['web=2'] });
  assert.deepEqual([tagged.file, tagged.variables], [MAIN, [{ name: 'TAG', value: '2' }]]);
});

test('what is written in another file is not changed, and the refusal names the file', () => {
  for (const changes of [{ images: ['db=16'] }, { set_env: ['MODE=a'] }, { set_env: ['NEW=a'], services: ['db'] }])
    assert.throws(() => change(git({ files }), changes), /written in \.\/db\.yml/);
});

test('with a file unread, nothing is said to have no effect or not to exist', () => {
  const changed = change(git(), { set_env: ['TZ=1'], services: ['db', 'web'] });
  assert.deepEqual([changed.file, changed.unread, changed.variables.at(-1).name], [MAIN, [], 'TZ']);
  assert.match(changed.notes.join(), /^\.\/db\.yml, \.\/base\.yml could not be read/);
  assert.throws(() => change(git(), { images: ['db=16'] }), /may be in \.\/db\.yml/);
});

test('what services share is worked on once, not once for each', () => {
  const numbers = Array.from({ length: 120 }, (_, n) => n);
  const shared = numbers.map((n) => `  V${n}: old\n`).join('');
  const services = numbers.map((n) => `  s${n}: {image: x, environment: {<<: *all, V${n}: own}}\n`).join('');
  const stored = source(`x-all: &all\n${shared}services:\n${services}`);
  assert.equal(new Usage(stored, ['V7'], true).entriesNamed('V7').length, 2);
  const changed = change(stored, { set_env: numbers.map((n) => `V${n}=new`) });
  assert.deepEqual([changed.file, verdict(changed)], [stored.file.replace(/old|own/g, 'new'), 'passes']);
  assert.match(changed.notes[0], /^V0 reaches (s\d+, ){9}s\d+ and others\.$/);
  assert.equal(Object.keys(projectOf(changed).services.get('s1').environment).length, numbers.length);
});
