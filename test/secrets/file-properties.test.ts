import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'yaml';
import { Refusal } from '../../src/base/errors.ts';
import { maskedFileDiff } from '../../src/secrets/diff.ts';
import { maskFile, restoreFile } from '../../src/secrets/file.ts';
import { containsMask } from '../../src/secrets/mask.ts';
import { generateCompose } from '../support/compose-generator.ts';
import { seeded } from '../support/random.ts';
import { hidden, SEEDS } from './policies.ts';

const read = (text: string) => parse(text, { merge: true });
const shape = (text: string) => JSON.stringify(read(text), (_, value) => (typeof value === 'object' ? value : 0));

function forEachFile(check) {
  return async () => {
    for (let seed = 0; seed < SEEDS; seed++) {
      const file = generateCompose(seed);
      try {
        await check({ ...file, masked: maskFile(file.text, hidden), random: seeded(seed) });
      } catch (error) {
        throw new Error(`seed ${seed}`, { cause: error });
      }
    }
  };
}

test(
  'no planted secret survives, and the file keeps its structure',
  forEachFile(({ text, masked, services }) => {
    assert.doesNotMatch(masked, /CANARY/);
    assert.equal(shape(masked), shape(text));
    for (const { name, image } of services) assert.equal(read(masked).services[name].image, image);
  }),
);

test(
  'masking twice changes nothing more',
  forEachFile(({ masked }) => {
    assert.equal(maskFile(masked, hidden), masked);
  }),
);

test(
  'mask then restore gives the same bytes, with quoted or bare masks',
  forEachFile(({ text, masked }) => {
    assert.equal(restoreFile(masked, text, hidden), text);
    assert.equal(restoreFile(masked.replaceAll('"[REDACTED]"', '[REDACTED]'), text, hidden), text);
  }),
);

test(
  'an image edit changes only its line',
  forEachFile(async ({ text, masked, services, random }) => {
    const { image } = random.pick(services);
    const sent = masked.replace(image, 'other:2');
    const restored = restoreFile(sent, text, hidden);
    assert.equal(restored, text.replace(image, 'other:2'));
    assert.match(
      await maskedFileDiff(text, restored, hidden, sent),
      /^@@ services\.app\d\n-\d+ +image:.*\n\+\d+ +image:.*other:2.*$/,
    );
  }),
);

test(
  'a file that comes back indented further keeps every value',
  forEachFile(({ text, masked }) => {
    const sent = masked.replace(/^(?!\uFEFF?(?:#|---))(\uFEFF?)(?=.)/gm, '$1  ');
    assert.deepEqual(read(restoreFile(sent.replace('\uFEFF', ''), text, hidden)), read(text));
  }),
);

test(
  'after any damage to the masked file, a mask is refused or restored, never stored or leaked',
  forEachFile(async ({ text, masked, random }) => {
    const lines = masked.split('\n');
    const [from, to] = [random.int(0, lines.length - 1), random.int(0, lines.length - 1)];
    lines.splice(to, random.int(0, 1), ...(random.chance(0.7) ? [lines[from]] : []));
    let restored: string;
    try {
      restored = restoreFile(lines.join('\n'), text, hidden);
    } catch (error) {
      assert.ok(error instanceof Refusal, error);
      assert.doesNotMatch(error.message, /CANARY/);
      return;
    }
    assert.equal(containsMask(restored), false);
    assert.doesNotMatch(await maskedFileDiff(text, restored, hidden, lines.join('\n')), /CANARY/);
  }),
);

test(
  'a file that is not valid YAML still hides its variables and comes back whole',
  forEachFile(({ text }) => {
    const broken = `${text}\n{{ if .More }}\n\t]: [\n`;
    const masked = maskFile(broken, hidden);
    assert.doesNotMatch(masked, /CANARY/);
    assert.equal(restoreFile(`${masked}# more\n`, broken, hidden), `${broken}# more\n`);
  }),
);
