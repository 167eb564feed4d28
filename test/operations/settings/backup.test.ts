import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { gzipSync } from 'node:zlib';
import { reply, serve } from '../../support/fake-portainer.ts';

const ARCHIVE = gzipSync(Buffer.concat([randomBytes(100_000), Buffer.from('portainer.db\0CANARY-database')]));
const saved = ({ stateDir }) => readdirSync(join(stateDir, 'backups')).map((name) => join(stateDir, 'backups', name));

describe('backup', () => {
  it('writes each backup to a new owner-only file', async (t) => {
    const { mcp } = await serve(t, { 'POST /backup': ARCHIVE });
    const replies = await Promise.all([mcp.ok('backup'), mcp.ok('backup')]);
    assert.equal(saved(mcp).length, 2);
    for (const path of saved(mcp)) {
      assert.deepEqual(readFileSync(path), ARCHIVE);
      assert.ok(replies.some(({ text }) => text.includes(path)));
      if (process.platform !== 'win32') assert.equal(statSync(path).mode & 0o777, 0o600);
    }
  });

  it('keeps nothing that is not whole', async (t) => {
    const { mcp, portainer } = await serve(t);
    const cutOff = ({ response }) => {
      response.writeHead(200, { 'content-length': 1000 }).write('AES256-GCM', () => response.destroy());
    };
    for (const [answer, args, pattern] of [
      [ARCHIVE.subarray(0, -4), {}, /not a whole backup/],
      [reply(200, ''), {}, /not a whole backup/],
      [reply(200, '<html>Log in</html>', { 'content-type': 'text/html' }), {}, /not a whole backup/],
      [gzipSync('other'), {}, /no database/],
      [ARCHIVE, { password: 'CANARY-backup' }, /not an encrypted archive/],
      [cutOff, { password: 'CANARY-backup' }, /No backup was kept/],
    ]) {
      portainer.routes['POST /backup'] = answer;
      await mcp.fails('backup', args, pattern);
      assert.deepEqual(saved(mcp), []);
    }
  });

  it('does not pause Portainer when there is nowhere to write', async (t) => {
    const { mcp, portainer } = await serve(t, { 'POST /backup': ARCHIVE });
    writeFileSync(join(mcp.stateDir, 'backups'), '');
    await mcp.fails('backup', {}, /can be written/);
    assert.deepEqual(portainer.writes(), []);
  });

  it('runs an S3 backup with the stored settings', async (t) => {
    const settings = { bucketName: 'safe', region: 'eu-1', secretAccessKey: 'CANARY-s3', password: 'CANARY-backup' };
    const { mcp, portainer } = await serve(t, {
      'GET /backup/s3/settings': settings,
      'GET /backup/s3/status': {},
      'POST /backup/s3/execute': reply(204),
    });
    assert.match((await mcp.ok('backup', { s3: true })).text, /bucket safe, with a password/);
    assert.deepEqual(portainer.writes()[0].body, settings);
    portainer.routes['POST /backup/s3/execute'] = reply(500, { message: 'the signature for CANARY-s3 is wrong' });
    await mcp.fails('backup', { s3: true }, /signature/);
  });
});
