import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { parse } from 'yaml';
import { checkSource } from '../../../src/compose/check.ts';
import { composeFileOf } from '../../../src/operations/templates/container.ts';
import { fillPlaceholders } from '../../../src/operations/templates/placeholders.ts';

const fill = (file, given = {}, defaults = {}, type = 'kubernetes') =>
  fillPlaceholders({ type, file }, new Map(Object.entries(defaults)), new Map(Object.entries(given))).file;

describe('placeholders', () => {
  it('fills given values and defaults, and leaves every other byte', () => {
    const file = '\uFEFF# {{ note }}\r\na: nginx:{{tag}}\r\nb: {{{ list }}}\r\nc: "{{.Task.Slot}} {{ other }}"\r\n';
    assert.equal(
      fill(file, { tag: '1.27' }, { tag: 'latest', list: '[1, 2]' }),
      '\uFEFF# {{ note }}\r\na: nginx:1.27\r\nb: [1, 2]\r\nc: "{{.Task.Slot}} {{ other }}"\r\n',
    );
  });

  it('keeps any given value as text, in every style of scalar', () => {
    const file = `a: {{ v }}\nb: "x {{ v }}"\nc: 'x {{ v }}' # {{ v }}\nd: [{{ v }}]\ne: |\n  x {{ v }}\nf: 1\n`;
    for (const v of ['a: b', 'x\nprivileged: true', `"it's"`, '#1', '', '*a', '[1], 2', '\\n', 'é $&']) {
      assert.deepEqual(parse(fill(file, { v })), { a: v, b: `x ${v}`, c: `x ${v}`, d: [v], e: `x ${v}\n`, f: 1 });
    }
  });

  it('keeps a dollar from Compose', () => {
    assert.equal(fill('a: {{ v }}\n', { v: 'pa$s' }, {}, 'compose'), 'a: "pa$$s"\n');
  });

  it('names the inputs that have no value', () => {
    assert.throws(() => fill('a: {{ x }}{{ y }}', {}, { x: '', y: '' }), /needs a value for x, y/);
  });
});

describe('a single-container app template', () => {
  it('becomes a Compose file that would deploy', () => {
    const file = composeFileOf({
      title: 'My SQL (beta)',
      image: 'mysql:8',
      registry: 'quay.io',
      command: 'run $HOME',
      network: 'proxy',
      restart_policy: 'no',
      ports: ['22:22', '3306/tcp'],
      volumes: [{ container: '/var/lib/mysql' }, { container: '/conf', bind: '/etc/conf', readonly: true }],
      env: [{ name: 'ROOT_PASSWORD' }, { name: 'discovery.type', default: 'single' }],
      labels: [{ name: 'tier', value: 'db' }],
    });
    assert.deepEqual(parse(file, { version: '1.1' }), {
      services: {
        'my-sql-beta': {
          image: 'quay.io/mysql:8',
          restart: 'no',
          command: 'run $$HOME',
          networks: ['proxy'],
          ports: ['22:22', '3306/tcp'],
          volumes: ['var-lib-mysql:/var/lib/mysql', '/etc/conf:/conf:ro'],
          environment: { ROOT_PASSWORD: '${ROOT_PASSWORD}', 'discovery.type': 'single' },
          labels: { tier: 'db' },
        },
      },
      volumes: { 'var-lib-mysql': {} },
      networks: { proxy: { external: true } },
    });
    checkSource({ type: 'compose', file, variables: [{ name: 'ROOT_PASSWORD', value: '' }] });
  });

  it('publishes no ports on the host network', () => {
    const file = composeFileOf({ title: 'a', image: 'a', network: 'host', ports: ['80:80'] });
    assert.deepEqual(parse(file).services.a, { image: 'a', restart: 'always', network_mode: 'host' });
  });
});
