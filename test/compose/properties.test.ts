import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'yaml';
import { Refusal } from '../../src/base/errors.ts';
import { applyChanges } from '../../src/compose/changes.ts';
import { generateCompose } from '../support/compose-generator.ts';
import { type Random, seeded } from '../support/random.ts';
import { parsed } from './parsed.ts';

const policy = { expose: false, concealed: [], credentials: [] };
const SEEDS = Array.from({ length: Number(process.env.SEEDS ?? 100) }, (_, index) => index + 1);
const change = (file, changes) => applyChanges({ type: 'compose', file, variables: [] }, parsed(changes), policy).file;

/** A file whose services share images and variables in every way that YAML allows. */
function tangledFile({ pick, chance, int }: Random) {
  const note = () => pick(['', '', ' # note', '   # image: x']);
  const quote = (text) => pick([text, `"${text}"`, `'${text}'`]);
  const environments = () => [
    ['environment: *map'],
    ['environment: *list'],
    ['environment:', `  <<: *map${note()}`, `  OWN: ${quote('o')}`],
    ['environment:', `  TZ: ${quote('CET')}${note()}`, '  # between', '  <<: [*map]'],
    ['environment:', '  TZ: |', '    two', '    lines', '  OWN: *text'],
    ['environment:', `- ${quote('TZ=CET')}${note()}`, '- BARE'],
    ['environment: { OWN: o, TZ: *text }'],
    [],
  ];
  const lines = [
    '# head',
    'x-text: &text shared',
    'x-map: &map',
    `  TZ: UTC${note()}`,
    '  MODE: "0755"',
    'x-list: &list [TZ=UTC, LISTED=l]',
    'x-base: &s0',
    `  image: &image ${quote('base:1')}${note()}`,
    ...pick([['  environment: *map'], ['  environment:', '    TZ: EST'], ['  environment:', '    - TZ=EST']]).flat(),
    'services:',
  ];
  const ownImage = [];
  for (let n = 1, count = int(2, 6), anchors = [0]; n <= count; n++) {
    const parent = `*s${pick(anchors)}`;
    if (chance(0.15)) {
      lines.push(`  s${n}: ${parent}${note()}`);
      continue;
    }
    const merges = chance(0.6);
    const image = merges && chance(0.5) ? undefined : pick(['*image', quote(`app${n}:1`), quote(`app${n}:1`)]);
    const body = [
      ...(merges ? [`<<: ${parent}${note()}`] : []),
      ...(image ? [`image: ${image}${note()}`] : []),
      ...pick(environments()),
    ];
    const isAnchored = chance(0.5);
    if (isAnchored) anchors.push(n);
    else if (image?.includes('app')) ownImage.push(n);
    lines.push(
      `  s${n}:${isAnchored ? ` &s${n}` : ''}`,
      ...body.map((line) => `    ${line}`),
      ...(chance(0.3) ? [''] : []),
    );
  }
  const lineBreak = pick(['\n', '\r\n']);
  return { file: pick(['', '\ufeff']) + lines.join(lineBreak) + pick(['', lineBreak]), ownImage };
}

/** What each service ends up with, by the YAML library's own reading of anchors. */
function meaning(file) {
  const services = Object.entries(parse(file, { merge: true }).services);
  return Object.fromEntries(
    services.map(([name, { image, environment = {} }]) => {
      const listed = Array.isArray(environment) && environment.map((entry) => entry.split(/=(.*)/s, 2));
      return [name, { image, environment: listed ? Object.fromEntries(listed) : { ...environment } }];
    }),
  );
}

function assertFormKept(before, after, seed) {
  const comments = (file) => file.match(/#.*/g);
  assert.deepEqual(comments(after), comments(before), `seed ${seed}`);
  assert.equal(after[0], before[0], `seed ${seed}`);
  if (before.includes('\r')) assert.doesNotMatch(after, /[^\r]\n/, `seed ${seed}`);
}

test('an image edit changes only its line', () => {
  let edits = 0;
  for (const seed of SEEDS) {
    const { file, ownImage } = tangledFile(seeded(seed));
    for (const n of ownImage) {
      assert.equal(
        change(file, { images: { [`s${n}`]: 'r.io:5000/new:2' } }),
        file.replace(`app${n}:1`, 'r.io:5000/new:2'),
        `seed ${seed}`,
      );
      edits++;
    }
  }
  assert.ok(edits > SEEDS.length / 3);
});

test('a change reaches the services it names and no other, whatever they share', () => {
  let refused = 0;
  for (const seed of SEEDS) {
    const random = seeded(seed);
    const { file } = tangledFile(random);
    const expected = meaning(file);
    const services = Object.keys(expected).filter((_, index) => index === 1 || random.chance(0.4));
    const value = random.text(`ab $#:'"\\\n{}[],*&`, random.int(0, 6));
    for (const name of services) {
      expected[name].image = 'new:2';
      expected[name].environment.TZ = value.split('$').join('$$');
    }
    const images = Object.fromEntries(services.map((name) => [name, 'new:2']));
    let changed;
    try {
      changed = change(file, { images, set_env: { TZ: value }, services });
    } catch (error) {
      // Only a new entry may be refused, where other services would inherit it.
      assert.match(error.message, /would get the entry too/, `seed ${seed}`);
      assert.ok(++refused < SEEDS.length / 10);
      continue;
    }
    assert.deepEqual(meaning(changed), expected, `seed ${seed}`);
    if (!value.includes('#')) assertFormKept(file, changed, seed);
  }
});

test('unsetting removes the name from the services named, or is refused', () => {
  let refused = 0;
  for (const seed of SEEDS) {
    const random = seeded(seed);
    const { file } = tangledFile(random);
    const expected = meaning(file);
    const services = seed % 2 ? undefined : ['s2'];
    for (const name of services ?? Object.keys(expected)) delete expected[name].environment.TZ;
    try {
      assert.deepEqual(meaning(change(file, { unset_env: ['TZ'], services })), expected, `seed ${seed}`);
    } catch (error) {
      if (!(error instanceof Refusal && services)) throw Object.assign(error, { seed });
      refused++;
    }
  }
  assert.ok(refused < SEEDS.length / 4);
});

test('in files of every style, an image edit changes only its line and a text edit stores no mask', () => {
  for (const seed of SEEDS) {
    const { text, services } = generateCompose(seed);
    const { name, image } = seeded(seed).pick(services);
    const expected = text.replace(image, 'new:2');
    assert.equal(change(text, { images: { [name]: 'new:2' } }), expected, `seed ${seed}`);
    assert.equal(change(text, { edits: [{ find: image, replace: 'new:2' }] }), expected, `seed ${seed}`);
  }
});

test('in files of every style, setting or unsetting a name leaves every other value', () => {
  for (const seed of SEEDS) {
    const { text } = generateCompose(seed);
    const [set, unset] = [meaning(text), meaning(text)];
    const entries = Object.entries(set.app0.environment).filter(([, value]) => !String(value).includes('$'));
    const [name] = seeded(seed).pick(entries.filter(([, value]) => value)) ?? [];
    if (!name) continue;
    for (const [service, { environment }] of Object.entries(set)) {
      if (name in environment) environment[name] = 'a b';
      delete unset[service].environment[name];
    }
    assert.deepEqual(meaning(change(text, { set_env: { [name]: 'a b' } })), set, `seed ${seed}`);
    assert.deepEqual(meaning(change(text, { unset_env: [name] })), unset, `seed ${seed}`);
  }
});
