// The fixed commands, run by this machine's own shell in a scratch folder. Live tests run them in busybox.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { loadConfig } from '../../../src/config.ts';
import { createContext } from '../../../src/context.ts';
import { shellDisk } from '../../../src/operations/files/disks/shell.ts';
import { excerptOfLarge } from '../../../src/operations/files/text/large.ts';
import { assertNoLeak, scratchDirectory } from '../../support/client.ts';

const ctx = createContext(loadConfig({ PORTAINER_URL: 'https://portainer.test', PORTAINER_API_KEY: 'ptr_test-key' }));

const shell = {
  label: 'the test',
  async run({ script, args, input }, onFrame) {
    const { stdout, stderr } = spawnSync('sh', ['-c', `input=$(cat)\n${script}`, 'sh', ...args], {
      input,
      maxBuffer: 2 ** 26,
    });
    if (onFrame({ isStderr: false, payload: stdout })) onFrame({ isStderr: true, payload: stderr });
    return true;
  },
};

function diskWith(files, isFenced = false) {
  const root = scratchDirectory();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(root, name), text);
  return {
    root,
    disk: shellDisk(ctx, shell, { root, isFenced }),
    holds: (name) => readFileSync(join(root, name), 'utf8'),
  };
}

describe('files through a shell', { skip: process.platform !== 'linux' && 'it needs the tools of Linux' }, () => {
  test('links are followed from the given root, and never out of a volume', async () => {
    const { root, disk } = diskWith({ f: 'inside' });
    mkdirSync(join(root, 'd'));
    symlinkSync('/f', join(root, 'd/absolute'));
    symlinkSync('../../../f', join(root, 'd/above'));
    for (const path of ['/d/absolute', '/d/above']) {
      assert.equal(String(await disk.read(await disk.find(path), 0, 99)), 'inside');
      await assert.rejects(shellDisk(ctx, shell, { root, isFenced: true }).find(path), /leaves the volume/);
    }
  });

  test('odd names stay text', async () => {
    const names = ['$(touch x)', '*', '-n', '..a', '.b', 'a b', 'line\nbreak', "quo'te"];
    const { disk } = diskWith(Object.fromEntries(names.map((name) => [name, name])));
    const { entries } = await disk.list(await disk.find('/'), { offset: 0, limit: 99, isFromEnd: false });
    assert.deepEqual(
      entries.map(({ path, size }) => [path, size]),
      names.map((name) => [name, name.length]),
    );
    for (const name of names) assert.equal(String(await disk.read(await disk.find(`/${name}`), 0, 99)), name);
  });

  test("a write keeps the inode, finishes one that was killed, and leaves another's change alone", async () => {
    const [short, long] = ['ab\n', 'CDEFG\n'];
    for (const [found, before, after, isWritten] of [
      [short, short, long, true],
      ['ab\nFG\n', short, long, true],
      ['ab\nFG\n', long, short, true],
      [long, long, '', true],
      ['theirs', short, long, false],
    ]) {
      const { root, disk, holds } = diskWith({ f: found });
      chmodSync(join(root, 'f'), 0o604);
      const facts = ({ ino, mode } = statSync(join(root, 'f'))) => [ino, mode];
      const was = facts();
      const change = { file: await disk.find('/f'), before: Buffer.from(before), after: Buffer.from(after) };
      assert.deepEqual([await disk.replace(change), holds('f'), facts()], [isWritten, isWritten ? after : found, was]);
    }
  });

  test('no part of a large file shows a key that began before it, or a secret at the end of a cut line', async () => {
    const key = `-----BEGIN PRIVATE KEY-----\n${'canary0abcdefghijklmnopqrstuvwxyz\n'.repeat(50)}-----END PRIVATE KEY-----\n`;
    const filler = 'a line of no interest\n'.repeat(2780);
    const cut = `${'word '.repeat(6549)}http://bob:CANARY-12345678@app\n`;
    const { disk } = diskWith({ log: `${filler}${key}${cut}${filler.repeat(10)}${key}` });
    const file = await disk.find('/log');
    const read = async (window) => {
      const { lines } = await excerptOfLarge(
        disk,
        file,
        { offset: 0, limit: 2, isFromEnd: false, ...window },
        ctx.policy(),
      );
      assertNoLeak(JSON.stringify(lines).toUpperCase());
      return lines.map(({ text }) => text);
    };
    assert.deepEqual(await read({ offset: 2800 }), ['[REDACTED]', '[REDACTED]']);
    assert.deepEqual(await read({ isFromEnd: true }), ['[REDACTED]', '-----END PRIVATE KEY-----']);
    assert.equal((await read({ offset: 1000, limit: 2000 })).length, 2000);
    for (const isFromEnd of [false, true]) {
      assert.deepEqual(await read({ words: ['canary'], isFromEnd }), []);
      assert.equal((await read({ words: ['begin'], isFromEnd })).length, 2);
    }
  });
});
