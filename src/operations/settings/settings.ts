// Portainer's settings and its SSL settings, as one tree.

import { isDeepStrictEqual } from 'node:util';
import { refuse } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import type { Context } from '../../context.ts';
import type { Result } from '../../output/result.ts';
import { readDocuments } from '../../portainer/kubernetes/yaml.ts';
import { MASK } from '../../secrets/mask.ts';
import { lock } from '../../toolkit/locks.ts';
import { mergingWrite } from '../../toolkit/merging-write.ts';
import { flatten, mergeSettings } from './merge.ts';
import { checkSsl, type Ssl, storeSsl } from './ssl.ts';

interface Label {
  name: string;
  value: string;
}

type Settings = Record<string, unknown> & {
  AuthenticationMethod: string;
  BlackListedLabels: Label[];
  LDAPSettings: {
    URL?: string;
    URLs?: string[] | null;
    Password?: string;
    StartTLS?: boolean;
    TLSConfig?: { TLS?: boolean; TLSSkipVerify?: boolean; TLSCACert?: string };
  };
  OAuthSettings: { ClientID?: string; ClientSecret?: string };
  SSL: Ssl;
};

interface SettingsChange {
  readonly values?: string;
  readonly add_hidden_labels?: ReadonlyMap<string, string>;
  readonly remove_hidden_labels?: string[];
}

/** In Portainer's order, from 1. */
export const AUTHENTICATION_METHODS = ['internal', 'ldap', 'oauth'];

/** Read as blank, and kept when sent blank. */
const WRITE_ONLY = [
  'LDAPSettings.Password',
  'LDAPSettings.Kerberos.Password',
  'OAuthSettings.ClientSecret',
  'SSL.Cert',
  'SSL.Key',
];
/** These hold secrets in clear and cannot be saved by this route. Left out, they cannot be guessed with a dry run. */
const LEFT_OUT = ['AgentSecret', 'openAMTConfiguration', 'CloudApiKeys'];
const MAX_VALUES_CHARS = 100_000;

export async function readSettings(ctx: Context): Promise<Settings> {
  const [all, SSL] = await Promise.all([ctx.portainer.get<Settings>('/settings'), ctx.portainer.get<Ssl>('/ssl')]);
  const stored = Object.fromEntries(Object.entries(all).filter(([key]) => !LEFT_OUT.includes(key))) as Settings;
  return {
    ...stored,
    AuthenticationMethod: AUTHENTICATION_METHODS[Number(stored.AuthenticationMethod) - 1] ?? 'internal',
    BlackListedLabels: stored.BlackListedLabels ?? [],
    SSL,
  };
}

async function readWritable(ctx: Context): Promise<Settings> {
  const stored = await readSettings(ctx);
  return {
    ...stored,
    LDAPSettings: { Password: '', ...stored.LDAPSettings },
    OAuthSettings: { ClientSecret: '', ...stored.OAuthSettings },
    SSL: { ...stored.SSL, Cert: '', Key: '' },
  };
}

export async function saveSettings(ctx: Context, change: SettingsChange): Promise<Result> {
  const sent = await parseValues(change.values ?? '{}');
  const given = new Map(flatten(sent).map(([path, value]) => [path.toLowerCase(), value]));
  const secrets = WRITE_ONLY.filter((path) => given.get(path.toLowerCase()));
  ctx.conceal(secrets.map((path) => String(given.get(path.toLowerCase()))));
  if (given.has('blacklistedlabels')) {
    refuse('A list of hidden labels would replace the stored one.', 'Use add_hidden_labels or remove_hidden_labels.');
  }
  return mergingWrite<Settings>(ctx, {
    locks: [lock('settings', '')],
    resource: "Portainer's configuration",
    check: 'settings_inspect',
    alwaysSet: secrets,
    read: () => readWritable(ctx),
    async merge(current) {
      const next = mergeSettings(current, sent) as Settings;
      next.AuthenticationMethod = checkedAuthentication(next, current);
      await checkSsl(ctx, next.SSL, current.SSL);
      next.LDAPSettings = withoutUnusedAuthority(next.LDAPSettings);
      return { ...next, BlackListedLabels: changeLabels(current.BlackListedLabels, change) };
    },
    describe: (settings) =>
      Object.fromEntries(
        flatten({ ...settings, BlackListedLabels: settings.BlackListedLabels.map(labelText) }).map(([path, value]) =>
          WRITE_ONLY.includes(path) ? [path, value ? MASK : undefined] : [path, value],
        ),
      ),
    send: (next, current) => store(ctx, next, current),
  });
}

async function parseValues(values: string): Promise<Record<string, unknown>> {
  if (values.length > MAX_VALUES_CHARS)
    refuse(`values exceeds ${MAX_VALUES_CHARS} characters.`, 'Send only what changes.');

  const [sent = {}, ...others] = readDocuments(values, 'values');
  if (isRecord(sent) && others.length === 0) return sent;
  return refuse('values is not one YAML or JSON map.', 'Write it as {"SnapshotInterval": "10m"}.');
}

function checkedAuthentication(next: Settings, current: Settings): string {
  const method = next.AuthenticationMethod.toLowerCase();
  if (!AUTHENTICATION_METHODS.includes(method)) {
    refuse('That is no AuthenticationMethod.', `Use one of ${AUTHENTICATION_METHODS.join(', ')}.`);
  }
  const { LDAPSettings: ldap, OAuthSettings: oauth } = next;
  const missing =
    (method === 'ldap' && !ldap.URL && !ldap.URLs?.some(Boolean) && 'LDAPSettings.URL') ||
    (method === 'oauth' && !oauth.ClientID && 'OAuthSettings.ClientID');
  if (missing && method !== current.AuthenticationMethod) {
    refuse(`Switching to ${method} without ${missing} would lock users out.`, 'Set it in the same call.');
  }
  return method;
}

/** Portainer deletes the LDAP server's CA file once no certificate is checked against it. */
function withoutUnusedAuthority(ldap: Settings['LDAPSettings']): Settings['LDAPSettings'] {
  const { StartTLS, TLSConfig: tls } = ldap;
  const isUsed = (tls?.TLS || StartTLS) && !tls?.TLSSkipVerify;
  return tls?.TLSCACert && !isUsed ? { ...ldap, TLSConfig: { ...tls, TLSCACert: '' } } : ldap;
}

const labelText = ({ name, value }: Label): string => `${name}=${value}`;

function changeLabels(current: readonly Label[], change: SettingsChange): Label[] {
  const removed = change.remove_hidden_labels ?? [];
  const fits = (label: Label, wanted: string): boolean => wanted === label.name || wanted === labelText(label);
  const unknown = removed.find((wanted) => !current.some((label) => fits(label, wanted)));
  if (unknown) refuse(`No hidden label is named "${unknown}".`, 'See BlackListedLabels in settings_inspect.');
  const added = [...(change.add_hidden_labels ?? [])].map(([name, value]) => ({ name, value }));
  const kept = current.filter((label) => !removed.some((wanted) => fits(label, wanted)));
  return [...new Map([...kept, ...added].map((label) => [labelText(label), label])).values()];
}

/** A section that changed goes whole, because Portainer erases what is missing inside one. The others stay at home. */
async function store(ctx: Context, { SSL, ...next }: Settings, current: Settings): Promise<void> {
  const changed = Object.entries(next)
    .filter(([key, value]) => !isDeepStrictEqual(value, current[key]))
    .map(([key, value]) => [
      key,
      key === 'AuthenticationMethod' ? AUTHENTICATION_METHODS.indexOf(String(value)) + 1 : value,
    ]);
  if (changed.length > 0) await ctx.portainer.put('/settings', Object.fromEntries(changed));
  await storeSsl(ctx, SSL, current.SSL);
}
