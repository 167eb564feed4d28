import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { BUSINESS } from '../../support/admin-fake.ts';
import { reply, serve } from '../../support/fake-portainer.ts';

async function serveSettings(t, routes = {}) {
  const settings = {
    AuthenticationMethod: 1,
    BlackListedLabels: [{ name: 'a', value: '1' }],
    LDAPSettings: { URL: '', ReaderDN: 'cn=reader', AdminGroups: ['admins'] },
    OAuthSettings: { ClientID: '', KubeSecretKey: null },
    SnapshotInterval: '5m',
    AgentSecret: 'CANARY-agent',
  };
  const ssl = { httpEnabled: false, selfSigned: true };
  const { mcp, portainer } = await serve(t, {
    'GET /settings': settings,
    'GET /ssl': ssl,
    'PUT /settings': ({ body }) => {
      Object.assign(settings, structuredClone(body));
      delete settings.LDAPSettings.Password;
      return settings;
    },
    'PUT /ssl': ({ body }) => Object.assign(ssl, { httpEnabled: body.HTTPEnabled }) && reply(204),
    ...routes,
  });
  return { mcp, bodies: () => portainer.writes().map(({ body }) => body) };
}

describe('settings', () => {
  it("foresees that Portainer drops the LDAP server's CA with the check of its certificate", async (t) => {
    const stored = { LDAPSettings: { TLSConfig: { TLS: true, TLSSkipVerify: false, TLSCACert: '/data/ldap/ca.pem' } } };
    const { mcp } = await serveSettings(t, {
      'GET /settings': () => stored,
      'PUT /settings': () => Object.assign(stored.LDAPSettings, { TLSConfig: { TLS: true, TLSSkipVerify: true } }),
    });
    const values = 'LDAPSettings: {TLSConfig: {TLSSkipVerify: true}}';
    for (const dry_run of [true, false])
      assert.match((await mcp.ok('settings_save', { values, dry_run })).text, /TLSCACert/);
  });

  it('sends a changed section whole, and no other', async (t) => {
    const { mcp, bodies } = await serveSettings(t);
    const values =
      '\uFEFFauthenticationmethod: LDAP\r\nLDAPSettings: # ours\r\n  URL: ldap.invalid\r\n  Password: CANARY-ldap\r\n';
    const { text } = await mcp.ok('settings_save', { values });
    const LDAPSettings = {
      URL: 'ldap.invalid',
      ReaderDN: 'cn=reader',
      AdminGroups: ['admins'],
      Password: 'CANARY-ldap',
    };
    assert.deepEqual(bodies(), [{ AuthenticationMethod: 2, LDAPSettings }]);
    assert.match(text, /AuthenticationMethod: internal → ldap[\s\S]*LDAPSettings.Password: set/);
  });

  it('takes back what it showed without a change', async (t) => {
    const { mcp, bodies } = await serveSettings(t);
    const { BlackListedLabels, ...values } = (await mcp.ok('settings_inspect')).json;
    assert.match((await mcp.ok('settings_save', { values })).text, /Nothing to change/);
    await mcp.ok('settings_save', { add_hidden_labels: ['b=2'], remove_hidden_labels: [BlackListedLabels[0].name] });
    assert.deepEqual(bodies(), [{ BlackListedLabels: [{ name: 'b', value: '2' }] }]);
  });

  it('refuses what Portainer would ignore, damage or lock users out with', async (t) => {
    const { mcp, bodies } = await serveSettings(t, { 'GET /ssl': { httpEnabled: true } });
    for (const [values, pattern] of [
      ['SnapshotIntervall: 1m', /Nearest: SnapshotInterval/],
      ['__proto__: {a: 1}', /no setting __proto__/],
      ['AgentSecret: CANARY-agent', /no setting AgentSecret/],
      ['LDAPSettings: {Password: 0123}', /must be text/],
      ['LDAPSettings: null', /must be a map/],
      ['LDAPSettings: {Password: "CANARY-ldap', /cannot be read/],
      ['LDAPSettings: {Password: "[REDACTED]"}', /our mask/],
      ['- a', /not one YAML or JSON map/],
      ['BlackListedLabels: []', /add_hidden_labels/],
      ['AuthenticationMethod: oauth', /lock users out/],
      ['SSL: {httpEnabled: false}', /cut the connection/],
      ['SSL: {Cert: a, Key: CANARY-key}', /not a pair/],
      ['a'.repeat(100_001), /exceeds/],
    ]) {
      await mcp.fails('settings_save', { values }, pattern);
    }
    assert.deepEqual(bodies(), []);
  });

  it('changes SSL through its own route, and warns of the restart', async (t) => {
    const { mcp, bodies } = await serveSettings(t);
    const { all } = await mcp.ok('settings_save', { values: { SSL: { httpEnabled: true } } });
    assert.deepEqual(bodies(), [{ HTTPEnabled: true }]);
    assert.match(all, /SSL.httpEnabled: false → true[\s\S]*restarts Portainer/);
  });

  it('shows the S3 backup status on Business', async (t) => {
    const { mcp } = await serveSettings(t, {
      'GET /backup/s3/settings': { bucketName: 'safe', cronRule: '0 2 * * *', secretAccessKey: 'CANARY-s3' },
      'GET /backup/s3/status': { Failed: true, TimestampUTC: '2026-05-01T02:00:00Z' },
    });
    assert.deepEqual((await mcp.ok('settings_inspect')).json.S3Backup, {
      bucket: 'safe',
      schedule: '0 2 * * *',
      last_run: 'failed at 2026-05-01T02:00:00Z',
    });
  });
});

describe('system_status', () => {
  it('adds the licence and the message of the day', async (t) => {
    const { mcp } = await serve(t, {
      ...BUSINESS,
      'GET /licenses/info': { valid: true, company: 'Example', nodes: 5, expiresAt: 1_800_000_000 },
      'GET /motd': { Title: 'News', Message: '<p>A new\n<b>release</b></p>' },
    });
    const { json } = await mcp.ok('system_status');
    assert.deepEqual(json.licence, { valid: true, company: 'Example', nodes: 5, expires: '2027-01-15' });
    assert.equal(json.message_of_the_day, 'News: A new release');
  });

  it('answers when they hang or fail', async (t) => {
    const { mcp } = await serve(t, { ...BUSINESS, 'GET /licenses/info': reply(500, {}), 'GET /motd': () => undefined });
    const { json } = await mcp.ok('system_status');
    assert.deepEqual([json.version, json.licence, json.message_of_the_day], ['2.44.0', 'unknown', undefined]);
  });
});

describe('activity_list', () => {
  it("lists a user's actions, newest first, without their payloads", async (t) => {
    const entry = (timestamp, username) => ({
      timestamp,
      username,
      context: 'prod',
      action: 'PUT /stacks/1',
      payload: btoa('CANARY-body'),
    });
    const { mcp, portainer } = await serve(t, {
      'GET /useractivity/logs': { logs: [entry(60, 'ann'), entry(90, 'anna'), entry(120, 'ann')], totalCount: 3 },
    });
    const { rows } = await mcp.ok('activity_list', { user: 'ann', since: '1970-01-01T00:00:30Z' });
    assert.deepEqual(
      rows.map(({ time }) => time),
      ['1970-01-01T00:02:00Z', '1970-01-01T00:01:00Z'],
    );
    assert.equal(portainer.requests.at(-1).query.get('after'), '30');
  });

  it('lists logins in words', async (t) => {
    const { mcp } = await serve(t, {
      'GET /useractivity/authlogs': [{ timestamp: 60, username: 'ann', context: 2, type: 2, origin: '192.0.2.1' }],
    });
    assert.deepEqual((await mcp.ok('activity_list', { logins: true })).rows, [
      { time: '1970-01-01T00:01:00Z', user: 'ann', action: 'failed to log in', method: 'ldap', from: '192.0.2.1' },
    ]);
  });
});
