// One request's calls to one server, with what they cost.
import assert from 'node:assert/strict';
import { tryParseJson } from '../../../src/base/json.ts';
import { eventually } from '../../support/live.ts';
import { tokens } from '../measure.ts';
import { textOf } from '../servers.ts';

/** `call` returns the reply's first block, parsed if it is JSON. With `until`, it polls, and the last call counts. */
export function conversation(session, title) {
  const calls = [];
  async function call(tool, args, { until, mayFail, isLookup } = {}) {
    const attempt = async () => {
      const result = await session.call(tool, args);
      const [reply, first = ''] = [textOf(result), result.content[0]?.text];
      assert.ok(mayFail || !result.isError, `${title}: ${tool} failed: ${reply}`);
      const value = tryParseJson(first) ?? first;
      assert.ok(!until || until(value), `${title}: ${tool} still answers ${reply}`);
      return { reply, value };
    };
    const { reply, value } = await (until ? eventually(attempt) : attempt());
    const sent = JSON.stringify(args);
    const cost = tokens(tool) + tokens(sent) + tokens(reply);
    calls.push({ reply, isLookup, tokens: cost });
    if (process.env.PORTAINER_BENCH_TRANSCRIPT) console.log(`[${title}] ${cost} tokens\n> ${tool} ${sent}\n${reply}\n`);
    return value;
  }
  return { calls, call, uncounted: session.call };
}

/** The official server's raw API of an environment whose id is known. */
export const proxyTo = ({ call }, tool, environment_id) =>
  Object.assign((path, args, options) => call(tool, { environment_id, path, ...args }, options), {
    id: environment_id,
  });

/** The official server takes ids, and a user knows names. The same call brings the field `also`, if one is needed. */
export async function lookUp(talk, tool, { Name }, also) {
  const select = also ? `[0].[Id,${also}]` : '[0].Id';
  const [id] = [await talk.call('EndpointList', { name: Name, select }, { isLookup: true })].flat();
  return proxyTo(talk, tool, id);
}

export const POST = { method: 'POST' };

/** Starts a container for one job. Returns the way to await its end, which gives its output if it has a terminal. */
export async function startHelper(proxy, { HostConfig, ...config }) {
  const at = '/containers/mcptest-job';
  const body = { ...config, HostConfig: { ...HostConfig, AutoRemove: config.Tty ? undefined : true } };
  await proxy('/containers/create', { ...POST, query_params: { name: 'mcptest-job' }, body, select: 'Warnings' });
  // An agent refuses a start without a body.
  await proxy(`${at}/start`, { ...POST, body: {} });
  return async () => {
    if (!config.Tty) {
      const wait = { ...POST, query_params: { condition: 'removed' }, select: 'StatusCode' };
      return proxy(`${at}/wait`, wait, { mayFail: true });
    }
    const output = await proxy(`${at}/logs`, { query_params: { stdout: true, follow: true } });
    await proxy(at, { method: 'DELETE', query_params: { force: true } });
    return output;
  };
}

export const runHelper = async (proxy, body) => (await startHelper(proxy, body))();

export const untilHealthy = (proxy, word) =>
  proxy(
    '/containers/json',
    { select: `[?contains(Names[0],'${word}')].Status` },
    { until: (all) => all.length > 0 && all.every((status) => status.includes('(healthy)')) },
  );

export function assertFacts(replies, ...facts) {
  for (const fact of facts) assert.match(replies, fact instanceof RegExp ? fact : new RegExp(fact));
}
