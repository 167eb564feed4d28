import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import jmespath from 'jmespath';
import { render, renderError } from '../../src/output/render.ts';
import { data, table, text } from '../../src/output/result.ts';
import { fixture } from '../support/fake-portainer.ts';

const policy = { expose: false, concealed: [], credentials: [] };
const show = async (result, view = {}, most = 50_000) => (await render(result, view, [], policy, most)).blocks;
const list = (rows) => table(rows, { whenEmpty: 'None.' });
const numbered = Array.from({ length: 250 }, (_, n) => ({ name: `row-${n}`, n, unused: null }));

describe('tables', () => {
  test('have one header line, no empty column, and the true total', async () => {
    assert.deepEqual(await show(list(numbered), { limit: 2, offset: 1 }), [
      'name\tn\nrow-1\t1\nrow-2\t2',
      'Showing 2-3 of 250. For more, pass offset: 3.',
    ]);
    assert.equal((await show(list(numbered)))[0].split('\n').length, 101);
    assert.deepEqual(await show(list([])), ['None.']);
  });

  test('cannot be forged by a cell', async () => {
    assert.deepEqual(await show(list([{ name: 'a\nroot\tok\x1b[2J\r\u2028', state: 'bad' }])), [
      'name\tstate\na root ok\tbad',
    ]);
  });
});

test('a colour code does not hide a secret from masking', async () => {
  const line = '\x1b[1mpassword\x1b[0m=\x1b[31mCANARY-pw';
  for (const result of [text(line), data({ output: line }), list([{ output: line }])]) {
    assert.match((await show(result))[0], /password=\[REDACTED\]/);
  }
});

describe('select', () => {
  const pick = async (value, select, view) => show(data(value), { select, ...view });

  test('sees all rows, and paging comes after it', async () => {
    assert.equal((await show(list(numbered), { select: '[?n > `200`].n', limit: 2, offset: 1 }))[0], '[202,203]');
  });

  test('sees only masked values, and the count of masks follows it', async () => {
    const container = { Env: ['A=CANARY', 'B=CANARY', 'TZ=UTC'], Name: 'web' };
    assert.equal((await pick(container, "Env[?contains(@, 'CAN')]"))[0], '[]');
    assert.deepEqual(await pick(container, 'Name'), ['"web"']);
    assert.deepEqual(await pick(container, 'Env[0]'), [
      '"A=[REDACTED]"',
      '[1 env value(s) redacted; set PORTAINER_EXPOSE_ENV_VALUES=1 on the MCP server to disclose] Set it to plain for only harmless ones.',
    ]);
  });

  test('gives the same as on the whole masked value, whatever it skips', async () => {
    const containers = fixture('docker-26.1/containers.json');
    const whole = JSON.parse((await show(data(containers)))[0]);
    const expressions = [
      '[].Names[0]',
      '[0]',
      '[:2].[Id, Mounts]',
      '[?Labels].Command',
      '[?Ports[0].PublicPort] | [].Id',
      '[0].*',
      '[].keys(@)',
      'sort_by(@, &Id)[].Image',
      '[].{a: @}[].a.Ports[]',
      '[].NetworkSettings.Networks.*.IPAddress',
      '([0] || [1]).Id',
      '[?@ == @].HostConfig',
    ];
    for (const expression of expressions) {
      assert.deepEqual(
        JSON.parse((await pick(containers, expression))[0]),
        jmespath.search(whole, expression),
        expression,
      );
    }
  });

  test('sorts numbers as numbers', async () => {
    assert.equal(
      (await pick({ sort: [10, 9, 100] }, "[sort(sort), sort (['b','sort(a)'][*]), reverse(sort(sort[:2]))]"))[0],
      '[[9,10,100],["b","sort(a)"],[10,9]]',
    );
  });

  test('names the cause of a failure', async () => {
    await assert.rejects(pick([], '[].Labels.\\"a.b\\"'), /escaped twice/);
    await assert.rejects(pick([], '[?a==`running`x]'), /Backticks hold JSON/);
    await assert.rejects(pick([], '[?a > 5]'), /Numbers go in backticks/);
    assert.match((await pick([{ Labels: { 'com.app': 'x' } }], '[].Labels.com.app'))[1], /must be quoted: "com.app"/);
    assert.match((await pick([{ Name: 'a', Id: 1 }], '[].{n:name}'))[1], /keys: Name, Id/);
  });

  test('reaches no prototype and cannot blow up', async () => {
    for (const expression of ['constructor', '[].__proto__', '{"__proto__": @}', 'toString']) {
      await assert.rejects(pick({}, expression), /cannot use the key/);
    }
    const repeated = (step) => Array(25).fill(step).join('|');
    for (const step of [
      '[@,@]',
      '[@,@][]',
      '{a:@,b:@}',
      '{a:[a,a]}',
      'to_string([@])',
      "join('',[@,@])",
      'map(&[@,@],@)[]',
      '{a:[a[],a[*]]}',
      '{a:[b||a,c||a]}',
      '{a:[a[0],a[-1]]}',
    ]) {
      await assert.rejects(pick({ a: [1] }, repeated(step)), /could copy the data/, step);
    }
    await assert.rejects(pick(['a'], 'join(to_string(@), @)'), /literal separator/);
  });

  test('is ignored on text, with a note', async () => {
    assert.deepEqual(await show(text('a'), { select: 'b' }), ['a', 'select was ignored: this result is plain text.']);
  });
});

describe('the size cap', () => {
  const pods = fixture('k8s-1.34/pods.json');
  const wide = Object.fromEntries(numbered.map(({ name }) => [name, '"\n'.repeat(50)]));

  for (const most of [500, 1000, 5000]) {
    test(`holds at ${most} characters, and leaves valid JSON`, async () => {
      for (const value of [
        pods,
        pods.items,
        wide,
        { a: { b: 'é"'.repeat(9000) } },
        ['x'.repeat(9000)],
        'y'.repeat(9000),
      ]) {
        const [body, notes] = await show(data(value, { notes: ['n'.repeat(9000)] }), {}, most);
        assert.ok(body.length + notes.length <= most);
        assert.ok(JSON.parse(body));
        assert.match(notes, /Cut to fit/);
      }
      const [error] = renderError(`Cause. ${'z '.repeat(9000)} Next step.`, [], policy, most).blocks;
      assert.ok(error.length <= most);
      assert.match(error, /^Cause\..*Next step\.$/);
    });
  }

  test('suggests a select that works on the data', async () => {
    for (const result of [data(pods), data(fixture('docker-26.1/containers.json')), list(numbered)]) {
      const select = /select: (.*)/.exec((await show(result, {}, 1000))[1])[1];
      const selected = JSON.parse((await show(result, { select }))[0]);
      assert.ok(
        Object.values(selected[0]).every((value) => value !== null),
        select,
      );
    }
  });

  test('drops whole rows, and the oldest lines of a log', async () => {
    const [body, notes] = await show(list(numbered), {}, 800);
    assert.match(body, /\nrow-(\d+)\t\1$/);
    assert.match(notes, new RegExp(`offset: ${body.split('\n').length - 1}\\.`));
    const [log] = await show(text(numbered.map(({ name }) => name).join('\n'), { keep: 'end' }), {}, 800);
    assert.match(log, /^row-2\d\d\n.*row-249$/s);
  });
});
