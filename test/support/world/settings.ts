// Portainer's own settings, version and backup.
import { gzipSync } from 'node:zlib';
import { reply } from '../fake-portainer.ts';
import { isMap, mapValues, sent, without } from './core.ts';
import { tar } from './tar.ts';

export const defaultSettings = () => ({
  AuthenticationMethod: 1,
  LogoURL: '',
  SnapshotInterval: '5m',
  UserSessionTimeout: '8h',
  TemplatesURL: '',
  HelmRepositoryURL: '',
  BlackListedLabels: [],
  EnableEdgeComputeFeatures: true,
  EdgeAgentCheckinInterval: 5,
  EdgePortainerUrl: 'https://portainer.test:9443',
  AgentSecret: '',
  InternalAuthSettings: { RequiredPasswordLength: 12 },
  LDAPSettings: { URL: '', ReaderDN: '', Password: '', AnonymousMode: false, AutoCreateUsers: true },
  OAuthSettings: { ClientID: '', ClientSecret: '', AuthorizationURI: '', SSO: false },
});

const KEPT_WHEN_BLANK = ['ReaderDN', 'Password', 'ClientSecret'];

const show = (settings) =>
  mapValues(settings, (value) => (isMap(value) ? without(value, 'Password', 'ClientSecret') : value));

/** What is missing inside a section that was sent becomes its type's zero. */
const replaced = (stored, given) =>
  mapValues(stored, (value, key) => given[key] || (KEPT_WHEN_BLANK.includes(key) ? value : value.constructor()));

export const routes = {
  'GET /system/status': ({ state }) => ({ Version: state.version, InstanceID: 'world' }),
  'GET /system/version': ({ state }) => ({ ServerVersion: state.version, ServerEdition: 'CE' }),
  'GET /settings': ({ state }) => show(state.settings),
  'GET /settings/public': ({ state: { settings } }) => ({
    ...sent(settings, 'AuthenticationMethod', 'EnableEdgeComputeFeatures'),
    ...settings.InternalAuthSettings,
  }),
  'PUT /settings'({ state: { settings }, body }) {
    for (const [key, value] of Object.entries(sent(without(body, 'AgentSecret'), ...Object.keys(settings))))
      settings[key] = isMap(value) ? replaced(settings[key], value) : value;
    return show(settings);
  },
  'GET /ssl': ({ state }) => ({ httpEnabled: state.ssl.HTTPEnabled, selfSigned: !state.ssl.Cert }),
  'PUT /ssl'({ state, body }) {
    Object.assign(state.ssl, sent(body, 'HTTPEnabled', 'Cert', 'Key'));
  },
  'POST /backup'({ body }) {
    const archive = body.Password ? Buffer.from('AES256-GCM sealed') : gzipSync(tar({ 'portainer.db': 'database' }));
    return reply(200, archive, { 'content-length': archive.length });
  },
};
