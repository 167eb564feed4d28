// Checks a setup step by step, and says how to fix the step that fails.

import { readAs } from '../base/call.ts';
import { ToolError } from '../base/errors.ts';
import { compareVersions } from '../base/versions.ts';
import { type Config, loadConfig } from '../config.ts';
import { type Context, createContext } from '../context.ts';
import { environmentVerdict, isEdge, kindOf, platformOf } from '../health/environment.ts';
import type { Environment } from '../model/portainer.ts';
import { some } from '../output/format.ts';
import { oneLine } from '../output/plain.ts';
import { fetchEnvironments } from '../portainer/environments.ts';
import { describeProxy, proxyFor } from '../portainer/forward-proxy.ts';
import { vetChange } from '../portainer/limits/requests.ts';
import { currentScope } from '../portainer/limits/scope.ts';
import { currentUser, editionOf, serverRelease, serverStatus } from '../portainer/version.ts';
import { maskText } from '../secrets/text.ts';
import { fanOut } from '../toolkit/fan-out.ts';
import { roleOf, STANDARD } from '../toolkit/nouns/people.ts';

type Print = (outcome: 'ok' | 'warn' | 'FAIL', step: string, detail: string) => void;

const OLDEST_SUPPORTED = '2.27';
const STEP_LIMIT_MS = 20_000;
const ENVIRONMENTS_LIMIT_MS = 120_000;

export async function doctor(): Promise<void> {
  const ctx = createContext(loadConfig({ ...process.env, PORTAINER_MCP_TRANSPORT: 'stdio' }), vetChange);
  const { url, apiKey = '', tlsVerify, ca } = ctx.config;
  const print: Print = (outcome, step, detail) => {
    console.log(oneLine(maskText(`${outcome.padEnd(4)}  ${step}: ${detail}`, ctx.policy())));
    if (outcome === 'FAIL') process.exitCode = 1;
  };
  async function passes(step: string, check: () => Promise<void>, limitMs = STEP_LIMIT_MS): Promise<boolean> {
    try {
      await readAs(apiKey, limitMs, check);
      return true;
    } catch (error) {
      if (!(error instanceof ToolError)) throw error;
      print('FAIL', step, error.message);
      return false;
    }
  }

  const isReachable = await passes('address', async () => {
    const { Version } = await serverStatus(ctx);
    print('ok', 'address', `Portainer answers at ${url.origin}${url.prefix}`);
    const proxy = proxyFor(ctx.config, url.origin);
    if (proxy) print('ok', 'proxy', `requests go through ${describeProxy(proxy)}`);
    if (url.origin.startsWith('http:'))
      print('warn', 'TLS', 'none, so the key travels in plain text. Prefer https:// (port 9443).');
    else if (tlsVerify) print('ok', 'TLS', `the certificate is trusted${ca ? ' through PORTAINER_CA_FILE' : ''}`);
    else print('warn', 'TLS', 'the certificate is not checked. Prefer PORTAINER_CA_FILE to PORTAINER_TLS_VERIFY=0.');
    if (compareVersions(Version, OLDEST_SUPPORTED) >= 0) print('ok', 'version', Version);
    else
      print(
        'warn',
        'version',
        `${Version} is older than ${OLDEST_SUPPORTED}, so some tools may fail. Upgrade Portainer.`,
      );
  });
  const checkKey = async (): Promise<void> => {
    const user = await currentUser(ctx);
    print(
      'ok',
      'key',
      `belongs to ${user.Username}, ${user.Role === STANDARD ? 'a standard user' : `an ${roleOf(user)}`}`,
    );
  };
  if (!isReachable || !(await passes('key', checkKey))) return;
  await passes('edition', async () => print('ok', 'edition', editionOf(await serverRelease(ctx))));
  print(...describeDisclosure(ctx.config));
  await passes('write scope', () => checkLimits(ctx, print));
  await passes('environments', () => checkEnvironments(ctx, print), ENVIRONMENTS_LIMIT_MS);
}

function describeDisclosure({ exposeValues, exposePlainValues }: Config): Parameters<Print> {
  const offer =
    'PORTAINER_EXPOSE_ENV_VALUES=plain shows only those that cannot be credentials, such as ports and hosts.';
  if (exposeValues) return ['warn', 'variables', `all values are shown, passwords too. ${offer}`];
  return ['ok', 'variables', exposePlainValues ? 'only plain values are shown' : `values are hidden. ${offer}`];
}

async function checkLimits(ctx: Context, print: Print): Promise<void> {
  const scope = await currentScope(ctx);
  if (scope) {
    const places = [...(scope.hasPortainer ? ['Portainer itself'] : []), ...scope.places()];
    print(places.length > 0 ? 'ok' : 'warn', 'write scope', `changes may go to ${some(places, 20) || 'no place'}`);
    for (const { text } of scope.unmatched)
      print(
        'warn',
        'write scope',
        `${text} in PORTAINER_MCP_WRITE_SCOPE matches nothing that this key sees, so it allows nothing. Check its spelling.`,
      );
  }
  if (ctx.config.protect) print('ok', 'protected', ctx.config.protect.map(({ text }) => text).join(', '));
}

async function checkEnvironments(ctx: Context, print: Print): Promise<void> {
  const all = await fetchEnvironments(ctx);
  if (all.length === 0)
    print('FAIL', 'environments', 'this key sees none. Add one in Portainer, or ask an administrator for access.');
  const step = (environment: Environment): string => `environment ${environment.Name} (${kindOf(environment)})`;
  const direct = all.filter((each) => !isEdge(each) && platformOf(each) !== 'azure');
  const { found, missed } = await fanOut(ctx, direct, (each) =>
    ctx.portainer.get(`/endpoints/${each.Id}/${platformOf(each)}/version`, { environment: each.Name }),
  );
  for (const { environment } of found) print('ok', step(environment), 'answers');
  for (const { environment, reason } of missed) {
    print(
      'FAIL',
      step(environment),
      `${reason}. Check that its host and agent run, and that Portainer can reach ${environment.URL}.`,
    );
  }
  // A heartbeat tells enough, and opens no tunnel.
  for (const environment of all.filter(isEdge)) {
    const { state } = environmentVerdict(environment);
    if (state === 'up') print('ok', step(environment), 'checks in');
    else if (state === 'down')
      print('FAIL', step(environment), 'has stopped checking in. Check that its agent runs and can reach Portainer.');
    else print('warn', step(environment), 'has never connected. Run its install command on the device.');
  }
}
