import assert from 'node:assert/strict';
import { test } from 'node:test';
import { dotenvVariables, variableValues } from '../../src/compose/variables.ts';
import { notesOnArguments } from '../../src/tool/inputs.ts';
import { parsed } from './parsed.ts';
import { change, source, verdict, web } from './sources.ts';

const FILE = web('environment:\n  PASSWORD: CANARY');

test('text that is no stack file is refused with its cause', () => {
  for (const [content, cause] of [
    ['docker run -d \\\n  -e PASSWORD=CANARY nginx', /a docker run command/],
    ['$ sudo docker compose up -d', /a shell command/],
    [`Here it is:\n\n\`\`\`yaml\n${FILE}\`\`\`\n`, /Markdown fence/],
    [FILE.replaceAll('  ', '\u00a0\u00a0'), /line 2: a no-break space/],
    [FILE.replaceAll('  ', '\u00a0 '), /line 2: a no-break space/],
    [FILE.replace('image: ', 'image:\u00a0'), /line 3: a no-break space/],
    [FILE.replace('image', '\u200bimage'), /line 3: an invisible character/],
    [FILE.replaceAll('  ', '\t'), /line 2: a tab as indentation/],
    [FILE.replace('    env', '\t\n    env'), /line 4: a tab as indentation/],
    [web('ports:\n  - “8080:80”'), /line 5: typographic quotes/],
    [web('ports:\n  – 8080:80'), /line 5: a typographic dash/],
    [web('user: {{ user }}'), /line 4: a template placeholder/],
    [web('command: a\x1b[0m'), /line 4: a control character/],
    ['--- a/compose.yml\n+++ b/compose.yml\n@@ -1 +1 @@\n-  image: a\n+  image: b', /it is a diff/],
    [`<<<<<<< HEAD\n${FILE}=======\n>>>>>>> main`, /merge conflict/],
    ['# Settings\n\nPASSWORD=CANARY\nTZ=UTC', /a .env file: give it as set_env/],
    ['ARG V=1\nFROM node:20\nRUN make', /a Dockerfile/],
    ['https://example.org/compose.yml', /an address/],
    ['./docker-compose.yml', /a file name/],
    [FILE.replaceAll('\n', '\\n'), /written as \\n/],
    [FILE.replaceAll('\n', '\r'), /carriage return alone/],
    ['1  services:\n2    web:\n3      image: x', /lines are numbered/],
    [`cat > compose.yml <<EOF\n${FILE}EOF`, /shell command above the file/],
  ])
    assert.match(verdict(source(content)), cause, content);
});

test('the cause is given too where a mask or a service cannot be found in such text', () => {
  const content = `\`\`\`\n${FILE.replace('CANARY', '[REDACTED]')}\`\`\``;
  assert.throws(() => change(source(FILE), { content }), /Markdown fence/);
  assert.throws(() => change(source(FILE), { content: 'docker run x', images: ['web=y'] }), /docker run command/);
});

test('a file may hold such text in a value', () => {
  const file = web('environment:\n  NOTE: |\n    ```\n    docker run x\n    \u00a0“a”\n    ```');
  assert.equal(verdict(source(file)), 'passes');
});

test('a byte-order mark and CRLF work, and are kept', () => {
  const content = `\ufeff${FILE.replaceAll('\n', '\r\n')}`;
  const changed = change(source(FILE), { content, images: ['web=z'] });
  assert.deepEqual([changed.file, verdict(changed)], [content.replace('x', 'z'), 'passes']);
});

test('a new value in typographic quotes deploys, with a note', () => {
  const content = FILE.replace('CANARY', '“CANARY”');
  assert.match(change(source(FILE), { content }).notes.join(), /^Line 5 has a value in typographic quotes/);
  assert.deepEqual(change(source(content), { content }).notes, []);
});

function read(set_env) {
  const args = parsed({ set_env });
  return { values: Object.fromEntries(args.set_env), notes: notesOnArguments(args).join('\n') };
}

const PEM = '-----BEGIN KEY-----\nMIIBabcd\nQUJD==\n-----END KEY-----';
const DOTENV = `# Settings

export HOST=db # the server
PASSWORD='a$b #c'
URL="http://\${HOST}/\\"x\\"\\n"
PORT = \${NONE:-80}
EMPTY=
KEY="${PEM}"
`;
const MEANT = { HOST: 'db', PASSWORD: 'a$b #c', URL: 'http://db/"x"\n', PORT: '80', EMPTY: '', KEY: PEM };

test('a .env is read as Compose reads one, whole or line by line', () => {
  for (const items of [[DOTENV], [`\ufeff${DOTENV}`], DOTENV.split('\n'), DOTENV.split(/(?<=\n)/)]) {
    assert.deepEqual(read(items).values, MEANT);
    assert.match(read(items).notes, /read as a .env file/);
  }
  for (const items of [['A=1\nB="2"'], ['A=1\r\nB="2"\r\n'], ['A=1\r', 'B="2"\r'], ['A=1', 'export B="2"']])
    assert.deepEqual(read(items).values, { A: '1', B: '2' });
  assert.deepEqual(read(['A="1', '2"']).values, { A: '1\n2' });
  assert.deepEqual(read(['A=1\nB=2', 'C=$x']).values, { A: '1', B: '2', C: '$x' });
  assert.deepEqual(read(['# keys', `KEY=${PEM}`]).values, { KEY: PEM });
});

test("a repository's .env is read the same way", () => {
  assert.deepEqual(Object.fromEntries(variableValues({ type: 'compose', variables: dotenvVariables(DOTENV) })), MEANT);
});

test('a single KEY=value stays byte for byte', () => {
  const values = [
    PEM,
    `${PEM}\n`,
    '{\n  "a": "b=c"\n}',
    `${'QUJD'.repeat(19)}\nAQ==`,
    ' a$b #c\r',
    'a\n',
    '#!/bin/sh\nA=1',
    '[a]\nb=1',
    '"q"',
  ];
  for (const value of values) assert.deepEqual(read([`KEY=${value}`]).values, { KEY: value });
  assert.deepEqual(read([`KEY=${PEM}`, 'B=a$b']), { values: { KEY: PEM, B: 'a$b' }, notes: '' });
});

test('the object form is never reinterpreted', () => {
  const values = { A: DOTENV, B: '"q"' };
  assert.deepEqual(read(values), { values, notes: '' });
});

test('where it is ambiguous the bytes stay, with a note that holds no value', () => {
  const { values, notes } = read(['A=1', 'B="CANARY"', 'C=CANARY # why', 'D=a=1\nb=CANARY']);
  assert.deepEqual(Object.values(values), ['1', '"CANARY"', 'CANARY # why', 'a=1\nb=CANARY']);
  assert.match(notes, /of B was kept as sent, with the quotes.*\n.*of C .*comment.*\n.*of D .*further lines/);
  assert.doesNotMatch(notes, /CANARY/);
});

test('a .env that would lose something is refused with the line', () => {
  for (const [items, cause] of [
    [['A=1\nPASSWORD=a$CANARY'], /line 2 of entry 1 has a \$ in PASSWORD .*single quotes/],
    [['# c', 'A="CANARY'], /line 2 opens a quote/],
    [[`A=1\nKEY=${PEM.replace('MIIB', 'CANARY')}`], /line 3 of entry 1 is not NAME=value/],
    [['```\nA=CANARY\n```'], /Markdown fence/],
    [['# c\rA=CANARY\r'], /after a carriage return/],
    [['# A=CANARY', ''], /sets no variable/],
    [['A=1', 'CANARY'], /entry 2 is not/],
  ])
    assert.throws(
      () => read(items),
      ({ message }) => cause.test(message) && !message.includes('CANARY'),
    );
});
